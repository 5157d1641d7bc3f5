#pragma once

#include <map>

#include "infiniband_exporter/model/finding.h"
#include "infiniband_exporter/state/world.h"

namespace ibx::state {

// The link-downs that one reading showed.
struct DownCount {
  std::uint64_t undiscounted() const { return count - discounted; }

  Time from{};  // They happened between these two.
  Time to{};
  std::uint64_t count = 0;
  std::uint64_t discounted = 0;  // By a reboot, a new cable or an operator.
  bool was_long = false;         // The link was seen to stay down for as long as in a reboot.

  bool operator==(const DownCount&) const = default;
};

// What the timeline must know of a link's past, so that each link-down makes one event.
struct LinkHistory {
  std::optional<Time> down_since{};
  LinkRate rate{};                     // Before it went down.
  bool awaits_count = false;           // It was seen down, and its link-down counter has yet to show that.
  std::uint64_t unreported_downs = 0;  // Counted, while nothing has said whether it is up again.
  Time unreported_since{};
  Time unreported_until{};
  std::map<Time, std::uint64_t> downs_by_hour{};  // Of the last day.
  std::vector<DownCount> drops{};                 // Of the window for repeats, oldest first.
  Guid peer = 0;                                  // At the time of those link-downs.

  bool operator==(const LinkHistory&) const = default;
};

struct History {
  std::map<Place::Key, LinkHistory> links{};
  std::optional<std::vector<Identity>> masters{};
  std::vector<std::string> applied_forgets{};  // By id.

  bool operator==(const History&) const = default;
};

// All that outlives a process, but for the events.
struct Memory {
  std::shared_ptr<const World> world = std::make_shared<const World>();
  std::shared_ptr<const std::vector<Finding>> findings = std::make_shared<const std::vector<Finding>>();
  std::shared_ptr<const History> history = std::make_shared<const History>();
  // The number of the latest LoadedMemory in it. The archive never writes a memory that lacks one.
  unsigned loaded = 0;
};

// What the archive has read.
struct LoadedMemory {
  Memory memory{};
  bool has_host = false;  // Otherwise an earlier one had this host, and this one has only a fabric.
};

}  // namespace ibx::state
