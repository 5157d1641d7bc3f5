#include "infiniband_exporter/state/store.h"

#include <unordered_map>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/adapters.h"
#include "infiniband_exporter/state/departures.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::state {
namespace {

std::string describe_silent_peers(const Topology& topology, const Departures& departures) {
  std::vector<std::string> places;
  for (const Device& device : topology.devices) {
    for (const Port& port : device.ports) {
      if (!port.peer_is_silent) continue;
      const LostLink* link = departures.find_link(device.guid, port.number);
      places.push_back(
          fmt::format("{} at {} port {}", link != nullptr ? link->peer.name : "a device", device.name, port.number));
    }
  }
  return join_some(places);
}

void log_discovery(const Topology& topology, log::Level level, Duration duration) {
  const auto count = [&](NodeType type) {
    return std::to_string(std::ranges::count(topology.devices, type, &Device::type));
  };
  const LocalPort& port = topology.local_port;
  log::write(level, "discovered the fabric",
             {{"switches", count(NodeType::sw)},
              {"hcas", count(NodeType::hca)},
              {"from", port.device.empty() ? "default" : fmt::format("{}:{}", port.device, port.number)},
              {"duration", format_duration(duration)}});
}

// A quiet window starts no earlier than `now`. A record that is recalled late must not end what newer readings have
// found. And a daemon watches for itself first, since after a reboot only the date tells how long it was away.
std::shared_ptr<const DeviceRecord> with_window_from(DeviceRecord record, Time now) {
  for (PortRecord& port : record.ports) {
    port.trend.since = now;
    port.trend.was_restarted = true;
  }
  return std::make_shared<const DeviceRecord>(std::move(record));
}

// What World::present_since becomes with a new topology.
std::vector<Time> times_of_arrival(const World& before, const Topology& topology, Time now) {
  std::vector<Time> times(topology.devices.size(), now);
  if (!before.topology || before.topology_is_remembered) return times;
  for (DeviceIndex index = 0; index < times.size(); ++index) {
    const Device& device = topology.devices[index];
    const auto earlier = before.topology->find(device.guid);
    if (!earlier) continue;
    const bool has_got_a_lid = is_unicast(device.lid) && !is_unicast(before.topology->devices[*earlier].lid);
    if (!has_got_a_lid) times[index] = before.present_since[*earlier];
  }
  return times;
}

bool has_error_counters(const PortReading& port) { return port.has(kLinkDowned); }

PortRecord& port_of(DeviceRecord& record, std::uint8_t number) {
  const auto place = std::ranges::lower_bound(record.ports, number, {}, &PortRecord::number);
  return place != record.ports.end() && place->number == number ? *place
                                                                : *record.ports.insert(place, {.number = number});
}

}  // namespace

Store::Store(const Watch& watch, const Clock& clock) : clock_(clock) {
  world_.watch = watch;
  world_.agenda = watch.parts.agenda;
  world_.has_past = watch.reads_again;
}

void Store::recall_fabric(const World& remembered, const std::set<Guid>& keeps_own) {
  world_.has_past |= remembered.topology != nullptr;
  world_.departures = std::make_shared<const Departures>(merged(*remembered.departures, *world_.departures));
  world_.physical.insert(remembered.physical.begin(), remembered.physical.end());
  const std::shared_ptr<const Topology> present = world_.topology;
  if (present) {
    // replace_topology() takes the first record that it finds of each device.
    std::ranges::copy(world_.devices, std::back_inserter(world_.departed));
    std::erase_if(world_.devices, [&](const auto& record) { return !record || !keeps_own.contains(record->guid); });
  }
  const auto as_baseline = [&](const auto& record) {
    return record && (present || world_.watch.is_daemon) ? with_window_from(*record, clock_.now()) : record;
  };
  std::ranges::transform(remembered.devices, std::back_inserter(world_.devices), as_baseline);
  std::ranges::transform(remembered.departed, std::inserter(world_.departed, world_.departed.begin()), as_baseline);
  world_.topology = remembered.topology;
  world_.topology_is_remembered = remembered.topology != nullptr;
  if (present) replace_topology(*present);
  apply_names();
}

void Store::recall_host(const World& remembered) {
  world_.host = remembered.host;
  names_have_changed_ = true;
}

void Store::take(std::shared_ptr<const Cluster> cluster) {
  names_have_changed_ = names_have_changed_ || !world_.cluster || world_.cluster->fingerprint != cluster->fingerprint;
  world_.cluster = std::move(cluster);
}

