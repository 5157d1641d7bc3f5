#include "infiniband_exporter/sources/counters/samples.h"

#include <algorithm>
#include <set>

#include "infiniband_exporter/mad/attributes.h"

namespace ibx::sources {
namespace {

using Private = RawReply::Private;
constexpr std::size_t kLengthWithErrorCounters = 184;  // Of PortCountersExtended, where the device has those.

struct Sampled {
  std::string_view name;
  mad::MadClass mad_class;
  std::uint16_t attribute;
  std::size_t length;  // A device may leave anything in the rest of its reply, such as a name from an earlier one.
  bool is_of_port = true;
  std::vector<Private> private_parts{};
  std::vector<std::pair<std::size_t, std::size_t>> keys{};  // Offset and length.
};

std::vector<Sampled> sampled_attributes() {
  using enum mad::MadClass;
  using enum Private::Kind;
  return {{"NodeInfo", smp, IB_ATTR_NODE_INFO, 40, false, {{guid, 4}, {guid, 12}, {guid, 20}}},
          {"NodeDescription", smp, IB_ATTR_NODE_DESC, 64, false, {{text, 0, 64}}},
          {"SwitchInfo", smp, IB_ATTR_SWITCH_INFO, 20, false},
          {"PortInfo", smp, IB_ATTR_PORT_INFO, 64, false, {}, {{0, 8}}},
          {"PortInfo", smp, IB_ATTR_PORT_INFO, 64, true, {}, {{0, 8}}},
          {"PortInfoExtended", smp, IB_ATTR_PORT_INFO_EXT, 64},
          {"ClassPortInfo", perf, CLASS_PORT_INFO, 72, false, {{guid, 16}, {guid, 48}}, {{36, 4}, {68, 4}}},
          {"PortCounters", perf, IB_GSI_PORT_COUNTERS, 44},
          {"PortCountersExtended", perf, IB_GSI_PORT_COUNTERS_EXT, 72},
          {"PortRcvErrorDetails", perf, IB_GSI_PORT_RCV_ERROR_DETAILS, 16},
          {"PortXmitDiscardDetails", perf, IB_GSI_PORT_XMIT_DISCARD_DETAILS, 12},
          {"PortVLXmitWaitCounters", perf, IB_GSI_PORT_PORT_VL_XMIT_WAIT_COUNTERS, 36},
          {"PortExtendedSpeedsCounters", perf, IB_GSI_PORT_EXT_SPEEDS_COUNTERS, 140}};
}

mad::Task<> sample_device(mad::Channel& channel, const Topology& topology, DeviceIndex index,
                          std::vector<RawReply>& replies) {
  const Device& device = topology.devices[index];
  const std::uint8_t linked = std::ranges::find_if(device.ports, &Port::has_peer)->number;
  bool has_wide_errors = false;
  for (const Sampled& sampled : sampled_attributes()) {
    const std::uint8_t port = sampled.is_of_port ? linked : 0;
    const bool is_smp = sampled.mad_class == mad::MadClass::smp;
    const mad::Request request = is_smp ? mad::Request::smp_to(topology, device, sampled.attribute, port)
                                        : mad::Request::perf(sampled.attribute, device.lid, port);
    const mad::Reply reply = co_await channel.ask(request);
    RawReply& raw = replies.emplace_back(RawReply{index, std::string(sampled.name), port, reply.outcome});
    if (!reply.ok()) continue;
    if (!is_smp && sampled.attribute == CLASS_PORT_INFO)
      has_wide_errors = (mad::Capabilities::from_class_port_info(reply.data).wide & bit(kLinkDowned)) != 0;
    const bool is_longer = has_wide_errors && sampled.attribute == IB_GSI_PORT_COUNTERS_EXT;
    raw.bytes.assign(reply.data, reply.data + (is_longer ? kLengthWithErrorCounters : sampled.length));
    raw.bytes.resize(is_smp ? IB_SMP_DATA_SIZE : IB_PC_DATA_SZ);
    raw.private_parts = sampled.private_parts;
    for (const auto& [at, length] : sampled.keys) std::fill_n(raw.bytes.data() + at, length, 0);
  }
}

}  // namespace

std::vector<DeviceIndex> one_of_each_model(const Topology& topology) {
  std::set<std::pair<NodeType, std::uint16_t>> seen;
  std::vector<DeviceIndex> chosen;
  // A subnet manager's host comes last. ibsim hands it the requests that it does not know, and OpenSM dies of them.
  for (const bool takes_managers : {false, true}) {
    for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
      const Device& device = topology.devices[index];
      if (device.runs_subnet_manager == takes_managers && is_unicast(device.lid) &&
          std::ranges::any_of(device.ports, &Port::has_peer) && seen.emplace(device.type, device.model).second)
        chosen.push_back(index);
    }
  }
  return chosen;
}

Result<std::vector<RawReply>> sample_replies(mad::Service& service, const Topology& topology) {
  const std::vector<DeviceIndex> devices = one_of_each_model(topology);
  std::vector<RawReply> replies;
  const auto converse = [&](std::size_t index, mad::Channel& channel) {
    return sample_device(channel, topology, devices[index], replies);
  };
  return service.run({topology.local_port, devices.size(), converse}).map([&] { return std::move(replies); });
}

}  // namespace ibx::sources
