#include "infiniband_exporter/questions/cable.h"

#include "infiniband_exporter/state/names.h"

namespace ibx::app {
namespace {

std::optional<CableAnswer::Monitor> monitor_answer(const Monitor& monitor) {
  if (monitor.empty()) return std::nullopt;
  CableAnswer::Monitor answer{monitor.values()};
  if (monitor.has_limits()) answer = {monitor.values(), monitor.low(), monitor.high()};
  for (std::size_t lane = 0; lane < monitor.count; ++lane) {
    if (monitor.is_idle(lane)) answer.idle_lanes.push_back(lane);
  }
  return answer;
}

CableAnswer::End end_answer(const state::World& world, const state::Link& link, std::size_t side,
                            bool with_last_known) {
  const Place place = link.place_of_end(side);
  const state::LinkEnd& end = link.ends.at(side);
  CableAnswer::End answer{answers::End::of(place)};
  if (const state::ModuleRecord* module = module_at(link, side, with_last_known)) {
    answer = {.at = answer.at,
              .vendor = module->vendor,
              .part_number = module->part_number,
              .serial_number = module->serial_number,
              .celsius = monitor_answer(module->celsius),
              .volts = monitor_answer(module->volts),
              .receive_watts = monitor_answer(module->receive_watts),
              .transmit_watts = monitor_answer(module->transmit_watts),
              .bias_amperes = monitor_answer(module->bias_amperes),
              .days_to_limit = module->light.days_to_limit(world.time)};
  }
  if (place.is_local()) {
    // As a cabling plan names it.
    answer.at.name = state::local_adapter(place.is_member ? place.netdev : place.device, 0).identity.name;
    answer.device = place.device;
    answer.netdev = place.netdev;
  }
  if (end.registers != nullptr) answer.firmware = end.registers->firmware;
  const auto facts = world.inventory->find(place.guid);
  if (facts != world.inventory->end() && !facts->second.firmware.empty()) answer.firmware = facts->second.firmware;
  if (const state::PhyRecord* phy = end.phy();
      phy != nullptr && (phy->is_current || link.is_down() || with_last_known)) {
    answer.phy = {phy->raw_ber, phy->effective_ber, phy->symbol_ber, phy->highest_bin};
    if (phy->ethernet) answer.phy->fec = phy->ethernet->fec;
  }
  return answer;
}

}  // namespace

const state::ModuleRecord* module_at(const state::Link& link, std::size_t side, bool with_last_known) {
  const state::ModuleRecord* module = link.ends.at(side).module();
  return module != nullptr && (module->is_current || link.is_down() || with_last_known) ? module : nullptr;
}

const state::ModuleRecord* either_module(const state::Link& link, bool with_last_known) {
  const state::ModuleRecord* near = module_at(link, 0, with_last_known);
  return near != nullptr ? near : module_at(link, 1, with_last_known);
}

std::optional<double> CableAnswer::End::weakest_light() const {
  std::optional<double> weakest;
  for (std::size_t lane = 0; receive_watts && lane < receive_watts->values.size(); ++lane) {
    const double watts = receive_watts->values[lane];
    if (std::ranges::count(receive_watts->idle_lanes, lane) == 0) weakest = std::min(watts, weakest.value_or(watts));
  }
  return weakest;
}

CableAnswer CableAnswer::of(const state::World& world, const state::Link& link, bool with_last_known) {
  CableAnswer answer{
      .state = link.is_down() ? "down" : "up",
      .ends = {end_answer(world, link, 0, with_last_known), end_answer(world, link, 1, with_last_known)}};
  if (link.rate.known()) {
    answer.rate = to_string(link.rate);
  } else if (const state::OwnPort& own = link.own(); own && own.has_link()) {
    if (const auto speed = own.port->bytes_per_second_of(own.member_name())) answer.rate = host::format_rate(*speed);
  }
  if (const state::ModuleRecord* module = either_module(link, with_last_known)) {
    answer.type = to_string(module->type);
    answer.length_meters = module->meters;
  }
  return answer;
}

}  // namespace ibx::app
