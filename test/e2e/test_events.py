"""The timeline."""

import os
import re
import time
from datetime import datetime, timedelta

import pytest
from rig.exporter import Daemon, eventually, run
from rig.findings import QUIET, events_of
from rig.simulator import Fabric, Wire
from rig.sysfs import adapter, write_tree
from rig.topologies import fat_tree, hca_guid, hca_id, switch_guid, switch_id


def happenings(daemon, query=""):
    return [(event["type"], event["name"] or event["device"], event["port"]) for event in events_of(daemon, query) if not event["check"]][0 if query else 1 :]


def bounce(fabric, downs):
    for node, port in (switch_id(2), 5), (switch_id(4), 5):  # The two ends of one cable.
        fabric.set_counters(node, port, LinkDownedCounter=downs)


def test_one_bounce_is_one_event_and_one_log_line(fabric):
    with Daemon(QUIET, fabric=fabric) as daemon:
        daemon.scrape()
        for downs in 1, 2:
            bounce(fabric, downs)
            daemon.scrape()
        samples = daemon.scrape_until(lambda samples: samples.value("infiniband_exporter_discoveries_total") > 1)
        started, first, second = events_of(daemon)
        log = daemon.log()
    assert started["type"] == "exporter_started" and first["time"] <= second["time"]
    place = {"guid": switch_guid(2), "port": 5, "name": "leaf0002", "peer": "spine0000", "peer_port": 5, "type": "link_bounced", "check": "", "device": ""}
    assert place.items() <= second.items()
    assert re.fullmatch(r"leaf0002/5 - spine0000/5 went down, and was up again within \d+ s \(2nd time in 24 h\)", second["summary"])
    assert log.count("event=link_bounced") == 2 and log.count("event=") == 3 and second["summary"] in log
    assert samples.by("infiniband_events_total", "type").items() >= {"link_bounced": 2, "link_down": 0, "exporter_started": 1}.items()


# The simulator takes ten clients at most.
@pytest.mark.parametrize("flags", [[], ["--fabric.backend=tools", "--ibnetdiscover.cache-ttl=1s", "--perfquery.max-concurrent=2"]], ids=["native", "tools"])
def test_a_pulled_cable_and_its_return(fabric, flags):
    with Daemon(QUIET, *flags, fabric=fabric) as daemon:
        daemon.scrape()
        fabric.console(f'Unlink "{switch_id(2)}"[5]')
        bounce(fabric, 1)
        eventually(lambda: all(fabric.run(["smpquery", "-G", "nodeinfo", switch_guid(index)]).returncode == 0 for index in range(6)))  # New routes.
        daemon.scrape_until(lambda samples: samples.value("infiniband_exporter_discoveries_total") > 1 and happenings(daemon))
        fabric.console(f'ReLink "{switch_id(2)}"[5]')
        fabric.await_active_links()
        daemon.scrape_until(lambda samples: samples.value("infiniband_switch_uplink_info", guid=switch_guid(2), port=5))
        assert happenings(daemon) == [("link_down", "leaf0002", 5), ("link_up", "leaf0002", 5)]
        assert [event["type"] for event in events_of(daemon) if event["check"] == "link_down"] == ["finding_raised", "finding_cleared"]
        assert re.search(r"went down, and was up \d+ s later", daemon.log())


def test_a_rack_that_loses_power_does_not_flood_the_log():
    with Fabric(fat_tree(36, 24)) as fabric, Daemon(QUIET, "--ibnetdiscover.cache-ttl=0", fabric=fabric) as daemon:
        daemon.scrape()
        fabric.console(*(f'Unlink "{switch_id(leaf)}"' for leaf in range(4, 12)))
        for _ in range(3):
            daemon.scrape()
        types = [event["type"] for event in events_of(daemon)]
        log = daemon.log()
    assert types.count("device_vanished") == 8 + 8 * 12 and types.count("link_down") == 8 * 12
    assert len(log.splitlines()) < 40 and "leaf0004 vanished" in log and "96 link_down" in log


