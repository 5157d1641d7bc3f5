#pragma once

#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "infiniband_exporter/mad/channel.h"

namespace ibx::mad {

// All MADs through one local port pass here, on one thread and under one set of limits. Work of a higher priority
// goes first. The port is opened on first use, and again after an error. Thread-safe.
class Service {
 public:
  Service(TransportFactory open_transport, const Limits& limits);
  ~Service();

  // Returns when all conversations have ended, or on cancellation. A device that fails is no error here.
  Result<> run(const Work& work);

 private:
  struct Order {
    const Work* work;
    std::shared_ptr<std::promise<Result<>>> outcome;
  };

  void serve();

  const TransportFactory open_transport_;
  const Limits limits_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Order> orders_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace ibx::mad
