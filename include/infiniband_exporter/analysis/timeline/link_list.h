#pragma once

#include <deque>

#include "infiniband_exporter/analysis/timeline/record_source.h"
#include "infiniband_exporter/state/link_records.h"
#include "infiniband_exporter/state/links.h"

namespace ibx::analysis {

// One cable, with its records from every place where it has been.
struct LinkEntry {
  // A bond as a whole, and a virtual port, have records and no cable.
  bool has_cable() const { return link && (link->is_on_fabric() || link->own().cable != nullptr); }
  bool owns(const state::LinkRecord& record) const { return std::ranges::count(records, &record) > 0; }
  std::string_view state() const;  // "up", "down", "replaced", "gone", or empty if it is not known.

  state::LinkNote now{};                    // Its place and its numbers, and the values of the period.
  const state::World* world = nullptr;      // Null for one that only the records know.
  std::optional<state::Link> link{};        // None for those.
  const state::MemberPort* port = nullptr;  // In place of the link, for one that only a member knows.
  std::optional<double> days_to_limit{};
  std::vector<const state::LinkRecord*> records{};
  bool was_replaced = false;  // Its port has another cable now.
  bool is_counted = true;
  bool errors_are_stuck = false;  // Its errors are then the least that it has ever had.
  bool is_dim = false;            // A lane receives less light than its module's limit.
};

// Links with a higher weight come first. What is not known comes last.
struct LinkOrder {
  std::string_view name;
  double (*weight)(const LinkEntry&);
};

std::span<const LinkOrder> link_orders();  // The first is the usual one.

// What happened to one cable, and at its port.
struct LinkDetails {
  std::vector<state::LinkRecords::Period> periods{};
  // This cable at other ports, and other cables at this port.
  std::vector<std::pair<const state::LinkRecord*, state::LinkValues>> earlier{};
  std::string fault_follows{};  // "cable" or "port", if the records show which is at fault.
};

// All links that the worlds or the records know, with their values since some time. It points into `past`.
class LinkList {
 public:
  LinkList(const RecordSource& past, Time since, state::Database& database);

  // A cable that was replaced is listed only if its serial number is asked for.
  Result<std::vector<const LinkEntry*>> choose(const std::string& match, const LinkOrder& order) const;
  LinkDetails details_of(const LinkEntry& entry, state::Database& database) const;

 private:
  void add_fabric_links_of(const state::World& world);
  void add_own_links_of(const state::World& world);
  void add_members_links_of(const state::World& world);
  void join_records();
  bool is_listed(const LinkEntry& entry) const;
  std::vector<formats::KnownDevice> known_devices() const;

  const RecordSource& past_;
  const Time since_;
  std::deque<LinkEntry> entries_;
  std::map<Place::Key, LinkEntry*> at_port_;
  std::set<Guid> adapters_on_fabric_;
  std::vector<state::LinkRecord> records_;
};

}  // namespace ibx::analysis
