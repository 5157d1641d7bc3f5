#include "infiniband_exporter/sources/host/users.h"

#include <rdma/rdma_netlink.h>

#include <filesystem>
#include <unordered_set>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/cgroup_path.h"
#include "infiniband_exporter/sources/host/netlink.h"

namespace ibx::host {
namespace {

using TaskOwners = std::unordered_map<std::uint32_t, formats::CgroupOwner>;

std::optional<Holders::Counts> count_by_task(std::uint32_t device, unsigned command, std::uint16_t table) {
  Holders::Counts counts;
  netlink::Message message(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), NLM_F_DUMP);
  mnl_attr_put_u32(message.header(), RDMA_NLDEV_ATTR_DEV_INDEX, device);
  const bool is_whole = message.send(NETLINK_RDMA, [&](netlink::Bytes reply) {
    for (const netlink::Attribute& entry : netlink::attributes_in(netlink::find(reply, table).payload)) {
      if (!netlink::find(entry.payload, RDMA_NLDEV_ATTR_RES_KERN_NAME).payload.empty()) continue;
      ++counts[netlink::find(entry.payload, RDMA_NLDEV_ATTR_RES_PID).as<std::uint32_t>().value_or(0)];
    }
  });
  return is_whole ? std::optional(counts) : std::nullopt;
}

// Cgroups come and go meanwhile, so a folder that cannot be listed is passed over.
class CgroupWalk {
 public:
  explicit CgroupWalk(std::unordered_set<std::uint32_t> tasks) : wanted_(std::move(tasks)) {}

  // Returns whether the folder could be listed.
  bool visit(const std::filesystem::path& folder, const std::string& path, unsigned depth) {
    constexpr unsigned kDeepest = 16;
    constexpr unsigned kMostCgroups = 100'000;
    if (const formats::CgroupOwner owner = formats::owner_of_cgroup(path); !owner.empty()) take_tasks(folder, owner);
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end && !wanted_.empty();
         entry.increment(error)) {
      std::error_code gone;
      if (entry->is_symlink(gone) || !entry->is_directory(gone) || depth >= kDeepest) continue;
      if ((is_cut_short = ++visited_ > kMostCgroups)) break;
      visit(entry->path(), path + "/" + entry->path().filename().native(), depth + 1);
    }
    is_cut_short = is_cut_short || error == std::errc::permission_denied;
    return !error;
  }

  TaskOwners owners;
  bool is_cut_short = false;

 private:
  // A resource can be a thread's. Version 1 lists threads in `tasks`.
  void take_tasks(const std::filesystem::path& folder, const formats::CgroupOwner& owner) {
    for (const char* file : {"cgroup.procs", "cgroup.threads", "tasks"}) {
      const std::string text = read_file(folder / file, 16 * kMebibyte).value_or("");
      std::string_view rest = text;
      for (std::string_view word = next_word(rest); !word.empty(); word = next_word(rest)) {
        const auto task = static_cast<std::uint32_t>(parse_decimal(word).value_or(0));
        if (wanted_.erase(task) > 0) owners[task] = owner;
      }
    }
  }

  std::unordered_set<std::uint32_t> wanted_;
  unsigned visited_ = 0;
};

std::map<std::string, formats::PodFolder> pods_by_uid(const std::string& pod_logs) {
  std::map<std::string, formats::PodFolder> pods;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(pod_logs, error), end; !error && entry != end;
       entry.increment(error)) {
    const formats::PodFolder pod = formats::parse_pod_folder(entry->path().filename().native());
    if (!pod.uid.empty()) pods[pod.uid] = pod;
  }
  return pods;
}

}  // namespace

Result<std::map<std::string, Holders>> read_holders() {
  std::map<std::string, std::uint32_t> devices;
  const auto add_device = [&](netlink::Bytes reply) {
    if (const auto index = netlink::find(reply, RDMA_NLDEV_ATTR_DEV_INDEX).as<std::uint32_t>())
      devices[netlink::find(reply, RDMA_NLDEV_ATTR_DEV_NAME).text()] = *index;
  };
  if (!netlink::Message(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET), NLM_F_DUMP).send(NETLINK_RDMA, add_device))
    return fail(Error::Cause::unavailable, "RDMA netlink cannot be used here");
  std::map<std::string, Holders> holders;
  for (const auto& [name, index] : devices)
    holders[name] = {count_by_task(index, RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP),
                     count_by_task(index, RDMA_NLDEV_CMD_RES_CTX_GET, RDMA_NLDEV_ATTR_RES_CTX)};
  return holders;
}

Users find_users(const std::map<std::string, Holders>& holders, const UserPaths& paths) {
  Users users;
  std::unordered_set<std::uint32_t> tasks;
  for (const auto& [device, held] : holders) {
    if (!held.queue_pairs) users.unseen = fmt::format("the kernel does not list the queue pairs of {}", device);
    for (const auto& counts : {held.queue_pairs, held.contexts}) {
      for (const auto& [task, count] : counts.value_or(Holders::Counts())) tasks.insert(task);
    }
  }
  if (tasks.erase(0) > 0) users.unseen = "some are in another PID namespace; a pod needs hostPID";
  if (tasks.empty()) return users;
  CgroupWalk walk(std::move(tasks));
  if (!walk.visit(paths.cgroupfs, "", 0) || std::filesystem::is_empty(paths.cgroupfs))
    return {.unseen = fmt::format("there are no cgroups to read in {}", paths.cgroupfs)};
  if (walk.is_cut_short) users.unseen = fmt::format("some cgroups in {} cannot be read", paths.cgroupfs);

  auto pods = pods_by_uid(paths.pod_logs);
  for (const auto& [device, held] : holders) {
    const auto add = [&, &device = device, &held = held](const std::optional<Holders::Counts>& counts,
                                                         std::optional<unsigned> Usage::* sum) {
      const auto zero_if = [](bool is_listed) { return is_listed ? std::optional(0U) : std::nullopt; };
      for (const auto& [task, count] : counts.value_or(Holders::Counts())) {
        const formats::CgroupOwner& owner = walk.owners[task];
        if (task == 0 || (owner.empty() && walk.is_cut_short)) continue;
        const formats::PodFolder& pod = pods[owner.pod_uid];
        const User user{owner.job, pod.pod_namespace, pod.name.empty() ? owner.pod_uid : pod.name};
        const Usage none{zero_if(held.queue_pairs.has_value()), zero_if(held.contexts.has_value())};
        Usage& usage = users.by_device[device].try_emplace(user, none).first->second;
        usage.*sum = (usage.*sum).value_or(0) + count;
      }
    };
    add(held.queue_pairs, &Usage::queue_pairs);
    add(held.contexts, &Usage::contexts);
  }
  return users;
}

}  // namespace ibx::host
