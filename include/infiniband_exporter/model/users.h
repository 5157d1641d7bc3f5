#pragma once

#include <map>
#include <optional>
#include <string>

#include "infiniband_exporter/base/time.h"

// Which jobs and pods use this host's adapters.
namespace ibx::host {

// All is empty for processes of neither. The texts have only letters, digits, '.' and '-'.
struct User {
  // "NAMESPACE/NAME", or "?/UID" for a pod whose name cannot be read. Empty without a pod.
  std::string pod_path() const { return pod.empty() ? "" : (pod_namespace.empty() ? "?" : pod_namespace) + "/" + pod; }

  std::string job{};
  std::string pod_namespace{};
  std::string pod{};

  auto operator<=>(const User&) const = default;
};

struct Usage {
  std::optional<unsigned> queue_pairs{};
  std::optional<unsigned> contexts{};
  std::optional<Time>
      ended_at{};  // A fault is often seen only after it has ended a job, so events still name this one.
};

struct Users {
  Time time{};
  std::map<std::string, std::map<User, Usage>> by_device{};
  std::string unseen{};  // Why some or all of them cannot be seen.
};

}  // namespace ibx::host
