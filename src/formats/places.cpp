#include "infiniband_exporter/formats/places.h"

#include <algorithm>
#include <unordered_set>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::formats {
namespace {

// "leaf0003/7" or "leaf0003 port 7".
std::optional<std::pair<std::string, unsigned>> split_port(const std::string& text) {
  for (const std::string_view separator : {"/", " port "}) {
    const auto at = text.rfind(separator);
    const auto port = at != std::string::npos ? parse_decimal(trim(text.substr(at + separator.size()))) : std::nullopt;
    if (port && *port <= 255) return std::pair(folded(text.substr(0, at)), static_cast<unsigned>(*port));
  }
  return std::nullopt;
}

}  // namespace

Result<Places> Places::parse_some(std::string_view text, const NameIndex& names) {
  Places places;
  const auto add_device = [&](const std::string& device, AnyPort port) {
    NameIndex::Matches named = names.by_name(device);
    if (named.empty() && is_pattern(device)) named = names.by_pattern(device);
    NameIndex::Matches matches = named.empty() ? names.by_address(device) : named;
    std::erase_if(matches, [&](const KnownDevice* match) {
      return port && (*port < match->port_range.first || *port > match->port_range.second);
    });
    for (const KnownDevice* match : matches) places.add(*match, port, !named.empty());
    return !matches.empty();
  };
  // "leaf0003/32/1". A name can hold slashes too, so each is tried. A switch's own tools put a "1/" before the label.
  const auto add_labelled = [&](const std::string& entry) {
    constexpr int kMostParts = 4;
    bool is_found = false;
    std::size_t slash = entry.size();
    for (int parts = 0;
         parts < kMostParts && !is_found && slash > 0 && (slash = entry.rfind('/', slash - 1)) != std::string::npos;
         ++parts) {
      const std::string device = folded(entry.substr(0, slash));
      const std::string_view label = std::string_view(entry).substr(slash + 1);
      const NameIndex::Matches named = names.by_name(device);
      for (const KnownDevice* match : named.empty() ? names.by_address(device) : named) {
        auto port = match->identity.port_labelled(label);
        if (!port && label.starts_with("1/")) port = match->identity.port_labelled(label.substr(2));
        if (!port || *port > match->port_range.second) continue;
        places.add(*match, *port, !named.empty());
        is_found = true;
      }
    }
    return is_found;
  };
  const auto add_alias = [&](const std::string& entry) {
    const NameIndex::PortMatches matches = names.by_alias(entry);
    for (const auto& [device, port] : matches) places.add(*device, port, /*by_name=*/false);
    return !matches.empty();
  };
  const auto add_entry = [&](const std::string& entry) {
    const auto with_port = split_port(entry);
    return add_device(entry, std::nullopt) || (with_port && add_device(with_port->first, with_port->second)) ||
           add_labelled(entry) || add_alias(entry);
  };
  // A name may hold commas and brackets itself. In a pattern they are a hostlist's.
  if ((!is_pattern(text) || !names.by_name(folded(text)).empty()) && add_entry(folded(text))) return places;

  const auto entries = expand_hostlist(text);
  if (!entries) return fail(entries.error());
  if (entries->empty()) return fail("no place is named");
  constexpr std::ptrdiff_t kMostPatterns = 64;  // Each is held against every name.
  if (std::ranges::count_if(*entries, is_pattern) > kMostPatterns)
    return fail("there are more than {} patterns", kMostPatterns);
  std::unordered_set<std::string> seen;
  for (const std::string& entry : *entries) {
    const auto [spelling, is_new] = seen.insert(folded(entry));
    if (is_new && !add_entry(*spelling)) places.unknown_.push_back(entry);
  }
  return places;
}

Result<Places> Places::parse(std::string_view text, const NameIndex& names) {
  auto places = parse_some(text, names);
  if (!places || places->unknown_.empty()) return places;
  return fail("no device matches {}; {}", join_some(places->unknown_), names.suggest(folded(places->unknown_.front())));
}

std::size_t Places::size() const { return guids_.size() + adapters_.size() + unknown_.size(); }

std::vector<Guid> Places::guids() const {
  std::vector<Guid> guids;
  for (const auto& [guid, port] : guids_) {
    if (guids.empty() || guids.back() != guid) guids.push_back(guid);
  }
  return guids;
}

void Places::add(const KnownDevice& device, AnyPort port, bool by_name) {
  if (device.identity.guid != 0 && !device.guid_may_repeat) guids_.emplace(device.identity.guid, port);
  if (by_name && !device.identity.name.empty() && !device.identity.has_namesake)
    names_.emplace(device.identity.name, port);
  if (!device.adapter.empty()) adapters_.emplace(device.adapter, port);
}

bool Places::touches(const Place& place) const {
  const auto has = [](const auto& set, const auto& device, AnyPort port) {
    return !set.empty() && (set.contains({device, std::nullopt}) || set.contains({device, port}));
  };
  return has(guids_, place.guid, place.port) || has(guids_, place.peer_guid, place.peer_port) ||
         has(names_, place.name, place.port) || (place.host().empty() && has(names_, place.peer, place.peer_port)) ||
         (place.is_local() && has(adapters_, place.device, place.port));
}

}  // namespace ibx::formats
