#include "infiniband_exporter/analysis/verdict/coverage.h"

#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace coverage {
namespace {

using State = Coverage::State;

// What a subject has one of.
enum class Unit : std::uint8_t { sw, adapter_port, host_adapter_port, link, link_end, own_adapter, whole };

struct Row {
  Subject subject;
  Unit unit;
  Rule* rule;
};

constexpr auto kRows = std::to_array<Row>({
    {Subject::switch_counters, Unit::sw, of_switch_counters},
    {Subject::link_rates, Unit::link, of_link_rate},
    {Subject::adapter_counters, Unit::adapter_port, of_adapter_counters},
    {Subject::partitions, Unit::host_adapter_port, of_partitions},
    {Subject::bit_errors, Unit::link_end, of_bit_errors},
    {Subject::optics, Unit::link_end, of_optics},
    {Subject::switch_hardware, Unit::sw, of_switch_hardware},
    {Subject::routes, Unit::sw, of_routes},
    {Subject::host, Unit::own_adapter, of_own_adapter},
    {Subject::history, Unit::whole, of_history},
});
static_assert(kRows.size() == kSubjects.size(), "each subject needs a row");

// An adapter whose cable is out cannot answer, and link_down says so.
bool is_unplugged(const state::World& world, const Device& device) {
  return std::ranges::all_of(device.ports, [&](const Port& port) {
    const Port* far = port.has_peer() ? world.topology->devices[port.peer].find_port(port.peer_port) : nullptr;
    return far != nullptr && world.state_of(port.peer, *far) == PortState::down;
  });
}

class CoverageCounter {
 public:
  CoverageCounter(const CheckContext& context, const Row& row, CoverageTable& coverage_table)
      : context_(context), row_(row), table_(coverage_table) {}

  void count(const CoverageTable& earlier) {
    if (row_.unit == Unit::whole) return book({}, row_.rule(context_, {}));
    if (row_.unit == Unit::own_adapter) return count_own_adapters();
    for (DeviceIndex index = 0; index < table_.by_device.size(); ++index) {
      if (is_unit(context_.topology().devices[index])) visit({index});
    }
    for (const state::Link& link : context_.visited_links) {
      if (link.is_up()) count_at(link);
    }
    if (row_.unit == Unit::link || row_.unit == Unit::link_end) carry_over(earlier);
    count_fabric_without_devices();
  }

 private:
  bool is_unit(const Device& device) const {
    if (device.is_switch()) return row_.unit == Unit::sw;
    const bool fits = row_.unit == Unit::adapter_port || (row_.unit == Unit::host_adapter_port && device.is_host());
    return fits && !device.is_built_in && !is_unplugged(context_.world, device);
  }

  void count_at(const state::Link& link) {
    if (row_.unit == Unit::link) {
      // At the adapter, so that a verdict on some hosts counts their links.
      const state::LinkEnd& end = link.is_on_fabric() && !link.joins_switches() ? link.far() : link.near();
      if (context_.pass->visits(end.index)) visit({end.index, &link, &end});
    } else if (row_.unit == Unit::link_end) {
      for (const state::LinkEnd& end : link.ends) {
        if (end.is_in_topology() ? context_.pass->visits(end.index) : end.own.cable != nullptr)
          visit({end.index, &link, &end});
      }
    } else if (row_.unit == Unit::adapter_port && !link.is_on_fabric()) {
      visit({Port::kNoPeer, &link, &link.near()});
    }
  }

  // What is unread is never carried over, since it makes a gap.
  void carry_over(const CoverageTable& earlier) {
    const auto subject = static_cast<std::size_t>(row_.subject);
    for (DeviceIndex index = 0; index < table_.by_device.size(); ++index) {
      if (!context_.pass->visits(index))
        table_.by_device[index].counts.at(subject) = earlier.by_device[index].counts.at(subject);
      if (table_.by_device[index].at(row_.subject, State::unread) > 0) context_.pass->is_unsettled[index] = true;
    }
  }

  void count_own_adapters() {
    const state::HostRecord& host = *context_.world.host;
    if (!context_.host.is_ready()) {
      const bool is_off = context_.host.state == Readiness::State::off;
      const Coverage blocked{State::unread, DoubtCode::host_unread, context_.host.reason, /*is_general=*/true};
      return book({.own_adapter = &no_name_}, is_off ? Coverage::of(State::switched_off) : Coverage(blocked));
    }
    std::set<std::string> names(host.late.begin(), host.late.end());
    names.insert(host.hanging.begin(), host.hanging.end());
    for (const state::AdapterRecord& adapter : host.adapters) {
      if (adapter.device) names.insert(adapter.name);
    }
    for (const std::string& name : names) visit({.own_adapter = &name});
  }

  // Where no device is known, the fabric counts as one. general_doubts() says why it cannot be read.
  void count_fabric_without_devices() {
    if (context_.fabric.is_ready()) return;
    const state::Watch& watch = context_.world.watch;
    const bool is_wanted = watch.parts.fabric && watch.interests.reads(row_.subject);
    if (context_.fabric.state == Readiness::State::blocked && is_wanted) {
      book({}, Coverage::unread_as_reported());
    } else if (!has_counted_ || !watch.parts.fabric) {
      book({}, Coverage::of(is_wanted ? State::unsupported : State::switched_off));
    }
  }

