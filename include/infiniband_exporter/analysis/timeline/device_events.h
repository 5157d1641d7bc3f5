#pragma once

#include "infiniband_exporter/model/event.h"
#include "infiniband_exporter/state/links.h"
#include "infiniband_exporter/state/memory.h"

namespace ibx::analysis {

// Its summary is the place, followed by `what`.
Event make_event(const state::World& world, std::string_view type, Place place, const std::string& what);

// The part of events_between() that is about hardware which came, went or was exchanged, and about the subnet manager.
class DeviceEvents {
 public:
  DeviceEvents(const state::World& before, const state::World& after, state::History& history,
               std::vector<Event>& events)
      : before_(before), after_(after), history_(history), events_(events) {}

  // These four are of the fabric.
  void add_device_events();
  void add_replacement_events();
  void add_master_event();
  void add_cable_events();

  // These two are of this host.
  void add_adapter_events();
  void add_own_cable_event(const state::OwnPort& own);

 private:
  void add(std::string_view type, Place place, const std::string& what) {
    events_.push_back(make_event(after_, type, std::move(place), what));
  }
  void add_cable_event(DeviceIndex index, const state::ModuleRecord& module, const std::string& was);

  const state::World& before_;
  const state::World& after_;
  state::History& history_;
  std::vector<Event>& events_;
};

}  // namespace ibx::analysis
