#include "infiniband_exporter/state/operator_actions.h"

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/encoding.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/state/database.h"
#include "infiniband_exporter/state/directory.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::state {

inline auto fields(OperatorAction& action) {
  auto& [kind, rule, made_at, fabric] = action;
  auto& [match, checks, until, comment, line, id, by] = rule;
  return std::tie(kind, made_at, match, checks, until, comment, id, by, fabric);
}

bool is_switch_of(const World& world, Guid guid) {
  if (const auto index = world.topology->find(guid)) return world.topology->devices[*index].is_switch();
  const VanishedDevice* vanished = world.departures->find_device(guid);
  return vanished != nullptr && vanished->identity.is_switch();
}

constexpr std::string_view kActionPrefix = "directive/";  // In the scope "", which is the whole directory's.

bool OperatorAction::is_for(const World& world) const {
  const auto is_known = [&](Guid guid) {
    return world.topology->find(guid) || world.departures->find_device(guid) != nullptr;
  };
  return fabric.empty() || !world.topology || std::ranges::any_of(fabric, is_known);
}

bool OperatorAction::repeats(const OperatorAction& other) const {
  const bool is_same_fabric =
      fabric == other.fabric || std::ranges::find_first_of(fabric, other.fabric) != fabric.end();
  return kind == Kind::silence && other.kind == kind && is_same_fabric &&
         formats::folded(rule.match) == formats::folded(other.rule.match) &&
         std::ranges::is_permutation(rule.checks, other.rule.checks);
}

Result<std::vector<Guid>> find_fabrics_meant(const std::string& match,
                                             std::span<const std::shared_ptr<const World>> worlds) {
  constexpr std::size_t kSamplesOfAFabric = 16;  // So that it is still known when devices have been replaced.
  const bool names_lid = std::ranges::any_of(
      formats::expand_hostlist(match).value_or(std::vector<std::string>()),
      [](const std::string& entry) { return formats::parse_lid(formats::folded(entry)).has_value(); });
  OperatorAction meant;
  std::vector<std::string> ambiguous;
  for (const auto& world : worlds) {
    const auto places =
        formats::Places::parse_some(match, formats::NameIndex(known_devices(*world))).value_or(formats::Places());
    if (places.names_local_adapter()) return std::vector<Guid>();
    const bool is_another_shard = !meant.fabric.empty() && meant.is_for(*world);
    if (!world->topology || places.guids().empty() || is_another_shard) continue;

    const std::vector<Device>& devices = world->topology->devices;
    for (std::size_t index = 0; index < devices.size(); index += devices.size() / kSamplesOfAFabric + 1)
      meant.fabric.push_back(devices[index].guid);
    const std::vector<Guid> guids = places.guids();
    const auto found = std::ranges::find_if(guids, [&](Guid guid) { return names_lid || is_switch_of(*world, guid); });
    if (found != guids.end())
      ambiguous.push_back(fmt::format("{} through {}", format_guid(*found), world->topology->local_port.device));
  }
  if (ambiguous.size() < 2) return meant.fabric;
  return fail("{} is in {} fabrics: {}; give its GUID, or that fabric's --fabric.device", match, ambiguous.size(),
              join_some(ambiguous));
}

Result<> ActionChange::apply_to(OperatorActions& actions) const {
  std::erase_if(actions, [&](const OperatorAction& old) { return old.rule.has_ended(event.time); });
  const auto is_to_end = [&](const OperatorAction& old) {
    return old.kind == OperatorAction::Kind::silence && old.rule.id == ended_id;
  };
  if (!added) return std::erase_if(actions, is_to_end) > 0 ? Result<>() : fail("there is no silence {}", ended_id);
  std::erase_if(actions, [&](const OperatorAction& old) { return added->repeats(old); });
  if (actions.size() >= kMostActions)
    return fail("there are {} silences and recent forgets already; end some, and name many places in one",
                kMostActions);
  actions.push_back(*added);
  formats::SilenceBudget budget;
  for (const OperatorAction& action : actions) {
    const bool counts = added->kind == OperatorAction::Kind::silence && action.kind == added->kind;
    if (auto fits = counts ? budget.add(action.rule) : Result<>(); !fits) {
      actions.pop_back();
      return fits;
    }
  }
  return {};
}

OperatorActions read_actions(Database& database) {
  OperatorActions actions;
  for (const auto& [key, value] : database.rows("")) {
    if (!key.starts_with(kActionPrefix) || !value) continue;
    if (auto action = formats::decode<OperatorAction>(*value, database.clock())) actions.push_back(std::move(*action));
  }
  std::ranges::sort(actions, {}, &OperatorAction::made_at);
  return actions;
}

Result<OperatorActions> write_action_change(const std::string& directory, const Clock& clock,
                                            const ActionChange& change) {
  OperatorActions actions;
  Result<> applied;
  try {
    Database database(directory, Database::Access::write, clock);
    database.transact([&] {
      const OperatorActions before = actions = read_actions(database);
      if (!(applied = change.apply_to(actions))) return;
      for (const OperatorAction& old : before) {
        if (std::ranges::none_of(actions, [&](const OperatorAction& kept) { return kept.rule.id == old.rule.id; }))
          database.erase("", std::string(kActionPrefix) + old.rule.id);
      }
      if (change.added)
        database.put("", std::string(kActionPrefix) + change.added->rule.id,
                     formats::encode(*change.added, database.clock()));
      database.add("", change.event);
    });
    Directory(directory).hand_over(Database::path_in(directory));
  } catch (const std::exception& exception) {
    return fail(Error::Cause::unavailable, "cannot write {}: {}", Database::path_in(directory), exception.what());
  }
  return applied.map([&] { return std::move(actions); });
}

}  // namespace ibx::state
