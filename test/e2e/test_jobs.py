"""Findings for some hosts, and for the jobs of a real slurmctld."""

import json
import random
import re
import socket
from itertools import product

import pytest
from rig import ROOT
from rig.browser import main_text, visit
from rig.exporter import Daemon, eventually, run, run_once
from rig.findings import QUIET, check_json, events_of, stored_events
from rig.prometheus import RULES, Prometheus, assert_parses, queries_of
from rig.simulator import Fabric
from rig.slurm import controller, fake_squeue
from rig.topologies import rail_pod, switch_guid, switch_id


@pytest.fixture
def slurm(tmp_path):
    with controller(tmp_path / "slurm", " ".join(f"node{index:05d}" for index in range(18))) as running:
        yield running


def exposures(report):
    return [(finding["check"], finding["name"], finding["port"], finding["exposure"]) for finding in report["findings"]]


def spoil(fabric, *ports):
    for switch, port in ports:
        fabric.set_counters(switch_id(switch), port, SymbolErrorCounter=65535)


def test_a_job_is_hurt_by_its_own_links_and_by_the_paths_between_them(fabric, slurm):
    wide, narrow = slurm.allocate("node[00004,00008]"), slurm.allocate("node[00012-00013]")
    spoil(fabric, (1, 1), (1, 2), (4, 5), (3, 5))
    env = {**fabric.env, **slurm.env}
    status, report = check_json(f"--job={wide}", fabric=fabric, env=env)
    assert status == 1 and exposures(report) == [("counter_saturated", "leaf0002", 5, "path"), ("counter_saturated", "leaf0001", 1, "direct")]
    status, report = check_json(f"--job={narrow}", fabric=fabric, env=env)
    assert (status, report["findings"]) == (0, [])
    assert "[direct] leaf0001 port 1" in run("check", "--interval=0", f"--job={wide}", fabric=fabric, env=env).stdout
    with Daemon(QUIET, fabric=fabric) as daemon:  # It does not know Slurm, so the command asks.
        asked = run("check", "--format=json", f"--job={wide}", f"--url=localhost:{daemon.port}", env=slurm.env)
        assert len(json.loads(asked.stdout)["findings"]) == 2
    result = run("check", "--interval=0", "--job=999", fabric=fabric, env=env)
    assert result.returncode == 3 and "no job 999 is running" in result.stderr


def test_the_callers_squeue_settings_hide_no_job(fabric, slurm):
    job = slurm.allocate("node00004")
    env = {**fabric.env, **slurm.env, "SQUEUE_USERS": "nobody", "SQUEUE_PARTITION": "again"}
    assert check_json(f"--job={job}", fabric=fabric, env=env)[0] == 0
    assert "PrivateData=jobs" in run("check", "--interval=0", "--job=999", fabric=fabric, env=env).stderr


def test_findings_events_and_metrics_name_jobs_and_names_stay_text(fabric, slurm, tmp_path):
    name = 'a|b"\x1b[31m\n999|root|node00012|forged'
    job = slurm.allocate("node[00004,00008,00017]", name)
    flags = [QUIET, "--collector.slurm", "--collector.slurm.interval=200ms", "--ibnetdiscover.cache-ttl=300ms", f"--state.directory={tmp_path}/state"]
    spoil(fabric, (1, 5), (3, 1))
    with Daemon(*flags, fabric=fabric, env={**fabric.env, **slurm.env}) as daemon:
        samples = daemon.scrape_until(lambda samples: samples.select("infiniband_job_finding_info"))
        assert_parses(samples.text)
        assert samples.by("infiniband_job_finding_info", "job_id", "guid", "port", "exposure") == {(job, switch_guid(1), "5", "path"): 1}
        assert [finding["jobs"] for finding in daemon.json("/api/v1/findings")["findings"]] == [[job], []]
        [listed] = daemon.json("/api/v1/jobs")["jobs"]
        assert (listed["id"], listed["name"], listed["missing_nodes"], len(listed["findings"])) == (job, name.split("\n")[0], "node00017", 1)
        # The fault that ends a job is seen only after Slurm has dropped it.
        slurm.run("scancel", job)
        eventually(lambda: daemon.json("/api/v1/jobs")["jobs"] == [])
        fabric.console(f'Unlink "{switch_id(2)}"[1]')
        eventually(lambda: any(event["type"] == "link_down" for event in events_of(daemon, f"job={job}")))
    assert [event["jobs"] for event in stored_events(tmp_path / "state") if event["type"] == "link_down"] == [[job]]
    assert f"went down (job {job})" in run("events", f"--job={job}", f"--state.directory={tmp_path}/state").stdout
    assert "no such job" in run("events", "--job=12345", f"--state.directory={tmp_path}/state").stderr


