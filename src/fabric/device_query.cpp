#include "infiniband_exporter/fabric/device_query.h"

#include <algorithm>
#include <bit>

namespace ibx::fabric {
namespace {

using Outcome = Reply::Outcome;

constexpr std::size_t kBaseCounterCount = std::popcount(counters_of(Group::base));
constexpr unsigned kMostTimeoutsInARow = 3;
constexpr Duration kRefusalMemory = 1h;
constexpr Duration kIgnoredMemory = 10min;
constexpr unsigned kSweepsUntilIgnored = 2;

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

}  // namespace

DeviceQuery::DeviceQuery(const Topology& topology, const PollJob& job, DeviceTraits& traits, Duration time_limit,
                         SweepSink& sink)
    : device_(topology.devices[job.device]),
      job_(job),
      directed_only_(topology.local_port.is_split()),
      remembered_traits_(traits),
      traits_(traits),
      time_limit_(time_limit),
      sink_(sink) {}

void DeviceQuery::next_step() {
  timeouts_in_a_row_ = 0;
  if (given_up_ || step_ == Step::identity) {
    finish();
    return;
  }
  switch (step_) {
    case Step::start:
      begin();
      break;
    case Step::capabilities:
      begin_next_group();
      break;
    case Step::fec_layouts:
      ask_counters();
      break;
    case Step::counters:
      after_counters();
      break;
    default:
      ask_identity();
  }
  if (!has_queued()) next_step();
}

void DeviceQuery::begin() {
  group_started_ = Clock::now();
  deadline_ = group_started_ + time_limit_;
  reading_.ports.reserve(device_.ports.size());
  for (const Port& port : device_.ports) {
    if (has_link(port.state) || job_.watched_ports[port.number]) reading_.ports.push_back({.number = port.number});
  }
  // Allocated now, a device's values lie side by side; as replies come, they would be strewn among other devices'.
  for (PortReading& port : reading_.ports) port.values.reserve(kBaseCounterCount);
  step_ = Step::capabilities;
  if (!traits_.capabilities && !job_.groups.empty()) ask(Request::perf(CLASS_PORT_INFO, device_.lid, 0));
}

void DeviceQuery::begin_next_group() {
  while (next_group_ < kGroups.size()) {
    group_ = kGroups[next_group_++];
    if (!job_.groups.has(group_) || !traits_.capabilities || refusal().until > Clock::now()) continue;
    if (Clock::now() >= deadline_) {
      status().timeout = true;
      continue;
    }
    group_answers_ = group_refusals_ = 0;
    step_ = Step::fec_layouts;
    if (group_ != Group::fec) return;
    for (const PortReading& port : reading_.ports) {
      if (!is_linked(port)) continue;
      if (traits_.capabilities->reed_solomon && device_.has_extended_port_info) {
        ask(smp(IB_ATTR_PORT_INFO_EXT, port.number));
      } else {
        fec_layouts_.emplace_back(port.number, Layout::narrow);
      }
    }
    return;
  }
  ask_port_states();
}

void DeviceQuery::ask_counters() {
  step_ = Step::counters;
  if (group_ == Group::fec) {
    for (const auto& [port, layout] : fec_layouts_)
      ask(Request::perf(IB_GSI_PORT_EXT_SPEEDS_COUNTERS, device_.lid, port));
    return;
  }
  const Capabilities capabilities = traits_.capabilities.value_or(Capabilities{});
  for (const PortReading& port : reading_.ports) {
    // A watched port may be flapping, which only its counters can show.
    if (!is_linked(port) && group_ != Group::base) continue;
    if (group_ == Group::base && capabilities.wide != 0) {
      ask(Request::perf(IB_GSI_PORT_COUNTERS_EXT, device_.lid, port.number));
    }
    if (group_ != Group::base || capabilities.narrow != 0) {
      ask(Request::perf(kAttributes[static_cast<std::size_t>(group_)], device_.lid, port.number));
    }
  }
}

void DeviceQuery::after_counters() {
  if (std::exchange(repeat_group_, false)) {
    ask_counters();
    return;
  }
  const Time now = Clock::now();
  status().duration = now - std::exchange(group_started_, now);
  if (group_ != Group::base && group_answers_ > 0) {
    refusal().unanswered_sweeps = 0;
  } else if (group_ != Group::base && group_refusals_ > 0) {
    refusal().until = now + kRefusalMemory;
  } else if (group_ != Group::base && status().timeout && ++refusal().unanswered_sweeps >= kSweepsUntilIgnored) {
    refusal().until = now + kIgnoredMemory;  // Some devices drop what they do not know.
  }
  begin_next_group();
}

bool DeviceQuery::is_linked(const PortReading& port) const { return has_link(device_.find_port(port.number)->state); }

bool DeviceQuery::may_have_changed(const PortReading& port) const {
  if (job_.watched_ports[port.number]) return true;
  const PortReading* before = job_.previous ? job_.previous->find_port(port.number) : nullptr;
  if (before == nullptr || !before->has(kLinkDowned) || !port.has(kLinkDowned)) return false;
  return port.get(kLinkDowned) != before->get(kLinkDowned) || (port.saturated & bit(kLinkDowned)) != 0;
}

void DeviceQuery::ask_port_states() {
  step_ = Step::port_states;
  if (!device_.is_switch()) return;  // An HCA that answers has its link.
  for (PortReading& port : reading_.ports) {
    if (!may_have_changed(port)) continue;
    port.state = PortState::unknown;
    ask(smp(IB_ATTR_PORT_INFO, port.number));
  }
}

void DeviceQuery::ask_identity() {
  step_ = Step::identity;
  second_chance_used_ = false;
  ask(smp(IB_ATTR_NODE_INFO, 0));
  // A directed route proves nothing about the LID, so that is asked for as well.
  if (directed_only_) ask(smp(IB_ATTR_PORT_INFO, device_.is_switch() ? 0 : device_.ports.front().number));
}

Request DeviceQuery::smp(std::uint16_t attribute, std::uint8_t port) const {
  if (directed_only_ && device_.route) return Request::directed(attribute, *device_.route, port);
  return Request::smp(attribute, device_.lid, port);
}

void DeviceQuery::on_reply(const Request& request, const Reply& reply) {
  if (reply.outcome == Outcome::timed_out) {
    on_timeout(request);
    return;
  }
  if (reply.outcome == Outcome::not_sent) {
    given_up_ = true;
    drop_queued();
    return;
  }
  timeouts_in_a_row_ = 0;
  heard_perf_ = heard_perf_ || request.mad_class == MadClass::perf;
  if (step_ == Step::capabilities) {
    if (reply.ok()) traits_.capabilities = Capabilities::from_class_port_info(reply.data);
    if (reply.outcome == Outcome::unsupported) traits_.capabilities = Capabilities::from_masks(0, 0);
    status().error = !traits_.capabilities;
  } else if (step_ == Step::counters) {
    on_counters(request, reply);
  } else if (step_ == Step::identity) {
    on_identity(request, reply);
  } else if (reply.ok() && step_ == Step::port_states) {
    reading_.find_port(request.port)->state = decode_port_state(reply.data);
  } else if (reply.ok()) {
    if (const auto layout = decode_fec_layout(reply.data)) fec_layouts_.emplace_back(request.port, *layout);
  }
}

void DeviceQuery::on_timeout(const Request& request) {
  const bool first_contact = !heard_perf_ && group_ == Group::base && request.mad_class == MadClass::perf;
  if (first_contact || step_ == Step::identity) {
    // The whole reading hangs on this one request, so bad luck alone must not lose it.
    if (!job_.was_silent && Clock::now() < deadline_ && !std::exchange(second_chance_used_, true)) {
      ask_first(request);
      return;
    }
    // If its counters came, it is our directed route that has broken, and not the device.
    reading_.contact = directed_only_ && heard_perf_ ? Contact::wrong_device : Contact::silent;
    given_up_ = true;
  } else if (step_ != Step::port_states) {
    status().timeout = true;
  }
  if (given_up_ || ++timeouts_in_a_row_ >= kMostTimeoutsInARow || Clock::now() >= deadline_) drop_queued();
}

void DeviceQuery::on_counters(const Request& request, const Reply& reply) {
  const Capabilities capabilities = traits_.capabilities.value_or(Capabilities{});
  const bool wide = request.attribute == IB_GSI_PORT_COUNTERS_EXT;
  PortReading& port = *reading_.find_port(request.port);
  if (reply.ok() && group_ == Group::base) {
    decode_counters(reply.data, wide ? capabilities.wide : capabilities.narrow, wide ? Layout::wide : Layout::narrow,
                    port);
  } else if (reply.ok()) {
    const auto fec = std::ranges::find(fec_layouts_, request.port, [](const auto& entry) { return entry.first; });
    const Layout layout = group_ == Group::fec ? fec->second : Layout::narrow;
    decode_counters(reply.data, counters_in_use(group_, *device_.find_port(request.port)), layout, port);
    ++group_answers_;
  } else if (reply.outcome == Outcome::unsupported && wide) {
    traits_.capabilities = capabilities.without_wide_counters();
    repeat_group_ = true;
    drop_queued();
  } else if (reply.outcome == Outcome::unsupported && group_ != Group::base) {
    if (++group_refusals_ >= kMostTimeoutsInARow && group_answers_ == 0) drop_queued();
  } else {
    status().error = true;
    ++group_refusals_;
  }
  if (has_queued() && Clock::now() >= deadline_) {
    status().timeout = true;
    drop_queued();
  }
}

void DeviceQuery::on_identity(const Request& request, const Reply& reply) {
  if (!reply.ok()) {
    given_up_ = true;
  } else if (request.attribute == IB_ATTR_NODE_INFO ? field64(reply.data, IB_NODE_PORT_GUID_F) != device_.guid
                                                    : field(reply.data, IB_PORT_LID_F) != device_.lid) {
    reading_.contact = Contact::wrong_device;
    given_up_ = true;
  }
}

void DeviceQuery::finish() {
  reading_.time = Clock::now();
  if (given_up_) {
    const bool silent = reading_.contact == Contact::silent;
    reading_.statuses.fill(
        {.duration = reading_.time - (deadline_ - time_limit_), .error = !silent, .timeout = silent});
    reading_.ports = {};
    remembered_traits_.capabilities.reset();  // It may come back with other firmware.
  } else {
    reading_.contact = Contact::answered;
    remembered_traits_ = traits_;
  }
  sink_.publish(job_.device, std::move(reading_));
}

}  // namespace ibx::fabric
