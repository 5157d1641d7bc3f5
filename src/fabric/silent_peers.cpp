#include "infiniband_exporter/fabric/silent_peers.h"

#include <algorithm>
#include <deque>

#include "infiniband_exporter/fabric/attributes.h"
#include "infiniband_exporter/fabric/question.h"

namespace ibx::fabric {
namespace {

class PeerProbe final : public Conversation {
 public:
  PeerProbe(Topology& topology, const Device& device, Port& port, std::vector<std::uint8_t> route)
      : topology_(topology), device_(device), port_(port), route_(std::move(route)) {
    route_.push_back(port.number);
  }

 private:
  void next_step() override {
    if (!std::exchange(started_, true)) ask(Request::directed(IB_ATTR_NODE_INFO, route_));
  }

  void on_reply(const Request& request, const Reply& reply) override {
    if (request.mad_class != MadClass::sa) {
      on_node_info(reply);
    } else if (reply.ok() && request.attribute == IB_SA_ATTR_LINKRECORD) {
      // FromLID, FromPort, ToPort, ToLID.
      peer_port_ = reply.data[3];
      const auto peer_lid = static_cast<Lid>(reply.data[4] << 8U | reply.data[5]);
      ask(Request::record(IB_SA_ATTR_NODERECORD, topology_.sm_lid, peer_lid));
    } else if (reply.ok()) {
      constexpr std::size_t kNodeInfoAt = 4;
      constexpr std::size_t kDescriptionAt = 44;
      const auto* description = reinterpret_cast<const char*>(reply.data + kDescriptionAt);
      topology_.lost_links.push_back(
          {device_.guid, port_.number, decode_identity(reply.data + kNodeInfoAt, description), peer_port_});
    }
  }

  void on_node_info(const Reply& reply) {
    if (reply.ok()) {
      port_.peer_is_silent = false;
      const Guid claimed = field64(reply.data, IB_NODE_PORT_GUID_F);
      const auto twin = topology_.find(claimed);
      const auto number = static_cast<std::uint8_t>(field(reply.data, IB_NODE_LOCAL_PORT_F));
      const Port* twin_port = twin ? topology_.devices[*twin].find_port(number) : nullptr;
      // Without a second cable on that port, the link merely came up during the discovery.
      if (twin_port != nullptr && twin_port->has_peer()) {
        topology_.guid_clashes.push_back({device_.guid, port_.number, claimed});
      }
    } else if (is_unicast(topology_.sm_lid) && is_unicast(device_.lid)) {
      ask(Request::record(IB_SA_ATTR_LINKRECORD, topology_.sm_lid, device_.lid, port_.number));
    }
  }

  Topology& topology_;
  const Device& device_;
  Port& port_;
  std::vector<std::uint8_t> route_;
  bool started_ = false;
  std::uint8_t peer_port_ = 0;
};

}  // namespace

void identify_silent_peers(Topology& topology, MadEngine& engine, Time deadline) {
  std::deque<PeerProbe> probes;
  for (Device& device : topology.devices) {
    for (Port& port : device.ports) {
      if (port.peer_is_silent && device.route) probes.emplace_back(topology, device, port, *device.route);
    }
  }
  std::vector<Conversation*> conversations;
  append_pointers(conversations, probes);
  // On an error the peers stay unnamed, which is all that is lost.
  std::ignore = engine.run(conversations, [&] { return Clock::now() >= deadline; });
  std::ranges::sort(topology.lost_links, {}, [](const LostLink& link) { return std::pair(link.guid, link.port); });
}

}  // namespace ibx::fabric
