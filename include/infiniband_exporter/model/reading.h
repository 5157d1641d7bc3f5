#pragma once

#include <array>
#include <bit>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/model/counters.h"
#include "infiniband_exporter/model/departures.h"

namespace ibx {

class GroupSet {
 public:
  GroupSet() = default;
  GroupSet(std::initializer_list<Group> groups) {
    for (const Group group : groups) add(group);
  }

  void add(Group group) { bits_ |= 1U << static_cast<unsigned>(group); }
  bool has(Group group) const { return (bits_ >> static_cast<unsigned>(group) & 1U) != 0; }
  bool empty() const { return bits_ == 0; }
  bool covers(GroupSet other) const { return (other.bits_ & ~bits_) == 0; }

 private:
  unsigned bits_ = 0;
};

// What a sweep reads.
struct SweepAgenda {
  GroupSet switches{};
  GroupSet hcas{};
  bool subnet_managers = false;
  // The adapters are read for the diagnosis alone. Aggregation nodes have no cable, and are then left out.
  bool hcas_are_unexported = false;

  GroupSet groups_for(const Identity& device) const;
  // It adds the adapters to a sweep of the switches, and needs no newer topology than that had.
  bool is_supplement() const { return hcas_are_unexported && switches.empty() && !subnet_managers; }
  bool covers(const SweepAgenda& other) const;
  bool empty() const { return switches.empty() && hcas.empty() && !subnet_managers; }

  // Two hosts without a switch have only their adapters to report on their cable.
  SweepAgenda fitted_to(const Topology& topology) const;
};

// The share of a fabric that one process polls. A GUID's shard is the same on every machine and in every release.
struct Shard {
  unsigned number = 1;
  unsigned count = 1;

  static Result<Shard> parse(std::string_view text);  // "K/N"
  bool owns(Guid guid) const;
  bool reports_whole_fabric() const { return number == 1; }

  // This process exports the device's series.
  bool owns(const Device& device) const { return !device.repeats_guid && owns(device.guid); }
};

// By CounterId. The base counters need no allocation, which would take a tenth of a sweep's time.
class CounterValues {
 public:
  std::uint64_t operator[](CounterId id) const { return id < kBaseCount ? base_[id] : others_[id - kBaseCount]; }
  const void* address_of(CounterId id) const { return &base_[id < kBaseCount ? id : 0]; }  // For a prefetch.
  void set(CounterId id, std::uint64_t value) {
    if (id >= kBaseCount && id - kBaseCount >= others_.size()) others_.resize(id + 1 - kBaseCount);
    (id < kBaseCount ? base_[id] : others_[id - kBaseCount]) = value;
  }

 private:
  static constexpr std::size_t kBaseCount = std::popcount(counters_of(Group::base));

  std::array<std::uint64_t, kBaseCount> base_{};
  std::vector<std::uint64_t> others_;
};

struct PortReading {
  std::uint8_t number = 0;
  std::optional<PortState> state{};  // Set if the sweep asked for it; newer than the topology's.
  CounterSet present = 0;
  CounterSet saturated = 0;
  CounterValues values{};  // As on the wire.

