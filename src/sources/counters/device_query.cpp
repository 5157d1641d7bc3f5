#include "infiniband_exporter/sources/counters/device_query.h"

#include <algorithm>
#include <bit>

#include "infiniband_exporter/mad/identity.h"
#include "infiniband_exporter/model/wait_tick.h"

namespace ibx::sources {
namespace {

using mad::Capabilities;
using mad::Layout;
using mad::Reply;
using mad::Request;
using mad::Task;
using Outcome = Reply::Outcome;

constexpr unsigned kMostFailuresInARow = 3;
constexpr unsigned kChancesUnderLoss = 4;
constexpr Duration kRefusalMemory = 1h;
constexpr Duration kIgnoredMemory = 10min;
constexpr unsigned kSweepsUntilIgnored = 2;
constexpr std::uint8_t kAllPorts = 0xff;

constexpr std::array<std::uint16_t, kGroups.size()> kAttributes{
    IB_GSI_PORT_COUNTERS, IB_GSI_PORT_RCV_ERROR_DETAILS, IB_GSI_PORT_XMIT_DISCARD_DETAILS,
    IB_GSI_PORT_PORT_VL_XMIT_WAIT_COUNTERS, IB_GSI_PORT_EXT_SPEEDS_COUNTERS};

CounterSet counters_in_use(Group group, const Port& port) {
  CounterSet set = counters_of(group);
  for (CounterId id = 0; id < kCounters.size() && port.data_lanes != 0; ++id) {
    if (kCounters[id].virtual_lane >= port.data_lanes) set &= ~bit(id);
  }
  return set;
}

// Requests for some of a device's ports, and where each one's answer goes.
struct Round {
  struct Target {
    PortReading* port;
    CounterSet counters;
    Layout layout;
  };

  void add(const Request& request, PortReading& port, CounterSet counters = 0, Layout layout = Layout::narrow) {
    requests.push_back(request);
    targets.push_back({&port, counters, layout});
  }

  std::vector<Request> requests;
  std::vector<Target> targets;
};

// How a round went.
struct Tally {
  unsigned answers = 0;
  unsigned unsupported = 0;
  unsigned refusals = 0;
  bool wide_is_unsupported = false;
  bool narrow_is_unsupported = false;
  bool timed_out = false;
};

using Decode = void (*)(const std::uint8_t* data, Round::Target& target);

void decode_target(const std::uint8_t* data, Round::Target& target) {
  mad::decode_counters(data, target.counters, target.layout, *target.port);
}

class DeviceQuery {
 public:
  DeviceQuery(mad::Channel& channel, const Topology& topology, const PollJob& job, const DeviceTraits& traits,
              Duration time_limit)
      : channel_(channel),
        topology_(topology),
        device_(topology.devices[job.device]),
        job_(job),
        deadline_(Steady::now() + time_limit),
        traits_(traits) {
    reading_.groups = job.groups;
    reading_.ports.reserve(device_.ports.size());
    for (const Port& port : device_.ports) {
      if (has_link(port.state) || job.watched_ports[port.number]) reading_.ports.push_back({.number = port.number});
    }
  }

  Task<Contact> read() {
    Time started = Steady::now();
    if (!job_.groups.empty() && !traits_.capabilities) co_await read_capabilities();
    for (const Group group : kGroups) {
      if (!job_.groups.has(group) || !traits_.capabilities) continue;
      if (group == Group::base) {
        co_await read_base_counters();
      } else {
        co_await read_optional_counters(group);
      }
      reading_.status(group).duration = Steady::now() - started;
      started = Steady::now();
      if (is_silent() || port_failed_) break;
    }
    if (port_failed_) co_return Contact::unknown;
    if (is_silent()) co_return Contact::silent;
    if (device_.is_switch()) co_await read_port_states();  // An HCA that answers has its link.
    const Contact contact = co_await confirm_identity();
    if (contact != Contact::answered || !has_lost_all_counters()) co_return contact;
    // The routes to it may have broken and been repaired meanwhile. It is blamed only if it fails between two answers.
    co_await read_base_counters();
    if (device_.is_switch()) co_await read_port_states();
    co_return co_await confirm_identity();
  }

