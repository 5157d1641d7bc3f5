#include "infiniband_exporter/formats/log_keeper.h"

#include <algorithm>
#include <span>

#include "infiniband_exporter/base/text.h"

namespace ibx::formats {
namespace {

constexpr unsigned kMostOfAHost = 3;  // These two are for entries with the same facts, since the last progress.
constexpr unsigned kMostOfAKind = 200;
constexpr std::size_t kMostCommonEntries = 1500;  // Beyond these, only the first few of each kind are kept.
constexpr std::size_t kMostEntries = 2000;
constexpr std::size_t kKeptOfSurvived = 100;
constexpr std::size_t kMostUnplacedLines = 5;
constexpr std::size_t kLongestUnplacedLine = 300;

bool is_progress(const LogEntry& entry) { return entry.kind == LogKind::progress; }

}  // namespace

bool LogKeeper::admits(const LogEntry& entry) {
  // What has been survived must not take the room of the error that ends the job.
  if (!progress_.line.empty() && log.entries.size() > file_start_ && !is_progress(log.entries.back())) {
    times_kept_.clear();
    if (log.entries.size() - file_start_ > 3 * kKeptOfSurvived)
      log.entries.erase(log.entries.begin() + static_cast<std::ptrdiff_t>(file_start_),
                        log.entries.end() - kKeptOfSurvived);
    store_progress();
  }
  std::string key{static_cast<char>(entry.kind),         static_cast<char>(entry.status.value_or(0)),
                  static_cast<char>(entry.event),        static_cast<char>(entry.step),
                  static_cast<char>(entry.error_number), static_cast<char>(entry.is_quiet)};
  unsigned& of_kind = times_kept_[key];
  const bool is_short_of_room = log.entries.size() >= kMostCommonEntries || entry.is_quiet ||
                                entry.kind >= LogKind::no_adapter || entry.kind == LogKind::teardown;
  if (log.entries.size() >= kMostEntries || of_kind >= (is_short_of_room ? 2 * kMostOfAHost : kMostOfAKind))
    return false;
  if (!entry.host.empty() && ++times_kept_[key.append(entry.host)] > kMostOfAHost) return false;
  ++of_kind;
  return true;
}

LogEntry& LogKeeper::add(LogEntry entry) {
  store_progress();
  return log.entries.emplace_back(std::move(entry));
}

void LogKeeper::add_progress(std::string_view line, std::size_t file, std::uint64_t line_number) {
  constexpr std::size_t kWithTheStamp = 160;
  progress_.line.assign(line.substr(0, kWithTheStamp));
  progress_.file = file;
  progress_.line_number = line_number;
}

void LogKeeper::store_progress() {
  if (progress_.line.empty()) return;
  if (log.entries.size() > file_start_ && is_progress(log.entries.back())) log.entries.pop_back();
  log.entries.push_back({.kind = LogKind::progress,
                         .file = progress_.file,
                         .line_number = progress_.line_number,
                         .stamp = stamp_in(progress_.line)});
  progress_.line.clear();
}

void LogKeeper::add_unplaced(std::string_view line) {
  std::vector<std::string>& lines = log.unplaced_lines;
  std::string text = valid_utf8(line.substr(0, kLongestUnplacedLine));
  if (std::ranges::count(lines, text) > 0) return;
  if (lines.size() == kMostUnplacedLines) lines.erase(lines.begin());
  lines.push_back(std::move(text));
}

void LogKeeper::end_file(Zone zone, WallTime written_at) {
  // Of thousands of files without an error, the progress of the first few is enough.
  if (log.entries.size() > file_start_ || log.entries.size() < kKeptOfSurvived) store_progress();
  progress_.line.clear();
  const auto dated =
      std::ranges::find_if(log.entries, [](const LogEntry& entry) { return entry.stamp && entry.stamp->has_year; });
  // The writer's zone can be a day ahead of the reader's.
  const WallTime not_after =
      dated != log.entries.end() ? dated->stamp->resolve(zone, {}) + 180 * 24h : written_at + 24h;
  for (LogEntry& entry : std::span(log.entries).subspan(file_start_)) {
    if (entry.stamp) {
      entry.time = entry.stamp->resolve(zone, not_after);
      entry.has_zone = entry.stamp->zone.has_value();
    }
  }
  file_start_ = log.entries.size();
}

}  // namespace ibx::formats
