"""A verdict is never a false OK: findings stand, and what was not read is a doubt."""

import time

import pytest
from rig.exporter import Daemon, eventually, run, run_once
from rig.findings import QUIET, brief, check, check_json, events_of, findings_of
from rig.simulator import Fabric, Wire
from rig.sysfs import adapter, write_tree
from rig.topologies import Cabling, fat_tree, hca_guid, hca_id, switch_guid, switch_id

CONCLUSIVE = "infiniband_findings_conclusive"
ON_REQUEST = "--findings.interval=0"
SATURATED = ("counter_saturated", "warning", "leaf0003", 2)


def exported(samples):
    return [(labels["check"], labels["name"], labels["port"]) for labels in samples.labels("infiniband_finding_info")]


@pytest.fixture
def failing_perfquery(tmp_path):
    """Fails for all switches but leaf0000, while tmp_path/fail exists."""
    (tmp_path / "perfquery").write_text(f'#!/bin/sh\ncase "$*" in *{switch_guid(0)}*) ;; *) [ -e {tmp_path}/fail ] && echo broken >&2 && exit 1;; esac\nexec perfquery "$@"\n')
    (tmp_path / "perfquery").chmod(0o755)
    return f"--perfquery.path={tmp_path}/perfquery"


def test_five_of_six_switches_that_fail_perfquery_are_a_doubt(fabric, failing_perfquery, tmp_path):
    assert check_json(failing_perfquery, fabric=fabric)[1]["doubts"] == []
    (tmp_path / "fail").touch()
    status, report = check_json(failing_perfquery, fabric=fabric)
    of_switches, of_adapters = report["doubts"]
    assert status == 3 and not report["conclusive"] and "broken; 5 switches are not read: leaf0001, " in of_switches and "node00000" in of_adapters
    assert run_once(failing_perfquery, fabric=fabric).value(CONCLUSIVE) == 0


def test_a_finding_stands_while_perfquery_fails(fabric, failing_perfquery, tmp_path):
    fabric.set_counters(switch_id(3), 2, SymbolErrorCounter=65535)
    with Daemon(failing_perfquery, fabric=fabric) as daemon:
        assert findings_of(daemon) == [SATURATED] and daemon.scrape().value(CONCLUSIVE) == 1
        (tmp_path / "fail").touch()
        fabric.set_counters(switch_id(3), 2, SymbolErrorCounter=0)
        assert findings_of(daemon) == [SATURATED] and daemon.scrape().value(CONCLUSIVE) == 0
        (tmp_path / "fail").unlink()
        assert findings_of(daemon) == [] and daemon.scrape().value(CONCLUSIVE) == 1


def test_a_short_timeout_hides_nothing(fabric):
    fabric.set_counters(switch_id(3), 2, SymbolErrorCounter=65535)
    slow = Wire(fabric, service_us=10_000).env
    with Daemon(QUIET, ON_REQUEST, "--perfquery.max-concurrent=1", fabric=fabric, env=slow) as daemon:
        eventually(lambda: daemon.get("/-/ready")[0].status == 200)
        first = daemon.scrape(timeout_s=0.3)
        assert exported(first) == [] and first.value(CONCLUSIVE) == 0
        assert findings_of(daemon) == [SATURATED]
        for _ in range(6):
            samples = daemon.scrape(timeout_s=0.3)
            assert samples.value("infiniband_exporter_collect_timeouts", collector="switch") >= 4
            assert exported(samples) == [("counter_saturated", "leaf0003", "2")] and samples.value(CONCLUSIVE) == 1


def test_what_was_not_read_for_a_window_is_a_doubt(fabric):
    with Daemon(ON_REQUEST, "--collector.hca", "--findings.window=2s", fabric=fabric) as daemon:
        assert daemon.scrape().value(CONCLUSIVE) == 1
        eventually(lambda: daemon.scrape("?exclude[]=hca").value(CONCLUSIVE) == 0)
        assert daemon.scrape().value(CONCLUSIVE) == 1


def test_two_jobs_find_what_one_does(fabric):
    jobs = "?collect[]=hca", "?exclude[]=hca"
    with Daemon(QUIET, ON_REQUEST, "--collector.hca", fabric=fabric) as daemon:
        daemon.scrape()
        fabric.set_counters(hca_id(9), 1, PortRcvErrors=40)
        fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=40)
        for _ in range(8):
            _, rest = (daemon.scrape(job) for job in jobs)
            assert exported(rest) == [("link_errors", "leaf0001", "2"), ("link_errors", "leaf0002", "2")] and rest.value(CONCLUSIVE) == 1


