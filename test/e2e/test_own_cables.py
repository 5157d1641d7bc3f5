"""A host's own cables and the switches behind them, on made-up hosts."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
from rig import BINARY, ROOT
from rig.ethernet import RoceHost, named, qsfp28
from rig.exporter import Daemon, eventually, free_port, get, is_listening, run, run_once
from rig.findings import brief, check_json, codes, events_of, findings_of
from rig.registers import At, Registers
from rig.sysfs import adapter, write_tree
from rig.topologies import hca_gid, hca_guid

OFTEN = [f"--collector.{name}.interval=1s" for name in ("cable", "phy", "lldp")]


@pytest.fixture
def host(tmp_path):
    return RoceHost(tmp_path)


def check(host, *flags):
    return check_json(*host.flags, *flags, env=host.env)


def serve(host, *flags, name="gpu1"):
    return Daemon(*host.flags, *OFTEN, *flags, env=host.env, launcher=named(name))


def has_heard(daemon, cables=2):
    daemon.scrape_until(lambda samples: len(samples.select("infiniband_host_neighbor_info")) == len(samples.select("infiniband_host_cable_info")) == cables)


def test_a_healthy_host_is_quiet_whatever_its_old_counters_say(host):
    host.count(0, 10**15, 10**9)
    status, report = check(host)
    assert (status, report["findings"], report["doubts"]) == (0, [], [])
    assert not {"cable_alarm", "roce_switch_mismatch"} & {skipped["check"] for skipped in report["skipped"]}


FAULTS = {
    "dim lane": (lambda host: host.plug(1, qsfp28("S1", received=(900, 30, 900, 900))), "cable_alarm", "-15.2 dBm (limit -13.3 dBm)"),
    "hot module": (lambda host: host.plug(1, qsfp28("S1", celsius=85)), "cable_alarm", "85 °C (limit 80 °C)"),
    "no PFC at the switch": (lambda host: host.hear(1, "leaf1", "swp1", pfc=0), "roce_switch_mismatch", "for no priority at the switch"),
    "small frames": (lambda host: host.hear(1, "leaf1", "swp1", frame=1518), "roce_switch_mismatch", "frames of 1518 bytes"),
}


@pytest.mark.parametrize("plant, name, evidence", FAULTS.values(), ids=FAULTS)
def test_a_fault_names_the_switch_port(host, plant, name, evidence):
    plant(host)
    status, report = check(host)
    assert (status, brief(report["findings"])) == (1, [(name, "warning", "mlx5_1", 1)])
    assert evidence in report["findings"][0]["summary"] and "leaf1 port swp1" in report["findings"][0]["summary"]


def test_an_unused_lane_and_a_switch_that_tells_little_are_no_faults(host):
    host.plug(0, qsfp28("S0", received=(900, 900, 0, 0)))
    host.hear(0, "leaf0", "swp1", pfc=None)
    host.hear(1, None)
    status, report = check(host)
    assert (status, report["findings"]) == (0, []) and "no switch is heard at" in json.dumps(report["skipped_in_part"])
    assert "-0.5 dBm" in run("cables", "--match=mlx5_0", *host.flags, env=host.env).stdout


@pytest.mark.parametrize("pages", [{0: b"\xff" * 256}, {0: b""}, {3: b""}], ids=["blank", "removed", "cut short"])
def test_a_damaged_module_is_a_doubt_and_takes_no_other_with_it(host, pages):
    host.plug(1, pages)
    status, report = check(host)
    assert (status, codes(report)) == (3, ["registers_unread"])
    assert set(run_once(*host.flags, env=host.env).by("infiniband_host_cable_info", "device")) == {"mlx5_0"}


def test_an_lldpd_that_fails_is_a_doubt(host):
    (host.home / "neighbors").unlink()
    status, report = check(host)
    assert status == 3 and "lldp" in report["doubts"][0]


def test_bit_errors_a_pulled_cable_and_a_new_one(host, tmp_path):
    with serve(host, f"--state.directory={tmp_path}/state") as daemon:
        has_heard(daemon)
        daemon.scrape_until(lambda samples: samples.select("infiniband_host_phy_fec_info", device="mlx5_0"))
        host.count(0, 10**6, 5000)
        eventually(lambda: findings_of(daemon) == [("link_ber", "warning", "mlx5_0", 1)])
        host.cut(1)
        eventually(lambda: ("port_down", "critical", "mlx5_1", 1) in findings_of(daemon))
        down = daemon.json("/api/v1/findings")["findings"][0]
        assert (down["peer"], down["peer_port_label"]) == ("leaf1", "swp1") and down["summary"].endswith("no cable is plugged in (cable MT001FT00001)")
        assert daemon.scrape().select("infiniband_host_cable_temperature_celsius", device="mlx5_1") == []
        assert [(step["action"], step["serial_number"]) for step in daemon.json("/api/v1/cables?work_list=1")["work"]] == [("reseat", "MT001FT00000"), ("reseat", "MT001FT00001")]
        host.plug(1, qsfp28("NEW"))
        host.restore(1)
        [changed] = eventually(lambda: daemon.scrape() and events_of(daemon, "type=cable_changed"))
        assert "MT001FT00001" in changed["summary"] and "NEW" in changed["summary"]
        assert "NEW" in run("links", f"--url=127.0.0.1:{daemon.port}").stdout


def test_a_plan_is_held_against_the_switches(host, tmp_path):
    (tmp_path / "plan.csv").write_text("From;From port;To;To port\nGPU1;mlx5_0;leaf0.example.org;1\nleaf1;swp2;gpu1;eth1\ngpu2;mlx5_0;leaf0;swp2\n")
    with serve(host, f"--fabric.expected-topology={tmp_path}/plan.csv") as daemon:
        eventually(lambda: findings_of(daemon) == [("link_miswired", "warning", "mlx5_1", 1)])
        assert "expected leaf1 port swp2, found leaf1 port swp1" in daemon.json("/api/v1/findings")["findings"][0]["summary"]
        [step] = daemon.json("/api/v1/cables?work_list=1")["work"]
        assert (step["action"], step["at"]["port_label"], step["to"]["port_label"]) == ("move", "swp1", "swp2") and step["summary"].startswith("leaf1/swp1 to leaf1/swp2:")
        host.hear(1, "leaf1", "swp2")
        eventually(lambda: findings_of(daemon) == [])


@pytest.mark.parametrize(
    "planned, port, description, status",
    [
        ("et-0/0/7", "531", "et-0/0/7", "ok"),
        ("et-0/0/8", "531", "et-0/0/7", "warning"),
        ("etp3", "etp3", "Ethernet8", "ok"),
        ("Ethernet8", "etp3", "Ethernet8", "ok"),
        ("Ethernet12", "etp3", "Ethernet8", "warning"),
        ("et-0/0/7", "531", "", "unknown"),
        ("et-0/0/7", "531", "to gpu1, rail 0", "unknown"),
    ],
)
def test_a_switch_that_gives_local_port_ids(host, tmp_path, planned, port, description, status):
    (tmp_path / "plan.csv").write_text(f"From,From port,To,To port\n{socket.gethostname()},eth0,leaf0,{planned}\n")
    host.hear(0, "leaf0", port, local=description)
    _, report = check(host, "--interval=0", f"--fabric.expected-topology={tmp_path}/plan.csv")
    assert (report["status"], brief(report["findings"])) == (status, [("link_miswired", "warning", "mlx5_0", 1)] * (status == "warning"))


def test_a_module_whose_page_of_limits_is_refused(host):
    (host.home / "eth0/page03").unlink()
    assert check(host, "--interval=0")[0] == 0
    samples = run_once(*host.flags, env=host.env)
    assert samples.by("infiniband_host_cable_info", "serial_number") == {"MT001FT00000": 1, "MT001FT00001": 1}
    names = [{name for name in samples.series if "_cable_" in name and samples.select(name, device=device)} for device in ("mlx5_0", "mlx5_1")]
    assert names[0] == {name for name in names[1] if "limit" not in name} != names[1]


def test_a_network_that_is_lossy_by_design_drains_no_node(host):
    for number, expected in enumerate([[("roce_pfc_off", "warning", "mlx5_0", 1)], [("roce_pfc_off", "info", f"mlx5_{any}", 1) for any in (0, 1)]]):
        host.stop_pfc(number)
        host.hear(number, f"leaf{number}", "swp1", pfc=None)
        assert brief(check(host, "--interval=0")[1]["findings"]) == expected


@pytest.fixture
def fleet(tmp_path):
    """Six hosts with two rails, and the flags that ask them all."""
    with ExitStack() as stack:
        hosts = [RoceHost(tmp_path / f"gpu{slot}", slot=slot) for slot in range(1, 7)]
        daemons = [stack.enter_context(serve(host, name=host.home.name)) for host in hosts]
        for daemon in daemons:
            has_heard(daemon)
        yield hosts, daemons, [f"--url=127.0.0.1:{daemon.port}" for daemon in daemons]


def test_crossed_rails_and_a_dead_switch_in_a_fleet(fleet):
    hosts, daemons, urls = fleet
    assert run("check", *urls).returncode == 0
    for number in 0, 1:
        hosts[5].hear(number, f"leaf{1 - number}", "swp6")
    crossed = eventually(lambda: "crossed with" in (text := run("check", *urls).stdout) and text)
    assert crossed.count("rail_mismatch") == 1 and run("check", "--format=hostlist", *urls).stdout == "gpu6\n"
    for host, daemon in zip(hosts[:4], daemons):
        host.cut(0)
        eventually(lambda: findings_of(daemon))
    text = run("check", *urls).stdout
    assert text.count("port_down") == 1 and "leaf0: 4 of its ports failed together" in text and "gpu[1-4]" in text


def test_explain_asks_the_hosts_of_both_gids(fleet, tmp_path):
    hosts, daemons, urls = fleet
    log = tmp_path / "job.out"
    line = "gpu1:41:55 [3] transport/net_ib.cc:2113 NCCL WARN NET/IB: Got completion from peer 192.0.2.2<4711> with status=12 opcode=0 len=0 vendor err 129 (Recv) localGid ::ffff:10.1.0.1 remoteGids::ffff:10.1.0.2 hca mlx5_1\n"
    log.write_text(line)
    assert json.loads(run("explain", log, "--format=json", *urls).stdout)["cause"] == "no_answer"
    hosts[1].cut(1)
    eventually(lambda: "port_down" in [found[0] for found in findings_of(daemons[1])])
    log.write_text(line)
    answer = json.loads(run("explain", log, "--format=json", *urls).stdout)
    assert (answer["cause"], answer["suspects"][0]["peer"], answer["suspects"][0]["peer_port_label"]) == ("link", "leaf1", "swp2")


def test_a_node_reads_its_own_infiniband_cable_and_only_when_told(fabric, tmp_path):
    lid = fabric.lids()[hca_guid(0)]
    gid = hca_gid(0)
    flags = ["--no-collector.switch", write_tree(tmp_path, adapter("ibsim0", {"lid": hex(lid), "gids/0": gid, "rate": "100 Gb/sec (4X EDR)"}))]
    registers = Registers(fabric, At(lid, 1).module(celsius=85))
    assert check_json(*flags, fabric=fabric, env=registers.env)[0] == 0 and registers.sent() == []
    status, report = check_json(*flags, "--collector.cable", "--collector.phy", fabric=fabric, env=registers.env)
    assert (status, brief(report["findings"])) == (1, [("cable_alarm", "warning", "ibsim0", 1)])
    assert {sent.lid for sent in registers.sent()} == {lid}


def test_the_demonstration_shows_what_it_plants():
    port = free_port()
    command = ["env", f"PYTHONPATH={ROOT}/test", f"EXPORTER_BINARY={BINARY}", sys.executable, ROOT / "scripts/demo_roce.py", f"--web.listen-address=127.0.0.1:{port}"]
    planted = {("roce_switch_mismatch", "mlx5_1"), ("cable_alarm", "mlx5_2"), ("link_ber", "mlx5_3"), ("port_down", "mlx5_4"), ("link_miswired", "mlx5_5")}
    with subprocess.Popen(command) as demo:
        try:
            eventually(lambda: is_listening(port), 60)
            eventually(lambda: {(found["check"], found["device"]) for found in json.loads(get(port, "/api/v1/findings")[1])["findings"]} == planted, 60)
        finally:
            demo.terminate()
    assert demo.returncode == 0
