#pragma once

#include "infiniband_exporter/answers/json.h"
#include "infiniband_exporter/metrics/batch.h"
#include "infiniband_exporter/model/probe.h"

namespace ibx::app {

struct ProbeAnswer {
  struct Echo {
    std::size_t bytes = 0;
    bool success = false;
    std::optional<double> round_trip_seconds{};
    IBX_JSON(bytes, success, round_trip_seconds)
  };
  static ProbeAnswer of(const probe::Outcome& outcome);

  bool success = false;
  bool conclusive = false;
  std::string failed_stage{};
  std::string cause{};
  std::string advice{};
  std::string target{};
  std::string source{};
  std::string device{};
  std::optional<unsigned> port{};
  std::string gid_type{};
  std::optional<unsigned> mtu{};
  std::optional<unsigned> tos{};
  std::optional<double> connect_seconds{};
  std::vector<Echo> sizes{};
  std::map<std::string, std::uint64_t> counters{};
  IBX_JSON(success, conclusive, failed_stage, cause, advice, target, source, device, port, gid_type, mtu, tos,
           connect_seconds, sizes, counters)
};

metrics::Batch probe_metrics(const probe::Outcome& outcome);
void add_responder_metrics(bool is_listening, metrics::Batch& batch);
const metrics::Catalogue& probe_catalogue();

}  // namespace ibx::app
