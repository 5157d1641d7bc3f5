#include "infiniband_exporter/collectors/fabric_devices.h"

namespace ibx::collectors {
namespace of_hardware {
namespace {

metrics::Catalogue catalogue;
const StatusFamilies kStatus(catalogue, "switch");

const metrics::Family& gauge(std::string_view name, std::vector<std::string_view> labels, std::string help) {
  return catalogue.gauge(fmt::format("infiniband_switch_{}", name), std::move(labels), std::move(help));
}

// clang-format off
const auto& kHardware = gauge("hardware_info", {"firmware_version", "guid", "part_number", "psid", "serial_number", "switch"},
    "The switch's model and firmware. Always 1.");
const auto& kUptime = gauge("uptime_seconds", {"guid"}, "Time since the switch started, when it was read.");
const auto& kSupply = gauge("power_supply_status_info", {"guid", "psu", "status"}, "A power supply's status. Always 1.");
const auto& kSupplyPower = gauge("power_supply_dc_power_status_info", {"guid", "psu", "status"}, "The status of its output. Always 1.");
const auto& kSupplyFan = gauge("power_supply_fan_status_info", {"guid", "psu", "status"}, "The status of its fan. Always 1.");
const auto& kWatts = gauge("power_supply_watts", {"guid", "psu"}, "The power that it delivers.");
const auto& kTemperature = gauge("temperature_celsius", {"guid"}, "The switch's temperature.");
const auto& kFanStatus = gauge("fan_status_info", {"guid", "status"}, "The status of the switch's fans. Always 1.");
const auto& kFanSpeed = gauge("fan_rpm", {"fan", "guid"}, "A fan's speed.");
const auto& kAge = gauge("ibswinfo_age_seconds", {"guid"}, "Time since this switch was read.");
// clang-format on

void add_switch(std::string_view guid, std::string_view name, const SwitchHardware& hardware, Time now,
                metrics::Batch& batch) {
  if (!(hardware.firmware + hardware.part_number + hardware.psid + hardware.serial_number).empty()) {
    batch.add(kHardware, {hardware.firmware, guid, hardware.part_number, hardware.psid, hardware.serial_number, name},
              1);
  }
  batch.add(kAge, {guid}, to_seconds(now - hardware.time));
  batch.add(kUptime, {guid}, hardware.uptime_seconds);
  batch.add(kTemperature, {guid}, hardware.celsius);
  if (!hardware.fan_status.empty()) batch.add(kFanStatus, {guid, hardware.fan_status}, 1);
  for (const auto& [fan, rpm] : hardware.fan_rpm) batch.add(kFanSpeed, {fan, guid}, rpm);
  for (const auto& [id, supply] : hardware.power_supplies) {
    if (!supply.status.empty()) batch.add(kSupply, {guid, id, supply.status}, 1);
    if (!supply.dc_power.empty()) batch.add(kSupplyPower, {guid, id, supply.dc_power}, 1);
    if (!supply.fan_status.empty()) batch.add(kSupplyFan, {guid, id, supply.fan_status}, 1);
    batch.add(kWatts, {guid, id}, supply.watts);
  }
}

class HardwareCollector final : public Collector {
 public:
  explicit HardwareCollector(std::string label) : label_(std::move(label)) {}

  void declare(state::Parts& needs) const override { needs.fabric = true; }

  Health collect(const Scrape& scrape, metrics::Batch& batch) override {
    const FabricReading& fabric = *scrape.fabric;
    if (!fabric.topology_is_current()) return {.errors = 1};
    const state::World& world = *scrape.snapshot.world;
    Health health;
    for (const auto& [guid, hardware] : world.hardware) {
      const auto index = fabric.topology->find(guid);
      if (!index) continue;
      const std::string guid_text = format_guid(guid);
      add_switch(guid_text, fabric.topology->devices[*index].name, *hardware, world.time, batch);
      kStatus.add(batch, label_, guid_text, hardware->status);
      health.errors += hardware->status.error ? 1 : 0;
      health.oldest_reading = std::max(health.oldest_reading, std::optional(world.time - hardware->time));
      health.timeouts += hardware->status.timeout ? 1 : 0;
    }
    return health;
  }

 private:
  std::string label_;
};

}  // namespace

Spec spec() {
  return {
      .name = "hardware",
      .help = "Power, fans and temperature of the switches, from their registers",
      .needs_own_mads = true,
      .catalogue = &catalogue,
      .make = [](const Settings& settings) { return std::make_unique<HardwareCollector>(settings.label("hardware")); }};
}

}  // namespace of_hardware

namespace of_ibswinfo {

Spec spec() {
  using namespace of_hardware;
  return {
      .name = "ibswinfo",
      .help = "Power, fans and temperature of unmanaged switches, from the ibswinfo script",
      .catalogue = &catalogue,
      .make = [](const Settings& settings) { return std::make_unique<HardwareCollector>(settings.label("ibswinfo")); }};
}

}  // namespace of_ibswinfo
}  // namespace ibx::collectors
