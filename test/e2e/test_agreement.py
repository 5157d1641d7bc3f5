"""Every route, command and metric gives one status for one scope, and a finding ends for a reason."""

import json

import pytest
from rig.exporter import Daemon, eventually, free_port, run
from rig.findings import QUIET, brief, check, check_json, codes, events_of, findings_of, stored_events
from rig.simulator import Fabric
from rig.slurm import fake_squeue
from rig.topologies import Cabling, fat_tree, hca_guid, hca_id, switch_guid, switch_id

STATUSES = ["ok", "warning", "critical", "unknown"]
FRESH = "--ibnetdiscover.cache-ttl=0"


def url_of(daemon):
    return f"--url=127.0.0.1:{daemon.port}"


def with_job(tmp_path):
    return "--collector.slurm", fake_squeue(tmp_path, "echo '7|ada|node[00004,00008]|x'")


def status_of_job(daemon):
    daemon.scrape()
    [job] = eventually(lambda: daemon.json("/api/v1/jobs")["jobs"])
    code, asked = check_json(url_of(daemon), "--job=7")
    assert job["status"] == asked["status"] == STATUSES[code] and brief(job["findings"]) == brief(asked["findings"]) and codes(job) == codes(asked)
    return job


def test_without_a_subnet_manager_all_views_agree(fabric, tmp_path):
    with Daemon(QUIET, *with_job(tmp_path), fabric=fabric) as daemon:
        assert status_of_job(daemon)["status"] == "ok"
        fabric.stop_subnet_manager()
        assert status_of_job(daemon)["status"] == "critical"
        samples = daemon.scrape()
        assert samples.by("infiniband_status", "status") == {status: status == "critical" for status in STATUSES}
        assert samples.value("infiniband_job_finding_info", job_id=7, check="sm_missing", exposure="subnet") == 1
        assert daemon.json("/api/v1/cables?work_list=1")["status"] == daemon.json("/api/v1/places?match=leaf0001/1")["places"][0]["status"] == "critical"
        result = run("path", url_of(daemon), "node00004", "node00008")
        assert result.returncode == 2 and "sm_missing" in result.stdout


@pytest.mark.parametrize("silences, status", [("", "warning"), ("- match: node00004", "unknown")])
def test_a_job_whose_host_has_lost_its_link(fabric, tmp_path, silences, status):
    (tmp_path / "silences").write_text(silences)
    with Daemon(QUIET, FRESH, *with_job(tmp_path), f"--findings.silences={tmp_path}/silences", fabric=fabric) as daemon:
        assert status_of_job(daemon)["status"] == "ok"
        fabric.console(f'Unlink "{switch_id(1)}"[1]')
        job = status_of_job(daemon)
        assert (job["status"], codes(job)) == (status, ["no_link"]) and brief(job["findings"] + job["silenced"]) == [("link_down", "warning", "leaf0001", 1)]


def test_the_jobs_of_a_cable_are_unknown_when_squeue_fails(fabric, tmp_path):
    with Daemon("--collector.slurm", fake_squeue(tmp_path, "exit 1"), fabric=fabric) as daemon:
        [port] = daemon.json("/api/v1/places?match=leaf0001/1")["places"]
        assert (port["status"], port["jobs_known"], daemon.json("/api/v1/jobs")["jobs_known"]) == ("ok", False, False)


def test_a_rail_that_is_down_is_shown_as_down(tmp_path):
    cabling = Cabling()
    cabling.add_switch(0, "leaf", 9)
    for index, name in enumerate(["head mlx5_0", *(f"{host} mlx5_{rail}" for host in "ab" for rail in range(4))]):
        cabling.connect(switch_id(0), index + 1, cabling.add_host(index, name), 1)

    def path(*flags):
        result = run("path", "--format=json", "--interval=0", *flags, "a", "b", fabric=fabric)
        return result.returncode, [(way["from"], way["problem"]) for way in json.loads(result.stdout)["paths"] if not way["complete"]]

    with Fabric(cabling.text()) as fabric:
        assert check(f"--state.directory={tmp_path}", fabric=fabric)[0] == 0 and path(f"--state.directory={tmp_path}") == (0, [])
        fabric.console(f'Unlink "{switch_id(0)}"[9]')
        assert path(f"--state.directory={tmp_path}") == (2, [("a mlx5_3", "a rail that is down: b mlx5_3 has no link")])
        assert path() == (3, [("a mlx5_3", "a rail that may be down: b mlx5_3 is not on the fabric")])


def test_a_shard_has_a_doubt_about_the_hosts_that_it_does_not_read(fabric):
    reports = [check_json(f"--fabric.shard={shard}/2", "--nodes=node00005", fabric=fabric)[1] for shard in (1, 2)]
    assert sorted(report["status"] for report in reports) == ["ok", "unknown"]
    shard = 1 + [report["status"] for report in reports].index("unknown")
    [doubt] = reports[shard - 1]["doubt_details"]
    assert (doubt["code"], doubt["name"]) == ("other_shard", "leaf0001") and f"shard {shard}/2" in doubt["message"]
    assert run("path", "--interval=0", f"--fabric.shard={shard}/2", "node00004", "node00005", fabric=fabric).returncode == 3


