#include "infiniband_exporter/sources/host/read_gate.h"

#include <algorithm>

namespace ibx::host {
namespace {

constexpr unsigned kFailuresBeforeBackOff = 3;
constexpr Duration kFirstBackOff = 1min;
constexpr unsigned kMostDoublings = 4;

}  // namespace

bool ReadGate::enter(Key key) {
  const Time now = Steady::now();
  const std::scoped_lock lock(mutex_);
  if (const auto failed = failures_.find(key.hash); failed != failures_.end() && failed->second.retry_at > now)
    return false;
  const auto beside =
      std::ranges::count_if(pending_, [&](const Pending& read) { return read.key.directory == key.directory; });
  if (beside >= 2 || std::ranges::any_of(pending_, [&](const Pending& read) { return read.key.hash == key.hash; }))
    return false;
  pending_.push_back({key, now});
  return true;
}

void ReadGate::leave(std::size_t key, bool failed) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(pending_, [&](const Pending& read) { return read.key.hash == key; });
  if (!failed) {
    failures_.erase(key);
  } else if (Failures& failures = failures_[key]; ++failures.count >= kFailuresBeforeBackOff) {
    const unsigned doublings = std::min(failures.count - kFailuresBeforeBackOff, kMostDoublings);
    failures.retry_at = Steady::now() + kFirstBackOff * (1U << doublings);
  }
}

std::size_t ReadGate::pending_since(Time time) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::count_if(pending_, [&](const Pending& read) { return read.since < time; });
}

}  // namespace ibx::host
