#pragma once

#include "infiniband_exporter/metrics/batch.h"
#include "infiniband_exporter/model/host.h"

// How the files of counters/, counters_ext/ and hw_counters/ become series, under node_exporter's names.
namespace ibx::collectors {

class HostCounters {
 public:
  explicit HostCounters(metrics::Catalogue& catalogue);

  void add_port(const host::Port& port, metrics::LabelValues labels, metrics::Batch& batch) const;
  static void add_device(const host::Device& device, metrics::Batch& batch);

 private:
  struct Known {
    const metrics::Family* family;
    std::uint32_t scale;
  };
  using Table = std::map<std::string_view, Known, std::less<>>;

  Table counters_;
  Table legacy_counters_;
  Table hw_counters_;
  const metrics::Family& lifespan_;
};

// "ip4InDiscards" is "ip4_in_discards", and "RxECNMrkd,32" is "rx_ecn_mrkd".
std::string to_snake_case(std::string_view name);

}  // namespace ibx::collectors
