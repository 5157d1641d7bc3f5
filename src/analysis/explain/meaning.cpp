#include "infiniband_exporter/analysis/explain/meaning.h"

#include <array>
#include <cerrno>

#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {

using formats::LogEntry;
using formats::LogKind;

namespace meanings {
using enum Cause;
using enum Confidence;
using enum Meaning::Role;

// clang-format off
constexpr std::string_view kFindFirst = "Look for the first error in the output of all ranks, and run the job with NCCL_DEBUG=INFO.";
constexpr std::string_view kFindStuck = "Find the rank that did not join, with py-spy or PyTorch's flight recorder, and read its own output.";
constexpr std::string_view kCheckRoutes = "Check the GID index (NCCL_IB_GID_INDEX), the routes between the rails, and on InfiniBand the partition.";
constexpr Meaning kHarmless{};
const Meaning kNothing{none, unknown, low, "The log has no error that is known here.", kFindFirst, true};
const Meaning kSurvived{none, unknown, low, "The job went on after each error in the log, so none of them ended it.", kFindFirst, true};
constexpr Meaning kFollows{symptom, unknown, low, "The log has only errors that follow from an earlier one, and that one is not in it.", kFindFirst, true};
const Meaning kClosed{symptom, peer_process, medium, "The process on {peer} ended first. Why it did is not in this log.",
                      "Read that host's own output, and its kernel log for an out-of-memory kill or a GPU error.", true};
constexpr Meaning kNoRdma{fallback, no_rdma, medium, "The job used no RDMA on {host}: it found no adapter, or took TCP. That is only right for a job on one host.",
                          "Run `ibv_devinfo` inside the job. A container needs /dev/infiniband and libibverbs, and NCCL_IB_DISABLE must not be 1."};
constexpr Meaning kHang{hang, unknown, low, "The job hung: its ranks waited for each other until a timeout. The log does not show why.", kFindStuck, true};
const Meaning kSilentHang{hang, unknown, low, "The job showed no progress before Slurm ended it, so it may have hung. The log does not show why.", kFindStuck, true};
constexpr Meaning kCut{vague, unknown, low, "A transfer failed at {adapter}, but the line does not show a status with the reason.", kFindFirst, true};
constexpr Meaning kOddCall{vague, unknown, low, "A call to the RDMA library failed at {adapter}, for a reason that points nowhere.", kFindFirst};

const Meaning kNoAnswer{transfer, no_answer, medium, "Transfers from {adapter} got no answer from {peer}. That is the network, or a process or host that died.",
                        "Read that host's own output and its kernel log, and run `infiniband_exporter check --no-collector.switch` on both hosts.", true};
const Meaning kFirstTransfer{transfer, unreachable, medium, "The first transfer from {adapter} to {peer} got no answer, so the two never reached each other.", kCheckRoutes, true};
constexpr Meaning kNeverReached{transfer, unreachable, medium, "No packet from {adapter} was ever answered by {peer}.",
                                "Check that the security group allows all traffic within itself, in and out, and that both hosts are in one subnet.", true};
constexpr Meaning kWrongGids{transfer, unreachable, medium, "It seems that {adapter} never reached {peer}: one end uses a link-local GID and the other a routed one, or one IPv4 and the other IPv6.",
                             "Give all hosts a RoCE v2 GID of the same kind, with NCCL_IB_GID_INDEX or UCX_IB_GID_INDEX.", true};
constexpr Meaning kDisagree{transfer, software, high, "It was not the network: {peer} answered {adapter}, and refused the request.",
                            "Compare the versions and settings of the libraries on both hosts, and look whether the peer was already exiting."};
constexpr Meaning kNotReady{transfer, software, high, "It was not the network: {peer} answered {adapter}, but had no buffer to receive into.", "Find out where that process is stuck."};
constexpr Meaning kRefused{transfer, software, high, "It was not the network: a request reached {adapter}, which refused it. Its memory was not registered, or the two ends' settings differ.",
                           "Compare the versions and settings of the libraries on all hosts, such as the MTU."};

constexpr Meaning kNoRoute{local, unreachable, high, "The connection from {adapter} to {peer} could not be set up, so the two never reached each other.", kCheckRoutes};
constexpr Meaning kNoSocket{local, unreachable, medium, "The TCP connection from {host} to {peer} could not be set up. That comes before any RDMA.",
                            "Name an interface on which all hosts reach each other, with NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME, and check the firewall."};
constexpr Meaning kBadRequest{local, software, high, "It was not the network: {adapter} refused a request of its own process.", "Try another version of the library, and report it to its makers."};
const Meaning kMemory{local, local_memory, high, "It was not the network: {adapter} could not reach its own host's or GPU's memory.",
                      "On that host, check that nvidia-peermem is loaded, and that ACS and the IOMMU let the GPU and the adapter talk. If NCCL_NET_GDR_LEVEL=0 helps, it is GPUDirect."};
constexpr Meaning kLimit{local, local_limit, high, "It was not the network: {host} could not lock memory, or get another resource, for RDMA.",
                         "Run `ulimit -l` inside the job. It should say unlimited; set LimitMEMLOCK=infinity for slurmd, or --ulimit memlock=-1 for a container."};
constexpr Meaning kPortError{local, Cause::link, high, "The link of {adapter} went down.", "Reseat that cable, and replace it if that happens again.", true};
constexpr Meaning kAdapter{local, adapter, high, "An adapter failed, at {adapter}.", "Drain that host, and read its kernel log. Reboot it, and have the adapter exchanged if that happens again."};

constexpr Meaning kOwnFault{process, not_network, high, "It was not the network: a process on {host} failed for the reason in the line below.", "Start from that line."};
constexpr Meaning kKilled{process, not_network, medium, "It was not the network: a process on {host} was killed.", "Read that host's kernel log for an out-of-memory kill."};
const Meaning kPeerDied{process, peer_process, high, "It was not the network: a process on {host} ended first, and the others then lost it.", "Start from that line. The network's errors only follow from it."};
constexpr Meaning kNodeFailed{process, peer_process, medium, "Slurm lost {host}: the node stopped answering.", "Find out from its console or its kernel log why it crashed or was rebooted.", true};
const Meaning kCancelled{scheduler, not_network, high, "It was not the network: Slurm ended the job, for the reason in the line below.", "Start from that line."};
// clang-format on

namespace {

bool are_of_unlike_kinds(const std::string& gid, const std::string& other) {
  enum class Kind : std::uint8_t { link_local, ipv4, ipv6 };
  const auto kind_of = [](const std::string& text) {
    if (text.starts_with("fe80")) return Kind::link_local;
    return text.find("ffff:") != std::string::npos ? Kind::ipv4 : Kind::ipv6;
  };
  return !gid.empty() && !other.empty() && kind_of(to_lower(gid)) != kind_of(to_lower(other));
}

const Meaning& meaning_of_status(const LogEntry& error) {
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

const Meaning& meaning_of_call(const LogEntry& call) {
  using enum formats::LogStep;
  const auto is_among = [&](std::initializer_list<int> numbers) {
    return std::ranges::count(numbers, call.error_number) > 0;
  };
  if (call.step == tcp_connect) return kNoSocket;
  if (is_among({ENOMEM, EAGAIN, EMFILE, ENOSPC})) return kLimit;
  switch (call.step) {
    case connect:
      return kNoRoute;
    case register_gpu_memory:
      return kMemory;
    // Old versions of NCCL give no reason. For these calls its guide names the limit.
    case register_memory:
      return call.error_number == 0 ? kLimit : kMemory;
    // These ask only the adapter's own firmware.
    case create:
      if (call.error_number == 0) return kLimit;
      return is_among({ETIMEDOUT, ECANCELED, EIO}) ? kAdapter : kOddCall;
    case open_device:
      return is_among({ETIMEDOUT, EIO}) ? kAdapter : kNoRdma;
    default:
      return call.error_number == EIO ? kAdapter : kOddCall;
  }
}

const Meaning& meaning_of_event(formats::LogEvent event) {
  using enum formats::LogEvent;
  switch (event) {
    case port_error:
      return kPortError;
    case device_fatal:
      return kAdapter;
    case refused_request:
      return kRefused;
    case queue_error:
      return kBadRequest;
    default:
      return kHarmless;
  }
}

}  // namespace
}  // namespace meanings

const Meaning& meaning_of(const LogEntry& entry) {
  using namespace meanings;
  switch (entry.kind) {
    case LogKind::completion:
      return meaning_of_status(entry);
    case LogKind::async_event:
      return meaning_of_event(entry.event);
    case LogKind::failed_call:
      return meaning_of_call(entry);
    case LogKind::silent_peer:
      return kNoAnswer;
    case LogKind::never_reached:
      return kNeverReached;
    case LogKind::closed_socket:
      return kClosed;
    case LogKind::follow_up:
    case LogKind::gave_up:
    case LogKind::teardown:
      return kFollows;
    case LogKind::hang:
      return kHang;
    case LogKind::own_fault:
    case LogKind::exception:
    case LogKind::crashed:
      return kOwnFault;
    case LogKind::killed:
      return kKilled;
    case LogKind::node_failure:
      return kNodeFailed;
    case LogKind::time_limit:
    case LogKind::preempted:
      return kCancelled;
    case LogKind::no_adapter:
    case LogKind::uses_tcp:
      return kNoRdma;
    default:
      return kHarmless;
  }
}

std::string_view to_string(Cause cause) {
  constexpr std::array<std::string_view, 11> kNames{"link",        "adapter",      "no_answer",   "peer_process",
                                                    "unreachable", "local_memory", "local_limit", "software",
                                                    "no_rdma",     "not_network",  "unknown"};
  return kNames.at(static_cast<std::size_t>(cause));
}

std::string_view to_string(Confidence confidence) {
  return std::array<std::string_view, 3>{"low", "medium", "high"}.at(static_cast<std::size_t>(confidence));
}

}  // namespace ibx::analysis