@pytest.mark.parametrize("body, timeout, cause", [("echo 'Unable to contact slurm controller' >&2; exit 1", "1m", "Unable to contact"), ("sleep 30", "1s", "did not finish"), ("yes '1|u|n|x'", "1m", "more than the limit"), ("echo '7|u|n[1-99999999]|x'", "1m", "65536")])
def test_a_slurm_that_fails_costs_a_doubt_about_jobs_and_nothing_else(fabric, tmp_path, body, timeout, cause):
    spoil(fabric, (1, 1))
    with Daemon(QUIET, "--collector.slurm", f"--slurm.timeout={timeout}", fake_squeue(tmp_path, body), fabric=fabric) as daemon:
        samples = daemon.scrape()
        assert len(samples.select("infiniband_switch_port_symbol_error_total")) == 48 and len(samples.select("infiniband_finding_info")) == 1
        eventually(lambda: [cause in doubt and "jobs" in doubt for doubt in daemon.json("/api/v1/findings")["doubts"]] == [True])
        assert daemon.json("/api/v1/findings?nodes=node00012")["conclusive"] and daemon.get("/api/v1/findings?job=7")[0].status == 503


def test_runonce_names_jobs_and_caps_them(fabric, tmp_path):
    spoil(fabric, (1, 5))
    samples = run_once("--collector.slurm", fake_squeue(tmp_path, "seq -f '%g|ada|node[00004,00008]|x' 1200"), fabric=fabric)
    assert len(samples.select("infiniband_job_finding_info", user="ada")) == 1000 and samples.value("infiniband_job_findings_hidden") == 200


def test_a_host_that_is_not_on_the_fabric_is_named(fabric, tmp_path):
    status, report = check_json("--nodes=node[00004-00005],gpu[1-3]", fabric=fabric)
    assert status == 3 and report["doubts"][0].startswith("not on the fabric: gpu[1-3]; the nearest names are")
    flag = f"--state.directory={tmp_path}"
    assert check_json(flag, "--nodes=node00005", fabric=fabric)[0] == 0
    fabric.console(f'Unlink "{switch_id(1)}"[2]')
    status, report = check_json(flag, "--nodes=node00005", fabric=fabric)
    assert status == 1 and exposures(report) == [("link_down", "leaf0001", 2, "direct")] and report["doubts"] == ["no longer on the fabric: node00005"]
    assert run("check", "--nodes=", fabric=fabric).returncode == 3
    assert check_json(f"--nodes={socket.gethostname()}x", fabric=fabric)[0] == 3


def test_a_dead_spine_and_a_missing_manager_hurt_those_that_need_them(fabric, tmp_path):
    flag = f"--state.directory={tmp_path}"
    assert check_json(flag, fabric=fabric)[0] == 0
    fabric.console(f'Unlink "{switch_id(5)}"')
    eventually(lambda: check_json(flag, fabric=fabric)[1]["conclusive"])
    assert exposures(check_json(flag, "--nodes=node00004,node00008", fabric=fabric)[1]) == [("device_unresponsive", "spine0001", None, "path")]
    assert check_json(flag, "--nodes=node[00004-00005]", fabric=fabric)[0] == 0
    fabric.stop_subnet_manager()
    assert exposures(check_json(flag, "--nodes=node[00004-00005]", fabric=fabric)[1]) == [("sm_missing", "", None, "subnet")]