void Store::recall_cluster(const World& remembered) {
  if (world_.cluster && remembered.cluster)
    take(std::make_shared<const Cluster>(with_remembered(*world_.cluster, *remembered.cluster)));
}

void Store::forget_fabric() {
  world_.topology.reset();
  world_.topology_is_remembered = false;
  world_.has_past = world_.watch.reads_again;
  world_.departures = std::make_shared<const Departures>();
  world_.devices.clear();
  world_.departed.clear();
  world_.physical.clear();
  names_have_changed_ = true;
}

void Store::use(Files files) {
  files_ = std::move(files);
  apply_names();
}

void Store::use(const OperatorActions& actions) {
  typed_silences_.clear();
  for (const OperatorAction& action : actions) {
    if (action.kind == OperatorAction::Kind::silence) typed_silences_.push_back(action);
  }
  names_have_changed_ = true;
}

void Store::apply_names() {
  names_have_changed_ = true;
  if (!world_.topology) return;
  auto topology = std::make_shared<Topology>(*world_.topology);
  auto departures = std::make_shared<Departures>(*world_.departures);
  files_.names.apply(*topology);
  for (LostLink& link : departures->links) files_.names.apply(link.peer);
  for (VanishedDevice& device : departures->devices) files_.names.apply(device.identity);
  world_.topology = std::move(topology);
  world_.departures = std::move(departures);
}

void Store::take(Result<Topology> discovered, Duration took) {
  world_.discovery = {discovered ? std::nullopt : std::optional(discovered.error()), took, world_.discovery.count + 1};
  if (!discovered) return;
  files_.names.apply(*discovered);
  log_discovery(*discovered, world_.topology && !world_.topology_is_remembered ? log::Level::debug : log::Level::info,
                took);
  replace_topology(std::move(*discovered));
  silent_peers_.report(describe_silent_peers(*world_.topology, *world_.departures));
}

void Store::replace_topology(Topology topology) {
  static const Topology nothing;
  auto [departures, replacements] =
      compare_topologies(topology, world_.topology ? *world_.topology : nothing, *world_.departures);
  world_.departures = std::make_shared<const Departures>(std::move(departures));
  std::ranges::move(replacements, std::back_inserter(world_.transitions.replacements));

  std::unordered_map<Guid, std::shared_ptr<const DeviceRecord>> records;
  for (const auto* list : {&world_.devices, &world_.departed}) {
    for (const auto& record : *list) {
      if (record) records.emplace(record->guid, record);
    }
  }
  world_.present_since = times_of_arrival(world_, topology, clock_.now());
  world_.devices.assign(topology.devices.size(), nullptr);
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    if (auto node = records.extract(topology.devices[index].guid)) world_.devices[index] = std::move(node.mapped());
  }
  world_.departed.clear();
  for (const auto& [guid, record] : records) {
    // Its counters are kept, to compare with when it returns. That it answered once says nothing then.
    if (world_.departures->find_device(guid) == nullptr) continue;
    DeviceRecord kept{guid, record->ports, record->revision};
    for (PortRecord& port : kept.ports) kept.revision += std::exchange(port.was_down, true) ? 0 : 1;
    world_.departed.push_back(std::make_shared<const DeviceRecord>(std::move(kept)));
  }
  std::erase_if(world_.hardware, [&](const auto& entry) { return !topology.find(entry.first); });
  std::erase_if(world_.physical, [&](const auto& entry) {
    return !topology.find(entry.first) && world_.departures->find_device(entry.first) == nullptr;
  });
  world_.agenda = world_.watch.parts.agenda.fitted_to(topology);
  world_.topology = std::make_shared<const Topology>(std::move(topology));
  world_.topology_is_remembered = false;
  names_have_changed_ = true;
}

void Store::take(const FabricReading& reading) {
  if (!world_.swept_at || reading.time >= *world_.swept_at) {
    world_.swept_at = reading.time;
    if (reading.finished) world_.sweep_error = reading.error;
    if (reading.finished || reading.local) world_.local = reading.local;
  }
  if (reading.shows_change)
    world_.change_seen_at = std::max(world_.change_seen_at.value_or(reading.time), reading.time + reading.duration);
  const SubnetManagers& managers = reading.subnet_managers;
  if (managers.complete && (!world_.managers.complete || managers.time > world_.managers.time))
    world_.managers = managers;
  for (DeviceIndex index = 0; index < reading.devices.size(); ++index) {
    if (reading.devices[index])
      take(reading.topology->devices[index], *reading.devices[index], reading.topology_is_new);
  }
}

