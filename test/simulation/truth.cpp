#include "simulation/truth.h"

namespace ibx::simulation {

std::set<Fault> faults_of(const Model& model) {
  using enum Fault::Kind;
  std::set<Fault> faults;
  if (!model.master()) faults.insert({no_manager});
  const std::vector<bool> is_reached = model.find_reachable();
  for (NodeIndex index = 0; index < Model::kSwitches; ++index) {
    if (!is_reached[index] || model.nodes[index].ignores_perfmgt) faults.insert({dead_switch, index});
  }
  for (std::size_t index = 0; index < model.cables.size(); ++index) {
    const Cable& cable = model.cables[index];
    if (!model.is_up(cable)) faults.insert({down, index});
    if (cable.is_noisy) faults.insert({noisy, index});
    if (cable.is_dim) faults.insert({dim, index});
    if (cable.is_narrow || model.nodes[cable.ends[1].node].is_old_model) faults.insert({slow, index});
    if (cable.flaps) faults.insert({flapping, index});
    if (model.is_crossed(cable)) faults.insert({crossed, index});
  }
  return faults;
}

std::set<Fault> visible_faults_of(const Model& model) {
  using enum Fault::Kind;
  if (!model.peer_of({Model::kOwnHost, 1})) return {};
  if (!model.master()) return {{no_manager}};
  const std::vector<bool> is_reached = model.find_reachable();
  const auto answers = [&](Socket end) { return is_reached[end.node] && !model.nodes[end.node].ignores_perfmgt; };
  std::set<Fault> faults = faults_of(model);
  std::erase_if(faults, [&](Fault fault) {
    if (!fault.is_of_cable()) return true;
    const Cable& cable = model.cables[fault.subject];
    const bool shows_by_itself = fault.kind == noisy || fault.kind == dim || (fault.kind == slow && cable.is_narrow);
    return !shows_by_itself || !model.is_up(cable) || !std::ranges::all_of(cable.ends, answers);
  });
  return faults;
}

std::string describe(const Model& model, Fault fault) {
  constexpr std::array kWords{"no manager", "dead", "down", "noisy", "dim", "slow", "flapping", "crossed"};
  const char* word = kWords.at(static_cast<std::size_t>(fault.kind));
  if (!fault.is_of_cable())
    return fault.kind == Fault::Kind::no_manager ? word : fmt::format("{} {}", word, model.nodes[fault.subject].name);
  const auto& [near, far] = model.cables[fault.subject].ends;
  return fmt::format("{} cable {}/{} - {}", word, model.nodes[near.node].name, near.port, model.nodes[far.node].name);
}

void Atlas::learn(const Model& model) {
  for (NodeIndex index = 0; index < model.nodes.size(); ++index) nodes_[format_guid(model.nodes[index].guid)] = index;
  for (std::size_t index = 0; index < model.cables.size(); ++index)
    cables_[{model.cables[index].ends.begin(), model.cables[index].ends.end()}] = index;
}

bool Atlas::is_outdated(const answers::Json& finding, const Model& model) {
  return std::ranges::any_of(std::array{"guid", "peer_guid"}, [&](const char* key) {
    return !finding.at(key).get<std::string>().empty() && std::ranges::none_of(model.nodes, [&](const Node& node) {
      return finding.at(key) == format_guid(node.guid);
    });
  });
}

std::optional<Fault> Atlas::fault_meant_by(const answers::Json& finding) const {
  using enum Fault::Kind;
  static const std::map<std::string, Fault::Kind> kinds{{"link_down", down},         {"link_errors", noisy},
                                                        {"cable_alarm", dim},        {"link_degraded", slow},
                                                        {"link_flapping", flapping}, {"rail_mismatch", crossed}};
  const std::string check = finding.at("check");
  if (check == "sm_missing") return Fault{no_manager};
  if (!finding.at("device").get<std::string>().empty()) {  // The first cable is this host's.
    if (check == "port_initializing") return Fault{no_manager};
    if (check == "port_down") return Fault{down, 0};
    return kinds.contains(check) ? std::optional(Fault{kinds.at(check), 0}) : std::nullopt;
  }
  const auto node = nodes_.find(finding.at("guid"));
  const auto peer = nodes_.find(finding.at("peer_guid"));
  if (node == nodes_.end()) return std::nullopt;
  if (check == "device_unresponsive" && finding.at("port").is_null()) return Fault{dead_switch, node->second};
  if (peer == nodes_.end() || !kinds.contains(check)) return std::nullopt;
  const auto cable = cables_.find({{node->second, finding.at("port")}, {peer->second, finding.at("peer_port")}});
  return cable != cables_.end() ? std::optional(Fault{kinds.at(check), cable->second}) : std::nullopt;
}

}  // namespace ibx::simulation
