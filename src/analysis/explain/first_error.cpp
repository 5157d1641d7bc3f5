#include "infiniband_exporter/analysis/explain/first_error.h"

#include <algorithm>
#include <cerrno>
#include <set>

#include "infiniband_exporter/analysis/explain/survival.h"

namespace ibx::analysis {
namespace {

using formats::LogEntry;
using formats::LogKind;
using Role = Meaning::Role;

Role role_of(const LogEntry& entry) { return meaning_of(entry).role; }
bool is_rdma_cause(const LogEntry& entry) { return role_of(entry) == Role::transfer || role_of(entry) == Role::local; }

// Clocks differ a little.
bool is_much_later(const LogEntry& entry, const LogEntry& than) {
  return entry.time && than.time && *entry.time - *than.time > 5s;
}

// The earliest cause that the job did not survive. Without one, a hang, a fall-back to TCP, or a symptom.
class FirstErrorFinder {
 public:
  FirstErrorFinder(const formats::JobLog& log, const std::map<std::string, std::string>& host_at)
      : log_(log), host_at_(host_at), entries_(not_survived(log)) {
    for (const LogEntry* entry : entries_) {
      if (!entry->peer.empty() && entry->status != 5U) naming_[short_name(peer_of(*entry))].insert(entry->host);
    }
  }

  LogReading find() const {
    const LogEntry* rdma = first_rdma_cause();
    const LogEntry* hang = earliest([](const LogEntry& entry) { return entry.kind == LogKind::hang; });
    const LogEntry* death = earliest([&](const LogEntry& entry) {
      return role_of(entry) == Role::process && (rdma != nullptr ? explains(entry, *rdma) : !is_symptom(entry));
    });
    const LogEntry* closed = earliest(
        [&](const LogEntry& entry) { return entry.kind == LogKind::closed_socket || is_refused_by_the_dead(entry); });
    const LogEntry* vague = earliest([](const LogEntry& entry) { return role_of(entry) == Role::vague; });
    const LogEntry* slurm = earliest([](const LogEntry& entry) { return role_of(entry) == Role::scheduler; });

    // After an error or a hang, Slurm has only cleared a dead job away.
    const auto errors = {death, rdma, hang, closed, vague};
    const auto is_none = [](const LogEntry* error) { return error == nullptr; };
    if (slurm != nullptr && !std::ranges::all_of(errors, is_none) &&
        std::ranges::all_of(errors,
                            [&](const LogEntry* error) { return error == nullptr || comes_first(*slurm, *error); }))
      return reading_of(slurm);
    if (death != nullptr)
      return was_lost_by_others(*death) ? reading_of(death, meanings::kPeerDied) : reading_of(death);
    if (rdma != nullptr) return reading_of(rdma, refined_meaning_of(*rdma));
    // The ranks that give up first close their sockets.
    if (hang != nullptr && (closed == nullptr || !closed->time || !hang->time || *closed->time > *hang->time - 1min))
      return reading_of(hang);
    if (closed != nullptr) return reading_of(closed, meanings::kClosed);
    if (slurm != nullptr && vague == nullptr && (slurm->kind == LogKind::preempted || has_progress_up_to(*slurm)))
      return reading_of(slurm);
    if (const LogEntry* tcp = earliest([](const LogEntry& entry) { return role_of(entry) == Role::fallback; }))
      return reading_of(tcp);
    return without_a_cause(vague, slurm);
  }

 private:
  template <class Takes>
  const LogEntry* earliest(Takes takes) const {
    const LogEntry* first = nullptr;
    for (const LogEntry* entry : entries_) {
      if ((first == nullptr || is_before(*entry, *first)) && takes(*entry)) first = entry;
    }
    return first;
  }

  const LogEntry* last_before(const LogEntry& entry, LogKind kind) const {
    const LogEntry* last = nullptr;
    for (const LogEntry& any : log_.entries) {
      if (any.kind == kind && is_before(any, entry) && (any.file == entry.file || kind == LogKind::progress) &&
          (last == nullptr || is_before(*last, any)))
        last = &any;
    }
    return last;
  }

  std::string peer_of(const LogEntry& error) const {
    const auto found = host_at_.find(error.peer);
    return found != host_at_.end() ? found->second : error.peer;
  }

  std::size_t times_named(const std::string& host) const {
    const auto found = naming_.find(short_name(host));
    return found != naming_.end() ? found->second.size() : 0;
  }

  static bool comes_first(const LogEntry& one, const LogEntry& other) {
    return one.time && other.time ? *one.time <= *start_of(other) + 1s : one.file == other.file && &one < &other;
  }

  // A port that refuses connections in the middle of a job has lost its process.
  bool is_refused_by_the_dead(const LogEntry& entry) const {
    if (entry.step != formats::LogStep::tcp_connect || entry.error_number != ECONNREFUSED) return false;
    return last_before(entry, LogKind::progress) != nullptr ||
           earliest([](const LogEntry& any) { return role_of(any) == Role::process; }) != nullptr;
  }