void Store::take(const Device& device, const DeviceReading& reading, bool topology_is_new) {
  const auto index = world_.topology->find(device.guid);  // A discovery may have ended during the sweep.
  if (!index) return;
  const std::shared_ptr<const DeviceRecord>& earlier = world_.devices[*index];
  if (earlier && earlier->asked_at && *earlier->asked_at >= reading.time) return;  // Scrapes that shared a sweep.
  // Reading the same dump again would show that nothing rises.
  if (earlier && world_.watch.dump && !world_.watch.reads_again) return;
  auto record =
      earlier ? std::make_shared<DeviceRecord>(*earlier) : std::make_shared<DeviceRecord>(DeviceRecord{device.guid});
  record->ports.reserve(reading.ports.size());
  record->unchanged_ports.reset();
  for (const PortReading& port : reading.earlier ? std::span(reading.earlier->ports) : std::span<const PortReading>())
    port_of(*record, port.number)
        .record(port, /*is_down=*/false, reading.time - reading.earlier->time.time_since_epoch(), world_.watch.window);
  for (const PortReading& port : reading.ports) {
    PortRecord& kept = port_of(*record, port.number);
    const bool is_down = port.state.value_or(device.find_port(port.number)->state) == PortState::down;
    const bool has_news = has_error_counters(port) && kept.record(port, is_down, reading.time, world_.watch.window);
    if (has_news) ++record->revision;
    const bool has_state = port.state.value_or(PortState::unknown) != PortState::unknown;
    if (has_state) {
      kept.state = *port.state;
      kept.state_at = reading.time;
    }
    // The link may have gone down since that discovery. A daemon can wait for the next, and one run cannot.
    kept.state_fits_counters = has_state || (topology_is_new && !world_.watch.is_daemon);
    record->unchanged_ports[port.number] = has_error_counters(port) && !has_news && kept.is_unchanged();
  }
  for (PortRecord& kept : record->ports) {  // The tools backend leaves out the ports that are down.
    if (reading.contact == Contact::answered && reading.groups.has(Group::base) &&
        reading.find_port(kept.number) == nullptr)
      kept.was_down = true;
  }
  if (!reading.groups.empty()) {
    const GroupStatus& status = reading.status(Group::base);
    record->asked_at = reading.time;
    record->contact = reading.contact;
    record->unanswered = reading.unanswered;
    record->failure = reading.failure;
    if (reading.tick) record->tick = reading.tick;
    record->withholds_counters = reading.contact == Contact::answered && (status.error || status.timeout) &&
                                 reading.failure.empty() && std::ranges::none_of(reading.ports, has_error_counters);
  }
  world_.devices[*index] = std::move(record);
}

void Store::take(const host::HostReading& reading) {
  if (world_.host->read_at && reading.time < *world_.host->read_at) return;
  const auto earlier = std::exchange(world_.host, std::make_shared<const HostRecord>(with_reading(
                                                      *world_.host, reading, world_.watch, world_.transitions)));
  names_have_changed_ |=
      !std::ranges::equal(earlier->adapters, world_.host->adapters, {}, &AdapterRecord::name, &AdapterRecord::name);
}

// A silence can name a cable by its serial number or its switch, and a new one of either raises the revision.
void Store::replace_host(HostRecord host) {
  names_have_changed_ |= host.revision != world_.host->revision;
  world_.host = std::make_shared<const HostRecord>(std::move(host));
}

void Store::take(std::vector<LocalCableReading> readings) {
  replace_host(with_cable_readings(*world_.host, std::move(readings)));
}

void Store::take(const Result<host::Neighbors>& heard) {
  replace_host(with_neighbors(*world_.host, heard, clock_.now()));
}

PhysicalRecord& Store::edit_physical(Guid guid) {
  const PhysicalRecord* earlier = world_.find_physical(guid);
  auto record = std::make_shared<PhysicalRecord>(earlier != nullptr ? *earlier : PhysicalRecord{guid});
  world_.physical[guid] = record;
  return *record;
}

void Store::take(Guid guid, SwitchHardware hardware) {
  using enum RegisterStatus::Outcome;
  if (!world_.topology->find(guid)) return;
  // The script always fails on a managed switch, which is no doubt.
  PhysicalRecord& record = edit_physical(guid);
  record.take_identity(hardware);
  RegisterStatus& status = record.statuses[static_cast<std::size_t>(RegisterSet::hardware)];
  const bool has_worked = status.outcome == read || status.outcome == silent;
  const RegisterStatus::Outcome failure = has_worked ? silent : ignored;
  status = {hardware.has_health() ? read : failure, hardware.time};
  world_.hardware[guid] = std::make_shared<const SwitchHardware>(std::move(hardware));
}

