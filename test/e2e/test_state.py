"""The state directory."""

import http.client
import os
import random
import shutil
import sqlite3
import subprocess
import threading
import time
from contextlib import closing

import pytest
from rig import BINARY, ROOT
from rig.exporter import Daemon, eventually, run, run_once
from rig.findings import QUIET, brief, check, check_json, events_of, findings_of, stored_events
from rig.simulator import Fabric
from rig.sysfs import adapter, write_tree
from rig.topologies import fat_tree, hca_id, switch_guid, switch_id

DEAD_SPINE = ("device_unresponsive", "critical", "spine0001", None)
HEALTHY = "infiniband_exporter_state_healthy"


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def flag(state):
    return f"--state.directory={state}"


def files_of(directory):
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in directory.iterdir()}


def kinds(events):
    return [(event["type"], event["check"]) for event in events]


def pull(fabric, node):
    fabric.console(f'Unlink "{node}"')
    eventually(lambda: check("--interval=0", "--findings.ignore=link_history", fabric=fabric) == (0, []))  # The subnet manager has routed around it.


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_a_dead_switch_outlives_a_restart(fabric, flag, end):
    with Daemon(QUIET, flag, "--ibnetdiscover.cache-ttl=0", fabric=fabric) as daemon:
        daemon.scrape()
        pull(fabric, switch_id(5))
        assert findings_of(daemon) == [DEAD_SPINE]
        [before], told = daemon.json("/api/v1/findings")["findings"], events_of(daemon)
        getattr(daemon, end)()
    with Daemon(QUIET, fabric=fabric, env={**fabric.env, "STATE_DIRECTORY": flag.partition("=")[2] + ":/elsewhere"}) as daemon:
        assert daemon.scrape().value("infiniband_switch_up", guid=switch_guid(5), switch="spine0001") == 0
        assert daemon.json("/api/v1/findings")["findings"] == [before]
        assert kinds(events_of(daemon)) == [*kinds(told), ("exporter_started", "")]
        fabric.console(f'ReLink "{switch_id(5)}"')
        eventually(lambda: findings_of(daemon) == [])
        assert ("device_returned", "") in kinds(events_of(daemon, "match=spine0001"))


def test_a_cron_job_finds_rising_errors_a_bounce_and_a_dead_switch(fabric, flag, state):
    def found():
        return {(labels["check"], labels["name"]) for labels in run_once(QUIET, flag, fabric=fabric).labels("infiniband_finding_info")}

    fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=5000)
    assert found() == found() == {("link_history", "leaf0001")}
    fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=5050)
    fabric.set_counters(switch_id(2), 2, LinkDownedCounter=1)
    pull(fabric, switch_id(5))
    assert found() == found() == {("link_errors", "leaf0001"), ("device_unresponsive", "spine0001")}
    assert check(flag, "--interval=0", fabric=fabric) == (2, [DEAD_SPINE, ("link_errors", "warning", "leaf0001", 2)])
    assert kinds(stored_events(state, "--match=node00009")) == [("link_bounced", "")]
    assert kinds(stored_events(state)).count(("finding_raised", "link_errors")) == 1


def test_findings_stand_when_a_restart_cannot_read_the_fabric(fabric, flag):
    fabric.set_counters(switch_id(3), 2, SymbolErrorCounter=65535)
    _, before = check_json(flag, fabric=fabric)
    status, after = check_json(flag, "--ibnetdiscover.path=/bin/false")
    assert status == 1 and after["findings"] == before["findings"] and not after["conclusive"]


def test_a_daemon_a_runonce_and_a_check_share_a_directory(fabric, flag, state, tmp_path):
    host = write_tree(tmp_path / "sys", adapter("mlx5_0"))
    with Daemon(QUIET, flag, host, fabric=fabric) as daemon:
        daemon.scrape()
        fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=50)
        fabric.set_counters(switch_id(2), 2, LinkDownedCounter=1)
        eventually(lambda: check(flag, host, "--interval=0", fabric=fabric) == (1, [("link_errors", "warning", "leaf0001", 2)]))
        daemon.scrape()
        told = events_of(daemon)
        assert run_once(QUIET, flag, host, fabric=fabric).value("infiniband_finding_info", check="link_errors") == 1
        assert check_json(flag, host, fabric=fabric)[1]["findings"][0]["since"] == daemon.json("/api/v1/findings")["findings"][0]["since"]
        assert check(flag, host, "--findings.link-errors=1000", fabric=fabric) == (0, [])
        assert stored_events(state) == told and daemon.scrape().value(HEALTHY) == 1
    assert kinds(told) == [("exporter_started", ""), ("link_bounced", ""), ("finding_raised", "link_errors")]


