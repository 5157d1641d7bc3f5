"""Time and memory at ten times the size, for each kind of large input. The rounds of both sizes are interleaved."""

from __future__ import annotations

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rig import BINARY
from rig.registers import Registers
from rig.simulator import Fabric
from rig.topologies import fat_tree

from . import Figures, dumps, explain, records

ROUNDS = 9


def cost_of(arguments: list[str], must_say: str) -> tuple[float, float]:
    """Seconds, and peak MiB."""
    start = time.perf_counter()
    result = subprocess.run(["/usr/bin/time", "--format=%M", BINARY, *arguments], capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    assert must_say in result.stdout, result.stdout[:500] + result.stderr
    return seconds, int(result.stderr.split()[-1]) / 1024


def check_dump(folder: Path, scale: int) -> list[str]:
    dumps.write_dump(folder / "ibdiagnet2.db_csv", leaves=148 * scale)
    return ["check", "--format=json", f"--fabric.dump={folder}"]


def explain_log(folder: Path, scale: int) -> list[str]:
    explain.write_log(folder / "log", explain.ERROR, 10**8 * scale)
    return ["explain", "--format=json", str(folder / "log")]


def check_plan(folder: Path, scale: int) -> list[str]:
    """A saved topology against a table, in which two hosts have changed places."""
    switches = 250 * scale
    (folder / "topology").write_text(fat_tree(switches, 40))
    hosts = [1, 0, *range(2, (switches - switches // 3) * 20)]
    rows = (f"leaf{place // 20:04d},{place % 20 + 1},node{host:05d},1\n" for place, host in enumerate(hosts))
    (folder / "plan.csv").write_text("from,from_port,to,to_port\n" + "".join(rows))
    return ["check", "--format=json", f"--fabric.dump={folder / 'topology'}", f"--fabric.expected-topology={folder / 'plan.csv'}"]


def write_tree(folder: Path, scale: int) -> list[str]:
    (folder / "topology").write_text(fat_tree(250 * scale, 40))
    return ["topology", f"--fabric.dump={folder / 'topology'}", "--slurm.squeue-path=/nonexistent/squeue"]


def rank_links(folder: Path, scale: int) -> list[str]:
    with Fabric(fat_tree(60 * scale, 36)) as fabric:
        records.fill_ninety_days(fabric, folder, Registers(fabric, logs=False).env)
    return ["links", "--worst=10", "--since=90d", "--format=json", f"--state.directory={folder}"]


INPUTS: dict[str, tuple[Callable[[Path, int], list[str]], str]] = {
    "dump": (check_dump, '"check":"link_errors"'),
    "log": (explain_log, '"status":12'),
    "plan": (check_plan, '"check":"link_miswired"'),
    "topology": (write_tree, "SwitchName=top"),
    "records": (rank_links, '"downs":1'),
}


def at_ten_times_the_size(*only: str) -> Figures:
    figures: Figures = {}
    for name in only or INPUTS:
        prepare, must_say = INPUTS[name]
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            commands = [prepare(Path(small), 1), prepare(Path(large), 10)]
            rounds = [[cost_of(command, must_say) for command in commands] for _ in range(ROUNDS)]
        for position, unit in enumerate(("s", "mib")):
            usual, tenfold = (statistics.median(costs[size][position] for costs in rounds) for size in (0, 1))
            figures |= {f"{name}_{unit}": tenfold, f"{name}_{unit}_growth": tenfold / usual}
    return figures
