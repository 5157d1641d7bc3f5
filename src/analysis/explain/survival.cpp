#include "infiniband_exporter/analysis/explain/survival.h"

#include <algorithm>

#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

using formats::LogEntry;
using formats::LogKind;
using Role = Meaning::Role;

class Survival {
 public:
  explicit Survival(const formats::JobLog& log) {
    for (const LogEntry& entry : log.entries) {
      by_kind_[entry.kind].push_back(&entry);
      const Role role = meaning_of(entry).role;
      const bool shows_life = (role >= Role::hang && role != Role::scheduler) || entry.kind == LogKind::closed_socket;
      if (shows_life && !entry.is_quiet && entry.time && entry.kind != LogKind::node_failure &&
          entry.kind != LogKind::killed)
        error_times_.push_back(*start_of(entry));
    }
    std::ranges::sort(error_times_);
  }

  bool has_survived(const LogEntry& entry) {
    const Role role = meaning_of(entry).role;
    if (role == Role::fallback) return entry.kind != LogKind::uses_tcp && has(LogKind::uses_rdma);
    // With a failover, NCCL has the completion only as information. The levels of other programs say little of one.
    const bool is_final = entry.kind == LogKind::completion && (has(LogKind::gave_up) || entry.library.empty());
    if (entry.is_quiet && !is_final) return true;
    if (role == Role::scheduler || entry.kind == LogKind::node_failure) return has_progress_after(entry, 2min);
    if (has_progress_after(entry, 0s) || was_followed_by_pause(entry)) return true;
    if (entry.kind == LogKind::exception) return is_followed_by(entry, LogKind::set_up);
    if (entry.kind == LogKind::failed_call)
      return entry.step != formats::LogStep::tcp_connect && is_followed_by(entry, LogKind::uses_tcp) &&
             is_followed_by(entry, LogKind::no_adapter);
    const bool is_of_one_port = entry.kind == LogKind::completion || entry.event == formats::LogEvent::port_error;
    return is_of_one_port && !has(LogKind::gave_up) && !has(LogKind::hang) &&
           is_followed_by(entry, LogKind::failed_over);
  }

 private:
  bool has(LogKind kind) { return !by_kind_[kind].empty(); }

  bool is_followed_by(const LogEntry& entry, LogKind kind) {
    return std::ranges::any_of(
        by_kind_[kind], [&](const LogEntry* later) { return later > &entry && may_share_printer(entry, *later); });
  }

  // Other ranks finish the step that they are in, and clocks differ.
  bool has_progress_after(const LogEntry& entry, Duration margin) {
    return std::ranges::any_of(by_kind_[LogKind::progress], [&](const LogEntry* progress) {
      if (progress->time && entry.time) return *progress->time > *entry.time + margin + 5s;
      return margin == 0s && progress > &entry && progress->file == entry.file;
    });
  }

  // The job's last errors began a quarter of an hour after this one, or later.
  bool was_followed_by_pause(const LogEntry& entry) const {
    if (!entry.time || entry.kind == LogKind::hang) return false;
    const auto next = std::ranges::lower_bound(error_times_, *entry.time - 2min);
    const auto pause =
        std::adjacent_find(next, error_times_.end(), [](WallTime one, WallTime later) { return later - one > 15min; });
    if (next != error_times_.end() && *next - *entry.time > 15min) return true;
    // What fails after a hang's timeout is no sign that the job had gone on.
    return pause != error_times_.end() && !is_within_a_hang(*std::next(pause));
  }

  bool is_within_a_hang(WallTime time) const {
    const auto hangs = by_kind_.find(LogKind::hang);
    return hangs != by_kind_.end() && std::ranges::any_of(hangs->second, [&](const LogEntry* hang) {
             return hang->time && *start_of(*hang) < time - 1min && time < *hang->time + 15min;
           });
  }

  std::map<LogKind, LogEntries> by_kind_;
  std::vector<WallTime> error_times_;
};

}  // namespace

bool is_before(const LogEntry& one, const LogEntry& other) {
  const auto apart = one.time && other.time ? *other.time - *one.time : 0ms;
  // Some stamps have no fraction.
  const bool is_coarse = apart != 0ms && std::chrono::abs(apart) < 1s &&
                         (one.time->time_since_epoch() % 1s == 0ms || other.time->time_since_epoch() % 1s == 0ms);
  return apart != 0ms && !is_coarse ? apart > 0ms : &one < &other;
}

bool may_share_printer(const LogEntry& one, const LogEntry& other) {
  if (!one.host.empty() && !other.host.empty()) return short_name(one.host) == short_name(other.host);
  return one.file == other.file && (one.rank.empty() || other.rank.empty() || one.rank == other.rank);
}

std::string short_name(std::string_view host) {
  const bool is_address =
      host.find_first_not_of("0123456789.") == std::string_view::npos || host.find(':') != std::string_view::npos;
  return to_lower(is_address ? host : host.substr(0, host.find('.')));
}

std::optional<WallTime> start_of(const LogEntry& entry) {
  return entry.time ? std::optional(*entry.time - std::chrono::milliseconds(entry.timeout_ms)) : std::nullopt;
}

LogEntries not_survived(const formats::JobLog& log) {
  Survival survival(log);
  LogEntries entries;
  for (const LogEntry& entry : log.entries) {
    if (meaning_of(entry).role != Role::none && !survival.has_survived(entry)) entries.push_back(&entry);
  }
  return entries;
}

}  // namespace ibx::analysis
