#include "infiniband_exporter/state/stored_clock.h"

#include <algorithm>
#include <random>

namespace ibx::state {
namespace {

std::uint64_t this_process() {
  static const std::uint64_t id = std::uint64_t{std::random_device()()} << 1U | 1U;
  return id;
}

Duration offset_after(const StoredClock::Mark& last, const Clock& real) {
  const Duration uptime = real.now().time_since_epoch();
  const std::string boot_id = real.boot_id();
  const bool knows_boots = !boot_id.empty() && !last.boot_id.empty();
  const bool has_rebooted = uptime.count() < last.steady || (knows_boots && boot_id != last.boot_id);
  if (!has_rebooted && (knows_boots || last.process == this_process())) return Duration(last.stored - last.steady);
  const Duration certain = has_rebooted ? uptime : Duration::zero();
  const Duration by_date = uptime + real.unix_offset() - Duration(last.wall);
  return Duration(last.stored) + std::clamp(by_date, certain, certain + StoredClock::kLongestOutage) - uptime;
}

}  // namespace

StoredClock::StoredClock(const Clock& real, const std::optional<Mark>& last)
    : real_(real), offset_(last ? offset_after(*last, real) : real.unix_offset()) {}

StoredClock::Mark StoredClock::mark() const {
  const Duration uptime = real_.now().time_since_epoch();
  return {real_.boot_id(), uptime.count(), (uptime + offset_).count(), (uptime + real_.unix_offset()).count(),
          this_process()};
}

}  // namespace ibx::state
