#pragma once

#include "infiniband_exporter/metrics/batch.h"

namespace ibx::metrics {

// The standard process_* metrics, from /proc/self.
void collect_process(Batch& batch);
const Catalogue& process_catalogue();

}  // namespace ibx::metrics
