"""`links`, `silence`, `forget`, and what `events` and the places have gained with them."""

import base64
import csv
import http.client
import io
import json
import shutil
import sqlite3
import subprocess

import bcrypt
import pytest
from rig import BINARY, ROOT
from rig.exporter import Daemon, eventually, free_port, run
from rig.findings import QUIET, check, check_json, events_of, findings_of, stored_events
from rig.registers import ALL, At, Registers
from rig.sysfs import adapter, roce_adapter, write_tree
from rig.topologies import switch_guid, switch_id

OFTEN = [f"{flag}.interval=300ms" for flag in ALL]
SERIAL = "MT2001FT00107"
BY_REPEATS = ["--findings.link-downs=50", "--findings.repeats=3"]
FLAPS = ("link_flapping", "warning", "leaf0001", 2)
PASSWORD = {"Authorization": "Basic " + base64.b64encode(b"alice:secret").decode()}


@pytest.fixture
def flag(tmp_path):
    return f"--state.directory={tmp_path}/state"


@pytest.fixture
def admin(tmp_path):
    (tmp_path / "web.yml").write_text(json.dumps({"basic_auth_users": {"alice": bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()}}))
    (tmp_path / "password").write_text("secret\n")
    return [f"--web.config.file={tmp_path}/web.yml", "--web.enable-admin-api"]


def output(*arguments):
    result = run(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def answer(*arguments):
    return json.loads(output(*arguments, "--format=json"))


def send(daemon, method, path, body="", headers=PASSWORD):
    connection = http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=60)
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_the_worst_links_and_a_vendors_ticket(fabric, flag):
    port = At(fabric.lids()[switch_guid(1)], 2)
    registers = Registers(fabric, port.module(SERIAL.encode()))
    with Daemon(QUIET, flag, *ALL, *OFTEN, fabric=fabric, env=registers.env) as daemon:
        url = f"--url=127.0.0.1:{daemon.port}"
        eventually(lambda: daemon.json("/api/v1/findings")["conclusive"])
        eventually(lambda: daemon.scrape() and daemon.json(f"/api/v1/links?match={SERIAL}")["links"][0]["history"])
        registers.set(port.module(SERIAL.encode(), received=(250, 500, 2000, 1000)))
        fabric.set_counters(switch_id(1), 2, LinkDownedCounter=5)
        fabric.set_counters(switch_id(2), 3, SymbolErrorCounter=700)
        eventually(lambda: FLAPS in findings_of(daemon) and answer("links", url)["links"][0]["receive_dbm_last"] < -6)
        listed = answer("links", url, "--worst=3")
        first, second, third = listed["links"]
        assert (first["name"], first["port"], first["downs"], first["serial_number"], round(first["receive_dbm_first"])) == ("leaf0001", 2, 5, SERIAL, -3)
        assert (second["name"], second["port"], second["errors"], third["errors"], third["downs"]) == ("leaf0002", 3, 700, 0, 0)
        assert listed["total"] == 32 and listed["watched_since"] and "history" not in first
        assert f"cable {SERIAL}; order Mellanox " in output("cables", "--work-list", url)
        row = next(row for row in csv.DictReader(io.StringIO(output("cables", url, "--format=csv"))) if row["from_serial_number"] == SERIAL)
        assert row["from_receive_dbm"] == "-6.0" and row["from_symbol_ber"]
        assert check(url, f"--nodes={SERIAL.lower()}") == (1, [FLAPS])
    ticket = output("links", flag, f"--match={SERIAL}")
    for words in "leaf0001/2", "node00005 mlx5_0/1", "27.2012.1010", SERIAL, first["part_number"], "-3.0 to -6.0 dBm", "went down 5 times":
        assert words in ticket
    rows = list(csv.DictReader(io.StringIO(output("links", flag, "--format=csv", "--match=leaf000[1-2]"))))
    assert [(row["downs"], row["errors"]) for row in rows[:2]] == [("5", "0"), ("0", "700")] and len(rows) == 16


def test_runs_from_cron_add_up_and_a_quiet_link_costs_no_row(fabric, flag, tmp_path):
    results = []
    for downs in range(4):
        fabric.set_counters(switch_id(1), 2, LinkDownedCounter=downs)
        results.append(check(flag, "--interval=0", *BY_REPEATS, fabric=fabric))
    assert results == [(0, [])] * 3 + [(1, [FLAPS])]
    listed = answer("links", flag)
    assert [link["downs"] for link in listed["links"][:2]] == [3, 0] and listed["links"][0]["receive_dbm_last"] is None
    assert sqlite3.connect(tmp_path / "state/state.db").execute("SELECT count(*) FROM links").fetchone() == (1,)
    output("forget", "leaf0001/2", flag)
    assert check(flag, "--interval=0", fabric=fabric) == (0, [])


