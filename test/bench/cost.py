"""What the series cost a Prometheus, and what a fabric of 100,000 ports costs the exporter."""

from __future__ import annotations

import gzip
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from rig.exporter import Daemon, eventually
from rig.findings import QUIET
from rig.prometheus import Prometheus
from rig.simulator import Fabric, Wire
from rig.topologies import fat_tree, hca_id, switch_id

from . import Figures, medians, timed
from .fabric import HEADERS, SERVICE_US

RADIX = 40


def usage_of(pid: int) -> tuple[float, float]:
    """Peak memory in MiB, and CPU seconds."""
    [peak] = [line.split()[1] for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM")]
    times = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[11:13]
    return int(peak) / 1024, sum(map(int, times)) / os.sysconf("SC_CLK_TCK")


def profiles(topology: str) -> Figures:
    """Two Prometheus servers scrape one daemon each, every 15 s for three minutes."""
    figures: Figures = {}
    with Fabric(topology) as fabric, ExitStack() as stack:
        servers = {}
        for profile in "full", "lean":
            daemon = stack.enter_context(Daemon(f"--metrics.profile={profile}", fabric=fabric))
            figures[f"{profile}_series"] = sum(not line.startswith(b"#") for line in gzip.decompress(daemon.get("/metrics", HEADERS)[1]).splitlines())
            job = {"port": daemon.port, "scrape_interval": "15s", "scrape_timeout": "15s"}
            servers[profile] = stack.enter_context(Prometheus(Path(tempfile.mkdtemp(dir=fabric.dir)), {"infiniband": job}))
        time.sleep(180)
        for profile, server in servers.items():
            figures[f"{profile}_mb"], figures[f"{profile}_cpu_s"] = usage_of(server.pid)
            figures[f"{profile}_scrapes"] = float(server.query("sum_over_time(up[10m])")[0]["value"][1])
    return figures | {f"lean_share_of_{name}": figures[f"lean_{name}"] / figures[f"full_{name}"] for name in ("series", "mb", "cpu_s")}


def mads_for_a_swap(fabric: Fabric, wire: Wire, daemon: Daemon) -> int:
    """Two ports of one switch trade their hosts. The sweep that notices it is left out."""

    def sent() -> int:
        return sum(wire.counts()[kind] for kind in ("directed", "sa"))

    before = sent()
    daemon.get("/metrics", HEADERS)
    usual = sent() - before
    leaf = switch_id(1)
    hosts = [hca_id(RADIX // 2), hca_id(RADIX // 2 + 1)]
    fabric.console_at_once(*(f'Unlink "{leaf}"[{port}]' for port in (1, 2)), *(f'Link "{leaf}"[{port}] "{hosts[2 - port]}"[1]' for port in (1, 2)))
    for port in 1, 2:
        fabric.set_counters(leaf, port, LinkDownedCounter=5)
    before = sent()
    daemon.get("/metrics", HEADERS)
    eventually(lambda: daemon.log().count("is a new link") == 2, 50)
    return sent() - before - usual


def hundred_thousand_ports() -> Figures:
    """With EARLIER_BINARY set, that one reads the large fabric too."""
    figures: Figures = {}
    with ExitStack() as stack:
        running, scrapes = {}, {}
        for switches in 2500, 109:  # The slow one first, so that no topology is due again before the end.
            fabric = stack.enter_context(Fabric(fat_tree(switches, RADIX), timeout_s=1800))
            wire = Wire(fabric, service_us=SERVICE_US)  # The counters of `modern` never move, and so would hide the swap.
            started = time.perf_counter()
            daemon = stack.enter_context(Daemon(QUIET, "--state.directory=state", fabric=fabric, env=wire.env))
            eventually(lambda: daemon.get("/-/ready")[0].status == 200, 900)
            figures[f"discovery_s_{switches}"] = time.perf_counter() - started
            figures[f"ports_{switches}"] = gzip.decompress(daemon.get("/metrics", HEADERS)[1]).count(b"\ninfiniband_switch_port_symbol_error_total{")
            running[switches] = fabric, wire, daemon
            scrapes[f"scrape_s_{switches}"] = timed(lambda daemon=daemon: daemon.get("/metrics", HEADERS))  # type: ignore[misc]
        if binary := os.environ.get("EARLIER_BINARY"):
            fabric, wire, _ = running[2500]
            earlier = stack.enter_context(Daemon(QUIET, "--state.directory=earlier", fabric=fabric, env=wire.env, binary=binary))
            scrapes["earlier_scrape_s_2500"] = timed(lambda: earlier.get("/metrics", HEADERS))
            eventually(lambda: earlier.get("/-/ready")[0].status == 200, 900)
            earlier.get("/metrics", HEADERS)
        figures |= medians(7, **scrapes)
        if binary:
            figures["earlier_peak_mb_2500"] = earlier.memory_kb("VmHWM") / 1024
        figures |= {f"peak_mb_{switches}": daemon.memory_kb("VmHWM") / 1024 for switches, (_, _, daemon) in running.items()}
        for switches, (fabric, wire, daemon) in running.items():
            figures[f"us_a_port_{switches}"] = figures[f"scrape_s_{switches}"] / figures[f"ports_{switches}"] * 1e6
            figures[f"swap_mads_{switches}"] = mads_for_a_swap(fabric, wire, daemon)
            figures[f"peak_mb_after_swap_{switches}"] = daemon.memory_kb("VmHWM") / 1024
        if binary:
            earlier.get("/metrics", HEADERS)
            eventually(lambda: earlier.log().count("is a new link") == 2, 300)
            figures["earlier_peak_mb_after_swap_2500"] = earlier.memory_kb("VmHWM") / 1024
    return figures
