#include "infiniband_exporter/analysis/verdict/traffic.h"
#include "infiniband_exporter/collectors/collector.h"

namespace ibx::collectors::of_slurm {
namespace {

constexpr std::size_t kMostSeries = 1000;

metrics::Catalogue catalogue;
const auto& kRunning = catalogue.gauge("infiniband_jobs_running", {}, "Slurm's running jobs.");
const auto& kJobFinding =
    catalogue.gauge("infiniband_job_finding_info", {"job_id", "user", "check", "severity", "guid", "port", "exposure"},
                    fmt::format("A finding that can hurt a job: at its own link or switch, on a path between its "
                                "hosts, or in the whole subnet. At most {}, "
                                "direct ones first. Always 1.",
                                kMostSeries));
const auto& kHidden = catalogue.gauge("infiniband_job_findings_hidden", {}, "How many of those are past that cap.");

constexpr std::size_t kMostPorts = 50'000;
const auto& kJobPort = catalogue.gauge(
    "infiniband_job_port_info", {"hpc_job", "guid", "port"},
    fmt::format("The switch port of each adapter of a running job. The first {} at most. Always 1.", kMostPorts));
const auto& kJobTransmit =
    catalogue.gauge("infiniband_job_transmit_bytes_per_second", {"hpc_job"},
                    "What its nodes send, between the last two readings. A shared node counts for each of its jobs.");
const auto& kJobReceive = catalogue.gauge("infiniband_job_receive_bytes_per_second", {"hpc_job"}, "What they receive.");
const auto& kRailTransmit = catalogue.gauge("infiniband_job_rail_transmit_bytes_per_second", {"hpc_job", "rail"},
                                            "What their adapters of one name send.");
const auto& kRailReceive =
    catalogue.gauge("infiniband_job_rail_receive_bytes_per_second", {"hpc_job", "rail"}, "What those receive.");

// Each shard lists the ports whose counters it has.
void add_ports(const state::World& world, const analysis::JobMap::Entry& entry, std::size_t& count,
               metrics::Batch& batch) {
  for (const Guid guid : world.fabric_is_current() ? std::span(entry.hosts.adapters) : std::span<const Guid>()) {
    const auto index = world.topology->find(guid);
    for (const Port& port : index ? std::span(world.topology->devices[*index].ports) : std::span<const Port>()) {
      const Device* peer = port.has_peer() ? &world.topology->devices[port.peer] : nullptr;
      if (peer != nullptr && peer->is_switch() && world.watch.shard.owns(*peer) && ++count <= kMostPorts)
        batch.add(kJobPort, {entry.job.id, format_guid(peer->guid), std::to_string(port.peer_port)}, 1);
    }
  }
}

void add_traffic(const state::World& world, const analysis::JobMap& map, metrics::Batch& batch) {
  std::size_t ports = 0;
  for (const analysis::JobMap::Entry& entry : map.entries()) {
    if (entry.ended_at) continue;
    const std::string& id = entry.job.id;
    add_ports(world, entry, ports, batch);
    const answers::Traffic traffic = analysis::traffic_of(world, entry.hosts.adapters);
    batch.add(kJobTransmit, {id}, traffic.transmit_bytes_per_second);
    batch.add(kJobReceive, {id}, traffic.receive_bytes_per_second);
    for (const answers::Traffic::Rail& rail : traffic.rails) {
      batch.add(kRailTransmit, {id, rail.rail}, rail.transmit_bytes_per_second);
      batch.add(kRailReceive, {id, rail.rail}, rail.receive_bytes_per_second);
    }
  }
}

class SlurmCollector final : public Collector {
 public:
  void declare(state::Parts& needs) const override { needs.fabric = true; }

  Health collect(const Scrape& scrape, metrics::Batch& batch) override {
    const auto& [map, error] = scrape.snapshot.jobs;
    if (error) return error->cause == Error::Cause::timed_out ? Health{.timeouts = 1} : Health{.errors = 1};
    if (!map) return {};
    std::size_t count = 0;
    for (const Exposure exposure : {Exposure::direct, Exposure::subnet, Exposure::path}) {
      for (const Finding& finding : scrape.snapshot.report->findings) {
        const Place& place = finding.place;
        for (const TouchedJob& job : place.is_in_a_host() ? std::span<const TouchedJob>() : finding.jobs) {
          if (job.exposure != exposure || ++count > kMostSeries) continue;
          batch.add(kJobFinding,
                    {job.id, job.user, finding.check, to_string(analysis::severity_for(finding, exposure)),
                     place.guid != 0 ? format_guid(place.guid) : "", place.port ? std::to_string(*place.port) : "",
                     to_string(exposure)},
                    1);
        }
      }
    }
    add_traffic(*scrape.snapshot.world, *map, batch);
    batch.add(kHidden, {}, count - std::min(count, kMostSeries));
    batch.add(kRunning, {}, static_cast<std::size_t>(std::ranges::count_if(map->entries(), [](const auto& entry) {
                return !entry.ended_at;
              })));
    return {.oldest_reading = scrape.snapshot.world->time - map->time};
  }
};

}  // namespace

Spec spec() {
  return {.name = "slurm",
          .help = "The running jobs with their traffic, so that findings and events name those that they touch",
          .about = About::jobs,
          .catalogue = &catalogue,
          .make = [](const Settings& /*settings*/) { return std::make_unique<SlurmCollector>(); }};
}

}  // namespace ibx::collectors::of_slurm
