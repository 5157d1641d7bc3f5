#include "infiniband_exporter/collectors/fabric_devices.h"

#include <algorithm>

namespace ibx::collectors {
namespace {

using metrics::TextWriter;

struct GroupNames {
  Option option;
  std::string_view status_suffix;
};

constexpr std::array<GroupNames, kGroups.size()> kGroupNames{{
    {{"base-metrics", true, "Traffic and error counters, rates and info series"}, ""},
    {{"rcv-err-details", false, "Receive errors by cause (PortRcvErrorDetails)"}, "-rcv-err"},
    {{"xmit-discard-details", false, "Transmit discards by cause (PortXmitDiscardDetails)"}, "-xmit-discard"},
    {{"vl-xmit-wait", false, "Transmit wait of each virtual lane (PortVLXmitWaitCounters)"}, "-vl-xmit-wait"},
    {{"fec", false, "Corrected and uncorrectable FEC blocks (PortExtendedSpeedsCounters)"}, "-fec"},
}};

const GroupNames& names_of(Group group) { return kGroupNames[static_cast<std::size_t>(group)]; }

std::string family_name(std::string_view kind, std::string_view rest) {
  return fmt::format("infiniband_{}_{}", kind, rest);
}

// A switch has a rate for each port; an HCA is one port.
const metrics::Family& rate_family(metrics::Catalogue& catalogue, NodeType type, std::string_view name,
                                   std::string help) {
  if (type == NodeType::hca) return catalogue.gauge(family_name("hca", name), {"guid"}, std::move(help));
  return catalogue.gauge(family_name("switch_port", name), {"guid", "port"}, std::move(help));
}

struct PortText {
  std::string number;
  std::string label;  // ,port="7"
};

const std::array<PortText, 256> kPortTexts = [] {
  std::array<PortText, 256> texts;
  for (std::size_t port = 0; port < texts.size(); ++port)
    texts[port] = {std::to_string(port), fmt::format(",port=\"{}\"", port)};
  return texts;
}();

// A router has ports as an adapter has, and is served as one.
bool is_of_kind(const Identity& device, NodeType type) { return device.is_switch() == (type == NodeType::sw); }

// The hot path: most of a scrape's bytes come from here.
void write_counter(const FabricReading& reading, NodeType type, CounterId id, std::uint64_t lowest,
                   TextWriter& writer) {
  const Counter& counter = kCounters[id];
  const std::string lane = counter.virtual_lane < 0 ? "" : fmt::format(",vl=\"{}\"", counter.virtual_lane);
  std::string labels;
  std::vector<TextWriter::Row> rows;
  for (DeviceIndex index = 0; index < reading.devices.size(); ++index) {
    if (!reading.devices[index] || !is_of_kind(reading.topology->devices[index], type)) continue;
    labels.assign("guid=\"").append(format_guid(reading.topology->devices[index].guid)).append("\"").append(lane);
    // Readings lie port by port, so each value is a cache miss. In a loop of their own, the misses overlap.
    rows.clear();
    for (const PortReading& port : reading.devices[index]->ports) {
      if (port.has(id) && port.values[id] >= lowest && (!port.state || has_link(*port.state)))
        rows.push_back({kPortTexts[port.number].label, {port.values[id], counter.scale}});
    }
    if (index + 1 < reading.devices.size() && reading.devices[index + 1]) {
      for (const PortReading& port : reading.devices[index + 1]->ports) {
        __builtin_prefetch(&port);
        __builtin_prefetch(port.values.address_of(id));
      }
    }
    writer.rendered_samples(labels, rows);
  }
}

// A device that vanished while its link stayed up has stopped answering, rather than gone away.
std::set<Guid> silent_peers(const Topology& topology, const Departures& departures) {
  std::set<Guid> guids;
  for (const LostLink& link : departures.links) {
    const Port* port = topology.find_port(link.guid, link.port);
    if (port != nullptr && port->peer_is_silent && !topology.find(link.peer.guid)) guids.insert(link.peer.guid);
  }
  return guids;
}

}  // namespace

StatusFamilies::StatusFamilies(metrics::Catalogue& catalogue, std::string_view kind)
    : duration(catalogue.gauge(family_name(kind, "collect_duration_seconds"), {"collector", "guid"},
                               "How long it took to read the device.")),
      error(catalogue.gauge(family_name(kind, "collect_error"), {"collector", "guid"},
                            "1 if reading the device gave an error.")),
      timeout(
          catalogue.gauge(family_name(kind, "collect_timeout"), {"collector", "guid"},
                          "1 if the device did not answer in time, or the scrape's deadline came before its turn.")) {}

void StatusFamilies::add(metrics::Batch& batch, std::string_view collector, std::string_view guid,
                         const GroupStatus& status) const {
  if (status.duration != Duration::zero()) batch.add(duration, {collector, guid}, to_seconds(status.duration));
  batch.add(error, {collector, guid}, status.error);
  batch.add(timeout, {collector, guid}, status.timeout);
}

DeviceFamilies::DeviceFamilies(metrics::Catalogue& catalogue, NodeType node_type)
    : type(node_type),
      kind(type == NodeType::sw ? "switch" : "hca"),
      status(catalogue, kind),
      info(catalogue.gauge(family_name(kind, "info"), {"guid", "lid", kind}, "The device's name and LID. Always 1.")),
      up(catalogue.gauge(family_name(kind, "up"), {"guid", kind},
                         "1 if the device answered; 0 if it did not, or has vanished from the fabric.")),
      uplink(
          catalogue.gauge(family_name(kind, "uplink_info"),
                          {"guid", "port", kind, "uplink", "uplink_guid", "uplink_lid", "uplink_port", "uplink_type"},
                          "What the port is cabled to. Always 1.")),
      rate(rate_family(catalogue, type, "rate_bytes_per_second", "The link's data rate.")),
      raw_rate(rate_family(catalogue, type, "raw_rate_bytes_per_second", "The link's signalling rate.")) {
  for (CounterId id = 0; id < counters.size(); ++id) {
    const Counter& counter = kCounters[id];
    std::vector<std::string_view> labels{"guid", "port"};
    if (counter.virtual_lane >= 0) labels.emplace_back("vl");
    std::string help(counter.help);
    if (counter.group != Group::base) help += fmt::format(" Needs {}.", names_of(counter.group).option.name);
    counters[id] =
        counter.virtual_lane > 0 ? counters[id - 1] : &catalogue.counter(family_name(kind, counter.name), labels, help);
  }
}

std::vector<Option> group_options() {
  std::vector<Option> options(kGroupNames.size());
  std::ranges::transform(kGroupNames, options.begin(), &GroupNames::option);
  return options;
}

DeviceCollector::DeviceCollector(const DeviceFamilies& families, const Settings& settings)
    : families_(families), label_(settings.label(families.kind)), is_lean_(settings.profile == Profile::lean) {
  for (const Group group : kGroups) {
    if (settings.has(fmt::format("{}.{}", families.kind, names_of(group).option.name))) groups_.add(group);
  }
}

void DeviceCollector::declare(state::Parts& needs) const {
  needs.fabric = true;
  (families_.type == NodeType::sw ? needs.agenda.switches : needs.agenda.hcas) = groups_;
}

Health DeviceCollector::collect(const Scrape& scrape, metrics::Batch& batch) {
  const FabricReading& reading = *scrape.fabric;
  if (!reading.topology_is_current()) return {.errors = 1, .reading_time = reading.duration};
  const SweepPrints prints = printer_.prints_of(reading, families_.type == NodeType::sw);
  if (has_base_metrics()) {
    add_devices(reading, batch);
    for (const PortFamily& ports : port_families()) stream_ports(scrape, ports, prints.links, batch);
  }
  add_counters(scrape, prints, batch);
  return add_statuses(reading, batch);
}

Health DeviceCollector::add_statuses(const FabricReading& reading, metrics::Batch& batch) const {
  Health health{.errors = reading.error ? 1U : 0U, .reading_time = reading.duration};
  const auto add = [&](Guid guid, const DeviceReading* result, GroupStatus fallback) {
    const std::string guid_text = format_guid(guid);
    GroupStatus worst;
    for (const Group group : kGroups) {
      if (group != Group::base && !groups_.has(group)) continue;
      const GroupStatus status = result != nullptr ? result->status(group) : fallback;
      if (!is_lean_ || status.error || status.timeout)
        families_.status.add(batch, label_ + std::string(names_of(group).status_suffix), guid_text, status);
      worst = {.error = worst.error || status.error, .timeout = worst.timeout || status.timeout};
    }
    health.errors += worst.error && !reading.error ? 1 : 0;
    health.timeouts += worst.timeout ? 1 : 0;
  };
  const Topology& topology = *reading.topology;
  const GroupStatus unread{.error = reading.error.has_value(), .timeout = !reading.error};
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    const Device& device = topology.devices[index];
    if (is_of_kind(device, families_.type) && reading.wants(device))
      add(device.guid, reading.devices[index].get(), unread);
  }
  const std::set<Guid> silent = silent_peers(topology, *reading.departures);
  for (const auto& [device, since] : reading.departures->devices) {
    if (is_of_kind(device, families_.type) && silent.contains(device.guid) && reading.shard.owns(device.guid)) {
      add(device.guid, nullptr, {.timeout = true});
    }
  }
  return health;
}

