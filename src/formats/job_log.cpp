#include "infiniband_exporter/formats/job_log.h"

#include <unistd.h>
#include <zlib.h>

#include <memory>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/log_fields.h"
#include "infiniband_exporter/formats/log_progress.h"

namespace ibx::formats {
namespace {

constexpr std::size_t kLongestLogLine = 65536;  // A longer one is read in pieces.
constexpr std::size_t kKeptBefore = 350;        // Of a line, around the words by which it was known.
constexpr std::size_t kKeptAfter = 450;
constexpr std::size_t kMostAddresses = 65536;
constexpr std::size_t kNarrowestWrap = 40;
constexpr unsigned kMostWrappedLines = 8;

const LogSieve& sieve() {
  static const LogSieve instance;
  return instance;
}

// The length of the blank or control character at the start of the text, or 0.
std::size_t blank_at(std::string_view text) {
  if (static_cast<unsigned char>(text[0]) <= ' ') return 1;
  if (text.starts_with("\u00a0")) return 2;
  return text.starts_with("\u202f") || text.starts_with("\u2007") ? 3 : 0;
}

// Without colours, and with one space for each run of blanks. Most lines are so already.
std::string_view cleaned(std::string_view line, std::string& buffer) {
  if (is_plain(line)) return trim(line);
  buffer.clear();
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line.substr(at).starts_with("\x1b[")) {
      at = std::min(line.find_first_not_of("0123456789;", at + 2), line.size());
    } else if (const std::size_t blank = blank_at(line.substr(at)); blank == 0) {
      buffer += line[at];
    } else {
      if (!buffer.empty() && buffer.back() != ' ') buffer += ' ';
      at += blank - 1;
    }
  }
  return trim(buffer);
}

// Where another rank's message begins inside this line: at the printer before a second level of NCCL or UCX.
std::size_t second_message_in(std::string_view line) {
  const bool has_ucx = holds(line, " UCX ");
  const auto level_after = [&](std::size_t from) {
    std::size_t at = find_words(line, "NCCL ", from);
    while (at != kNowhere && !line.substr(at + 5).starts_with("WARN") && !line.substr(at + 5).starts_with("INFO"))
      at = find_words(line, "NCCL ", at + 1);
    return has_ucx ? std::min(at, find_words(line, " UCX ", from)) : at;
  };
  const std::size_t first = level_after(0);
  const std::size_t second = first != kNowhere ? level_after(first + 5) : kNowhere;
  const std::string_view host = second != kNowhere ? printer_of(line.substr(first, second - first)).first : "";
  return host.empty() ? kNowhere : host.data() - line.data();
}

// Not the rest of a wrapped line.
bool starts_a_message(std::string_view text) {
  constexpr std::size_t kPrefix = 48;
  const std::string_view start = text.substr(0, kPrefix);
  const std::string_view host = printer_of(start).first;
  const bool starts_with_printer = !host.empty() && start.substr(0, host.data() - start.data()).find(' ') == kNowhere;
  return text.empty() || text.starts_with("[rank") || text.starts_with("Traceback") || starts_with_printer ||
         stamp_in(start);
}

auto fields_of(const LogEntry& entry) {
  return std::tie(entry.status, entry.host, entry.device, entry.peer, entry.remote_gid, entry.completed);
}

LogEntry with_fields(LogEntry entry, std::string_view text) {
  read_log_fields(text, entry);
  return entry;
}

bool is_other_archive(std::string_view bytes) {
  return std::ranges::any_of(std::array<std::string_view, 4>{"PK\x03\x04", "\xfd\x37zXZ", "\x28\xb5\x2f\xfd", "BZh9"},
                             [&](std::string_view magic) { return bytes.starts_with(magic); });
}

}  // namespace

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

void JobLogReader::end_file(WallTime written_at) {
  take_line(std::exchange(rest_, {}));
  take_latest_progress();
  end_pending();
  keeper_.end_file(zone_, written_at);
  ++file_;
  line_number_ = incomplete_until_ = table_until_ = widest_ = 0;
}