  const LogEntry* first_rdma_cause() const {
    const auto is_cause = [&](const LogEntry& entry) { return is_rdma_cause(entry) && !is_refused_by_the_dead(entry); };
    // These leave out the status or the errno that another line may have.
    const auto is_exact = [](const LogEntry& entry) {
      return entry.kind != LogKind::silent_peer && (entry.kind != LogKind::failed_call || entry.error_number != 0 ||
                                                    entry.step == formats::LogStep::register_gpu_memory);
    };
    const LogEntry* first = earliest(is_cause);
    if (first == nullptr) return nullptr;
    const auto prefer = [&](auto takes) {
      const LogEntry* other = earliest(
          [&](const LogEntry& entry) { return is_cause(entry) && !is_much_later(entry, *first) && takes(entry); });
      if (other != nullptr) first = other;
    };
    if (!is_exact(*first))
      prefer([&](const LogEntry& entry) {
        return is_exact(entry) && (first->kind == LogKind::silent_peer || entry.kind == LogKind::failed_call);
      });
    // A host's own fault makes its peers' transfers fail, and may be printed after them.
    if (role_of(*first) == Role::transfer)
      prefer([&](const LogEntry& entry) {
        return meaning_of(entry).cause == Cause::local_memory && entry.kind == LogKind::completion &&
               !may_share_printer(entry, *first);
      });
    if (role_of(*first) == Role::transfer || meaning_of(*first).cause == Cause::unreachable)
      prefer([](const LogEntry& entry) { return entry.event == formats::LogEvent::port_error; });
    prefer([](const LogEntry& entry) { return entry.event == formats::LogEvent::device_fatal; });

    // Of those that mean the same: one that names the peer that most hosts name, and then one that says most.
    const auto weight = [&](const LogEntry& entry) {
      const std::size_t named = role_of(entry) == Role::transfer ? times_named(peer_of(entry)) : 0;
      return std::tuple(named > 1 ? named : 0, !entry.host.empty(), !entry.peer.empty() || !entry.device.empty());
    };
    const LogEntry* best = first;
    for (const LogEntry* entry : entries_) {
      const bool is_near = !entry->time || !first->time || *entry->time - *first->time < 1min;
      if (&meaning_of(*entry) == &meaning_of(*first) && is_near && weight(*entry) > weight(*best)) best = entry;
    }
    return best;
  }

  // A lack of memory often only passes on what its library has just failed at.
  static bool passes_on(const LogEntry& death, const LogEntry& error) {
    return death.kind == LogKind::own_fault && error.kind == LogKind::failed_call && is_just_after(death, error) &&
           (!death.time || !error.time || *death.time >= *error.time);
  }

  static bool is_just_after(const LogEntry& entry, const LogEntry& earlier) {
    return earlier.file == entry.file && entry.line_number - earlier.line_number < 100 &&
           may_share_printer(earlier, entry);
  }

  // A process crashes, and is killed, after its own error of the network or a timeout too.
  bool is_symptom(const LogEntry& death) const {
    const bool has_own_reason = death.kind == LogKind::own_fault || death.kind == LogKind::exception;
    return earliest([&](const LogEntry& error) {
             if (!is_of_network(error.kind) || role_of(error) == Role::fallback || !comes_first(error, death) ||
                 comes_first(death, error))
               return false;
             if (error.kind == LogKind::hang)
               return death.kind != LogKind::node_failure &&
                      (!has_own_reason || (death.kind == LogKind::exception && may_share_printer(error, death)));
             // An exception often passes on what its library has just failed at.
             if (death.kind == LogKind::exception)
               return error.kind != LogKind::closed_socket && is_just_after(death, error);
             if (passes_on(death, error)) return true;
             const bool is_strong = error.kind != LogKind::follow_up || death.kind == LogKind::killed;
             return is_strong && !has_own_reason && death.kind != LogKind::node_failure &&
                    may_share_printer(error, death) &&
                    (error.kind != LogKind::closed_socket || death.kind == LogKind::crashed);
           }) != nullptr;
  }

  bool explains(const LogEntry& death, const LogEntry& error) const {
    const bool is_lost_peer = role_of(error) == Role::transfer && times_named(death.host) > 0;
    // Slurm takes minutes to give a node up.
    if (death.kind == LogKind::node_failure && is_lost_peer) return true;
    if (passes_on(death, error)) return false;
    if (death.time && error.time) return comes_first(death, error);
    if (death.file == error.file && &death < &error) return !is_symptom(death);
    if (role_of(error) != Role::transfer || is_symptom(death)) return false;
    // Each rank's file has its own first error, and the peer's can stand after the others'.
    const bool has_own_error = earliest([&](const LogEntry& own) {
                                 return is_rdma_cause(own) && &own < &death && may_share_printer(own, death);
                               }) != nullptr;
    const bool has_own_reason = death.kind == LogKind::own_fault || death.kind == LogKind::exception;
    return !has_own_error && (death.file != error.file ? death.kind != LogKind::killed
                                                       : has_own_reason && (is_lost_peer || !death.rank.empty()));
  }

