#include "infiniband_exporter/sources/counters/sweeper.h"

#include <atomic>

#include "infiniband_exporter/base/periodic.h"

namespace ibx::sources {

class Sweeper::Sweep final : public SweepSink {
 public:
  Sweep(SweepRequest request, const Clock& clock)
      : agenda(request.start.agenda), priority(request.priority), clock_(clock), reading_(std::move(request.start)) {
    reading_.time = clock.now();
  }

  void publish(LocalPortReading local) override {
    const std::scoped_lock lock(mutex_);
    reading_.local = local;
  }

  void publish(DeviceIndex device, DeviceReading reading) override {
    reading.time = clock_.now();
    auto shared = std::make_shared<const DeviceReading>(std::move(reading));
    const std::scoped_lock lock(mutex_);
    reading_.devices[device] = std::move(shared);
  }

  void publish(SubnetManagers subnet_managers) override {
    subnet_managers.time = clock_.now();
    const std::scoped_lock lock(mutex_);
    reading_.subnet_managers = std::move(subnet_managers);
  }

  bool cancelled() const override { return abandoned; }

  std::shared_ptr<FabricReading> snapshot() const {
    const std::scoped_lock lock(mutex_);
    auto copy = std::make_shared<FabricReading>(reading_);
    copy->duration = clock_.now() - copy->time;
    return copy;
  }

  const SweepAgenda agenda;
  const mad::Priority priority;
  std::atomic<bool> abandoned = false;
  // Guarded by the sweeper's mutex.
  unsigned waiters = 0;
  std::shared_ptr<const FabricReading> result;

 private:
  const Clock& clock_;
  mutable std::mutex mutex_;
  FabricReading reading_;
};

Sweeper::Sweeper(std::unique_ptr<Poller> poller, const Clock& clock, std::function<void(const Changes&)> on_change,
                 ChangeWatch watch)
    : poller_(std::move(poller)),
      clock_(clock),
      on_change_(std::move(on_change)),
      watch_(std::move(watch)),
      thread_([this] { work(); }) {}

Sweeper::~Sweeper() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

std::shared_ptr<const FabricReading> Sweeper::read(SweepRequest request) {
  FabricReading& start = request.start;
  start.time = clock_.now();
  if (!start.topology) return std::make_shared<const FabricReading>(std::move(start));
  start.devices.resize(start.topology->devices.size());

  const Time deadline = request.deadline;
  const Cancelled cancelled = request.cancelled;
  std::unique_lock lock(mutex_);
  const auto is_our_turn = [&] {
    if (current_ && request.priority < current_->priority) current_->abandoned = true;
    return !current_ || (!current_->abandoned && current_->agenda.covers(start.agenda));
  };
  if (!wait_until(changed_, lock, deadline, cancelled, is_our_turn))
    return std::make_shared<const FabricReading>(std::move(start));
  if (!current_) {
    current_ = std::make_shared<Sweep>(std::move(request), clock_);
    changed_.notify_all();
  }
  const std::shared_ptr<Sweep> sweep = current_;
  ++sweep->waiters;
  wait_until(changed_, lock, deadline, cancelled, [&] { return sweep->result != nullptr; });
  if (--sweep->waiters == 0) sweep->abandoned = true;
  return sweep->result ? sweep->result : sweep->snapshot();
}

void Sweeper::work() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return current_ || stopping_; });
    if (stopping_) return;
    const std::shared_ptr<Sweep> sweep = current_;
    lock.unlock();
    run(*sweep);
  }
}

void Sweeper::run(Sweep& sweep) {
  const auto start = sweep.snapshot();
  const bool subnet_managers = sweep.agenda.subnet_managers && start->shard.reports_whole_fabric();
  Result<> polled = fail("the sweep broke off; see the log");
  survive("a sweep", [&] {
    polled = poller_->poll(*start->topology, {watch_.plan(*start), subnet_managers, sweep.priority}, sweep);
  });
  const auto reading = sweep.snapshot();
  reading->finished = !sweep.cancelled();
  if (!polled && reading->finished) reading->error = polled.error();
  const Changes changes = watch_.observe(*reading);
  reading->shows_change = !changes.empty();
  on_change_(changes);
  if (reading->finished) {
    failing_.report(polled ? "" : polled.error().message);
    if (polled) failing_devices_.report(reading->describe_failed_devices());
  }

  const std::scoped_lock lock(mutex_);
  sweep.result = reading;
  current_.reset();
  changed_.notify_all();
}

}  // namespace ibx::sources
