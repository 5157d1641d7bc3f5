#include "infiniband_exporter/state/plan_match.h"

#include <algorithm>
#include <map>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/planned_ends.h"

namespace ibx::state {
namespace {

using formats::CablingPlan;
using MatchedEnd = PlanMatch::End;

constexpr std::size_t kMostProblemsNamed = 10;

class Matcher {
 public:
  Matcher(const CablingPlan& plan, const Topology& topology)
      : plan_(plan),
        topology_(topology),
        names_(formats::known_devices(&topology, {})),
        devices_(match_devices(plan, topology, names_)),
        problems_(plan.problems) {
    match_.is_named.resize(topology.devices.size());
  }

  PlanMatch match() {
    for (std::size_t planned = 0; planned < devices_.size(); ++planned) note_device(planned);
    // Rows that are right take their adapters first, so that a wrong one is given an adapter that is left.
    std::vector<const CablingPlan::Cable*> rest;
    for (const CablingPlan::Cable& row : plan_.cables) {
      if (!add(row, /*only_if_cabled=*/true)) rest.push_back(&row);
    }
    for (const CablingPlan::Cable* row : rest) add(*row, /*only_if_cabled=*/false);
    std::ranges::sort(match_.disputed);
    std::erase_if(match_.cables, [&](const PlanMatch::Cable& cable) {
      return std::ranges::any_of(cable.ends,
                                 [&](MatchedEnd end) { return std::ranges::binary_search(match_.disputed, end); });
    });
    add_doubts();
    return std::move(match_);
  }

 private:
  using Choices = std::vector<MatchedEnd>;

  void note_device(std::size_t planned) {
    for (const DeviceIndex index : devices_[planned]) match_.is_named[index] = true;
    const Identity& wanted = plan_.devices[planned];
    const Device* found = devices_[planned].size() == 1 ? &topology_.devices[devices_[planned].front()] : nullptr;
    if (found == nullptr || !found->is_switch() || found->guid == wanted.guid) return;
    const auto is_found = [&](const formats::KnownDevice* known) { return known->identity.guid == found->guid; };
    const std::string name = formats::folded(wanted.name);
    if (std::ranges::none_of(names_.by_name(name), is_found) &&
        std::ranges::none_of(names_.by_address(name), is_found) &&
        std::ranges::none_of(names_.by_name(formats::folded(wanted.description)), is_found))
      match_.stand_ins.emplace_back(devices_[planned].front(), wanted.name);
  }

  MatchedEnd absent_end(Identity device, std::string_view port) {
    const auto [entry, is_new] = absent_.try_emplace({device.guid, formats::folded(device.name)}, match_.absent.size());
    if (is_new) match_.absent.push_back(std::move(device));
    return {false, entry->second, plain_port_number(port).value_or(0)};
  }

  // A host's port column can hold a number, its adapter's name, or nothing.
  Result<Choices> choices_for(const CablingPlan::End& end) {
    const Identity& planned = plan_.devices[end.device];
    Candidates candidates = devices_[end.device];
    const auto number = plain_port_number(end.port);
    const bool is_switch = !candidates.empty() && topology_.devices[candidates.front()].is_switch();
    if (is_switch && candidates.size() > 1) return fail("{} switches are named {}", candidates.size(), planned.name);
    if (is_switch) {
      return switch_port_number(end.port, topology_.devices[candidates.front()]).map([&](std::uint8_t port) {
        return Choices{{true, candidates.front(), port}};
      });
    }
    const bool names_adapter =
        !number && std::ranges::any_of(end.port, [](unsigned char letter) { return std::isalpha(letter) != 0; }) &&
        end.port.find('/') == std::string::npos && formats::folded(end.port) != formats::folded(planned.name);
    Identity missing = planned;
    if (names_adapter) {
      const bool is_whole_name = formats::folded(end.port).starts_with(formats::folded(planned.host_name()) + " ");
      missing = {.name = is_whole_name ? end.port : fmt::format("{} {}", planned.host_name(), end.port)};
      candidates.clear();
      for (const formats::KnownDevice* known : names_.by_name(formats::folded(missing.name)))
        candidates.push_back(names_.position_of(known));
    }
    Choices all;
    Choices numbered;
    for (const DeviceIndex index : candidates) {
      for (const Port& port : topology_.devices[index].ports) {
        // The further planes of an XDR cable are no other ports to choose from.
        if (port.rate == LinkRate{1, Speed::xdr} && port.number != number.value_or(1)) continue;
        (port.number == number ? numbered : all).push_back({true, index, port.number});
      }
    }
    // A number can also count a host's adapters, each of which has only a port 1.
    if (numbered.empty() && (!number || formats::folded(planned.name).find(' ') == std::string::npos)) numbered = all;
    return numbered.empty() ? Choices{absent_end(std::move(missing), end.port)} : numbered;
  }

