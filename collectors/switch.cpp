#include "infiniband_exporter/collectors/error_totals.h"
#include "infiniband_exporter/collectors/fabric_devices.h"
#include "infiniband_exporter/model/wait_tick.h"

namespace ibx::collectors::of_switch {
namespace {

metrics::Catalogue catalogue;
const DeviceFamilies kFamilies(catalogue, NodeType::sw);
const auto& kPortState = catalogue.gauge("infiniband_switch_port_state", {"guid", "port", "switch"},
                                         "1 if the port is Active, else 0, for every external port.");
const auto& kPeerSilent =
    catalogue.gauge("infiniband_switch_port_peer_silent", {"guid", "port", "switch"},
                    "1 for a port whose link is up and whose peer ignores discovery. Absent for all others.");

const auto& kTick = catalogue.gauge(
    "infiniband_switch_port_wait_tick_seconds", {"guid", "port"},
    "The length of a tick of transmit wait. The series without a port holds for all that have none of their own.");

const auto& kErrors =
    catalogue.counter("infiniband_switch_errors_total", {"guid", "counter"},
                      "One error counter, summed over the switch's ports. Only with --metrics.profile=lean.");

class SwitchCollector final : public DeviceCollector {
 public:
  explicit SwitchCollector(const Settings& settings)
      : DeviceCollector(kFamilies, settings), port_state_(settings.has("switch.port-state")) {}

  Health collect(const Scrape& scrape, metrics::Batch& batch) override {
    if (has_base_metrics() && scrape.fabric->topology_is_current()) {
      if (is_lean()) add_lean_series(*scrape.fabric, batch);
      add_ticks(*scrape.fabric, batch);
    }
    return DeviceCollector::collect(scrape, batch);
  }

 private:
  std::vector<PortFamily> port_families() const override {
    std::vector<PortFamily> families = DeviceCollector::port_families();
    if (port_state_ && !is_lean()) families.push_back({kPortState, write_state});
    families.push_back({kPeerSilent, write_silent_peer});
    return families;
  }

  static void add_ticks(const FabricReading& reading, metrics::Batch& batch) {
    std::vector<std::pair<double, std::uint8_t>> ticks;
    for (DeviceIndex index = 0; index < reading.devices.size(); ++index) {
      const Device& device = reading.topology->devices[index];
      if (!device.is_switch() || !reading.shard.owns(device) || reading.contact_with(index) != Contact::answered)
        continue;
      ticks.clear();
      for (const Port& port : device.ports) {
        if (!port.rate.known()) continue;
        ticks.emplace_back(seconds_of_a_tick(device.model, reading.devices[index]->tick, port.rate.lanes,
                                             *port.rate.bytes_per_second()),
                           port.number);
      }
      if (ticks.empty()) continue;
      std::ranges::sort(ticks);
      const double usual = ticks[ticks.size() / 2].first;
      const std::string guid = format_guid(device.guid);
      batch.add(kTick, {guid, ""}, usual);
      for (const auto& [seconds, port] : ticks) {
        if (seconds != usual) batch.add(kTick, {guid, std::to_string(port)}, seconds);
      }
    }
  }

  void add_lean_series(const FabricReading& reading, metrics::Batch& batch) {
    for (DeviceIndex index = 0; index < reading.devices.size(); ++index) {
      const Device& device = reading.topology->devices[index];
      if (!device.is_switch() || !reading.shard.owns(device)) continue;
      const std::string guid = format_guid(device.guid);
      for (const Port& port : device.ports) {
        const PortState state = reading.state_of(index, port);
        if (!port_state_ || state == PortState::active || state == PortState::unknown) continue;
        // A port that never had a cable is healthy too.
        if (has_link(state) || port.has_peer() || reading.departures->find_link(device.guid, port.number) != nullptr)
          batch.add(kPortState, {guid, std::to_string(port.number), device.name}, 0);
      }
      if (!reading.devices[index]) continue;
      for (const auto& [id, total] : totals_.add(device.guid, *reading.devices[index])) {
        const std::string_view name = kCounters[id].name;  // "port_symbol_error_total"
        batch.add(kErrors, {guid, name.substr(name.find('_') + 1, name.rfind('_') - name.find('_') - 1)}, total);
      }
    }
  }

  static void write_state(const PortRow& row, metrics::TextWriter& writer) {
    if (row.state == PortState::unknown) return;
    writer.sample({row.guid, row.number, row.device.name}, row.state == PortState::active);
  }

  static void write_silent_peer(const PortRow& row, metrics::TextWriter& writer) {
    if (row.port.peer_is_silent && has_link(row.state)) writer.sample({row.guid, row.number, row.device.name}, 1);
  }

  bool port_state_;
  ErrorTotals totals_;
};

}  // namespace

Spec spec() {
  std::vector<Option> options = group_options();
  options.push_back({"port-state", true, "The state of every port; part of base-metrics"});
  return {.name = "switch",
          .help = "Ports of every switch on the fabric",
          .enabled = Default::on,
          .options = options,
          .catalogue = &catalogue,
          .make = [](const Settings& settings) { return std::make_unique<SwitchCollector>(settings); }};
}

}  // namespace ibx::collectors::of_switch