def test_check_by_url_judges_what_it_was_asked(fabric, tmp_path):
    fabric.set_counters(switch_id(3), 1, SymbolErrorCounter=65535)
    squeue = with_job(tmp_path)[1]
    with Daemon(QUIET, fabric=fabric) as faulty, Daemon(QUIET, "--findings.ignore=counter_saturated", fabric=fabric) as fine:
        url = url_of(faulty)
        assert check(url, squeue, "--job=7") == (0, []) and check(url, squeue, "--job=7", "--nodes=node00012")[0] == 1
        assert check(url, "--fabric.device=ibsim0")[0] == 1
        refused = run("check", url_of(fine), "--fabric.device=mlx5_9")
        assert refused.returncode == 3 and "mlx5_9" in refused.stderr
        assert [check(url, f"--nodes={place}")[0] for place in ("leaf0003/1", "leaf0003/2", "leaf0001/99", "node00004/2")] == [1, 0, 3, 3]
        assert faulty.json("/api/v1/places?match=leaf0001/99")["places"] == []
        status, report = check_json(url, url_of(fine), gone := f"--url=127.0.0.1:{free_port()}")
        assert (status, [host["status"] for host in report["hosts"]], codes(report["hosts"][2])) == (1, ["warning", "ok", "unknown"], ["daemon_unreachable"])
        assert run("check", gone, url_of(fine)).returncode == 3 and run("check", "--format=line", url, url_of(fine)).stdout.startswith("WARNING: leaf0003/1")
        assert "takes one --url" in run("cables", url, url_of(fine)).stderr


def test_the_daemons_own_port_gets_no_second_observer_while_discovery_fails(fabric):
    fabric.console(f'Unlink "{hca_id(0)}"[1]')
    with Daemon(QUIET, fabric=fabric) as daemon:
        assert daemon.scrape("?device=ibsim0").value("infiniband_up") == 0
        fabric.console(f'ReLink "{hca_id(0)}"[1]')
        fabric.await_active_links()
        # The simulator writes a process's sysfs only once.
        port = fabric.dir / f"sys-{daemon.process.pid}/sys/class/infiniband/ibsim0/ports/1"
        (port / "phys_state").write_text("5: LinkUp\n")
        (port / "state").write_text("4: ACTIVE\n")
        eventually(lambda: daemon.scrape("?device=ibsim0").value("infiniband_up") and daemon.scrape().value("infiniband_up"))
        assert daemon.log().count("discovered the fabric") == daemon.log().count("cannot discover the fabric") == 1


def test_a_wait_counter_at_its_top_is_unknown_and_not_zero(fabric):
    fabric.set_counters(switch_id(1), 5, PortXmitWait=2**32 - 1)
    with Daemon(fabric=fabric) as daemon:
        daemon.scrape()
        daemon.scrape()
        ends = [end for link in daemon.json("/api/v1/topology")["links"] for end in link["ends"] if end["guid"] == switch_guid(1)]
        assert [end["port"] for end in ends if "wait_ticks_per_second" not in end] == [5]


def reasons(events):
    return [(event["check"], event["reason"]) for event in events if event["type"] == "finding_cleared"]


def test_a_dead_spine_is_exchanged_and_its_retirement_does_not_cover_the_successor(tmp_path):
    (tmp_path / "silences").write_text(f"- match: {switch_guid(5)}\n")
    flags = f"--state.directory={tmp_path}/state", f"--findings.silences={tmp_path}/silences"

    def kill(spine):
        fabric.console(f'Unlink "{spine}"')
        eventually(lambda: check("--interval=0", fabric=fabric) == (0, []))

    with Fabric(fat_tree()) as fabric:
        assert check(*flags, fabric=fabric) == (0, [])
        kill(switch_id(5))
        assert check(*flags, fabric=fabric) == (0, []) and check(flags[0], fabric=fabric)[0] == 2
    with Fabric(fat_tree().replace(switch_id(5)[2:], switch_id(9)[2:])) as fabric:
        assert check(flags[0], fabric=fabric) == (0, [])
        events = stored_events(tmp_path / "state")
        assert [(event["guid"], event["peer_guid"]) for event in events if event["type"] == "device_replaced"] == [(switch_guid(9), switch_guid(5))]
        assert reasons(events) == [("device_unresponsive", "replaced")]
        kill(switch_id(9))
        assert check(*flags, fabric=fabric) == (2, [("device_unresponsive", "critical", "spine0001", None)])


def test_an_adapter_is_exchanged_for_a_slower_one(tmp_path):
    flag = f"--state.directory={tmp_path}"
    with Fabric(fat_tree()) as fabric:
        assert check(flag, fabric=fabric) == (0, [])
    slower = fat_tree(rates={(1, 2): "4xQDR"}).replace(hca_id(5)[2:], hca_id(50)[2:])
    with Fabric(slower) as fabric, Daemon(QUIET, FRESH, flag, fabric=fabric) as daemon:
        assert findings_of(daemon) == [("link_degraded", "warning", "leaf0001", 2)]
        assert [event["guid"] for event in events_of(daemon) if event["type"] == "device_replaced"] == [hca_guid(50)]
