"""The timeline at its limit of a million events."""

from __future__ import annotations

import sqlite3
import tempfile
import time
from contextlib import closing

from rig.exporter import Daemon, run
from rig.simulator import Fabric
from rig.topologies import fat_tree, switch_guid

from . import Figures, medians, timed

EVENTS = 1_000_000
SPAN_MS = 89 * 24 * 3600 * 1000


def fill(directory: str) -> None:
    now = int(time.time() * 1000)
    summary = "leaf0002/5 - spine0000/5 went down, and was up again within 15 s (5th time in 24 h)"
    rows = ((now - SPAN_MS + SPAN_MS * index // EVENTS, switch_guid(2), switch_guid(4), summary) for index in range(EVENTS))
    with closing(sqlite3.connect(f"{directory}/state.db")) as database, database:
        database.executemany("INSERT INTO events VALUES (NULL, ?, 'fabric', 'link_bounced', '', ?, 5, 'leaf0002', ?, 5, 'spine0000', '', '', ?, '')", rows)


def a_million() -> Figures:
    def events(*flags: str) -> None:
        if len(run("events", *flags).stdout.splitlines()) < 400:
            raise RuntimeError("the events of the last hour are missing")

    def peak_mb(daemon: Daemon) -> float:
        for _ in range(20):
            daemon.scrape()
            daemon.json("/api/v1/events?since=1h")
        return daemon.memory_kb("VmHWM") / 1024

    with tempfile.TemporaryDirectory() as directory, Fabric(fat_tree()) as fabric:
        flag = f"--state.directory={directory}"
        with Daemon(flag, fabric=fabric) as daemon:
            figures = {"peak_mb_without": peak_mb(daemon)}
        fill(directory)
        with Daemon(flag, fabric=fabric) as daemon:
            url = f"--url=http://127.0.0.1:{daemon.port}"
            figures |= medians(9, last_hour_s=timed(lambda: events(flag, "--since=1h")), last_hour_by_url_s=timed(lambda: events(url, "--since=1h")))
            figures["peak_mb_with"] = peak_mb(daemon)
        return figures | medians(3, all_of_one_place_s=timed(lambda: run("events", flag, "--match=leaf0001")))
