#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/app/probe_views.h"
#include "infiniband_exporter/questions/answers.h"
#include "infiniband_exporter/questions/phrases.h"

namespace ibx::app {
namespace {

Status status_of_probe(const ProbeAnswer& probe) { return analysis::status_of_probe(probe.success, probe.conclusive); }

std::string probe_as_text(const ProbeAnswer& probe) {
  const auto milliseconds = [](std::optional<double> seconds) {
    return seconds ? figure(seconds, "{:.3f} ms", 1e3) : "failed";
  };
  const std::string outcome = probe.success ? "works" : fmt::format("fails at {}: {}", probe.failed_stage, probe.cause);
  std::string text = fmt::format("{}: RDMA to {} {}\n", status_as_word(status_of_probe(probe)), probe.target, outcome);
  if (!probe.device.empty()) {
    text += fmt::format("  from {} on {} port {}", probe.source, probe.device, figure(probe.port, "{:.0f}"));
    if (!probe.gid_type.empty()) text += ", " + probe.gid_type;
    text += figure(probe.mtu, ", MTU {:.0f}") + figure(probe.tos, ", ToS {:.0f}");
    text += fmt::format("\n  {:>11}  {:>10}\n", "connect", milliseconds(probe.connect_seconds));
  }
  for (const ProbeAnswer::Echo& echo : probe.sizes)
    text += fmt::format("  {:>5} bytes  {:>10}\n", echo.bytes, milliseconds(echo.round_trip_seconds));
  std::vector<std::string> counters;
  counters.reserve(probe.counters.size());
  for (const auto& [name, increase] : probe.counters)
    counters.push_back(fmt::format("{} +{}", printable(name), increase));
  if (!counters.empty()) text += fmt::format("  on this port meanwhile: {}\n", join(counters, ", "));
  return probe.success ? text : text + probe.advice + '\n';
}

Result<std::string> ask_for_probe(const Config& config) {
  const probe::ProbeRequest asked{config.parameters.at("host"), config.parameters.at("source"),
                                  config.parameters.at("tos")};
  if (!config.remote.url.empty())
    return fetch(config.remote, "/api/v1/probe",
                 {{"target", asked.target}, {"source", asked.source}, {"tos", asked.tos}});
  return probe::Prober(config.probe, config.host.sysfs)
      .probe(asked, Time::max())
      .map(ProbeAnswer::of)
      .map(answers::to_text<ProbeAnswer>);
}

Result<int> run_probe(const Config& config) {
  return print(config, ask_for_probe(config), as_text(probe_as_text, status_of_probe));
}

}  // namespace

Question probe_question() {
  const CommandSpec probe{
      .name = "probe",
      .summary = "Try RDMA to another host's exporter; it exits as check does",
      .examples =
          "  infiniband_exporter probe 192.0.2.2                            that host runs with "
          "--probe.listen-address=:9315\n"
          "  infiniband_exporter probe 192.0.2.2:9315 --source=192.0.2.1 --tos=106\n"
          "  infiniband_exporter probe 192.0.2.2 --url=http://gpu001:9315   from gpu001\n",
      .audience = kAsking | kProbing,
      .operands = "HOST",
      .flags = {{"source", "ADDRESS", "The local address, which picks the rail [by the route]", false},
                {"tos", "N", "The ToS, such as 106 for DSCP 26 with ECN [the port's default]", false}},
      .formats = {Format::json},
      .exits_with_status = true,
      .asks_own_daemon = false,
      .run = run_probe};
  return {.commands = {probe}};
}

}  // namespace ibx::app
