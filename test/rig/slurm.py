"""A real slurmctld on loopback. Its nodes have no slurmd, unless a test starts one."""

from __future__ import annotations

import getpass
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .exporter import eventually, free_port


class Slurm:
    def __init__(self, home: Path) -> None:
        self.env = {"PATH": os.environ["PATH"] + ":/usr/sbin", "SLURM_CONF": str(home / "slurm.conf")}

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=30, check=False)

    def allocate(self, hostlist: str, name: str = "train") -> str:
        """Returns the job's id."""
        return str(re.findall(r"allocation (\d+)", self.run("salloc", "--no-shell", "-J", name, "-w", hostlist).stderr)[0])

    def state(self, node: str) -> tuple[str, str]:
        """And its reason."""
        state, _, reason = self.run("sinfo", "-hN", "-n", node, "-o", "%T|%E").stdout.splitlines()[0].partition("|")
        return state.rstrip("*"), reason


@contextmanager
def controller(home: Path, nodes: str, **more_settings: object) -> Iterator[Slurm]:
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": "localhost(127.0.0.1)",
        "SlurmctldPort": free_port(),
        "SlurmdPort": free_port(),
        "SlurmdTimeout": 0,
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "AuthType": "auth/none",
        "CredType": "cred/none",
        "SlurmUser": getpass.getuser(),
        "StateSaveLocation": home,
        "SlurmctldPidFile": home / "pid",
        "SlurmctldLogFile": home / "log",
        "ProctrackType": "proctrack/pgid",
        "MailProg": "/bin/true",
        "SchedulerParameters": "bf_interval=1",  # Only backfill starts a heterogeneous job.
    }
    lines = [f"{key}={value}" for key, value in (settings | more_settings).items()]
    lines += [f"NodeName={node} NodeAddr=127.0.0.1 State=IDLE" for node in nodes.split()]
    lines += ["PartitionName=all Nodes=ALL Default=YES", "PartitionName=again Nodes=ALL"]
    home.mkdir(exist_ok=True)
    (home / "slurm.conf").write_text("\n".join(lines) + "\n")
    slurm = Slurm(home)
    with subprocess.Popen(["slurmctld", "-Di"], env=slurm.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: slurm.run("scontrol", "ping").returncode == 0)
            yield slurm
        finally:
            process.terminate()


def fake_squeue(home: Path, body: str) -> str:
    """Returns the flag that has the exporter run this shell script."""
    (home / "squeue").write_text(f"#!/bin/sh\n{body}\n")
    (home / "squeue").chmod(0o755)
    return f"--slurm.squeue-path={home}/squeue"