def test_hostlists_equal_those_of_scontrol(slurm, tmp_path):
    """The job's nodes are not on any fabric, so the exporter tells them back, folded in its own way."""
    chance = random.Random(22)

    def ranges():
        width, starts = chance.choice([1, 1, 2, 4]), [chance.randrange(120) for _ in range(chance.randint(1, 3))]
        return "[" + ",".join(f"{start:0{width}}" + f"-{start + chance.randrange(9):0{width}}" * chance.randint(0, 1) for start in starts) + "]"

    def hostnames(hostlist):
        return set(slurm.run("scontrol", "show", "hostnames", hostlist).stdout.split())

    lists = [",".join(chance.choice([f"gpu{ranges()}", f"r{ranges()}n{ranges()}", f"a-b{chance.randrange(30):02}", "login"]) for _ in range(chance.randint(1, 4))) for _ in range(60)]
    (tmp_path / "jobs").write_text("".join(f"{index}|u|{hostlist}|x\n" for index, hostlist in enumerate(lists)))
    with Daemon("--collector.slurm", fake_squeue(tmp_path, f"cat {tmp_path}/jobs")) as daemon:
        jobs = eventually(lambda: daemon.json("/api/v1/jobs")["jobs"])
        response, body = daemon.get("/api/v1/findings?nodes=a[1-60000]b[1-60000]")
    assert [hostnames(job["missing_nodes"]) for job in jobs] == [hostnames(hostlist) for hostlist in lists] and all(map(hostnames, lists))
    assert response.status == 400 and b"65536" in body


def test_a_jobs_traffic_by_rail(tmp_path, browser):
    def send():
        rounds.append(0)
        for (rail, share), port in product(enumerate([10] * 6 + [3]), (1, 2)):
            words = share * 10**10 * len(rounds)
            fabric.set_counters(switch_id(rail), port, "PortCountersExtended", PortRcvData=2 * words, PortXmitData=words)
        return daemon.scrape()

    def ask(query):
        return prometheus.query(query.replace("$hpc_job", "7").replace("$__rate_interval", "1m"))

    rounds = []
    squeue = fake_squeue(tmp_path, "echo '7|ann|gpu[001-002]|train'; echo '8|bob|gpu[003-004]|hung'; echo '9|eve|gpu005|alone'")
    with Fabric(rail_pod(8)) as fabric, Daemon("--findings.ignore=sm_no_standby", squeue, "--collector.slurm", "--findings.interval=0", fabric=fabric) as daemon:
        daemon.scrape_until(lambda samples: samples.select("infiniband_job_transmit_bytes_per_second"))
        samples = eventually(lambda: ((samples := send()).value("infiniband_job_transmit_bytes_per_second", hpc_job=7) or 0) > 10**8 and samples)
        rails = samples.by("infiniband_job_rail_transmit_bytes_per_second", "rail", hpc_job=7)
        sent, received = (samples.value(f"infiniband_job_{way}_bytes_per_second", hpc_job=7) for way in ("transmit", "receive"))
        assert sent == pytest.approx(sum(rails.values())) == pytest.approx(2 * received, rel=0.001)
        assert set(samples.by("infiniband_job_port_info", "guid", "port", hpc_job=7)) == {(switch_guid(rail), port) for rail in range(8) for port in "12"}

        def judged():
            send()
            jobs = daemon.json("/api/v1/jobs")["jobs"]
            return [rail["remark"] for rail in jobs[0]["rails"]] == [""] * 6 + ["lagging", "idle"] and jobs

        assert [(job["status"], [finding["check"] for finding in job["findings"]]) for job in eventually(judged)] == [("ok", []), ("ok", ["job_idle"]), ("ok", [])]
        eventually(lambda: judged() and re.search(r"mlx5_6 +2 .* lagging\nmlx5_7 +2 .* idle\n", run("check", "--job=7", f"--url=127.0.0.1:{daemon.port}").stdout))
        visit(browser, daemon.port, "jobs?id=8")
        assert "mlx5_7" in main_text(browser, "next to nothing")
        with Prometheus(tmp_path, {"live": {"port": daemon.port}}, [str(RULES)]) as prometheus:
            for query in queries_of(ROOT / "monitoring/grafana/jobs.json"):
                eventually(lambda: ask(query))
        idle, unknown = (run("check", "--format=json", "--job=8", squeue, f"--interval={interval}", fabric=fabric) for interval in ("200ms", "0"))
        assert idle.returncode == 0 and ["TCP" in finding["summary"] and "NCCL_DEBUG" in finding["advice"] for finding in json.loads(idle.stdout)["findings"] if finding["check"] == "job_idle"] == [True]
        assert "job_idle" not in unknown.stdout and "transmit_bytes_per_second" not in json.loads(unknown.stdout)
