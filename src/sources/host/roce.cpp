#include <bit>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/sources/host/device_reader.h"
#include "infiniband_exporter/sources/host/network.h"

namespace ibx::host {
namespace {

ByPriority read_switches(const Directory& directory) {
  ByPriority switches;
  for (unsigned priority = 0; priority < kPriorities; ++priority) {
    if (const auto value = directory.number(std::to_string(priority))) switches[priority] = *value != 0;
  }
  return switches;
}

}  // namespace

std::optional<RocePriority> infer_roce_priority(const Roce& roce, std::optional<unsigned> from_flag) {
  if (from_flag) return RocePriority{*from_flag, "flag"};
  // A ToS of 0 is what configfs shows until someone sets it.
  const std::uint64_t tos = roce.traffic_class.value_or(roce.default_tos.value_or(0));
  std::optional<unsigned> by_application;
  unsigned lossless = 0;
  for (const RoceLink& link : roce.links) {
    if (!link.dcb) continue;
    const auto mapped = link.dcb->dscp_priorities.find(static_cast<unsigned>(tos >> 2U));
    if (tos != 0 && mapped != link.dcb->dscp_priorities.end()) return RocePriority{mapped->second, "dscp"};
    if (!by_application) by_application = link.dcb->roce_priority;
    lossless |= link.dcb->pfc.value_or(0);
  }
  if (by_application) return RocePriority{*by_application, "app"};
  if (std::has_single_bit(lossless)) return RocePriority{static_cast<unsigned>(std::countr_zero(lossless)), "pfc"};
  return std::nullopt;
}

Roce DeviceReader::read_roce(const Directory& root, const Directory& device, const Port& port) {
  Roce roce;
  const std::string forced = device.text(fmt::format("tc/{}/traffic_class", port.number));
  for (std::string_view line : split_lines(forced)) {
    if (consume(line, "Global tclass=")) roce.traffic_class = parse_decimal(trim(line));
  }
  const Directory defaults = root / fmt::format("kernel/config/rdma_cm/{}/ports/{}", name_, port.number);
  roce.default_tos = defaults.number("default_roce_tos");
  if (const std::string mode = defaults.text("default_roce_mode"); !mode.empty()) {
    roce.default_mode = mode == "RoCE v2" ? GidType::roce_v2 : GidType::roce_v1;
  }
  const Directory net = root / "class/net";
  for (const Wire& wire : port.wires) roce.links.push_back(read_roce_link(net, wire.netdev));  // A bond has no DCB.
  roce.priority = infer_roce_priority(roce, options_.roce_priority);
  return roce;
}

RoceLink DeviceReader::read_roce_link(const Directory& net, const std::string& netdev) {
  RoceLink link{netdev};
  const Directory directory = net / netdev;
  if (!directory) return link;
  link.mtu = directory.number("mtu");
  link.ecn_notification = read_switches(directory / "ecn/roce_np/enable");
  link.ecn_reaction = read_switches(directory / "ecn/roce_rp/enable");
  link.dcb = gate_.pass(ReadGate::Key("dcb") / netdev, [&] { return kernel_->dcb(netdev); });
  if (const auto all =
          gate_.pass(ReadGate::Key("ethtool") / netdev, [&] { return kernel_->ethtool_statistics(netdev); })) {
    link.statistics = normalise_statistics(*all);
  }
  return link;
}

}  // namespace ibx::host
