"""Each fault is found once, and in its place."""

import json
import os
import pty
import re
import signal

import pytest
from rig import BINARY, ROOT
from rig.exporter import Daemon, eventually, run, run_once
from rig.findings import QUIET, check, findings_of
from rig.simulator import Fabric, Wire
from rig.sysfs import LINK_LOCAL, adapter, roce_adapter, write_tree
from rig.topologies import fat_tree, hca_guid, hca_id, switch_guid, switch_id


@pytest.fixture
def daemon(fabric):
    with Daemon(QUIET, "--collector.hca", fabric=fabric) as running:
        assert findings_of(running) == []
        yield running


def test_a_healthy_fabric(fabric):
    result = run("check", "--interval=10ms", "--collector.hca", fabric=fabric)
    assert result.returncode == 0 and result.stderr == ""
    assert result.stdout.startswith("OK: 0 critical, 0 warnings, 1 info; checked 6 switches, 16 HCA ports")
    once = run_once(fabric=fabric).by("infiniband_findings", "check", severity="warning")
    assert once == {"device_unresponsive": 0, "link_degraded": 0, "counter_saturated": 0, "uplinks_missing": 0}


def test_selene_is_healthy(selene):
    status, findings = check("--collector.hca", fabric=selene)
    assert status == 0 and {found[:2] for found in findings} == {("uplinks_missing", "info")}
    leaves = {name for _, _, name, _ in findings if "LG" in name}
    without_hosts = "MF0;MLG01-05:MQM8700/U1"  # It has 14 uplinks.
    assert without_hosts in leaves and len(leaves - {without_hosts}) == 16  # The leaves with hosts that have fewer than 20.


def test_a_narrow_and_a_slow_link():
    with Fabric(fat_tree(rates={(3, 2): "1xEDR", (1, 6): "4xFDR"})) as fabric:
        assert check(fabric=fabric) == (1, [("link_degraded", "warning", "leaf0001", 6), ("link_degraded", "warning", "leaf0003", 2)])
        report = run("check", "--interval=0", fabric=fabric).stdout
        assert "leaf0003 port 2 to node00013 mlx5_0: runs at 1x EDR" in report and "\x1b" not in report


@pytest.mark.parametrize("port, severity", [(2, "info"), (6, "warning")])
def test_a_pulled_cable(fabric, daemon, port, severity):
    fabric.console(f'Unlink "{switch_id(1)}"[{port}]')
    fabric.set_counters(switch_id(1), port, LinkDownedCounter=1, SymbolErrorCounter=500)
    expected = [("link_down", severity, "leaf0001", port)]
    eventually(lambda: findings_of(daemon) == expected)
    daemon.scrape_until(lambda samples: samples.value("infiniband_exporter_discoveries_total") > 1)
    assert findings_of(daemon) == expected
    fabric.console(f'ReLink "{switch_id(1)}"[{port}]')
    daemon.scrape_until(lambda samples: samples.value("infiniband_switch_uplink_info", guid=switch_guid(1), port=port))
    eventually(lambda: findings_of(daemon) == [])


def test_a_flapping_link_and_a_host_that_reboots(fabric, daemon):
    for node, port in (switch_id(1), 5), (switch_id(4), 3):  # The two ends of one cable.
        fabric.set_counters(node, port, LinkDownedCounter=5, SymbolErrorCounter=90)
    fabric.set_counters(switch_id(2), 1, LinkDownedCounter=2, SymbolErrorCounter=90, PortXmitDiscards=90)
    fabric.set_counters(switch_id(2), 2, LinkDownedCounter=4)
    fabric.set_counters(hca_id(9), 1, "PortCountersExtended", PortXmitData=0)
    assert findings_of(daemon) == [("link_flapping", "warning", "leaf0001", 5)]


