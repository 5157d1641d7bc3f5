// Which links of a topology are slower than they should be.
#include "infiniband_exporter/analysis/checks/peers.h"
#include "infiniband_exporter/analysis/layout/audit.h"

namespace ibx::analysis {
namespace {

LinkModes supported_by_both(const Edge& edge) {
  return edge.near.port->supported.shared_with(edge.far.port->supported);
}

// "gpu mlx5_3" for "gpu017 mlx5_3", and "leaf" for "leaf0003".
std::string family_name_of(const Identity& device) {
  std::string name(device.host_name().empty() ? device.name : device.host_name());
  std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
  return device.host_name().empty() ? name : name + " " + std::string(rail_of(device));
}

class RateComparison {
 public:
  explicit RateComparison(const std::vector<Edge>& edges) {
    for (const Edge& edge : edges) {
      by_ability_[supported_by_both(edge)].add(edge.near.port->rate);
      by_models_[models_of(edge)].add(edge.near.port->rate);
      if (!knows_ability(edge)) by_family_[family_of(edge)].add(edge.near.port->rate);
    }
  }

  void judge(const Edge& edge, RateAudit& audit) {
    const LinkRate rate = edge.near.port->rate;
    const LinkRate enabled = edge.near.port->enabled.shared_with(edge.far.port->enabled).best();
    const Peers<LinkRate>& same_models = by_models_[models_of(edge)];
    const Peers<LinkRate>& peers = same_models.are_enough() ? same_models : by_ability_[supported_by_both(edge)];
    LinkRate usual = peers.majority().value_or(rate);
    const bool is_never_meant = rate.lanes == 1 && rate.speed != Speed::xdr;  // Only a plane of XDR has one lane.

    // A link runs no faster than its cable. Where most similar links have the same rate, that is the design.
    const bool is_by_design = same_models.are_enough() && same_models.majority() == rate && !is_never_meant;
    if (rate.is_below(enabled) && !is_by_design) {
      audit.slow.push_back(
          {edge, fmt::format("runs at {}, and both ends have {} enabled", to_string(rate), to_string(enabled))});
      return;
    }
    if (!knows_ability(edge) && !is_never_meant) {
      const Peers<LinkRate>& family = by_family_[family_of(edge)];
      if (!family.are_enough() || !family.majority()) {
        if (is_slower(rate, usual) || rate != family.fastest())
          audit.undecided.emplace(edge.near.device->guid, edge.near.port->number);
        return;
      }
      usual = *family.majority();
    }
    if (is_slower(rate, usual))
      audit.slow.push_back(
          {edge, fmt::format("runs at {}, and most similar links at {}", to_string(rate), to_string(usual))});
  }

 private:
  using Models = std::tuple<LinkModes, std::uint16_t, std::uint16_t, bool>;
  using Family = std::pair<Models, std::string>;

  static bool is_slower(LinkRate rate, LinkRate other) { return rate.bytes_per_second() < other.bytes_per_second(); }
  static bool knows_ability(const Edge& edge) { return supported_by_both(edge).best().known(); }

  static Models models_of(const Edge& edge) {
    const auto [low, high] = std::minmax(edge.near.device->model, edge.far.device->model);
    return {supported_by_both(edge), low, high, edge.far.device->is_switch()};
  }

  // ibnetdiscover's output does not say what a port can do, and with --ports not even its model. Storage and login
  // nodes are often slower by design, and have other names.
  static Family family_of(const Edge& edge) {
    const std::string far = family_name_of(*edge.far.device);
    if (!edge.far.device->is_switch()) return {models_of(edge), far};
    const std::string near = family_name_of(*edge.near.device);
    return {models_of(edge), std::min(near, far) + "\n" + std::max(near, far)};
  }

  std::map<LinkModes, Peers<LinkRate>> by_ability_;
  std::map<Models, Peers<LinkRate>> by_models_;
  std::map<Family, Peers<LinkRate>> by_family_;
};

}  // namespace

RateAudit audit_rates(const Topology& topology) {
  std::vector<Edge> edges = edges_of(topology);
  std::erase_if(edges, [](const Edge& edge) { return !edge.near.port->rate.known(); });
  RateComparison comparison(edges);
  RateAudit audit;
  for (const Edge& edge : edges) comparison.judge(edge, audit);
  return audit;
}

}  // namespace ibx::analysis
