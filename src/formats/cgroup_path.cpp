#include "infiniband_exporter/formats/cgroup_path.h"

#include <algorithm>

#include "infiniband_exporter/base/text.h"

namespace ibx::formats {
namespace {

bool is_made_of(std::string_view text, std::string_view letters) {
  return !text.empty() && text.find_first_not_of(letters) == std::string_view::npos;
}

// A static pod has a hash of 32 digits.
bool is_pod_uid(std::string_view text) {
  return (text.size() == 36 || text.size() == 32) && is_made_of(text, "0123456789abcdef-");
}

std::string job_in(std::string_view part) {
  constexpr std::size_t kSluidLength = 14;
  if (consume(part, "job_")) return parse_decimal(part) ? std::string(part) : "";
  const bool is_sluid = part.size() == kSluidLength && part.front() == 's' &&
                        is_made_of(part.substr(1), "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  return is_sluid ? std::string(part) : "";
}

// "podUID", or with the systemd driver "kubepods-burstable-podUID.slice", whose UID has '_' for '-'.
std::string pod_uid_in(std::string_view part) {
  constexpr std::string_view kSlice = ".slice";
  if (part.ends_with(kSlice)) part = part.substr(0, part.size() - kSlice.size()).substr(part.rfind('-') + 1);
  if (!consume(part, "pod")) return "";
  std::string uid(part);
  std::ranges::replace(uid, '_', '-');
  return is_pod_uid(uid) ? uid : "";
}

}  // namespace

// The outermost of each counts, since a job or a pod can name its own cgroups as it likes.
CgroupOwner owner_of_cgroup(std::string_view path) {
  CgroupOwner owner;
  bool is_below_slurm = false;
  bool is_below_kubelet = false;
  for (const std::string_view part : split(path, '/')) {
    if (is_below_slurm && owner.job.empty()) owner.job = job_in(part);
    is_below_slurm = is_below_slurm || part.starts_with("slurm") || part.ends_with("slurmstepd.scope");
    is_below_kubelet = is_below_kubelet || (owner.job.empty() && part.find("kubepods") != std::string_view::npos);
    if (is_below_kubelet && owner.pod_uid.empty()) owner.pod_uid = pod_uid_in(part);
  }
  return owner;
}

PodFolder parse_pod_folder(std::string_view name) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789.-";
  const auto parts = split(name, '_');
  if (parts.size() != 3 || !is_made_of(parts[0], kLetters) || !is_made_of(parts[1], kLetters) || !is_pod_uid(parts[2]))
    return {};
  return {std::string(parts[0]), std::string(parts[1]), std::string(parts[2])};
}

}  // namespace ibx::formats
