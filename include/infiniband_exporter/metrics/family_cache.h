#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "infiniband_exporter/metrics/gzip.h"

namespace ibx::metrics {

// Stands for all that some samples are made of. One changed number always changes it, and several do but for a chance
// of one in 2^64.
class Fingerprint {
 public:
  void add(std::uint64_t number) {
    value_ = (value_ ^ number) * 0x9e3779b97f4a7c15U;
    value_ ^= value_ >> 32U;
  }
  void add(Fingerprint other) { add(other.value_); }
  bool operator==(const Fingerprint&) const = default;

 private:
  std::uint64_t value_ = 1;
};

// The compressed samples of large families, as a scrape last wrote them. Most of a fabric's text is of counters that
// stand still, and writing and compressing it anew would be most of the work that follows the sweep. Thread-safe.
class FamilyCache {
 public:
  using Pieces = std::shared_ptr<const std::vector<Deflated>>;

  // Null unless the family was kept with this fingerprint.
  Pieces find(const std::string& family, Fingerprint fingerprint) const {
    const std::scoped_lock lock(mutex_);
    const auto found = families_.find(family);
    return found != families_.end() && found->second.first == fingerprint ? found->second.second : nullptr;
  }

  void keep(const std::string& family, Fingerprint fingerprint, Pieces pieces) {
    const std::scoped_lock lock(mutex_);
    families_[family] = {fingerprint, std::move(pieces)};
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::pair<Fingerprint, Pieces>> families_;
};

}  // namespace ibx::metrics
