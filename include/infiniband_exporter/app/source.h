#pragma once

#include <memory>
#include <span>

#include "infiniband_exporter/analysis/tracker.h"
#include "infiniband_exporter/app/inputs.h"
#include "infiniband_exporter/sources/counters/samples.h"
#include "infiniband_exporter/state/down_ports.h"

namespace ibx::app {

// Something that is read at a cadence of its own, apart from scrapes. The daemon gives each source a thread, and a
// command or runonce reads each once. To add one, write a file in src/app/sources/ and a line in list.inc there.
class Source {
 public:
  virtual ~Source() = default;

  // Takes one turn, and hands what it has read to the tracker. Returns the rest until the next. One call at a time.
  virtual Duration read(const Cancelled& cancelled) = 0;

  // The others can be called from any thread, also during read().

  // Gets the events of each update. It must not block, nor call the tracker.
  virtual void notice(const std::vector<Event>& /*events*/) {}
  // The same for an operator's `forget`.
  virtual void notice_forget(const formats::Places& /*places*/) {}

  // Called before the store takes a discovery or a sweep. What it returns is applied in that same update. So a
  // link_down event can include why these ports, which the store has yet to learn of, went down.
  virtual analysis::Tracker::Change read_alongside(const Topology& /*topology*/,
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
  // Reads counters or this host as a scrape does, but behind any scrape. False if one has cut it short.
  std::function<bool(const state::Parts&, const Cancelled&)> read_parts;

  std::shared_ptr<const state::World> world() const { return tracker.latest().world; }
};

// For a source that waits for something, such as the first discovery.
inline constexpr Duration kShortestRest = 200ms;

struct SourceSpec {
  // A flag with a text as its value, which goes into Config::source_flags.
  struct Flag {
    std::string_view name;
    std::string_view type;
    std::string_view otherwise;
    std::string_view help;
  };

  std::string_view name;
  std::unique_ptr<Source> (*make)(const Wiring&);  // It returns null if the flags do not ask for the source.
  // Where it is set, it is the default of --collector.NAME.interval, whose value goes into Config::intervals.
  Duration interval{};
  std::string_view interval_help{};
  std::vector<Flag> flags{};
  // Such as "the neighbours". Where it is set, this host has a doubt until the source has given Store::report_source a
  // success, and after each failure.
  std::string_view needed_for_host{};
};

std::span<const SourceSpec> all_sources();

}  // namespace ibx::app
