"""Runs the exporter on a simulated fabric, with moving traffic and planted faults. Started by scripts/run."""

from __future__ import annotations

import itertools
import json
import math
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from rig import BINARY
from rig.registers import At, Registers
from rig.routes import tables_with
from rig.simulator import Fabric
from rig.sysfs import adapter, write_tree
from rig.topologies import fat_tree, hca_gid, hca_guid, hca_id, switch_guid, switch_id

SWITCHES, RADIX = 12, 16
LINK_WORDS_PER_SECOND = 100e9 / 8 / 4
# Each is a switch and its port.
NARROW_LINK = (3, 7)
NOISY_LINK = (5, 11)
PULLED_CABLE = (1, 14)
FADING_OPTIC = (6, 12)
BOUNCING_LINK = (7, 4)
CABLE_IN_REPAIR = (4, 2)
# Each is a host.
NOISY_ADAPTER = 3
OUTSIDE_THE_PARTITION = 49
MISROUTED = 50
SENDERS, RECEIVER = ("node00009", "node00017"), "node00030"
WAIT_TICKS_PER_SECOND = 33e6
BOUNCE_EVERY_S = 150
JOBS = "4711|research|node[00008-00031]|llm-train\n4712|cfd|node[00000-00007]|wing-mesh\n4713|research|node[00056-00063]|evaluate\n"


# What job 4713 prints each time that its link bounces.
JOB_LOG = """\
3: node00059:2417:2417 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB eth0:192.0.2.59<0>
0: step 18420, loss 2.113
1: [{time}] node00057:3310:3391 [0] transport/net_ib.cc:2453 NCCL WARN NET/IB: Got completion from peer 192.0.2.59<40112> with status=12 opcode=0 len=0 vendor err 129 (Send) hca mlx5_0
1: [{time}] node00057:3310:3391 [0] transport/net_ib.cc:2453 NCCL WARN NET/IB: Got completion from peer 192.0.2.59<40112> with status=5 opcode=0 len=0 vendor err 249 (Send) hca mlx5_0
0: [{time}] node00056:2981:3044 [0] misc/socket.cc:64 NCCL WARN socketProgress: Connection closed by remote peer node00057<51278>
srun: error: node00057: task 1: Exited with exit code 1
"""


def demo_fabric() -> str:
    """The adapters at leaves 4 and 5 belong to eight hosts with two rails, of which the last has them crossed."""
    text = fat_tree(SWITCHES, RADIX, {NARROW_LINK: "1xEDR"})
    for rail, host in itertools.product(range(2), range(8)):
        text = text.replace(f"node{32 + 8 * rail + host:05d} mlx5_0", f"gpu{host + 1} mlx5_{rail ^ (host == 7)}")
    for host in 52, 53, 54:  # They have not booted far enough to give their adapters a name.
        text = text.replace(f"node{host:05d} mlx5_0", "MT4119 ConnectX5   Mellanox Technologies")
    return text


