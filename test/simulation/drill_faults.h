#pragma once

#include <span>

#include "simulation/cluster.h"

// The faults of the drills: at least one for every check.
namespace ibx::simulation {

// A finding that the model calls for.
struct Expected {
  std::string check;
  std::string where{};    // "leaf1/3", "spine0", "mlx5_1" or "eth4". Empty: one or more, anywhere.
  std::string command{};  // One that its advice must have.
};

// A fault that has been planted.
struct Planted {
  std::vector<Expected> findings{};
  std::function<void()> repair{};
  std::string subject{};  // Of a fault that has no finding: what it must leave unread.
};

struct DrillFault {
  // Faults stand together only if they take different things.
  enum Takes : std::uint8_t { kHostCable, kUplink, kOwnCable, kSpine, kManager, kFirstRoce, kBond, kAll };
  enum Needs : std::uint8_t {
    kNothing = 0,
    kPlan = 1,
    kNoPlan = 2,
    kOneShard = 4,
    kFirstDay = 8,  // It is there before the exporter is.
    kAWeek = 16,    // It shows only after that long, and is then repaired.
  };

  const char* name;
  Takes takes;
  unsigned needs;
  Planted (*plant)(Cluster& cluster, unsigned choice);
};

std::span<const DrillFault> all_drill_faults();

}  // namespace ibx::simulation
