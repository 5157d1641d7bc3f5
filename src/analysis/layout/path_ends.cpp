#include <algorithm>

#include "infiniband_exporter/analysis/layout/audit.h"
#include "infiniband_exporter/analysis/layout/paths.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

constexpr std::size_t kMostAdapters = 32;

// One switch, or the adapters of one host.
Result<std::vector<DeviceIndex>> find_devices(const state::World& world, const formats::NameIndex& names,
                                              const std::string& text) {
  const auto places = formats::Places::parse(text, names);
  if (!places) return fail(places.error());
  const std::vector<Device>& devices = world.topology->devices;
  std::vector<DeviceIndex> found;
  std::vector<std::string> their_names;
  for (const Guid guid : places->guids()) {
    if (const auto index = world.topology->find(guid)) their_names.push_back(devices[found.emplace_back(*index)].name);
  }
  if (found.empty()) return fail("{} has vanished from the fabric", text);
  const std::string_view host = devices[found.front()].host_name();
  const bool is_one_host =
      !host.empty() && found.size() <= kMostAdapters &&
      std::ranges::all_of(found, [&](DeviceIndex index) { return devices[index].host_name() == host; });
  if (found.size() > 1 && !is_one_host)
    return fail("{} matches {} devices, and one is needed: {}", text, found.size(), join_some(their_names));
  std::ranges::sort(found, [&](DeviceIndex a, DeviceIndex b) {
    return devices[a].name != devices[b].name ? is_naturally_before(devices[a].name, devices[b].name) : a < b;
  });
  return found;
}

// With an LMC each LID of a port has routes of its own.
Lid lid_meant(const Device& device, const std::string& text) {
  return static_cast<Lid>(formats::parse_lid(formats::folded(text)).value_or(device.lid));
}

std::pair<std::string_view, unsigned> rail_and_port_of(const Device& device) {
  return {rail_of(device), device.ports.empty() ? 0 : device.ports.front().number};
}

// One end of a path, as it was typed.
struct PathEnd {
  std::vector<DeviceIndex> present;
  std::vector<Guid> named;  // With those that have vanished.
};

// The rails of `own` that have no path, because the other host lacks its adapter of that name. One that is remembered
// is down. One that was never seen counts only between hosts of several rails, which are then most likely alike.
void add_absent_rails(const state::World& world, const PathEnd& own, const PathEnd& other, bool is_source,
                      Traces& paths) {
  const std::vector<Device>& devices = world.topology->devices;
  const std::string_view other_host = devices[other.present.front()].host_name();
  for (const Guid guid : other_host.empty() ? std::span<const Guid>() : own.named) {
    const auto index = world.topology->find(guid);
    const Identity& adapter = index ? devices[*index] : world.departures->find_device(guid)->identity;
    const auto is_similar = [&](const Identity& device) { return rail_of(device) == rail_of(adapter); };
    if (std::ranges::any_of(other.present, [&](DeviceIndex like) { return is_similar(devices[like]); })) continue;
    Identity absent{.name = fmt::format("{} {}", other_host, rail_of(adapter))};
    for (const Guid like : other.named) {
      const VanishedDevice* vanished = world.departures->find_device(like);
      if (vanished != nullptr && is_similar(vanished->identity)) absent = vanished->identity;
    }
    const bool is_suggested = index && other.present.size() > 1 && paths.traces.size() == 2 * other.present.size();
    const bool is_missed = absent.guid != 0 ? index || is_source : is_suggested;
    if (is_missed && is_source) paths.absent_rails.push_back({adapter, absent, absent});
    if (is_missed && !is_source) paths.absent_rails.push_back({absent, adapter, absent});
  }
}

}  // namespace

Result<Traces> choose_traces(const state::World& world, const std::string& from, const std::string& to) {
  if (trim(from).empty() || trim(to).empty()) return fail("a path needs from and to");
  const formats::NameIndex names(formats::known_devices(world.topology.get(), *world.departures));
  const auto sources = find_devices(world, names, from);
  const auto targets = sources.and_then([&](const auto& /*found*/) { return find_devices(world, names, to); });
  if (!targets) return fail(targets.error());
  const std::vector<Device>& devices = world.topology->devices;
  std::vector<Trace> traces;
  for (const bool needs_like_names : {true, false}) {
    for (const DeviceIndex source : traces.empty() && (needs_like_names || sources->size() == 1 || targets->size() == 1)
                                        ? std::span(*sources)
                                        : std::span<const DeviceIndex>()) {
      for (const DeviceIndex target : *targets) {
        if (source == target ||
            (needs_like_names && rail_and_port_of(devices[source]) != rail_and_port_of(devices[target])))
          continue;
        traces.push_back({source, target, lid_meant(devices[target], to)});
        traces.push_back({target, source, lid_meant(devices[source], from)});
      }
    }
  }
  if (*sources == *targets) return fail("{} and {} are the same", from, to);
  if (traces.empty() || traces.size() > 2 * kMostAdapters)
    return fail("the adapters of {} and {} cannot be paired by their names; name one, such as \"{}\"", from, to,
                devices[sources->front()].name);
  Traces paths{std::move(traces)};
  const PathEnd source{*sources, formats::Places::parse(from, names)->guids()};
  const PathEnd target{*targets, formats::Places::parse(to, names)->guids()};
  add_absent_rails(world, source, target, /*is_source=*/true, paths);
  add_absent_rails(world, target, source, /*is_source=*/false, paths);
  for (const PathEnd* end : {&source, &target})
    paths.ends.insert(paths.ends.end(), end->named.begin(), end->named.end());
  return paths;
}

Result<DeviceIndex> find_switch(const state::World& world, const std::string& place) {
  if (trim(place).empty()) return fail("routes need a switch");
  const auto found =
      find_devices(world, formats::NameIndex(formats::known_devices(world.topology.get(), *world.departures)), place);
  if (!found) return fail(found.error());
  if (!world.topology->devices[found->front()].is_switch()) return fail("{} is not a switch", place);
  return found->front();
}

}  // namespace ibx::analysis
