#include "infiniband_exporter/formats/keys.h"

#include <algorithm>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::formats {

Result<Keys> Keys::parse(std::string_view text) {
  Keys keys;
  bool is_single = false;
  std::size_t number = 0;
  for (std::string_view line : split_lines(text)) {
    ++number;
    line = trim(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    const std::string_view first = next_word(line);
    const auto key = line.empty() ? parse_integer(first) : parse_hex(trim(line));
    if (!key || !parse_hex(first) || is_single || (line.empty() && !keys.by_port.empty()))
      return fail("line {}: it must hold one 64-bit number, such as 0x1234, or a GUID and a key on each line", number);
    is_single = line.empty();
    (is_single ? keys.for_all : keys.by_port[*parse_hex(first)]) = *key;
  }
  if (!is_single && keys.by_port.empty()) return fail("is empty: it must hold one 64-bit number, such as 0x1234");
  return keys;
}

Result<Keys> Keys::load(const std::string& path) {
  if (path.empty()) return Keys{};
  const auto text = read_text_file(path, 16 * kMebibyte);
  if (!text) return fail(text.error());
  return parse(*text).map_error([&](const Error& error) { return Error{path + " " + error.message}; });
}

std::uint64_t Keys::key_of(Guid port) const {
  const auto found = by_port.find(port);
  return found != by_port.end() ? found->second : for_all;
}

std::optional<std::uint64_t> Keys::common_key() const {
  const std::uint64_t first = by_port.empty() ? for_all : by_port.begin()->second;
  const bool is_common = std::ranges::all_of(by_port, [&](const auto& entry) { return entry.second == first; });
  return is_common ? std::optional(first) : std::nullopt;
}

Result<std::map<PortId, Guid>> parse_neighbors(std::string_view text) {
  const auto parse_end = [](std::string_view word) -> std::optional<PortId> {
    const auto parts = split(word, ':');
    const auto guid = parts.size() == 2 ? parse_hex(parts.front()) : std::nullopt;
    const auto port = guid ? parse_decimal(parts.back()) : std::nullopt;
    return port && *port <= UINT8_MAX ? std::optional(PortId(*guid, *port)) : std::nullopt;
  };
  std::map<PortId, Guid> neighbors;
  std::size_t number = 0;
  for (std::string_view line : split_lines(text)) {
    ++number;
    line = trim(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    const auto near = parse_end(next_word(line));
    const auto far = parse_end(trim(line));
    if (!near || !far) return fail("line {}: it must hold two ports, each as GUID:PORT", number);
    neighbors[*near] = far->first;
    neighbors.try_emplace(*far, near->first);
  }
  if (neighbors.empty()) return fail("lists no cable");
  return neighbors;
}

}  // namespace ibx::formats
