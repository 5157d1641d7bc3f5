#include "infiniband_exporter/sources/discovery/discovery.h"

#include <algorithm>

#include "infiniband_exporter/base/periodic.h"

namespace ibx::sources {
namespace {

constexpr int kRestFactor = 10;
constexpr Duration kShortestRest = 1s;
constexpr Duration kLongestRetryPause = 30s;
constexpr Duration kSecondLook = 15s;

bool is_incomplete(const Topology& topology) {
  return std::ranges::any_of(topology.devices, [](const Device& device) {
    return std::ranges::any_of(device.ports, [](const Port& port) { return has_link(port.state) && !port.has_peer(); });
  });
}

}  // namespace

Discovery::Discovery(Discoverer discover, Duration ttl, const Clock& clock, Publish publish)
    : discover_(std::move(discover)), ttl_(ttl), clock_(clock), publish_(std::move(publish)), thread_([this] {
        work();
      }) {}

Discovery::~Discovery() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

Discovery::Wait Discovery::await(Time deadline, const Cancelled& cancelled) {
  std::unique_lock lock(mutex_);
  const std::uint64_t seen = published_;
  if (seen > 0 && ttl_ != Duration::zero()) return Wait::needless;
  if (!running_) {
    due_ = rested_at_ = Steady::now();
    changed_.notify_all();
  }
  return wait_until(changed_, lock, deadline, cancelled, [&] { return published_ > seen; }) ? Wait::done
                                                                                            : Wait::still_running;
}

void Discovery::refresh_in(Duration delay) {
  const std::scoped_lock lock(mutex_);
  if (ttl_ == Duration::zero()) return;
  due_ = std::min(due_, Steady::now() + delay);
  changed_.notify_all();
}

void Discovery::work() {
  do {
    const Time started = clock_.now();
    Result<Topology> result = discover_([this] { return stopping_.load(); });
    if (stopping_) return;
    const Duration took = clock_.now() - started;
    if (result) {
      result->started_at = started;
      result->discovered_at = started + took;
    }
    failing_.report(result ? "" : result.error().message);
    const Duration pause = pause_after(result);
    publish_(std::move(result), took);

    const std::scoped_lock lock(mutex_);
    if (ttl_ != Duration::zero()) due_ = std::min(due_, Steady::now() + pause);
    rested_at_ = Steady::now() + std::max(took * kRestFactor, std::min(kShortestRest, ttl_));
    running_ = false;
    ++published_;
    changed_.notify_all();
  } while (wait_for_turn());
}

Duration Discovery::pause_after(const Result<Topology>& result) {
  if (!result) return std::min({ttl_, kLongestRetryPause, kShortestRest * (1U << std::min(failures_in_a_row_++, 8U))});
  failures_in_a_row_ = 0;
  // No sweep can see a hung peer recover, since its link stays up.
  incomplete_in_a_row_ = is_incomplete(*result) ? std::min(incomplete_in_a_row_ + 1, 16U) : 0;
  return incomplete_in_a_row_ > 0 ? std::min(ttl_, kSecondLook * (1U << (incomplete_in_a_row_ - 1))) : ttl_;
}

bool Discovery::wait_for_turn() {
  std::unique_lock lock(mutex_);
  while (!stopping_ && Steady::now() < std::max(due_, rested_at_)) {
    changed_.wait_until(lock, std::min(std::max(due_, rested_at_), Steady::now() + 1h));
  }
  due_ = Time::max();
  running_ = true;
  return !stopping_;
}

}  // namespace ibx::sources
