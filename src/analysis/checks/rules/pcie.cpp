#include <limits>

#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis::checks {
namespace {

using host::PcieLink;

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// One link on the way from an adapter to the root.
struct Hop {
  std::string above{};  // The bridge at its lower end; empty for the adapter's own link.
  PcieLink current{};
  PcieLink possible{};

  // After the line code. Packet headers cost more, so a link that is too slow by this measure surely is.
  double bytes_per_second() const {
    if (!current.lanes || !current.transfers_per_second) return kUnlimited;
    const double transfers = *current.transfers_per_second;
    return transfers * static_cast<double>(*current.lanes) * (transfers <= 5e9 ? 0.8 : 128.0 / 130) / 8;
  }

  std::string name() const { return above.empty() ? "its PCIe link" : "the PCIe link above " + above; }

  // Empty if it runs at the best that both ends can do.
  std::string shortfall() const {
    std::vector<std::string> parts;
    if (current.lanes && current.lanes < possible.lanes)
      parts.push_back(fmt::format("{} of {} lanes", *current.lanes, *possible.lanes));
    if (current.transfers_per_second && current.transfers_per_second < possible.transfers_per_second)
      parts.push_back(
          fmt::format("{:g} of {:g} GT/s", *current.transfers_per_second / 1e9, *possible.transfers_per_second / 1e9));
    return join(parts, " and ");
  }
};

PcieLink lower_of(const PcieLink& a, const PcieLink& b) {
  const auto lower = [](auto x, auto y) { return x && y ? std::min(x, y) : x; };
  return {lower(a.transfers_per_second, b.transfers_per_second), lower(a.lanes, b.lanes)};
}

// The adapter and the port above it share a link; so do each switch's upstream port and the port above that.
std::vector<Hop> path_of(const host::Device& device) {
  std::vector<host::PcieBridge> ends{{"", device.pcie, device.pcie_maximum}};
  ends.insert(ends.end(), device.bridges.begin(), device.bridges.end());
  std::vector<Hop> path;
  for (std::size_t index = 0; index < ends.size(); index += 2) {
    Hop& hop = path.emplace_back(Hop{ends[index].address, ends[index].current, ends[index].maximum});
    if (index + 1 == ends.size()) break;
    const host::PcieBridge& upper = ends[index + 1];
    if (lower_of(hop.current, upper.maximum) != hop.current)
      break;  // The port cannot do that: a hypervisor made it up.
    hop.current = lower_of(hop.current, upper.current);
    hop.possible = lower_of(hop.possible, upper.maximum);
  }
  return path;
}

// A card with two ports often cannot fill both, by design.
struct Demand {
  double all_ports = 0;
  double fastest_port = 0;
};

std::map<std::string, Demand> demand_by_card(const CheckContext& context) {
  std::map<std::string, Demand> demands;
  for (const LocalEnd& end : context.local_ports) {
    if (!end.record.is_needed || end.port.state == host::Port::kDown) continue;
    Demand& demand = demands[end.device.card()];
    demand.all_ports += end.port.usable_bytes_per_second().value_or(kUnlimited);
    demand.fastest_port = std::max(demand.fastest_port, end.port.bytes_per_second.value_or(0));
  }
  return demands;
}

const Hop& narrowest(const std::vector<Hop>& path) {
  return *std::ranges::min_element(path, {}, &Hop::bytes_per_second);
}

void judge_path(const Place& place, const std::vector<Hop>& path, const Demand& demand, double best_of_its_kind,
                CheckResult& result) {
  const auto is_degraded = [](const Hop& hop) { return !hop.shortfall().empty(); };
  const auto holds_back = [&](const Hop& hop) {
    return is_degraded(hop) && (hop.bytes_per_second() < demand.all_ports || hop.bytes_per_second() == kUnlimited);
  };
  const Hop& bottleneck = narrowest(path);
  if (const auto hop = std::ranges::find_if(path, holds_back); hop != path.end()) {
    result.fault(place, fmt::format("{} runs at {}", hop->name(), hop->shortfall()));
  } else if (bottleneck.bytes_per_second() < demand.fastest_port) {
    // A host can be built that way. It is a fault if another card of the kind has a better slot.
    const bool is_misplaced = bottleneck.bytes_per_second() < best_of_its_kind;
    result.fault(place,
                 fmt::format("{} can carry {:.0f}G of the {} of its port{}", bottleneck.name(),
                             bottleneck.bytes_per_second() * 8 / 1e9, host::format_rate(demand.fastest_port),
                             is_misplaced ? ", and less than that of similar adapters" : ""),
                 is_misplaced ? Severity::warning : Severity::info);
  } else if (const auto idle = std::ranges::find_if(path, is_degraded); idle != path.end()) {
    result.fault(place, fmt::format("{} runs at {}, which is enough for its ports", idle->name(), idle->shortfall()),
                 Severity::info);
  }
}

}  // namespace

void pcie_degraded(const CheckContext& context, CheckResult& result) {
  std::map<std::string, Demand> demands = demand_by_card(context);
  std::map<std::string, double> best_by_kind;
  std::vector<std::pair<const host::Device*, std::vector<Hop>>> paths;
  for (const state::AdapterRecord& adapter : context.world.host->adapters) {
    if (!adapter.device || !adapter.is_needed() || adapter.device->is_virtual_function == true) continue;
    const host::Device& device = *adapter.device;
    if (!device.pcie.lanes && !device.pcie.transfers_per_second) continue;
    const double carried = narrowest(paths.emplace_back(&device, path_of(device)).second).bytes_per_second();
    if (carried != kUnlimited) best_by_kind[device.kind()] = std::max(best_by_kind[device.kind()], carried);
  }
  for (const auto& [device, path] : paths) {
    result.examined({.device = device->name});
    judge_path({.device = device->name}, path, demands[device->card()], best_by_kind[device->kind()], result);
  }
}

}  // namespace ibx::analysis::checks
