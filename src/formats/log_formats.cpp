#include "infiniband_exporter/formats/log_formats.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::formats {
namespace {

using enum LogKind;
constexpr std::size_t kNowhere = std::string_view::npos;

// RCCL and NVIDIA's plugin print NCCL's messages.
// clang-format off
constexpr auto kLogFormats = std::to_array<LogFormat>({
  {"Got completion from peer", completion, "NCCL"},
  {"Got completion with error", completion, "NCCL"},
  {"Got async event", async_event, "NCCL"},
  {"Got async error event", async_event, "NCCL"},
  {"Got non-fatal async event", async_event, "NCCL"},
  {"async fatal event", async_event, "NCCL"},
  {"Call to ibv_", failed_call, "NCCL", "failed"},
  {"Connection closed by remote peer", closed_socket, "NCCL"},
  {"Got CQE with error", follow_up, "NCCL"},
  {"communicator encountered a fatal error", follow_up, "NCCL"},
  {"remote process exited or there was a network error", follow_up, "NCCL"},
  {" : Using [", adapters, "NCCL", " OOB "},
  {"IB: Using [", adapters, "NCCL", " OOB "},
  {" (synd 0x", completion, "UCX"},
  {"send completion with error", completion, "UCX"},
  {" [rqpn 0x", detail, "UCX"},
  {"unhandled timeout error", timeout, "UCX"},
  {"Endpoint timeout", timeout, "UCX"},
  {"IB Async event on", async_event, "UCX"},
  {") failed: ", failed_call, "UCX", "ibv_"},
  {") failed: ", failed_call, "UCX", "mlx5dv_"},
  {"Please set max locked memory", failed_call, "UCX"},
  {"error polling ", completion, "Open MPI", " CQ with status"},
  {"retry count between two MPI processes", completion, "Open MPI", "", 12, 45},
  {"got completion with error", completion, "libmlx5", "mlx5", {}, 8},
  {" DUE TO TASK FAILURE", follow_up, "Slurm"},
  {" CANCELLED AT ", killed, "Slurm", " DUE TO "},
  {"oom-kill event", killed, "Slurm"},
  {"oom_kill event", killed, "Slurm"},
  {": Out Of Memory", killed, "Slurm"},
  {"Out of memory: Kill", killed, "Linux"},
  {"NVRM: Xid", killed, "CUDA"},
  {"uncorrectable ECC error", killed, "CUDA"},
  {"CUDA out of memory", killed, "CUDA"},
  {"HIP out of memory", killed, "ROCm"},
  {"CUDA error: ", crashed, "CUDA"},
  {"Cuda failure", crashed, "CUDA"},
  {"Segmentation fault", crashed, "Linux"},
  {"exited on signal", crashed, "Open MPI"},
});

// Each field follows the first of its markers that a line has.
struct LogField {
  std::string_view marker;
  std::string LogError::* field;
};
constexpr auto kLogFields = std::to_array<LogField>({
  {"] from ", &LogError::host}, {"Local host: ", &LogError::host}, {"mlx5: ", &LogError::host}, {" ON ", &LogError::host},
  {" on node ", &LogError::host}, {"srun: error: ", &LogError::host}, {"slurmstepd-", &LogError::host},
  {" hca ", &LogError::device}, {" on dev ", &LogError::device}, {"Local device: ", &LogError::device},
  {"Async event on ", &LogError::device},
  {"from peer ", &LogError::peer}, {"remote peer ", &LogError::peer}, {" to: ", &LogError::peer}, {"Peer host: ", &LogError::peer},
  {"localGid ", &LogError::local_gid}, {", local GID ", &LogError::local_gid},
  {"remoteGids", &LogError::remote_gid}, {"remoteGid ", &LogError::remote_gid}, {"remote GID ", &LogError::remote_gid},
  {" dgid=", &LogError::remote_gid}, {" dgid ", &LogError::remote_gid},
  {"Call to ", &LogError::call},
});

// A status, with mlx5's own number for it, and the words of ibv_wc_status_str().
struct StatusName {
  unsigned status;
  unsigned syndrome;
  std::string_view words;
};
constexpr auto kStatusNames = std::to_array<StatusName>({
  {1, 0x01, "local length"}, {2, 0x02, "local qp operation"}, {4, 0x04, "local protection"}, {5, 0x05, "flushed"},
  {6, 0x06, "bind operation"}, {7, 0x10, "bad response"}, {8, 0x11, "local access"}, {9, 0x12, "remote invalid request"},
  {10, 0x13, "remote access"}, {11, 0x14, "remote operation"}, {12, 0x15, "transport retry count"},
  {13, 0x16, "rnr retry count"}, {16, 0x22, "aborted"},
});
// clang-format on

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_of_name(char letter) {
  return is_digit(letter) || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') || letter == '.' || letter == '-' ||
         letter == '_';
}

std::string_view name_ending_at(std::string_view text, std::size_t end) {
  std::size_t start = end;
  while (start > 0 && is_of_name(text[start - 1])) --start;
  return text.substr(start, end - start);
}

std::optional<unsigned> number_after(std::string_view line, std::string_view marker) {
  const auto number = parse_decimal(value_after(line, marker));
  return number && *number <= 0xffff ? std::optional<unsigned>(*number) : std::nullopt;
}

std::optional<unsigned> status_of_syndrome(std::optional<std::uint64_t> syndrome) {
  const auto* name = std::ranges::find(kStatusNames, syndrome, &StatusName::syndrome);
  return name != kStatusNames.end() ? std::optional(name->status) : std::nullopt;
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

// After the anchor of an event or a call stands what happened.
std::string words_of(std::string_view line, LogKind kind) {
  const std::size_t at = kind == async_event   ? to_lower(line).find("async")
                         : kind == failed_call ? line.find("failed")
                                               : kNowhere;
  return at != kNowhere ? to_lower(line.substr(at)) : "";
}

}  // namespace

std::span<const LogFormat> log_formats() {
  static_assert(kLogFormats.size() <= 64);
  static_assert(std::ranges::all_of(
      kLogFormats, [](const LogFormat& format) { return format.anchor.size() >= LogFormat::kShortestAnchor; }));
  return kLogFormats;
}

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
    const bool is_date = host.size() == 13 && host[4] == '-' && host[10] == 'T';
    const bool is_source_file =
        host.ends_with(".c") || host.ends_with(".cc") || host.ends_with(".cpp") || host.ends_with(".py");
    if (!is_date && !is_source_file && !std::ranges::all_of(host, is_digit))
      printer = {host, prefix.substr(digits, end - digits)};
  }
  return printer;
}

