#include "infiniband_exporter/state/planned_ends.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/planes.h"

namespace ibx::state {
namespace {

using formats::CablingPlan;

std::string_view without_port_word(std::string_view lower) {
  consume(lower, "ib");
  lower = trim(lower);
  if (!consume(lower, "port") && !consume(lower, "sw")) consume(lower, "p");
  return lower.substr(std::min(lower.find_first_not_of(" _-#:"), lower.size()));
}

Candidates candidates_of(const formats::NameIndex::Matches& matches, const formats::NameIndex& names) {
  Candidates candidates;
  for (const formats::KnownDevice* match : matches) candidates.push_back(names.position_of(match));
  return candidates;
}

// A switch that was replaced, or has a name that many have, is known by where its neighbours' cables lead.
void match_by_place(const CablingPlan& plan, const Topology& topology, std::vector<Candidates>& matches,
                    std::vector<bool>& is_taken) {
  std::vector<std::vector<const CablingPlan::End*>> far_ends(plan.devices.size());
  for (const CablingPlan::Cable& cable : plan.cables) {
    for (const std::size_t end : {0, 1}) far_ends[cable.ends[end].device].push_back(&cable.ends[1 - end]);
  }
  std::vector<std::uint32_t> queue(matches.size());
  std::iota(queue.begin(), queue.end(), 0U);
  for (std::size_t next = 0; next < queue.size(); ++next) {  // NOLINT(modernize-loop-convert): the queue grows.
    const std::uint32_t planned = queue[next];
    Candidates& own = matches[planned];
    if (own.size() == 1 || (!own.empty() && !plan.is_dump && !topology.devices[own.front()].is_switch())) continue;
    std::map<DeviceIndex, std::size_t> votes;
    std::size_t cast = 0;
    for (const CablingPlan::End* far : far_ends[planned]) {
      if (matches[far->device].size() != 1) continue;
      const Device& neighbour = topology.devices[matches[far->device].front()];
      const Port* port = neighbour.is_switch()
                             ? neighbour.find_port(switch_port_number(far->port, neighbour).value_or(0))
                             : &neighbour.ports.front();
      if (port == nullptr || !port->has_peer()) continue;
      ++cast;
      if (!is_taken[port->peer]) ++votes[port->peer];
    }
    for (const auto& [found, count] : votes) {
      const bool has_name = std::ranges::binary_search(own, found);
      if (count * 2 <= cast || !(has_name || (topology.devices[found].is_switch() && count >= 2))) continue;
      own = {found};
      is_taken[found] = true;
      for (const CablingPlan::End* far : far_ends[planned]) queue.push_back(far->device);
    }
  }
}

}  // namespace

std::optional<std::uint8_t> plain_port_number(std::string_view text) {
  const std::string lower = to_lower(text);
  std::string_view digits = without_port_word(lower);
  if (digits.ends_with(".0") || digits.ends_with(",0")) digits.remove_suffix(2);  // As a spreadsheet's number.
  const std::uint64_t number = parse_decimal(digits).value_or(0);
  return number >= 1 && number <= 254 ? std::optional<std::uint8_t>(number) : std::nullopt;
}

Result<std::uint8_t> switch_port_number(std::string_view text, const Device& device) {
  auto number = plain_port_number(text);
  const std::string lower = to_lower(text);
  auto parts = split(without_port_word(lower), lower.find('/') != std::string::npos ? '/' : 'p');
  if (!number && parts.size() >= 2 && parts.size() <= 3 &&
      std::ranges::all_of(parts, [](std::string_view part) { return parse_decimal(part).has_value(); })) {
    if (parts.size() == 3 && parts.front() == "1") parts.erase(parts.begin());
    // The labels of split ports follow a rule that was never seen on hardware, which is too little to judge cables by.
    if (device.panel == Panel::twin_cages && parts.size() == 2)
      number = device.port_labelled(fmt::format("{}/{}", *parse_decimal(parts.front()), *parse_decimal(parts.back())));
    if (!number || device.find_port(*number) == nullptr)
      return fail(
          "\"{}\" is a cage's label, which is certain only on a Quantum-2 whose cages are not split further, and {} is "
          "none; write the port's number",
          text, device.name);
  }
  if (!number) return fail("\"{}\" is not the number of a port of {}", text, device.name);
  if (device.find_port(*number) == nullptr) return fail("{} has no port {}", device.name, *number);
  return *number;
}

std::vector<Candidates> match_devices(const CablingPlan& plan, const Topology& topology,
                                      const formats::NameIndex& names) {
  std::vector<Candidates> matches(plan.devices.size());
  std::vector<bool> is_taken(topology.devices.size());
  for (std::size_t planned = 0; planned < matches.size(); ++planned) {
    const auto found = plan.devices[planned].guid != 0 ? topology.find(plan.devices[planned].guid) : std::nullopt;
    if (found) is_taken[matches[planned].emplace_back(*found)] = true;
  }
  const Chassis chassis(topology);
  const std::vector<bool> has_its_guid = is_taken;
  for (std::size_t planned = 0; planned < matches.size(); ++planned) {
    const Identity& device = plan.devices[planned];
    Candidates& own = matches[planned];
    if (!own.empty()) continue;
    own = candidates_of(names.by_name(formats::folded(device.name)), names);
    if (own.empty())
      own = candidates_of(plan.is_dump ? names.by_name(formats::folded(device.description))
                                       : names.by_address(formats::folded(device.name)),
                          names);
    if (device.guid != 0) std::erase_if(own, [&](DeviceIndex index) { return has_its_guid[index]; });
    // The name of an XDR switch is that of all its chips. The cable is then looked for at the first.
    const auto is_of_first = [&](DeviceIndex index) {
      return chassis.first_chip(index) == chassis.first_chip(own.front());
    };
    if (own.size() > 1 && std::ranges::all_of(own, is_of_first)) own = {chassis.first_chip(own.front())};
    if (own.size() == 1) is_taken[own.front()] = true;
  }
  match_by_place(plan, topology, matches, is_taken);
  return matches;
}

}  // namespace ibx::state