def test_repeats_in_the_node_check(flag, tmp_path):
    def verdict(*downs):
        files = {}
        for number, count in enumerate(downs):
            files |= adapter(f"mlx5_{number}", {"counters/link_downed": count})
        return check("--no-collector.switch", "--interval=0", *BY_REPEATS, flag, write_tree(tmp_path / "sys", files))

    assert [verdict(count, count) for count in range(4)] == [(0, [])] * 4  # The switch restarts, or the driver.
    shutil.rmtree(tmp_path / "state")
    assert [verdict(count, 0) for count in range(4)] == [(0, [])] * 3 + [(1, [("link_flapping", "warning", "mlx5_0", 1)])]
    assert answer("links", flag)["links"][0]["device"] == "mlx5_0"
    output("forget", "mlx5_0", flag)
    assert verdict(3, 0) == (0, [])


def test_old_totals_are_pointed_out_only_where_they_stand_far_out(fabric, flag):
    for leaf in range(4):
        for port, downs in zip(range(1, 5), (4, 23, 23, 102)):
            fabric.set_counters(switch_id(leaf), port, LinkDownedCounter=downs)
    fabric.set_counters(switch_id(0), 5, LinkDownedCounter=15)
    assert check(fabric=fabric) == (0, [])
    fabric.set_counters(switch_id(1), 5, LinkDownedCounter=80)
    fabric.set_counters(switch_id(2), 1, SymbolErrorCounter=40000)
    assert check(flag, fabric=fabric) == (0, [("link_history", "info", "leaf0001", 5), ("link_history", "info", "leaf0002", 1)])
    output("forget", "leaf000?", flag)
    assert check(flag, fabric=fabric) == (0, [])


def test_a_running_daemon_follows_the_commands_and_they_outlive_it(fabric, flag, tmp_path):
    (tmp_path / "silences.yml").write_text("- match: leaf0003\n  comment: from the file\n")
    flags = [QUIET, flag, f"--findings.silences={tmp_path}/silences.yml", "--ibnetdiscover.cache-ttl=0"]
    with Daemon(*flags, fabric=fabric) as daemon:
        daemon.scrape()
        fabric.set_counters(switch_id(1), 2, LinkDownedCounter=9)
        fabric.console(f'Unlink "{switch_id(5)}"')
        eventually(lambda: [found[0] for found in findings_of(daemon)] == ["device_unresponsive", "link_flapping"])
        [silence] = answer("silence", "LEAF*1/2", "--for=2d", "--checks=link_flapping", "--comment=RMA \x1b[31m17", flag)["silences"]
        output("forget", "spine0001", flag)
        eventually(lambda: daemon.json("/api/v1/findings")["status"] == "ok")
    with Daemon(*flags, fabric=fabric) as daemon:
        report = daemon.json("/api/v1/findings")
        assert report["status"] == "ok" and report["silenced"][0]["silence"]["id"] == silence["id"]
        listing = output("silence", "--list", f"--url=127.0.0.1:{daemon.port}")
        assert "from the file" in listing and "RMA \\u001b[31m17" in listing
        output("silence", f"--end={silence['id']}", flag)
        eventually(lambda: findings_of(daemon) == [FLAPS])
        deeds = events_of(daemon, "type=silence_added,silence_ended,place_forgotten")
    assert [(event["type"], event["name"]) for event in deeds] == [("silence_added", "leaf0001"), ("place_forgotten", "spine0001"), ("silence_ended", "leaf0001")]
    assert all(event["by"] and event["summary"].startswith(event["by"]) for event in deeds)
    assert "retired" in [event["reason"] for event in stored_events(tmp_path / "state", "--match=spine0001")]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["silence", "leaf0001"], "needs a comment"),
        (["silence", "laef0001", "--comment=x"], "nearest names are leaf0001"),
        (["silence", "rack9-*", "--comment=x"], "no device matches"),
        (["silence", "leaf0001", "--comment=x", "--for=soon"], "not a duration"),
        (["silence", "leaf0001", "--comment=x", "--checks=flapping"], "no check"),
        (["silence", "leaf0001", "--comment=" + "x" * 5000], "4096 bytes"),
        (["silence", "--end=1"], "no silence"),
        (["silence"], "--list"),
        (["forget", ""], "no place"),
        (["forget", "n[1-100]*"], "64 patterns"),
        (["links", "--worst=ten"], "not a number"),
        (["events", "--type=down"], "link_down"),
    ],
)
def test_what_cannot_be_meant_is_refused_and_changes_nothing(tmp_path, flag, arguments, cause):
    shutil.copytree(ROOT / "test/fixtures/state/format-4", tmp_path / "state")
    before = (tmp_path / "state/state.db").read_bytes()
    result = run(*arguments, flag)
    assert result.returncode == 1 and cause in result.stderr and (tmp_path / "state/state.db").read_bytes() == before


def test_the_routes_that_change_something_are_off_and_need_a_password(fabric):
    with Daemon(fabric=fabric) as daemon:
        for method, route in ("POST", "silences"), ("DELETE", "silences"), ("POST", "forget"):
            assert send(daemon, method, f"/api/v1/{route}?match=leaf0001&comment=x")[0] == 403
        assert send(daemon, "GET", "/api/v1/forget?match=leaf0001")[0] == 405 and daemon.json("/api/v1/silences") == {"silences": []}
        assert send(daemon, "GET", "/api/v1/links") == (503, "links are recorded only with --state.directory\n")
    result = run("--web.enable-admin-api", f"--web.listen-address=127.0.0.1:{free_port()}")
    assert result.returncode == 1 and "basic_auth_users" in result.stderr


