#include "infiniband_exporter/host/read_gate.h"

#include <algorithm>

namespace ibx::host {
namespace {

constexpr unsigned kFailuresBeforeBackOff = 3;
constexpr Duration kFirstBackOff = 1min;
constexpr unsigned kMostDoublings = 4;

}  // namespace

bool ReadGate::enter(const std::string& key) {
  const Time now = Clock::now();
  const std::scoped_lock lock(mutex_);
  if (const auto failed = failures_.find(key); failed != failures_.end() && failed->second.retry_at > now) return false;
  return pending_.emplace(key, now).second;
}

void ReadGate::leave(const std::string& key, bool failed) {
  const std::scoped_lock lock(mutex_);
  pending_.erase(key);
  if (!failed) {
    failures_.erase(key);
  } else if (Failures& failures = failures_[key]; ++failures.count >= kFailuresBeforeBackOff) {
    const unsigned doublings = std::min(failures.count - kFailuresBeforeBackOff, kMostDoublings);
    failures.retry_at = Clock::now() + kFirstBackOff * (1U << doublings);
  }
}

std::size_t ReadGate::pending_since(Time time) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::count_if(pending_, [&](const auto& read) { return read.second < time; });
}

}  // namespace ibx::host
