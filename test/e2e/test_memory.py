"""What the state directory knew is never lost quietly."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from rig.exporter import Daemon, eventually
from rig.findings import QUIET, brief, check, check_json, codes, events_of, findings_of, stored_events
from rig.simulator import Fabric
from rig.topologies import Cabling, hca_id, switch_id

DEAD_SPINE = ("device_unresponsive", "critical", "spine0001", None)


@pytest.fixture
def state(fabric, tmp_path):
    """It remembers a dead spine."""
    assert check(f"--state.directory={tmp_path}/state", fabric=fabric) == (0, [])
    fabric.console(f'Unlink "{switch_id(5)}"')
    eventually(lambda: check("--interval=0", fabric=fabric) == (0, []))  # The subnet manager has routed around it.
    assert check(f"--state.directory={tmp_path}/state", fabric=fabric) == (2, [DEAD_SPINE])
    return tmp_path / "state"


@pytest.fixture
def flag(state):
    return f"--state.directory={state}"


def change(state, sql):
    with closing(sqlite3.connect(state / "state.db", timeout=30)) as database, database:
        assert database.execute(sql).rowcount != 0


def without_starts(events):
    return [event for event in events if event["type"] != "exporter_started"]


def test_a_locked_database_is_a_doubt_until_it_is_read(fabric, state, flag):
    told = stored_events(state)
    with closing(sqlite3.connect(state / "state.db", isolation_level=None)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        with Daemon(QUIET, flag, fabric=fabric) as daemon:
            report = daemon.json("/api/v1/findings")
            assert (report["status"], codes(report)) == ("unknown", ["memory_unread"])
            lock.execute("ROLLBACK")
            eventually(lambda: findings_of(daemon) == [DEAD_SPINE])
            assert daemon.json("/api/v1/findings")["conclusive"] and without_starts(events_of(daemon)) == told
    assert check(flag, fabric=fabric) == (2, [DEAD_SPINE])


def test_one_bad_row_costs_that_row_and_a_reader_moves_nothing(fabric, state, flag):
    with Daemon(QUIET, flag, "--findings.interval=0", fabric=fabric) as daemon:
        assert findings_of(daemon) == [DEAD_SPINE]
        told = events_of(daemon)
        daemon.scrape()
        change(state, "UPDATE memory SET value = x'00' WHERE key = 'device/0x0002c90300100005'")
        names = sorted(state.iterdir())
        status, report = check_json(flag, fabric=fabric)
        assert (status, brief(report["findings"]), codes(report)) == (2, [DEAD_SPINE], ["memory_damaged"])
        assert sorted(state.iterdir()) == names and events_of(daemon) == told
        daemon.kill()
    for _ in range(2):  # The first of these writes, and keeps a copy.
        assert codes(check_json(flag, "--state.write", fabric=fabric)[1]) == ["memory_damaged"]
    [copy] = state.glob("state.db.damaged-*")
    with closing(sqlite3.connect(copy)) as database:
        assert database.execute("SELECT count(*) FROM memory WHERE value = x'00'").fetchone() == (1,)
    copy.unlink()
    status, report = check_json(flag, fabric=fabric)
    assert (status, codes(report)) == (2, []) and stored_events(state) == told


@pytest.mark.parametrize("damage, code", [("file", "memory_damaged"), ("rows", "memory_damaged"), ("deleted rows", "memory_damaged"), ("newer", "memory_newer")])
def test_a_memory_that_is_damaged_or_newer_is_never_ok(fabric, state, flag, damage, code):
    if damage == "file":
        (state / "state.db").write_text("not a database" * 99)
    else:
        change(state, {"rows": "UPDATE memory SET checksum = 1", "deleted rows": "DELETE FROM memory WHERE key IN ('departures', 'findings')", "newer": "PRAGMA user_version = 99"}[damage])
    for _ in range(2):
        status, report = check_json(flag, fabric=fabric)
        assert (status, report["status"], codes(report)) == (3, "unknown", [code])


def test_the_memory_goes_by_the_fabric_and_not_by_the_spelling_of_its_port(fabric, state, flag):
    for port in ["--fabric.device=ibsim0"], ["--fabric.port=1"], ["--fabric.device=ibsim0", "--fabric.port=1"], ["--fabric.backend=tools"]:
        assert check(flag, *port, fabric=fabric) == (2, [DEAD_SPINE])
    assert check(flag, fabric=fabric, env={**fabric.env, "SIM_HOST": hca_id(7)}) == (2, [DEAD_SPINE])
    cabling = Cabling()
    cabling.connect(cabling.add_switch(77, "storage", 4), 1, cabling.add_host(99, "head mlx5_1"), 1)
    with Fabric(cabling.text()) as other:
        assert check(flag, fabric=other) == (0, [])
    assert check(flag, fabric=fabric) == (2, [DEAD_SPINE])
    assert [event["type"] for event in stored_events(state)].count("finding_raised") == 1


def test_a_directory_that_is_deleted_under_the_daemon_is_created_again(fabric, state, flag):
    with Daemon(QUIET, flag, fabric=fabric) as daemon:
        assert findings_of(daemon) == [DEAD_SPINE]
        events_of(daemon)
        eventually(lambda: shutil.rmtree(state, ignore_errors=True) or not state.exists())
        eventually(lambda: daemon.scrape() and check(flag, fabric=fabric) == (2, [DEAD_SPINE]))


def test_a_daemon_ends_what_its_flags_no_longer_check(fabric, flag):
    with Daemon(QUIET, flag, "--findings.ignore=device_unresponsive", fabric=fabric) as daemon:
        assert findings_of(daemon) == [] and [event["reason"] for event in events_of(daemon) if event["reason"]] == ["disabled"]
