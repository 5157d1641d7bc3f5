#pragma once

#include "infiniband_exporter/model/host.h"
#include "infiniband_exporter/model/neighbor.h"
#include "simulation/model.h"

namespace ibx::simulation {

// The host on which the exporter runs, as its kernel would describe it. Its mlx5_0 is the model's own adapter.
struct OwnHost {
  explicit OwnHost(Model& fabric);

  // mlx5_1 and mlx5_2 on eth1 and eth2, and mlx5_bond_0 on eth3 and eth4. All carry RoCE, and are healthy.
  void add_ethernet();
  host::Device& device(const std::string& name);
  host::Port& port(const std::string& name) { return device(name).ports.front(); }
  void pass(Duration duration);
  std::shared_ptr<const host::HostReading> read(const Clock& clock);

  Model& model;
  std::vector<host::Device> devices;
  std::set<std::string> missing;
  std::set<std::string> without_verbs;
  host::Neighbors neighbors;
  // What goes on while time passes, by a name with which it can be stopped. Each gets the seconds that have passed.
  std::map<std::string, std::function<void(OwnHost&, std::uint64_t)>> processes;
};

}  // namespace ibx::simulation
