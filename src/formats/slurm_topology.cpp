#include "infiniband_exporter/formats/slurm_topology.h"

#include <map>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/formats/yaml.h"

namespace ibx::formats {
namespace {

constexpr std::size_t kMostNamesOfATree = 1'000'000;

using SwitchFields = std::map<std::string, std::string>;  // By topology.conf's keys, in lower case.

class TreeBuilder {
 public:
  Result<> add(SwitchFields fields, std::size_t line) {
    SlurmSwitch entry{.name = fields["switchname"], .line = line};
    if (entry.name.empty()) return fail("line {}: a switch has no name", line);
    if (entry.name.size() > kLongestSwitchName)
      return fail("line {}: the switch's name has more than {} characters", line, kLongestSwitchName);
    if (fields.contains("nodes") == fields.contains("switches"))
      return fail("line {}: the switch {} must have either nodes or switches", line, entry.name);
    const bool is_leaf = fields.contains("nodes");
    auto names = expand_hostlist(fields[is_leaf ? "nodes" : "switches"]);
    if (!names) return fail("line {}: {}", line, names.error().message);
    if ((names_ += names->size() + 1) > kMostNamesOfATree)
      return fail(Error::Cause::unavailable, "it lists more than {} names", kMostNamesOfATree);
    (is_leaf ? entry.nodes : entry.children) = std::move(*names);
    if (const auto [first, is_new] = by_name_.emplace(entry.name, tree_.size()); !is_new)
      return fail("line {}: the switch {} is also on line {}", line, entry.name, tree_[first->second].line);
    tree_.push_back(std::move(entry));
    return {};
  }

  // It takes away switches without a parent, until only those of a loop and below it are left.
  Result<SlurmTree> finish() {
    if (tree_.empty()) return fail("it has no switch");
    std::vector<std::size_t> parents(tree_.size());
    for (const SlurmSwitch& entry : tree_) {
      for (const std::string& child : entry.children) {
        if (!by_name_.contains(child)) return fail("line {}: the switch {} is not defined", entry.line, child);
        ++parents[by_name_[child]];
      }
    }
    std::vector<std::size_t> free;
    for (std::size_t at = 0; at < tree_.size(); ++at) {
      if (parents[at] == 0) free.push_back(at);
    }
    for (std::size_t next = 0; next < free.size(); ++next) {
      for (const std::string& child : tree_[free[next]].children) {
        if (--parents[by_name_[child]] == 0) free.push_back(by_name_[child]);
      }
    }
    for (std::size_t at = 0; at < tree_.size(); ++at) {
      if (parents[at] > 0 && !tree_[at].children.empty())
        return fail("line {}: the switch {} is in a loop, or below one", tree_[at].line, tree_[at].name);
    }
    return std::move(tree_);
  }