def test_scraping_only_the_findings_reads_all_that_they_need(fabric):
    with Daemon(QUIET, ON_REQUEST, fabric=fabric) as daemon:
        assert daemon.scrape("?collect[]=findings").value(CONCLUSIVE) == 1
        fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=40)
        samples = daemon.scrape("?collect[]=findings")
    assert exported(samples) == [("link_errors", "leaf0001", "2")]
    assert not [name for name in samples.series if name.startswith("infiniband_switch")]


def test_the_daemon_reads_by_itself_unless_told_not_to(fabric):
    idle, busy = Wire(fabric), Wire(fabric)
    with Daemon(ON_REQUEST, fabric=fabric, env=idle.env), Daemon("--findings.interval=200ms", fabric=fabric, env=busy.env) as daemon:
        eventually(lambda: "sm_no_standby" in daemon.log())
        fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=50)
        eventually(lambda: "warning link_errors: leaf0001 port 2" in daemon.log())
        assert idle.counts()["perf"] == 0


def test_a_reset_adapter_excuses_a_reboot_and_no_more(fabric):
    fabric.set_counters(hca_id(9), 1, "PortCountersExtended", PortXmitData=10**9)
    with Daemon(QUIET, "--collector.hca", fabric=fabric) as daemon:
        daemon.scrape()
        fabric.set_counters(hca_id(9), 1, "PortCountersExtended", PortXmitData=0)
        assert findings_of(daemon) == []
        for node, port in (hca_id(9), 1), (switch_id(2), 2):
            fabric.set_counters(node, port, LinkDownedCounter=60)
        assert findings_of(daemon) == [("link_flapping", "warning", "leaf0002", 2)]


def test_lost_mads_raise_no_finding():
    with Fabric(fat_tree(18, 12)) as fabric, Daemon(QUIET, "--collector.hca", fabric=fabric, env=Wire(fabric, loss_percent=5).env) as daemon:
        for _ in range(100):
            assert b"\ninfiniband_finding_info{" not in daemon.get("/metrics?collect[]=findings")[1]
        assert "finding_raised" not in daemon.log()


@pytest.mark.parametrize("death", ['Unlink "{}"', 'Error "{}" 100'])
def test_a_dead_spine_is_one_finding_before_routes_change(death):
    with Fabric(fat_tree(), subnet_manager=False) as fabric:
        fabric.start_subnet_manager(config="sweep_on_trap FALSE\n")
        with Daemon(QUIET, "--collector.hca", fabric=fabric) as daemon:
            daemon.scrape()
            fabric.console(death.format(switch_id(4)))
            expected = [("device_unresponsive", "critical", "spine0000", None)]
            assert findings_of(daemon) == expected
            daemon.scrape_until(lambda samples: not samples.select("infiniband_switch_info", guid=switch_guid(4)))
            assert findings_of(daemon) == expected
            assert any("not reached by the subnet manager's routes" in doubt for doubt in daemon.json("/api/v1/findings")["doubts"])


@pytest.mark.parametrize("host", [0, 1], ids=["ours", "theirs"])
def test_two_hosts_without_a_switch(host):
    cabling = Cabling()
    cabling.connect(cabling.add_host(0, "left"), 1, cabling.add_host(1, "right"), 1)
    with Fabric(cabling.text()) as fabric:
        assert check(fabric=fabric) == (0, [])
        fabric.set_counters(hca_id(host), 1, SymbolErrorCounter=65535)
        assert check(fabric=fabric) == (1, [("counter_saturated", "warning", "left", 1)])
        assert not run_once(fabric=fabric).select("infiniband_hca_info")


def test_our_own_end_of_a_watched_cable_is_judged_once(fabric, tmp_path):
    host = write_tree(tmp_path, adapter("ibsim0", {"gids/0": f"fe80:0000:0000:0000:{hca_guid(0)[2:]}", "counters/symbol_error": 65535}))
    assert check(host, fabric=fabric) == (1, [("counter_saturated", "warning", "leaf0000", 1)])
    fabric.set_counters(switch_id(0), 1, SymbolErrorCounter=65535)
    assert check(host, fabric=fabric) == (1, [("counter_saturated", "warning", "leaf0000", 1)])


