#include "infiniband_exporter/formats/job_log.h"

#include <unistd.h>

#include <bit>
#include <cstring>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/log_formats.h"

namespace ibx::formats {
namespace {

constexpr std::size_t kLongestLogLine = 65536;  // A longer one is read in pieces.
constexpr std::size_t kKeptBefore = 300;        // Of a line, around the words by which it was known.
constexpr std::size_t kKeptAfter = 500;
constexpr unsigned kMostOfAHost = 3;  // These two are for each format and status.
constexpr unsigned kMostOfAFormat = 400;
constexpr std::size_t kMostErrors = 2500;
constexpr std::size_t kMostAddresses = 65536;

// Tells quickly which formats a line may be of. It looks up every second run of eight bytes in a table of all such runs
// in the anchors, so nearly all lines of a log cost no more than that.
class AnchorSieve {
 public:
  AnchorSieve() {
    for (std::size_t row = 0; row < log_formats().size(); ++row) {
      // Some ways of copying a log double its spaces.
      std::string spaced_out;
      for (const char letter : log_formats()[row].anchor) spaced_out.append(letter == ' ' ? 2 : 1, letter);
      for (const std::string_view anchor : {log_formats()[row].anchor, std::string_view(spaced_out)}) {
        for (std::size_t at = 0; at + sizeof(Run) <= anchor.size(); ++at) {
          const Run run = run_at(anchor.data() + at);
          is_used_[slot_of(run)] = true;
          formats_[run] |= std::uint64_t{1} << row;
        }
      }
    }
  }

  std::uint64_t candidates(std::string_view line) const {
    std::uint64_t rows = 0;
    for (std::size_t at = 0; at + sizeof(Run) <= line.size(); at += 2) {
      const Run run = run_at(line.data() + at);
      if (!is_used_[slot_of(run)]) continue;
      if (const auto found = formats_.find(run); found != formats_.end()) rows |= found->second;
    }
    return rows;
  }

 private:
  using Run = std::uint64_t;

  static Run run_at(const char* bytes) {
    Run run = 0;
    std::memcpy(&run, bytes, sizeof run);
    return run;
  }
  static std::size_t slot_of(Run run) { return run * 0x9e3779b97f4a7c15U >> 48U; }

  std::array<bool, 65536> is_used_{};
  std::unordered_map<Run, std::uint64_t> formats_;
};

// Without colours, and with one space for each run of blanks and control characters. Most lines are so already.
std::string_view cleaned(std::string_view line, std::string& buffer) {
  bool is_clean = true;
  char before = ' ';
  for (const char letter : line) {
    is_clean &= static_cast<unsigned char>(letter) > ' ' || (letter == ' ' && before != ' ');
    before = letter;
  }
  if (is_clean) return trim(line);
  buffer.clear();
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line.substr(at).starts_with("\x1b[")) {
      at = std::min(line.find_first_not_of("0123456789;", at + 2), line.size());
    } else if (static_cast<unsigned char>(line[at]) > ' ') {
      buffer += line[at];
    } else if (!buffer.empty() && buffer.back() != ' ') {
      buffer += ' ';
    }
  }
  return trim(buffer);
}

// NCCL tries some calls again, or goes on without them, and says so at this level.
bool is_only_information(std::string_view line, LogKind kind) {
  return kind == LogKind::failed_call &&
         (line.find("NCCL INFO") != std::string_view::npos || line.find(", retrying") != std::string_view::npos ||
          line.find("UCX DEBUG") != std::string_view::npos || line.find("UCX DIAG") != std::string_view::npos);
}

}  // namespace

std::string JobLog::as_text() const {
  std::string text;
  std::map<std::string, std::string> named;
  for (const LogError& error : errors) {
    text.append(error.line) += '\n';
    for (const std::string& line : error.more_lines) text.append(line) += '\n';
    if (const auto found = host_at_address.find(error.peer); found != host_at_address.end()) named.insert(*found);
  }
  for (const auto& [address, host] : named)
    text += fmt::format("{}:0:0 [0] NCCL INFO NET/IB : Using [0]; OOB -:{}<0>\n", host, address);
  return text;
}

void JobLogReader::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t room = kLongestLogLine - rest_.size();
    const std::size_t end = bytes.substr(0, room).find('\n');
    const std::string_view piece = bytes.substr(0, std::min(end, room));
    bytes.remove_prefix(piece.size() + (end != std::string_view::npos ? 1 : 0));
    if (end != std::string_view::npos) {
      take_line(rest_.empty() ? piece : rest_.append(piece));
      rest_.clear();
      ++line_number_;
    } else if (rest_.append(piece).size() == kLongestLogLine) {
      // Progress bars, and files from old Macs, end their lines with CR alone.
      const std::size_t cut = rest_.rfind('\r') + 1;
      take_line(std::string_view(rest_).substr(0, cut > 0 ? cut : kLongestLogLine));
      rest_.erase(0, cut > 0 ? cut : kLongestLogLine);
    }
  }
}

void JobLogReader::end_file() {
  take_line(std::exchange(rest_, {}));
  ++file_;
  line_number_ = incomplete_until_ = 0;
}