  void visit(const Item& item) {
    Coverage coverage = row_.rule(context_, item);
    // A sweep that fails as a whole is one doubt, and not one for each device.
    if (context_.world.sweep_error && item.index != Port::kNoPeer) coverage.doubt.reset();
    book(item, std::move(coverage));
  }

  void book(const Item& item, Coverage&& coverage) {
    has_counted_ = true;
    const bool is_own = item.index == Port::kNoPeer && (item.end != nullptr || item.own_adapter != nullptr);
    if (item.index != Port::kNoPeer) {
      ++table_.by_device[item.index].at(row_.subject, coverage.state);
    } else {
      ++(is_own ? table_.of_this_host : table_.of_no_place).at(row_.subject, coverage.state);
    }
    if (!coverage.doubt) return;
    if (coverage.is_general) {
      if (std::ranges::count(table_.general, coverage.reason, &Doubt::message) == 0)
        table_.general.push_back({*coverage.doubt, {.is_whole_host = is_own}, std::move(coverage.reason)});
    } else if (is_own) {
      Place place = item.end != nullptr ? item.end->own.place() : Place{.device = *item.own_adapter};
      table_.gaps.push_back({row_.subject, std::move(place), /*is_switch=*/false, std::move(coverage)});
    } else if (with_gap_.emplace(item.index, coverage.reason).second) {
      const Device& device = context_.topology().devices[item.index];
      table_.gaps.push_back({row_.subject, place_of(device), device.is_switch(), std::move(coverage)});
    }
  }

  const CheckContext& context_;
  const Row& row_;
  CoverageTable& table_;
  const std::string no_name_;
  bool has_counted_ = false;
  std::set<std::pair<DeviceIndex, std::string>> with_gap_;  // A device's ports make one gap for each reason.
};

// "for cable, " before a doubt about registers.
std::string lead_of(const Gap& gap) {
  const bool is_of_registers = gap.coverage.doubt == DoubtCode::registers_unread;
  return is_of_registers ? fmt::format("for {}, ", collector_of(gap.subject)) : "";
}

// "2 switches are "
std::string count_in_words(const Gap& gap, std::size_t count) {
  if (gap.place.is_local()) return "";
  if (!lead_of(gap).empty()) return counted(count, "device is ", "devices are ");
  return gap.is_switch ? counted(count, "switch is ", "switches are ")
                       : counted(count, "HCA port is ", "HCA ports are ");
}

}  // namespace

bool is_stale(const state::World& world, Time read_at) { return world.time - read_at > world.watch.window; }

std::string not_for_a_window(const state::World& world) {
  return "not read in the last " + format_duration(world.watch.window);
}

Coverage not_wanted(const CheckContext& context, Subject subject) {
  const bool is_unsupported = context.world.watch.interests[subject] == Interest::unsupported;
  return Coverage::of(is_unsupported ? State::unsupported : State::switched_off);
}

Coverage not_read_yet(const CheckContext& context, Subject subject, DeviceIndex index, Duration interval,
                      Coverage unread) {
  const state::World& world = context.world;
  const bool is_in_background = world.watch.is_daemon && world.watch.interests[subject] == Interest::by_default;
  if (is_in_background && world.time - world.present_since[index] <= interval + world.watch.window)
    unread.doubt.reset();
  return unread;
}

}  // namespace coverage

std::string_view to_string(Coverage::State state) {
  constexpr std::array<std::string_view, 4> kNames{"read", "unread", "unsupported", "switched_off"};
  return kNames.at(static_cast<std::size_t>(state));
}

CoverageTable make_coverage_table(const CheckContext& context, const CoverageTable& earlier) {
  CoverageTable coverage_table{.general = general_doubts(context)};
  if (context.fabric.is_ready()) coverage_table.by_device.resize(context.topology().devices.size());
  for (const coverage::Row& row : coverage::kRows)
    coverage::CoverageCounter(context, row, coverage_table).count(earlier);
  return coverage_table;
}

std::vector<Doubt> doubts_about(std::span<const Gap* const> gaps) {
  std::map<std::tuple<std::string, bool, bool, std::string_view>, std::vector<const Gap*>> by_cause;
  for (const Gap* gap : gaps) {
    const std::string lead = coverage::lead_of(*gap);
    by_cause[{lead, gap->place.is_local(), lead.empty() && !gap->is_switch, gap->coverage.reason}].push_back(gap);
  }
  std::vector<Doubt> doubts;
  for (const auto& [key, group] : by_cause) {
    const Gap& first = *group.front();
    std::string lead = coverage::lead_of(first);
    std::vector<std::string> names;
    for (const Gap* gap : group) {
      names.push_back(gap->place.near_end().describe());
      if (lead.empty() && !gap->coverage.failure.empty()) lead = gap->coverage.failure + "; ";
    }
    doubts.push_back({first.coverage.doubt.value_or(DoubtCode::read_failed), first.place,
                      fmt::format("{}{}{}: {}", lead, coverage::count_in_words(first, names.size()),
                                  first.coverage.reason, join_some(names))});
  }
  return doubts;
}

}  // namespace ibx::analysis
