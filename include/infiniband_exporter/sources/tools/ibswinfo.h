#pragma once

#include <functional>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/model/hardware.h"

namespace ibx::sources {

struct IbswinfoOptions {
  std::string path = "ibswinfo";
  bool sudo = false;
  Duration timeout = 10s;
  unsigned max_concurrent = 1;
  Duration refresh_interval = 1min;
};

// Runs the ibswinfo script, which takes seconds a switch.
class Ibswinfo {
 public:
  using Publish = std::function<void(Guid, SwitchHardware)>;  // From any thread.

  Ibswinfo(IbswinfoOptions options, const Clock& clock, Publish publish)
      : options_(std::move(options)), clock_(clock), publish_(std::move(publish)) {}

  // One round over the shard's switches.
  void read(const Topology& topology, Shard shard, const Cancelled& cancelled);

 private:
  const IbswinfoOptions options_;
  const Clock& clock_;
  const Publish publish_;
  log::Condition failing_{"ibswinfo fails", "ibswinfo works again"};
};

}  // namespace ibx::sources
