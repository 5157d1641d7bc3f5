#include "infiniband_exporter/model/panel.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "infiniband_exporter/model/chips.h"

namespace ibx {
namespace {

struct PanelOfChip {
  std::uint16_t model;
  unsigned ports;  // With the inner one.
  Panel panel;
};

constexpr std::array<PanelOfChip, 4> kPanels{{{chip::kQuantum2, 65, Panel::twin_cages},
                                              {chip::kQuantum2, 129, Panel::split_twin_cages},
                                              {chip::kQuantum, 81, Panel::split_ports},
                                              {chip::kQuantum, 41, Panel::numbered_quantum}}};

}  // namespace

Panel panel_of(std::uint16_t model, unsigned ports) {
  // A switch without an aggregation node may leave the inner port out.
  const auto* found = std::ranges::find_if(
      kPanels, [&](const PanelOfChip& row) { return row.model == model && row.ports == (ports | 1U); });
  return found != kPanels.end() ? found->panel : Panel::numbered;
}

bool is_inner_port(Panel panel, unsigned port) {
  return std::ranges::any_of(kPanels, [&](const PanelOfChip& row) { return row.panel == panel && row.ports == port; });
}

std::string label_on(Panel panel, unsigned port) {
  if (port == 0 || panel == Panel::numbered || panel == Panel::numbered_quantum || is_inner_port(panel, port))
    return "";
  const unsigned index = port - 1;
  if (panel == Panel::split_twin_cages) return fmt::format("{}/{}/{}", index / 4 + 1, index / 2 % 2 + 1, index % 2 + 1);
  return fmt::format("{}/{}", index / 2 + 1, index % 2 + 1);
}

}  // namespace ibx
