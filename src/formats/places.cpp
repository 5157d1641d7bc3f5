#include "infiniband_exporter/formats/places.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::formats {
namespace {

using Matches = std::vector<const KnownDevice*>;

// Lower case, with single spaces.
std::string folded(std::string_view name) {
  std::vector<std::string> words;
  for (auto word = next_word(name); !word.empty(); word = next_word(name)) words.push_back(to_lower(word));
  return join(words, " ");
}

// "0x0002c90300800079", "2c90300800078", "h-0002c9...", "0002:c903:0080:0079", or a GID.
std::optional<Guid> parse_any_guid(std::string text) {
  constexpr std::size_t kFewestDigits = 12;
  if (in6_addr gid{}; ::inet_pton(AF_INET6, text.c_str(), &gid) == 1) {
    Guid guid = 0;
    std::memcpy(&guid, gid.s6_addr + sizeof guid, sizeof guid);
    return be64toh(guid);
  }
  if (text.starts_with("s-") || text.starts_with("h-") || text.starts_with("r-")) text.erase(0, 2);
  std::erase(text, ':');
  return text.starts_with("0x") || text.size() >= kFewestDigits ? parse_hex(text) : std::nullopt;
}

std::optional<std::uint64_t> parse_lid(std::string_view text) {
  if (!consume(text, "lid") || text.empty() || std::string_view(":- ").find(text.front()) == std::string_view::npos)
    return std::nullopt;
  return parse_integer(trim(text.substr(1)));
}

// "leaf0003/7" or "leaf0003 port 7".
std::optional<std::pair<std::string, unsigned>> split_port(const std::string& text) {
  for (const std::string_view separator : {"/", " port "}) {
    const auto at = text.rfind(separator);
    const auto port = at != std::string::npos ? parse_decimal(trim(text.substr(at + separator.size()))) : std::nullopt;
    if (port && *port <= 255) return std::pair(folded(text.substr(0, at)), static_cast<unsigned>(*port));
  }
  return std::nullopt;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  for (std::size_t column = 0; column < row.size(); ++column) row[column] = column;
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const std::size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal = std::exchange(row[column], std::min({row[column] + 1, row[column - 1] + 1, replaced}));
    }
  }
  return row.back();
}

// Every device, under each of its spellings.
class Directory {
 public:
  explicit Directory(const std::vector<KnownDevice>& known) : known_(known) {
    for (const KnownDevice& device : known) {
      for (const Guid guid : std::set{device.identity.guid, device.identity.node_guid}) {
        if (guid != 0) by_guid_[guid].push_back(&device);
      }
      add_name(device, folded(device.identity.name));
      add_name(device, folded(device.identity.description));
      if (!device.adapter.empty()) by_name_[folded(device.adapter)].push_back(&device);
    }
  }

  Matches by_name(const std::string& text) const {
    if (const auto found = by_name_.find(text); found != by_name_.end()) return found->second;
    // A domain that the device's own name lacks.
    const auto dot = text.find('.');
    const auto rest = std::min(text.find_first_of(" :"), text.size());
    const auto found = dot < rest ? undotted_.find(text.substr(0, dot) + text.substr(rest)) : undotted_.end();
    return found != undotted_.end() ? found->second : Matches{};
  }

  Matches by_address(const std::string& text) const {
    Matches matches;
    if (const auto lid = parse_lid(text)) {
      for (const KnownDevice& device : known_) {
        if (device.lid != 0 && *lid >= device.lid && *lid - device.lid < 1U << device.lmc) matches.push_back(&device);
      }
    } else if (const auto found = by_guid_.find(parse_any_guid(text).value_or(0)); found != by_guid_.end()) {
      matches = found->second;
    }
    return matches;
  }

  std::string nearest_names(const std::string& text) const {
    constexpr std::size_t kMostNamed = 3;
    constexpr std::size_t kLettersCompared = 64;
    std::set<std::pair<std::size_t, std::string>> ranked;
    for (const auto& [spelling, devices] : by_name_) {
      ranked.emplace(edit_distance(text.substr(0, kLettersCompared), spelling.substr(0, kLettersCompared)),
                     devices.front()->identity.name);
    }
    std::vector<std::string> names;
    for (const auto& [distance, name] : ranked) {
      if (names.size() < kMostNamed && std::ranges::count(names, name) == 0) names.push_back(name);
    }
    return join(names, ", ");
  }

 private:
  void add_name(const KnownDevice& device, const std::string& name) {
    if (name.empty()) return;
    by_name_[name].push_back(&device);
    if (name.starts_with("mf0;")) by_name_[name.substr(4, name.find(':') - 4)].push_back(&device);  // A managed switch.
    if (device.identity.is_switch()) return;
    const std::string host = name.substr(0, name.find(' '));
    const std::string adapter = name.substr(std::min(host.size() + 1, name.size()));
    for (const std::string& spelling : std::set{host, host.substr(0, host.find('.'))}) {
      for (const std::string& whole :
           {spelling, fmt::format("{} {}", spelling, adapter), fmt::format("{}:{}", spelling, adapter)}) {
        by_name_[whole].push_back(&device);
        if (host.find('.') == std::string::npos) undotted_[whole].push_back(&device);
      }
    }
  }

  const std::vector<KnownDevice>& known_;
  std::map<Guid, Matches> by_guid_;
  std::map<std::string, Matches> by_name_;
  std::map<std::string, Matches> undotted_;  // Hosts whose own name has no domain.
};

}  // namespace

Result<Places> Places::parse(std::string_view text, const std::vector<KnownDevice>& known) {
  const Directory directory(known);
  Places places;
  const auto add_device = [&](const std::string& device, AnyPort port) {
    const Matches named = directory.by_name(device);
    const Matches matches = named.empty() ? directory.by_address(device) : named;
    for (const KnownDevice* match : matches) places.add(*match, port, !named.empty());
    return !matches.empty();
  };
  const auto add_entry = [&](const std::string& entry) {
    const auto with_port = split_port(entry);
    return add_device(entry, std::nullopt) || (with_port && add_device(with_port->first, with_port->second));
  };
  if (add_entry(folded(text))) return places;  // A name may hold commas and brackets itself.

  const auto entries = expand_hostlist(text);
  if (!entries) return fail(entries.error());
  if (entries->empty()) return fail("no place is named");
  std::vector<std::string> unknown;
  for (const std::string& entry : *entries) {
    if (!add_entry(folded(entry))) unknown.push_back(entry);
  }
  if (unknown.empty()) return places;
  const std::string nearest = directory.nearest_names(folded(unknown.front()));
  return fail("no device matches {}; {}", join_some(unknown),
              nearest.empty() ? "none is known yet" : "the nearest names are " + nearest);
}

void Places::add(const KnownDevice& device, AnyPort port, bool by_name) {
  if (device.identity.guid != 0) guids_.emplace(device.identity.guid, port);
  if (by_name && !device.identity.name.empty()) names_.emplace(device.identity.name, port);
  if (!device.adapter.empty()) adapters_.emplace(device.adapter, port);
}

bool Places::touches(const Place& place) const {
  const auto has = [](const auto& set, const auto& device, AnyPort port) {
    return !set.empty() && (set.contains({device, std::nullopt}) || set.contains({device, port}));
  };
  return has(guids_, place.guid, place.port) || has(guids_, place.peer_guid, place.peer_port) ||
         has(names_, place.name, place.port) || has(names_, place.peer, place.peer_port) ||
         has(adapters_, place.device, place.port);
}

}  // namespace ibx::formats