def test_a_link_that_flaps_while_discoveries_pass(fabric):
    with Daemon(QUIET, "--ibnetdiscover.cache-ttl=0", fabric=fabric) as daemon:
        daemon.scrape()
        for flaps, command in enumerate(["Unlink", "ReLink", "Unlink"], start=1):
            fabric.console(f'{command} "{switch_id(1)}"[2]')
            fabric.set_counters(switch_id(1), 2, LinkDownedCounter=4 * flaps)
            assert findings_of(daemon) == [("link_flapping", "warning", "leaf0001", 2)]


def test_errors_that_go_on_after_one_link_down(fabric, daemon):
    fabric.set_counters(switch_id(1), 2, LinkDownedCounter=1, SymbolErrorCounter=500)
    assert findings_of(daemon) == []
    fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=5000)
    assert findings_of(daemon) == [("link_errors", "warning", "leaf0001", 2)]


def test_filtered_scrapes(fabric):
    fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=65535)
    with Daemon(fabric=fabric) as daemon:
        daemon.scrape("?collect[]=switch")
        assert daemon.scrape("?collect[]=findings").value("infiniband_finding_info", check="counter_saturated") == 1
        assert daemon.scrape("?exclude[]=switch").value("infiniband_finding_info", check="counter_saturated") == 1


def test_switches_that_withhold_counters_but_still_forward(fabric):
    fabric.console(f'Error "{switch_id(0)}" 100 1', f'Error "{switch_id(2)}" 100 18')
    assert check(fabric=fabric) == (2, [("device_unresponsive", "critical", name, None) for name in ("leaf0000", "leaf0002")])


def test_a_pulled_cable_that_nobody_routes_around(fabric):
    fabric.stop_subnet_manager()
    fabric.console(f'Unlink "{switch_id(0)}"[5]')
    assert check(fabric=fabric) == (2, [("sm_missing", "critical", "", None), ("uplinks_missing", "warning", "leaf0000", None)])


def test_rising_errors_are_filed_at_the_switch_port_with_the_lower_guid(fabric, daemon):
    fabric.set_counters(switch_id(5), 3, SymbolErrorCounter=40)
    fabric.set_counters(hca_id(9), 1, PortRcvErrors=40)
    fabric.set_counters(switch_id(0), 2, SymbolErrorCounter=9)
    assert findings_of(daemon) == [("link_errors", "warning", "leaf0001", 6), ("link_errors", "warning", "leaf0002", 2)]


def test_old_errors_and_a_reset_are_no_burst(fabric):
    fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=5000, LinkDownedCounter=50)
    with Daemon(QUIET, fabric=fabric) as daemon:
        assert findings_of(daemon) == findings_of(daemon) == [("link_history", "info", "leaf0001", 2)]
        fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=100, LinkDownedCounter=0)
        assert findings_of(daemon) == findings_of(daemon) == []


def test_congestion(fabric, daemon):
    fabric.set_counters(switch_id(1), 2, PortXmitWait=4_000_000_000)
    fabric.set_counters(switch_id(2), 6, PortXmitDiscards=50)
    assert findings_of(daemon) == [("link_congested", "warning", "leaf0002", 6), ("link_congested", "info", "leaf0001", 2)]


def test_the_discards_of_a_link_that_then_proves_to_be_down_are_no_congestion(fabric):
    with Daemon(QUIET, "--ibnetdiscover.cache-ttl=0", fabric=fabric) as daemon:
        assert findings_of(daemon) == []
        fabric.set_counters(switch_id(2), 6, PortXmitDiscards=50)
        assert findings_of(daemon) == [("link_congested", "warning", "leaf0002", 6)]
        fabric.console(f'Unlink "{switch_id(2)}"[6]')
        eventually(lambda: "link_down" in [found[0] for found in findings_of(daemon)])
        assert ("link_congested", "warning", "leaf0002", 6) not in findings_of(daemon)


