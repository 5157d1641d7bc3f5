#include "infiniband_exporter/collectors/surveyed_ports.h"

namespace ibx::collectors {
namespace {

metrics::Family family_of(std::string_view kind, metrics::Type type, std::string_view name,
                          const std::vector<std::string_view>& more_labels, const std::string& help) {
  std::vector<std::string_view> labels{"guid", "port"};
  labels.insert(labels.end(), more_labels.begin(), more_labels.end());
  return {fmt::format("infiniband_{}_{}", kind, name), type, labels, help};
}

}  // namespace

PortFamily::PortFamily(metrics::Catalogue& catalogue, metrics::Type type, std::string_view name,
                       const std::vector<std::string_view>& more_labels, const std::string& help)
    : of_switches_(catalogue.add(family_of("switch", type, name, more_labels, help))),
      of_hcas_(catalogue.add(family_of("hca", type, name, more_labels, help))) {}

Health health_of(const state::World& world, Survey survey) {
  using enum SurveyStatus::Outcome;
  Health health;
  for (const auto& [guid, record] : world.physical) {
    const SurveyStatus& status = record->status(survey);
    if (!world.topology->find(guid)) continue;
    health.errors += status.outcome == wrong_device ? 1 : 0;
    health.timeouts += status.outcome == silent ? 1 : 0;
    if (status.outcome == read)
      health.oldest_reading = std::max(health.oldest_reading, std::optional(world.time - status.time));
  }
  return health;
}

}  // namespace ibx::collectors
