#pragma once

#include <string>

#include "infiniband_exporter/metrics/batch.h"
#include "infiniband_exporter/model/probe.h"

namespace ibx::api {

std::string probe_json(const probe::Outcome& outcome);
metrics::Batch probe_metrics(const probe::Outcome& outcome);
void add_responder_metrics(bool is_listening, metrics::Batch& batch);
const metrics::Catalogue& probe_catalogue();

}  // namespace ibx::api