def test_a_cable_keeps_its_place_and_its_since_whichever_end_counts(fabric):
    with Daemon(QUIET, fabric=fabric) as daemon:
        daemon.scrape()
        seen = []
        for node, port, errors in (switch_id(5), 3, 40), (switch_id(1), 6, 400):
            fabric.set_counters(node, port, SymbolErrorCounter=errors)
            daemon.scrape()
            seen += daemon.json("/api/v1/findings")["findings"]
    places = {tuple(finding[key] for key in ("guid", "port", "peer_guid", "peer_port", "since")) for finding in seen}
    assert places == {(switch_guid(1), 6, switch_guid(5), 3, seen[0]["since"])} and len(seen) == 2
    assert seen[0]["summary"].startswith("leaf0001 port 6 to spine0001 port 3: ") and seen[0]["summary"].endswith("counted at spine0001 port 3")
    assert seen[1]["summary"].endswith("counted at leaf0001 port 6")


def test_findings_stand_while_our_own_cable_is_out(fabric):
    fabric.set_counters(switch_id(3), 2, SymbolErrorCounter=65535)
    with Daemon(QUIET, fabric=fabric) as daemon:
        assert findings_of(daemon) == [SATURATED]
        fabric.console(f'Unlink "{hca_id(0)}"[1]')
        daemon.scrape_until(lambda samples: samples.value("infiniband_exporter_discoveries_total") > 1)
        report = daemon.json("/api/v1/findings")
        assert SATURATED in brief(report["findings"]) and any("port 1 is down" in doubt for doubt in report["doubts"])
        fabric.console(f'ReLink "{hca_id(0)}"[1]')
        daemon.scrape_until(lambda samples: samples.value("infiniband_events_total", type="link_up"))
        assert [event["type"] for event in events_of(daemon) if event["peer_guid"] == hca_guid(0) and not event["check"]] == ["link_down", "link_up"]


def test_the_tools_backend_knows_its_own_port(fabric):
    with Daemon("--fabric.backend=tools", fabric=fabric) as daemon:
        for query in "", "?device=ibsim0", "?device=ibsim0&port=1":
            assert len(daemon.scrape(query).series["infiniband_switch_info"]) == 6
        assert daemon.log().count("discovered the fabric") == 1


def test_ibswinfo_is_told_the_port_and_believed_only_for_our_switch(fabric, tmp_path):
    script = f'#!/bin/sh\necho "$*" >>{tmp_path}/calls; echo "GUID | 0x1c34da0300010540"; echo "temperature (C) | 40"\n'
    (tmp_path / "ibswinfo").write_text(script)
    (tmp_path / "ibswinfo").chmod(0o755)
    samples = run_once("--collector.ibswinfo", f"--ibswinfo.path={tmp_path}/ibswinfo", fabric=fabric)
    assert not samples.select("infiniband_switch_temperature_celsius")
    assert samples.value("infiniband_exporter_collect_errors", collector="ibswinfo-runonce") == 6
    assert f"-d lid-{fabric.lids()[switch_guid(2)]},ibsim0,1" in (tmp_path / "calls").read_text().splitlines()


def test_check_asks_a_daemon(fabric):
    fabric.set_counters(switch_id(3), 2, SymbolErrorCounter=65535)
    with Daemon(QUIET, fabric=fabric) as daemon:
        url = f"--url=http://127.0.0.1:{daemon.port}"
        daemon.scrape()
        time.sleep(0.01)
        text, local = run("check", url), run("check", "--interval=10ms", QUIET, fabric=fabric)
        assert text.returncode == 1 and text.stdout.split("; not checked")[0] == local.stdout.split("; not checked")[0]
        assert "errors (since 2" in text.stdout and "since" not in local.stdout
        assert check_json(url)[1]["findings"] == daemon.json("/api/v1/findings")["findings"]
        assert "--findings.ignore has no effect with --url" in run("check", url, QUIET).stderr
    gone = run("check", url)
    assert gone.returncode == 3 and "cannot connect" in gone.stderr and gone.stdout == ""


def test_a_partition_is_one_finding_and_no_dead_switch(fabric):
    fabric.console(*[f'Error "{switch_id(number)}" 100 1' for number in range(6)])
    with Daemon(QUIET, fabric=fabric) as daemon:
        assert findings_of(daemon) == [("counters_unreachable", "critical", "", None)]
        fabric.console(*[f'Error "{switch_id(number)}" 0' for number in range(5)])
        assert findings_of(daemon) == [("device_unresponsive", "critical", "spine0001", None)]
