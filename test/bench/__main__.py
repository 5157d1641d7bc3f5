"""Prints one line of JSON for each benchmark that is named, or for all."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable

from rig import SHARED_DATA
from rig.topologies import fat_tree, read_topology

from . import Figures, audit, changes, cluster, cost, discovery, dumps, events, explain, fabric, growth, host, operations, records, registers, users


def selene() -> str:
    return read_topology(SHARED_DATA / "topologies/selene-compute.topo.gz")


BENCHMARKS: dict[str, Callable[[], Figures]] = {
    "peers": lambda: fabric.beside_peers(fat_tree(109, 36), rounds=5),
    "details": lambda: fabric.details_and_silence(fat_tree(109, 36)),
    "large": cost.hundred_thousand_ports,
    "discovery": lambda: discovery.at_all_sizes(selene()),
    "changes": changes.on_a_large_fabric,
    "dump": dumps.hundred_thousand_ports,
    "growth": growth.at_ten_times_the_size,
    "lean": lambda: cost.profiles(selene()),
    "selene": lambda: fabric.beside_peers(selene(), rounds=7),
    "defaults": lambda: fabric.with_default_flags(selene()),
    "page": lambda: fabric.page(selene()),
    "registers": lambda: registers.beside_mstlink(selene()),
    "jobs": lambda: operations.paths_and_jobs(selene()),
    "audit": lambda: audit.rails_and_routes(selene()),
    "diagnosis": lambda: operations.measure("diagnosis", selene()),
    "records": lambda: records.ninety_days(selene()),
    "explain": explain.a_gigabyte,
    "fleet": explain.a_thousand_daemons,
    "cluster": lambda: cluster.with_thousands_of_hosts(selene()),
    "plans": lambda: operations.measure("100000"),
    "events": events.a_million,
    "host": host.beside_node_exporter,
    "users": users.ten_thousand_queue_pairs,
    "topology": lambda: growth.at_ten_times_the_size("topology"),
    "node": host.node_check,
}
NEED_PUBLIC_DATA = ("selene", "defaults", "discovery", "cluster", "lean", "page", "registers", "jobs", "audit", "diagnosis", "records", "host", "node")


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
    for name in sys.argv[1:] or BENCHMARKS:
        if name in NEED_PUBLIC_DATA and not SHARED_DATA.is_dir():
            print(f"{name}: skipped, as the public data in ../shared is not here")
        else:
            print(f"{name}:", json.dumps({key: round(value, 3) for key, value in BENCHMARKS[name]().items()}), flush=True)


main()
