#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"

// Firmware and partitions that differ from those of similar devices.
namespace ibx::analysis::checks {
namespace {

// By board, and then by firmware.
using Boards = std::map<std::string_view, std::map<std::string_view, std::vector<Place>>>;

// One finding for each version but the newest.
void compare_firmware(const Boards& boards, CheckResult& result) {
  for (const auto& [board, versions] : boards) {
    const auto newest = std::ranges::max_element(versions, is_naturally_before,
                                                 [](const auto& entry) { return std::string(entry.first); });
    for (const auto& [version, places] : versions) {
      const bool is_newest = version == newest->first;
      std::vector<std::string> others;
      for (const Place& place : places) {
        result.end(place.key(), is_newest ? EndReason::repaired : EndReason::superseded);
        if (!is_newest && &place != places.data()) others.push_back(place.describe());
      }
      result.judged();
      if (is_newest) continue;
      result.fault(places.front(), fmt::format("runs firmware {}, and {} of its board {} {}{}{}", version,
                                               counted(newest->second.size(), "device", "devices"), board,
                                               newest->second.size() == 1 ? "runs " : "run ", newest->first,
                                               others.empty() ? "" : "; the same goes for " + join_some(others)));
    }
  }
}

void add_firmware(Boards& boards, std::string_view board, std::string_view version, Place place) {
  const bool is_known = !board.empty() && version.find_first_not_of("0.") != std::string_view::npos;
  if (is_known) boards[board][version].push_back(std::move(place));
}

Boards boards_on_fabric(const CheckContext& context) {
  Boards boards;
  const auto add = [&](Guid guid, std::string_view board, std::string_view version) {
    if (const auto index = board.empty() ? std::nullopt : context.topology().find(guid))
      add_firmware(boards, board, version, place_of(context.topology().devices[*index]));
  };
  for (const auto& [guid, facts] : *context.world.inventory) {
    if (!context.world.hardware.contains(guid)) add(guid, facts.board, facts.firmware);
  }
  for (const auto& [guid, hardware] : context.world.hardware) add(guid, hardware->psid, hardware->firmware);
  return boards;
}

std::string describe_keys(const CheckContext& context, DeviceIndex adapter) {
  std::vector<std::string> words;
  for (const unsigned key : *context.world.inventory->at(context.topology().devices[adapter].guid).p_keys)
    words.push_back(fmt::format("{:#06x}{}", key & ~unsigned{Partition::kFullMember},
                                (key & Partition::kFullMember) != 0 ? "" : " (limited)"));
  return words.empty() ? "none" : join_some(words);
}

}  // namespace

void firmware_differs(const CheckContext& context, CheckResult& result) {
  if (context.fabric.is_ready()) compare_firmware(boards_on_fabric(context), result);
  Boards boards;
  for (const state::AdapterRecord& adapter : context.world.host->adapters) {
    if (adapter.device && adapter.is_needed())
      add_firmware(boards, adapter.device->board_id, adapter.device->firmware, {.device = adapter.name});
  }
  compare_firmware(boards, result);
}

void partition_mismatch(const CheckContext& context, CheckResult& result) {
  const std::vector<Device>& devices = context.topology().devices;
  for (const auto& [adapters, like] : context.audit->isolations) {
    const std::string others =
        adapters.size() > 1 ? fmt::format("; that goes for {} adapters of this host", adapters.size()) : "";
    CheckResult::Fault& fault =
        result.fault(place_of(devices[adapters.front()]),
                     fmt::format("cannot reach similar adapters: its partitions are {}, and theirs {}{}",
                                 describe_keys(context, adapters.front()), describe_keys(context, like), others));
    for (const DeviceIndex index : adapters) {
      fault.also_at.push_back(devices[index].guid);
      result.end({devices[index].guid}, EndReason::superseded);
    }
  }
  if (!context.world.inventory->empty()) result.judged();
  for (const auto& [key, finding] : result.standing) {
    if (context.world.inventory->contains(key.guid) && context.topology().find(key.guid)) result.examined(key);
  }
}

}  // namespace ibx::analysis::checks
