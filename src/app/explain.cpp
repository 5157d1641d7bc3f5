#include "infiniband_exporter/app/explain.h"

#include <netdb.h>

#include <future>

#include "infiniband_exporter/api/explain.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::app {
namespace {

using analysis::Crash;

std::shared_ptr<addrinfo> as_address(const std::string& text) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST;
  addrinfo* found = nullptr;
  return ::getaddrinfo(text.c_str(), nullptr, &hints, &found) == 0 ? std::shared_ptr<addrinfo>(found, ::freeaddrinfo)
                                                                   : nullptr;
}

// The resolver cannot be cancelled, so its thread is left behind. Only a few may be.
std::string name_by_resolver(const std::shared_ptr<addrinfo>& address) {
  constexpr int kMostLookups = 4;
  static std::atomic<int> lookups = 0;
  if (lookups >= kMostLookups) return "";
  ++lookups;
  std::packaged_task<std::string()> lookup([address] {
    std::array<char, NI_MAXHOST> name{};
    const int status =
        ::getnameinfo(address->ai_addr, address->ai_addrlen, name.data(), name.size(), nullptr, 0, NI_NAMEREQD);
    --lookups;
    return status == 0 ? valid_utf8(name.data()) : "";
  });
  std::future<std::string> name = lookup.get_future();
  std::thread(std::move(lookup)).detach();
  return name.wait_for(2s) == std::future_status::ready ? name.get() : "";
}

// Only if the log does not name the peer are Slurm and then the resolver asked.
analysis::LogReading read_with_names(const formats::JobLog& log, const Config& config) {
  std::map<std::string, std::string> host_at = log.host_at_address;
  analysis::LogReading reading = analysis::read_log(log, host_at);
  if (as_address(reading.peer) && (config.collectors.has("slurm") || config.mode == Mode::command)) {
    host_at.merge(sources::nodes_by_address(config.slurm));
    reading = analysis::read_log(log, host_at);
  }
  const auto address = as_address(reading.peer);
  const std::string name = address ? name_by_resolver(address) : "";
  if (name.empty()) return reading;
  host_at[reading.peer] = name;
  return analysis::read_log(log, host_at);
}

}  // namespace

Result<std::string> explain_log(const formats::JobLog& log,
                                const std::function<std::string(std::string_view)>& parameter, const Config& config,
                                Observer* observer) {
  const Clock& clock = observer != nullptr ? observer->clock() : system_clock();
  const WallTime now = clock.wall(clock.now());
  Crash crash{.reading = read_with_names(log, config), .time = now, .nodes = parameter("nodes")};
  const auto set_time = [&](std::optional<WallTime> time, Crash::TimeSource source) {
    if (time) std::tie(crash.time, crash.time_source) = std::pair(*time, source);
  };
  if (const std::string id(trim(parameter("job")));
      !id.empty() && crash.nodes.empty() && (config.collectors.has("slurm") || config.mode == Mode::command)) {
    const sources::PastJob job = sources::find_job(config.slurm, id).value_or(sources::PastJob());
    std::tie(crash.nodes, crash.job_started_at) = std::pair(job.nodes, job.started_at);
    set_time(job.ended_at, Crash::TimeSource::job);
  }
  set_time(crash.reading.time, Crash::TimeSource::log);
  // The command works out the time itself, since the log's is in the user's zone, and says where it is from.
  if (const std::string at = parameter("at"); !at.empty()) {
    const auto time = parse_moment(at, now);
    if (!time) return fail("at: {}", time.error().message);
    const auto* source = std::ranges::find(analysis::kTimeSourceNames, parameter("time_source"));
    set_time(*time, source != analysis::kTimeSourceNames.end()
                        ? static_cast<Crash::TimeSource>(source - analysis::kTimeSourceNames.begin())
                        : Crash::TimeSource::at);
  }
  if (const auto started = parse_moment(parameter("job_started"), now)) crash.job_started_at = *started;
  if (observer == nullptr) return api::explanation_json(crash, analysis::explain(crash, {}, {}));
  const api::Past past = observer->past(/*own_fabric_only=*/false);
  const auto events = past.events({.since = crash.earliest(), .until = crash.latest()}).value_or(state::EventList());
  return api::explanation_json(crash, analysis::explain(crash, observer->latest(), events));
}

}  // namespace ibx::app