def test_a_new_master(fabric):
    fabric.start_subnet_manager(host=hca_id(5), ready="Entering STANDBY")
    with Daemon("--findings.interval=100ms", fabric=fabric) as daemon:
        daemon.scrape()
        fabric.subnet_managers[0].kill()
        eventually(lambda: ("sm_changed", "node00005 mlx5_0", None) in happenings(daemon), 60)


def test_a_local_port(tmp_path):
    def state(text, downs):
        write_tree(tmp_path, adapter("mlx5_0", {"state": text, "counters/link_downed": downs}) | adapter("mlx5_1"))
        daemon.scrape()

    with Daemon("--no-collector.switch", "--findings.interval=0", write_tree(tmp_path, {})) as daemon:
        for text, downs in ("4: ACTIVE", 0), ("1: DOWN", 1), ("4: ACTIVE", 1), ("4: ACTIVE", 2):
            state(text, downs)
        expected = [(kind, "mlx5_0", 1) for kind in ("link_down", "link_up", "link_bounced")]
        assert happenings(daemon, "match=mlx5_0/1") == happenings(daemon, f"match={os.uname().nodename}") == expected
        assert happenings(daemon, "match=mlx5_1") == []


def test_the_command_filters_by_time_and_place(fabric):
    name = b"evil\x1b[2J');--"
    with Daemon(QUIET, fabric=fabric, env=Wire(fabric, rename={"node00009 mlx5_0": name}).env) as daemon:

        def events(*flags):
            result = run("events", f"--url=127.0.0.1:{daemon.port}/", *flags, env={**os.environ, "TZ": "XXX-9"})
            assert result.returncode == 0, result.stderr
            return result.stdout.splitlines()

        def in_that_zone(moment):
            return f"{datetime.fromisoformat(moment) + timedelta(hours=9):%F %T}"

        watched_since = eventually(lambda: daemon.scrape() and daemon.json("/api/v1/events")["watched_since"])
        bounce(fabric, 1)
        daemon.scrape()
        time.sleep(0.01)
        fabric.set_counters(switch_id(2), 2, LinkDownedCounter=1)
        daemon.scrape()
        _, trunk, to_host = lines = events()
        assert trunk.startswith(in_that_zone(events_of(daemon)[1]["time"]))
        assert r"leaf0002/2 - evil\u001b[2J');--/1" in to_host
        for place in "SPINE0000", "spine0000/5", switch_guid(4), f"lid:{fabric.lids()[switch_guid(4)]}", "spine[0000-0001]":
            assert events(f"--match={place}") == [trunk]
        assert events(f"--match={hca_guid(9, port=0)}") == events("--match=leaf0002/2") == [to_host]
        assert events("--match=leaf0002") == [trunk, to_host] and events("--match=leaf0001") == events("--until=1h") == ["No events."]
        *told, gap = events("--since=1h")
        assert told == lines and gap.startswith("Nobody was watching from ") and gap.endswith(f" to {in_that_zone(watched_since)}.")
        by_minute = events(f"--since={lines[0][:16]}")
        assert by_minute[:3] == lines and events(f"--since={lines[0][11:16]}") == by_minute
        assert events(f"--since={events_of(daemon)[-1]['time']}") == [to_host]
        until = events_of(daemon)[-1]["time"]
        assert run("events", f"--url=http://127.0.0.1:{daemon.port}", f"--until={until}", "--format=json").stdout.encode() == daemon.get(f"/api/v1/events?until={until}")[1]

        for flag, cause in ("--match=leaf002", "nearest names are leaf0002"), ("--since=yesterday noon", "such as 2h"), ("--match=n[1-9999999]", "more than 65536"):
            result = run("events", f"--url=http://127.0.0.1:{daemon.port}", flag)
            assert result.returncode == 1 and cause in result.stderr and len(result.stderr.splitlines()) == 1
        assert daemon.get("/api/v1/events?since=1h&until=2h")[0].status == 400
