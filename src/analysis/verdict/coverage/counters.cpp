// The coverage of counters and rates. Every verdict on a fabric needs them, so their lack is a doubt whatever its
// cause.
#include "infiniband_exporter/analysis/verdict/coverage.h"

namespace ibx::analysis::coverage {
namespace {

bool has_fresh_counters(const state::World& world, const state::PortRecord* record) {
  if (record == nullptr || !record->has_counters() || is_stale(world, record->trend.read_at)) return false;
  if (!world.watch.dump) return true;
  // A dump can lack any row and any cell.
  const state::Trend& trend = record->trend;
  const bool has_rise = !world.watch.dump->has_rises || (trend.compared & state::kErrorSlots) != 0;
  return has_rise && (trend.present & state::kSymbolErrorSlot) != 0;
}

bool has_unread_port(const state::World& world, DeviceIndex index) {
  return std::ranges::any_of(world.topology->devices[index].ports, [&](const Port& port) {
    if (world.devices[index]->unchanged_ports[port.number] && !world.watch.dump) return false;
    const bool is_cable = !port.has_peer() || !world.topology->devices[port.peer].is_built_in;
    return is_cable && has_link(port.state) && has_link(world.state_of(index, port)) &&
           !has_fresh_counters(world, world.find_port(index, port.number));
  });
}

// Of a device that this process asks.
Coverage of_asked_device(const CheckContext& context, Subject subject, DeviceIndex index) {
  using enum DoubtCode;
  const state::World& world = context.world;
  const state::DeviceRecord* record = world.devices[index].get();
  const auto awaited = [&](DoubtCode code, const char* reason) {
    return coverage::not_read_yet(context, subject, index, world.watch.adapters_interval,
                                  Coverage::unread(code, reason));
  };
  if (!is_unicast(context.topology().devices[index].lid)) return awaited(no_lid, "without a LID");
  if (record == nullptr || !record->asked_at) return awaited(DoubtCode::not_read_yet, "not read yet");
  if (is_stale(world, *record->asked_at)) return Coverage::unread(stale, not_for_a_window(world));
  if (context.is_dead(index)) return Coverage::unread_as_reported();

  Coverage coverage{.failure = record->failure};
  if (record->unanswered == Unanswered::unrouted) {
    coverage.doubt = unrouted;
    coverage.reason = "alive, but not reached by the subnet manager's routes";
  } else if (record->is_silent()) {
    coverage.doubt = unanswered;
    coverage.reason = "silent, perhaps for a fault on the way";
  } else if (record->contact == Contact::wrong_device) {
    coverage.doubt = wrong_device;
    coverage.reason = "no longer confirmed at the known LID";
  } else if (record->contact != Contact::answered) {
    if (world.watch.dump) coverage.reason = "without counters in the dump";
  } else if (has_unread_port(world, index)) {
    coverage.doubt = read_in_part;
    coverage.reason = "read only in part";
  } else {
    return Coverage::of(Coverage::State::read);
  }
  return coverage;
}

Coverage of_counters(const CheckContext& context, Subject subject, DeviceIndex index) {
  const state::World& world = context.world;
  const Device& device = context.topology().devices[index];
  if (world.follows(device)) return of_asked_device(context, subject, index);
  if (world.watch.dump && !world.watch.dump->has_counters)
    return {Coverage::State::unsupported, DoubtCode::dump_incomplete, "the dump has no counters", /*is_general=*/true};
  if (device.repeats_guid) return Coverage::unread_as_reported();
  // An operator may spare the adapters, since each link still has its switch's end.
  const auto leads_to_switch = [&](const Port& port) {
    return port.has_peer() && context.topology().devices[port.peer].is_switch();
  };
  const bool is_needed = device.is_switch() || std::ranges::none_of(device.ports, leads_to_switch);
  if (is_needed && world.watch.shard.owns(device))
    return {Coverage::State::switched_off, DoubtCode::not_watched, "left out by the flags"};
  return Coverage::of(Coverage::State::switched_off);
}

}  // namespace

Coverage of_switch_counters(const CheckContext& context, const Item& item) {
  return of_counters(context, Subject::switch_counters, item.index);
}

Coverage of_adapter_counters(const CheckContext& context, const Item& item) {
  if (item.link == nullptr) return of_counters(context, Subject::adapter_counters, item.index);
  return Coverage::of(item.link->has_counters() ? Coverage::State::read : Coverage::State::unsupported);
}

Coverage of_link_rate(const CheckContext& context, const Item& item) {
  using enum Coverage::State;
  const state::Link& link = *item.link;
  if (!link.is_on_fabric()) {
    const state::OwnPort& own = link.own();
    const auto rate = own.member != nullptr ? own.port->bytes_per_second_of(*own.member) : own.port->bytes_per_second;
    return Coverage::of(rate ? read : unsupported);
  }
  if (!context.world.watch.shard.owns(link.near().guid())) return Coverage::of(switched_off);
  if (!link.rate.known()) return Coverage::unread(DoubtCode::read_in_part, "on a link whose rate is not known");
  return Coverage::of(context.audit->rates.undecided.contains({link.near().guid(), link.near().number}) ? unsupported
                                                                                                        : read);
}

}  // namespace ibx::analysis::coverage
