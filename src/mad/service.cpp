#include "infiniband_exporter/mad/service.h"

#include "infiniband_exporter/mad/engine.h"

namespace ibx::mad {

Service::Service(TransportFactory open_transport, const Limits& limits)
    : open_transport_(std::move(open_transport)), limits_(limits), thread_([this] { serve(); }) {}

Service::~Service() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

Result<> Service::run(const Work& work) {
  auto outcome = std::make_shared<std::promise<Result<>>>();
  auto future = outcome->get_future();
  {
    const std::scoped_lock lock(mutex_);
    orders_.push_back({&work, std::move(outcome)});
  }
  changed_.notify_all();
  return future.get();
}

void Service::serve() {
  std::optional<Engine> engine;
  LocalPort open_port;
  for (;;) {
    if (engine && engine->has_failed() && !engine->has_work()) engine.reset();
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || !orders_.empty() || (engine && !engine->is_idle()); });
    if (stopping_) return;
    const std::vector<Order> orders = std::exchange(orders_, {});
    lock.unlock();

    for (const Order& order : orders) {
      if (engine && !open_port.is_same_port(order.work->port) && !engine->has_work()) engine.reset();
      if (!engine) {
        auto transport = open_transport_(order.work->port);
        if (!transport) {
          order.outcome->set_value(fail(transport.error()));
          continue;
        }
        engine.emplace(std::move(*transport), limits_);
        open_port = order.work->port;
      }
      engine->add(*order.work, [outcome = order.outcome](Result<> result) { outcome->set_value(std::move(result)); });
    }
    if (engine) engine->step();
  }
}

}  // namespace ibx::mad
