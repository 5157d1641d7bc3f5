#include "infiniband_exporter/collectors/fabric_devices.h"

namespace ibx::collectors {
namespace {

metrics::Catalogue catalogue;
const DeviceFamilies kFamilies(catalogue, NodeType::sw);
const auto& kPortState = catalogue.gauge("infiniband_switch_port_state", {"guid", "port", "switch"},
                                         "1 if the port is Active, else 0, for every external port.");
const auto& kPeerSilent =
    catalogue.gauge("infiniband_switch_port_peer_silent", {"guid", "port", "switch"},
                    "1 for a port whose link is up and whose peer ignores discovery. Absent for all others.");

class SwitchCollector final : public DeviceCollector {
 public:
  explicit SwitchCollector(const Settings& settings)
      : DeviceCollector(kFamilies, settings), port_state_(settings.has("switch.port-state")) {}

  Health collect(const Scrape& scrape, metrics::Batch& batch) override {
    if (has_base_metrics() && scrape.fabric->topology_is_current()) {
      if (port_state_) stream_ports(scrape, kPortState, write_state, batch);
      stream_ports(scrape, kPeerSilent, write_silent_peer, batch);
    }
    return DeviceCollector::collect(scrape, batch);
  }

 private:
  static void write_state(const PortRow& row, metrics::TextWriter& writer) {
    if (row.state == PortState::unknown) return;
    writer.sample({row.guid, row.number, row.device.name}, row.state == PortState::active);
  }

  static void write_silent_peer(const PortRow& row, metrics::TextWriter& writer) {
    if (row.port.peer_is_silent && has_link(row.state)) writer.sample({row.guid, row.number, row.device.name}, 1);
  }

  bool port_state_;
};

}  // namespace

Spec switch_collector() {
  std::vector<Option> options = group_options();
  options.push_back({"port-state", true, "The state of every port; part of base-metrics"});
  return {.name = "switch",
          .help = "Ports of every switch on the fabric",
          .enabled = Default::on,
          .options = options,
          .catalogue = &catalogue,
          .make = [](const Settings& settings) { return std::make_unique<SwitchCollector>(settings); }};
}

}  // namespace ibx::collectors
