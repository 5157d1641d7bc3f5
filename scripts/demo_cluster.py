"""Runs the exporter as the head of a few made-up hosts, each with a real daemon. Started by scripts/run --cluster."""

from __future__ import annotations

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from rig import BINARY
from rig.cluster import fabric_host, serve_node, serve_roce, watching
from rig.ethernet import RoceHost, qsfp28
from rig.exporter import free_port
from rig.node import DOWN
from rig.registers import Registers
from rig.simulator import Fabric
from rig.sysfs import write_tree
from rig.topologies import fat_tree, hca_id

Head = tuple["subprocess.Popen[str]", Callable[[], None]]


def on_infiniband(stack: ExitStack, home: Path, flags: list[str]) -> Head:
    print(
        "\nTHE FABRIC IS SIMULATED, and the hosts are made up. node00005 has a narrow PCIe link, the cable of node00009\n"
        "is pulled in a moment, and one daemon does not run.",
        file=sys.stderr,
    )
    fabric = stack.enter_context(Fabric(fat_tree()))
    nodes = {number: fabric_host(home, number, lanes=4 if number == 5 else 16) for number in (4, 5, 8, 9, 12)}
    members = [*watching([serve_node(stack, node, "--findings.interval=2s") for node in nodes.values()], "2s"), f"--cluster.url=http://127.0.0.1:{free_port()}"]

    def pull() -> None:
        fabric.console(f'Unlink "{hca_id(9)}"')
        nodes[9].set("mlx5_0", DOWN)

    return fabric.spawn([BINARY, *members, *flags], env=Registers(fabric).env), pull


def on_roce(stack: ExitStack, home: Path, flags: list[str]) -> Head:
    print("\nTHESE ROCE HOSTS ARE MADE UP. gpu2 has a dim lane, gpu6 crossed rails, and a cable of gpu4 is pulled in a moment.", file=sys.stderr)
    hosts = [RoceHost(home / f"gpu{slot}", slot=slot) for slot in range(1, 7)]
    hosts[1].plug(1, qsfp28("MT002FT00001", received=(900, 30, 920, 930)))
    for number in 0, 1:
        hosts[5].hear(number, f"leaf{1 - number}", "swp6")
    members = watching([serve_roce(stack, host, "--findings.interval=2s") for host in hosts], "2s")
    return subprocess.Popen([BINARY, "--no-collector.switch", *members, *flags], text=True), lambda: hosts[3].cut(0)


def run(stack: ExitStack, arguments: list[str]) -> int:
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cluster-")))
    flags = [write_tree(home / "head", {}), f"--state.directory={home}/state", "--findings.interval=2s"]
    flags += [flag for flag in arguments if flag not in ("--cluster", "--roce")]
    head, pull_cable = (on_roce if "--roce" in arguments else on_infiniband)(stack, home, flags)
    print(
        "\n  Status page   http://localhost:9315/#/hosts  (unless you chose another address)\n"
        f"  In a terminal {BINARY} check --url=http://localhost:9315\n"
        "  To stop       Ctrl-C\n",
        file=sys.stderr,
    )
    try:
        time.sleep(6)  # By then the daemons have seen that cable.
        pull_cable()
        return head.wait()
    except KeyboardInterrupt:
        head.terminate()
        return head.wait()


if __name__ == "__main__":
    for stop in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(stop, signal.default_int_handler)
    with ExitStack() as cleanup:
        status = run(cleanup, sys.argv[1:])
    sys.exit(status)
