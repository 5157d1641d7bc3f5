#include "infiniband_exporter/app/probe_views.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/metrics/process.h"
#include "infiniband_exporter/web/handler_metrics.h"

namespace ibx::app {
namespace {

constexpr std::string_view kIntroduction = R"(# Metrics

`infiniband_exporter metrics` prints this page.

- A value that could not be read is left out, never written as 0.
- `guid` is the port GUID, so each port of a dual-port HCA is a device of its own.
- Only ports with a link have counters, rates and `uplink_info`. Data counters are in bytes.
- `collector` is `ibnetdiscover` or a collector's name. Runonce appends `-runonce`. In the status of a device,
  each optional group of counters then appends `-rcv-err`, `-xmit-discard`, `-vl-xmit-wait` or `-fec`.
)";

std::string section(std::string_view title, std::string_view text, const metrics::Catalogue& catalogue) {
  return fmt::format("\n## {}\n\n{}\n\n{}", title, text, catalogue.to_markdown());
}

// The contents of docs/metrics.md.
std::string metric_reference() {
  std::string page(kIntroduction);
  page += section("The exporter", "Whichever collectors run.", collectors::common_catalogue());
  const metrics::Catalogue* previous = nullptr;
  for (const collectors::Spec& spec : collectors::all_specs()) {
    if (std::exchange(previous, spec.catalogue) == spec.catalogue) {
      page +=
          fmt::format("\n## Collector `{}`\n\n{}. Off by default. It has the series above.\n", spec.name, spec.help);
      continue;
    }
    const bool on = spec.enabled != collectors::Default::off;
    page += section(fmt::format("Collector `{}`", spec.name),
                    fmt::format("{}. {} by default.", spec.help, on ? "On" : "Off"), *spec.catalogue);
  }
  constexpr std::string_view kDaemonOnly = "Daemon only. `--web.disable-exporter-metrics` leaves them out.";
  page += section("The probe", "Served at [`/probe`](probe.md).", probe_catalogue());
  return page + section("The process", kDaemonOnly, metrics::process_catalogue()) +
         section("The HTTP handler", kDaemonOnly, web::HandlerMetrics::catalogue());
}

}  // namespace

CommandSpec metrics_command() {
  return {.name = "metrics",
          .summary = "Print the metric reference, as Markdown",
          .examples = "  infiniband_exporter metrics | grep link_downed\n",
          .run = [](const Config& /*config*/) {
            return write_all(STDOUT_FILENO, metric_reference()).map([] { return 0; });
          }};
}

}  // namespace ibx::app
