#include "infiniband_exporter/collectors/register_ports.h"

namespace ibx::collectors {
namespace {

metrics::Family family_of(std::string_view kind, metrics::Type type, std::string_view name,
                          const std::vector<std::string_view>& more_labels, const std::string& help) {
  using Labels = std::vector<std::string_view>;
  Labels labels = kind == "host" ? Labels{"device", "port", "netdev"} : Labels{"guid", "port"};
  labels.insert(labels.end(), more_labels.begin(), more_labels.end());
  return {fmt::format("infiniband_{}_{}", kind, name), type, labels, help};
}

}  // namespace

PortFamily::PortFamily(metrics::Catalogue& catalogue, metrics::Type type, std::string_view name,
                       const std::vector<std::string_view>& more_labels, const std::string& help)
    : of_switches_(catalogue.add(family_of("switch", type, name, more_labels, help))),
      of_hcas_(catalogue.add(family_of("hca", type, name, more_labels, help))),
      of_host_(catalogue.add(family_of("host", type, name, more_labels, help))) {}

void declare_registers(const Settings& settings, state::Parts& needs) {
  const bool covers_fabric = settings.has("switch") || settings.has("hca");
  needs.fabric |= covers_fabric;
  needs.host |= settings.has("host") || settings.has("roce") || !covers_fabric;
}

Health health_of(const state::World& world, RegisterSet set) {
  using enum RegisterStatus::Outcome;
  Health health;
  const auto count = [&](const RegisterStatus& status) {
    health.errors += status.outcome == wrong_device ? 1 : 0;
    health.timeouts += status.outcome == silent ? 1 : 0;
    if (status.outcome == read)
      health.oldest_reading = std::max(health.oldest_reading, std::optional(world.time - status.time));
  };
  bool has_own_ports = false;
  const state::LinkTable table(world, /*with_fabric=*/false);
  for (const state::Link& link : table.own()) {
    if (!table.reads_registers(link.near(), set)) continue;
    has_own_ports = true;
    if (link.is_up()) count(link.near().registers->status(set));
  }
  if (!world.fabric_is_current()) {
    health.errors += world.watch.parts.fabric && (world.topology || !has_own_ports) ? 1 : 0;
    return health;
  }
  for (const auto& [guid, record] : world.physical) {
    if (world.topology->find(guid)) count(record->status(set));
  }
  return health;
}

}  // namespace ibx::collectors
