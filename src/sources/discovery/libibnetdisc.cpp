#include "infiniband_exporter/sources/discovery/libibnetdisc.h"

#include <infiniband/ibnetdisc.h>

#include <algorithm>
#include <unordered_map>

#include "infiniband_exporter/mad/attributes.h"
#include "infiniband_exporter/mad/local_port.h"
#include "infiniband_exporter/mad/umad.h"
#include "infiniband_exporter/sources/discovery/key_files.h"
#include "infiniband_exporter/sources/discovery/port_choice.h"
#include "infiniband_exporter/sources/discovery/silent_peers.h"

namespace ibx::sources {
namespace {

using mad::decode_identity;
using mad::decode_management_port;
using mad::decode_port;
using mad::field;

// The library's default of 1 s would let one hung switch, probed from 40 ports, use up the whole time limit.
constexpr unsigned kSmpTimeoutMilliseconds = 250;
constexpr unsigned kSmpRetries = 3;

class Converter {
 public:
  Topology convert(const ibnd_fabric_t& fabric, const LocalPort& local_port) {
    topology_.local_port = local_port;
    for (const ibnd_node_t* node = fabric.nodes; node != nullptr; node = node->next) add_node(*node);
    for (const auto& [port, index] : device_of_) link(*port, topology_.devices[index]);
    const ibnd_node_t& start = *fabric.from_node;
    if (const auto local = device_of_.find(start.ports[fabric.from_portnum]); local != device_of_.end()) {
      topology_.local_device = local->second;
      topology_.sm_lid = static_cast<Lid>(field(local->first->info, IB_PORT_SMLID_F));
    }
    topology_.finish();
    return std::move(topology_);
  }

 private:
  void add_node(const ibnd_node_t& node) {
    const bool is_switch = node.type == IB_NODE_SWITCH;
    if (is_switch) add_device(node, node.ports[0]);
    const ibnd_port_t* previous = nullptr;
    for (int number = 1; number <= node.numports; ++number) {
      const ibnd_port_t* port = node.ports[number];
      if (port != nullptr && !is_switch) {
        const bool is_plane = previous != nullptr && previous->guid == port->guid;  // A further one of the same port.
        if (!is_plane) add_device(node, port);
        previous = port;
      }
      if (port == nullptr && !is_switch) continue;
      const ibnd_port_t* management = is_switch ? node.ports[0] : port;
      Port& added = topology_.devices.back().ports.emplace_back(Port{.number = static_cast<std::uint8_t>(number)});
      if (port == nullptr) continue;  // Its PortInfo was lost.
      device_of_[port] = last_device();
      if (management != nullptr) added = decode_port(added.number, port->info, management->info, port->ext_info);
    }
  }

  void add_device(const ibnd_node_t& node, const ibnd_port_t* management) {
    Device& device = topology_.devices.emplace_back(Device{decode_identity(node.info, node.nodedesc)});
    device.model = static_cast<std::uint16_t>(field(node.info, IB_NODE_DEVID_F));
    device.system_guid = mad::field64(node.info, IB_NODE_SYSTEM_GUID_F);
    if (management == nullptr) return;
    device.guid = management->guid;
    decode_management_port(management->info, device);
    device_of_[management] = last_device();
  }

  void link(const ibnd_port_t& source, Device& device) {
    Port* port = device.find_port(static_cast<std::uint8_t>(source.portnum));
    if (port == nullptr) return;
    if (const auto peer = device_of_.find(source.remoteport); peer != device_of_.end()) {
      port->peer = peer->second;
      port->peer_port = static_cast<std::uint8_t>(source.remoteport->portnum);
    } else {
      port->peer_is_silent = has_link(port->state);
    }
  }

  DeviceIndex last_device() const { return static_cast<DeviceIndex>(topology_.devices.size() - 1); }

  Topology topology_;
  std::unordered_map<const ibnd_port_t*, DeviceIndex> device_of_;
};

}  // namespace

Result<Topology> discover_with_libibnetdisc(const BackendOptions& options) {
  auto port = mad::choose_local_port(fabric_ports(options), options.device, options.port, mad::check_umad_access);
  if (!port) return fail(port.error());

  const auto keys = load_port_keys(options.m_key_path);
  if (!keys) return fail(keys.error());
  if (!keys->by_port.empty()) return fail("{}", kNeedsOneKey);

  ibnd_config_t config{};
  config.max_smps = mad::Limits::kMostSmps;
  config.timeout_ms = kSmpTimeoutMilliseconds;
  config.retries = kSmpRetries;
  config.flags = IBND_CONFIG_MLX_EPI;  // Tells FDR10 from QDR.
  config.mkey = keys->for_all;
  // Never destroyed: this process is about to exit.
  const ibnd_fabric_t* fabric = ibnd_discover_fabric(port->smp_device.data(), port->smp_number, nullptr, &config);
  if (fabric == nullptr || fabric->from_node == nullptr) {
    // The library fails alike when it cannot even send.
    if (const auto transport = mad::open_umad_transport(*port); !transport) return fail(transport.error());
    return fail("no answer to discovery on {} port {}; {}", port->device, port->number,
                options.m_key_path.empty() ? "does the fabric need --fabric.m-key-file?"
                                           : "is its M_Key the one in --fabric.m-key-file?");
  }
  Topology topology = Converter().convert(*fabric, *port);

  mad::Limits limits{.timeout = kSmpTimeoutMilliseconds * 1ms};
  if (!options.m_key_path.empty()) limits.keys = keyring_of(options.m_key_path);
  mad::Service service(mad::open_umad_transport, limits);
  find_merged_twins(topology, service);
  name_silent_peers(topology, service, [] { return false; });
  return topology;
}

}  // namespace ibx::sources