void DeviceCollector::add_devices(const FabricReading& reading, metrics::Batch& batch) const {
  const Topology& topology = *reading.topology;
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    const Device& device = topology.devices[index];
    if (!is_of_kind(device, families_.type) || !reading.shard.owns(device)) continue;
    const std::string guid = format_guid(device.guid);
    batch.add(families_.info, {guid, std::to_string(device.lid), device.name}, 1);
    const Contact contact = reading.contact_with(index);
    if (contact == Contact::answered || contact == Contact::silent) {
      batch.add(families_.up, {guid, device.name}, contact == Contact::answered);
    }
  }
  for (const auto& [device, since] : reading.departures->devices) {
    if (!is_of_kind(device, families_.type) || !reading.shard.owns(device.guid)) continue;
    batch.add(families_.up, {format_guid(device.guid), device.name}, 0);
  }
}

std::vector<DeviceCollector::PortFamily> DeviceCollector::port_families() const {
  const PortWriter uplink = [](const PortRow& row, TextWriter& writer) {
    if (!row.port.has_peer() || row.state == PortState::down) return;
    const Device& peer = row.topology.devices[row.port.peer];
    writer.sample({row.guid, row.number, row.device.name, peer.name, format_guid(peer.guid), std::to_string(peer.lid),
                   kPortTexts[row.port.peer_port].number, to_string(peer.type)},
                  1);
  };
  static constexpr auto kWriteRate = [](const PortRow& row, TextWriter& writer, auto rate_of) {
    if (row.device.is_switch()) {
      const auto rate = (row.port.rate.*rate_of)();
      if (rate && row.state != PortState::down) writer.sample({row.guid, row.number}, *rate);
      return;
    }
    if (&row.port != &row.device.ports.front()) return;
    double sum = 0;  // Of its planes.
    for (const Port& plane : row.device.ports) sum += (plane.rate.*rate_of)().value_or(0);
    if (sum > 0 && (row.state != PortState::down || row.device.ports.size() > 1)) writer.sample({row.guid}, sum);
  };
  const PortWriter rate = [](const PortRow& row, TextWriter& writer) {
    kWriteRate(row, writer, &LinkRate::bytes_per_second);
  };
  const PortWriter raw_rate = [](const PortRow& row, TextWriter& writer) {
    kWriteRate(row, writer, &LinkRate::raw_bytes_per_second);
  };
  std::vector<PortFamily> families{{families_.uplink, uplink}, {families_.rate, rate}};
  if (!is_lean_) families.push_back({families_.raw_rate, raw_rate});
  return families;
}

