#include "infiniband_exporter/sources/discovery/discovery.h"

#include <algorithm>

#include "infiniband_exporter/base/periodic.h"

namespace ibx::sources {
namespace {

constexpr int kRestFactor = 10;
constexpr Duration kShortestRest = 1s;
constexpr Duration kLongestRest = 5min;
constexpr Duration kLongestRetryPause = 30s;
constexpr Duration kSecondLook = 15s;
constexpr Duration kRestAfterAScan = 3s;
constexpr unsigned kMostScansForASweep = 4;

bool is_incomplete(const Topology& topology) {
  const auto is_open = [](const Port& port) {
    return port.state == PortState::unknown || (has_link(port.state) && !port.has_peer());
  };
  return std::ranges::any_of(topology.devices,
                             [&](const Device& device) { return std::ranges::any_of(device.ports, is_open); });
}

}  // namespace

Discovery::Discovery(Setup setup, const Clock& clock)
    : setup_(std::move(setup)),
      clock_(clock),
      running_(!setup_.stored),
      due_(setup_.stored ? setup_.stored->started_at + setup_.ttl : Time{}) {
  if (setup_.has_thread) thread_ = std::thread([this] { run_turns(/*waits=*/true); });
}

void Discovery::run_turns(bool waits) {
  for (Turn turn = next_turn(waits); turn != Turn::stop; turn = next_turn(waits)) {
    const bool is_done = survive("a discovery", [&] {
      if (turn == Turn::discover) discover();
      if (turn == Turn::update) update();
      if (turn == Turn::scan) scan();
      if (turn == Turn::adopt) adopt();
    });
    if (!is_done) end_turn(kLongestRetryPause, kShortestRest);
  }
}

void Discovery::run_due_turns() { run_turns(/*waits=*/false); }

Discovery::~Discovery() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

Discovery::Wait Discovery::await(Time deadline, const Cancelled& cancelled) {
  std::unique_lock lock(mutex_);
  const std::uint64_t seen = published_;
  if (seen > 0 && setup_.ttl != Duration::zero()) return Wait::needless;
  if (!running_) {
    due_ = rested_at_ = rested_for_a_change_at_ = clock_.now();
    changed_.notify_all();
  }
  if (!setup_.has_thread) {
    lock.unlock();
    run_due_turns();
    lock.lock();
  }
  return wait_until(changed_, lock, deadline, cancelled, [&] { return published_ > seen; }) ? Wait::done
                                                                                            : Wait::still_running;
}

void Discovery::refresh(const Changes& changes) {
  const std::scoped_lock lock(mutex_);
  if (setup_.ttl == Duration::zero()) return;
  const bool can_update = setup_.update && published_ > 0;
  if (setup_.scan) {
    scan_due_ = clock_.now();
    scans_left_ = kMostScansForASweep;
  }
  is_owed_ |= changes.whole_in.has_value();
  if (changes.whole_in) due_ = std::min(due_, clock_.now() + *changes.whole_in);
  Time& due = can_update ? update_due_ : due_;
  if (!changes.ports.empty()) due = std::min(due, clock_.now() + changes.ports_in);
  if (can_update) changed_ports_.insert(changes.ports.begin(), changes.ports.end());
  changed_.notify_all();
}

std::shared_ptr<const Topology> Discovery::unconfirmed() {
  const std::scoped_lock lock(mutex_);
  return running_ || is_confirmed_ || due_ <= clock_.now() ? nullptr : setup_.stored;
}

void Discovery::confirm() {
  const std::scoped_lock lock(mutex_);
  if (!setup_.stored || running_ || due_ <= clock_.now()) return;
  is_confirmed_ = running_ = true;
  changed_.notify_all();
}

void Discovery::await_confirmed() {
  std::unique_lock lock(mutex_);
  if (!is_confirmed_) return;
  lock.unlock();
  await(Steady::now() + kLongestDuration);
}

void Discovery::adopt() {
  setup_.publish(*setup_.stored, Duration::zero());
  end_turn(setup_.ttl, Duration::zero());  // It stays due at its own age.
}

void Discovery::discover() {
  const Time started = clock_.now();
  Result<Topology> result = setup_.discover([this] { return stopping_.load(); });
  if (stopping_) return;
  const Duration took = clock_.now() - started;
  if (result) {
    result->started_at = result->updated_at = started;
    result->discovered_at = started + took;
  }
  failing_.report(result ? "" : result.error().message);
  const Duration pause = pause_after(result);
  setup_.publish(std::move(result), took);
  end_turn(pause, std::clamp(took * kRestFactor, std::min(kShortestRest, setup_.ttl), kLongestRest));
}

void Discovery::end_turn(Duration pause, Duration rest) {
  const std::scoped_lock lock(mutex_);
  if (setup_.ttl != Duration::zero()) due_ = std::min(due_, clock_.now() + pause);
  rested_at_ = clock_.now() + rest;
  rested_for_a_change_at_ =
      runs_for_a_change_ || failures_in_a_row_ > 0 ? rested_at_ : clock_.now() + std::min(rest, kShortestRest);
  scan_rested_at_ = clock_.now() + kRestAfterAScan;
  setup_.stored.reset();
  running_ = is_confirmed_ = false;
  ++published_;
  changed_.notify_all();
}

void Discovery::update() {
  std::unique_lock lock(mutex_);
  const std::set<PortId> ports = std::exchange(changed_ports_, {});
  lock.unlock();
  const Time started = clock_.now();
  // Only a whole discovery can end a failure, which may be that of the local port.
  TopologyUpdater::Outcome outcome = failures_in_a_row_ > 0 ? TopologyUpdater::Outcome{.needs_discovery = true}
                                                            : setup_.update(ports, [this] { return stopping_.load(); });
  if (stopping_) return;
  const Duration took = clock_.now() - started;
  lock.lock();
  is_owed_ |= outcome.needs_discovery;
  if (outcome.topology) outcome.topology->awaits_discovery = is_owed_;
  lock.unlock();
  if (outcome.topology) setup_.publish(std::move(*outcome.topology), took);

  lock.lock();
  const Time now = clock_.now();
  if (outcome.needs_discovery) due_ = std::min(due_, now);
  pause_before_another_look_ =
      std::min(ports.empty() ? pause_before_another_look_ * 2 : kShortestRest, kLongestRetryPause);
  if (outcome.wants_another_look)
    update_due_ = std::min(update_due_, now + std::max(pause_before_another_look_, kShortestRest));
  update_rested_at_ = now + kShortestRest;
  if (outcome.topology && scans_left_ > 0) scan_due_ = now;
}

void Discovery::scan() {
  const std::set<PortId> outdated = setup_.scan([this] { return stopping_.load(); });
  const std::scoped_lock lock(mutex_);
  changed_ports_.insert(outdated.begin(), outdated.end());
  if (!outdated.empty()) update_due_ = std::min(update_due_, clock_.now());
  scan_rested_at_ = clock_.now() + kRestAfterAScan;
}

Duration Discovery::pause_after(const Result<Topology>& result) {
  if (!result)
    return std::min({setup_.ttl, kLongestRetryPause, kShortestRest * (1U << std::min(failures_in_a_row_++, 8U))});
  failures_in_a_row_ = 0;
  // No sweep can see a hung peer recover, since its link stays up.
  incomplete_in_a_row_ = is_incomplete(*result) ? std::min(incomplete_in_a_row_ + 1, 16U) : 0;
  return incomplete_in_a_row_ > 0 ? std::min(setup_.ttl, kSecondLook * (1U << (incomplete_in_a_row_ - 1))) : setup_.ttl;
}

Discovery::Turn Discovery::next_turn(bool waits) {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (is_confirmed_) return Turn::adopt;
    const Time discovery_at = std::max(due_, is_owed_ ? rested_for_a_change_at_ : rested_at_);
    const Time update_at = std::max(update_due_, update_rested_at_);
    if (clock_.now() >= discovery_at) {
      due_ = Time::max();
      if (!changed_ports_.empty()) update_due_ = Time::max();
      changed_ports_.clear();
      runs_for_a_change_ = std::exchange(is_owed_, false);
      running_ = true;
      return Turn::discover;
    }
    if (clock_.now() >= update_at) {
      update_due_ = Time::max();
      return Turn::update;
    }
    const bool can_scan = published_ > 0 && failures_in_a_row_ == 0;
    const Time scan_at = can_scan ? std::max(scan_due_, scan_rested_at_) : Time::max();
    if (clock_.now() >= scan_at) {
      scan_due_ = Time::max();
      --scans_left_;
      return Turn::scan;
    }
    if (!waits) break;
    const Time now = clock_.now();
    changed_.wait_for(lock, std::min({discovery_at, update_at, scan_at, now + 1h}) - now);
  }
  return Turn::stop;
}

}  // namespace ibx::sources
