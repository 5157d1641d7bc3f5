// A site's topology.conf against the fabric.
#include "infiniband_exporter/analysis/layout/leaf_groups.h"
#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/base/disjoint_sets.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::analysis {
namespace {

class TreeComparison {
 public:
  TreeComparison(const LeafGroups& fabric, WallTime now) : fabric_(fabric), now_(now) {
    for (const LeafGroups::Group& group : fabric.groups) {
      for (const std::string& host : group.hosts) group_of_[host_key(host)] = &group;
    }
    for (const std::string& doubt : fabric.doubts) add_doubt(DoubtCode::fabric_unread, doubt);
  }

  void add(Severity severity, const std::string& summary) {
    verdict_.findings.push_back(finding_of_no_place("scheduler_mismatch", severity, now_, summary));
  }

  void compare(const formats::SlurmTree& tree, const std::vector<std::string>& nodes) {
    std::vector<Leaf> leaves;
    for (const formats::SlurmSwitch& entry : tree) {
      if (!entry.nodes.empty()) leaves.push_back(place_hosts(entry));
    }
    for (const Leaf& leaf : leaves) compare_leaf(leaf);
    for (const LeafGroups::Group& group : fabric_.groups) {
      if (const std::vector<std::string>& parts = parts_of_[&group]; parts.size() > 1)
        add(Severity::info, fmt::format("the hosts at {} are split over {}", group.name, join_some(parts)));
    }
    find_unlisted(nodes);
    find_roots(tree);
    if (absent_.empty()) return;
    const std::size_t nameless = fabric_.nameless_adapters;
    add_doubt(
        DoubtCode::unknown_place,
        fmt::format(
            "not on the fabric, and perhaps switched off: {}{}", formats::fold_hostlist(absent_),
            nameless > 0 ? fmt::format("; {} no host's name", counted(nameless, "adapter has", "adapters have")) : ""));
  }

  answers::Verdict finish() {
    std::multimap<Severity, answers::Finding, std::greater<>> worst_first;
    for (const answers::Finding& finding : verdict_.findings) worst_first.emplace(finding.severity, finding);
    std::ranges::transform(worst_first, verdict_.findings.begin(), [](const auto& entry) { return entry.second; });
    verdict_.conclusive = verdict_.doubts.empty();
    verdict_.status = status_of(verdict_.findings.empty() ? Severity::info : verdict_.findings.front().severity,
                                !verdict_.conclusive);
    return std::move(verdict_);
  }

 private:
  using Group = const LeafGroups::Group*;
  struct Leaf {
    std::string words;                                  // "leaf1 (line 3)"
    std::map<Group, std::vector<std::string>> hosts{};  // By where they really are.
  };

  void add_doubt(DoubtCode code, const std::string& message) {
    verdict_.doubts.push_back(message);
    verdict_.doubt_details.push_back({std::string(to_string(code)), message});
  }

  Leaf place_hosts(const formats::SlurmSwitch& entry) {
    Leaf leaf{fmt::format("{} (line {})", entry.name, entry.line)};
    std::vector<std::string> repeated;
    std::vector<std::string> found_again;
    for (const std::string& node : entry.nodes) {
      const auto group = group_of_.find(host_key(node));
      if (const auto [first, is_new] = line_of_.emplace(host_key(node), entry.line); !is_new) {
        if (first->second != entry.line) repeated.push_back(node);
      } else if (entry.name == kUnplaced) {
        if (group != group_of_.end()) found_again.push_back(node);
      } else if (group == group_of_.end()) {
        absent_.push_back(node);
      } else {
        leaf.hosts[group->second].push_back(node);
        ++listed_at_[group->second];
      }
    }
    if (!repeated.empty())
      add(Severity::warning,
          fmt::format("{}: under {}, and under another leaf too", formats::fold_hostlist(repeated), leaf.words));
    if (!found_again.empty())
      add(Severity::warning,
          fmt::format("{}: under {}, but on the fabric", formats::fold_hostlist(found_again), leaf.words));
    return leaf;
  }

  // A site may merge whole groups on purpose. Hosts that are apart from the rest of their own are misplaced.
  void compare_leaf(const Leaf& leaf) {
    if (leaf.hosts.empty()) return;
    const Group main =
        std::ranges::max_element(leaf.hosts, {}, [](const auto& entry) { return entry.second.size(); })->first;
    std::vector<std::string> merged;
    for (const auto& [group, hosts] : leaf.hosts) {
      if (group != main && hosts.size() < listed_at_[group]) {
        add(Severity::warning, fmt::format("{}: cabled to {}, but under {} with the hosts at {}",
                                           formats::fold_hostlist(hosts), group->name, leaf.words, main->name));
        continue;
      }
      merged.push_back(group->name);
      parts_of_[group].push_back(leaf.words);
    }
    if (merged.size() > 1) add(Severity::info, fmt::format("{} joins the hosts at {}", leaf.words, join_some(merged)));
  }

  void find_unlisted(const std::vector<std::string>& nodes) {
    std::set<std::string> of_slurm;
    std::vector<std::string> unlisted;
    for (const std::string& node : nodes) {
      if (of_slurm.insert(host_key(node)).second && !line_of_.contains(host_key(node))) unlisted.push_back(node);
    }
    if (!unlisted.empty())
      add(Severity::warning, fmt::format("{}: known to Slurm, but under no leaf", formats::fold_hostlist(unlisted)));
    for (const auto& [key, group] : nodes.empty() ? group_of_ : std::map<std::string, Group>()) {
      if (!line_of_.contains(key)) unlisted.push_back(key);
    }
    if (nodes.empty() && !unlisted.empty())
      add(Severity::info, fmt::format("{}: on the fabric, but under no leaf", formats::fold_hostlist(unlisted)));
  }

  void find_roots(const formats::SlurmTree& tree) {
    std::map<std::string_view, std::size_t> index_of;
    for (const formats::SlurmSwitch& entry : tree) index_of.emplace(entry.name, index_of.size());
    DisjointSets parts;
    for (std::size_t at = 0; at < tree.size(); ++at) {
      for (const std::string& child : tree[at].children) parts.join(at, index_of.at(child));
    }
    std::vector<std::string> firsts;
    for (std::size_t at = 0; at < tree.size(); ++at) {
      if (parts.find(at) == at) firsts.push_back(tree[at].name);
    }
    if (firsts.size() > 1)
      add(Severity::info, fmt::format("no job can span {}, since they have no common parent", join_some(firsts)));
  }

  const LeafGroups& fabric_;
  const WallTime now_;
  answers::Verdict verdict_;
  std::map<std::string, Group> group_of_;  // These two are by host_key().
  std::map<std::string, std::size_t> line_of_;
  std::map<Group, std::size_t> listed_at_;
  std::map<Group, std::vector<std::string>> parts_of_;
  std::vector<std::string> absent_;
};

}  // namespace

answers::Verdict compare_slurm_tree(const Result<formats::SlurmTree>& listed, const LeafGroups& fabric,
                                    const std::vector<std::string>& nodes, WallTime now) {
  TreeComparison comparison(fabric, now);
  if (listed) comparison.compare(*listed, nodes);
  if (!listed) comparison.add(Severity::warning, "Slurm would refuse the file: " + listed.error().message);
  return comparison.finish();
}

}  // namespace ibx::analysis