def test_saturated_counters(fabric):
    fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=65535, PortXmitWait=2**32 - 1)
    fabric.set_counters(switch_id(2), 2, PortXmitWait=2**32 - 1)
    assert check(fabric=fabric) == (1, [("counter_saturated", "warning", "leaf0001", 2), ("counter_saturated", "info", "leaf0002", 2)])


@pytest.mark.parametrize("attribute", ["", "1"], ids=["everything", "perfmgt"])
def test_a_hung_hca(fabric, attribute):
    fabric.console(f'Error "{hca_id(6)}" 100 {attribute}')
    assert check("--collector.hca", fabric=fabric) == (1, [("device_unresponsive", "warning", "leaf0001", 3)])


def test_a_switch_that_ignores_perfmgt(fabric):
    env = Wire(fabric, silent_lids=[fabric.lids()[switch_guid(2)]]).env
    assert check("--collector.hca", fabric=fabric, env=env) == (2, [("device_unresponsive", "critical", "leaf0002", None)])


def test_a_switch_that_ignores_everything(fabric):
    fabric.console(f'Error "{switch_id(2)}" 100')
    assert check("--collector.hca", fabric=fabric) == (2, [("device_unresponsive", "critical", "leaf0002", None)])


def test_a_switch_that_loses_power(fabric, daemon):
    fabric.console(f'Unlink "{switch_id(2)}"')
    expected = [("device_unresponsive", "critical", "leaf0002", None)]
    assert findings_of(daemon) == expected
    daemon.scrape_until(lambda samples: not samples.select("infiniband_switch_info", guid=switch_guid(2)))
    assert findings_of(daemon) == expected


def test_two_ports_with_one_lid(fabric):
    fabric.console(f'Baselid "{hca_id(2)}"[1] {fabric.lids()[hca_guid(1)]}')
    assert check(fabric=fabric) == (2, [("duplicate_address", "critical", "node00002 mlx5_0", None)])


def test_a_cloned_adapter(fabric):
    fabric.console(f'Guid "{hca_id(9)}" {hca_guid(5, port=0)}', f'Guid "{hca_id(9)}"[1] {hca_guid(5)}')
    status, [found] = check("--collector.hca", fabric=fabric)
    assert status == 2 and found[0] == "duplicate_address" and found[2:] in [("leaf0001", 2), ("leaf0002", 2)]


def test_a_master_killed_with_a_standby_and_then_without(fabric):
    def managers():
        return daemon.scrape().by("infiniband_sm_info", "guid", "state", "priority").keys()

    standby = fabric.start_subnet_manager(host=hca_id(5), ready="Entering STANDBY")
    with Daemon(fabric=fabric) as daemon:
        assert managers() == {(hca_guid(0), "master", "0"), (hca_guid(5), "standby", "0")}
        assert daemon.scrape().value("infiniband_sm_activity_total", guid=hca_guid(0)) > 0
        assert findings_of(daemon) == []
        fabric.subnet_managers[0].kill()
        eventually(lambda: managers() == {(hca_guid(5), "master", "0")}, 60)
        eventually(lambda: findings_of(daemon) == [("sm_no_standby", "info", "node00005 mlx5_0", None)])
        standby.kill()
        eventually(lambda: findings_of(daemon) == [("sm_missing", "critical", "", None)])


def test_no_subnet_manager_is_one_finding(tmp_path):
    host = write_tree(tmp_path, adapter("ibsim0", {"state": "2: INIT"}))
    with Fabric(fat_tree(), subnet_manager=False) as fabric:
        assert check("--collector.hca", host, fabric=fabric) == (2, [("sm_missing", "critical", "", None)])


@pytest.fixture(params=[[], ["--ports"]], ids=["full", "ports"])
def expected(request, fabric, tmp_path):
    listing = fabric.run(["ibnetdiscover", *request.param]).stdout
    log = f"Last login: Mon\n\x1b[1mroot@head\x1b[0m:~# ibnetdiscover\n{listing.expandtabs()}root@head:~# exit\n"
    (tmp_path / "saved").write_bytes(log.replace("\n", "\r\n").encode("utf-16"))
    return tmp_path / "saved"


