#include "infiniband_exporter/state/fabric_scopes.h"

#include <algorithm>

#include "infiniband_exporter/state/rows.h"

namespace ibx::state {
namespace {

constexpr std::string_view kFabricPrefix = "fabric";

std::string shard_suffix(const Shard& shard) {
  return shard.count > 1 ? fmt::format("-shard{}of{}", shard.number, shard.count) : "";
}

std::vector<std::string> scopes_of_shard(Database& database, const Shard& shard) {
  std::vector<std::string> scopes = database.scopes();
  std::erase_if(scopes, [&](const std::string& scope) {
    return !scope.starts_with(kFabricPrefix) ||
           scope.substr(std::min(scope.find("-shard"), scope.size())) != shard_suffix(shard);
  });
  return scopes;
}

// Earlier formats could have several scopes for one fabric. The one that knows the most devices, vanished ones
// included, is carried on. Once this format has written it, it always wins.
template <class Fits>
std::string best_scope(Database& database, const std::vector<std::string>& scopes, Fits fits) {
  std::string best;
  std::pair<bool, std::size_t> best_rank;
  for (const std::string& scope : scopes) {
    const ScopeOutline outline = read_outline(database, scope);
    const std::pair rank(outline.is_of_this_format, outline.devices.size());
    if (!fits(outline) || (!best.empty() && rank <= best_rank)) continue;
    best = scope;
    best_rank = rank;
  }
  return best;
}

}  // namespace

std::string guess_fabric_scope(Database& database, const FabricChoice& choice) {
  const std::vector<std::string> scopes = scopes_of_shard(database, choice.shard);
  if (scopes.size() == 1 && choice.device.empty() && choice.port == 0) return scopes.front();
  return best_scope(database, scopes, [&](const ScopeOutline& outline) {
    const LocalPort port = outline.local_port.value_or(LocalPort());
    return (choice.device.empty() || port.device.empty() || choice.device == port.device ||
            choice.device == port.smp_device) &&
           (choice.port == 0 || port.number == 0 || choice.port == port.number);
  });
}

std::string find_fabric_scope(Database& database, const FabricChoice& choice, const Topology& fabric) {
  return best_scope(database, scopes_of_shard(database, choice.shard), [&](const ScopeOutline& outline) {
    // A scope whose topology cannot be read any more is taken on, so that its damage is noticed.
    return !outline.local_port || std::ranges::any_of(fabric.devices, [&](const Device& device) {
      return outline.devices.contains(device.guid);
    });
  });
}

std::string first_fabric_scope(const FabricChoice& choice) {
  return std::string(kFabricPrefix) + shard_suffix(choice.shard);
}

std::string further_fabric_scope(const FabricChoice& choice, const Topology& fabric) {
  const auto first_switch = std::ranges::find_if(fabric.devices, &Device::is_switch);
  const Guid guid = first_switch != fabric.devices.end() ? first_switch->guid : fabric.devices.front().guid;
  return fmt::format("{}-{}{}", kFabricPrefix, format_guid(guid), shard_suffix(choice.shard));
}

void inherit_from_other_shards(Database& database, const Shard& shard, const Topology& fabric, Memory& memory) {
  World world = *memory.world;
  std::vector<Finding> findings = *memory.findings;
  History history = *memory.history;
  const auto is_ours = [&](Guid guid) { return guid != 0 ? shard.owns(guid) : shard.reports_whole_fabric(); };
  for (const std::string& scope : database.scopes_latest_first()) {
    if (!scope.starts_with(kFabricPrefix)) continue;
    const Memory other = read_memory(database, {.fabric = scope}).memory;
    if (!other.world->topology || !share_a_device(fabric, *other.world->topology)) continue;
    // Every shard knows the whole topology and all that has vanished, so the latest has the best of those.
    if (!world.topology) {
      world.topology = other.world->topology;
      world.topology_is_remembered = true;
      world.departures = other.world->departures;
      world.devices.resize(world.topology->devices.size());
      history.masters = other.history->masters;
      std::ranges::copy(other.history->applied_forgets, std::back_inserter(history.applied_forgets));
    }
    for (const auto& record : other.world->devices) {
      const auto index = record && is_ours(record->guid) ? world.topology->find(record->guid) : std::nullopt;
      if (index && !world.devices[*index]) world.devices[*index] = record;
    }
    std::ranges::copy_if(other.world->physical, std::inserter(world.physical, world.physical.end()),
                         [&](const auto& entry) { return is_ours(entry.first); });
    std::ranges::copy_if(other.history->links, std::inserter(history.links, history.links.end()),
                         [&](const auto& entry) { return is_ours(entry.first.guid); });
    for (const Finding& finding : *other.findings) {
      if (is_ours(finding.place.guid) && std::ranges::count(findings, finding.key(), &Finding::key) == 0)
        findings.push_back(finding);
    }
  }
  memory = {std::make_shared<const World>(std::move(world)),
            std::make_shared<const std::vector<Finding>>(std::move(findings)),
            std::make_shared<const History>(std::move(history))};
}

bool share_a_device(const Topology& one, const Topology& other) {
  return std::ranges::any_of(one.devices, [&](const Device& device) { return other.find(device.guid).has_value(); });
}

}  // namespace ibx::state
