#pragma once

#include <unordered_map>

#include "infiniband_exporter/state/world.h"

namespace ibx::analysis {

// Which faults can hurt a set of hosts. Adaptive routing may use any shortest path, so all of those count. It knows
// devices by GUID, and so also serves places of a later world.
class Reach {
 public:
  struct Hosts {
    std::vector<Guid> adapters{};           // Sorted.
    std::vector<std::uint32_t> switches{};  // Those that they are cabled to, or were.
    bool are_several = false;               // One host alone has no path.
  };

  explicit Reach(const state::World& world);

  Hosts prepare(std::vector<Guid> adapters);

  // Never `subnet`.
  std::optional<Exposure> exposure_of(const Hosts& hosts, const Place& place) const;

  // Of shortest paths between two switches of prepared hosts. It stops counting at 2^53.
  double count_paths(Guid from, Guid to) const;

 private:
  static constexpr std::uint8_t kFar = 255;

  std::optional<std::uint32_t> switch_at(Guid guid) const;
  void measure_from(std::uint32_t start);
  bool lies_between(const Hosts& hosts, std::span<const std::uint32_t> entries, std::span<const std::uint32_t> exits,
                    unsigned hops) const;

  std::unordered_map<Guid, std::uint32_t> switches_;                  // Vanished ones too.
  std::unordered_map<Guid, std::vector<std::uint32_t>> switches_of_;  // By adapter.
  std::unordered_map<Guid, std::string> host_of_;
  std::vector<std::vector<std::uint32_t>> neighbours_;       // One for each cable that is up.
  std::vector<std::vector<std::uint32_t>> lost_neighbours_;  // Of a switch that has vanished.
  std::vector<std::vector<std::uint8_t>> hops_;              // From each switch of prepared hosts to every switch.
};

}  // namespace ibx::analysis