def test_swapped_missing_and_new_cables(fabric, expected):
    flag = f"--fabric.expected-topology={expected}"
    assert check(flag, fabric=fabric) == (0, [])
    fabric.recable(f'Unlink "{switch_id(1)}"[1]', f'Unlink "{switch_id(2)}"[1]')
    assert check(flag, fabric=fabric) == (1, [("link_missing", "warning", "leaf0001", 1), ("link_missing", "warning", "leaf0002", 1)])
    fabric.recable(f'Link "{switch_id(1)}"[1] "{hca_id(8)}"[1]', f'Link "{switch_id(2)}"[1] "{hca_id(4)}"[1]')
    assert check(flag, fabric=fabric) == (1, [("link_miswired", "warning", "leaf0001", 1), ("link_miswired", "warning", "leaf0002", 1)])

    with Daemon(QUIET, flag, fabric=fabric) as daemon:
        rows = fabric.run(["ibnetdiscover", "--ports"]).stdout.splitlines(keepends=True)
        expected.write_text("".join(row for row in rows if hca_guid(15) not in row))
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: "reloaded" in daemon.log())
        eventually(lambda: findings_of(daemon) == [("link_unexpected", "info", "leaf0003", 4)])


def test_a_replaced_switch_and_adapter_are_not_miswired(fabric, expected):
    text = expected.read_text("utf-16")
    expected.write_text(text.replace("2c90300100002", "2c90300777777").replace("2c9030080002", "2c9030099992"))
    assert check(f"--fabric.expected-topology={expected}", fabric=fabric) == (0, [])


def test_a_missing_switch_is_one_finding(fabric, expected):
    fabric.console(f'Unlink "{switch_id(2)}"')
    status, [found] = check(f"--fabric.expected-topology={expected}", fabric=fabric)
    assert status == 1 and found[0] == "link_missing"


def test_a_damaged_topology_is_refused_with_its_line(expected):
    lines = expected.read_text("utf-16").splitlines()
    number = [index for index, line in enumerate(lines, start=1) if line.startswith(("[", "SW"))][3]
    for damage in lines[number - 1][:12], "garbage":
        expected.write_text("\n".join([*lines[: number - 1], damage, *lines[number:]]))
        result = run("check", f"--fabric.expected-topology={expected}")
        assert result.returncode == 3 and f"line {number}:" in result.stderr


@pytest.mark.parametrize(
    "files, found",
    [
        (adapter("mlx5_0") | roce_adapter("mlx5_1", "eth0") | roce_adapter("spare", "eth1", {"state": "1: DOWN", "gids/3": LINK_LOCAL}), None),
        (adapter("mlx5_1", {"state": "2: INIT"}), ("port_initializing", "critical", "mlx5_1", 1)),
        (adapter("mlx5_1", device={"device/current_link_width": 8}), ("pcie_degraded", "warning", "mlx5_1", None)),
        (adapter("mlx5_1", {"counters/symbol_error": 65535}), ("counter_saturated", "warning", "mlx5_1", 1)),
        (roce_adapter("mlx5_1", "eth0", {"gids/3": LINK_LOCAL}), ("roce_no_v2_gid", "warning", "mlx5_1", 1)),
        (roce_adapter("mlx5_1", "eth0") | {"kernel/config/rdma_cm/mlx5_1/ports/1/default_roce_mode": "IB/RoCE v1"}, ("roce_no_v2_gid", "info", "mlx5_1", 1)),
        (roce_adapter("mlx5_1", "eth0") | {"class/net/eth0/ecn/roce_rp/enable/3": 0}, ("roce_ecn_off", "warning", "mlx5_1", 1)),
        (roce_adapter("mlx5_1", "eth0") | {"class/net/eth0/ecn/roce_rp/enable/4": 0}, None),
    ],
)
def test_host_faults(tmp_path, files, found):
    status = {"info": 0, "warning": 1, "critical": 2}[found[1]] if found else 0
    assert check("--no-collector.switch", "--collector.roce.priority=3", write_tree(tmp_path, files)) == (status, [found] if found else [])


