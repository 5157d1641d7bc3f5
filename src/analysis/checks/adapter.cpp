#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis::checks {
namespace {

template <class Judge>
void for_each_port_with_state(const Scene& scene, Verdicts& verdicts, Judge judge) {
  for (const LocalEnd& end : scene.local_ports) {
    if (!end.port.state) {
      verdicts.unread(end.place().key());
      continue;
    }
    verdicts.judged();
    judge(end);
  }
}

}  // namespace

void port_initializing(const Scene& scene, Verdicts& verdicts) {
  for_each_port_with_state(scene, verdicts, [&](const LocalEnd& end) {
    if (end.port.state == host::Port::kInitializing)
      verdicts.fault(end.place(), "has a link, but no subnet manager has made it active");
  });
}

void port_down(const Scene& scene, Verdicts& verdicts) {
  for_each_port_with_state(scene, verdicts, [&](const LocalEnd& end) {
    const std::optional<Time>& active_at = end.record.active_at;
    if (end.port.state == host::Port::kDown && active_at &&
        scene.world.time - *active_at < scene.world.watch.forget_after) {
      verdicts.fault(end.place(),
                     fmt::format("is down, and was active {} ago", format_duration(scene.world.time - *active_at)));
    }
  });
}

void pcie_degraded(const Scene& scene, Verdicts& verdicts) {
  for (const state::AdapterRecord& adapter : scene.world.host->adapters) {
    if (!adapter.device || adapter.device->is_virtual_function == true) continue;
    const auto& [speed, lanes] = adapter.device->pcie;
    const auto& [top_speed, most_lanes] = adapter.device->pcie_maximum;
    if ((lanes && most_lanes) || (speed && top_speed)) verdicts.judged();
    std::vector<std::string> shortfalls;
    if (lanes && lanes < most_lanes) shortfalls.push_back(fmt::format("{} of {} lanes", *lanes, *most_lanes));
    if (speed && speed < top_speed)
      shortfalls.push_back(fmt::format("{:g} of {:g} GT/s", *speed / 1e9, *top_speed / 1e9));
    if (!shortfalls.empty())
      verdicts.fault({.device = adapter.name}, "its PCIe link runs at " + join(shortfalls, " and "));
  }
}

void bond_degraded(const Scene& scene, Verdicts& verdicts) {
  for (const LocalEnd& end : scene.local_ports) {
    if (!end.port.bond) continue;
    verdicts.judged();
    const host::Bond& bond = *end.port.bond;
    for (const host::BondMember& member : bond.members) {
      const Place place = end.place(member.netdev);
      if (!member.link_up) verdicts.unread(place.key());
      if (member.link_up == false) {
        verdicts.fault(place, fmt::format("this member of {} is down", bond.name));
      } else if (bond.uses_lacp() && member.active == false) {
        verdicts.fault(place, fmt::format("this member of {} is up, but outside its LACP aggregator", bond.name));
      }
    }
  }
}

}  // namespace ibx::analysis::checks
