#include "infiniband_exporter/commands/command_line.h"

namespace ibx::app {

std::span<const CommandSpec> all_commands() {
  // clang-format off
  static constexpr auto kCommands = std::to_array<CommandSpec>({
    {"check", Mode::check, kCheck, "", "text json line", "Say what is wrong; exit 0 fine, 1 warning, 2 critical, 3 unknown",
     "  infiniband_exporter check                           the whole fabric, and this host\n"
     "  infiniband_exporter check --no-collector.switch     this host alone; it sends no MAD\n"
     "  infiniband_exporter check --no-collector.switch --interval=0 --format=line --findings.expect-ports=8\n"
     "  infiniband_exporter check --job=4711                only what can hurt that job\n"
     "  infiniband_exporter check --url=http://head:9315    what a daemon knows, without waiting\n"},
    {"events", Mode::events, kEvents, "", "text json", "Say what happened, and when",
     "  infiniband_exporter events --url=http://head:9315 --since=2h\n"
     "  infiniband_exporter events --url=http://head:9315 --since=02:30 --until=03:30 --match=leaf0002/10\n"
     "  infiniband_exporter events --state.directory=/var/lib/infiniband_exporter --match='node[010-041]'\n"},
    {"path", Mode::path, kPath, "FROM TO", "text json", "Show the way between two hosts, hop by hop; it exits as check does",
     "  infiniband_exporter path node00001 node00030                     each pair of like-named adapters, both ways\n"
     "  infiniband_exporter path node00001:mlx5_0 lid:43 --url=http://head:9315\n"},
    {"routes", Mode::routes, kPath, "SWITCH", "text json", "List a switch's forwarding table by name",
     "  infiniband_exporter routes leaf0003\n"},
    {"probe", Mode::probe, kProbe, "HOST", "text json", "Try RDMA to another host's exporter; it exits as check does",
     "  infiniband_exporter probe 192.0.2.2                            that host runs with --probe.listen-address=:9315\n"
     "  infiniband_exporter probe 192.0.2.2:9315 --source=192.0.2.1 --tos=106\n"
     "  infiniband_exporter probe 192.0.2.2 --url=http://gpu001:9315   from gpu001\n"},
    {"cables", Mode::cables, kCables, "", "text json csv", "List the cables, with their serial numbers and light",
     "  infiniband_exporter cables --match=leaf0003\n"
     "  infiniband_exporter cables --format=csv >plan.csv           today's fabric, as a cabling plan\n"
     "  infiniband_exporter cables --work-list --fabric.expected-topology=plan.csv\n"},
    {"report", Mode::report, kReport, "FILE", "", "Write an archive for a bug report",
     "  infiniband_exporter report bug.tar.gz --collector.hca    give it the flags that show the fault\n"
     "  infiniband_exporter report --anonymize bug.tar.gz\n"},
    {"metrics", Mode::metrics, 0, "", "", "Print the metric reference, as Markdown",
     "  infiniband_exporter metrics | grep link_downed\n"},
  });
  // clang-format on
  return kCommands;
}

}  // namespace ibx::app
