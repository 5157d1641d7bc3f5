#pragma once

#include <memory>
#include <random>
#include <unordered_map>

#include "infiniband_exporter/mad/service.h"
#include "infiniband_exporter/sources/counters/device_query.h"
#include "infiniband_exporter/sources/counters/poller.h"

namespace ibx::sources {

mad::Limits limits_for(const BackendOptions& options);

// Reads a fabric with MADs of our own.
class NativePoller final : public Poller {
 public:
  NativePoller(std::shared_ptr<mad::Service> service, Duration device_timeout)
      : service_(std::move(service)), device_timeout_(device_timeout) {}

  Result<> poll(const Topology& topology, const PollOrder& order, SweepSink& sink) override;

 private:
  std::shared_ptr<mad::Service> service_;
  Duration device_timeout_;
  std::unordered_map<Guid, DeviceTraits> traits_;
  ModelTicks ticks_;
  std::minstd_rand chance_;
};

}  // namespace ibx::sources
