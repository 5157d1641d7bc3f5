"""What the links' records cost after 90 days, if every link has a row for every day and hour."""

from __future__ import annotations

import json
import sqlite3
import subprocess
import time
from pathlib import Path

from rig import BINARY
from rig.exporter import Daemon, eventually
from rig.registers import ALL, Registers
from rig.simulator import Fabric

from . import Figures, medians, timed
from .fabric import Setup, await_first_round

FILL = """WITH RECURSIVE back(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM back WHERE n + 1 < :count)
    INSERT OR REPLACE INTO link_periods SELECT :hours, :now / :hours * :hours - n * :hours, id, (id + n) % 97 = 0, 0,
    ((id + n) % 31 = 0) * id, 1.5e-254, -3.01 - n * 1e-3, -3.02, 47.5, 0.61, 0.003, iif((id + n) % 97 = 0, '4711 4712', '')
    FROM back, links ORDER BY n DESC, id"""


def fill_ninety_days(fabric: Fabric, state: Path, env: dict[str, str]) -> int:
    """Returns how many links there are."""
    with Daemon(*ALL, f"--state.directory={state}", fabric=fabric, env=env) as daemon:
        await_first_round(daemon)
    with sqlite3.connect(state / "state.db") as database:
        now = int(time.time() // 3600)
        for hours, count in (24, 90), (1, 25 + now % 24):
            database.execute(FILL, {"hours": hours, "count": count, "now": now})
        [links] = database.execute("SELECT count(*) FROM links").fetchone()
    database.close()
    return int(links)


def ninety_days(topology: str) -> Figures:
    with Fabric(topology) as fabric:
        setup = Setup(fabric)
        env = Registers(fabric, env=setup.wire.env, logs=False).env
        state = fabric.dir / "state"
        links = fill_ninety_days(fabric, state, env)

        def worst(source: str) -> None:
            output = subprocess.check_output([BINARY, "links", "--worst=10", "--since=7d", "--format=json", source])
            assert json.loads(output)["links"][9]["errors"] > 0

        with Daemon(*ALL, f"--state.directory={state}", fabric=fabric, env=env) as daemon, Daemon(*ALL, fabric=fabric, env=env) as forgetful:
            for each in daemon, forgetful:
                eventually(lambda: bool(each.json("/api/v1/findings")["conclusive"]), 300)
            scrapes = medians(41, with_s=setup.scraper(daemon), without_s=setup.scraper(forgetful))
            memory = daemon.memory_kb("VmHWM") / 1024
            queries = medians(7, by_url_s=timed(lambda: worst(f"--url=127.0.0.1:{daemon.port}")), from_directory_s=timed(lambda: worst(f"--state.directory={state}")))
        return {"links": links, "disk_mb": (state / "state.db").stat().st_size / 1e6, **queries, "scrape_ratio": scrapes["with_s"] / scrapes["without_s"], "memory_mib": memory}