@pytest.mark.parametrize("remembers", [True, False])
def test_silence_and_forget_over_http(fabric, flag, admin, tmp_path, remembers):
    with Daemon(QUIET, *admin, *[flag] * remembers, fabric=fabric) as daemon:
        url = [f"--url=127.0.0.1:{daemon.port}", "--url.user=alice", f"--url.password-file={tmp_path}/password"]
        body = json.dumps({"match": "leaf0001/2", "checks": ["link_flapping", "link_errors"], "for": "1h", "comment": "a & b"})
        assert send(daemon, "POST", "/api/v1/silences", body, {})[0] == 401
        for foreign in {"Origin": "https://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}, {"Sec-Fetch-Site": "cross-site"}:
            assert send(daemon, "POST", "/api/v1/silences", body, PASSWORD | foreign)[0] == 403
        misspelt = '{"match": "leaf0001", "comment": "x", "check": ["link_errors"]}', "match=leaf0001&comment=x&check=link_errors"
        for bad in *misspelt, "{", '{"match": 7}', '{"match": ' + "[" * 30000, "comment=" + "x" * 70000:
            assert send(daemon, "POST", "/api/v1/silences", bad)[0] == 400
        assert answer("silence", "--list", *url) == {"silences": []}
        assert send(daemon, "POST", "/api/v1/silences", body, PASSWORD | {"Origin": f"http://127.0.0.1:{daemon.port}"})[0] == 200
        output("silence", "node0000[1-3]", "--comment=1 + 1 & more", *url)
        first, second = answer("silence", "--list", *url)["silences"]
        assert (first["checks"], first["by"], second["comment"]) == (["link_flapping", "link_errors"], "alice", "1 + 1 & more")
        fabric.set_counters(switch_id(1), 2, LinkDownedCounter=9)
        send(daemon, "GET", "/metrics")
        assert [len(check_json(*url)[1][key]) for key in ("findings", "silenced")] == [0, 1]
        output("silence", f"--end={first['id']}", *url)
        assert check(*url) == (1, [FLAPS])
        output("forget", "leaf0001/2", *url)
        assert check(*url) == (0, [])
        assert [event["by"] for event in answer("events", "--type=place_forgotten", *url)["events"]] == ["alice"]


def test_events_are_followed_and_say_when_nobody_watched(fabric, flag, tmp_path):
    with Daemon(QUIET, flag, fabric=fabric) as daemon, (tmp_path / "out").open("w") as out:
        daemon.scrape()
        assert eventually(lambda: answer("events", flag)["watched_since"]) and answer("events", flag)["gaps"] == daemon.json("/api/v1/events")["gaps"] == []
        follower = subprocess.Popen([BINARY, "events", "--follow", "--type=link_bounced", "--format=csv", f"--url=127.0.0.1:{daemon.port}"], stdout=out)
        try:
            for count in 1, 2:
                fabric.set_counters(switch_id(count), 2, LinkDownedCounter=1)
                daemon.scrape()
                eventually(lambda: (tmp_path / "out").read_text().count("\n") > count)
        finally:
            follower.terminate()
            follower.wait()
    assert [row["name"] for row in csv.DictReader((tmp_path / "out").open())] == ["leaf0001", "leaf0002"]
    eventually(lambda: answer("events", flag)["gaps"])
    assert output("events", flag, "--since=2h").count("Nobody was watching from") == 2


def test_a_roce_port_is_found_by_its_address(tmp_path):
    port = {"state": "1: DOWN", "counters/port_xmit_data": 10**9, "gids/3": "0000:0000:0000:0000:0000:ffff:c000:0207"}
    host = write_tree(tmp_path, roce_adapter("mlx5_0", "eth0", port) | adapter("mlx5_1"))
    for address in "192.0.2.7", "::ffff:192.0.2.7", "0000:0000:0000:0000:0000:FFFF:C000:0207":
        assert check("--no-collector.switch", host, f"--nodes={address}") == (2, [("port_down", "critical", "mlx5_0", 1)])


@pytest.mark.parametrize("fixture", ["format-1", "format-2"])
def test_a_kill_at_any_write_of_the_migration_loses_nothing(fixture, tmp_path, flag):
    told = stored_events(ROOT / "test/fixtures/state" / fixture)
    for write in range(1, 200):
        shutil.rmtree(tmp_path / "state", ignore_errors=True)
        shutil.copytree(ROOT / "test/fixtures/state" / fixture, tmp_path / "state")
        killer = ["strace", "-qq", "-o/dev/null", "-etrace=pwrite64", f"-einject=pwrite64:signal=KILL:when={write}"]
        status = subprocess.run([*killer, BINARY, "silence", "leaf0001", "--comment=x", flag], capture_output=True).returncode
        events = stored_events(tmp_path / "state")
        assert [event for event in events if event["type"] != "silence_added"] == told
        assert len(answer("silence", "--list", flag)["silences"]) == len(events) - len(told) == (status == 0)
        if status == 0:
            break
    assert 5 < write < 199
