#include "infiniband_exporter/formats/name_index.h"

#include <arpa/inet.h>
#include <fnmatch.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "infiniband_exporter/base/text.h"

namespace ibx::formats {
namespace {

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

// One spelling for an IP address and for the RoCE GID that holds it. Any other text stays as it is.
std::string canonical_alias(const std::string& text) {
  in6_addr address{};
  if (::inet_pton(AF_INET6, text.c_str(), &address) != 1 &&
      ::inet_pton(AF_INET6, ("::ffff:" + text).c_str(), &address) != 1)
    return text;
  std::array<char, INET6_ADDRSTRLEN> spelling{};
  return ::inet_ntop(AF_INET6, &address, spelling.data(), spelling.size());
}

}  // namespace

std::string folded(std::string_view name) {
  std::string text;
  for (auto word = next_word(name); !word.empty(); word = next_word(name))
    text.append(text.empty() ? "" : " ").append(to_lower(word));
  return text;
}

std::optional<std::uint64_t> parse_lid(std::string_view text) {
  if (!consume(text, "lid") || text.empty() || std::string_view(":- ").find(text.front()) == std::string_view::npos)
    return std::nullopt;
  return parse_integer(trim(text.substr(1)));
}

NameIndex::NameIndex(std::vector<KnownDevice> known) : known_(std::move(known)) {
  for (const KnownDevice& device : known_) {
    const Identity& identity = device.identity;
    if (identity.guid != 0) by_guid_[identity.guid].push_back(&device);
    if (identity.node_guid != 0 && identity.node_guid != identity.guid) by_guid_[identity.node_guid].push_back(&device);
    add_name(device, folded(identity.name));
    if (identity.description != identity.name) add_name(device, folded(identity.description));
    if (!device.adapter.empty()) add(folded(device.adapter), device);
  }
}

void NameIndex::add(const std::string& spelling, const KnownDevice& device) {
  Matches& matches = by_name_[spelling];
  if (matches.empty() || matches.back() != &device) matches.push_back(&device);
}

void NameIndex::add_name(const KnownDevice& device, const std::string& name) {
  if (name.empty()) return;
  add(name, device);
  if (name.starts_with("mf0;")) add(name.substr(4, name.find(':') - 4), device);  // A managed switch.
  if (const std::string shown = folded(device.identity.display_name()); shown != name) add(shown, device);
  if (device.identity.is_switch()) return;
  const std::string host = name.substr(0, name.find(' '));
  add(host, device);
  if (const auto dot = host.find('.'); dot != std::string::npos) {
    add(host.substr(0, dot), device);
    add(host.substr(0, dot) + name.substr(host.size()), device);
  }
}

// Any host can give itself any name, and so a name never stands in for an address.
NameIndex::Matches NameIndex::by_name(const std::string& text) const {
  const std::optional<Guid> guid = parse_any_guid(text);
  if (parse_lid(text) || (guid && (text.starts_with("0x") || by_guid_.contains(*guid)))) return {};
  if (const auto found = by_name_.find(text); found != by_name_.end()) return found->second;
  const auto rest = std::min(text.find_first_of(" :"), text.size());
  if (rest < text.size() && text[rest] == ':') return by_name(text.substr(0, rest) + ' ' + text.substr(rest + 1));
  // A domain that the device's own name lacks.
  const auto dot = text.find('.');
  const auto found = dot < rest ? by_name_.find(text.substr(0, dot) + text.substr(rest)) : by_name_.end();
  Matches matches = found != by_name_.end() ? found->second : Matches{};
  std::erase_if(matches, [](const KnownDevice* device) {
    const std::string& name = device->identity.name;
    return device->identity.is_switch() || name.find('.') < name.find(' ');
  });
  return matches;
}

NameIndex::Matches NameIndex::by_guid(Guid guid) const {
  const auto found = by_guid_.find(guid);
  return found != by_guid_.end() ? found->second : Matches{};
}

NameIndex::Matches NameIndex::by_pattern(const std::string& text) const {
  std::set<const KnownDevice*> matches;
  for (const auto& [spelling, devices] : by_name_) {
    if (::fnmatch(text.c_str(), spelling.c_str(), FNM_NOESCAPE) == 0) matches.insert(devices.begin(), devices.end());
  }
  return {matches.begin(), matches.end()};
}

NameIndex::PortMatches NameIndex::by_alias(const std::string& text) const {
  if (!by_alias_) {
    by_alias_.emplace();
    for (const KnownDevice& device : known_) {
      for (const auto& [alias, port] : device.aliases)
        (*by_alias_)[canonical_alias(folded(alias))].emplace_back(&device, port);
    }
  }
  const auto found = by_alias_->find(canonical_alias(text));
  return found != by_alias_->end() ? found->second : PortMatches{};
}

NameIndex::Matches NameIndex::by_address(const std::string& text) const {
  const auto lid = parse_lid(text);
  if (!lid) return by_guid(parse_any_guid(text).value_or(0));
  constexpr std::uint64_t kMostLidsOfAPort = 128;
  if (!by_first_lid_) {
    by_first_lid_.emplace();
    for (const KnownDevice& device : known_) (*by_first_lid_)[device.lid].push_back(&device);
  }
  Matches matches;
  for (std::uint64_t offset = 0; offset < std::min(*lid, kMostLidsOfAPort); ++offset) {
    const auto found = by_first_lid_->find(*lid - offset);
    if (found == by_first_lid_->end()) continue;
    std::ranges::copy_if(found->second, std::back_inserter(matches),
                         [&](const KnownDevice* device) { return offset < 1U << device->lmc; });
  }
  return matches;
}

std::vector<std::string> NameIndex::nearest(const std::string& text) const {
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
  return names;
}

std::string NameIndex::suggest(const std::string& text) const {
  const std::vector<std::string> names = nearest(text);
  return (names.empty() ? "none is known yet" : "the nearest names are " + join(names, ", ")) +
         remark_on_factory_names();
}

std::string NameIndex::remark_on_factory_names() const {
  const auto count = std::ranges::count_if(known_, [](const KnownDevice& device) {
    return device.identity.is_host() && device.identity.host_name().empty();
  });
  if (count == 0) return "";
  return fmt::format("; {} no host name: run rdma-ndd on the hosts, or pass --ibnetdiscover.node-name-map",
                     counted(count, "adapter's description holds", "adapters' descriptions hold"));
}

std::vector<KnownDevice> known_devices(const Topology* topology, const Departures& departures) {
  std::vector<KnownDevice> known;
  for (const Device& device : topology != nullptr ? std::span(topology->devices) : std::span<const Device>()) {
    known.push_back({device, device.lid, device.lmc});
    if (!device.ports.empty()) known.back().port_range = {device.ports.front().number, device.ports.back().number};
  }
  for (const VanishedDevice& device : departures.devices) known.push_back({device.identity});
  return known;
}

}  // namespace ibx::formats
