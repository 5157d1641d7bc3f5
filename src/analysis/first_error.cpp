#include "infiniband_exporter/analysis/first_error.h"

#include <algorithm>
#include <array>
#include <set>

#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

using formats::LogError;
using formats::LogKind;

// clang-format off
namespace meanings {
using enum Cause;
using enum Confidence;
constexpr unsigned kOfTransfers = 4;  // The rank of an error that the other end, or the way to it, has caused.
constexpr std::string_view kFindFirst = "Look for the first error in the output of all ranks, and run the job with NCCL_DEBUG=INFO.";

constexpr Meaning kHarmless{};
constexpr Meaning kNothing{unknown, low, "The log has no error of NCCL, RCCL, UCX or Open MPI that concerns RDMA.", kFindFirst};
constexpr Meaning kFollows{unknown, low, "The log has only errors that follow from an earlier one, and that one is not in it.", kFindFirst, 1};
constexpr Meaning kCut{unknown, low, "A transfer failed at {adapter}, but the line does not show a status that tells why.", kFindFirst, 2};
constexpr Meaning kOddCall{unknown, low, "A call to the RDMA library failed at {adapter}, for a reason that points nowhere.", kFindFirst, 2};
constexpr Meaning kClosed{peer_process, medium, "The process on {peer} ended first. Why it did is not in this log.", "Read that host's own output, and its kernel log for an out-of-memory kill or a GPU error.", 3};
constexpr Meaning kNoAnswer{no_answer, medium, "Transfers from {adapter} got no answer from {peer}. That is the network, or a process or host that died.", "Read that host's own output and its kernel log, and run `infiniband_exporter check --no-collector.switch` on both hosts.", kOfTransfers};
constexpr Meaning kDisagree{software, high, "It was not the network: {peer} answered {adapter}, and refused the request.", "Compare the versions and settings of the libraries on both hosts, and look whether the peer was already exiting.", kOfTransfers};
constexpr Meaning kNotReady{software, high, "It was not the network: {peer} answered {adapter}, but had no buffer to receive into.", "Find out where that process is stuck.", kOfTransfers};
constexpr Meaning kWrongGids{unreachable, medium, "It seems that {adapter} never reached {peer}: one end uses a link-local GID and the other a routed one, or one IPv4 and the other IPv6.", "Give all hosts a RoCE v2 GID of the same kind, with NCCL_IB_GID_INDEX or UCX_IB_GID_INDEX.", kOfTransfers};
constexpr Meaning kNoRoute{unreachable, high, "The connection from {adapter} to {peer} could not be set up, so the two never reached each other.", "Check the GID index (NCCL_IB_GID_INDEX), the routes between the rails, and on InfiniBand the partition.", 5};
constexpr Meaning kBadRequest{software, high, "It was not the network: {adapter} refused a request of its own process.", "Try another version of the library, and report it to its makers.", 5};
constexpr Meaning kMemory{local_memory, high, "It was not the network: {adapter} could not reach its own host's or GPU's memory.", "On that host, check that nvidia-peermem is loaded, and that ACS and the IOMMU let the GPU and the adapter talk. If NCCL_NET_GDR_LEVEL=0 helps, it is GPUDirect.", 6};
constexpr Meaning kLimit{local_limit, high, "It was not the network: {host} could not lock memory, or get another resource, for RDMA.", "Run `ulimit -l` inside the job. It should say unlimited; set LimitMEMLOCK=infinity for slurmd, or --ulimit memlock=-1 for a container.", 6};
constexpr Meaning kPortError{link, high, "The link of {adapter} went down.", "Reseat that cable, and replace it if that happens again.", 7};
constexpr Meaning kAdapter{adapter, high, "An adapter failed, at {adapter}.", "Drain that host, and read its kernel log. Reboot it, and have the adapter exchanged if that happens again.", 8};
constexpr Meaning kDied{peer_process, high, "It was not the network: a process on {host} ended first, and the others then lost it.", "Mend what that line reports. The network's errors only follow from it.", 9};
constexpr Meaning kDiedAlone{unknown, low, "The log has no RDMA error. It does show that a process on {host} was ended, or failed by itself.", "Start from that line.", 9};

// By words of an event, or of a call and its error. The first row that fits counts.
struct Sign {
  LogKind kind;
  std::string_view call;
  std::string_view words;
  const Meaning& meaning;
};
constexpr std::array<Sign, 21> kSigns{{
  {LogKind::async_event, "", "port error", kPortError},
  {LogKind::async_event, "", "local catastrophic", kAdapter},
  {LogKind::async_event, "", "device fatal", kAdapter},
  {LogKind::async_event, "", "access violation", kMemory},
  {LogKind::async_event, "", "work queue", kBadRequest},
  {LogKind::async_event, "", "cq error", kBadRequest},
  {LogKind::async_event, "", "async fatal", kOddCall},
  {LogKind::async_event, "", "", kHarmless},
  {LogKind::failed_call, "", "cannot allocate memory", kLimit},
  {LogKind::failed_call, "", "max locked memory", kLimit},
  {LogKind::failed_call, "", "too many open files", kLimit},
  {LogKind::failed_call, "", "resource temporarily", kLimit},
  {LogKind::failed_call, "modify_qp", "", kNoRoute},
  {LogKind::failed_call, "create_ah", "", kNoRoute},
  {LogKind::failed_call, "", "bad address", kMemory},
  {LogKind::failed_call, "dmabuf", "", kMemory},
  {LogKind::failed_call, "_reg_mr", "invalid argument", kMemory},
  {LogKind::failed_call, "_reg_mr", "input/output", kMemory},
  {LogKind::failed_call, "", "input/output", kAdapter},
  {LogKind::failed_call, "", "with error", kOddCall},
  {LogKind::failed_call, "", "failed:", kOddCall},
}};
}  // namespace meanings
// clang-format on