  Task<> read_tick(ModelTicks& ticks) {
    const auto waits =
        std::ranges::find_if(reading_.ports, [](const PortReading& port) { return port.get(kTransmitWait) > 0U; });
    // ibsim hands this request to the programs on that host, and OpenSM dies of it. Any other device of the model will
    // do.
    const bool may_ask = !device_.runs_subnet_manager && !(device_.route && device_.route->empty());
    if (may_ask && waits != reading_.ports.end() && !known_tick_of(device_.model) &&
        ticks.try_emplace(device_.model).second) {
      const Reply reply = co_await channel_.ask(Request::perf(IB_GSI_PORT_SAMPLES_CONTROL, device_.lid, waits->number));
      if (reply.ok()) ticks[device_.model] = reply.data[2];
    }
    if (const auto found = ticks.find(device_.model); found != ticks.end()) reading_.tick = found->second;
  }

  DeviceReading& reading() { return reading_; }
  const DeviceTraits& traits() const { return traits_; }

 private:
  bool is_late() const { return Steady::now() >= deadline_; }
  bool is_silent() const { return !heard_ && reading_.status(Group::base).timeout; }
  bool has_lost_all_counters() const {
    return reading_.status(Group::base).timeout && traits_.capabilities && !is_late() &&
           std::ranges::none_of(reading_.ports, [](const PortReading& port) { return port.has(kLinkDowned); });
  }
  bool is_linked(const PortReading& port) const { return has_link(device_.find_port(port.number)->state); }

  // Bad luck alone must not make a device look dead, so what a whole reading hangs on is asked for again.
  bool may_ask_again(unsigned tries, bool is_vital) const {
    unsigned chances = is_vital && !job_.was_silent ? 2 : 1;
    if (channel_.fabric_loses_requests()) chances = kChancesUnderLoss;
    return tries < chances && !is_late();
  }

  Task<Reply> ask_with_retries(Request request) {
    for (unsigned tries = 1;; ++tries) {
      const Reply reply = co_await channel_.ask(request);
      port_failed_ = port_failed_ || reply.outcome == Outcome::not_sent;
      if (!reply.timed_out() || !may_ask_again(tries, /*is_vital=*/true)) co_return reply;
    }
  }

  Request smp(std::uint16_t attribute, std::uint8_t port) const {
    return Request::smp_to(topology_, device_, attribute, port);
  }

  // Stops early for a device that has never answered, that keeps failing, or whose time is up.
  Task<Tally> ask(Round& round, Decode decode) {
    Tally tally;
    unsigned failures_in_a_row = 0;
    std::size_t ended = 0;
    mad::Channel::OnReply on_reply = [&](std::size_t index, const Reply& reply) {
      const Request& request = round.requests[index];
      const bool unsupported = reply.outcome == Outcome::unsupported;
      if (reply.ok()) decode(reply.data, round.targets[index]);
      port_failed_ = port_failed_ || reply.outcome == Outcome::not_sent;
      heard_ = heard_ || (!reply.timed_out() && !request.is_smp());
      tally.answers += reply.ok() ? 1 : 0;
      tally.unsupported += unsupported ? 1 : 0;
      tally.refusals += reply.outcome == Outcome::refused ? 1 : 0;
      tally.wide_is_unsupported |= unsupported && request.attribute == IB_GSI_PORT_COUNTERS_EXT;
      tally.narrow_is_unsupported |= unsupported && request.attribute == IB_GSI_PORT_COUNTERS;
      tally.timed_out |= (++ended < round.requests.size() && is_late()) || reply.timed_out();
      failures_in_a_row = reply.timed_out() || (unsupported && tally.answers == 0) ? failures_in_a_row + 1 : 0;
      const bool never_answered = reply.timed_out() && !heard_ && !request.is_smp();
      return !never_answered && !port_failed_ && !tally.wide_is_unsupported &&
             failures_in_a_row < kMostFailuresInARow && !is_late();
    };
    co_await channel_.ask_each(round.requests, std::move(on_reply));
    co_return tally;
  }

  Task<> read_capabilities() {
    const Reply reply = co_await ask_with_retries(Request::perf(CLASS_PORT_INFO, device_.lid, 0));
    heard_ = !reply.timed_out();
    if (reply.ok()) traits_.capabilities = Capabilities::from_class_port_info(reply.data);
    if (reply.outcome == Outcome::unsupported) traits_.capabilities = Capabilities::from_masks(0, 0);
    reading_.status(Group::base) = {.error = heard_ && !traits_.capabilities, .timeout = !heard_};
  }