def test_a_port_that_goes_down_and_its_own_cable(tmp_path):
    def state(text, errors):
        return adapter("mlx5_0", {"state": text}) | adapter("mlx5_1", {"counters/symbol_error": errors})

    with Daemon("--no-collector.switch", write_tree(tmp_path, state("4: ACTIVE", 3))) as daemon:
        assert findings_of(daemon) == []
        write_tree(tmp_path, state("1: DOWN", 300))
        assert findings_of(daemon) == [("port_down", "critical", "mlx5_0", 1), ("link_errors", "warning", "mlx5_1", 1)]


def test_a_compute_node_is_not_drained_by_a_remote_cable(fabric, tmp_path):
    fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=65535)
    wire, host = Wire(fabric), write_tree(tmp_path, adapter("mlx5_0"))
    result = run("check", "--interval=10ms", "--no-collector.switch", "--verbose", host, fabric=fabric, env=wire.env)
    assert result.returncode == 0 and "Skipped, as no fabric collector is on (sm_missing" in result.stdout
    assert not any(wire.counts().values())
    if not os.path.exists("/sys/class/infiniband"):
        result = run("check", "--interval=10ms", host)
        assert result.returncode == 0 and "the fabric cannot be read: this host has no RDMA device" in result.stdout


def test_when_check_cannot_tell(fabric, tmp_path):
    assert run("check", "--no-such-flag").returncode == 3
    assert run("check", "--no-collector.switch", write_tree(tmp_path, {})).returncode == 3
    fabric.simulator.send_signal(signal.SIGSTOP)
    assert check("--ibnetdiscover.timeout=200ms", write_tree(tmp_path, adapter("mlx5_0")), fabric=fabric) == (3, [])


def test_check_names_the_cause_of_its_doubt(fabric):
    for flag, cause in ("--fabric.port=7", "no RDMA device of this host has a port 7"), ("--perfquery.path=/no/such", "cannot run /no/such"):
        result = run("check", "--interval=0", flag, fabric=fabric)
        assert result.returncode == 3 and result.stdout.splitlines()[1].startswith(f"Faults may be unseen: {cause}")
        assert "level=" not in result.stderr


def test_check_counts_its_own_shard_and_warns_of_a_bad_name_map(fabric, tmp_path):
    (tmp_path / "map").write_text("leaf0001\n")
    results = [run("check", "--interval=0", f"--fabric.shard={k}/2", f"--ibnetdiscover.node-name-map={tmp_path}/map", fabric=fabric) for k in (1, 2)]
    assert sum(int(re.search(r"checked (\d+) switch", result.stdout)[1]) for result in results) == 6
    assert "skipping node name map lines" in results[0].stderr


def test_a_terminal_gets_colour_and_progress_but_no_escapes_from_names(fabric):
    fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=65535)
    env = {**Wire(fabric, rename={"leaf0001": b"\x1b]0;owned\x07"}).env, "TERM": "xterm"}
    env.pop("NO_COLOR", None)
    screen, terminal = pty.openpty()
    fabric.run([BINARY, "check", "--interval=10ms"], env=env, capture_output=False, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    while b"Next:" not in shown:
        shown += os.read(screen, 65536)
    assert b"Discovering" in shown and b"\x1b[1;33mWARNING" in shown
    assert b"\x1b]" not in shown and rb"\u001b]0;owned\u0007" in shown


def test_the_runbook_covers_every_check(tmp_path):
    report = json.loads(run("check", "--format=json", "--no-collector.switch", write_tree(tmp_path, {})).stdout)
    assert {entry["check"] for entry in report["skipped"]} == set(re.findall(r"^### (\w+)$", (ROOT / "docs/findings.md").read_text(), re.M))