bool has_died(const LogError& error) { return error.kind == LogKind::killed || error.kind == LogKind::crashed; }

bool are_of_unlike_kinds(const std::string& gid, const std::string& other) {
  const auto kind_of = [](const std::string& text) {
    return text.starts_with("fe80") ? 0 : text.find("ffff:") != std::string::npos ? 1 : 2;
  };
  return !gid.empty() && !other.empty() && kind_of(to_lower(gid)) != kind_of(to_lower(other));
}

const Meaning& meaning_of_status(const LogError& error) {
  using namespace meanings;
  switch (error.status.value_or(0)) {
    case 1:
    case 2:
      return kBadRequest;
    case 4:
    case 6:
    case 8:
      return kMemory;
    case 5:
      return kFollows;
    case 7:
    case 9:
    case 10:
    case 11:
      return kDisagree;
    case 12:
    case 16:
    case 20:
      return are_of_unlike_kinds(error.local_gid, error.remote_gid) ? kWrongGids : kNoAnswer;
    case 13:
      return kNotReady;
    case 19:
      return kAdapter;
    default:
      return kCut;
  }
}

const Meaning& meaning_of(const LogError& error) {
  using namespace meanings;
  if (error.kind == LogKind::completion) return meaning_of_status(error);
  for (const auto& [kind, call, words, meaning] : kSigns) {
    if (kind == error.kind && error.call.find(call) != std::string::npos &&
        error.words.find(words) != std::string::npos)
      return meaning;
  }
  // Old versions of NCCL give no reason. For these calls its guide names the limit.
  const bool takes_memory = error.call.starts_with("ibv_reg_") || error.call.starts_with("ibv_create_");
  if (error.kind == LogKind::failed_call) return takes_memory ? kLimit : kOddCall;
  return has_died(error)                        ? kDied
         : error.kind == LogKind::timeout       ? kNoAnswer
         : error.kind == LogKind::closed_socket ? kClosed
                                                : kFollows;
}

std::string short_name(std::string_view host) {
  const bool is_address =
      host.find_first_not_of("0123456789.") == std::string_view::npos || host.find(':') != std::string_view::npos;
  return to_lower(is_address ? host : host.substr(0, host.find('.')));
}

class FirstErrorFinder {
 public:
  FirstErrorFinder(const formats::JobLog& log, const std::map<std::string, std::string>& host_at)
      : errors_(log.errors), host_at_(host_at) {
    for (const LogError& error : errors_) {
      const Meaning& meaning = meaning_of(error);
      if (has_died(error) || meaning.rank == 0) continue;
      if (!error.peer.empty() && meaning.rank > 1) naming_[short_name(peer_of(error))].insert(error.host);
      if (meaning.rank >= meanings::kOfTransfers && !error.host.empty())
        first_of_host_.emplace(short_name(error.host), &error);
      const bool is_of_a_transfer = meaning.rank == meanings::kOfTransfers || error.kind == LogKind::closed_socket;
      if (is_of_a_transfer && (first_transfer_ == nullptr || is_before(error, *first_transfer_)))
        first_transfer_ = &error;
    }
  }

