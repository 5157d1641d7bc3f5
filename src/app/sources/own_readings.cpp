// The daemon's readings of counters and of this host, for what no scrape has asked for. By default that is the
// adapters.
#include "infiniband_exporter/app/source.h"

namespace ibx::app {
namespace {

class OwnReadings final : public Source {
 public:
  explicit OwnReadings(const Wiring& wiring) : wiring_(wiring) {}

  Duration read(const Cancelled& cancelled) override {
    const Time now = wiring_.seams.clock.now();
    // A little late, so that a scrape at the same interval comes first.
    const Duration interval = wiring_.config.findings_interval + wiring_.config.findings_interval / 20;
    if (wiring_.world()->not_read_since(now - interval).empty())
      return wiring_.world()->oldest_reading().value_or(now) + interval - now;
    // What would be due soon is read too, since it would miss its turn during the rest.
    const state::Parts due = wiring_.world()->not_read_since(now - interval / 2);
    // A sweep starts with the devices that have waited longest, so one that gave way to a scrape goes on after it.
    return wiring_.read_parts(due, cancelled) ? wiring_.config.findings_interval : kShortestRest;
  }

 private:
  const Wiring& wiring_;
};

std::unique_ptr<Source> make_own_readings(const Wiring& wiring) {
  const bool is_wanted = wiring.config.mode == Mode::daemon && wiring.config.findings_interval != Duration::zero();
  return is_wanted && !wiring.world()->watch.parts.empty() ? std::make_unique<OwnReadings>(wiring) : nullptr;
}

}  // namespace

SourceSpec own_readings_source() { return {"own_readings", make_own_readings}; }

}  // namespace ibx::app
