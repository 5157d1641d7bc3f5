#include "infiniband_exporter/collectors/register_ports.h"

namespace ibx::collectors::of_cable {
namespace {

using enum metrics::Type;
using state::ModuleRecord;

metrics::Catalogue catalogue;
// clang-format off
const PortFamily kInfo(catalogue, gauge, "cable_info", {"vendor", "part_number", "serial_number", "type"}, "What is plugged in; type is copper, active, optical or unknown. Always 1.");
const PortFamily kLength(catalogue, gauge, "cable_length_meters", {}, "The cable's length, or how far the module reaches.");
const PortFamily kTemperature(catalogue, gauge, "cable_temperature_celsius", {}, "The module's temperature.");
const PortFamily kVoltage(catalogue, gauge, "cable_voltage_volts", {}, "Its supply voltage.");
const PortFamily kReceive(catalogue, gauge, "cable_receive_power_min_watts", {}, "The light that this port's weakest lane receives.");
const PortFamily kTransmit(catalogue, gauge, "cable_transmit_power_min_watts", {}, "The light that its weakest lane sends.");
const PortFamily kLimit(catalogue, gauge, "cable_receive_power_low_limit_watts", {}, "The module's own alarm limit for received light.");
const PortFamily kDaysLeft(catalogue, gauge, "cable_days_to_limit", {}, "When the received light reaches that limit, at its present pace. Only while it is falling.");
const PortFamily kLaneReceive(catalogue, gauge, "cable_lane_receive_power_watts", {"lane"}, "The light that a lane of this port receives. Needs lanes.");
const PortFamily kLaneTransmit(catalogue, gauge, "cable_lane_transmit_power_watts", {"lane"}, "The light that it sends. Needs lanes.");
const PortFamily kLaneBias(catalogue, gauge, "cable_lane_bias_amperes", {"lane"}, "Its laser's bias current. Needs lanes.");
// clang-format on

constexpr auto kRecords = &state::PhysicalRecord::modules;

void write_info(const ModuleRecord& module, const PortWriter& writer) {
  if (module.type == PortModule::Type::unplugged) return;
  writer.sample(1, module.vendor, module.part_number, module.serial_number, to_string(module.type));
}

auto lowest_of(Monitor PortModule::* monitor) {
  return [monitor](const ModuleRecord& module) {
    const std::vector<double> values = (module.*monitor).values_in_use();
    return values.empty() ? std::nullopt : std::optional(std::ranges::min(values));
  };
}

auto lanes_of(Monitor PortModule::* monitor) {
  return [monitor](const ModuleRecord& module) { return (module.*monitor).values(); };
}

std::optional<double> receive_limit_of(const ModuleRecord& module) {
  const Monitor& light = module.receive_watts;
  return !light.empty() && light.has_limits() ? std::optional(light.low()) : std::nullopt;
}

class CableCollector final : public Collector {
 public:
  explicit CableCollector(Settings settings) : settings_(std::move(settings)) {}

  void declare(state::Parts& needs) const override { declare_registers(settings_, needs); }

  Health collect(const Scrape& scrape, metrics::Batch& batch) override {
    kInfo.stream<ModuleRecord>(scrape, kRecords, write_info, batch);
    kLength.stream_values(scrape, kRecords, std::mem_fn(&ModuleRecord::meters), batch);
    kTemperature.stream_values(scrape, kRecords, lowest_of(&PortModule::celsius), batch);
    kVoltage.stream_values(scrape, kRecords, lowest_of(&PortModule::volts), batch);
    kReceive.stream_values(scrape, kRecords, lowest_of(&PortModule::receive_watts), batch);
    kTransmit.stream_values(scrape, kRecords, lowest_of(&PortModule::transmit_watts), batch);
    kLimit.stream_values(scrape, kRecords, receive_limit_of, batch);
    const auto days_left = [now = scrape.snapshot.world->time](const ModuleRecord& module) {
      return module.light.days_to_limit(now);
    };
    kDaysLeft.stream_values(scrape, kRecords, days_left, batch);
    if (settings_.has("cable.lanes")) {
      kLaneReceive.stream_lists(scrape, kRecords, lanes_of(&PortModule::receive_watts), batch);
      kLaneTransmit.stream_lists(scrape, kRecords, lanes_of(&PortModule::transmit_watts), batch);
      kLaneBias.stream_lists(scrape, kRecords, lanes_of(&PortModule::bias_amperes), batch);
    }
    return health_of(*scrape.snapshot.world, RegisterSet::cable);
  }

 private:
  const Settings settings_;
};

}  // namespace

Spec spec() {
  return {.name = "cable",
          .help = "Cables and optics of the links that switch and hca cover, and of this host's",
          .about = About::cables,
          .needs_own_mads = true,
          .options = {{"lanes", false, "Light and bias of each lane"}},
          .catalogue = &catalogue,
          .make = [](const Settings& settings) { return std::make_unique<CableCollector>(settings); }};
}

}  // namespace ibx::collectors::of_cable
