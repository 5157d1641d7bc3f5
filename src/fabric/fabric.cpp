#include "infiniband_exporter/fabric/fabric.h"

#include <atomic>

namespace ibx::fabric {

class Fabric::Sweep final : public SweepSink {
 public:
  Sweep(FabricReading start, bool is_new) : plan(start.plan), topology_is_new(is_new), reading_(std::move(start)) {}

  void publish(LocalPortReading local) override {
    const std::scoped_lock lock(mutex_);
    reading_.local = local;
  }

  void publish(DeviceIndex device, DeviceReading reading) override {
    auto shared = std::make_shared<const DeviceReading>(std::move(reading));
    const std::scoped_lock lock(mutex_);
    reading_.devices[device] = std::move(shared);
  }

  void publish(SubnetManagers subnet_managers) override {
    const std::scoped_lock lock(mutex_);
    reading_.subnet_managers = std::move(subnet_managers);
  }

  bool cancelled() const override { return abandoned; }

  std::shared_ptr<FabricReading> snapshot() const {
    const std::scoped_lock lock(mutex_);
    auto copy = std::make_shared<FabricReading>(reading_);
    copy->duration = Clock::now() - copy->time;
    return copy;
  }

  const Plan plan;
  const bool topology_is_new;
  std::atomic<bool> abandoned = false;
  // Guarded by the fabric's mutex.
  unsigned waiters = 0;
  std::shared_ptr<const FabricReading> result;

 private:
  mutable std::mutex mutex_;
  FabricReading reading_;
};

Fabric::Fabric(Backend backend, CacheOptions cache, NameMap names, Shard shard)
    : poller_(std::move(backend.poller)),
      cache_(std::move(backend.discover), cache, std::move(names)),
      shard_(shard),
      thread_([this] { work(); }) {}

Fabric::~Fabric() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

std::shared_ptr<const FabricReading> Fabric::read(const Plan& plan, Time deadline) {
  const TopologyCache::View view = cache_.get(deadline);
  FabricReading start;
  start.topology = view.topology;
  start.discovery = view.status;
  start.plan = plan;
  start.shard = shard_;
  start.time = Clock::now();
  if (!view.topology) return std::make_shared<const FabricReading>(std::move(start));
  start.devices.resize(view.topology->devices.size());

  std::unique_lock lock(mutex_);
  const auto is_our_turn = [&] { return !current_ || (!current_->abandoned && current_->plan.covers(plan)); };
  if (!changed_.wait_until(lock, deadline, is_our_turn)) return std::make_shared<const FabricReading>(std::move(start));
  if (!current_) {
    start.time = Clock::now();
    current_ = std::make_shared<Sweep>(std::move(start), view.just_discovered);
    changed_.notify_all();
  }
  const std::shared_ptr<Sweep> sweep = current_;
  ++sweep->waiters;
  changed_.wait_until(lock, deadline, [&] { return sweep->result != nullptr; });
  if (--sweep->waiters == 0) sweep->abandoned = true;
  return sweep->result ? sweep->result : sweep->snapshot();
}

void Fabric::work() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return current_ || stopping_; });
    if (stopping_) return;
    const std::shared_ptr<Sweep> sweep = current_;
    lock.unlock();
    run(*sweep);
  }
}

void Fabric::run(Sweep& sweep) {
  const auto start = sweep.snapshot();
  const bool subnet_managers = sweep.plan.subnet_managers && shard_.reports_whole_fabric();
  const auto polled = poller_->poll(*start->topology, watch_.plan(*start), subnet_managers, sweep);
  const auto reading = sweep.snapshot();
  if (!polled && !sweep.cancelled()) reading->error = polled.error();
  if (const auto when = watch_.observe(*reading, sweep.topology_is_new)) cache_.refresh_at(*when);
  if (!sweep.cancelled()) {
    failing_.report(polled ? "" : polled.error().message);
    if (polled) failing_devices_.report(reading->describe_failed_devices());
  }

  const std::scoped_lock lock(mutex_);
  sweep.result = reading;
  current_.reset();
  changed_.notify_all();
}

}  // namespace ibx::fabric