  bool are_cabled(MatchedEnd first, MatchedEnd second) const {
    if (!first.is_present || !second.is_present) return false;
    const Port& port = *topology_.devices[first.device].find_port(first.port);
    return port.peer == second.device && port.peer_port == second.port;
  }

  // A host's bare name stands for any of its adapters, also one that is absent because its cable is.
  MatchedEnd choose(const Choices& choices, const CablingPlan::End& end) {
    const auto free = std::ranges::find_if(choices, [&](MatchedEnd choice) { return !rows_.contains(choice); });
    if (free != choices.end()) return *free;
    const Identity& planned = plan_.devices[end.device];
    const Device* found = choices.front().is_present ? &topology_.devices[choices.front().device] : nullptr;
    const bool may_be_another = choices.size() > 1 || plain_port_number(end.port) != choices.front().port;
    const bool is_bare_name =
        found != nullptr && !found->is_switch() && may_be_another && planned.name.find(' ') == std::string::npos;
    return is_bare_name ? absent_end(planned, "") : choices.front();
  }

  bool add(const CablingPlan::Cable& row, bool only_if_cabled) {
    const std::array choices{choices_for(row.ends[0]), choices_for(row.ends[1])};
    if (!choices[0] || !choices[1]) {
      problems_.emplace_back(row.line, (choices[0] ? choices[1] : choices[0]).error().message);
      for (const auto& side : choices) {
        if (side && side->size() == 1 && side->front().is_present) match_.disputed.push_back(side->front());
      }
      return true;
    }
    for (const std::size_t side : {0, 1}) {
      if (choices[side]->size() > 1 && side == 0 && choices[1]->size() == 1) continue;
      for (const MatchedEnd end : *choices[side]) {
        const Port* port = end.is_present ? topology_.devices[end.device].find_port(end.port) : nullptr;
        const MatchedEnd far =
            port != nullptr ? MatchedEnd{port->has_peer(), port->peer, port->peer_port} : MatchedEnd{};
        if (are_cabled(end, far) && std::ranges::count(*choices[1 - side], far) > 0)
          return add_cable({end, far}, row), true;
      }
    }
    if (only_if_cabled) return false;
    // The same row again, perhaps from its other end.
    for (const std::size_t side : {0, 1}) {
      const auto earlier = rows_.find(choices[side]->front());
      if (choices[side]->size() > 1 || earlier == rows_.end()) continue;
      const auto& ends = match_.cables[earlier->second].ends;
      if (std::ranges::count(*choices[1 - side], ends[ends[0] == earlier->first ? 1 : 0]) > 0) return true;
    }
    const MatchedEnd first = choose(*choices[0], row.ends[0]);
    add_cable({first, choose(*choices[1], row.ends[1])}, row);
    return true;
  }

  const Identity& device_at(MatchedEnd end) const {
    if (end.is_present) return topology_.devices[end.device];
    return match_.absent[end.device];
  }

  std::string describe(MatchedEnd end) const { return fmt::format("{} port {}", device_at(end).name, end.port); }

