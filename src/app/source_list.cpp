#include "infiniband_exporter/app/source.h"

namespace ibx::app {

using MakeSource = std::unique_ptr<Source>(const Wiring&);
MakeSource make_job_source, make_register_source, make_ibswinfo_source, make_dump_source, make_partition_source,
    make_routing_source, make_neighbor_source, make_own_cable_source, make_own_readings;

// A process that reads each only once does so in this order.
std::span<const SourceSpec> all_sources() {
  static constexpr auto kSources = std::to_array<SourceSpec>({
      {make_job_source, SourceId::jobs},
      {make_register_source},
      {make_ibswinfo_source},
      {make_dump_source},
      {make_partition_source},
      {make_routing_source},
      {make_neighbor_source},
      {make_own_cable_source},
      {make_own_readings},
  });
  return kSources;
}

}  // namespace ibx::app