 private:
  SlurmTree tree_;
  std::map<std::string, std::size_t> by_name_;
  std::size_t names_ = 0;
};

// Slurm allows blanks around '=', and quotes around a value.
Result<SwitchFields> fields_of_line(std::string_view text, std::size_t line) {
  SwitchFields fields;
  while (!(text = trim(text)).empty()) {
    const std::size_t equals = text.find('=');
    const std::string key = to_lower(trim(text.substr(0, equals)));
    if (key == "blockname" || key == "blocksizes" || key == "ringname")
      return fail(Error::Cause::unavailable, "line {}: it is for another plugin than topology/tree", line);
    if (key.starts_with("include"))
      return fail(Error::Cause::unavailable, "line {}: Include is not followed; join the files first", line);
    const bool is_known = key == "switchname" || key == "nodes" || key == "switches" || key == "linkspeed";
    if (equals == std::string_view::npos || !is_known || (fields.empty() && key != "switchname"))
      return fail("line {}: Slurm does not understand \"{}\"", line, valid_utf8(text.substr(0, 40)));
    text = trim(text.substr(equals + 1));
    std::string_view value;
    if (consume(text, "\"")) {
      if (text.find('"') == std::string_view::npos) return fail("line {}: a quote is not closed", line);
      value = text.substr(0, text.find('"'));
      text.remove_prefix(value.size() + 1);
    } else {
      value = next_word(text);
    }
    if (!fields.emplace(key, valid_utf8(value)).second) return fail("line {}: it has {} twice", line, key);
  }
  return fields;
}

Result<SlurmTree> parse_topology_conf(std::string_view text) {
  TreeBuilder builder;
  std::string joined;
  for (std::size_t number = 1, first = 1; !text.empty(); ++number) {
    const std::string_view line = next_line(text);
    if (joined.empty()) first = number;
    joined += line.substr(0, line.find('#'));
    joined.resize(joined.find_last_not_of(" \t") + 1);
    if (joined.ends_with('\\')) {
      joined.pop_back();
      if (!text.empty()) continue;
    }
    const auto added = fields_of_line(std::exchange(joined, {}), first).and_then([&](SwitchFields fields) {
      return fields.empty() ? Result<>() : builder.add(std::move(fields), first);
    });
    if (!added) return fail(added.error());
  }
  return builder.finish();
}

// Of several trees, the cluster's default one counts, or else the first.
Result<SlurmTree> parse_topology_yaml(const std::string& text) try {
  std::optional<YAML::Node> switches;
  for (const YAML::Node& document : load_yaml_documents(text)) {
    for (const YAML::Node& topology : document) {
      if (topology["tree"] && (!switches || topology["cluster_default"].as<bool>(false)))
        switches.emplace(topology["tree"]["switches"]);
    }
  }
  if (!switches) return fail(Error::Cause::unavailable, "none of its topologies is a tree");
  TreeBuilder builder;
  for (const YAML::Node& entry : *switches) {
    const auto line = static_cast<std::size_t>(entry.Mark().line) + 1;
    static const std::map<std::string, std::string> keys{
        {"switch", "switchname"}, {"nodes", "nodes"}, {"children", "switches"}};
    if (!entry.IsMap()) return fail("line {}: a switch has no name", line);
    SwitchFields fields;
    for (const auto& field : entry) {
      const std::string key = valid_utf8(field.first.as<std::string>());
      if (!keys.contains(key)) return fail("line {}: Slurm does not understand \"{}\"", line, key.substr(0, 40));
      fields[keys.at(key)] = valid_utf8(field.second.as<std::string>());
    }
    if (const auto added = builder.add(std::move(fields), line); !added) return fail(added.error());
  }
  return builder.finish();
} catch (const YAML::Exception& exception) {
  return fail("line {}: {}", std::max(exception.mark.line, 0) + 1, valid_utf8(exception.msg));
}

}  // namespace

Result<SlurmTree> parse_slurm_tree(const std::string& text) {
  std::string_view first;
  for (std::string_view rest = text; !rest.empty() && (first.empty() || first.starts_with('#'));)
    first = trim(next_line(rest));
  const bool is_yaml = first.starts_with('-') || first.starts_with('[') || first.starts_with("%YAML");
  return is_yaml ? parse_topology_yaml(text) : parse_topology_conf(text);
}

std::string as_topology_conf(const SlurmTree& tree) {
  std::string text;
  for (const SlurmSwitch& entry : tree) {
    text += fmt::format(
        "SwitchName={} {}\n", entry.name,
        entry.children.empty() ? "Nodes=" + fold_hostlist(entry.nodes) : "Switches=" + join(entry.children, ","));
  }
  return text;
}

std::string as_topology_yaml(const SlurmTree& tree) {
  std::string text = "- topology: fabric\n  cluster_default: true\n  tree:\n    switches:\n";
  for (const SlurmSwitch& entry : tree) {
    text += fmt::format("      - switch: \"{}\"\n        {}: \"{}\"\n", entry.name,
                        entry.children.empty() ? "nodes" : "children",
                        entry.children.empty() ? fold_hostlist(entry.nodes) : join(entry.children, ","));
  }
  return text;
}

}  // namespace ibx::formats