  void add_cable(std::array<MatchedEnd, 2> ends, const CablingPlan::Cable& row) {
    const auto rank = [&](MatchedEnd end) {
      return std::tuple(!device_at(end).is_switch(), !end.is_present, end.device, end.port);
    };
    if (rank(ends[1]) < rank(ends[0])) std::swap(ends[0], ends[1]);
    if (ends[0] == ends[1]) problems_.emplace_back(row.line, "both its ends are the same port");
    if (ends[0] == ends[1]) return;
    for (const MatchedEnd end : ends) {
      const auto earlier = rows_.find(end);
      if (earlier == rows_.end()) continue;
      const PlanMatch::Cable& other = match_.cables[earlier->second];
      if (other.ends == ends) return;
      const auto [first, second] = std::minmax(other.row->line, row.line);
      problems_.emplace_back(second, fmt::format("it contradicts line {} about {}", first, describe(end)));
      std::ranges::copy_if(std::array{ends[0], ends[1], other.ends[0], other.ends[1]},
                           std::back_inserter(match_.disputed), &MatchedEnd::is_present);
      return;
    }
    // An absent host may have any number of adapters under one name.
    for (const MatchedEnd end : ends) {
      if (end.is_present) rows_[end] = match_.cables.size();
    }
    match_.cables.push_back({ends, &row});
  }

  // Of an absent device whose cables lead only to absent ones, no finding can tell.
  std::vector<std::string> names_out_of_reach() const {
    std::vector<std::vector<std::uint32_t>> neighbours(match_.absent.size());
    std::vector<std::uint32_t> queue;
    for (const auto& [ends, row] : match_.cables) {
      for (const std::size_t side : {0, 1}) {
        if (!ends[side].is_present)
          (ends[1 - side].is_present ? queue : neighbours[ends[1 - side].device]).push_back(ends[side].device);
      }
    }
    std::vector<bool> is_reached(match_.absent.size());
    for (std::size_t next = 0; next < queue.size(); ++next) {  // NOLINT(modernize-loop-convert): the queue grows.
      if (!is_reached[queue[next]])
        queue.insert(queue.end(), neighbours[queue[next]].begin(), neighbours[queue[next]].end());
      is_reached[queue[next]] = true;
    }
    std::vector<std::string> names;
    for (std::size_t index = 0; index < is_reached.size(); ++index) {
      if (!is_reached[index] && !neighbours[index].empty()) names.push_back(match_.absent[index].name);
    }
    return names;
  }

  void add_doubts() {
    std::ranges::sort(problems_);
    for (const auto& [line, problem] : std::span(problems_).first(std::min(problems_.size(), kMostProblemsNamed)))
      match_.doubts.push_back(fmt::format("line {} of the plan: {}", line, problem));
    if (problems_.size() > kMostProblemsNamed)
      match_.doubts.push_back(fmt::format("the plan has {} more such lines", problems_.size() - kMostProblemsNamed));
    if (std::ranges::count(match_.is_named, true) == 0) {
      match_.doubts.push_back(plan_.devices.empty()
                                  ? "the plan lists no cable"
                                  : fmt::format("no device of the plan is on the fabric, such as {}; {}",
                                                plan_.devices.front().name,
                                                names_.suggest(formats::folded(plan_.devices.front().name))));
    } else if (const auto names = names_out_of_reach(); !names.empty()) {
      match_.doubts.push_back(fmt::format("the plan has {} neither on the fabric nor cabled to it: {}",
                                          counted(names.size(), "device that is", "devices that are"),
                                          join_some(names)));
    }
  }

  const CablingPlan& plan_;
  const Topology& topology_;
  const formats::NameIndex names_;
  const std::vector<Candidates> devices_;
  std::vector<std::pair<std::size_t, std::string>> problems_;
  std::map<std::pair<Guid, std::string>, std::uint32_t> absent_;
  std::map<MatchedEnd, std::size_t> rows_;  // The cable that each port has, in match_.cables.
  PlanMatch match_;
};

}  // namespace

PlanMatch match_plan(const CablingPlan& plan, const Topology& topology) { return Matcher(plan, topology).match(); }

}  // namespace ibx::state