def test_a_run_with_other_flags_loses_no_finding(fabric, flag, state, tmp_path):
    fabric.set_counters(switch_id(3), 2, SymbolErrorCounter=65535)
    _, before = check_json(flag, fabric=fabric)
    assert check(flag, "--findings.ignore=counter_saturated", fabric=fabric) == (0, [])
    host = write_tree(tmp_path / "sys", adapter("mlx5_0"))
    assert check(flag, "--no-collector.switch", host) == (0, [])
    assert check_json(flag, host, fabric=fabric)[1]["findings"] == before["findings"]
    assert kinds(stored_events(state)) == [("finding_raised", "counter_saturated")]


def test_writes_follow_changes_and_not_scrapes(fabric, flag, state):
    with Daemon(flag, "--ibnetdiscover.cache-ttl=0", fabric=fabric) as daemon:
        daemon.scrape()
        events_of(daemon)
        time.sleep(0.5)
        before = files_of(state)
        for words in range(30):
            fabric.set_counters(switch_id(1), 2, "PortCountersExtended", PortXmitData=10**6 + words)
            daemon.scrape()
        assert files_of(state) == before
        fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=1)
        daemon.scrape()
        eventually(lambda: files_of(state) != before)


class Flapper:
    """A host whose port falls at every reading, so that the daemon writes all the time."""

    def __init__(self, root):
        self.root, self.downs = root, 0
        self.flags = "--no-collector.switch", write_tree(root, adapter("mlx5_0", {"counters/link_downed": 0}))

    def bounce(self, daemon):
        self.downs += 1
        with open(self.root / "class/infiniband/mlx5_0/ports/1/counters/link_downed", "r+") as counter:
            counter.write(f"{self.downs}\n")
        return daemon.scrape()


@pytest.fixture
def flapper(tmp_path):
    return Flapper(tmp_path / "sys")


