#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "infiniband_exporter/fabric/backend.h"
#include "infiniband_exporter/fabric/device_query.h"
#include "infiniband_exporter/fabric/mad_engine.h"

namespace ibx::fabric {

using TransportFactory = std::function<Result<std::unique_ptr<MadTransport>>(const LocalPort&)>;

// Reads a fabric with MADs of our own. It opens the topology's local port, and again after an error.
class NativePoller final : public Poller {
 public:
  NativePoller(BackendOptions options, TransportFactory open_transport);

  Result<> poll(const Topology& topology, const std::vector<PollJob>& jobs, bool subnet_managers,
                SweepSink& sink) override;

 private:
  Result<> open(const LocalPort& port);
  Result<> run(const std::vector<Conversation*>& conversations, const SweepSink& sink);
  Result<LocalPortReading> read_local_port(const Topology& topology, const SweepSink& sink);

  BackendOptions options_;
  TransportFactory open_transport_;
  std::unique_ptr<MadEngine> engine_;
  LocalPort open_port_;
  std::unordered_map<Guid, DeviceTraits> traits_;
};

}  // namespace ibx::fabric
