// The topology for a scheduler: Slurm's tree, or the labels of Kubernetes' nodes.
#include <unistd.h>

#include "infiniband_exporter/analysis/layout/leaf_groups.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/questions/answers.h"
#include "infiniband_exporter/questions/phrases.h"

namespace ibx::app {
namespace {

using analysis::LeafGroups;

Result<LeafGroups> answer_leaf_groups(const QueryContext& context) {
  const auto world = context.observe(kOldestLoad).world;
  LeafGroups found = analysis::find_leaf_groups(*world);
  if (!found.groups.empty()) return found;
  if (found.nameless_adapters > 0)
    return fail("no adapter has its host's name; run rdma-ndd on the hosts, or give --ibnetdiscover.node-name-map");
  return require_fabric(*world).and_then([]() -> Result<LeafGroups> { return fail("no host is cabled to a switch"); });
}

// Those of --nodes, or else Slurm's. Empty if Slurm does not answer, or knows none of the hosts, as with a foreign
// dump.
Result<std::vector<std::string>> scheduler_nodes(const Config& config, const LeafGroups& fabric) {
  const std::string& given = config.parameters.at("nodes");
  if (given.empty() && config.format == Format::kubernetes) return {};
  auto nodes = given.empty() ? sources::list_nodes(config.slurm).value_or(std::vector<std::string>())
                             : formats::expand_hostlist(given);
  if (!nodes) return fail("--nodes: {}", nodes.error().message);
  std::set<std::string> keys;
  for (const std::string& node : *nodes) {
    if (!analysis::is_plain_host_name(node)) return fail("\"{}\" is not the name of a node", node);
    keys.insert(analysis::host_key(node));
  }
  for (const LeafGroups::Group& group : fabric.groups) {
    if (std::ranges::any_of(group.hosts,
                            [&](const std::string& host) { return keys.contains(analysis::host_key(host)); }))
      return nodes;
  }
  if (!given.empty()) return fail("--nodes: none of them is on the fabric");
  return {};
}

// The answer can be a daemon's, and its names go into files and into a script.
bool has_plain_names(const LeafGroups& fabric) {
  return std::ranges::all_of(fabric.groups, [](const LeafGroups::Group& group) {
    return analysis::is_plain_host_name(group.name) && analysis::is_plain_host_name(group.spine_group) &&
           std::ranges::all_of(group.hosts, analysis::is_plain_host_name);
  });
}

Result<std::string> as_label_script(const LeafGroups& fabric, const std::vector<std::string>& nodes,
                                    std::string_view labels) {
  const auto keys = split(labels.empty() ? "fabric.topograph.run/tier-0,fabric.topograph.run/tier-1" : labels, ',');
  if (keys.size() != 2 || trim(keys[0]).empty() || trim(keys[1]).empty())
    return fail("--labels takes two keys, for the leaves and for the spines");
  std::map<std::string, std::string> spellings;
  for (const std::string& node : nodes) spellings[analysis::host_key(node)] = node;
  std::string script = "#!/bin/sh\n# A host that is no node of the cluster fails, and the others go on.\nstatus=0\n";
  for (const LeafGroups::Group& group : fabric.groups) {
    for (const std::string& host : group.hosts) {
      const std::string& name = nodes.empty() ? host : spellings[analysis::host_key(host)];
      if (!name.empty())
        script += fmt::format("kubectl label --overwrite node {} {} {} || status=1\n", to_lower(name),
                              shell_word(fmt::format("{}={}", trim(keys[0]), group.name)),
                              shell_word(fmt::format("{}={}", trim(keys[1]), group.spine_group)));
    }
  }
  return script + "exit $status\n";
}

Result<int> check_tree(const Config& config, const LeafGroups& fabric, const std::vector<std::string>& nodes) {
  const std::string& path = config.parameters.at("check");
  const auto text = read_text_file(path, 16 * kMebibyte);
  if (!text) return fail(text.error());
  const auto tree = formats::parse_slurm_tree(*text);
  if (!tree && tree.error().cause == Error::Cause::unavailable) return fail("{}: {}", path, tree.error().message);
  const WallTime now = date_now();
  answers::Report report{.verdict = analysis::compare_slurm_tree(tree, fabric, nodes, now),
                         .checked = fabric.checked,
                         .dump = fabric.dump};
  if (nodes.empty())
    report.notes.emplace_back("Slurm's nodes are not known; run it where sinfo works, or give --nodes");
  return print_json(config, report, [&](const answers::Json& json) {
    const answers::Report printable = json;
    return Rendered{report_as_text(printable, WallTime::min(), false), static_cast<int>(printable.verdict.status)};
  });
}

Result<std::string> tree_as_text(const Config& config, const LeafGroups& fabric,
                                 const std::vector<std::string>& nodes) {
  if (config.format == Format::json) return answers::to_text(fabric) + '\n';
  if (config.format == Format::kubernetes) return as_label_script(fabric, nodes, config.parameters.at("labels"));
  const formats::SlurmTree tree = analysis::as_slurm_tree(fabric, nodes);
  return config.format == Format::slurm_yaml ? formats::as_topology_yaml(tree) : formats::as_topology_conf(tree);
}

Result<int> write_tree(const Config& config, const LeafGroups& fabric, const std::vector<std::string>& nodes) {
  const auto text = tree_as_text(config, fabric, nodes);
  if (!text) return fail(text.error());
  if (fabric.nameless_adapters > 0)
    fmt::print(stderr, "Left out: {} without a host's name.\n",
               counted(fabric.nameless_adapters, "adapter", "adapters"));
  for (const std::string& doubt : fabric.doubts) fmt::print(stderr, "Incomplete: {}\n", printable(doubt));
  return write_all(STDOUT_FILENO, *text).map([&] {
    return static_cast<int>(fabric.doubts.empty() ? Status::ok : Status::unknown);
  });
}

Result<int> run_topology(const Config& config) {
  const bool is_check = !config.parameters.at("check").empty();
  if (is_check && config.format != Format::text && config.format != Format::json)
    return fail("--check reads both of Slurm's formats, and writes text or JSON");
  if (!config.parameters.at("labels").empty() && config.format != Format::kubernetes)
    return fail("--labels needs --format=kubernetes");
  if (!config.parameters.at("nodes").empty() && !is_check && config.format == Format::json)
    return fail("--nodes has no effect on --format=json, which lists all hosts");
  auto answers = Answers::open(config);
  if (!answers) return fail(answers.error());
  answers->read();
  const auto fabric = answers->text_of("/api/v1/leaf_groups").and_then(parse_answer<LeafGroups>);
  if (!fabric) return fail(fabric.error());
  if (!has_plain_names(*fabric)) return fail("the answer has names that are not those of hosts or switches");
  return scheduler_nodes(config, *fabric).and_then([&](const std::vector<std::string>& nodes) {
    return is_check ? check_tree(config, *fabric, nodes) : write_tree(config, *fabric, nodes);
  });
}

}  // namespace

Question scheduler_question() {
  const CommandSpec topology{
      .name = "topology",
      .summary = "Write the topology for Slurm or Kubernetes, or check Slurm's file",
      .examples =
          "  infiniband_exporter topology --format=slurm >topology.conf\n"
          "  infiniband_exporter topology --format=kubernetes --url=http://head:9315 | sh\n"
          "  infiniband_exporter topology --check=/etc/slurm/topology.conf     it exits as check does\n",
      .audience = kReading | kAsking,
      .flags = {{"check", "FILE", "Compare this topology.conf or topology.yaml with the fabric", false},
                {"nodes", "HOSTS", "Only these hosts [Slurm's nodes, where sinfo works]", false},
                {"labels", "LEAF,SPINE", "The keys of the two labels [fabric.topograph.run/tier-0 and tier-1]"}},
      .formats = {Format::json, Format::slurm, Format::slurm_yaml, Format::kubernetes},
      .exits_with_status = true,
      .prepare = [](Config& /*config*/, CommandSpec::Collectors& given,
                    bool /*is_native*/) { given.emplace("switch.base-metrics", false); },
      .run = run_topology};
  return {.routes = {{"leaf_groups", as_json<answer_leaf_groups>}}, .commands = {topology}};
}

}  // namespace ibx::app
