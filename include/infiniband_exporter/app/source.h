#pragma once

#include <memory>
#include <span>

#include "infiniband_exporter/analysis/tracker.h"
#include "infiniband_exporter/app/inputs.h"
#include "infiniband_exporter/sources/counters/samples.h"
#include "infiniband_exporter/state/down_ports.h"

namespace ibx::app {

// Something that is read at a cadence of its own, apart from scrapes. The daemon gives each source a thread, and a
// command or runonce reads each once. To add one, write a file in src/app/sources/ and a line in source_list.cpp.
class Source {
 public:
  virtual ~Source() = default;

  // Takes one turn, and hands what it has read to the tracker. Returns the rest until the next. One call at a time.
  virtual Duration read(const Cancelled& cancelled) = 0;

  // The others can be called from any thread, also during read().

  // Gets the events of each update. It must not block, nor call the tracker.
  virtual void notice(const std::vector<Event>& /*events*/) {}
  // Called before the store takes a discovery or a sweep. What it returns is applied in that same update. So a
  // link_down event can include why these ports, which the store has yet to learn of, went down.
  virtual analysis::Tracker::Change accompany(const Topology& /*topology*/,
                                              const std::function<state::PortIds()>& /*ports*/) {
    return {};
  }
  // Adds raw replies for a bug report.
  virtual Result<> add_samples(const Topology& /*topology*/, std::vector<sources::RawReply>& /*replies*/) { return {}; }
};

// What a source is given. All of it outlives the source.
struct Wiring {
  const Config& config;
  const Seams& seams;
  analysis::Tracker& tracker;
  std::shared_ptr<mad::Service> service;  // Null without a fabric, and with the tools backend.
  // Reads counters or this host as a scrape does, but behind any scrape.
  std::function<void(const state::Parts&, const Cancelled&)> read_parts;

  std::shared_ptr<const state::World> world() const { return tracker.latest().world; }
};

// For a source that waits for something, such as the first discovery.
inline constexpr Duration kShortestRest = 200ms;

enum class SourceId : std::uint8_t { other, jobs };  // Only a source that a route asks for by itself needs one.

struct SourceSpec {
  std::unique_ptr<Source> (*make)(const Wiring&);  // Null if the flags do not ask for it.
  SourceId id = SourceId::other;
};

std::span<const SourceSpec> all_sources();

}  // namespace ibx::app