  LogReading find() const {
    const LogError* first = best_of(
        [&](const LogError& error) { return !has_died(error) && !is_consequence(error) && !is_long_past(error); });
    const LogError* death = best_of(
        [&](const LogError& error) { return has_died(error) && (first == nullptr || explains(error, *first)); });
    if (first == nullptr && death == nullptr) return {.meaning = meanings::kNothing};
    const LogError& chosen = death != nullptr ? *death : *first;
    LogReading reading{&chosen, first == nullptr ? meanings::kDiedAlone : meaning_of(chosen), peer_of(chosen),
                       times_named(peer_of(chosen)), chosen.time};
    if (death != nullptr && first != nullptr && times_named(death->host) == 0)
      reading.meaning.confidence = Confidence::medium;
    for (const LogError& error : errors_) {
      if (!reading.time && meaning_of(error).rank > 0 && !is_long_past(error)) reading.time = error.time;
    }
    const Meaning& meaning = meaning_of(chosen);
    reading.is_open = meaning.cause == Cause::no_answer || meaning.cause == Cause::link ||
                      &meaning == &meanings::kClosed || &meaning == &meanings::kCut ||
                      &meaning == &meanings::kWrongGids;
    return reading;
  }

 private:
  // Across hosts the file's order is not that of time. It is all there is, though, where a line has no time.
  static bool is_before(const LogError& one, const LogError& other) {
    return one.time && other.time && one.time != other.time ? one.time < other.time : &one < &other;
  }

  std::string peer_of(const LogError& error) const {
    const auto found = host_at_.find(error.peer);
    return found != host_at_.end() ? found->second : error.peer;
  }

  std::size_t times_named(const std::string& host) const {
    const auto found = naming_.find(short_name(host));
    return found != naming_.end() ? found->second.size() : 0;
  }

  // A process whose transfer has failed goes on to fail in other ways. The adapter's own events are no such thing.
  bool is_consequence(const LogError& error) const {
    const auto earlier = first_of_host_.find(short_name(error.host));
    const bool follows_its_own =
        earlier != first_of_host_.end() && earlier->second < &error && earlier->second->kind != LogKind::async_event &&
        meaning_of(*earlier->second).rank == meanings::kOfTransfers && meaning_of(error).rank > meanings::kOfTransfers;
    // Clocks differ, and a failed transfer is reported up to half a minute late.
    const bool is_much_later =
        first_transfer_ != nullptr && error.time && first_transfer_->time && *error.time - *first_transfer_->time > 5s;
    return is_much_later || (follows_its_own && meaning_of(error).rank < meanings::kPortError.rank);
  }

  // The job has survived it.
  bool is_long_past(const LogError& error) const {
    return first_transfer_ != nullptr && error.time && first_transfer_->time &&
           *first_transfer_->time - *error.time > 15min;
  }

  bool explains(const LogError& death, const LogError& error) const {
    if (meaning_of(error).rank > meanings::kOfTransfers || is_long_past(death)) return false;
    if (death.time && error.time) return *death.time <= *error.time + 1s;
    const auto its_own = first_of_host_.find(short_name(death.host));
    if (its_own != first_of_host_.end() && its_own->second < &death) return false;
    return &death < &error || (death.kind == LogKind::killed && times_named(death.host) > 0);
  }

  // The highest rank. Within it, one that names the peer that most hosts name, then one that says more, then the
  // earliest.
  template <class Takes>
  const LogError* best_of(Takes takes) const {
    const auto weight = [&](const LogError& error) {
      const std::size_t named = times_named(peer_of(error));
      const bool is_of_transfers = meaning_of(error).rank == meanings::kOfTransfers;
      return std::tuple(meaning_of(error).rank, named > 1 && is_of_transfers ? named : 0, !error.host.empty(),
                        error.kind != LogKind::timeout && error.library != "libmlx5");
    };
    const LogError* best = nullptr;
    for (const LogError& error : errors_) {
      if (meaning_of(error).rank == 0 || !takes(error)) continue;
      if (best == nullptr || weight(error) > weight(*best) ||
          (weight(error) == weight(*best) && is_before(error, *best)))
        best = &error;
    }
    return best;
  }

  const std::vector<LogError>& errors_;
  const std::map<std::string, std::string>& host_at_;
  std::map<std::string, std::set<std::string>> naming_;  // By peer: the hosts whose errors name it.
  std::map<std::string, const LogError*> first_of_host_;
  const LogError* first_transfer_ = nullptr;
};

}  // namespace

std::string_view to_string(Cause cause) {
  constexpr std::array<std::string_view, 9> kNames{"link",         "adapter",     "no_answer",
                                                   "peer_process", "unreachable", "local_memory",
                                                   "local_limit",  "software",    "unknown"};
  return kNames.at(static_cast<std::size_t>(cause));
}

std::string_view to_string(Confidence confidence) {
  return std::array<std::string_view, 3>{"low", "medium", "high"}.at(static_cast<std::size_t>(confidence));
}

LogReading read_log(const formats::JobLog& log, const std::map<std::string, std::string>& host_at) {
  return FirstErrorFinder(log, host_at).find();
}

}  // namespace ibx::analysis
