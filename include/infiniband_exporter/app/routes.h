#pragma once

#include "infiniband_exporter/app/exporter.h"
#include "infiniband_exporter/app/queries.h"
#include "infiniband_exporter/probe/responder.h"
#include "infiniband_exporter/web/handler_metrics.h"
#include "infiniband_exporter/web/http.h"

namespace ibx::app {

// What the daemon serves. Thread-safe.
class Routes {
 public:
  Routes(const Config& config, Exporter& exporter, std::span<const Query> queries,
         const probe::Responder* responder = nullptr)
      : config_(config),
        exporter_(exporter),
        queries_(queries),
        responder_(responder),
        prober_(config.probe, config.host.sysfs) {}

  web::Response handle(const web::Request& request);

 private:
  web::Response metrics(const web::Request& request);
  web::Response probe(const web::Request& request);
  web::Response json(const web::Request& request);
  web::Response submit(const web::Request& request);  // Any method but GET and HEAD.
  Result<std::shared_ptr<Observer>> observer_for(const web::Request& request, Time deadline);
  Time deadline_for(const web::Request& request) const;

  const Config& config_;
  Exporter& exporter_;
  std::span<const Query> queries_;
  const probe::Responder* responder_;
  probe::Prober prober_;
  web::HandlerMetrics handler_metrics_;
};

}  // namespace ibx::app
