#include "infiniband_exporter/api/probe.h"

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/remote.h"
#include "infiniband_exporter/commands/terminal.h"

namespace ibx::app {
namespace {

int status_of_probe(const api::Json& probe) {
  if (probe.at("success").get<bool>()) return static_cast<int>(CheckStatus::ok);
  return static_cast<int>(probe.at("conclusive").get<bool>() ? CheckStatus::critical : CheckStatus::unknown);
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

}  // namespace

Result<int> run_probe(const Config& config) {
  const probe::Wish wish{config.parameters.at("host"), config.parameters.at("source"), config.parameters.at("tos")};
  const auto json = config.remote.url.empty()
                        ? probe::Prober(config.probe, config.host.sysfs).probe(wish, Time::max()).map(api::probe_json)
                        : fetch(config.remote, "/api/v1/probe",
                                {{"target", wish.target}, {"source", wish.source}, {"tos", wish.tos}});
  return print(config, json, {probe_as_text, status_of_probe});
}

}  // namespace ibx::app