def write_script(path: Path, text: str) -> None:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def misconfigure_subnet_manager(fabric: Fabric) -> None:
    """It leaves one host out of the partition, and has a leaf send another's traffic to the wrong port."""
    hosts = range(SWITCHES * 2 // 3 * RADIX // 2)
    members = ", ".join(f"{hca_guid(host)}=full" for host in hosts if host != OUTSIDE_THE_PARTITION)
    (fabric.dir / "partitions").write_text(f"Default=0x7fff: ALL=limited, SELF=full;\ncompute=0x2: {members};\n")
    fabric.stop_subnet_manager(patience_s=2)
    fabric.start_subnet_manager()  # Once it is up, its routes lead around the pulled cables.
    (fabric.dir / "tables").write_text(tables_with(fabric, {(MISROUTED // (RADIX // 2), MISROUTED): 1}, SWITCHES))
    fabric.stop_subnet_manager(patience_s=2)
    fabric.start_subnet_manager("-P", f"{fabric.dir}/partitions", "-R", "file,no_fallback", "-U", f"{fabric.dir}/tables")


class Faults:
    """Plants the faults, and keeps them going."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric, self.registers, self.lids = fabric, Registers(fabric, logs=False), fabric.lids()
        cables = json.loads(fabric.run([BINARY, "cables", "--format=json", "--no-collector.cable"]).stdout)["cables"]
        self.cables = [[At(self.lids[end["guid"]], end["port"]) for end in cable["ends"]] for cable in cables]
        rows = fabric.run([BINARY, "cables", "--format=csv", "--no-collector.cable"]).stdout.splitlines(keepends=True)
        (fabric.dir / "plan.csv").write_text("".join(row for row in rows if "gpu8 " not in row))  # That host came after the plan.
        for switch, port in PULLED_CABLE, CABLE_IN_REPAIR:
            fabric.console(f'Unlink "{switch_id(switch)}"[{port}]')
        misconfigure_subnet_manager(fabric)
        self.waiting = {hop for sender in SENDERS for hop in self.switch_ports_from(sender)} - {NARROW_LINK}
        chance = random.Random(1)
        places = [(switch, port) for switch in range(SWITCHES) for port in range(1, RADIX + 1)]
        self.flows = {place: (chance.uniform(0.05, 0.7), chance.uniform(0, 7)) for place in places}
        for switch, port in chance.sample(places, 60):  # Counters of long ago, which mean nothing today.
            fabric.set_counters(switch_id(switch), port, PortXmitDiscards=chance.randrange(200), PortRcvSwitchRelayErrors=chance.randrange(900))
        self.words = dict.fromkeys(places, 0.0)
        self.elapsed, self.bounces = 0.0, 0
        self.fade()

    def switch_ports_from(self, sender: str) -> list[tuple[int, int]]:
        switches = {switch_guid(index): index for index in range(SWITCHES)}
        path = json.loads(self.fabric.run([BINARY, "path", sender, RECEIVER, "--interval=0", "--format=json"]).stdout)["paths"][0]
        return [(switches[hop["guid"]], hop["port"]) for hop in path["hops"][1:]]

    def fade(self) -> None:
        """One lane is just under its module's limit of 47 µW, and sinks."""
        weak = At(self.lids[switch_guid(FADING_OPTIC[0])], FADING_OPTIC[1])
        microwatts = round(12 + 32 * math.exp(-self.elapsed / 900))
        modules = (end.module(b"MT2001FT%05d" % number, received=(950, microwatts if end == weak else 870, 1010, 930)) for number, ends in enumerate(self.cables) for end in ends)
        self.registers.set(weak.bit_errors(lanes=(5500, 900_000_000, 5500, 5500)), *modules)

    def advance(self, step: float) -> None:
        self.elapsed += step
        for (switch, port), (share, phase) in self.flows.items():
            load = 0.243 if (switch, port) == NARROW_LINK else share * (0.8 + 0.2 * math.sin(self.elapsed / 20 + phase))
            self.words[switch, port] += LINK_WORDS_PER_SECOND * load * step
            sent = int(self.words[switch, port])
            received = {"PortRcvData": sent * 9 // 10} if switch < SWITCHES * 2 // 3 and port <= RADIX // 2 else {}
            self.fabric.set_counters(switch_id(switch), port, "PortCountersExtended", PortXmitData=sent, **received)
        # These counters are narrow; starting them again keeps them from sticking.
        self.fabric.set_counters(switch_id(NOISY_LINK[0]), NOISY_LINK[1], SymbolErrorCounter=int(self.elapsed * 9) % 60000)
        self.fabric.set_counters(hca_id(NOISY_ADAPTER), 1, SymbolErrorCounter=int(self.elapsed * 3) % 60000)
        for switch, port in self.waiting:
            self.fabric.set_counters(switch_id(switch), port, PortXmitWait=int(self.elapsed * WAIT_TICKS_PER_SECOND) % 4_000_000_000)
        if self.elapsed > 4 + self.bounces * BOUNCE_EVERY_S:
            self.bounces += 1
            self.fabric.set_counters(switch_id(BOUNCING_LINK[0]), BOUNCING_LINK[1], LinkDownedCounter=self.bounces % 250)
            self.fade()
            (self.fabric.dir / "slurm-4713.out").write_text(JOB_LOG.format(time=time.strftime("%Y-%m-%d %H:%M:%S")))


def prepare(faults: Faults) -> list[str]:
    """Writes the operator's files, and returns the daemon's flags."""
    home = faults.fabric.dir
    gid = hca_gid(0)
    sysfs = write_tree(home / "sys", adapter("mlx5_0", {"lid": hex(faults.lids[hca_guid(0)]), "gids/0": gid, "rate": "100 Gb/sec (4X EDR)"}))
    (home / "silences.yml").write_text(f"- match: leaf{CABLE_IN_REPAIR[0]:04d}/{CABLE_IN_REPAIR[1]}\n  comment: RMA 8812\n")
    write_script(home / "squeue", f"printf {shlex.quote(JOBS)}")
    settings = " ".join(f"{name}={shlex.quote(faults.registers.env[name])}" for name in ("IBSIM_SOCKNAME", "SIM_HOST", "LD_PRELOAD", "REGISTER_TABLE", "REGISTER_KEY"))
    write_script(home / "infiniband_exporter", f'cd {home} && {settings} exec {shlex.join([BINARY, sysfs, f"--slurm.squeue-path={home}/squeue"])} "$@"')
    write_script(home / "ibnetdiscover", f'cd {home} && {settings} exec {shutil.which("ibnetdiscover", path=os.environ["PATH"] + ":/usr/sbin")} "$@"')
    files = [f"--fabric.expected-topology={home}/plan.csv", f"--findings.silences={home}/silences.yml", f"--state.directory={home}/state", sysfs]
    return [*files, "--findings.interval=5s", "--collector.slurm", f"--slurm.squeue-path={home}/squeue"]


def announce(home: Path) -> None:
    print(
        "\nThis host has no InfiniBand port, so THE FABRIC IS SIMULATED (ibsim and OpenSM).\n"
        "Its traffic, optics and jobs are made up. It has a narrow link with congestion behind it, which hurts job 4711;\n"
        "errors at a switch and at an adapter, a pulled cable, a crossed rail, a failing optic, a wrong partition,\n"
        "a broken route, and a link that bounces, which kills job 4713.\n\n"
        "  Status page   http://localhost:9315/  (unless you chose another address)\n"
        f"  In a terminal {home}/infiniband_exporter check --url=http://localhost:9315\n"
        "  More to try   docs/tasks.md\n"
        "  To stop       Ctrl-C\n",
        file=sys.stderr,
    )


def run(fabric: Fabric, user_flags: list[str]) -> int:
    faults = Faults(fabric)
    flags = prepare(faults)
    announce(fabric.dir)
    # In the caller's directory, for the paths in their flags.
    exporter = fabric.spawn([BINARY, *flags, *user_flags], cwd=os.getcwd(), env=faults.registers.env)
    started = time.monotonic()
    try:
        while exporter.poll() is None:
            faults.advance(time.monotonic() - started - faults.elapsed)
            time.sleep(0.1)
    except KeyboardInterrupt:
        exporter.terminate()
    try:
        return exporter.wait(10)
    except subprocess.TimeoutExpired:
        return 1
    finally:
        shutil.rmtree(f"sys-{exporter.pid}", ignore_errors=True)  # libumad2sim's, which it removes only on an orderly exit.


def main() -> int:
    for stop in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(stop, signal.default_int_handler)
    try:
        with Fabric(demo_fabric()) as fabric:
            return run(fabric, sys.argv[1:])
    except KeyboardInterrupt:
        return 0


if __name__ == "__main__":
    sys.exit(main())