def test_200_kills_lose_no_event_that_was_served(flapper, flag, state):
    chance, served = random.Random(9315), []

    def bounce_and_ask(daemon):
        try:
            while True:
                flapper.bounce(daemon)
                served[:] = events_of(daemon)
        except (OSError, ValueError, http.client.HTTPException):
            pass

    for _ in range(200):
        daemon = Daemon(*flapper.flags, flag)
        if chance.random() < 0.8:
            daemon.__enter__()
        killer = threading.Timer(chance.uniform(0, 0.08), daemon.kill)
        killer.start()
        bounce_and_ask(daemon)
        killer.join()
        assert "level=error" not in daemon.log() and "level=warn" not in daemon.log(), daemon.log()
        if state.exists():
            assert stored_events(state)[: len(served)] == served
    assert sum(event["type"] == "link_bounced" for event in served) > 100
    with closing(sqlite3.connect(state / "state.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_newer_format_is_left_untouched(flapper, flag, state):
    state.mkdir()
    with closing(sqlite3.connect(state / "state.db")) as database:
        database.executescript("CREATE TABLE future (x); PRAGMA user_version = 99")
    before = files_of(state)
    with Daemon(*flapper.flags, flag) as daemon:
        daemon.scrape()
        assert flapper.bounce(daemon).value(HEALTHY) == 0
        assert ("link_bounced", "") in kinds(events_of(daemon)) and daemon.log().count("from a later release") == 1
    result = run("events", flag)
    assert result.returncode == 1 and "from a later release" in result.stderr
    assert files_of(state) == before


@pytest.mark.parametrize("damage", ["text", "cut", "pages"])
def test_a_damaged_file_is_set_aside(flapper, flag, state, damage):
    assert check(*flapper.flags, flag) == (0, [])
    good = (state / "state.db").read_bytes()
    bad = {"text": b"not a database" * 99, "cut": good[:5000], "pages": good[:4096] + b"\xa5" * (len(good) - 4096)}[damage]
    (state / "state.db").write_bytes(bad)
    with Daemon(*flapper.flags, flag) as daemon:
        assert kinds(events_of(daemon)) == [("exporter_started", "")] and daemon.scrape().value(HEALTHY) == 1
        [aside] = state.glob("state.db.damaged-*")
        assert aside.read_bytes() == bad and aside.name in daemon.log()
        assert aside.name in daemon.json("/api/v1/findings")["doubts"][0]
        aside.unlink()
        daemon.scrape_until(lambda samples: samples.value("infiniband_status", status="ok"))
    assert kinds(stored_events(state)) == [("exporter_started", "")]


@pytest.mark.parametrize("setup, mend", [("-o ro", "mount -o remount,rw"), ("-o size=8k", "mount -o remount,size=1m")], ids=["read_only", "full"])
def test_a_disk_that_cannot_be_written_stops_nothing_and_is_caught_up(flapper, flag, state, setup, mend):
    state.mkdir()
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'mount -t tmpfs {setup} none {state} && exec "$@"', "sh"]
    with Daemon(*flapper.flags, flag, launcher=launcher) as daemon:
        daemon.scrape_until(lambda samples: samples.value(HEALTHY) == 0)
        assert flapper.bounce(daemon).value("infiniband_host_link_downed_total") == 1
        told = events_of(daemon)
        assert kinds(told) == [("exporter_started", ""), ("link_bounced", "")] and daemon.log().count("cannot write to the state directory") == 1
        subprocess.run(["nsenter", f"--target={daemon.process.pid}", "--user", "--mount", "--preserve-credentials", *mend.split(), state], check=True)
        daemon.scrape_until(lambda samples: samples.value(HEALTHY) == 1)
        assert events_of(daemon) == told


def test_a_disk_that_hangs_holds_up_no_scrape(flapper, flag, state):
    with Daemon(*flapper.flags, flag) as daemon:
        daemon.scrape()
        events_of(daemon)
        eventually(lambda: not (state / "state.db-journal").exists())
        # Opening a FIFO blocks for as long as nobody writes to it, whatever timeouts the caller has.
        os.mkfifo(state / "state.db-journal")
        for downs in range(1, 20):
            assert flapper.bounce(daemon).value("infiniband_host_link_downed_total") == downs
        daemon.scrape_until(lambda samples: samples.value(HEALTHY) == 0)


def test_old_events_are_dropped(flapper, flag, state):
    with Daemon(*flapper.flags, flag, "--state.retention=500ms") as daemon:
        daemon.scrape()
        time.sleep(0.6)
        flapper.bounce(daemon)
        assert ("exporter_started", "") not in kinds(events_of(daemon)) and daemon.log().count("event=") == 2


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_a_command_run_by_root_does_not_lock_the_service_out(flapper, flag, state):
    state.mkdir()
    os.chown(state, 65534, 65534)
    subprocess.run([BINARY, "check", "--interval=0", *flapper.flags, flag], umask=0o077, check=True, capture_output=True)
    assert {path.name: path.stat().st_uid for path in state.iterdir()} == {"state.db": 65534, "host.lock": 65534}


def test_events_names_what_it_lacks(tmp_path):
    for flags, cause in ([], "needs --url"), ([f"--state.directory={tmp_path}/none"], "No such file"):
        result = run("events", *flags)
        assert result.returncode == 1 and cause in result.stderr


@pytest.mark.parametrize("fixture", sorted((ROOT / "test/fixtures/state").iterdir()), ids=lambda path: path.name)
def test_what_a_release_stored_opens_whole(fixture, state, flag, tmp_path):
    """test/fixtures/make_state.py tells the story. It is read for ten years, so that nothing has expired."""
    shutil.copytree(fixture, state)
    told = stored_events(state)
    assert {"link_bounced", "device_vanished", "link_down", "finding_raised", "exporter_started"} <= {event["type"] for event in told}
    since = {event["check"]: event["time"] for event in told if event["type"] == "finding_raised"}
    long = [f"--{name}=87000h" for name in ("fabric.forget-after", "findings.window", "state.retention")]
    host = write_tree(tmp_path / "sys", adapter("mlx5_0", {"state": "1: DOWN"}))
    with Fabric(fat_tree()) as fabric:
        pull(fabric, switch_id(5))
        fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=75)
        fabric.set_counters(switch_id(2), 2, LinkDownedCounter=1)
        _, report = check_json(flag, host, *long, "--interval=0", fabric=fabric)
    assert brief(report["findings"]) == [DEAD_SPINE, ("port_down", "critical", "mlx5_0", 1), ("link_errors", "warning", "leaf0001", 2)]
    assert {finding["check"]: finding["since"] for finding in report["findings"]} == since
    assert "SymbolErrorCounter +75" in report["findings"][2]["summary"]
    assert stored_events(state) == told and not list(state.glob("*damaged*"))


def test_a_run_that_does_not_read_the_adapters_clears_nothing_of_theirs(fabric, flag):
    assert check(flag, "--interval=0", "--collector.hca", fabric=fabric) == (0, [])
    fabric.set_counters(hca_id(1), 1, SymbolErrorCounter=900)
    found = check(flag, "--interval=0", "--collector.hca", fabric=fabric)
    assert found[0] == 1 and check(flag, "--interval=0", fabric=fabric) == found


def test_a_link_that_is_still_down_is_not_told_as_cleared(fabric, flag, state):
    for place in None, f'"{switch_id(5)}"[1]', f'"{switch_id(5)}"':
        if place:
            fabric.console(f"Unlink {place}")
        check(flag, "--interval=0", fabric=fabric)
    [ended] = [event["summary"] for event in stored_events(state) if (event["type"], event["check"]) == ("finding_cleared", "link_down")]
    assert ended.startswith("link_down gave way to device_unresponsive")