  // A watched port is asked too: it may be flapping, which only its counters can show.
  Round missing_base_counters() {
    const Capabilities& capabilities = *traits_.capabilities;
    Round round;
    round.requests.reserve(reading_.ports.size());
    round.targets.reserve(reading_.ports.size());
    for (PortReading& port : reading_.ports) {
      if ((capabilities.wide & ~port.present) != 0) {
        round.add(Request::perf(IB_GSI_PORT_COUNTERS_EXT, device_.lid, port.number), port, capabilities.wide,
                  Layout::wide);
      }
      if ((capabilities.narrow & ~port.present) != 0) {
        round.add(Request::perf(IB_GSI_PORT_COUNTERS, device_.lid, port.number), port, capabilities.narrow);
      }
    }
    return round;
  }

  Task<> read_base_counters() {
    co_await read_main_counters();
    const bool has_some =
        std::ranges::any_of(reading_.ports, [](const PortReading& port) { return port.present != 0; });
    if (has_some && traits_.capabilities->also_narrow != 0) co_await add_narrow_counters();
  }

  // Returns false if the device has no such attribute after all.
  Task<bool> read_narrow(std::vector<PortReading>& narrow, NarrowWatch::Ports wanted, PortReading* sums) {
    const CounterSet counters = traits_.capabilities->also_narrow;
    for (unsigned tries = 1;; ++tries) {
      Round round;
      if (sums != nullptr && sums->present == 0)
        round.add(Request::perf(IB_GSI_PORT_COUNTERS, device_.lid, kAllPorts), *sums, counters);
      for (PortReading& port : narrow) {
        if (wanted[port.number] && port.present == 0)
          round.add(Request::perf(IB_GSI_PORT_COUNTERS, device_.lid, port.number), port, counters);
      }
      const Tally tally = co_await ask(round, decode_target);
      if (!tally.timed_out || !may_ask_again(tries, !device_.is_switch()))
        co_return tally.answers > 0 || !tally.narrow_is_unsupported;
    }
  }

  // An adapter has one port, and is always asked for both kinds.
  Task<> add_narrow_counters() {
    std::vector<PortReading> narrow;
    narrow.reserve(reading_.ports.size());
    for (const PortReading& port : reading_.ports) narrow.push_back({.number = port.number});
    PortReading sums;
    const bool has_sums = device_.is_switch() && traits_.capabilities->sums_ports;
    NarrowWatch::Ports asked = has_sums ? traits_.narrow.distrusted() : ~NarrowWatch::Ports();
    bool is_supported = co_await read_narrow(narrow, asked, has_sums ? &sums : nullptr);
    if (has_sums) {
      asked |= traits_.narrow.choose(sums, reading_.ports, narrow);
      is_supported = co_await read_narrow(narrow, asked, nullptr);
      traits_.narrow.learn(sums, reading_.ports, narrow, asked);
    }
    if (!is_supported) traits_.capabilities->also_narrow = 0;
    for (std::size_t index = 0; is_supported && index < narrow.size(); ++index) {
      PortReading& port = reading_.ports[index];
      if (!asked[port.number]) continue;
      port.merge_narrow(narrow[index]);
      if (narrow[index].present != 0) continue;
      // The wide value alone may be less than the one that was served before.
      port.present &= ~kDoubleCounted;
      reading_.status(Group::base).timeout = true;
    }
  }

  Task<> read_main_counters() {
    for (unsigned tries = 1;; ++tries) {
      Round round = missing_base_counters();
      const Tally tally = co_await ask(round, decode_target);
      if (tally.wide_is_unsupported) {
        traits_.capabilities = traits_.capabilities->without_wide_counters();
        for (PortReading& port : reading_.ports) port.present = port.saturated = 0;
        continue;
      }
      reading_.status(Group::base) = {.error = tally.refusals + tally.unsupported > 0, .timeout = tally.timed_out};
      if (!tally.timed_out || !may_ask_again(tries, !heard_ || !device_.is_switch())) co_return;
    }
  }

