#include "infiniband_exporter/app/event_log.h"

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::app {
namespace {

constexpr int kLongestBurst = 30;
constexpr std::size_t kLinesOfAFlood = 5;
constexpr Duration kCostOfALine = 2s;
constexpr Duration kTimeBetweenSums = 10s;

}  // namespace

void EventLog::write(const std::vector<Event>& events, Time now) {
  paid_until_ = std::max(paid_until_, now - kLongestBurst * kCostOfALine);
  const auto affordable = static_cast<std::size_t>((now - paid_until_) / kCostOfALine);
  std::size_t lines = events.size() <= affordable ? events.size() : std::min(affordable, kLinesOfAFlood);
  for (const Event& event : events) {
    if (event.type == event_type::kExporterStarted) continue;  // "listening" is its line.
    if (lines == 0) {
      ++unlogged_[event.type];
      continue;
    }
    --lines;
    paid_until_ += kCostOfALine;
    const Place& place = event.place;
    log::info(event.summary,
              {{"event", event.type},
               {place.is_local() ? "device" : "guid", place.is_local() ? place.device : format_guid(place.guid)},
               {"port", place.port ? std::to_string(*place.port) : ""}});
  }
  if (unlogged_.empty() || now - summed_up_at_ < kTimeBetweenSums) return;
  std::vector<std::string> counts;
  for (const auto& [type, count] : std::exchange(unlogged_, {})) counts.push_back(fmt::format("{} {}", count, type));
  log::info("too many events to log each; `infiniband_exporter events` lists them", {{"events", join(counts, ", ")}});
  summed_up_at_ = now;
}

}  // namespace ibx::app
