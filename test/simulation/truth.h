#pragma once

#include <set>

#include "infiniband_exporter/analysis/verdict/answers.h"
#include "simulation/model.h"

// What is really wrong in the model, and how a finding or an event relates to that.
namespace ibx::simulation {

struct Fault {
  enum class Kind : std::uint8_t { no_manager, dead_switch, down, noisy, dim, slow, flapping, crossed };

  Kind kind = Kind::no_manager;
  std::size_t subject = 0;  // A node for dead_switch, and a cable for those after it.

  bool is_of_cable() const { return kind > Kind::dead_switch; }
  auto operator<=>(const Fault&) const = default;
};

// A switch to which no way is left counts as dead, since nothing can tell the two apart.
std::set<Fault> faults_of(const Model& model);
// Those that a sweep can see as things are now, with no memory and nothing to compare with. The model alone decides
// that.
std::set<Fault> visible_faults_of(const Model& model);

std::string describe(const Model& model, Fault fault);

// Knows every GUID and every port that the model has had, since findings outlive both.
class Atlas {
 public:
  void learn(const Model& model);
  // The fault that a finding or its event asserts. None if the model has no such thing, at that place or at all.
  std::optional<Fault> fault_meant_by(const answers::Json& finding) const;

  // It names a device that has since been exchanged.
  static bool is_outdated(const answers::Json& finding, const Model& model);

 private:
  std::map<std::string, NodeIndex> nodes_;
  std::map<std::set<Socket>, std::size_t> cables_;
};

}  // namespace ibx::simulation
