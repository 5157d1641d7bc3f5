// The jobs and pods that use this host's adapters.
#include "infiniband_exporter/sources/host/users.h"

#include <future>
#include <thread>

#include "infiniband_exporter/app/source.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::app {
namespace {

constexpr std::string_view kCgroupfsFlag = "path.cgroupfs";
constexpr std::string_view kPodLogsFlag = "path.pod-logs";

class UserSource final : public Source {
 public:
  explicit UserSource(const Wiring& wiring) : wiring_(wiring) {}

  Duration read(const Cancelled& cancelled) override {
    constexpr int kRestPerWork = 20;  // Each queue pair costs a command to the firmware.
    // A command names users only in findings, so a healthy node's check does not ask.
    if (wiring_.config.mode == Mode::command && !has_local_finding()) return kShortestRest;
    const Time started = Steady::now();
    host::Users users = await_reading(cancelled);
    if (cancelled()) return kShortestRest;
    users.time = wiring_.seams.clock.now();
    number_jobs(users);
    keep_those_that_ended(users);
    wiring_.tracker.update([&](state::Store& store) { store.put(std::move(users)); });
    return std::max(wiring_.config.intervals.at("users"), kRestPerWork * (Steady::now() - started));
  }

 private:
  bool has_local_finding() const {
    return std::ranges::any_of(wiring_.tracker.latest().report->findings,
                               [](const Finding& finding) { return finding.place.is_local(); });
  }

  // The thread is detached, because one that is stuck in a driver can be neither cancelled nor joined.
  host::Users await_reading(const Cancelled& cancelled) {
    if (!reading_.valid()) {
      const auto& flags = wiring_.config.source_flags;
      std::packaged_task task([paths = host::UserPaths{flags.at(kCgroupfsFlag), flags.at(kPodLogsFlag)}] {
        const auto holders = host::read_holders();
        return holders ? host::find_users(*holders, paths) : host::Users{.unseen = holders.error().message};
      });
      reading_ = task.get_future();
      std::thread(std::move(task)).detach();
    }
    const Time deadline = Steady::now() + (wiring_.config.mode == Mode::daemon ? 60s : 5s);
    while (reading_.wait_for(100ms) != std::future_status::ready) {
      if (cancelled() || Steady::now() >= deadline) return {.unseen = "the kernel has not listed them in time"};
    }
    return reading_.get();
  }

  // Slurm is asked once for each new SLUID. One that it does not know stays as it is.
  void number_jobs(host::Users& users) {
    std::map<std::string, std::string> numbers;
    std::optional<std::map<std::string, std::string>> asked;
    for (auto& [device, of_device] : users.by_device) {
      for (const auto& [found, usage] : std::exchange(of_device, {})) {
        host::User user = found;
        if (!user.job.empty() && !parse_decimal(user.job)) {
          if (!numbers_.contains(user.job) && !asked) asked = sources::jobs_by_sluid(wiring_.config.slurm);
          const std::string& number = numbers_.try_emplace(user.job, asked ? (*asked)[user.job] : "").first->second;
          numbers[user.job] = number;
          if (!number.empty()) user.job = number;
        }
        of_device.emplace(user, usage);
      }
    }
    numbers_ = std::move(numbers);
  }

  void keep_those_that_ended(host::Users& users) const {
    constexpr Duration kGrace = 3min;
    const auto world = wiring_.world();
    const auto* earlier = world->reading<host::Users>();
    if (earlier == nullptr) return;
    for (const auto& [device, of_device] : earlier->by_device) {
      for (const auto& [user, usage] : of_device) {
        const Time ended_at = usage.ended_at.value_or(users.time);
        if (users.time - ended_at < kGrace)
          users.by_device[device].try_emplace(user, host::Usage{.ended_at = ended_at});
      }
    }
  }

  const Wiring& wiring_;
  std::future<host::Users> reading_;
  std::map<std::string, std::string> numbers_;  // By SLUID.
};

std::unique_ptr<Source> make_user_source(const Wiring& wiring) {
  const bool is_wanted = wiring.config.collectors.has("users") && wiring.world()->watch.parts.host;
  return is_wanted && !wiring.seams.read_host ? std::make_unique<UserSource>(wiring) : nullptr;
}

}  // namespace

SourceSpec users_source() {
  return {"users",
          make_user_source,
          15s,
          "How often it asks which jobs and pods use the adapters",
          {{kCgroupfsFlag, "DIRECTORY", "/sys/fs/cgroup", "Where users finds the cgroups"},
           {kPodLogsFlag, "DIRECTORY", "/var/log/pods", "Where it finds the pods' names"}}};
}

}  // namespace ibx::app