Result<> JobLogReader::read(int descriptor) {
  constexpr std::size_t kLongestDecoded = 16 * kMebibyte;
  std::string block(kMebibyte / 4, '\0');
  std::optional<std::string> undecoded;
  for (bool is_first = true;; is_first = false) {
    const ssize_t count = ::read(descriptor, block.data(), block.size());
    if (count < 0) return fail("{}", errno_text(errno));
    if (count == 0) break;
    const std::string_view bytes(block.data(), count);
    // UTF-16, as PowerShell saves it, or a packed file. decode_text() reads the first, and says what the second is.
    if (is_first && (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff") || bytes.starts_with("\x1f\x8b") ||
                     bytes.starts_with("PK\x03\x04")))
      undecoded.emplace();
    if (!undecoded) feed(bytes);
    if (undecoded && undecoded->append(bytes).size() > kLongestDecoded)
      return fail("it is packed, or not UTF-8; turn it into plain text first");
  }
  return decode_text(undecoded.value_or("")).map([&](const std::string& text) {
    feed(text);
    end_file();
  });
}

void JobLogReader::take_line(std::string_view line) {
  static const AnchorSieve sieve;
  const std::uint64_t formats = sieve.candidates(line);
  if (formats == 0 && line_number_ >= incomplete_until_) return;
  while (!line.empty()) {
    const std::string_view part = line.substr(0, line.find('\r'));
    line.remove_prefix(std::min(part.size() + 1, line.size()));
    take_error(cleaned(part, cleaned_), formats);
  }
}

void JobLogReader::take_error(std::string_view line, std::uint64_t formats) {
  const LogFormat* format = nullptr;
  std::size_t at = 0;
  for (; formats != 0 && format == nullptr; formats &= formats - 1) {
    const LogFormat& candidate = log_formats()[std::countr_zero(formats)];
    at = line.find(candidate.anchor);
    if (at != std::string_view::npos && line.find(candidate.also) != std::string_view::npos) format = &candidate;
  }
  if (format == nullptr) return continue_latest(line);
  const std::size_t start = format->kind == LogKind::adapters ? 0 : at - std::min(at, kKeptBefore);
  const auto [host, process] = printer_of(line.substr(start, std::min(at - start, kKeptBefore)));
  if (format->kind == LogKind::adapters) return take_address(line, host);
  line = line.substr(start, at - start + kKeptAfter);
  if (format->kind == LogKind::detail) return take_detail(line, host, process);
  if (is_only_information(line, format->kind)) return;

  ++log_.error_count;
  const auto status = format->kind == LogKind::completion && !format->status ? status_in(line) : format->status;
  // An event's last word tells a harmless one from a fault.
  const std::string_view variant = format->kind == LogKind::async_event ? line.substr(at - start, 80) : "";
  std::string key = fmt::format("{} {} {}", format - log_formats().data(), status.value_or(0), variant);
  if (log_.errors.size() >= kMostErrors) return;
  unsigned& of_format = times_kept_[key];
  if (of_format >= kMostOfAFormat || (!host.empty() && ++times_kept_[key.append(host)] > kMostOfAHost)) return;
  ++of_format;
  LogError& error = log_.errors.emplace_back(LogError{.kind = format->kind,
                                                      .library = format->library,
                                                      .line = valid_utf8(line),
                                                      .file = file_,
                                                      .line_number = line_number_ + 1,
                                                      .status = status,
                                                      .host = std::string(host),
                                                      .process = std::string(process)});
  read_log_fields(line, error);
  const bool may_be_wrapped = format->kind == LogKind::completion && !error.status;
  incomplete_until_ = line_number_ + 1 + std::max(format->more_lines, may_be_wrapped ? 1U : 0U);
}

// Open MPI and libmlx5 spread an error over several lines, and so does a mail program that wraps one.
void JobLogReader::continue_latest(std::string_view line) {
  constexpr std::size_t kMostLinesOfAnError = 4;
  if (line_number_ >= incomplete_until_ || log_.errors.back().more_lines.size() >= kMostLinesOfAnError) return;
  LogError& latest = log_.errors.back();
  line = line.substr(0, kKeptBefore);
  const auto fields = [&] { return std::tuple(latest.status, latest.host, latest.device, latest.peer); };
  const auto before = fields();
  if (latest.library == "NCCL")
    read_log_fields(fmt::format("{} {}", latest.line, line.substr(std::min(line.find_first_not_of("> "), line.size()))),
                    latest);
  if (latest.library != "NCCL") read_log_fields(line, latest);
  if (fields() != before) latest.more_lines.push_back(valid_utf8(line));
}

// The lines of several processes can be mixed.
void JobLogReader::take_detail(std::string_view line, std::string_view host, std::string_view process) {
  constexpr std::ptrdiff_t kFurthestBack = 64;
  const auto last = log_.errors.rbegin() + std::min(kFurthestBack, std::ssize(log_.errors));
  const auto error = std::find_if(log_.errors.rbegin(), last, [&](const LogError& any) {
    return any.library == "UCX" && any.kind == LogKind::completion &&
           (host.empty() || (any.host == host && any.process == process));
  });
  if (error == last || !error->more_lines.empty()) return;
  read_log_fields(line, *error);
  error->more_lines.push_back(valid_utf8(line));
}

// "...; OOB eth0:10.0.0.5<0>"
void JobLogReader::take_address(std::string_view line, std::string_view host) {
  const std::string_view both = value_after(line, " OOB ");
  const std::size_t colon = both.find(':');
  if (!host.empty() && colon != std::string_view::npos && log_.host_at_address.size() < kMostAddresses)
    log_.host_at_address.emplace(both.substr(colon + 1, 64), host.substr(0, 64));
}

}  // namespace ibx::formats
