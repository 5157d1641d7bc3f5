// Slurm's running jobs.
#include "infiniband_exporter/app/source.h"

namespace ibx::app {
namespace {

class JobSource final : public Source {
 public:
  explicit JobSource(const Wiring& wiring) : wiring_(wiring) {}

  Duration read(const Cancelled& cancelled) override {
    // Before the first discovery their hosts would be unknown.
    if (const auto world = wiring_.world(); world->watch.parts.fabric && world->discovery.count == 0)
      return kShortestRest;
    auto jobs = wiring_.seams.running_jobs(wiring_.config.slurm, cancelled);
    if (cancelled()) return kShortestRest;
    failing_.report(jobs ? "" : jobs.error().message);
    wiring_.tracker.take(std::move(jobs));
    return wiring_.config.slurm.interval;
  }

 private:
  const Wiring& wiring_;
  log::Condition failing_{"cannot read the running jobs", "the running jobs can be read again"};
};

std::unique_ptr<Source> make_job_source(const Wiring& wiring) {
  return wiring.config.collectors.has("slurm") ? std::make_unique<JobSource>(wiring) : nullptr;
}

}  // namespace

SourceSpec jobs_source() { return {"slurm", make_job_source}; }

}  // namespace ibx::app
