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
          .help = "The running jobs, so that findings and events name those that they touch",
          .catalogue = &catalogue,
          .make = [](const Settings& /*settings*/) { return std::make_unique<SlurmCollector>(); }};
}

}  // namespace ibx::collectors::of_slurm
