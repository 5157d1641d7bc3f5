#include "infiniband_exporter/formats/name_map.h"

#include <algorithm>
#include <array>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::formats {
namespace {

constexpr std::size_t kNameMapLimit = 16 * kMebibyte;
constexpr std::size_t kBadLinesNamed = 10;

std::optional<std::string_view> parse_name(std::string_view text) {
  // A word processor makes curly quotes, and not always the right way round.
  constexpr std::array<std::array<std::string_view, 3>, 2> kQuotes{{{"\"", "“", "”"}, {"'", "‘", "’"}}};
  const auto* kind = std::ranges::find_if(kQuotes, [&](const auto& quotes) {
    return std::ranges::any_of(quotes, [&](std::string_view quote) { return consume(text, quote); });
  });
  if (kind == kQuotes.end()) return trim(text.substr(0, text.find('#')));
  // The name ends at the first quote that only a comment follows, so it may hold quotes itself.
  for (std::size_t end = 0; end < text.size(); ++end) {
    for (const std::string_view quote : *kind) {
      std::string_view rest = text.substr(end);
      if (consume(rest, quote) && (trim(rest).empty() || trim(rest).starts_with('#'))) return trim(text.substr(0, end));
    }
  }
  return std::nullopt;
}

std::optional<Guid> parse_guid(std::string_view text) {
  constexpr std::size_t kDigits = 16;  // As ibnetdiscover prints a GUID without "0x".
  return text.size() == kDigits && parse_hex(text) ? parse_hex(text) : parse_integer(text);
}

}  // namespace

NameMap NameMap::parse(std::string_view text) {
  NameMap map;
  std::size_t number = 0;
  for (std::string_view line : split_lines(text)) {
    ++number;
    line = trim(line);
    if (line.empty() || line.starts_with('#')) continue;
    const auto guid = parse_guid(next_word(line));
    const auto name = parse_name(trim(line));
    if (guid && name && !name->empty() && name->size() <= kLongestName) {
      map.names.try_emplace(*guid, *name);
    } else {
      map.bad_lines.push_back(number);
    }
  }
  return map;
}

Result<NameMap> NameMap::load(const std::string& path) {
  const auto text = read_text_file(path, kNameMapLimit);
  if (!text) return fail(text.error());
  NameMap map = parse(*text);
  if (!map.bad_lines.empty()) {
    std::vector<std::string> named;
    for (const std::size_t line : map.bad_lines) {
      if (named.size() < kBadLinesNamed) named.push_back(fmt::format("line {}", line));
    }
    log::warn("skipping node name map lines that are not of the form 0xGUID \"name\"",
              {{"file", path}, {"count", std::to_string(map.bad_lines.size())}, {"at", join(named, ", ")}});
  }
  return map;
}

void NameMap::apply(Identity& identity) const {
  const auto entry = names.find(identity.node_guid);
  const bool mapped = identity.node_guid != 0 && entry != names.end();
  identity.name = valid_utf8(trim(mapped ? entry->second : identity.description));
}

void NameMap::apply(Topology& topology) const {
  for (Device& device : topology.devices) apply(device);
  for (SilentPeer& silent : topology.silent_peers) apply(silent.peer);
  topology.mark_devices();
}

}  // namespace ibx::formats
