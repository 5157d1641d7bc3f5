#pragma once

#include <functional>
#include <vector>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/model/users.h"

namespace ibx::host {

// How many of each thing a process or thread holds on one device. The id is 0 for those of another PID namespace.
struct Holders {
  using Counts = std::map<std::uint32_t, unsigned>;

  std::optional<Counts> queue_pairs{};
  std::optional<Counts> contexts{};  // Kernels before 5.14 do not list them.
};

// By device, from RDMA netlink. It asks the firmware about each queue pair, and so can hang.
Result<std::map<std::string, Holders>> read_holders();

struct UserPaths {
  std::string cgroupfs;
  std::string pod_logs;
};

// Finds each holder's job and pod in the cgroup tree, which anyone can read even where /proc hides other users.
Users find_users(const std::map<std::string, Holders>& holders, const UserPaths& paths);

}  // namespace ibx::host
