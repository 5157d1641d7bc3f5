#include "infiniband_exporter/sources/host/kernel_log.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/formats/kernel_lines.h"

namespace ibx::host {

KernelLog& KernelLogReader::edit() {
  if (std::exchange(is_shared_, false)) log_ = std::make_shared<KernelLog>(*log_);
  return *log_;
}

void KernelLogReader::take(std::string_view record, bool is_dated, Time now) {
  constexpr std::size_t kMostSubjects = 1024;
  constexpr std::size_t kMostLines = 2000;  // Of one subject and meaning. Then the older half goes.
  if (!log_->first_sequence) edit().first_sequence = formats::sequence_of_kernel_line(record);
  auto line = formats::parse_kernel_line(record);
  if (!line || (log_->by_subject.size() >= kMostSubjects && !log_->by_subject.contains(line->subject))) return;
  KernelLog::Lines& lines = edit().by_subject[line->subject][line->event];
  if (lines.latest.size() >= kMostLines)
    lines.latest.erase(lines.latest.begin(), lines.latest.begin() + kMostLines / 2);
  lines.latest.push_back({line->sequence, is_dated ? std::min(line->time, now) : now});
  lines.text = std::move(line->text);
}

Result<std::shared_ptr<const KernelLog>> KernelLogReader::read(Time now) {
  constexpr std::size_t kLongestRecord = 8192;
  constexpr std::size_t kLargestLog = 64 * kMebibyte;
  const bool is_first = !file_;
  if (is_first) file_ = Descriptor(::open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY));
  struct stat status{};
  if (!file_ || ::fstat(file_.get(), &status) != 0)
    return fail(is_demanded_ ? Error::Cause::failed : Error::Cause::unavailable, "{}: {}", path_, errno_text(errno));
  if (S_ISREG(status.st_mode) && status.st_size < ::lseek(file_.get(), 0, SEEK_CUR)) ::lseek(file_.get(), 0, SEEK_SET);
  // The log's clock drifts from ours, so its dates are used only for the lines from before we began.
  const bool is_dated = is_first && S_ISCHR(status.st_mode);
  std::array<char, kLongestRecord> buffer{};
  for (std::size_t total = 0; total < kLargestLog;) {
    const ssize_t length = ::read(file_.get(), buffer.data(), buffer.size());
    if (length < 0 && errno == EPIPE) {
      edit().overflowed_at = now;
      continue;
    }
    if (length < 0 && errno != EAGAIN) return fail("{}: {}", path_, errno_text(errno));
    if (length <= 0) {
      is_shared_ = true;
      return log_;
    }
    total += static_cast<std::size_t>(length);
    std::string_view rest = unfinished_.append(buffer.data(), static_cast<std::size_t>(length));
    for (auto end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
      take(rest.substr(0, end), is_dated, now);
      rest.remove_prefix(end + 1);
    }
    unfinished_ = std::string(rest.substr(0, kLongestRecord));
  }
  return fail("{} has more than {} MiB of new lines", path_, kLargestLog / kMebibyte);
}

}  // namespace ibx::host