  bool was_lost_by_others(const LogEntry& death) const {
    if (death.kind == LogKind::node_failure) return false;
    return earliest([&](const LogEntry& error) {
             if (!error.host.empty() && !death.host.empty() && may_share_printer(error, death)) return false;
             if (error.kind == LogKind::closed_socket)
               return !death.host.empty() && short_name(peer_of(error)) == short_name(death.host);
             return meaning_of(error).cause == Cause::no_answer;
           }) != nullptr;
  }

  const Meaning& refined_meaning_of(const LogEntry& error) const {
    const bool lacks_reason = error.step == formats::LogStep::register_memory && error.error_number == 0;
    if (lacks_reason && last_before(error, LogKind::uses_gpu_memory) != nullptr) return meanings::kMemory;
    if (&meaning_of(error) != &meanings::kNoAnswer) return meaning_of(error);
    // A first transfer needs proof: a count of none, or the set-up and then no progress.
    const LogEntry* set_up = last_before(error, LogKind::set_up);
    const bool follows_set_up = set_up != nullptr && last_before(error, LogKind::progress) == nullptr &&
                                (!set_up->time || !error.time || *error.time - *set_up->time <= 2min);
    const bool is_first_transfer = error.completed ? error.completed == 0U : follows_set_up;
    return is_first_transfer ? meanings::kFirstTransfer : meanings::kNoAnswer;
  }

  bool has_progress_up_to(const LogEntry& end) const {
    const LogEntry* progress = last_before(end, LogKind::progress);
    return progress != nullptr && (!progress->time || !end.time || *end.time - *progress->time <= 30min);
  }

  LogReading without_a_cause(const LogEntry* vague, const LogEntry* slurm) const {
    const LogEntry* symptom = earliest([](const LogEntry& entry) { return is_of_network(entry.kind); });
    if (vague != nullptr || symptom != nullptr) return reading_of(vague != nullptr ? vague : symptom);
    if (slurm != nullptr) {
      LogReading reading = reading_of(slurm, meanings::kSilentHang);
      const LogEntry* progress = last_before(*slurm, LogKind::progress);
      if (progress != nullptr && progress->time) {
        reading.time = progress->time;
        reading.has_zone = progress->has_zone;
      }
      return reading;
    }
    const LogEntry* teardown = earliest([](const LogEntry& /*entry*/) { return true; });
    const auto survived = std::find_if(log_.entries.rbegin(), log_.entries.rend(), [](const LogEntry& entry) {
      return !entry.is_quiet && (is_rdma_cause(entry) || role_of(entry) == Role::process);
    });
    if (teardown == nullptr)
      return reading_of(nullptr, survived != log_.entries.rend() ? meanings::kSurvived : meanings::kNothing);
    // A dying process writes what is left in its buffer of output, so progress without a stamp can follow its error.
    const LogEntry* progress = last_before(*teardown, LogKind::progress);
    if (survived == log_.entries.rend() || survived->kind == LogKind::async_event || progress == nullptr ||
        (progress->time && survived->time) || progress->line_number > survived->line_number + 50)
      return reading_of(teardown);
    LogReading reading = reading_of(&*survived);
    reading.meaning.confidence = Confidence::low;
    return reading;
  }

  LogReading reading_of(const LogEntry* first) const { return reading_of(first, meaning_of(*first)); }

  LogReading reading_of(const LogEntry* first, const Meaning& meaning) const {
    LogReading reading{first, meaning};
    std::set<std::string> hosts;
    for (const auto& [address, host] : log_.host_at_address) hosts.insert(host);
    for (const LogEntry& entry : log_.entries) hosts.insert(entry.host);
    hosts.erase("");
    reading.hosts.assign(hosts.begin(), hosts.end());
    if (first == nullptr) return reading;
    reading.peer = peer_of(*first);
    reading.hosts_naming_peer = times_named(reading.peer);
    if (&meaning == &meanings::kPeerDied && times_named(first->host) == 0)
      reading.meaning.confidence = Confidence::medium;
    // Slurm can come hours after an error.
    const LogEntry* dated = first->time ? first : earliest([](const LogEntry& entry) {
      return entry.time && role_of(entry) != Role::scheduler && role_of(entry) != Role::fallback;
    });
    if (dated == nullptr) return reading;
    reading.time = *dated->time - std::chrono::milliseconds(std::max(first->timeout_ms, dated->timeout_ms));
    reading.has_zone = dated->has_zone;
    return reading;
  }

  const formats::JobLog& log_;
  const std::map<std::string, std::string>& host_at_;
  LogEntries entries_;
  std::map<std::string, std::set<std::string>> naming_;  // By peer: the hosts whose errors name it.
};

}  // namespace

LogReading read_log(const formats::JobLog& log, const std::map<std::string, std::string>& host_at) {
  return FirstErrorFinder(log, host_at).find();
}

}  // namespace ibx::analysis