  bool has(CounterId id) const { return (present & bit(id)) != 0; }
  std::optional<std::uint64_t> get(CounterId id) const { return has(id) ? std::optional(values[id]) : std::nullopt; }
  void set(CounterId id, std::uint64_t value, bool stuck) {
    values.set(id, value);
    present |= bit(id);
    if (stuck) saturated |= bit(id);
  }
  // Leaves out an error count that no port can reach. Real adapters have shown values just under 2^64.
  void set_wide(CounterId id, std::uint64_t value) {
    const bool is_garbage = (kTrafficCounters & bit(id)) == 0 && value >> 63U != 0;
    if (!is_garbage) set(id, value, /*stuck=*/false);
  }
  // Takes each narrow counter that is ahead of the wide one here.
  void merge_narrow(const PortReading& narrow);
};

struct GroupStatus {
  Duration duration{};
  bool error = false;
  bool timeout = false;
};

enum class Contact : std::uint8_t {
  unknown,  // We could not ask.
  answered,
  silent,
  wrong_device,  // Its LID now belongs to another device, or may.
};

// Why a device did not answer for its counters, as far as further requests by other ways could tell.
enum class Unanswered : std::uint8_t {
  unexplained,   // This backend, or this local port, has no means to tell.
  not_examined,  // The sweep ended before it could ask.
  own,           // It answers SMPs at its LID and still no PerfMgt, or it answers nothing while its neighbours do.
  unrouted,      // It answers by a directed route, and not at its LID.
  cut_off,       // Its neighbours do not answer either, or another device has its place.
  passing,       // It answers again, as when the routes to it changed during the sweep.
};

struct DeviceReading {
  Time time{};
  GroupSet groups{};  // What it was asked for. Empty if only for the state of some ports.
  Contact contact = Contact::unknown;
  Unanswered unanswered = Unanswered::unexplained;
  std::array<GroupStatus, kGroups.size()> statuses{};
  std::vector<PortReading> ports{};    // By number. Empty unless the device answered.
  std::string failure{};               // What a failing tool said.
  std::optional<std::uint8_t> tick{};  // The Tick of PortSamplesControl, if it was read.
  // Only in a dump, which has two readings. The earlier one's `time` is how long before this one it was taken.
  std::shared_ptr<const DeviceReading> earlier{};

  GroupStatus& status(Group group) { return statuses[static_cast<std::size_t>(group)]; }
  const GroupStatus& status(Group group) const { return statuses[static_cast<std::size_t>(group)]; }
  const PortReading* find_port(std::uint8_t number) const;
  PortReading* find_port(std::uint8_t number);
};

enum class SmState : std::uint8_t { inactive, discovering, standby, master };  // As in SMInfo.
std::string_view to_string(SmState state);

struct SubnetManager {
  Guid guid = 0;
  SmState state = SmState::inactive;
  std::uint8_t priority = 0;
  std::uint32_t activity = 0;
};

struct SubnetManagers {
  std::vector<SubnetManager> found;
  std::vector<Guid> silent;  // Ports that claim to run one, and do not answer.
  bool complete = false;     // Every candidate was asked.
  Time time{};

  std::vector<Guid> masters() const;
};

struct LocalPortReading {
  PortState state = PortState::unknown;
  Lid lid = 0;
  Lid sm_lid = 0;
};

// Of the latest discovery that ended.
struct DiscoveryStatus {
  std::optional<Error> error;
  Duration duration{};
  std::uint64_t count = 0;
};

// Where a sweep found the topology out of date, and how soon to look.
struct Changes {
  std::optional<Duration> whole_in{};  // Set if it takes a whole discovery.
  std::set<PortId> ports{};            // Port 0 is a switch that has fallen silent.
  Duration ports_in{};

  bool empty() const { return !whole_in && ports.empty(); }
};

// One sweep of a fabric, or as much of it as was done by a deadline.
struct FabricReading {
  std::shared_ptr<const Topology> topology;  // Null if no discovery has succeeded yet.
  std::shared_ptr<const Departures> departures = std::make_shared<const Departures>();  // From that topology.
  DiscoveryStatus discovery;
  bool topology_is_new = false;  // It was discovered for this sweep.
  SweepAgenda agenda;
  Shard shard;
  Time time{};
  Duration duration{};
  bool finished = false;       // Nothing cut it short.
  bool shows_change = false;   // It contradicts its topology.
  std::optional<Error> error;  // The sweep as a whole failed.
  std::optional<LocalPortReading> local;
  std::vector<std::shared_ptr<const DeviceReading>> devices;  // By DeviceIndex; null if not read.
  SubnetManagers subnet_managers;

  // The sweep was to read the device's counters.
  bool wants(const Device& device) const;

  // False once we are cut off from the fabric, when the topology says nothing about the present.
  bool topology_is_current() const;

  bool is_up() const;
  std::string describe_failed_devices() const;  // Empty if there is none.
  Contact contact_with(DeviceIndex device) const {
    return devices[device] ? devices[device]->contact : Contact::unknown;
  }
  PortState state_of(DeviceIndex device, const Port& port) const;
  const PortReading* find_port(DeviceIndex device, std::uint8_t number) const;
};

}  // namespace ibx
