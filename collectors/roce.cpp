#include "infiniband_exporter/collectors/collector.h"

namespace ibx::collectors::of_roce {
namespace {

using host::Statistic;
using metrics::Batch;

metrics::Catalogue catalogue;

std::vector<std::string_view> link_labels(std::initializer_list<std::string_view> more) {
  std::vector<std::string_view> labels{"device", "netdev"};
  labels.insert(labels.end(), more);
  return labels;
}

const metrics::Family& gauge(std::string_view name, std::initializer_list<std::string_view> labels, std::string help) {
  return catalogue.gauge(fmt::format("infiniband_roce_{}", name), link_labels(labels), std::move(help));
}

const metrics::Family* counter(std::string_view name, std::initializer_list<std::string_view> labels,
                               std::string help) {
  return &catalogue.counter(fmt::format("infiniband_roce_{}_total", name), link_labels(labels), std::move(help));
}

// clang-format off
const auto& kPfc = gauge("pfc_enabled", {"priority"}, "1 if priority flow control is on.");
const auto& kTrust = gauge("trust_info", {"mode"}, "What sets a packet's priority: dscp or pcp. Always 1.");
const auto& kDscp = gauge("dscp_priority", {"dscp"}, "The priority that a DSCP value maps to.");
const auto& kEtsClass = gauge("ets_traffic_class", {"priority"}, "The traffic class that a priority maps to.");
const auto& kEtsShare = gauge("ets_bandwidth_ratio", {"traffic_class", "algorithm"},
    "A traffic class's share of the link; algorithm is strict, cbs, ets or vendor.");
const auto& kEcn = gauge("ecn_enabled", {"priority", "role"},
    "1 if ECN is on, as notification (np) or reaction (rp) point. Absent where the driver does not report it.");
const auto& kPriority = gauge("priority", {"source"}, "The priority that RoCE uses; source is flag, dscp, app or pfc.");
const auto& kMtu = gauge("netdev_mtu_bytes", {}, "The interface's MTU.");
const auto& kTrafficClass = catalogue.gauge("infiniband_roce_traffic_class", {"device", "port"}, "The traffic class forced on all RoCE traffic.");
const auto& kDefaultTos = catalogue.gauge("infiniband_roce_default_tos", {"device", "port"}, "The ToS of RDMA CM connections.");
const auto& kDefaultMode = catalogue.gauge("infiniband_roce_default_mode_info", {"device", "port", "mode"},
    "The GID type of RDMA CM connections: roce_v1 or roce_v2. Always 1.");

const std::map<Statistic, const metrics::Family*> kStatistics{
  {Statistic::pause_frames, counter("pause_frames", {"priority", "direction"}, "Pause frames received (rx) or sent (tx); priority is global for those that stop the whole link.")},
  {Statistic::pause_microseconds, counter("pause_seconds", {"priority", "direction"}, "Time that we were paused (rx), or paused the peer (tx).")},
  {Statistic::bytes, counter("bytes", {"priority", "direction"}, "Bytes on a priority.")},
  {Statistic::packets, counter("packets", {"priority", "direction"}, "Packets on a priority.")},
  {Statistic::discards, counter("discards", {"priority"}, "Packets received and dropped for lack of buffers.")},
  {Statistic::buffer_discards, counter("buffer_discards", {"priority"}, "Packets dropped for lack of this host's receive buffers.")},
  {Statistic::congestion_discards, counter("congestion_discards", {"priority"}, "Packets dropped because this host was congested.")},
  {Statistic::ecn_marks, counter("ecn_marked_packets", {"priority"}, "Packets that the adapter marked because this host was congested.")},
  {Statistic::pause_storm_warnings, counter("pause_storm_warnings", {}, "Times the adapter sent pauses for a long time.")},
  {Statistic::pause_storm_errors, counter("pause_storm_errors", {}, "Times it sent them for so long that it stopped pausing.")},
  {Statistic::crc_errors, counter("phy_crc_errors", {}, "Frames received with a bad checksum.")},
  {Statistic::symbol_errors, counter("phy_symbol_errors", {}, "Symbol errors that FEC did not repair.")},
  {Statistic::phy_discards, counter("phy_discards", {}, "Packets dropped at the physical port.")},
  {Statistic::link_downs, counter("phy_link_downs", {}, "Times the link went down.")},
  {Statistic::fec_corrected_bits, counter("fec_corrected_bits", {}, "Bits that FEC repaired.")},
  {Statistic::fec_corrected_blocks, counter("fec_corrected_blocks", {}, "Blocks that FEC repaired.")},
  {Statistic::fec_uncorrectable_blocks, counter("fec_uncorrectable_blocks", {}, "Blocks that FEC could not repair.")},
};
// clang-format on

std::string_view algorithm_name(std::uint8_t code) {
  constexpr std::array<std::string_view, 3> kNames{"strict", "cbs", "ets"};
  return code < kNames.size() ? kNames[code] : "vendor";
}

void add_dcb(std::string_view device, std::string_view netdev, const host::Dcb& dcb, Batch& batch) {
  batch.add(kTrust, {device, netdev, dcb.dscp_priorities.empty() ? "pcp" : "dscp"}, 1);
  for (const auto& [dscp, priority] : dcb.dscp_priorities)
    batch.add(kDscp, {device, netdev, std::to_string(dscp)}, priority);
  for (unsigned index = 0; index < host::kPriorities; ++index) {
    const std::string label = std::to_string(index);
    if (dcb.pfc) batch.add(kPfc, {device, netdev, label}, *dcb.pfc >> index & 1U);
    if (!dcb.ets) continue;
    batch.add(kEtsClass, {device, netdev, label}, dcb.ets->traffic_class[index]);
    batch.add(kEtsShare, {device, netdev, label, algorithm_name(dcb.ets->algorithm[index])},
              dcb.ets->percent[index] / 100.0);
  }
}

void add_link(std::string_view device, const host::RoceLink& link, Batch& batch) {
  batch.add(kMtu, {device, link.netdev}, link.mtu);
  if (link.dcb) add_dcb(device, link.netdev, *link.dcb, batch);
  for (unsigned priority = 0; priority < host::kPriorities; ++priority) {
    batch.add(kEcn, {device, link.netdev, std::to_string(priority), "np"}, link.ecn_notification[priority]);
    batch.add(kEcn, {device, link.netdev, std::to_string(priority), "rp"}, link.ecn_reaction[priority]);
  }
  for (const auto& [key, value] : link.statistics) {
    const metrics::Family& family = *kStatistics.at(key.statistic);
    const std::string priority = key.priority ? std::to_string(*key.priority) : "global";
    const std::array<std::string_view, 4> labels{device, link.netdev, priority, key.direction};
    const bool is_time = key.statistic == Statistic::pause_microseconds;
    batch.add(family, std::span(labels).first(family.labels.size()),
              is_time ? metrics::Value(static_cast<double>(value) / 1e6) : metrics::Value(value));
  }
}

void add_device(const host::Device& device, Batch& batch) {
  std::set<std::string_view> netdevs;  // Both ports of an adapter can be on one bond.
  for (const host::Port& port : device.ports) {
    if (!port.roce) continue;
    const host::Roce& roce = *port.roce;
    const std::string number = std::to_string(port.number);
    batch.add(kTrafficClass, {device.name, number}, roce.traffic_class);
    batch.add(kDefaultTos, {device.name, number}, roce.default_tos);
    if (roce.default_mode != host::GidType::unknown)
      batch.add(kDefaultMode, {device.name, number, to_string(roce.default_mode)}, 1);
    for (const host::RoceLink& link : roce.links) {
      if (!netdevs.insert(link.netdev).second) continue;
      add_link(device.name, link, batch);
      if (roce.priority) batch.add(kPriority, {device.name, link.netdev, roce.priority->source}, roce.priority->value);
    }
  }
}

class RoceCollector final : public Collector {
 public:
  void declare(state::Parts& needs) const override { needs.host = true; }

  Health collect(const Scrape& scrape, Batch& batch) override {
    for (const auto& device : scrape.host->devices) add_device(*device, batch);
    return {.timeouts = scrape.host->timeouts(), .reading_time = scrape.host->duration};
  }
};

}  // namespace

Spec spec() {
  return {.name = "roce",
          .help = "PFC, ECN, pause and PHY counters of RoCE ports",
          .about = About::this_host,
          .enabled = Default::unless_split,
          .catalogue = &catalogue,
          .make = [](const Settings& /*settings*/) { return std::make_unique<RoceCollector>(); }};
}

}  // namespace ibx::collectors::of_roce
