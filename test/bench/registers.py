"""The collectors of access registers, beside NVIDIA's mstlink."""

from __future__ import annotations

import random
import statistics
import time

from rig import BINARY
from rig.exporter import Daemon
from rig.registers import ALL, Registers
from rig.simulator import Fabric

from . import Figures, medians, timed
from .fabric import HEADERS, Setup, await_first_round

SAMPLED_PORTS = 8


def scrape_for(daemon: Daemon, seconds: int) -> None:
    """Every 5 s."""
    start = time.monotonic()
    for due in range(5, seconds + 1, 5):
        daemon.get("/metrics", HEADERS)
        time.sleep(max(0, start + due - time.monotonic()))


def beside_mstlink(topology: str) -> Figures:
    """Register requests are answered at once, for both. A round takes what it adds to a runonce."""
    with Fabric(topology) as fabric:
        setup = Setup(fabric)
        ports = len(setup.ports)
        theirs = Registers(fabric)
        sample = random.Random(1).sample([port for port in setup.ports if int(port[1]) <= 40], SAMPLED_PORTS)
        start = time.perf_counter()
        for lid, port, _ in sample:
            theirs.tool("mstlink", int(lid), "-p", port, "-c", "-m")
        mstlink_s = (time.perf_counter() - start) / SAMPLED_PORTS
        mstlink_mads = len(theirs.sent()) / SAMPLED_PORTS

        def run_once(*flags: str) -> None:
            fabric.run([BINARY, "--exporter.runonce", "--exporter.output=out.prom", "--exporter.lockfile=lock", *flags], env=ours.env).check_returncode()

        ours = Registers(fabric, env=setup.wire.env, logs=False)
        times = medians(3, with_s=timed(lambda: run_once(*ALL)), without_s=timed(run_once))
        round_s = times["with_s"] - times["without_s"]

        counted = Registers(fabric, env=setup.wire.env)
        with Daemon(*ALL, *(f"{flag}.interval=20s" for flag in ALL), "--state.directory=paced", fabric=fabric, env=counted.env) as daemon:
            await_first_round(daemon)
            first = len(counted.sent())
            scrape_for(daemon, 25)
            before = len(counted.sent())
            scrape_for(daemon, 20)
            later = len(counted.sent()) - before
            peak_mb = daemon.memory_kb("VmHWM") / 1024

        # An interval of a millisecond keeps one daemon in a round all the time.
        with Daemon(*ALL, fabric=fabric, env=ours.env) as resting:
            await_first_round(resting)
            scrape = setup.scraper(resting)
            resting_s = statistics.median(scrape() for _ in range(9))
        with Daemon(*ALL, *(f"{flag}.interval=1ms" for flag in ALL), "--state.directory=state", fabric=fabric, env=ours.env) as busy:
            await_first_round(busy)
            scrape = setup.scraper(busy)
            busy_s = statistics.median(scrape() for _ in range(9))
            busy_peak_mb = busy.memory_kb("VmHWM") / 1024
    return {
        "mstlink_s_a_port": mstlink_s,
        "mstlink_mads_a_port": mstlink_mads,
        "first_round_s": round_s,
        "faster_than_mstlink": mstlink_s / (round_s / ports),
        "first_round_mads_a_port": first / ports,
        "later_round_mads_a_port": later / ports,
        "scrape_s": resting_s,
        "scrape_during_a_round_s": busy_s,
        "times_during_a_round": busy_s / resting_s,
        "peak_mb": peak_mb,
        "peak_mb_in_endless_rounds": busy_peak_mb,
    }
