#include "infiniband_exporter/web/handler_metrics.h"

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/gauge.h>
#include <prometheus/metric_family.h>

namespace ibx::web {
namespace {

metrics::Catalogue families;
const auto& kRequests =
    families.counter("promhttp_metric_handler_requests_total", {"code"}, "Scrapes, by HTTP status.");
const auto& kInFlight = families.gauge("promhttp_metric_handler_requests_in_flight", {}, "Scrapes being served.");

}  // namespace

struct HandlerMetrics::State {
  prometheus::Family<prometheus::Counter> requests{kRequests.name, kRequests.help, {}};
  prometheus::Gauge in_flight;
};

HandlerMetrics::HandlerMetrics() : state_(std::make_unique<State>()) {
  for (const char* code : {"200", "500", "503"}) state_->requests.Add({{"code", code}});  // As Go's client does.
}

HandlerMetrics::~HandlerMetrics() = default;

std::shared_ptr<void> HandlerMetrics::begin_scrape() {
  state_->in_flight.Increment();
  return {&state_->in_flight, [](prometheus::Gauge* gauge) { gauge->Decrement(); }};
}

void HandlerMetrics::count(int status) { state_->requests.Add({{"code", std::to_string(status)}}).Increment(); }

void HandlerMetrics::collect(metrics::Batch& batch) const {
  batch.add(kInFlight, {}, state_->in_flight.Value());
  for (const prometheus::MetricFamily& family : state_->requests.Collect()) {
    for (const auto& sample : family.metric) batch.add(kRequests, {sample.label.at(0).value}, sample.counter.value);
  }
}

const metrics::Catalogue& HandlerMetrics::catalogue() { return families; }

}  // namespace ibx::web