Result<> JobLogReader::read(int descriptor, WallTime written_at, std::uint64_t always_allowed,
                            std::uint64_t never_allowed) {
  constexpr std::size_t kLongestUtf16 = 16 * kMebibyte;
  const std::unique_ptr<gzFile_s, decltype(&::gzclose)> file(::gzdopen(::dup(descriptor), "rb"), ::gzclose);
  if (!file) return fail("{}", errno_text(errno));
  std::string block(kMebibyte / 4, '\0');
  std::optional<std::string> utf16;
  for (std::uint64_t size = 0;;) {
    const int count = ::gzread(file.get(), block.data(), block.size());
    int trouble = Z_OK;
    ::gzerror(file.get(), &trouble);
    if (trouble == Z_ERRNO) return fail("{}", errno_text(errno));
    if (trouble != Z_OK) return fail("its gzip is damaged or cut short; unpack what is left of it first");
    if (count <= 0) break;
    const std::string_view bytes(block.data(), count);
    if (size == 0 && is_other_archive(bytes)) return fail("it is packed, and not with gzip; unpack it first");
    if (size == 0 && (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))) utf16.emplace();
    size += bytes.size();
    if (::gzdirect(file.get()) == 0) {
      const std::uint64_t packed = std::max<z_off_t>(::gzoffset(file.get()), 0);  // A pipe does not tell.
      if (const auto limit = std::clamp(packed * 100, always_allowed, never_allowed); size > limit)
        return fail("it unpacks to more than {} MiB; if that is right, pipe it through zcat to the explain command",
                    limit / kMebibyte);
    }
    if (!utf16) feed(bytes);
    if (utf16 && utf16->append(bytes).size() > kLongestUtf16)
      return fail("it is UTF-16 of more than 16 MiB; save it as UTF-8");
  }
  return decode_text(utf16.value_or("")).map([&](const std::string& text) {
    feed(text);
    end_file(written_at);
  });
}

void JobLogReader::take_line(std::string_view line) {
  constexpr std::size_t kMostHeldBack = 64;
  if (line.ends_with('\r')) line.remove_suffix(1);
  sieve().sift(line, candidates_);
  const bool is_awaited = pending_lines_ > 0 || line_number_ < std::max(incomplete_until_, table_until_);
  if (!candidates_.formats.empty() || is_awaited) {
    take_latest_progress();
    take_messages(line, candidates_);
  } else if (candidates_.may_be_progress) {
    if (held_back_.size() == kMostHeldBack) take_latest_progress();
    held_back_.emplace_back(line_number_, held_back_text_.size());
    held_back_text_.append(line);
  }
  widest_ = std::max(widest_, line.size());
}

// Of a run of lines that can only be progress, the last that is counts alone.
void JobLogReader::take_latest_progress() {
  static const LogSieve::Candidates only_progress{.may_be_progress = true};
  const std::uint64_t line_number = line_number_;
  for (; !held_back_.empty(); held_back_.pop_back()) {
    line_number_ = held_back_.back().first;
    if (take_messages(std::string_view(held_back_text_).substr(held_back_.back().second), only_progress)) break;
    held_back_text_.resize(held_back_.back().second);
  }
  held_back_.clear();
  held_back_text_.clear();
  line_number_ = line_number;
}

bool JobLogReader::take_messages(std::string_view line, const LogSieve::Candidates& candidates) {
  const std::size_t width = line.size();
  bool has_progress = false;
  do {
    const std::size_t length = std::min(line.find('\r'), line.size());
    std::string_view text = cleaned(line.substr(0, length), cleaned_);
    line.remove_prefix(std::min(length + 1, line.size()));
    for (std::size_t end = 0; end != kNowhere; text.remove_prefix(std::min(end, text.size()))) {
      end = candidates.formats.empty() ? kNowhere : second_message_in(text);
      take_message(text.substr(0, end), end == kNowhere ? width : 0, candidates);
      has_progress = has_progress || current_->is_progress;
    }
  } while (!line.empty());
  return has_progress;
}

int JobLogReader::Message::completeness() const {
  if (format == nullptr) return 0;
  if (entry.kind == LogKind::unplaced) return 1;
  const bool lacks_reason = (entry.kind == LogKind::completion && !entry.status) ||
                            (entry.kind == LogKind::failed_call && entry.error_number == 0) ||
                            (entry.kind == LogKind::async_event && entry.event == LogEvent::harmless) ||
                            (entry.kind == LogKind::hang && entry.timeout_ms == 0);
  if (entry.kind == LogKind::follow_up) return 2;
  return lacks_reason ? 3 : 4;
}

