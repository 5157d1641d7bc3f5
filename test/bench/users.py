"""What it costs to know the adapters' users."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

from rig.exporter import Daemon
from rig.node import Node
from rig.users import Users

from . import Figures, medians, timed


def ten_thousand_queue_pairs() -> Figures:
    """200 jobs on eight adapters. The kernel's answers are made up, so its own time is not in this."""
    with tempfile.TemporaryDirectory() as folder:
        node, users = Node(Path(folder, "sys")), Users(Path(folder), [f"mlx5_{number}" for number in range(8)])
        node.rails()
        for job in range(200):
            users.start(1000 + job, f"mlx5_{job % 8}", f"system.slice/slurmstepd.scope/job_{job}/step_0/user/task_0", 50)
        users.publish()
        flags = ["--no-collector.switch", node.flag, *users.flags]
        with Daemon(*flags, "--collector.users.interval=1s", env=users.env) as with_users, Daemon(*flags, "--no-collector.users", env=users.env) as without:
            with_users.scrape_until(lambda samples: sum(samples.by("infiniband_host_user_queue_pairs", "hpc_job").values()) == 10000)
            scrapers = {"scrape_s": with_users, "scrape_without_s": without}
            figures = medians(1001, **{name: timed(partial(daemon.get, "/metrics", {"Accept-Encoding": "gzip"})) for name, daemon in scrapers.items()})
    return {"scrape_ms": 1000 * figures["scrape_s"], "times_without": figures["scrape_s"] / figures["scrape_without_s"]}
