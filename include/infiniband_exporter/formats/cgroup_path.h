#pragma once

#include <string>
#include <string_view>

// The names that Slurm and the kubelet give to cgroups and to folders of logs.
namespace ibx::formats {

// Both can be set, where Slurm runs in pods.
struct CgroupOwner {
  bool empty() const { return job.empty() && pod_uid.empty(); }

  std::string job{};  // Its number, or from Slurm 26.05 its SLUID.
  std::string pod_uid{};
};

// The path may lack its upper parts, as it does in another cgroup namespace.
CgroupOwner owner_of_cgroup(std::string_view path);

// Of "NAMESPACE_NAME_UID". All is empty for any other name.
struct PodFolder {
  std::string pod_namespace{};
  std::string name{};
  std::string uid{};
};
PodFolder parse_pod_folder(std::string_view name);

}  // namespace ibx::formats
