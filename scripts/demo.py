"""Runs the exporter on a simulated fabric, with moving traffic and three faults. Started by scripts/run."""

from __future__ import annotations

import math
import os
import random
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

from rig import BINARY
from rig.simulator import Fabric
from rig.topologies import fat_tree, switch_id

SWITCHES, LEAVES, RADIX = 12, 8, 16
LINK_WORDS_PER_SECOND = 100e9 / 8 / 4
NARROW_LINK = (3, 7)
NOISY_LINK = (5, 11)
PULLED_CABLE = (1, 14)
WAITING_PORTS = {NARROW_LINK: 6e6, (9, 13): 2e6, (8, 14): 0.7e6}  # Ticks a second, too few for a finding.


@dataclass
class Flow:
    switch: int
    port: int
    share: float
    phase: float
    words: float = 0


def make_flows() -> list[Flow]:
    chance = random.Random(1)
    places = [(switch, port) for switch in range(SWITCHES) for port in range(1, RADIX + 1)]
    return [Flow(*place, 0.24 if place == NARROW_LINK else chance.uniform(0.05, 0.8), chance.uniform(0, 7)) for place in places]


def advance(fabric: Fabric, flows: list[Flow], elapsed: float, step: float) -> None:
    for flow in flows:
        flow.words += LINK_WORDS_PER_SECOND * flow.share * (0.8 + 0.2 * math.sin(elapsed / 20 + flow.phase)) * step
        fabric.set_counters(switch_id(flow.switch), flow.port, "PortCountersExtended", PortXmitData=int(flow.words))
    # These counters are narrow; starting them again keeps them from sticking.
    fabric.set_counters(switch_id(NOISY_LINK[0]), NOISY_LINK[1], SymbolErrorCounter=int(elapsed * 9) % 60000)
    for (switch, port), rate in WAITING_PORTS.items():
        fabric.set_counters(switch_id(switch), port, PortXmitWait=int(elapsed * rate) % 4_000_000_000)


def announce(fabric: Fabric, flags: list[str]) -> None:
    settings = " ".join(f"{name}={shlex.quote(fabric.env[name])}" for name in ("IBSIM_SOCKNAME", "SIM_HOST", "LD_PRELOAD"))
    check = fabric.dir / "check"
    check.write_text(f'#!/bin/sh\ncd {fabric.dir} && {settings} exec {shlex.join([BINARY, "check", *flags])} "$@"\n')
    check.chmod(0o755)
    print(
        "\nThis host has no InfiniBand port, so THE FABRIC IS SIMULATED (ibsim and OpenSM).\n"
        "It has made-up traffic and three planted faults: a narrow link, a noisy link and a pulled cable.\n\n"
        "  Status page   http://localhost:9315/  (unless you chose another address)\n"
        f"  In a terminal {check}\n"
        "  To stop       Ctrl-C\n",
        file=sys.stderr,
    )


def run(fabric: Fabric, user_flags: list[str]) -> int:
    (fabric.dir / "expected").write_text(fabric.run(["ibnetdiscover"]).stdout)
    fabric.console(f'Unlink "{switch_id(PULLED_CABLE[0])}"[{PULLED_CABLE[1]}]')
    flags = [f"--fabric.expected-topology={fabric.dir}/expected"]
    announce(fabric, flags)
    # In the caller's directory, for the paths in their flags. libumad2sim tidies its own files away on exit.
    exporter = fabric.spawn([BINARY, *flags, *user_flags], cwd=os.getcwd())
    flows, started, elapsed = make_flows(), time.monotonic(), 0.0
    try:
        while exporter.poll() is None:
            previous, elapsed = elapsed, time.monotonic() - started
            advance(fabric, flows, elapsed, elapsed - previous)
            time.sleep(0.25)
    except KeyboardInterrupt:
        exporter.terminate()
    try:
        return exporter.wait(10)
    except subprocess.TimeoutExpired:
        return 1


def main() -> int:
    for stop in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(stop, signal.default_int_handler)
    try:
        with Fabric(fat_tree(SWITCHES, RADIX, rates={NARROW_LINK: "1xEDR"})) as fabric:
            return run(fabric, sys.argv[1:])
    except KeyboardInterrupt:
        return 0


if __name__ == "__main__":
    sys.exit(main())