std::optional<unsigned> status_in(std::string_view line) {
  if (const std::size_t at = line.find("status="); at != kNowhere) {
    std::string_view rest = line.substr(at);
    const std::string_view word = next_word(rest);
    return number_after(word, word.find('(') != kNowhere ? "(" : "=");
  }
  for (const std::string_view marker : {"with error ", "status number "}) {
    if (const auto status = number_after(line, marker)) return status;
  }
  if (line.find("(synd 0x") != kNowhere) return status_of_syndrome(parse_hex(value_after(line, "(synd 0x")));
  // The last of libmlx5's four rows: its second word ends in the syndrome.
  if (line.size() >= 35 && std::ranges::all_of(split(line.substr(line.size() - 35), ' '), [](std::string_view word) {
        return word.size() == 8 && parse_hex(word);
      }))
    return status_of_syndrome(parse_hex(line.substr(line.size() - 20, 2)));
  const std::size_t words_at = line.find("with error: ");
  const std::string words = words_at != kNowhere ? to_lower(line.substr(words_at)) : "";
  const auto* name =
      std::ranges::find_if(kStatusNames, [&](const StatusName& any) { return words.find(any.words) != kNowhere; });
  return name != kStatusNames.end() ? std::optional(name->status) : std::nullopt;
}

// UCX prints Unix time, NCCL and Slurm the local date, container runtimes RFC 3339, and mpirun that of ctime().
std::optional<WallTime> time_in(std::string_view line) {
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (at > 0 && is_of_name(line[at - 1])) continue;
    const std::string_view rest = line.substr(at);
    if (rest.size() > 12 && rest[0] == '[' && rest[11] == '.') {
      if (const auto seconds = parse_decimal(rest.substr(1, 10)); seconds < 4'000'000'000U && seconds) {
        return WallTime(std::chrono::seconds(*seconds) +
                        std::chrono::milliseconds(parse_decimal(rest.substr(12, 3)).value_or(0)));
      }
    } else if (rest.size() >= 19 && is_digit(rest[0]) && rest[4] == '-' && rest[13] == ':' && rest[16] == ':') {
      const std::size_t zoned = std::min(rest.find_first_not_of("0123456789.Z+-:", 19), rest.size());
      for (const std::size_t length : {zoned, std::size_t{19}}) {
        if (const auto time = parse_moment(rest.substr(0, length), {})) return *time;
      }
    } else if (rest.size() >= 23 && rest[3] == ' ' && rest[7] == ' ' && !is_digit(rest[0])) {
      std::tm fields{};
      fields.tm_isdst = -1;
      if (::strptime(std::string(rest.substr(0, 25)).c_str(), "%a %b %d %H:%M:%S %Y", &fields) != nullptr)
        return WallTime(std::chrono::seconds(std::mktime(&fields)));
    }
  }
  return std::nullopt;
}

void read_log_fields(std::string_view line, LogError& error) {
  for (const auto& [marker, field] : kLogFields) {
    if ((error.*field).empty()) error.*field = value_after(line, marker);
  }
  if (error.device.empty()) error.device = device_with_port(line);
  if (error.kind == timeout && error.peer.empty() && line.find("UD endpoint") != kNowhere) {
    const std::string_view process = value_after(line, " to ");
    error.peer = process.substr(0, process.find(':'));
  }
  error.device.resize(std::min(error.device.find(':'), error.device.size()));
  for (std::string* gid : {&error.local_gid, &error.remote_gid}) {
    if (gid->find_first_of(":.") == kNowhere) gid->clear();  // "N/A", or blanked.
  }
  for (const std::string_view marker : {" dlid=", " rlid "}) {
    if (const auto lid = number_after(line, marker); lid > 0U) error.peer_lid = lid;
  }
  if (const std::size_t at = line.find("ibv_"); error.kind == failed_call && error.call.empty() && at != kNowhere)
    error.call = line.substr(at, std::min<std::size_t>(line.find_first_of("( ", at) - at, 64));
  if (error.kind == completion && !error.status) error.status = status_in(line);
  if (error.words.empty()) error.words = words_of(line, error.kind);
  if (!error.time) error.time = time_in(line);
}

}  // namespace ibx::formats