void JobLogReader::classify(std::string_view text, const LogSieve::Candidates& candidates, Message& message) {
  assign_lower_case(lower_, text);
  message.format = nullptr;
  for (const std::uint16_t row : candidates.formats) {
    const auto at = find_format(log_formats()[row], lower_);
    if (!at) continue;
    const std::size_t start = log_formats()[row].kind == LogKind::adapters ? 0 : *at - std::min(*at, kKeptBefore);
    const std::size_t length = log_formats()[row].kind == LogKind::adapters ? kNowhere : *at - start + kKeptAfter;
    message.text.assign(text.substr(start, length));
    message.format = &log_formats()[row];
    message.anchor_at = *at - start;
    message.entry = {.file = file_, .line_number = line_number_ + 1};
    read_log_facts(*message.format, message.text, std::string_view(lower_).substr(start, length), message.anchor_at,
                   message.entry);
    std::tie(message.entry.host, message.entry.process) =
        printer_of(std::string_view(message.text).substr(0, message.anchor_at));
    break;
  }
  if (message.format == nullptr) message.text.assign(text.substr(0, kKeptAfter));
  // A row of results can have a column of errors.
  const bool is_row = line_number_ < table_until_ && is_result_row(lower_);
  message.is_progress = (message.format == nullptr && candidates.may_be_progress && is_progress(lower_)) || is_row;
}

JobLogReader::Message JobLogReader::classify(const std::string& text) {
  LogSieve::Candidates candidates;
  sieve().sift(text, candidates);
  Message message;
  classify(text, candidates, message);
  return message;
}

void JobLogReader::take_message(std::string_view text, std::size_t width, const LogSieve::Candidates& candidates) {
  constexpr std::uint64_t kLinesToARow = 200;
  classify(text, candidates, *current_);
  if (pending_lines_ > 0 && join_to_pending(*current_, width)) return;
  end_pending();
  if (current_->is_progress) {
    keeper_.add_progress(current_->text, file_, line_number_ + 1);
    if (table_until_ > line_number_) table_until_ = line_number_ + 2;
  } else if (current_->format == nullptr || (text.starts_with("Error: ") && line_number_ < incomplete_until_)) {
    continue_latest(current_->text);
  } else {
    if (current_->entry.kind == LogKind::set_up) table_until_ = line_number_ + kLinesToARow;
    std::swap(pending_, current_);
    pending_text_ = pending_->text;
    pending_width_ = width;
    pending_lines_ = 1;
  }
}

