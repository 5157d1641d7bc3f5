#pragma once

#include "infiniband_exporter/metrics/text_writer.h"

namespace ibx::metrics {

// Writes a body piece by piece. False if the sink refused anything.
using Body = std::function<bool(const Sink&)>;

// Has the effect of body(sink). For a large body `sink` runs on a second thread, so that compressing or storing one
// block overlaps with rendering the next. A few blocks wait between the two at most.
bool relay(const Body& body, const Sink& sink);

}  // namespace ibx::metrics