  // Leaves out the ports without FEC, and gives the others the layout of their mode.
  Task<> choose_fec_layouts(Round& counters) {
    Round modes;
    for (const Round::Target& target : counters.targets)
      modes.add(smp(IB_ATTR_PORT_INFO_EXT, target.port->number), *target.port);
    const Decode decode = [](const std::uint8_t* data, Round::Target& target) {
      if (const auto layout = mad::decode_fec_layout(data)) target = {target.port, counters_of(Group::fec), *layout};
    };
    const Tally tally = co_await ask(modes, decode);
    reading_.status(Group::fec).timeout = tally.timed_out;
    Round chosen;
    for (std::size_t index = 0; index < modes.targets.size(); ++index) {
      const auto& [port, wanted, layout] = modes.targets[index];
      if (wanted != 0) chosen.add(counters.requests[index], *port, wanted, layout);
    }
    counters = std::move(chosen);
  }

  Task<> read_optional_counters(Group group) {
    const auto index = static_cast<std::size_t>(group);
    DeviceTraits::Refusal& refusal = traits_.refusals[index];
    GroupStatus& status = reading_.status(group);
    if (refusal.until > Steady::now()) co_return;
    if ((status.timeout = is_late())) co_return;
    Round round;
    for (PortReading& port : reading_.ports) {
      if (!is_linked(port)) continue;
      round.add(Request::perf(kAttributes[index], device_.lid, port.number), port,
                counters_in_use(group, *device_.find_port(port.number)));
    }
    if (group == Group::fec && traits_.capabilities->reed_solomon && device_.has_extended_port_info)
      co_await choose_fec_layouts(round);
    const Tally tally = co_await ask(round, decode_target);
    status.error = tally.refusals > 0;
    status.timeout = status.timeout || tally.timed_out;
    if (tally.answers > 0) {
      refusal.unanswered_sweeps = 0;
    } else if (tally.refusals + tally.unsupported > 0) {
      refusal.until = Steady::now() + kRefusalMemory;
    } else if (status.timeout && ++refusal.unanswered_sweeps >= kSweepsUntilIgnored) {
      refusal.until = Steady::now() + kIgnoredMemory;  // Some devices drop what they do not know.
    }
  }

  bool may_have_changed(const PortReading& port) const {
    if (job_.watched_ports[port.number]) return true;
    const auto before = last_seen(job_.previous, port.number).link_downs;
    if (!before || !port.has(kLinkDowned)) return false;
    return port.get(kLinkDowned) != before || (port.saturated & bit(kLinkDowned)) != 0;
  }

  Task<> read_port_states() {
    Round round;
    for (PortReading& port : reading_.ports) {
      if (!may_have_changed(port)) continue;
      port.state = PortState::unknown;
      round.add(smp(IB_ATTR_PORT_INFO, port.number), port);
    }
    const Decode decode = [](const std::uint8_t* data, Round::Target& target) {
      target.port->state = mad::decode_port_state(data);
    };
    co_await ask(round, decode);
  }

  Task<Contact> confirm_identity() {
    const auto ask = [this](Request request) { return ask_with_retries(request); };
    const Contact contact = co_await mad::confirm_lid(topology_, device_, ask);
    if (contact != Contact::silent || !heard_) co_return contact;
    // Counters came, so something at this LID is alive. Only a discovery can tell what.
    channel_.note_refusal(Request::smp_to(topology_, device_, IB_ATTR_NODE_INFO));
    co_return Contact::wrong_device;
  }

  mad::Channel& channel_;
  const Topology& topology_;
  const Device& device_;
  const PollJob& job_;
  const Time deadline_;
  DeviceTraits traits_;
  DeviceReading reading_;
  bool heard_ = false;        // It has answered a PerfMgt request.
  bool port_failed_ = false;  // Our own port could not send.
};

}  // namespace

Task<DeviceReading> read_device(mad::Channel& channel, const Topology& topology, const PollJob& job,
                                DeviceTraits& traits, ModelTicks& ticks, Duration time_limit) {
  const Time started = Steady::now();
  DeviceQuery query(channel, topology, job, traits, time_limit);
  DeviceReading& reading = query.reading();
  reading.contact = co_await query.read();
  if (reading.contact == Contact::answered) {
    traits = query.traits();
    co_await query.read_tick(ticks);
  } else {
    const bool silent = reading.contact == Contact::silent;
    reading.statuses.fill({.duration = Steady::now() - started, .error = !silent, .timeout = silent});
    reading.ports = {};
    traits.capabilities.reset();  // It may come back with other firmware.
  }
  co_return std::move(reading);
}

}  // namespace ibx::sources