// A terminal wraps in mid-word, at a width that no line exceeds. Mail wraps at a space, and quotes each line.
bool JobLogReader::join_to_pending(const Message& next, std::size_t width) {
  if (pending_width_ < kNarrowestWrap || pending_lines_ >= kMostWrappedLines ||
      !(is_of_network(pending_->entry.kind) || pending_->entry.kind == LogKind::unplaced))
    return false;
  std::string_view rest = next.text;
  rest.remove_prefix(std::min(rest.find_first_not_of("> "), rest.size()));
  const bool is_whole = pending_->completeness() == 4;
  if (next.is_progress || (next.format != nullptr && !next.entry.host.empty()) || starts_a_message(rest)) return false;
  const bool is_another_error = !is_of_network(next.entry.kind) || next.entry.kind == LogKind::follow_up ||
                                (pending_->completeness() > 2 && next.entry.kind != pending_->entry.kind);
  if (next.completeness() > 1 && is_another_error) return false;

  const bool is_full = pending_width_ >= widest_ && width <= pending_width_ && rest.size() == next.text.size();
  std::string text = pending_text_ + (is_full ? "" : " ") + std::string(rest);
  Message joined = classify(text);
  if (std::string other = pending_text_ + (is_full ? " " : "") + std::string(rest); joined.completeness() < 4) {
    if (Message second = classify(other); second.completeness() > joined.completeness()) {
      text = std::move(other);
      joined = std::move(second);
    }
  }
  if (joined.completeness() < std::max(pending_->completeness(), next.completeness())) return false;
  const bool is_surely_wrapped = is_full && (width == pending_width_ || pending_lines_ > 1);
  const auto is_alike = [](unsigned char one, unsigned char other) {
    return one == other || (std::isdigit(one) != 0 && std::isdigit(other) != 0);
  };
  const bool begins_alike =
      std::ranges::equal(rest.substr(0, 8), std::string_view(pending_text_).substr(0, 8), is_alike);
  if (is_whole && next.completeness() == 4 && (!is_surely_wrapped || begins_alike)) return false;

  const LogEntry before = with_fields(pending_->entry, pending_->text);
  const LogEntry after = with_fields(is_surely_wrapped || !is_whole ? joined.entry : before, joined.text);
  // Until the end of the line, "status=1" may be "status=12".
  const bool says_more =
      joined.completeness() > pending_->completeness() ||
      (is_full && joined.entry.status != pending_->entry.status && pending_lines_ == 1 && pending_->entry.status < 3U);
  if (says_more || (joined.format == pending_->format && fields_of(after) != fields_of(before))) {
    const std::uint64_t line_number = pending_->entry.line_number;
    if (!says_more) joined.entry = after;
    if (next.completeness() > 1) joined.entry.is_quiet = next.entry.is_quiet;
    *pending_ = std::move(joined);
    pending_->entry.line_number = line_number;
  } else if (!is_full || next.format != nullptr || pending_->format->more_lines > 0) {
    return false;
  }
  pending_text_ = std::move(text);
  pending_width_ = width;
  ++pending_lines_;
  return true;
}

void JobLogReader::end_pending() {
  if (std::exchange(pending_lines_, 0) == 0) return;
  LogEntry& entry = pending_->entry;
  if (entry.kind == LogKind::adapters) return take_address(*pending_);
  if (entry.kind == LogKind::detail) return take_detail(*pending_);
  if (entry.kind == LogKind::unplaced && !entry.is_quiet) keeper_.add_unplaced(pending_->text);
  const bool is_harmless = entry.kind == LogKind::async_event && entry.event == LogEvent::harmless;
  if (entry.kind >= LogKind::advice || is_harmless || !keeper_.admits(entry)) return;
  entry.line = valid_utf8(pending_->text);
  read_log_fields(entry.line, entry);
  incomplete_until_ = entry.line_number + pending_->format->more_lines;
  keeper_.add(std::move(entry));
}

// Open MPI, libmlx5 and perftest spread an error over several lines.
void JobLogReader::continue_latest(std::string_view line) {
  if (line_number_ >= incomplete_until_) return;
  LogEntry& latest = keeper_.log.entries.back();
  if (latest.kind == LogKind::completion && !latest.status) latest.status = status_in(to_lower(line));
  if (latest.kind == LogKind::failed_call && latest.error_number == 0 && line.starts_with("Error: "))
    latest.error_number = errno_in(to_lower(line));
  read_log_fields(line, latest);
}

// UCX names the peer in a second line, and the lines of several processes can be mixed.
void JobLogReader::take_detail(const Message& message) {
  constexpr std::ptrdiff_t kFurthestBack = 64;
  std::vector<LogEntry>& entries = keeper_.log.entries;
  const auto last = entries.rbegin() + std::min(kFurthestBack, std::ssize(entries));
  const auto error = std::find_if(entries.rbegin(), last, [&](const LogEntry& any) {
    return any.kind == LogKind::completion &&
           (message.entry.host.empty() || (any.host == message.entry.host && any.process == message.entry.process));
  });
  if (error != last && !error->peer_lid && error->remote_gid.empty()) read_log_fields(message.text, *error);
}

// "...; OOB eth0:10.0.0.5<0>"
void JobLogReader::take_address(const Message& message) {
  const std::string_view both = value_after(message.text, " OOB ");
  const std::size_t colon = both.find(':');
  std::map<std::string, std::string>& hosts = keeper_.log.host_at_address;
  if (!message.entry.host.empty() && colon != kNowhere && hosts.size() < kMostAddresses)
    hosts.emplace(both.substr(colon + 1, 64), message.entry.host.substr(0, 64));
}

}  // namespace ibx::formats
