#include "infiniband_exporter/app/json_views.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "infiniband_exporter/diagnosis/checks.h"
#include "infiniband_exporter/fabric/tiers.h"

namespace ibx::app {
namespace {

using Json = nlohmann::ordered_json;
using fabric::DeviceIndex;
using fabric::format_guid;

std::string dump(const Json& json) { return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace); }

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

// Writes an array piece by piece: a large fabric's would take tens of megabytes as one tree.
class TopologyWriter {
 public:
  TopologyWriter(const Observation& observation, const metrics::Sink& sink)
      : observation_(observation), reading_(*observation.fabric), topology_(*reading_.topology), sink_(sink) {}

  bool write() {
    text_ =
        dump({{"age_seconds", to_seconds(observation_.age())},
              {"local_device", topology_.local_port.device},
              {"local_guid",
               topology_.local_device ? Json(format_guid(topology_.devices[*topology_.local_device].guid)) : Json()}});
    text_.pop_back();
    array("subnet_managers", &TopologyWriter::subnet_managers);
    array("devices", &TopologyWriter::devices);
    array("links", &TopologyWriter::links);
    return ok_ && sink_(text_ + "}\n");
  }

 private:
  void array(std::string_view name, void (TopologyWriter::*elements)()) {
    text_ += fmt::format(",\"{}\":[", name);
    separator_ = "";
    (this->*elements)();
    text_ += ']';
  }

  void add(const Json& element) {
    constexpr std::size_t kPiece = 65536;
    text_.append(std::exchange(separator_, ",")).append(dump(element));
    if (text_.size() < kPiece) return;
    ok_ = ok_ && sink_(text_);
    text_.clear();
  }

  void subnet_managers() {
    for (const fabric::SubnetManager& manager : reading_.subnet_managers.found) {
      const fabric::Device& device = topology_.devices[manager.device];
      add({{"guid", format_guid(device.guid)},
           {"name", device.name},
           {"lid", device.lid},
           {"state", to_string(manager.state)},
           {"priority", manager.priority}});
    }
  }

  void devices() {
    const auto tiers = fabric::find_tiers(topology_);
    const auto describe = [](const fabric::Identity& device) -> Json {
      return {{"guid", format_guid(device.guid)}, {"name", device.name}, {"type", to_string(device.type)}};
    };
    for (DeviceIndex index = 0; index < topology_.devices.size(); ++index) {
      const fabric::Device& device = topology_.devices[index];
      const fabric::Contact contact = reading_.contact_with(index);
      Json json = describe(device);
      json.update({{"state", contact == fabric::Contact::silent ? "silent" : "present"},
                   {"lid", device.lid},
                   {"ports", device.ports.empty() ? 0 : device.ports.back().number},
                   {"tier", or_null(tiers[index])}});
      add(json);
    }
    for (const fabric::VanishedDevice& device : topology_.vanished) {
      Json json = describe(device);
      json.update({{"state", "vanished"}, {"lid", nullptr}, {"ports", nullptr}, {"tier", nullptr}});
      if (device.forget_at > reading_.time) add(json);
    }
  }

  Json end(DeviceIndex index, std::uint8_t port) const {
    using diagnosis::PortTrend;
    Json json{{"guid", format_guid(topology_.devices[index].guid)}, {"port", port}};
    if (!observation_.history) return json;
    const PortTrend latest(*observation_.history, reading_, index, port, PortTrend::Span::latest);
    const PortTrend window(*observation_.history, reading_, index, port);
    if (const auto words = latest.rise(fabric::kTransmitData)) {
      json["sent_bytes_per_second"] =
          std::llround(words->per_second() * fabric::kCounters[fabric::kTransmitData].scale);
    }
    if (const auto ticks = latest.rise(fabric::kTransmitWait))
      json["wait_ticks_per_second"] = std::llround(ticks->per_second());
    diagnosis::Tally errors;
    for (const fabric::CounterId id : diagnosis::kPhysicalErrors) errors.add("", window.rise(id));
    if (errors.measured) json["recent_errors"] = errors.total.amount;
    return json;
  }

  void add_link(std::string_view state, fabric::LinkRate rate, Json ends) {
    add({{"state", state},
         {"rate", rate.known() ? Json(to_string(rate)) : Json()},
         {"bytes_per_second", or_null(rate.bytes_per_second())},
         {"ends", std::move(ends)}});
  }

  void links() {
    for (const auto& [near, far] : diagnosis::links_of(topology_)) {
      const auto state = std::min(reading_.state_of(near.index, *near.port), reading_.state_of(far.index, *far.port));
      add_link(to_string(state), has_link(state) ? near.port->rate : fabric::LinkRate{},
               Json::array({end(near.index, near.port->number), end(far.index, far.port->number)}));
    }
    for (DeviceIndex index = 0; index < topology_.devices.size(); ++index) {
      for (const fabric::Port& port : topology_.devices[index].ports) {
        if (!port.has_peer()) add_broken_link(index, port);
      }
    }
  }

