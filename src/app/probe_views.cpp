#include "infiniband_exporter/app/probe_views.h"

namespace ibx::app {
namespace {

struct ProbeFamilies {
  metrics::Catalogue all;
  const metrics::Family& success = all.gauge("infiniband_probe_success", {}, "1 if every size came back unchanged.");
  const metrics::Family& conclusive =
      all.gauge("infiniband_probe_conclusive", {},
                "0 if the probe could not be made or finished, so that its failure says nothing of the path.");
  const metrics::Family& stage = all.gauge("infiniband_probe_failed_stage_info", {"stage"},
                                           "Where it failed: resolve, connect, small or large. Always 1.");
  const metrics::Family& info =
      all.gauge("infiniband_probe_info", {"device", "gid_type", "mtu"}, "What the probe used. Always 1.");
  const metrics::Family& tos = all.gauge("infiniband_probe_tos", {}, "The ToS, or traffic class, of its packets.");
  const metrics::Family& connect =
      all.gauge("infiniband_probe_connect_seconds", {}, "Time to connect, with any repeated tries.");
  const metrics::Family& round_trip =
      all.gauge("infiniband_probe_round_trip_seconds", {"bytes"}, "The fastest of three echoes.");
  const metrics::Family& increase = all.gauge(
      "infiniband_probe_counter_increase", {"counter"},
      "How retransmissions, naks, pauses_received and pauses_sent of the whole local port rose during the probe.");
  const metrics::Family& listening =
      all.gauge("infiniband_probe_responder_listening", {},
                "In /metrics, with --probe.listen-address: 1 while probes are answered.");
};

const ProbeFamilies& probe_families() {
  static const ProbeFamilies families;
  return families;
}

std::optional<double> in_seconds(const std::optional<Duration>& duration) {
  return duration ? std::optional(to_seconds(*duration)) : std::nullopt;
}

}  // namespace

ProbeAnswer ProbeAnswer::of(const probe::Outcome& outcome) {
  const probe::Failure failure = outcome.failure.value_or(probe::Failure());
  ProbeAnswer answer{.success = !outcome.failure,
                     .conclusive = !failure.is_inconclusive,
                     .cause = failure.cause,
                     .advice = failure.advice,
                     .target = outcome.target,
                     .source = outcome.source,
                     .device = outcome.device,
                     .port = outcome.port,
                     .gid_type = std::string(to_string(outcome.gid_type)),
                     .mtu = outcome.mtu,
                     .tos = outcome.tos,
                     .connect_seconds = in_seconds(outcome.connect_time),
                     .counters = outcome.counters};
  if (outcome.failure) answer.failed_stage = to_string(failure.stage);
  for (const probe::Echo& echo : outcome.sizes)
    answer.sizes.push_back({echo.bytes, echo.round_trip.has_value(), in_seconds(echo.round_trip)});
  return answer;
}

metrics::Batch probe_metrics(const probe::Outcome& outcome) {
  const ProbeFamilies& families = probe_families();
  metrics::Batch batch;
  batch.add(families.success, {}, outcome.failure ? 0 : 1);
  batch.add(families.conclusive, {}, outcome.failure && outcome.failure->is_inconclusive ? 0 : 1);
  if (outcome.failure) batch.add(families.stage, {to_string(outcome.failure->stage)}, 1);
  if (!outcome.device.empty())
    batch.add(families.info,
              {outcome.device, to_string(outcome.gid_type), outcome.mtu ? std::to_string(*outcome.mtu) : ""}, 1);
  batch.add(families.tos, {}, outcome.tos);
  batch.add(families.connect, {}, in_seconds(outcome.connect_time));
  for (const probe::Echo& echo : outcome.sizes)
    batch.add(families.round_trip, {std::to_string(echo.bytes)}, in_seconds(echo.round_trip));
  for (const auto& [name, increase] : outcome.counters) batch.add(families.increase, {name}, increase);
  return batch;
}

void add_responder_metrics(bool is_listening, metrics::Batch& batch) {
  batch.add(probe_families().listening, {}, is_listening ? 1 : 0);
}

const metrics::Catalogue& probe_catalogue() { return probe_families().all; }

}  // namespace ibx::app
