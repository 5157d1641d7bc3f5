#include "infiniband_exporter/fabric/topology_cache.h"

#include <algorithm>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/fabric/memory.h"

namespace ibx::fabric {
namespace {

constexpr int kRestFactor = 10;
constexpr Duration kShortestRest = 1s;
constexpr Duration kLongestRetryPause = 30s;
constexpr Duration kSecondLook = 15s;
constexpr std::size_t kPlacesLogged = 5;

bool is_incomplete(const Topology& topology) {
  return std::ranges::any_of(topology.devices, [](const Device& device) {
    return std::ranges::any_of(device.ports, [](const Port& port) { return has_link(port.state) && !port.has_peer(); });
  });
}

std::string describe_silent_peers(const Topology& topology) {
  std::vector<std::string> places;
  for (const Device& device : topology.devices) {
    for (const Port& port : device.ports) {
      if (!port.peer_is_silent || places.size() >= kPlacesLogged) continue;
      const LostLink* link = topology.find_lost_link(device.guid, port.number);
      places.push_back(
          fmt::format("{} at {} port {}", link != nullptr ? link->peer.name : "a device", device.name, port.number));
    }
  }
  return places.empty() ? "" : fmt::format("{} in all: {}", topology.silent_peer_count(), join(places, ", "));
}

void log_summary(const Topology& topology, log::Level level, Duration duration) {
  const auto count = [&](NodeType type) {
    return std::to_string(std::ranges::count(topology.devices, type, &Device::type));
  };
  const LocalPort& port = topology.local_port;
  log::write(level, "discovered the fabric",
             {{"switches", count(NodeType::sw)},
              {"hcas", count(NodeType::hca)},
              {"from", port.device.empty() ? "default" : fmt::format("{}:{}", port.device, port.number)},
              {"duration", format_duration(duration)}});
}

}  // namespace

TopologyCache::TopologyCache(Discoverer discover, CacheOptions options, NameMap names)
    : discover_(std::move(discover)), options_(options), names_(std::move(names)), thread_([this] { work(); }) {}

TopologyCache::~TopologyCache() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

TopologyCache::View TopologyCache::get(Time deadline) {
  std::unique_lock lock(mutex_);
  const std::uint64_t seen = view_.status.count;
  const bool on_demand = options_.ttl == Duration::zero();
  if (seen > 0 && !on_demand) return view_;
  if (!running_) {
    due_ = rested_at_ = Clock::now();
    changed_.notify_all();
  }
  const bool arrived = changed_.wait_until(lock, deadline, [&] { return view_.status.count > seen; });
  View view = view_;
  view.just_discovered = arrived;
  if (!arrived) view.status.error = Error{"discovery is still running", Error::Cause::timed_out};
  return view;
}

TopologyCache::View TopologyCache::peek() const {
  const std::scoped_lock lock(mutex_);
  return view_;
}

void TopologyCache::refresh_at(Time time) {
  const std::scoped_lock lock(mutex_);
  if (options_.ttl == Duration::zero()) return;
  due_ = std::min(due_, time);
  changed_.notify_all();
}

void TopologyCache::rename(NameMap names) {
  const std::scoped_lock lock(mutex_);
  names_ = std::move(names);
  if (!view_.topology) return;
  auto renamed = std::make_shared<Topology>(*view_.topology);
  names_.apply(*renamed);
  view_.topology = std::move(renamed);
}

void TopologyCache::work() {
  do {
    const Time started = Clock::now();
    store(discover_([this] { return stopping_.load(); }), started);
  } while (wait_for_turn());
}

bool TopologyCache::wait_for_turn() {
  std::unique_lock lock(mutex_);
  while (!stopping_ && Clock::now() < std::max(due_, rested_at_)) {
    changed_.wait_until(lock, std::min(std::max(due_, rested_at_), Clock::now() + 1h));
  }
  due_ = Time::max();
  running_ = true;
  return !stopping_;
}

void TopologyCache::store(Result<Topology> result, Time started) {
  const std::scoped_lock lock(mutex_);
  if (stopping_) return;
  const Time now = Clock::now();
  const Duration duration = now - started;
  view_.status = {result ? std::nullopt : std::optional(result.error()), duration, view_.status.count + 1};
  failing_.report(result ? "" : result.error().message);
  Duration pause = options_.ttl;
  if (result) {
    failures_in_a_row_ = 0;
    // No sweep can see a hung peer recover, since its link stays up.
    incomplete_in_a_row_ = is_incomplete(*result) ? std::min(incomplete_in_a_row_ + 1, 16U) : 0;
    if (incomplete_in_a_row_ > 0) pause = std::min(pause, kSecondLook * (1U << (incomplete_in_a_row_ - 1)));
    result->discovered_at = now;
    names_.apply(*result);
    remember(*result, view_.topology.get(), options_.forget_after);
    log_summary(*result, view_.topology ? log::Level::debug : log::Level::info, duration);
    silent_peers_.report(describe_silent_peers(*result));
    view_.topology = std::make_shared<const Topology>(std::move(*result));
  } else {
    pause = std::min({pause, kLongestRetryPause, kShortestRest * (1U << std::min(failures_in_a_row_++, 8U))});
  }
  if (options_.ttl != Duration::zero()) due_ = std::min(due_, now + pause);
  rested_at_ = now + std::max(duration * kRestFactor, std::min(kShortestRest, options_.ttl));
  running_ = false;
  changed_.notify_all();
}

}  // namespace ibx::fabric
