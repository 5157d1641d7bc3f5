"""What a binary offers, as lines that can be compared between releases. To record a release:

    cd test && python3 -m rig.interface >fixtures/interface/VERSION.txt
"""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .exporter import Daemon, run
from .simulator import Fabric
from .sysfs import adapter, roce_adapter, under, write_tree
from .topologies import fat_tree, switch_id

ROUTES = ("/", "/metrics", "/healthz", "/-/healthy", "/-/ready", "/api/v1/findings", "/api/v1/topology", "/api/v1/host", "/api/v1/events")


def _fields(value: object, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _fields(item, path + "[]")
    elif value is not None:
        yield f"json {path} {'number' if type(value) in (int, float) else type(value).__name__}"


def _printed() -> Iterator[str]:
    overview = run("--help").stdout
    commands = re.findall(r"^  ([a-z]+) ", overview.partition("Subcommands:")[2], re.M)
    yield from (f"command {command}" for command in commands)
    for text in overview, *(run(command, "--help").stdout for command in commands):
        yield from (f"flag {flag}" for flag in re.findall(r"^  (--[\w.-]+)", text, re.M))
    for name, kind, labels in re.findall(r"^\| `(\w+)` \| (\w+) \|([^|]*)\|", run("metrics").stdout, re.M):
        yield f"metric {name} {kind} {','.join(sorted(re.findall('[a-z_]+', labels)))}".strip()


def _served(fabric: Fabric, host: str) -> Iterator[str]:
    with Daemon("--collector.hca", host, fabric=fabric) as daemon:
        daemon.scrape()
        fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=65535)
        for name, labels in daemon.scrape().keys():
            yield f"series {name} {','.join(sorted(label for label, _ in labels))}".strip()
        for route in ROUTES:
            response, body = daemon.get(route)
            if response.status == 200:
                yield f"route {route}"
                yield from _fields(json.loads(body), route) if route.startswith("/api/") else ()


def _checked(fabric: Fabric, host: str, nothing: str) -> Iterator[str]:
    result = run("check", "--format=json", "--interval=10ms", host, fabric=fabric)
    yield f"exit check warning {result.returncode}"
    yield from _fields(json.loads(result.stdout), "check")
    result = run("check", "--format=json", "--no-collector.switch", nothing)
    yield f"exit check nothing {result.returncode}"
    yield from (f"check {skipped['check']}" for skipped in json.loads(result.stdout)["skipped"])
    yield f"exit check healthy {run('check', '--interval=0', '--no-collector.switch', host).returncode}"
    yield f"exit usage {run('--no-such-flag').returncode}"


def describe() -> set[str]:
    bond = under("class/net", {"bond0/bonding/mode": "active-backup 1", "bond0/bonding/slaves": "eth0", "eth0/bonding_slave/mii_status": "up"})
    with tempfile.TemporaryDirectory() as scratch, Fabric(fat_tree()) as fabric:
        host = write_tree(Path(scratch, "host"), adapter("mlx5_0", {"counters/symbol_error": 0}) | roce_adapter("mlx5_1", "bond0") | bond)
        return {*_printed(), *_served(fabric, host), *_checked(fabric, host, write_tree(Path(scratch, "nothing"), {}))}


if __name__ == "__main__":
    print(*sorted(describe()), sep="\n")
