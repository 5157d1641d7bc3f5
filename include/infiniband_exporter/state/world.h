#pragma once

#include <map>
#include <memory>
#include <typeindex>

#include "infiniband_exporter/formats/places.h"
#include "infiniband_exporter/formats/silences.h"
#include "infiniband_exporter/model/departures.h"
#include "infiniband_exporter/model/dump.h"
#include "infiniband_exporter/model/finding.h"
#include "infiniband_exporter/model/routes.h"
#include "infiniband_exporter/model/subject.h"
#include "infiniband_exporter/state/cluster.h"
#include "infiniband_exporter/state/departures.h"
#include "infiniband_exporter/state/operator_actions.h"
#include "infiniband_exporter/state/physical.h"
#include "infiniband_exporter/state/plan_match.h"
#include "infiniband_exporter/state/records.h"

namespace ibx::state {

// Which sources are read: by a whole process, or for one scrape.
struct Parts {
  bool fabric = false;
  SweepAgenda agenda{};
  bool host = false;

  bool empty() const { return !fabric && !host; }
};

// What a process is to watch.
struct Watch {
  Parts parts{};
  Shard shard{};
  Duration window = 5min;
  Lifetimes lifetimes{};
  bool reads_again = true;  // False in a process that takes one reading.
  RegisterAgenda register_sets{};
  bool runs_ibswinfo = false;  // It then stands in for the registers of hardware.
  bool reads_jobs = false;

  bool resumes = false;    // Its sweeps can confirm a topology from before a restart.
  bool is_daemon = false;  // Its flags say what the site wants checked. A command's hold only for that run.
  Duration repeat_window = 12h;
  std::optional<DumpInfo> dump{};  // Set if all that is known comes from one.
  bool reads_neighbors = false;
  Interests interests{};
  bool asks_for_fabric = false;  // A flag names the fabric. A host without access to one then has a doubt.
  // It looks at the daemon's directory, and so shows the daemon's findings on what it was not asked to read itself.
  bool shows_stored_findings = false;
  // How often the daemon reads these subjects.
  Duration adapters_interval = 1min;
  Duration partitions_interval = 15min;
  Duration routes_interval = 1h;

  // For a subject of the whole fabric, which only the first shard reads.
  bool reads_whole(Subject subject) const { return interests.reads(subject) && shard.reports_whole_fabric(); }
};

// Why the world may lack something that an earlier process saw.
struct MemoryTrouble {
  enum class Kind : std::uint8_t { unread, damaged, newer, unwritten };

  Kind kind = Kind::unread;
  std::string message{};

  bool operator==(const MemoryTrouble&) const = default;
};

// What happened in the latest update, and cannot be told from the world after it.
struct Transitions {
  struct Forgetting {
    formats::Places places;
    Time until;  // What has happened there since then is not forgotten.
  };
  std::vector<Replacement> replacements{};
  Departures expired{};
  std::vector<std::string> replaced_adapters{};  // These two are of this host, by name.
  std::vector<std::string> expired_adapters{};
  std::vector<Forgetting> forgotten{};
};

struct ActiveSilence {
  bool covers(const Finding& finding, WallTime now) const;

  formats::SilenceRule rule{};
  formats::Places places{};
};

struct HostRecord {
  const AdapterRecord* find_adapter(const std::string& name) const;
  const LocalCableRecord* find_cable(const Place& place) const;
  bool is_unread(const std::string& name) const;  // It is there, and its latest reading hung or came late.

  std::vector<AdapterRecord> adapters{};  // By name.
  std::uint64_t revision = 0;             // Rises when there is something to store.
  std::optional<Time> read_at{};
  std::vector<std::string> hanging{};
  std::vector<std::string> late{};
  std::vector<host::BareFunction> bare_functions{};
  std::optional<Error> kernel_log_error{};
  std::optional<Time> kernel_log_overflowed_at{};
};

// Of a source that a verdict on this host needs.
struct SourceStatus {
  std::string_view subject{};  // Such as "the neighbours".
  std::optional<Time> read_at{};
  std::optional<Error> error{};
};

class LinkTable;

// All that is known at one moment. The store makes one for each update, and it never changes.
struct World {
  Time time{};
  WallTime wall_time{};
  Watch watch{};
  std::optional<MemoryTrouble> memory_trouble{};
  Transitions transitions{};

  std::shared_ptr<const Topology> topology{};  // Null until a discovery has succeeded, now or before a restart.
  bool topology_is_remembered = false;         // From before a restart: good for comparing, not for judging.
  bool has_past = false;                       // The process, or its state directory, knows an earlier topology.
  std::shared_ptr<const Departures> departures = std::make_shared<const Departures>();
  DiscoveryStatus discovery{};
  SweepAgenda agenda{};  // The watch's, fitted to the topology.

