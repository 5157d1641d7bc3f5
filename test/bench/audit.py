"""What the comparison of like devices and the round over all forwarding tables cost."""

from __future__ import annotations

import statistics

from rig.exporter import Daemon, eventually
from rig.simulator import Fabric, Wire

from . import Figures, timed
from .fabric import HEADERS, SERVICE_US
from .operations import measure

ROUND = "infiniband_routing_round_seconds"


def rails_and_routes(topology: str) -> Figures:
    """One daemon is scraped during its round, and again after it."""
    with Fabric(topology) as fabric, Daemon("--collector.routing", fabric=fabric, env=Wire(fabric, modern=True, service_us=SERVICE_US).env) as daemon:
        scrape = timed(lambda: daemon.get("/metrics", HEADERS))
        scrape()
        during = statistics.median(scrape() for _ in range(15))
        assert not daemon.scrape("?collect[]=routing").select(ROUND)
        eventually(lambda: b"\n" + ROUND.encode() in daemon.get("/metrics?collect[]=routing")[1], 900)
        steps = daemon.scrape("?collect[]=routing").by(ROUND, "step")
        after = statistics.median(scrape() for _ in range(15))
    return {**measure("audit", topology), "round_s": steps["reading"], "analysis_s": steps["analysis"], "scrape_s": after, "scrape_in_round_ratio": during / after}
