#pragma once

#include "infiniband_exporter/model/place.h"

namespace ibx {

// By switch: the exit port for each LID, up to the table's top.
using ForwardingTables = std::map<Guid, std::vector<std::uint8_t>>;

// What a round over all forwarding tables has shown.
struct RouteReport {
  struct Fault {
    Place place{};
    std::string evidence{};
    std::vector<Guid> adapters{};  // To which the routes do not lead.
  };

  std::vector<Fault> dead_ends{};
  std::vector<Fault> credit_loops{};
  std::vector<Fault> uneven_uplinks{};
  std::string why_no_loops{};  // Set if credit loops cannot be judged.
  bool may_loop = false;  // The routes form a ring, and the manager does not report whether lanes make it harmless.
  std::vector<Place> unread{};  // Switches that did not report their tables.
  bool is_settled = true;       // Otherwise the tables or the links were changing, and no fault is listed.
  std::size_t tables = 0;
  Duration reading_took{};
  Duration analysis_took{};
  Time time{};
};

}  // namespace ibx
