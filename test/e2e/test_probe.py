"""The RDMA probe. One boot under QEMU runs rig/guest/probe.sh."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter

import pytest
import yaml
from rig import BINARY, ROOT, vm
from rig.exporter import Daemon, Samples, eventually, run
from rig.prometheus import RULES, Prometheus, assert_parses, queries_of
from rig.web import replay

ROUNDS = int(os.environ.get("SOAK_PROBES", 50))
SIZES = [64, 256, 512, 1024, 2048, 4096, 16384]


@pytest.fixture(scope="session")
def probed(tmp_path_factory):
    if not vm.CAN_BOOT:
        pytest.skip(vm.CANNOT_BOOT)
    out = tmp_path_factory.mktemp("probe")
    shutil.copy(BINARY, out / "infiniband_exporter")
    shutil.copytree(ROOT / "systemd", out / "systemd")
    (out / "rounds").write_text(str(ROUNDS))
    return vm.boot("probe.sh", None, out, systemd=True)


def outcome(probed, name):
    return int(probed(f"{name}.status")), json.loads(probed(f"{name}.out"))


def control(probed, name):
    """Whether rping's three messages passed, and whether ping did."""
    messages, pings = probed(f"{name}.control").split()
    return messages == "3", pings == "1"


@pytest.mark.parametrize("name", ["healthy", "by_url", "no_source", "two_addresses", "bond", "beside_KILL", "beside_STOP", "added_later"])
def test_a_working_path(probed, name):
    status, probe = outcome(probed, name)
    assert (status, probe["success"], probe["failed_stage"]) == (0, True, ""), probe
    assert [size["bytes"] for size in probe["sizes"] if size["round_trip_seconds"] > 0] == SIZES


def test_what_a_probe_reports(probed):
    assert control(probed, "healthy") == control(probed, "bond") == (True, True)
    _, probe = outcome(probed, "healthy")
    assert [probe[key] for key in ("device", "gid_type", "mtu", "tos", "source", "target")] == ["rxe_v0", "roce_v2", 4096, 106, "192.0.2.1", "192.0.2.2:9315"]
    assert set(probe["counters"]) == {"retransmissions", "naks"}  # A veth has no pause counters.
    assert outcome(probed, "bond")[1]["device"] == "rxe_bond0"
    assert probed("text.out").startswith("OK: RDMA to 192.0.2.2:9315 works\n  from 192.0.2.1 on rxe_v0 port 1, roce_v2, MTU 4096, ToS 0\n")
    samples = Samples(probed("healthy.prom"))
    assert_parses(samples.text)
    assert samples.value("infiniband_probe_success") == samples.value("infiniband_probe_info", device="rxe_v0", gid_type="roce_v2", mtu=4096) == 1
    assert list(samples.by("infiniband_probe_round_trip_seconds", "bytes")) == [str(size) for size in SIZES]
    assert [Samples(probed(f"{name}.prom")).value("infiniband_probe_conclusive") for name in ("healthy", "mtu", "unable")] == [1, 1, 0]
    assert samples.value("infiniband_probe_connect_seconds") > 0 and "failed_stage" not in samples.text


@pytest.mark.parametrize(
    "name, status, stage, cause",
    [
        ("no_route", 2, "resolve", "no route to 203.0.113.2 over an RDMA device"),
        ("no_neighbour", 2, "resolve", "answers ARP"),
        ("foreign_source", 2, "resolve", "203.0.113.1 is not an address of an RDMA device"),
        ("nobody_listens", 2, "connect", "nobody listens at port 9"),
        ("refused", 2, "connect", "refuses probes from 192.0.2.129"),
        ("no_access", 3, "resolve", "cannot open rxe_"),
        ("no_memory", 3, "connect", "locked memory"),
        ("firewall", 2, "connect", "does not answer at all"),
        ("sends", 2, "small", "even 64 bytes do not come back"),
        ("mtu", 2, "large", "sizes above 1024 bytes are lost, so a hop's MTU is too small"),
        ("mtu_back", 2, "large", "sizes above 1024 bytes are lost"),
    ],
)
def test_a_failure_names_its_stage_and_cause(probed, name, status, stage, cause):
    actual, probe = outcome(probed, name)
    assert (actual, probe["success"], probe["failed_stage"]) == (status, False, stage) and cause in probe["cause"] and probe["advice"], probe


def test_rping_fails_alike_while_ping_works(probed):
    assert [control(probed, name) for name in ("mtu_small", "mtu", "firewall")] == [(True, True), (False, True), (False, True)]
    for name, stage in ("mtu", "large"), ("firewall", "connect"):
        samples = Samples(probed(f"{name}.prom"))
        assert samples.value("infiniband_probe_success") == 0 and samples.by("infiniband_probe_failed_stage_info", "stage") == {stage: 1}
    assert "connect_seconds" not in probed("firewall.prom") and 'bytes="2048"' not in probed("mtu.prom")


def test_loss_shows_as_retransmissions(probed):
    probes = [json.loads(probed(f"loss{number}.json")) for number in range(1, 7)]
    assert all(probe["success"] for probe in probes), probes
    assert sum(probe["counters"]["retransmissions"] for probe in probes) > 0


def test_every_step_in_the_guest_worked(probed):
    assert probed("failures") == ""


