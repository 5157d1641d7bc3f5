"""Real daemons on made-up hosts, for a head to watch."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

from .ethernet import RoceHost, named
from .exporter import Daemon
from .node import Node, address_of, pcie
from .topologies import hca_gid


def fabric_host(home: Path, number: int, lanes: int = 16) -> Node:
    """The host of the simulator's adapter with that number."""
    node = Node(home / f"node{number:05d}")
    node.infiniband(0, {"gids/0": hca_gid(number)}, node.function(address_of(0), pcie(lanes=lanes)))
    return node


def serve_node(stack: ExitStack, node: Node, *flags: str) -> Daemon:
    return stack.enter_context(Daemon("--no-collector.switch", node.flag, *flags, launcher=named(node.root.name)))


def serve_roce(stack: ExitStack, host: RoceHost, *flags: str) -> Daemon:
    often = [f"--collector.{name}.interval=1s" for name in ("cable", "phy", "lldp")]
    return stack.enter_context(Daemon(*host.flags, *often, *flags, env=host.env, launcher=named(host.home.name)))


def watching(daemons: list[Daemon], interval: str = "200ms") -> list[str]:
    return [f"--cluster.interval={interval}", *(f"--cluster.url=http://127.0.0.1:{daemon.port}" for daemon in daemons)]
