#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/base/text.h"

// Firmware and partitions that differ from those of like devices.
namespace ibx::analysis::checks {
namespace {

// By board, and then by firmware.
using Boards = std::map<std::string_view, std::map<std::string_view, std::vector<Place>>>;

// One finding for each version but the commonest, or of those the newest.
void compare_firmware(const Boards& boards, CheckResult& result) {
  for (const auto& [board, versions] : boards) {
    const auto usual = std::ranges::max_element(versions, [](const auto& a, const auto& b) {
      return a.second.size() != b.second.size() ? a.second.size() < b.second.size()
                                                : is_naturally_before(std::string(a.first), std::string(b.first));
    });
    for (const auto& [version, places] : versions) {
      const bool is_usual = version == usual->first;
      std::vector<std::string> others;
      for (const Place& place : places) {
        result.end(place.key(), is_usual ? EndReason::repaired : EndReason::superseded);
        if (!is_usual && &place != places.data()) others.push_back(place.describe());
      }
      result.judged();
      if (is_usual) continue;
      result.fault(places.front(), fmt::format("runs firmware {}, and {} of its board {} {}{}{}", version,
                                               counted(usual->second.size(), "device", "devices"), board,
                                               usual->second.size() == 1 ? "runs " : "run ", usual->first,
                                               others.empty() ? "" : "; the same goes for " + join_some(others)));
    }
  }
}

void add_firmware(Boards& boards, std::string_view board, std::string_view version, Place place) {
  const bool is_known = !board.empty() && version.find_first_not_of("0.") != std::string_view::npos;
  if (is_known) boards[board][version].push_back(std::move(place));
}

Boards boards_on_fabric(const Scene& scene) {
  Boards boards;
  const auto add = [&](Guid guid, std::string_view board, std::string_view version) {
    if (const auto index = board.empty() ? std::nullopt : scene.topology().find(guid))
      add_firmware(boards, board, version, place_of(scene.topology().devices[*index]));
  };
  for (const auto& [guid, facts] : *scene.world.inventory) {
    if (!scene.world.hardware.contains(guid)) add(guid, facts.board, facts.firmware);
  }
  for (const auto& [guid, hardware] : scene.world.hardware) add(guid, hardware->psid, hardware->firmware);
  return boards;
}

std::string describe_keys(const Scene& scene, DeviceIndex adapter) {
  std::vector<std::string> words;
  for (const unsigned key : *scene.world.inventory->at(scene.topology().devices[adapter].guid).p_keys)
    words.push_back(fmt::format("{:#06x}{}", key & ~unsigned{Partition::kFullMember},
                                (key & Partition::kFullMember) != 0 ? "" : " (limited)"));
  return words.empty() ? "none" : join_some(words);
}

}  // namespace

void firmware_differs(const Scene& scene, CheckResult& result) {
  if (scene.fabric.is_open()) compare_firmware(boards_on_fabric(scene), result);
  Boards boards;
  for (const state::AdapterRecord& adapter : scene.world.host->adapters) {
    if (adapter.device && adapter.is_vital())
      add_firmware(boards, adapter.device->board_id, adapter.device->firmware, {.device = adapter.name});
  }
  compare_firmware(boards, result);
}

void partition_mismatch(const Scene& scene, CheckResult& result) {
  const std::vector<Device>& devices = scene.topology().devices;
  for (const auto& [adapters, like] : scene.audit->outsiders) {
    const std::string others =
        adapters.size() > 1 ? fmt::format("; that goes for {} adapters of this host", adapters.size()) : "";
    CheckResult::Fault& fault =
        result.fault(place_of(devices[adapters.front()]),
                     fmt::format("cannot reach its like: its partitions are {}, and theirs {}{}",
                                 describe_keys(scene, adapters.front()), describe_keys(scene, like), others));
    for (const DeviceIndex index : adapters) {
      fault.also_at.push_back(devices[index].guid);
      result.end({devices[index].guid}, EndReason::superseded);
    }
  }
  if (!scene.world.inventory->empty()) result.judged();
  for (const auto& [key, finding] : result.standing) {
    if (scene.world.inventory->contains(key.guid) && scene.topology().find(key.guid)) result.examined(key);
  }
}

}  // namespace ibx::analysis::checks
