#pragma once

#include <bitset>
#include <functional>
#include <memory>
#include <vector>

#include "infiniband_exporter/fabric/reading.h"

namespace ibx::fabric {

// Polled by long work; true means that nobody wants the result any more.
using Cancelled = std::function<bool()>;

// Returns a finished Topology without names.
using Discoverer = std::function<Result<Topology>(const Cancelled&)>;

struct PollJob {
  DeviceIndex device = 0;
  GroupSet groups{};
  std::bitset<256> watched_ports{};                 // Their state is wanted too.
  std::shared_ptr<const DeviceReading> previous{};  // Its last answer, which tells whose link-down counter moved.
  bool was_silent = false;
};

// Takes a sweep's results as they come, from any thread.
class SweepSink {
 public:
  virtual ~SweepSink() = default;
  virtual void publish(LocalPortReading local) = 0;
  virtual void publish(DeviceIndex device, DeviceReading reading) = 0;
  virtual void publish(SubnetManagers subnet_managers) = 0;
  virtual bool cancelled() const = 0;
};

class Poller {
 public:
  virtual ~Poller() = default;

  // Starts the jobs in their order. One call at a time. A failing device is not an error: its reading says so.
  virtual Result<> poll(const Topology& topology, const std::vector<PollJob>& jobs, bool subnet_managers,
                        SweepSink& sink) = 0;
};

struct Backend {
  Discoverer discover;
  std::unique_ptr<Poller> poller;
};

struct BackendOptions {
  std::string device;  // Empty, or port 0: the first usable one.
  unsigned port = 0;
  Duration discovery_timeout = 20s;
  Duration device_timeout = 5s;
  unsigned retries = 1;
  unsigned max_in_flight = 64;
  unsigned max_devices = 0;  // 0: the backend's default.
  std::uint64_t m_key = 0;
};

}  // namespace ibx::fabric
