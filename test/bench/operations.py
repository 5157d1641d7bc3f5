"""Paths, jobs and plans."""

from __future__ import annotations

import json
import random
import statistics
import subprocess

from rig import BUILD
from rig.exporter import Daemon
from rig.simulator import Fabric

from . import Figures, timed


def paths_and_jobs(topology: str) -> Figures:
    with Fabric(topology) as fabric, Daemon(fabric=fabric) as daemon:
        chance = random.Random(1)
        hosts = sorted({device["name"].split()[0] for device in daemon.json("/api/v1/topology")["devices"] if device["name"].endswith("mlx5_7")})

        def ask() -> None:
            assert len(daemon.json("/api/v1/path?from={}&to={}".format(*chance.sample(hosts, 2)))["paths"]) > 2

        path_s = statistics.median(timed(ask)() for _ in range(21))
    return {"path_s": path_s, **measure("jobs", topology)}


def measure(what: str, text: str = "") -> Figures:
    return dict(json.loads(subprocess.run([BUILD / "test/operations", what], input=text, check=True, capture_output=True, text=True).stdout))
