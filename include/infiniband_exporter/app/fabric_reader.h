#pragma once

#include "infiniband_exporter/analysis/tracker.h"
#include "infiniband_exporter/app/inputs.h"
#include "infiniband_exporter/sources/counters/sweeper.h"

namespace ibx::app {

// Keeps the topology up to date, and sweeps the counters when asked. It starts from the remembered topology where a
// sweep can confirm that, and otherwise with a discovery. Thread-safe.
class FabricReader {
 public:
  FabricReader(const Config& config, const Seams& seams, const analysis::Tracker& tracker, sources::Backend backend,
               sources::Discovery::Publish publish);

  std::shared_ptr<const FabricReading> read(const SweepAgenda& agenda, Time deadline, mad::Priority priority,
                                            const Cancelled& cancelled);
  // Reads further devices of the topology that `first` has read.
  std::shared_ptr<const FabricReading> supplement(const FabricReading& first, const SweepAgenda& agenda);

  sources::Discovery& discovery() { return discovery_; }

 private:
  std::shared_ptr<const FabricReading> resume(sources::SweepRequest request);

  const Shard shard_;
  const analysis::Tracker& tracker_;
  sources::Discovery discovery_;
  sources::Sweeper sweeper_;
};

}  // namespace ibx::app