def test_probes_are_bounded_and_leave_room_for_scrapes(probed):
    assert Counter(line.split()[1] for line in probed("crowd").splitlines()) == {"200": 8, "503": 2}
    assert "infiniband_host_port_info" in probed("crowded.prom")


def test_nothing_grows_and_an_idle_responder_sleeps(probed):
    print(probed("usage"))
    (*counts, memory), (*later_counts, later_memory) = ([int(word) for word in line.split()] for line in probed("usage").splitlines())
    assert all(counts[:4])
    assert int(probed("successes")) == ROUNDS and later_counts == counts and later_memory - memory < 512
    assert probed("idle.before") == probed("idle.after") and "voluntary" in probed("idle.after")


def test_the_unit_needs_the_drop_in(probed):
    assert [Samples(probed(f"{name}.prom")).value("infiniband_probe_responder_listening") for name in ("tight", "listening")] == [0, 1]
    assert "the unit needs probe.conf" in probed("journal") and probed("stopped") == "success\n"


def test_a_responder_does_not_start_without_networks():
    result = run("--probe.listen-address=:9315")
    assert result.returncode == 1 and "needs --probe.allow" in result.stderr


def test_what_may_be_aimed_at():
    with Daemon("--no-collector.switch") as daemon:
        assert daemon.get("/probe?target=127.0.0.1")[0].status == daemon.get("/api/v1/probe?target=127.0.0.1")[0].status == 403
        assert "infiniband_probe" not in daemon.scrape().text
    with Daemon("--no-collector.switch", "--probe.allow=127.0.0.2/32, ::1") as daemon:
        for query in "target=127.0.0.1", "target=[::ffff:127.0.0.1]:7", "target=2130706433", "", "target=127.0.0.2&tos=256", "target=127.0.0.2&source=x", "target=::1&source=127.0.0.2":
            assert daemon.get(f"/probe?{query}")[0].status == 400, query
        response, body = daemon.get("/probe?target=127.0.0.2")
        assert response.status == 200 and b"\ninfiniband_probe_success 0" in body
        result = run("probe", "127.0.0.1", f"--url=http://127.0.0.1:{daemon.port}")
        assert result.returncode == 3 and "127.0.0.1 is outside --probe.allow" in result.stderr


def targets_for(hosts):
    return subprocess.run([ROOT / "monitoring/prometheus/probe-targets.sh"], input=hosts, capture_output=True, text=True)


@pytest.mark.parametrize("count, peers", [(2, 1), (3, 2), (4, 3), (200, 3)])
def test_each_host_probes_a_few_others_and_is_probed_by_as_many(count, peers):
    hosts = "".join(f"gpu{index} 192.0.2.{index} 198.51.100.{index}\n" for index in range(count))
    pairs = [entry["labels"] for entry in yaml.safe_load(targets_for(hosts).stdout)]
    for end in "from", "to":
        assert Counter((pair[end], pair["rail"]) for pair in pairs) == {(f"gpu{index}", rail): peers for index in range(count) for rail in "12"}
    assert targets_for("\ufeff# rack 1\n\n" + hosts.replace(" ", ";").replace("\n", "\r\n")).stdout == targets_for(hosts).stdout
    refused = targets_for(hosts + "gpu999 192.0.2.250\n")
    assert refused.returncode == 1 and f"line {count + 1}" in refused.stderr and refused.stdout == ""


def test_the_recipe_tells_a_bad_host_from_a_bad_path(probed, tmp_path):
    """A real Prometheus scrapes what the exporter said in the guest. Host 3 is broken, and so is the path from 5 to 6."""

    def metrics(path):
        source, target = re.fullmatch(r"/probe\?source=192.0.2.(\d)&target=192.0.2.(\d)&tos=106", path).groups()
        return probed("firewall.prom" if "3" in (source, target) else "mtu.prom" if (source, target) == ("5", "6") else "healthy.prom")

    rules = yaml.safe_load(RULES.read_text())
    rules["groups"] = [group for group in rules["groups"] if group["name"] == "rdma-probe"]
    for rule in rules["groups"][0]["rules"]:
        rule.pop("for", None)
    (tmp_path / "rules.yml").write_text(json.dumps(rules))
    [job] = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/probe.md").read_text(), re.S)[1])["scrape_configs"]
    with replay(metrics) as port:
        targets = targets_for("".join(f"gpu{index} 192.0.2.{index}\n" for index in range(1, 9))).stdout
        (tmp_path / "probes.yml").write_text(re.sub(r"gpu\d:9315", f"127.0.0.1:{port}", targets))
        with Prometheus(tmp_path, {job.pop("job_name"): job}, [str(tmp_path / "rules.yml")]) as prometheus:

            def firing():
                return {tuple(alert["metric"].get(label) for label in ("alertname", "host", "from", "to")) for alert in prometheus.query("ALERTS")}

            eventually(lambda: firing() == {("RDMAProbeHostFails", "gpu3", None, None), ("RDMAProbePathFails", None, "gpu5", "gpu6")}, 60)
            for query in queries_of(ROOT / "monitoring/grafana/probes.json"):
                assert prometheus.query(query.replace("$job", ".*").replace("$__range", "1m")), query
