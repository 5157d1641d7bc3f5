#pragma once

#include "infiniband_exporter/mad/channel.h"

// What a whole discovery and an update both ask by directed routes, which need no forwarding tables.
namespace ibx::sources {

using Route = std::vector<std::uint8_t>;  // Exit ports, from the local port on.

// What is used of a NodeInfo.
struct NodeInfo {
  // None if it makes no sense. The far end chooses every field.
  static std::optional<NodeInfo> decode(const std::uint8_t* data);

  bool is_switch() const { return type == NodeType::sw; }
  // With all ports of a switch, or the one port of an adapter. None of them is read yet.
  Device new_device() const;

  Guid guid = 0;
  Guid node_guid = 0;
  Guid system_guid = 0;
  std::uint16_t model = 0;
  NodeType type = NodeType::hca;
  std::uint8_t port_count = 0;
  std::uint8_t port = 0;  // By which the SMP came in.
  bool may_run_fdr10 = false;
};

struct PortsRead {
  std::vector<std::uint8_t> unanswered;
  Lid sm_lid = 0;
};

// Reads the device's LID, and all of these ports but their peers. It gives up on a device that has fallen silent.
mad::Task<PortsRead> read_ports(mad::Channel& channel, const Route& route, Device& device,
                                std::vector<std::uint8_t> numbers, bool may_run_fdr10);

// False if it got no answer.
mad::Task<bool> read_description(mad::Channel& channel, const Route& route, Device& device);

// Gives the switches new routes, which pass as few of the `avoided` ones as they can.
void route_around(Topology& topology, const std::vector<bool>& avoided);

}  // namespace ibx::sources