void DeviceCollector::add_counters(const Scrape& scrape, const SweepPrints& prints, metrics::Batch& batch) const {
  for (CounterId id = 0; id < kCounters.size(); ++id) {
    const bool is_whole = !is_lean_ || id == kTransmitData || id == kReceiveData || id == kTransmitWait;
    if (!groups_.has(kCounters[id].group) || (!is_whole && (kTrafficCounters & bit(id)) != 0)) continue;
    batch.stream(
        *families_.counters[id],
        [reading = scrape.fabric, type = families_.type, id, is_whole](TextWriter& writer) {
          write_counter(*reading, type, id, is_whole ? 0 : 1, writer);
        },
        prints.counters[id]);
  }
}

void DeviceCollector::stream_ports(const Scrape& scrape, PortFamily ports, metrics::Fingerprint print,
                                   metrics::Batch& batch) const {
  const auto generate = [reading = scrape.fabric, type = families_.type, write = ports.write](TextWriter& writer) {
    const Topology& topology = *reading->topology;
    for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
      const Device& device = topology.devices[index];
      if (!is_of_kind(device, type) || !reading->shard.owns(device)) continue;
      const std::string guid = format_guid(device.guid);
      for (const Port& port : device.ports) {
        write({topology, device, port, reading->state_of(index, port), guid, kPortTexts[port.number].number}, writer);
      }
    }
  };
  batch.stream(ports.family, generate, print);
}

}  // namespace ibx::collectors
