#include "infiniband_exporter/formats/log_sieve.h"

#include <algorithm>
#include <cstring>

#include "infiniband_exporter/formats/log_formats.h"
#include "infiniband_exporter/formats/log_progress.h"

namespace ibx::formats {
namespace {

constexpr std::size_t kRun = 4;

// In any letter case.
std::uint32_t run_at(const char* bytes) {
  std::uint32_t run = 0;
  std::memcpy(&run, bytes, kRun);
  return run | 0x20202020U;
}

std::size_t slot_of(const char* bytes) { return run_at(bytes) * 0x9e3779b1U >> 18U; }

// The key has kRun bytes or more, and the last run overlaps the one before.
bool starts_with_key(const char* bytes, std::string_view key) {
  for (std::size_t at = 0; at + kRun < key.size(); at += kRun) {
    if (run_at(bytes + at) != run_at(key.data() + at)) return false;
  }
  return run_at(bytes + key.size() - kRun) == run_at(key.data() + key.size() - kRun);
}

}  // namespace

LogSieve::LogSieve() {
  std::map<std::string, Candidates> keys;
  for (std::size_t row = 0; row < log_formats().size(); ++row)
    keys[std::string(log_formats()[row].key())].formats.push_back(static_cast<std::uint16_t>(row));
  for (const std::string& key : progress_keys()) keys[key].may_be_progress = true;
  for (const auto& [key, of] : keys) add(key, of);
}

// Wherever the key stands, one of two neighbouring runs begins at an even place.
void LogSieve::add(const std::string& text, const Candidates& of) {
  const std::size_t middle = (text.size() - kRun - 1) / 2;
  for (const std::size_t offset : {middle, middle + 1}) {
    std::uint16_t& bucket = bucket_at_.at(slot_of(text.data() + offset));
    if (bucket == 0) {
      bucket = static_cast<std::uint16_t>(buckets_.size());
      buckets_.emplace_back();
    }
    buckets_[bucket].push_back({text, offset, of});
  }
}

void LogSieve::sift(std::string_view line, Candidates& found) const {
  found.formats.clear();
  found.may_be_progress = false;
  for (std::size_t at = 0; at + kRun <= line.size(); at += 2) {
    const std::uint16_t bucket = bucket_at_[slot_of(line.data() + at)];
    if (bucket == 0) continue;
    for (const Key& key : buckets_[bucket]) {
      if (key.offset > at || at - key.offset + key.text.size() > line.size() ||
          !starts_with_key(line.data() + at - key.offset, key.text))
        continue;
      found.formats.insert(found.formats.end(), key.of.formats.begin(), key.of.formats.end());
      found.may_be_progress |= key.of.may_be_progress;
    }
  }
  if (found.formats.size() < 2) return;
  std::ranges::sort(found.formats);
  found.formats.erase(std::unique(found.formats.begin(), found.formats.end()), found.formats.end());
}

}  // namespace ibx::formats
