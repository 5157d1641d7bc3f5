#include "infiniband_exporter/formats/log_formats.h"

#include <algorithm>
#include <array>

namespace ibx::formats {
namespace {

using enum LogKind;
using enum LogStep;
using enum LogEvent;

constexpr std::string_view kFails = "fail|unable|couldn't|could not|cannot|can't|error|timed out";
constexpr std::string_view kSockets =
    "nccl|rccl|socket|gloo|ucx|ucp|btl|tcpstore|c10d|nvshmem|bootstrap|pmi|read error";
constexpr std::string_view kRdma = "libfabric|ofi|ucx|ucp|ibv|verbs|rdma|psm|mlx|efa|net/ib|openib|openfabrics";
constexpr std::string_view kQueues = " qp| cq| srq| dct| dci|queue pair|completion queue|protection domain| pd";

constexpr LogFormat status(std::string_view anchor, unsigned number, std::string_view also = "") {
  return {.anchor = anchor, .kind = completion, .also = also, .status = number};
}
constexpr LogFormat event(std::string_view anchor, LogEvent which, std::string_view also = "") {
  return {.anchor = anchor, .kind = async_event, .also = also, .event = which};
}
constexpr LogFormat call(std::string_view anchor, LogStep step, std::string_view also = "") {
  return {anchor, failed_call, kFails, also, step};
}

// clang-format off
constexpr auto kLogFormats = std::to_array<LogFormat>({
  // Lines that only look like errors.
  {"hint:", advice, "nccl"},
  {"iommu=pt", advice},
  {"running out of memory", advice},
  {"run out of memory", advice, "may |might |if "},
  {"client socket has failed to connect to [", advice},
  {"rlimit_memlock", advice, "warning"},
  {"frame #", advice}, {"0x00000000", advice, "() "}, {"0x00007f", advice, "() "},

  // ibv_wc_status_str(), the names of enum ibv_wc_status, and the words of Open MPI, UCX and the kernel for them.
  status("rnr retry", 13, "exceeded"), status("rnr_retry_exc", 13), status("receiver not ready", 13, "retry"),
  status("transport retry count", 12), status("retry_exc_err", 12), status("retry exceeded error", 12),
  {.anchor = "retry count between two mpi processes", .kind = completion, .status = 12, .more_lines = 45},
  status("local length error", 1), status("loc_len_err", 1),
  status("local qp operation", 2), status("loc_qp_op_err", 2),
  status("local protection", 4, "error|synd"), status("loc_prot_err", 4),
  status("request flushed", 5), status("wr flushed", 5), status("wr_flush_err", 5),
  status("bad response error", 7), status("bad_resp_err", 7),
  status("local access error", 8), status("loc_access_err", 8),
  status("remote invalid request", 9), status("rem_inv_req_err", 9),
  status("remote access error", 10), status("rem_access_err", 10),
  status("remote operation error", 11), status("rem_op_err", 11),
  status("rem_abort_err", 16), status("wc_fatal_err", 19), status("resp_timeout_err", 20),

  // ibv_event_type_str(), the names of enum ibv_event_type, and the kernel's words for the same.
  event("port error", port_error, "event"), event("event_port_err", port_error),
  event("link down", port_error, "mlx5_core|mlx4_"), event("cable unplugged", port_error), event("state is down", port_error, "port"),
  event("local catastrophic error", device_fatal), event("device_fatal", device_fatal), event("device fatal", device_fatal, "event"),
  event("health compromised", device_fatal),
  event("access violation work queue", refused_request), event("qp_access_err", refused_request),
  event("invalid request local work", refused_request), event("qp_req_err", refused_request),
  event("work queue catastrophic", queue_error), event("event_qp_fatal", queue_error),
  event("cq error", queue_error, "async"), event("event_cq_err", queue_error), event("cq overrun", queue_error),
  {"async fatal event", follow_up},
  event("async", harmless, " event"),

  // EFA and Lustre have no statuses.
  {"unreachable remote", never_reached}, {"never received a response", never_reached},
  {"unresponsive", silent_peer, "receiver|remote", kRdma},
  {"bad queue pair", closed_socket}, {"invalid queue pair", closed_socket, "efa|ofi"},
  status("remote memory registration is invalid", 10), status("invalid address", 10, "efa|net/ofi"),
  status("local memory registration is invalid", 4), status("invalid local key", 4),
  status("destination resource not ready", 13),
  {"timed out rdma with", silent_peer}, {"timed out tx", silent_peer, "lnet|o2ib"},

  // A number is a status only in these formats.
  {.anchor = "failed status", .kind = completion, .also = "wr_id", .more_lines = 2},
  {"got cqe with error", follow_up}, {"completion with error at", follow_up},
  {.anchor = "got completion with error:", .kind = completion, .also = "mlx", .more_lines = 8},
  {"got completion", completion, "error|from peer"},
  {"completion with error", completion}, {"completed with error", completion, kRdma},
  {"(synd 0x", completion}, {"error polling", completion, "cq"},
  {"completion", completion, "fail|error|bad ", "work completion|wr_id|vendor|opcode|rdma|verbs|ibv"},
  {"poll_cq", completion, "status"}, {"vendor err", completion, "status|opcode"}, {"vendor_err", completion, "status"},
  {"wc.status", completion, kFails}, {"wc->status", completion, kFails}, {"wc status", completion, kFails},
  {"[rqpn", detail},

  {"collective operation timeout", hang}, {"timeout at nccl work", hang}, {"watchdog got stuck", hang}, {"heartbeat monitor timed out", hang},
  {"deepep", hang, "timeout"}, {"timed out waiting", hang, "for recv operation|for send operation"},
  {"monitoredbarrier", hang, "failed to pass|timed out"},

  // A failed call is known by its step, as a function's name or in plain words.
  call("modify_qp", connect), call("modify qp", connect), call("qp to rt", connect), call("init2rtr", connect),
  call("rtr2rts", connect), call("obj_modify", connect), call("modify", connect, " rtr| rts"),
  call("create_ah", connect), call("create ah", connect), call("address handle", connect), call("fi_av_insert", connect),
  call("rdma_resolve_", connect), call("rdma_connect", connect),
  {"rdma_cm_event_", failed_call, "unreachable|addr_error|route_error|connect_error", "", connect},
  {"rdma_cm_event_rejected", closed_socket},
  {"addr error", failed_call, "o2ib", "", connect}, {"route error", failed_call, "o2ib", "", connect},
  {"peer_mem", failed_call, "neither|not loaded|missing|not found|not detected", "", register_gpu_memory},
  {"peermem", failed_call, "neither|not loaded|missing|not found|not detected", "", register_gpu_memory},
  call("reg_dmabuf_mr", register_gpu_memory),
  call("reg_mr", register_memory), call("mr_reg", register_memory), call("umem_reg", register_memory),
  call("register", register_memory, "register memory|register the memory|register mr|register address|register buffer|register user buffer|memory region"),
  call("registration", register_memory, "mem registration|memory registration|mr registration"),
  call("allocate mr", register_memory), call("create mr", register_memory), call("buffer mr", register_memory),
  call("create_qp", create), call("create_cq", create), call("create_srq", create), call("obj_create", create),
  call("alloc_pd", create), call("alloc_uar", create), call("create_comp_channel", create), call("create_flow", create),
  {.anchor = "create", .kind = failed_call, .also = kFails, .and_also = kQueues, .step = create, .more_lines = 10}, call("creating", create, kQueues),
  call("fi_endpoint", create), call("fi_enable", create), call("fi_domain", create), call("locked memory", create),
  call("open_device", open_device), call("get_device_list", open_device), call("open device", open_device, kRdma),
  call("cannot allocate memory", create, kRdma),
  call("call to ibv_", other), call("ibv_query_", other), call("ibv_post_", other),

  {"unhandled timeout error", silent_peer}, {"endpoint timeout", silent_peer},
  {"connect to", failed_call, "fail|unable|returned|timed out", kSockets, tcp_connect},
  {"couldn't connect to", failed_call, "", "", tcp_connect},
  {"socketpollconnect", failed_call, "", "", tcp_connect},
  call("connectfullmesh", tcp_connect), call("connect() to", tcp_connect), call("connect(fd", tcp_connect),
  {"connect [", failed_call, "gloo", "", tcp_connect},
  {"destination is unreachable", failed_call, "", "", tcp_connect},
  {"processes are unable to reach each other", failed_call, "", "", tcp_connect},
  {"connection closed by", closed_socket, "remote peer|by peer"},
  {"connection reset by", closed_socket, kSockets}, {"broken pipe", closed_socket, kSockets},
  {"failed to recv, got 0 bytes", closed_socket},

  {"the error is fatal", gave_up}, {"failed devices", gave_up, "fatal error"},
  {"the error is not fatal", failed_over}, {"marked as failed", failed_over, "device"},

  // Slurm, PBS and LSF.
  {"node failure", node_failure}, {"due to task failure", teardown},
  {"cancelled at", preempted, "preemption|requeue"}, {"cancelled at", time_limit, "***|due to"},
  {"walltime", time_limit, "exceeded"}, {"term_runlimit", time_limit}, {"term_memlimit", own_fault},

  {"out of memory", own_fault}, {"outofmemory", own_fault}, {"oom-kill", own_fault}, {"oom_kill", own_fault},
  {"oomkilled", own_fault}, {"bad_alloc", own_fault}, {"cannot allocate memory", own_fault},
  {"running low on memory", own_fault}, {"memory limit", own_fault, "exceeded"},
  {"shared memory", own_fault, "error while|unable to|insufficient|failed to"}, {"/dev/shm", own_fault, kFails},
  {"no space left on device", own_fault}, {"disk quota exceeded", own_fault},
  {"nvrm: xid", own_fault}, {"uncorrectable", own_fault, "ecc|nvlink"}, {"fallen off the bus", own_fault},
  {"duplicate gpu detected", own_fault},
  {"cuda error", crashed}, {"cuda failure", crashed}, {"cuda_error_", crashed}, {"hip error", crashed}, {"hip failure", crashed},
  {"cublas_status_", crashed}, {"cudnn_status_", crashed}, {"illegal memory access", crashed}, {"memory access fault", crashed},
  {"segmentation fault", crashed}, {"sigsegv", crashed}, {"bus error", crashed}, {"sigbus", crashed},
  {"illegal instruction", crashed}, {"floating point exception", crashed}, {"forrtl: severe", crashed},
  {"signal 11", crashed}, {"signal 9", killed}, {"signal: 9", killed}, {"killed", killed, "srun: error|: line "},
  {"actor died", killed}, {"actordiederror", killed}, {"worker died", killed},

  {"communicator encountered a fatal error", follow_up}, {"remote process exited or there was a network error", follow_up},
  {"operations have failed or timed out", follow_up}, {"non-zero status", follow_up},
  {"detected by watchdog", follow_up}, {"communicator was aborted", follow_up}, {"transfer", follow_up, "transfer failed|complete transfers|transfer_fail"},
  {"verbs rdma closed connection", follow_up}, {"was lost", follow_up, "connection to"},
  {"mpi_abort", teardown}, {"error occurred in mpi_", teardown}, {"fatal error in", teardown, "mpi"},
  {"exitcode", teardown}, {"exit code", teardown}, {"return code", teardown}, {"returncode", teardown}, {"sigterm", teardown},
  {"exited on signal", teardown}, {"job step aborted", teardown}, {"terminate called", teardown},

  {"using network socket", uses_tcp}, {"via net/socket", uses_tcp}, {"selected provider is", uses_tcp, "is tcp|is sockets"},
  {"libfabric provider:", uses_tcp, ": tcp|: sockets"},
  {"using network", uses_rdma}, {"using [", adapters, " oob "},
  {"net/socket", no_adapter, "using"}, {"no device found", no_adapter, "net/ib"}, {"libibverbs", no_adapter, "to open|to dlopen|to load|cannot open"},
  {"provider", no_adapter, "find any optimal provider|no eligible provider"}, {"network ib not found", no_adapter},
  {"nccl_ib_disable", no_adapter, "environment to 1"},
  {"devices found", no_adapter, "no rdma|no ib |no infiniband"}, {"device found", no_adapter, "no rdma|no ib "},
  {"found 0 hcas", no_adapter}, {"did not detect devices", no_adapter}, {"unable to find the infiniband", no_adapter},
  {"unable to find any relevant network", no_adapter},
  {"not available, please use one or more of", no_adapter, "(tcp)"},

  {"init complete", set_up}, {"#wrong", set_up}, {"algbw", set_up, "busbw"}, {"#iterations", set_up}, {"# osu", set_up},
  {"#repetitions", set_up}, {"gpu buffer", uses_gpu_memory}, {"cumemalloc", uses_gpu_memory},

  {"error", unplaced}, {"exception", unplaced}, {"failed", unplaced}, {"fatal", unplaced}, {"nccl warn", unplaced},
  {"assertion", unplaced},
});
// clang-format on

constexpr std::string_view key_of(std::string_view anchor) {
  constexpr std::size_t kShortestKey = 5;
  std::string_view longest;
  for (std::string_view rest = anchor; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    if (word.size() > longest.size()) longest = word;
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return longest.size() >= kShortestKey ? longest : anchor;
}
static_assert(std::ranges::all_of(kLogFormats,
                                  [](const LogFormat& format) { return key_of(format.anchor).size() >= 5; }));

}  // namespace

std::string_view LogFormat::key() const { return key_of(anchor); }

std::span<const LogFormat> log_formats() { return kLogFormats; }

std::optional<std::size_t> find_format(const LogFormat& format, std::string_view line) {
  const auto is_letter = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  std::size_t at = find_words(line, format.anchor);
  // "transport error" is no "port error". The name of an exception ends in "error".
  while (at != std::string_view::npos && at > 0 && format.kind != unplaced && is_letter(line[at - 1]) &&
         is_letter(format.anchor[0]))
    at = find_words(line, format.anchor, at + 1);
  if (at == std::string_view::npos || !holds_any(line, format.also) || !holds_any(line, format.and_also))
    return std::nullopt;
  return at;
}

}  // namespace ibx::formats
