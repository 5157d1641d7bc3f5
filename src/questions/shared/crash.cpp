#include "infiniband_exporter/questions/crash.h"

#include <netdb.h>

#include <future>

#include "infiniband_exporter/answers/json.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::formats {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LogEntry, kind, status, event, step, error_number, timeout_ms, completed, is_quiet,
                                   library, line, file, line_number, time, has_zone, host, rank, device, local_gid,
                                   peer, remote_gid, peer_lid)
}

namespace ibx::app {
namespace {

using analysis::Crash;

constexpr std::size_t kMostHostsSent = 4096;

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

std::string entries_as_json(const formats::JobLog& log) {
  std::map<std::string, std::string> named;
  for (const auto& [address, host] : log.host_at_address) {
    if (named.size() < kMostHostsSent || std::ranges::count(log.entries, address, &formats::LogEntry::peer) > 0)
      named.emplace(address, host);
  }
  return nlohmann::json{{"entries", log.entries}, {"hosts", named}}.dump(-1, ' ', false,
                                                                         nlohmann::json::error_handler_t::replace);
}

Result<formats::JobLog> entries_from_json(std::string_view text) {
  constexpr std::size_t kMostEntries = 4000;
  constexpr int kDeepest = 8;
  try {
    const auto json =
        nlohmann::json::parse(text, [](int depth, auto /*event*/, auto& /*value*/) { return depth < kDeepest; });
    formats::JobLog log{json.at("entries"), json.at("hosts")};
    for (formats::LogEntry& entry : log.entries)
      entry.timeout_ms = std::min<std::uint64_t>(entry.timeout_ms, 7 * 24h / 1ms);
    if (log.entries.size() <= kMostEntries) return log;
  } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch)
  }
  return fail("the log's entries are not in this version's form; use the same version for the command and the daemon");
}

Result<Crash> describe_crash(const formats::JobLog& log, Parameters given, const Config& config, WallTime now) {
  Crash crash{.reading = read_with_names(log, config), .time = now, .nodes = given["nodes"]};
  const auto set_time = [&](std::optional<WallTime> time, Crash::TimeSource source) {
    if (time) {
      crash.time = *time;
      crash.time_source = source;
    }
  };
  if (const std::string id(trim(given["job"]));
      !id.empty() && crash.nodes.empty() && (config.collectors.has("slurm") || config.mode == Mode::command)) {
    const sources::PastJob job = sources::find_job(config.slurm, id).value_or(sources::PastJob());
    crash.nodes = job.nodes;
    crash.job_started_at = job.started_at;
    set_time(job.ended_at, Crash::TimeSource::job);
  }
  set_time(crash.reading.time, Crash::TimeSource::log);
  if (!given["zone"].empty()) crash.zone = formats::zone_at(given["zone"]);
  // The command works out the time itself, since the log's is in the user's zone, and says where it is from.
  if (const std::string at = given["at"]; !at.empty()) {
    auto time = parse_moment(at + given["zone"], now);
    if (!time) time = parse_moment(at, now);
    if (!time) return fail("at: {}", time.error().message);
    const auto* source = std::ranges::find(analysis::kTimeSourceNames, given["time_source"]);
    set_time(*time, source != analysis::kTimeSourceNames.end()
                        ? static_cast<Crash::TimeSource>(source - analysis::kTimeSourceNames.begin())
                        : Crash::TimeSource::at);
  }
  // A hang began a whole timeout before the job's end. --at may be either of the two.
  if (crash.time_source != Crash::TimeSource::log && crash.reading.first != nullptr) {
    crash.slack = std::chrono::milliseconds(crash.reading.first->timeout_ms);
    crash.time -= crash.slack;
  }
  if (const auto started = parse_moment(given["job_started"], now)) crash.job_started_at = *started;
  return crash;
}

}  // namespace ibx::app