  std::optional<Time> swept_at{};
  std::optional<Time> change_seen_at{};  // When a sweep last contradicted its topology.
  std::optional<Error> sweep_error{};
  std::optional<LocalPortReading> local{};
  std::vector<std::shared_ptr<const DeviceRecord>> devices{};   // By DeviceIndex; null if never read.
  std::vector<std::shared_ptr<const DeviceRecord>> departed{};  // Of vanished devices, for when they return.
  std::vector<Time> present_since{};  // By DeviceIndex: when this process found it, or found it again.
  SubnetManagers managers{};
  std::map<Guid, std::shared_ptr<const SwitchHardware>> hardware{};
  std::map<Guid, std::shared_ptr<const PhysicalRecord>> physical{};  // Of vanished devices too.

  std::shared_ptr<const Inventory> inventory = std::make_shared<const Inventory>();
  std::map<std::string_view, SourceStatus> sources{};
  std::map<std::type_index, std::shared_ptr<const void>> readings{};  // See reading().
  std::shared_ptr<const HostRecord> host = std::make_shared<const HostRecord>();

  std::shared_ptr<const Cluster> cluster{};  // Null without --cluster.url.

  // The operator's files, with their names looked up in this topology.
  std::shared_ptr<const formats::CablingPlan> cabling_plan{};
  std::shared_ptr<const PlanMatch> plan_match{};
  std::shared_ptr<const std::vector<ActiveSilence>> silences = std::make_shared<const std::vector<ActiveSilence>>();

  // The latest reading of this type that a source has given to Store::put. Null if there is none.
  template <class Reading>
  const Reading* reading() const {
    const auto found = readings.find(typeid(Reading));
    return found != readings.end() ? static_cast<const Reading*>(found->second.get()) : nullptr;
  }
  std::span<const Device> fabric_devices() const;  // Empty without a topology.
  std::span<const Member> members() const;         // Empty without a cluster.
  LinkTable links() const;                         // See links.h.

  const ActiveSilence* silence_of(const Finding& finding) const;
  // An operator's `forget` has reached this finding in the latest update.
  bool has_just_forgotten(const Finding& finding) const;
  // False while we are cut off from the fabric, when the topology says nothing about the present.
  bool fabric_is_current() const;

  // This host has no access to a fabric, remembers none, and no flag asks for one.
  bool has_no_fabric() const;
  std::string why_no_fabric() const;
  // This process asks the device for counters of some kind.
  bool asks(const Device& device) const;
  // This process asks the device for the counters that the checks need.
  bool follows(const Device& device) const;

  bool reads_registers(RegisterSet set, const Device& device) const;
  // They were read, and should have been read again long since.
  bool is_overdue(RegisterSet set, const RegisterStatus& status) const;

  const PhysicalRecord* find_physical(Guid guid) const;

  // These two take a port of the fabric or of this host, and ignore its peer.
  const PhysicalRecord* find_physical(const Place& end) const;
  const ModuleRecord* find_module(const Place& end) const;
  // A port of this host gets the switch port that it leads to, or last led to. Any other place stays as it is.
  Place with_neighbor(Place place) const;
  // Of the cable at a place: as this end or else its peer last reported it. Empty if unknown.
  std::string serial_number_at(const Place& place) const;

  // Why its link went down, if an end has reported since `moment`.
  std::string describe_down_reason(const Place& place, Time moment) const;

  // The port with the device that it leads to, or last led to.
  Place place_at(DeviceIndex device, const Port& port) const;
  const PortRecord* find_port(DeviceIndex device, std::uint8_t number) const;

  // The share of its link's rate that a port sends, as it or else its peer counts it.
  std::optional<double> load_of(DeviceIndex device, const Port& port) const;

  std::optional<double> tick_seconds_of(DeviceIndex device, const Port& port) const;
  // The share of time for which a port has lately waited to send.
  std::optional<double> wait_share_of(DeviceIndex device, const Port& port) const;
  // As the sweep or the discovery that came last saw it.
  PortState state_of(DeviceIndex device, const Port& port) const;
  bool is_down(const Edge& edge) const;
  bool is_down(DeviceIndex device, const Port& port) const;  // At this end, or at its peer.

  // The parts of which something has not been asked for since `moment`.
  Parts not_read_since(Time moment) const;

  // Of the oldest reading that the world rests on.
  std::optional<Time> oldest_reading() const;
};

}  // namespace ibx::state
