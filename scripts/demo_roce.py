"""Runs the exporter on a made-up RoCE host with planted faults. Started by scripts/run --roce."""

from __future__ import annotations

import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rig import BINARY
from rig.ethernet import RoceHost, qsfp28
from rig.exporter import eventually

ADAPTERS = 6
WITHOUT_PFC, DIM, NOISY, PULLED, MISPLACED = range(1, ADAPTERS)


def announce(home: Path) -> None:
    print(
        "\nTHIS ROCE HOST IS MADE UP, and so are its optics and its switches. Of its six adapters, mlx5_0 is healthy.\n"
        "The others have a switch port without PFC, a dim lane, bit errors, a pulled cable and a cable in the wrong port.\n\n"
        "  Status page   http://localhost:9315/#/host  (unless you chose another address)\n"
        f"  In a terminal {home}/infiniband_exporter check --url=http://localhost:9315\n"
        "  To stop       Ctrl-C\n",
        file=sys.stderr,
    )


def prepare(home: Path) -> tuple[RoceHost, list[str]]:
    host = RoceHost(home, ADAPTERS, slot=7)
    host.hear(WITHOUT_PFC, f"leaf{WITHOUT_PFC}", "swp7", pfc=0)
    host.plug(DIM, qsfp28("MT007FT00002", received=(900, 30, 920, 930)))
    host.hear(MISPLACED, f"leaf{MISPLACED}", "swp8")
    name = subprocess.check_output(["uname", "-n"], text=True).strip()
    rows = [f"{name},mlx5_{number},leaf{number},swp7\n" for number in range(ADAPTERS)]
    (home / "plan.csv").write_text("from,from_port,to,to_port\n" + "".join(rows))
    (home / "infiniband_exporter").write_text(f'#!/bin/sh\nexec {shlex.quote(BINARY)} "$@"\n')
    (home / "infiniband_exporter").chmod(0o755)
    often = [f"--{name}.interval=2s" for name in ("collector.phy", "collector.lldp", "findings")]
    return host, [*host.flags, *often, f"--fabric.expected-topology={home}/plan.csv", f"--state.directory={home}/state"]


def run(home: Path, user_flags: list[str]) -> int:
    host, flags = prepare(home)
    announce(home)
    exporter = subprocess.Popen([BINARY, *flags, *user_flags], env=host.env)
    started, is_pulled = time.monotonic(), False
    try:
        while exporter.poll() is None:
            elapsed = time.monotonic() - started
            for number in range(ADAPTERS):
                host.count(number, int(elapsed * (3e6 if number == NOISY else 900)), int(elapsed * 4) if number == NOISY else 0)
            # By then the exporter has seen this cable and its switch.
            if elapsed > 6 and not is_pulled:
                host.cut(PULLED)
                is_pulled = True
            time.sleep(0.2)
    except KeyboardInterrupt:
        exporter.terminate()
    eventually(lambda: exporter.poll() is not None)
    return exporter.returncode


if __name__ == "__main__":
    for stop in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(stop, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="roce-") as directory:
        sys.exit(run(Path(directory), sys.argv[1:]))