void Store::take(std::vector<RegisterReading> readings) {
  using enum RegisterStatus::Outcome;
  for (RegisterReading& reading : readings) {
    if (!world_.topology->find(reading.guid)) continue;
    if (const RegisterStatus& status = reading.status; reading.set == RegisterSet::hardware) {
      reading.hardware.status = {status.duration, status.outcome == wrong_device, status.outcome == silent};
      world_.hardware[reading.guid] = std::make_shared<const SwitchHardware>(reading.hardware);
      if (status.outcome == lacking || status.outcome == ignored) world_.hardware.erase(reading.guid);
    }
    PhysicalRecord& record = edit_physical(reading.guid);
    const Guid guid = reading.guid;
    const std::uint64_t revision = record.revision;
    const std::vector<std::uint8_t> recabled = record.take(std::move(reading));
    // A silence can name a cable by its serial number.
    names_have_changed_ |= record.revision != revision && !world_.silences->empty();
    for (const std::uint8_t number : recabled) forget_old_cable(guid, number);
  }
}

// The totals from before we watched were the old cable's. So was the light at the other end, which is read later.
void Store::forget_old_cable(Guid guid, std::uint8_t number) {
  const Port* port = world_.topology->find_port(guid, number);
  if (port == nullptr) return;
  if (const Guid peer = port->has_peer() ? world_.topology->devices[port->peer].guid : 0;
      world_.physical.contains(peer))
    edit_physical(peer).forget_light(port->peer_port);
  for (const auto& [index, end] :
       {std::pair(*world_.topology->find(guid), number), std::pair(port->peer, port->peer_port)}) {
    if (index == Port::kNoPeer || world_.find_port(index, end) == nullptr) continue;
    auto record = std::make_shared<DeviceRecord>(*world_.devices[index]);
    PortRecord& kept = port_of(*record, end);
    kept.downs_before_us = kept.errors_before_us = 0;
    ++record->revision;
    world_.devices[index] = std::move(record);
  }
}

void Store::take_down_reasons(const std::vector<RegisterReading>& readings) {
  for (const RegisterReading& reading : readings) edit_physical(reading.guid).take_down_reasons(reading.down_reasons);
}

void Store::look_up_files() {
  world_.cabling_plan = files_.plan;
  world_.plan_match.reset();
  if (files_.plan && world_.topology)
    world_.plan_match = std::make_shared<const PlanMatch>(match_plan(*files_.plan, *world_.topology));
  auto silences = std::make_shared<std::vector<ActiveSilence>>();
  const bool has_none = files_.silences.empty() && typed_silences_.empty();
  const formats::NameIndex names(has_none ? std::vector<formats::KnownDevice>() : known_devices(world_));
  // One name can stand for many devices. Past this number, further silences match nothing, which is reported.
  constexpr std::size_t kMostSilencedPlaces = 1'000'000;
  std::size_t count = 0;
  std::vector<formats::SilenceRule> rules = files_.silences;
  for (const OperatorAction& action : typed_silences_) {
    if (action.is_for(world_)) rules.push_back(action.rule);
  }
  for (const formats::SilenceRule& rule : rules) {
    ActiveSilence& silence = silences->emplace_back(ActiveSilence{rule, {}});
    if (count < kMostSilencedPlaces)
      silence.places = formats::Places::parse_some(rule.match, names).value_or(formats::Places());
    count += silence.places.size();
  }
  world_.silences = std::move(silences);
}

// Only a reading can show that something is still gone. So nothing expires while the fabric is not read, nor while a
// change that a sweep has seen is still to be looked at.
void Store::expire_departures() {
  if (!world_.fabric_is_current() || world_.change_seen_at > world_.topology->updated_at) return;
  const Time read_at = std::max(world_.topology->started_at, world_.swept_at.value_or(Time::min()));
  auto expiry = expire(*world_.departures, world_.watch.lifetimes, read_at);
  if (!expiry) return;
  std::erase_if(world_.departed, [&](const auto& record) { return expiry->kept.find_device(record->guid) == nullptr; });
  world_.departures = std::make_shared<const Departures>(std::move(expiry->kept));
  world_.transitions.expired = std::move(expiry->expired);
}

std::shared_ptr<const World> Store::publish() {
  if (std::exchange(names_have_changed_, false)) look_up_files();
  world_.time = clock_.now();
  world_.wall_time = clock_.wall(world_.time);
  expire_departures();
  auto world = std::make_shared<const World>(world_);
  world_.transitions = {};
  return world;
}

}  // namespace ibx::state
