#pragma once

#include "infiniband_exporter/analysis/verdict/verdict.h"

namespace ibx::analysis {

// The part of the cluster on which a scope depends. A fault there can hurt it, and a reading that is missing there is
// a doubt about it. It points into its arguments.
class Footprint {
 public:
  Footprint(const state::World& world, Reach& reach, const Scope& scope);

  // None if a fault at that place cannot hurt the scope.
  std::optional<Exposure> exposure_of(const Place& place) const;
  std::optional<Exposure> exposure_of(const Finding& finding) const;
  bool includes(const Device& device) const;
  // The members whose hosts are in the scope.
  std::set<const state::Member*> members() const;
  bool includes_this_host() const { return places_ != nullptr && places_->names_local_adapter(); }

  // What is wrong with the scope itself: parts of it have no link.
  void add_doubts(std::vector<Doubt>& doubts) const;

 private:
  void add_cable(DeviceIndex index, const Port& port, Exposure exposure);
  void add_doubt_about_hosts(std::vector<Doubt>& doubts) const;

  const state::World& world_;
  const Reach& reach_;
  const formats::Places* places_;
  Reach::Hosts hosts_;
  std::set<std::string_view> host_names_;
  std::map<Place::Key, Exposure> cables_;  // Both ends of each, and the devices at those ends.
  std::vector<Place> dark_ports_;
};

}  // namespace ibx::analysis
