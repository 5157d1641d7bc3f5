#include "infiniband_exporter/formats/log_fields.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/log_text.h"

namespace ibx::formats {
namespace {

using enum LogKind;

// Each field follows the first of its markers that a line has.
struct LogField {
  std::string_view marker;
  std::string LogEntry::* field;
};
// clang-format off
constexpr auto kLogFields = std::to_array<LogField>({
  {"] from ", &LogEntry::host}, {"Local host: ", &LogEntry::host}, {"Hostname: ", &LogEntry::host}, {"mlx5: ", &LogEntry::host}, {" on node ", &LogEntry::host},
  {"srun: error: ", &LogEntry::host}, {"slurmstepd-", &LogEntry::host},
  {"[rank", &LogEntry::rank}, {"[Rank ", &LogEntry::rank},
  {" hca ", &LogEntry::device}, {" on dev ", &LogEntry::device}, {"Local device: ", &LogEntry::device},
  {"Async event on ", &LogEntry::device}, {"local_nic: ", &LogEntry::device}, {" for context ", &LogEntry::device},
  {"from peer ", &LogEntry::peer}, {"remote peer ", &LogEntry::peer}, {" to: ", &LogEntry::peer}, {"Peer host: ", &LogEntry::peer},
  {"peer_nic: ", &LogEntry::peer}, {"by peer [", &LogEntry::peer}, {"Read error [", &LogEntry::peer}, {"onnect to ", &LogEntry::peer},
  {"recv from ", &LogEntry::peer}, {"send to ", &LogEntry::peer}, {"RDMA with ", &LogEntry::peer}, {"tx for ", &LogEntry::peer},
  {"connection to ", &LogEntry::peer},
  {"localGid ", &LogEntry::local_gid}, {", local GID ", &LogEntry::local_gid},
  {"remoteGids", &LogEntry::remote_gid}, {"remoteGid ", &LogEntry::remote_gid}, {"remote GID ", &LogEntry::remote_gid},
  {" dgid=", &LogEntry::remote_gid}, {" dgid ", &LogEntry::remote_gid},
});

// The first whose words a line has. RCCL and NVIDIA's plugin print NCCL's messages.
constexpr auto kLibraries = std::to_array<std::pair<std::string_view, std::string_view>>({
  {"NET/OFI", "aws-ofi-nccl"}, {"Watchdog|ProcessGroup|exitcode|torch", "PyTorch"}, {"NCCL|NET/IB|socketProgress", "NCCL"},
  {"UCX|(synd 0x|rc_verbs|ucp_|[rqpn", "UCX"}, {"btl_|MPI processes|mpirun", "Open MPI"}, {"mlx5: ", "libmlx5"},
  {"DeepEP", "DeepEP"}, {"non-zero status", "NVSHMEM"}, {"worker_pool|rdma_context|rdma_endpoint|topology.cpp|Mooncake", "Mooncake"},
  {"gloo|Gloo", "Gloo"}, {"ibfabric", "libfabric"}, {"Failed status", "perftest"}, {"VERBS RDMA", "GPFS"}, {"LNet|Lustre", "Lustre"},
  {"srun|slurm|CANCELLED AT", "Slurm"}, {"CUDA|Cuda|NVRM", "CUDA"}, {"HIP", "ROCm"}, {"Out of memory: Kill|Segmentation", "Linux"},
});

// Statuses by mlx5's own numbers for them, and by EFA's codes.
using Translation = std::pair<std::uint64_t, unsigned>;
constexpr auto kSyndromes = std::to_array<Translation>({{0x01, 1}, {0x02, 2}, {0x04, 4}, {0x05, 5}, {0x06, 6}, {0x10, 7}, {0x11, 8},
                                                        {0x12, 9}, {0x13, 10}, {0x14, 11}, {0x15, 12}, {0x16, 13}, {0x22, 16}});
constexpr auto kEfaCodes = std::to_array<Translation>({{1, 5}, {5, 4}, {7, 10}, {10, 13}, {13, 12}, {15, 12}, {4124, 12}, {4126, 12}});

// By strerror(), and by their names. UCX says "out of memory".
constexpr auto kErrors = std::to_array<std::pair<std::string_view, int>>({
  {"cannot allocate memory|enomem|out of memory|locked memory|ulimit -l", ENOMEM}, {"temporarily unavailable|eagain", EAGAIN},
  {"too many open files|emfile", EMFILE}, {"bad address|efault ", EFAULT}, {"invalid argument|einval", EINVAL},
  {"timed out|etimedout", ETIMEDOUT}, {"operation canceled|ecanceled", ECANCELED}, {"input/output error", EIO},
  {"connection refused|econnrefused", ECONNREFUSED}, {"network is unreachable", ENETUNREACH}, {"no route to host", EHOSTUNREACH},
  {"no such device|enodev", ENODEV}, {"remote i/o error", EREMOTEIO}, {"not permitted|eperm", EPERM}, {"permission denied", EACCES},
  {"no such file", ENOENT}, {"not supported", EOPNOTSUPP}, {"not implemented", ENOSYS}, {"no space left", ENOSPC},
});
// clang-format on

bool is_of_name(char letter) {
  return is_digit(letter) || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') || letter == '.' || letter == '-' ||
         letter == '_';
}

std::string_view name_ending_at(std::string_view text, std::size_t end) {
  std::size_t start = end;
  while (start > 0 && is_of_name(text[start - 1])) --start;
  return text.substr(start, end - start);
}

// The number after the last `marker` that has one, with or without a sign. It must be less than `limit`.
std::optional<std::uint64_t> number_after(std::string_view line, std::string_view marker,
                                          std::uint64_t limit = 0x10000) {
  std::optional<std::uint64_t> last;
  for (std::size_t at = find_words(line, marker); at != kNowhere; at = find_words(line, marker, at + 1)) {
    std::string_view rest = line.substr(at + marker.size());
    rest.remove_prefix(std::min({rest.find_first_not_of(" :=(-"), rest.size(), std::size_t{4}}));
    const std::size_t length = rest.starts_with("0x") ? rest.find_first_not_of("0123456789abcdef", 2)
                                                      : std::ranges::find_if_not(rest, is_digit) - rest.begin();
    const auto number = parse_integer(rest.substr(0, length));
    if (number && *number < limit) last = number;
  }
  return last;
}

std::optional<unsigned> translate(std::span<const Translation> table, std::optional<std::uint64_t> code) {
  const auto row = std::ranges::find(table, code, &Translation::first);
  return row != table.end() ? std::optional(row->second) : std::nullopt;
}

std::uint64_t timeout_ms_in(std::string_view lower) {
  constexpr std::uint64_t kWeekMs = std::uint64_t{7} * 24 * 3600 * 1000;
  for (const std::string_view marker : {"timeout(ms)", " ran for", "timed out waiting", "monitoredbarrier in"}) {
    if (const auto milliseconds = number_after(lower, marker, kWeekMs)) return *milliseconds;
  }
  return number_after(lower, "stuck for", kWeekMs / 1000).value_or(0) * 1000;
}

// Launchers give a signal as a negative code, and shells add 128 to it. Any other code says only that a process failed.
LogKind kind_of_exit(std::string_view rest) {
  const std::size_t at = rest.find("code");
  const auto code = at != kNowhere ? number_after(rest.substr(at, 12), "code") : std::nullopt;
  if (!code) return teardown;
  const std::uint64_t signal = rest.substr(at, 9).find('-') != kNowhere ? *code : *code - 128;
  if (*code == 0) return advice;
  if (signal == SIGKILL) return killed;
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ? crashed : teardown;
}

// The last level before the message counts, since a launcher or another rank may have written before it.
bool has_quiet_level(std::string_view prefix) {
  while (!(prefix = trim(prefix)).empty()) {
    const std::string_view word = prefix.substr(prefix.rfind(' ') + 1);
    prefix.remove_suffix(word.size());
    const auto has = [&](std::string_view level) { return !std::ranges::search(word, level).empty(); };
    if (std::ranges::none_of(word, [](char letter) { return letter == '=' || letter == '_'; })) {
      if (has("WARN") || has("ERROR") || has("FATAL") || has("Error")) return false;
      if (has("INFO") || has("DEBUG") || has("DIAG") || has("TRACE") || has("[I]") || has("<info>") || has("<debug>"))
        return true;
    }
    const bool is_glog = word.size() >= 5 && word.size() <= 9 && is_digit(word[1]) && is_digit(word.back());
    if (is_glog && (word[0] == 'I' || word[0] == 'E')) return word[0] == 'I';
  }
  return false;
}

// "ValueError: ...", "c10::Error" and "Assertion `...' failed". An exception that passes on a library's failure is no
// cause.
LogKind kind_of_exception(std::string_view line, std::string_view lower) {
  std::size_t at = kNowhere;
  for (const std::string_view ending : {"Error", "Exception"}) {
    for (std::size_t end = line.find(ending); end != kNowhere && end < at; end = line.find(ending, end + 1)) {
      const std::string_view name = name_ending_at(line, end);
      const std::string_view before = line.substr(0, end - name.size());
      const std::string_view after = line.substr(end + ending.size());
      const bool starts_message = before.empty() || before.ends_with(':') ||
                                  (before.size() > 1 && before.back() == ' ' &&
                                   std::string_view(":])>F").find(before[before.size() - 2]) != kNowhere);
      if ((!name.empty() || ending == "Exception") && starts_message && (after.empty() || after.starts_with(": ")))
        at = before.size();
    }
  }
  const bool is_assertion = at == kNowhere && holds(line, "Assertion ") && holds(lower, "failed");
  if (is_assertion) at = 0;
  if (at == kNowhere || holds_any(lower.substr(0, at), "warn|ignor")) return unplaced;
  if (holds_any(lower.substr(at),
                "childfailed|signalexception|calledprocess|processexited|processraised|enginedead|engine "
                "core|enginecore|engine process|cancelled|died|terminated|exited|failed to start|see root "
                "cause|background loop"))
    return teardown;
  if (holds_any(lower.substr(at),
                "nccl|rccl|gloo|ucx|ucc|mpi|rdma|ibv|mlx|nvshmem|mooncake|nixl|deep_ep|deepep|transfer|timeout|timed "
                "out|connect|socket|pipe|store|rendezvous|distbackend|distnetwork|eoferror|communicat"))
    return follow_up;
  return is_assertion ? crashed : exception;
}

// "mlx5_3" of "mlx5_3:1/IB (synd", and of "mlx5_3:1 Got async".
std::string_view device_with_port(std::string_view line) {
  for (std::size_t at = line.find(':'); at != kNowhere; at = line.find(':', at + 1)) {
    const std::string_view after = line.substr(std::min(line.find_first_not_of("0123456789", at + 1), line.size()));
    const bool is_port = after.data() != line.data() + at + 1 && after.data() <= line.data() + at + 3 &&
                         name_ending_at(line, at).find('.') == kNowhere;
    for (const std::string_view follower : {"/IB", "/RoCE", " Got async", " Got non-", " async fatal", " QP 0x"}) {
      if (is_port && after.starts_with(follower)) return name_ending_at(line, at);
    }
  }
  return "";
}

// A word with the form of an adapter's name, as in "on mlx5_0" or "mlx5_0: ibv_create_cq". A peer's follows an '@'.
std::string_view device_by_name(std::string_view line) {
  for (const std::string_view driver : {"mlx5_", "mlx4_", "bnxt_re", "irdma", "ionic_", "erdma_", "efa_", "hfi1_"}) {
    for (std::size_t at = line.find(driver); at != kNowhere; at = line.find(driver, at + 1)) {
      const std::string_view rest = line.substr(at, 32);
      const std::string_view name = rest.substr(0, std::ranges::find_if(rest, [](char letter) {
                                                     return !is_of_name(letter) || letter == '.';
                                                   }) - rest.begin());
      if ((at == 0 || line[at - 1] == ' ') && is_digit(name.back()) && name.size() > driver.size()) return name;
    }
  }
  return "";
}

// Without its port.
std::string host_of_address(const std::string& peer) {
  return std::ranges::count(peer, ':') == 1 ? peer.substr(0, peer.find(':')) : peer;
}

}  // namespace

std::string_view value_after(std::string_view line, std::string_view marker) {
  constexpr std::size_t kLongestValue = 255;
  const std::size_t at = line.rfind(marker);
  if (at == kNowhere) return "";
  line = line.substr(at + marker.size(), kLongestValue);
  consume(line, " ");
  line = line.substr(
      0, std::ranges::find_if(line, [](char letter) { return !is_of_name(letter) && letter != ':'; }) - line.begin());
  while (line.ends_with('.') || (line.ends_with(':') && !line.ends_with("::"))) line.remove_suffix(1);
  return line;
}

// NCCL has "host:pid:tid [", and UCX "[host:pid:thread]" with spaces around the pid.
std::pair<std::string_view, std::string_view> printer_of(std::string_view prefix) {
  std::pair<std::string_view, std::string_view> printer;
  for (std::size_t colon = prefix.find(':'); colon != kNowhere; colon = prefix.find(':', colon + 1)) {
    const std::size_t digits = colon + (prefix.substr(colon + 1).starts_with(' ') ? 2 : 1);
    std::size_t end = digits;
    while (end < prefix.size() && is_digit(prefix[end])) ++end;
    if (end == digits || !(prefix.substr(end).starts_with(':') || prefix.substr(end).starts_with(" :"))) continue;
    const std::string_view host = name_ending_at(prefix, colon);
    if (std::ranges::all_of(host, is_digit)) continue;
    const bool is_date = host.size() == 13 && host[4] == '-' && host[10] == 'T';
    const bool is_source_file = host.ends_with(".c") || host.ends_with(".cc") || host.ends_with(".cpp") ||
                                host.ends_with(".py") || host.ends_with(".cu") || host.ends_with(".h") ||
                                host == "libfabric";
    if (!is_date && !is_source_file) printer = {host, prefix.substr(digits, end - digits)};
  }
  return printer;
}

int errno_in(std::string_view lower) {
  constexpr std::uint64_t kErrorNumbers = 134;
  for (const auto& [words, number] : kErrors) {
    if (holds_any(lower, words)) return number;
  }
  for (const std::string_view marker : {"errno", "failed with", "error code", "error", " err", " rc", " ret"}) {
    if (const auto number = number_after(lower, marker, kErrorNumbers); number > 1U) return static_cast<int>(*number);
  }
  // NVSHMEM's own codes are below these.
  const auto status = number_after(lower, "non-zero status", kErrorNumbers);
  return status > 10U ? static_cast<int>(*status) : 0;
}

std::optional<unsigned> status_in(std::string_view lower) {
  constexpr std::uint64_t kStatuses = 24;
  // There RC is an errno, and the code after it is EFA's.
  if (holds(lower, "completed with error")) return translate(kEfaCodes, number_after(lower, " error:"));
  if (holds(lower, "(synd 0x")) return translate(kSyndromes, parse_hex(value_after(lower, "(synd 0x")));
  if (const std::size_t own_code = find_words(lower, "non-zero status"); own_code != kNowhere)
    lower.remove_prefix(own_code + 15);
  for (const std::string_view marker : {"status number", "status", "with error"}) {
    if (const auto status = number_after(lower, marker, kStatuses)) return *status;
  }
  // The last of libmlx5's four rows: its second word ends in the syndrome.
  if (lower.size() >= 35 && std::ranges::all_of(split(lower.substr(lower.size() - 35), ' '), [](std::string_view word) {
        return word.size() == 8 && parse_hex(word);
      }))
    return translate(kSyndromes, parse_hex(lower.substr(lower.size() - 20, 2)));
  return std::nullopt;
}

void read_log_facts(const LogFormat& format, std::string_view line, std::string_view lower, std::size_t anchor_at,
                    LogEntry& entry) {
  entry.kind = format.kind;
  entry.status = format.status;
  entry.event = format.event;
  entry.step = format.step;
  if (format.kind == unplaced) entry.kind = kind_of_exception(line, lower);
  if (format.kind == completion && !entry.status) entry.status = status_in(lower);
  if (format.kind == teardown) entry.kind = kind_of_exit(lower.substr(anchor_at));
  if (format.kind == hang) entry.timeout_ms = timeout_ms_in(lower);
  if (format.kind == failed_call) {
    entry.error_number = errno_in(lower);
    if (entry.step == LogStep::register_memory &&
        holds_any(lower, "(cuda)|(rocm)|(type = 2)|gpu mem|gpu buf|nvshmem|non-zero status"))
      entry.step = LogStep::register_gpu_memory;
    // A program's exception in plain words only passes on what its library has said.
    if (entry.error_number == 0 && entry.step != LogStep::tcp_connect && !holds_any(lower, "ibv_|peer") &&
        kind_of_exception(line, lower) != unplaced)
      entry.kind = follow_up;
  }
  const bool lists_rdma_device = format.kind == no_adapter && holds_any(lower, "(ib)|(rc)|(ud)");
  if (entry.status == 0U || lists_rdma_device) entry.kind = advice;
  const bool can_be_survived = entry.kind <= killed || entry.kind == unplaced;
  entry.is_quiet = can_be_survived && entry.kind != async_event &&
                   (has_quiet_level(line.substr(0, anchor_at)) || holds(lower, "retrying"));
}

void read_log_fields(std::string_view line, LogEntry& entry) {
  // Slurm's "ON host" is only the node that prints the line.
  if (entry.kind == node_failure) {
    entry.host = value_after(line, "failure on ");
  } else if (entry.kind != progress) {
    for (const auto& [marker, field] : kLogFields) {
      if ((entry.*field).empty()) entry.*field = value_after(line, marker);
    }
  }
  if (entry.device.empty()) entry.device = device_with_port(line);
  if (entry.device.empty()) entry.device = device_by_name(line);
  if (entry.kind == silent_peer && entry.peer.empty() && holds(line, "UD endpoint"))
    entry.peer = value_after(line, " to ");
  if (std::ranges::all_of(entry.host, is_digit)) entry.host.clear();  // MPICH calls a rank a node.
  entry.peer = host_of_address(entry.peer);
  entry.device.resize(std::min(entry.device.find(':'), entry.device.size()));
  for (std::string* gid : {&entry.local_gid, &entry.remote_gid}) {
    if (gid->find_first_of(":.") == kNowhere) gid->clear();  // "N/A", or blanked.
  }
  for (const std::string_view marker : {" dlid=", " rlid "}) {
    // On RoCE, UCX prints a UDP port there.
    if (const auto lid = number_after(line, marker, 0xc000); lid > 0U) entry.peer_lid = *lid;
  }
  if (const auto count = number_after(line, "ccnt=", UINT64_MAX)) entry.completed = count;
  const auto* library = std::ranges::find_if(kLibraries, [&](const auto& row) { return holds_any(line, row.first); });
  if (entry.library.empty() && library != kLibraries.end()) entry.library = library->second;
  if (!entry.stamp) entry.stamp = stamp_in(line);
}

}  // namespace ibx::formats
