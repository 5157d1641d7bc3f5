#include "infiniband_exporter/analysis/layout/own_plan.h"

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::analysis {
namespace {

std::string without_domain(std::string_view name) {
  const bool is_address = name.find_first_not_of("0123456789.") == std::string_view::npos;
  return to_lower(is_address ? name : name.substr(0, name.find('.')));
}

std::string from_first_digit(std::string_view port) {
  const auto digit = port.find_first_of("0123456789");
  return to_lower(digit == std::string_view::npos ? port : port.substr(digit));
}

std::string without_digits(std::string_view port) {
  std::string rest = to_lower(port);
  std::erase_if(rest, is_digit);
  return rest;
}

bool is_named(const state::OwnPort& own, std::string_view adapter, std::string_view port) {
  const std::string name = to_lower(adapter.empty() ? port : adapter);
  const host::Wire* wire = own.port->wire_of(own.member_name());
  if (wire == nullptr || name == to_lower(wire->netdev)) return wire != nullptr;
  const auto number = adapter.empty() || port.empty() ? 1 : parse_decimal(port);
  return own.member == nullptr && name == to_lower(own.adapter->name) && number == own.record->number;
}

}  // namespace

std::optional<bool> PlannedNeighbor::is_met_by(const host::Neighbor& heard) const {
  if (without_domain(name) != without_domain(heard.name)) return false;
  if (port.empty() || from_first_digit(port) == from_first_digit(heard.port)) return true;
  if (!heard.local_description) return false;
  if (from_first_digit(port) == from_first_digit(*heard.local_description)) return true;
  // A description can be any text. It names another port only if it is written like the one in the plan.
  const bool is_index = std::ranges::all_of(heard.port, is_digit);
  const bool names_a_port = without_digits(*heard.local_description) == without_digits(port);
  return is_index && !(names_a_port && !heard.local_description->empty()) ? std::nullopt : std::optional(false);
}

std::vector<PlannedNeighbor> planned_neighbors(const state::World& world) {
  std::vector<PlannedNeighbor> planned;
  if (!world.cabling_plan || !world.watch.reads_neighbors) return planned;
  const formats::CablingPlan& plan = *world.cabling_plan;
  const std::string own_name = without_domain(state::own_host_name());
  const std::vector<state::Link> cables = state::own_cables(world);
  for (const formats::CablingPlan::Cable& row : plan.cables) {
    for (std::size_t side = 0; side < row.ends.size(); ++side) {
      std::string_view adapter = plan.devices[row.ends[side].device].name;
      if (without_domain(next_word(adapter)) != own_name) continue;
      const formats::CablingPlan::End& far = row.ends[1 - side];
      for (const state::Link& cable : cables) {
        if (cable.own().port != nullptr && is_named(cable.own(), trim(adapter), row.ends[side].port))
          planned.push_back({cable, plan.devices[far.device].name, far.port, row.label});
      }
    }
  }
  return planned;
}

}  // namespace ibx::analysis
