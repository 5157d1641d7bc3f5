#include "infiniband_exporter/api/probe.h"

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/remote.h"
#include "infiniband_exporter/commands/terminal.h"

namespace ibx::app {
namespace {

int status_of_probe(const api::Json& probe) {
  if (probe.at("success").get<bool>()) return static_cast<int>(analysis::Status::ok);
  return static_cast<int>(probe.at("conclusive").get<bool>() ? analysis::Status::critical : analysis::Status::unknown);
}

std::string probe_as_text(const api::Json& probe) {
  const auto milliseconds = [](const api::Json& seconds) {
    return seconds.is_null() ? "failed" : fmt::format("{:.3f} ms", seconds.get<double>() * 1e3);
  };
  const bool works = probe.at("success").get<bool>();
  std::string text =
      works ? fmt::format("{}: RDMA to {} works\n", painted("1;32", "OK"), text_at(probe, "target"))
            : fmt::format("{}: RDMA to {} fails at {}: {}\n",
                          painted("1;31", probe.at("conclusive").get<bool>() ? "CRITICAL" : "UNKNOWN"),
                          text_at(probe, "target"), text_at(probe, "failed_stage"), text_at(probe, "cause"));
  if (!text_at(probe, "device").empty()) {
    text += fmt::format("  from {} on {} port {}", text_at(probe, "source"), text_at(probe, "device"),
                        probe.at("port").dump());
    if (!text_at(probe, "gid_type").empty()) text += ", " + text_at(probe, "gid_type");
    if (!probe.at("mtu").is_null())
      text += fmt::format(", MTU {}, ToS {}", probe.at("mtu").dump(), probe.at("tos").dump());
    text += fmt::format("\n  {:>11}  {:>10}\n", "connect", milliseconds(probe.at("connect_seconds")));
  }
  for (const api::Json& size : probe.at("sizes"))
    text +=
        fmt::format("  {:>5} bytes  {:>10}\n", size.at("bytes").dump(), milliseconds(size.at("round_trip_seconds")));
  std::vector<std::string> counters;
  for (const auto& counter : probe.at("counters").items())
    counters.push_back(printable(counter.key() + " +" + counter.value().dump()));
  if (!counters.empty()) text += fmt::format("  on this port meanwhile: {}\n", join(counters, ", "));
  return works ? text : text + text_at(probe, "advice") + '\n';
}

Result<int> run_probe(const Config& config) {
  const probe::Wish wish{config.parameters.at("host"), config.parameters.at("source"), config.parameters.at("tos")};
  const auto json = config.remote.url.empty()
                        ? probe::Prober(config.probe, config.host.sysfs).probe(wish, Time::max()).map(api::probe_json)
                        : fetch(config.remote, "/api/v1/probe",
                                {{"target", wish.target}, {"source", wish.source}, {"tos", wish.tos}});
  return print(config, json, {probe_as_text, status_of_probe});
}

}  // namespace

CommandSpec probe_command() {
  return {.name = "probe",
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
          .run = run_probe};
}

}  // namespace ibx::app
