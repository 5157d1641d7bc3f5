#pragma once

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/formats/name_map.h"
#include "infiniband_exporter/state/own_cables.h"
#include "infiniband_exporter/state/world.h"

namespace ibx::state {

// The files that an operator writes, and SIGHUP reads again.
struct Files {
  formats::NameMap names{};
  std::shared_ptr<const formats::CablingPlan> plan{};
  std::vector<formats::SilenceRule> silences{};
};

// The one place that knows about time: each device's last values and when they were read, how they have moved, and
// what has gone missing. A reading updates its own part and nothing else. Not thread-safe.
class Store {
 public:
  Store(const Watch& watch, const Clock& clock);

  // Adds what the state directory knows of a fabric, also after readings have come. The counters of the devices in
  // `keeps_own` are not compared with the remembered ones, since their link-downs have been reported already.
  void recall_fabric(const World& remembered, const std::set<Guid>& keeps_own);
  void recall_host(const World& remembered);
  // What was recalled is of another fabric. Call it before the first discovery is taken.
  void forget_fabric();
  void set_memory_trouble(std::optional<MemoryTrouble> trouble) { world_.memory_trouble = std::move(trouble); }

  void use(Files files);
  void use(const OperatorActions& actions);  // The silences among them.
  // Retires what had vanished at these places, and lets their links start afresh. False if it is too early to know
  // the places.
  bool forget(const OperatorAction& action);

  void take(Result<Topology> discovered, Duration took);
  void take(const FabricReading& reading);
  void take(const host::HostReading& reading);
  void take(Guid guid, SwitchHardware hardware);  // From ibswinfo.
  void take(std::vector<RegisterReading> readings);
  void take(std::vector<LocalCableReading> readings);
  void take(const Result<host::Neighbors>& heard);
  void take(std::shared_ptr<const Cluster> cluster);
  void recall_cluster(const World& remembered);
  void take(std::shared_ptr<const Inventory> inventory) { world_.inventory = std::move(inventory); }
  // For a reading that replaces the last of its type, and is not stored.
  template <class Reading>
  void put(Reading reading) {
    world_.readings[typeid(Reading)] = std::make_shared<const Reading>(std::move(reading));
  }
  void expect_source(std::string_view name, std::string_view subject) { world_.sources[name] = {subject}; }
  void report_source(std::string_view name, std::optional<Error> error) {
    world_.sources[name] = {world_.sources.at(name).subject, clock_.now(), std::move(error)};
  }
  void take_down_reasons(const std::vector<RegisterReading>& readings);

  // Forgets what is due, and returns the world as it is now.
  std::shared_ptr<const World> publish();

 private:
  PhysicalRecord& edit_physical(Guid guid);
  void start_afresh(Guid guid, unsigned port);
  void forget_old_cable(Guid guid, std::uint8_t number);
  void forget_on_fabric(const Transitions::Forgetting& forgetting);
  void forget_in_cluster(const formats::Places& places);
  void forget_on_host(const formats::Places& places);
  void replace_host(HostRecord host);
  void apply_names();
  void look_up_files();
  void expire_departures();
  void replace_topology(Topology topology);
  void take(const Device& device, const DeviceReading& reading, bool topology_is_new);

  const Clock& clock_;
  World world_;
  Files files_;
  OperatorActions typed_silences_;
  bool names_have_changed_ = false;
  log::Condition silent_peers_{"some links are up, but their far end ignores discovery", "all peers answer discovery"};
};

}  // namespace ibx::state
