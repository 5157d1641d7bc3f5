#pragma once

#include <bitset>
#include <functional>
#include <memory>
#include <vector>

#include "infiniband_exporter/base/numbered.h"
#include "infiniband_exporter/mad/service.h"
#include "infiniband_exporter/model/backend_options.h"
#include "infiniband_exporter/model/reading.h"

namespace ibx::sources {

// What the next sweep needs of a port's reading, to tell whether its link has changed.
struct LastSeen {
  std::uint8_t number = 0;
  std::optional<PortState> state{};
  std::optional<std::uint64_t> link_downs{};
};
using LastAnswer = std::shared_ptr<const std::vector<LastSeen>>;  // By number. Null if there was none.

inline LastSeen last_seen(const LastAnswer& answer, std::uint8_t number) {
  const LastSeen* port = answer ? find_numbered(*answer, number) : nullptr;
  return port != nullptr ? *port : LastSeen{number};
}

struct PollJob {
  DeviceIndex device = 0;
  GroupSet groups{};
  std::bitset<256> watched_ports{};  // Their state is wanted too.
  LastAnswer previous{};
  bool was_silent = false;
};

struct PollOrder {
  std::vector<PollJob> jobs;
  bool subnet_managers = false;
  mad::Priority priority = mad::Priority::scrape;
};

// Takes a sweep's results as they come, from any thread, and dates them.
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
  virtual Result<> poll(const Topology& topology, const PollOrder& order, SweepSink& sink) = 0;
};

}  // namespace ibx::sources