  void add_broken_link(DeviceIndex index, const fabric::Port& port) {
    const fabric::Guid guid = topology_.devices[index].guid;
    const fabric::LostLink* lost = topology_.find_lost_link(guid, port.number);
    if (lost != nullptr && lost->forget_at <= reading_.time) lost = nullptr;
    if ((lost == nullptr && !port.peer_is_silent) || (lost != nullptr && topology_.is_filed_at_peer(*lost))) return;
    Json ends = Json::array({end(index, port.number)});
    if (lost != nullptr) ends.push_back({{"guid", format_guid(lost->peer.guid)}, {"port", lost->peer_port}});
    const fabric::PortState state = reading_.state_of(index, port);
    add_link(port.peer_is_silent && has_link(state) ? "silent" : to_string(state), port.rate, std::move(ends));
  }

  const Observation& observation_;
  const fabric::FabricReading& reading_;
  const fabric::Topology& topology_;
  const metrics::Sink& sink_;
  std::string text_;
  std::string_view separator_;
  bool ok_ = true;
};

Json priorities_where(const std::function<std::optional<bool>(unsigned)>& is_on) {
  Json priorities;
  for (unsigned priority = 0; priority < host::kPriorities; ++priority) {
    const auto on = is_on(priority);
    if (on && priorities.is_null()) priorities = Json::array();
    if (on == true) priorities.push_back(priority);
  }
  return priorities;
}

Json roce_json(const host::Roce& roce) {
  Json links = Json::array();
  for (const host::RoceLink& link : roce.links) {
    const auto pfc = link.dcb ? link.dcb->pfc : std::nullopt;
    links.push_back({{"netdev", link.netdev},
                     {"mtu", or_null(link.mtu)},
                     {"trust", link.dcb ? Json(link.dcb->dscp_priorities.empty() ? "pcp" : "dscp") : Json()},
                     {"pfc", priorities_where([&](unsigned at) {
                        return pfc ? std::optional((*pfc >> at & 1U) != 0) : std::nullopt;
                      })},
                     {"ecn_np", priorities_where([&](unsigned at) { return link.ecn_notification[at]; })},
                     {"ecn_rp", priorities_where([&](unsigned at) { return link.ecn_reaction[at]; })}});
  }
  return {{"priority", roce.priority ? Json(roce.priority->value) : Json()}, {"links", links}};
}

Json bond_json(const host::Bond& bond) {
  Json members = Json::array();
  for (const host::BondMember& member : bond.members) {
    members.push_back({{"netdev", member.netdev}, {"up", or_null(member.link_up)}, {"active", or_null(member.active)}});
  }
  return {{"name", bond.name},
          {"mode", bond.mode},
          {"bytes_per_second", or_null(bond.bytes_per_second())},
          {"members", members}};
}

Json device_json(const host::Device& device) {
  Json ports = Json::array();
  for (const host::Port& port : device.ports) {
    ports.push_back({{"port", port.number},
                     {"state_id", or_null(port.state)},
                     {"link_layer", port.link_layer},
                     {"bytes_per_second", or_null(port.bytes_per_second)},
                     {"netdev", port.netdev},
                     {"guid", port.guid ? format_guid(*port.guid) : ""},
                     {"lid", or_null(port.lid)},
                     {"mtu", port.mtu ? Json(port.mtu->active) : Json()},
                     {"bond", port.bond ? bond_json(*port.bond) : Json()},
                     {"roce", port.roce ? roce_json(*port.roce) : Json()}});
  }
  return {{"device", device.name},
          {"hca_type", device.hca_type},
          {"firmware", device.firmware},
          {"pcie_lanes", or_null(device.pcie.lanes)},
          {"pcie_transfers_per_second", or_null(device.pcie.transfers_per_second)},
          {"ports", ports}};
}

}  // namespace

std::string findings_json(const Observation& observation, const diagnosis::Report& report) {
  Json findings = Json::array();
  for (const diagnosis::Finding& finding : report.findings) {
    const diagnosis::Place& place = finding.place;
    findings.push_back({{"check", spec_of(finding.check).name},
                        {"severity", to_string(finding.severity)},
                        {"guid", place.guid},
                        {"port", or_null(place.port)},
                        {"name", place.name},
                        {"peer", place.peer},
                        {"device", place.device},
                        {"netdev", place.netdev},
                        {"summary", finding.summary()},
                        {"advice", spec_of(finding.check).advice}});
  }
  Json skipped = Json::array();
  for (const auto& [check, reason] : report.skipped)
    skipped.push_back({{"check", spec_of(check).name}, {"reason", reason}});
  return dump({{"findings", findings},
               {"skipped", skipped},
               {"conclusive", !observation.doubt(report)},
               {"age_seconds", to_seconds(observation.age())}}) +
         '\n';
}

bool write_topology_json(const Observation& observation, const metrics::Sink& sink) {
  if (observation.fabric && observation.fabric->topology_is_current()) return TopologyWriter(observation, sink).write();
  return sink(R"({"age_seconds":null,"local_device":"","local_guid":null,"subnet_managers":[],"devices":[],"links":[]})"
              "\n");
}

std::string host_json(const Observation& observation) {
  Json devices = Json::array();
  if (observation.host) {
    for (const auto& device : observation.host->devices) devices.push_back(device_json(*device));
  }
  return dump(Json::object({{"devices", devices}})) + '\n';
}

}  // namespace ibx::app
