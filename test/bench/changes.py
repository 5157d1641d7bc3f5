"""How soon a change is in the verdict on 2,500 switches, and how the routes answer when half of them are gone."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from typing import Any

from rig.exporter import Daemon, eventually
from rig.findings import QUIET
from rig.simulator import Fabric, Wire
from rig.topologies import fat_tree, switch_id

from . import Figures, timed
from .fabric import HEADERS, SERVICE_US

RADIX = 40
ROUTES = ["/-/healthy", "/-/ready", "/", *(f"/api/v1/{name}" for name in ("findings", "topology", "host", "events", "jobs", "cables?limit=200", "cables?work_list=1", "links?worst=20", "places?match=leaf0001"))]


def cables_of(topology: str, switch: int) -> list[str]:
    """The simulator's commands that plug them in."""
    record = re.search(rf'^Switch\s+\d+ "{switch_id(switch)}".*\n((?:\[.*\n)+)', topology, re.M)
    assert record
    return [f'Link "{switch_id(switch)}"[{port}] {far}' for port, far in re.findall(r'^\[(\d+)\]\s+("[^"]+"\[\d+\])', record[1], re.M)]


def sentences_of(verdict: dict[str, Any]) -> list[str]:
    return [*verdict["doubts"], *(finding["summary"] for finding in verdict["findings"] if finding["severity"] != "info")]


def with_half_gone(fabric: Fabric, daemon: Daemon, switches: int) -> Figures:
    """The slowest answer of each route, from the loss until 20 s after the verdict has listed the switches."""
    fabric.stop_subnet_manager(patience_s=300)  # Its answers to so many traps would deadlock the simulator.
    gone = range(11, switches, 2)
    fabric.console(*(f'Unlink "{switch_id(switch)}"' for switch in gone))
    figures: Figures = {}
    started = time.monotonic()
    while (elapsed := time.monotonic() - started) < figures.get("half_listed_s", 600) + 20:
        for route in ROUTES:
            figures[route] = max(figures.get(route, 0), timed(lambda: daemon.get(route, HEADERS))())
        listed = sum(finding["check"] == "device_unresponsive" for finding in daemon.json("/api/v1/findings")["findings"])
        if listed > len(gone) / 2:
            figures.setdefault("half_listed_s", elapsed)
        time.sleep(1)
    return figures | {"gone": len(gone), "listed": listed, "peak_mb_half_gone": daemon.memory_kb("VmHWM") / 1024}


def on_a_large_fabric(switches: int = 2500) -> Figures:
    topology = fat_tree(switches, RADIX)
    with Fabric(topology, timeout_s=1800) as fabric:
        fabric.console(f'Unlink "{switch_id(7)}"', f'Unlink "{switch_id(3)}"[2]')
        (fabric.dir / "plan.csv").write_text(f"from,from_port,to,to_port\nleaf0003,2,node{3 * RADIX // 2 + 1:05d},1\nleaf0007,1,node{7 * RADIX // 2:05d},1\n")
        flags = [QUIET, "--state.directory=state", "--fabric.expected-topology=plan.csv", "--ibnetdiscover.cache-ttl=1h"]
        with Daemon(*flags, fabric=fabric, env=Wire(fabric, service_us=SERVICE_US).env) as daemon:
            eventually(lambda: daemon.get("/-/ready")[0].status == 200, 900)
            discovered_at = time.monotonic()
            daemon.get("/metrics", HEADERS)

            def names(text: str) -> bool:
                time.sleep(0.1)
                return any(text in sentence for sentence in sentences_of(daemon.json("/api/v1/findings")))

            def seconds_until(commands: list[str], is_told: Callable[[], bool]) -> float:
                """From the start of the next reading. On this many switches, the subnet manager has not routed anew by then."""
                assert not is_told()
                for command in commands:
                    fabric.console(command)
                    time.sleep(0.05)  # A burst of traps can deadlock the simulator and the subnet manager.
                started = time.perf_counter()
                daemon.get("/metrics", HEADERS)
                eventually(is_told, 60)
                return time.perf_counter() - started

            figures = {
                "new_cable_s": seconds_until(cables_of(topology, 3)[1:2], lambda: not names("leaf0003 port 2")),
                "new_switch_s": seconds_until(cables_of(topology, 7), lambda: not names("nor cabled to it: leaf0007")),
                "dead_switch_s": seconds_until([f'Unlink "{switch_id(9)}"'], lambda: names("leaf0009")),
            }
            since = time.monotonic() - discovered_at
            figures["whole_discoveries"] = int((daemon.scrape(timeout_s=300).value("infiniband_exporter_topology_age_seconds") or 0) < since)
            figures["peak_mb"] = daemon.memory_kb("VmHWM") / 1024
            return figures | with_half_gone(fabric, daemon, switches)
