"""Faults that were there before the exporter came: rails, uplinks, firmware and partitions."""

import json
import random
import signal

import pytest
from rig.dumps import pod
from rig.exporter import Daemon, eventually, run
from rig.findings import QUIET, brief, check, check_json, codes, events_of, findings_of
from rig.registers import At, Registers
from rig.simulator import Fabric
from rig.sysfs import adapter, write_tree
from rig.topologies import hca_guid, hca_id, rail_pod, read_topology, switch_guid, switch_id

CROSSED = {(5, 2): 3, (5, 3): 2}
NO_DISCARDS = "--findings.discards=100000"  # ibsim counts our own requests into a pulled cable, and not its fall.


@pytest.fixture
def saved_pod(tmp_path):
    def save(**options):
        (tmp_path / "pod").write_text(rail_pod(**options))
        return f"--fabric.dump={tmp_path}/pod"

    return save


def work_of(*flags, **options):
    return [(step["action"], step["summary"]) for step in json.loads(run("cables", "--work-list", "--format=json", *flags, **options).stdout)["work"]]


FAULTS = {
    "crossed": ({"moved": CROSSED}, ("rail_mismatch", "warning", "leaf2", 5), "crossed with leaf3 port 5", [("swap", "leaf2/5 with leaf3/5")]),
    "at a neighbour": ({"moved": {(5, 2): 3}}, ("rail_mismatch", "warning", "leaf3", 46), "15 similar hosts have their mlx5_2 at leaf2", [("move", "leaf3/46 to leaf2")]),
    "in another group": ({"groups": 2, "moved": {(5, 2): 10}}, ("rail_mismatch", "warning", "leaf10", 46), "at leaf2", [("move", "leaf10/46 to leaf2")]),
    "one lacks a rail": ({"moved": {(7, 0): None}}, ("rail_missing", "warning", "gpu007", None), "no adapter at leaf0", [("plug", "leaf0/7 to gpu007 mlx5_0")]),
    "three lack the same": ({"moved": {(host, 4): None for host in (2, 3, 9)}}, ("rail_missing", "warning", "gpu002", None), "3 hosts (gpu[002-003,009])", [("plug", "leaf4/")] * 3),
    "a group lacks its leaf": ({"groups": 3, "hosts": 4, "moved": {(host, 4): None for host in (5, 6, 7, 8)}}, ("rail_missing", "warning", "gpu005", None), "no mlx5_4", [("plug", "gpu00")] * 4),
    "one uplink": ({"without_uplinks": {(3, 22)}}, ("uplinks_missing", "info", "leaf3", None), "has 7 uplinks, and 7 similar switches have 8", [("plug", "leaf3/22 to spine0")]),
    "a quarter of them": ({"without_uplinks": {(3, 22), (3, 28)}}, ("uplinks_missing", "warning", "leaf3", None), "has 6 uplinks", [("plug", "leaf3/22"), ("plug", "leaf3/28 to spine3")]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_once_and_leads_to_work(saved_pod, fault):
    options, finding, evidence, steps = FAULTS[fault]
    _, report = check_json(saved_pod(**options))
    assert brief(report["findings"]) == [finding] and evidence in report["findings"][0]["summary"]
    work = work_of(saved_pod(**options))
    assert len(work) == len(steps) and all(done[0] == step[0] and done[1].startswith(step[1]) for done, step in zip(work, steps)), work


def untidy_names(seed):
    chance = random.Random(seed)
    factory = {(host, rail) for host in range(1, 33) for rail in range(8) if chance.random() < 0.1 and host != 5}
    styles = {host: chance.choice(["mlx5_{}"] * 5 + ["HCA-{}", "ibp{}s0"]) for host in range(1, 33)} | {5: "mlx5_{}"}
    return lambda host, rail: "MT4123 ConnectX6   Mellanox Technologies" if (host, rail) in factory else f"{'localhost' if host == 9 else f'gpu{host:03d}'} {styles[host].format(rail)}"


@pytest.mark.parametrize("seed", range(20))
def test_untidy_names_raise_nothing_and_hide_no_crossed_rail(saved_pod, seed):
    assert check(saved_pod(groups=2, name_of=untidy_names(seed)))[1] == []
    assert check(saved_pod(groups=2, name_of=untidy_names(seed), moved=CROSSED))[1] == [("rail_mismatch", "warning", "leaf2", 5)]


def test_hosts_that_are_unlike_the_others_raise_nothing(saved_pod):
    assert check(saved_pod(moved={(3, rail): None for rail in range(4)}))[1] == []
    assert check(saved_pod(name_of=lambda host, rail: f"gpu{host} mlx5_{7 - rail if host == 3 else rail}"))[1] == []
    assert check(saved_pod(hosts=3, moved={(1, 2): 3, (1, 3): 2}))[1] == []


def test_a_plan_of_crossed_rails_is_written_with_a_warning(saved_pod):
    assert ["misplaced" in run("cables", "--format=csv", saved_pod(moved=moved)).stderr for moved in ({}, CROSSED)] == [False, True]


def test_a_host_that_lost_a_card_and_counts_anew_lacks_one_rail(saved_pod):
    flag = saved_pod(moved={(3, 2): None}, name_of=lambda host, rail: f"gpu{host} mlx5_{rail - (host == 3 and rail > 2)}")
    assert check(flag)[1] == [("rail_missing", "warning", "gpu3", None)]


@pytest.mark.parametrize("name", ["selene-compute.topo.gz", "mixed-speeds.topo", "qdr-fdr10.topo", "avakas.ports.gz"])
def test_real_fabrics_have_no_rail_finding_and_no_warning_of_uplinks(shared_data, tmp_path, name):
    (tmp_path / "saved").write_text(read_topology(shared_data / "topologies" / name))
    _, report = check_json(f"--fabric.dump={tmp_path}/saved")
    assert [found for found in brief(report["findings"]) if found[0].startswith("rail_") or found[:2] == ("uplinks_missing", "warning")] == []
    assert ("rail_mismatch" in {skip["check"] for skip in report["skipped"]}) == (not name.startswith("selene"))


def test_only_the_hosts_that_it_is_about_are_hurt(saved_pod):
    flag = saved_pod(moved={(2, 4): None, (9, 4): None, **CROSSED})
    hurt = {host: [found[0] for found in check(flag, f"--nodes=gpu{host:03d},gpu016")[1]] for host in (2, 5, 9, 10)}
    assert hurt == {2: ["rail_missing"], 5: ["rail_mismatch"], 9: ["rail_missing"], 10: []}


def test_a_silence_for_one_host_leaves_the_others(saved_pod, tmp_path):
    (tmp_path / "silences.yml").write_text("- match: gpu002\n")
    flag = saved_pod(moved={(2, 4): None, (9, 4): None})
    assert check(flag, f"--findings.silences={tmp_path}/silences.yml")[1] == [("rail_missing", "warning", "gpu009", None)]


def test_a_plan_overrules_the_majority(saved_pod, tmp_path):
    flag = saved_pod(moved={(7, 0): None, **CROSSED}, without_uplinks={(3, 22), (3, 28)})
    assert len(check(flag)[1]) == 3 and check(flag, f"--fabric.expected-topology={tmp_path}/pod")[1] == []


def test_what_fails_later_is_told_once_and_a_swap_is_a_repair():
    with Fabric(rail_pod(hosts=6, moved=CROSSED)) as fabric, Daemon(QUIET, NO_DISCARDS, "--ibnetdiscover.cache-ttl=200ms", fabric=fabric) as daemon:
        assert findings_of(daemon) == [("rail_mismatch", "warning", "leaf2", 5)]
        fabric.recable(*(f'Unlink "{switch_id(leaf)}"[5]' for leaf in (2, 3)), *(f'Link "{switch_id(leaf)}"[5] "{hca_id(40 + leaf)}"[1]' for leaf in (2, 3)))
        eventually(lambda: findings_of(daemon) == [])
        assert [event["reason"] for event in events_of(daemon) if event["type"] == "finding_cleared" and event["check"] == "rail_mismatch"] == ["repaired"]
        fabric.console(f'Unlink "{switch_id(4)}"[2]', f'Unlink "{switch_id(1)}"[21]', f'Unlink "{switch_id(1)}"[23]')
        eventually(lambda: findings_of(daemon) == [("link_down", "warning", "leaf1", 21), ("link_down", "warning", "leaf1", 23), ("link_down", "warning", "leaf4", 2)])
        fabric.console(*(f'Unlink "{switch_id(leaf)}"[2]' for leaf in range(8) if leaf != 4))
        eventually(lambda: [severity for _, severity, _, port in findings_of(daemon) if port == 2] == ["info"])
        fabric.console(f'Unlink "{switch_id(6)}"')
        eventually(lambda: ("device_unresponsive", "critical", "leaf6", None) in findings_of(daemon))
        assert not [event for event in events_of(daemon) if event["check"] in ("rail_missing", "uplinks_missing")]


def test_firmware_is_compared_within_a_board(fabric, tmp_path):
    registers = Registers(fabric, At(fabric.lids()[switch_guid(2)]).chip(firmware=(27, 2010, 1)), At(fabric.lids()[switch_guid(3)]).chip(firmware=(31, 1, 1), psid=b"MT_OTHER"))
    assert check("--collector.hardware", fabric=fabric, env=registers.env) == (0, [("firmware_differs", "info", "leaf0002", None)])
    sysfs = write_tree(tmp_path, {name: text for index in range(3) for name, text in adapter(f"mlx5_{index}", device={"board_id": "MT_0000000223"}).items()})
    (tmp_path / "class/infiniband/mlx5_1/fw_ver").write_text("20.1.1000\n")
    assert check("--no-collector.switch", sysfs) == (0, [("firmware_differs", "info", "mlx5_1", None)])


def partitions(*members):
    lines = [f"P{key}={key}: {', '.join(f'{hca_guid(host)}=full' for host in hosts)};" for key, hosts in enumerate(members, 1)]
    return "\n".join(["Default=0x7fff,ipoib: ALL=limited, SELF=full;", *lines, ""])


def test_an_adapter_outside_the_partition_of_its_like(tmp_path):
    (tmp_path / "partitions").write_text(partitions(set(range(8, 40)) - {19}, [19]))
    flags = [QUIET, "--collector.partitions", "--collector.partitions.interval=200ms"]
    with Fabric(rail_pod(hosts=4), subnet_manager=False) as fabric:
        manager = fabric.start_subnet_manager("-P", f"{tmp_path}/partitions")
        assert check(*flags, fabric=fabric) == (1, [("partition_mismatch", "warning", "gpu002 mlx5_3", None)])
        result = run("path", "gpu001", "gpu002", "--interval=0", fabric=fabric)
        assert result.returncode == 2 and "gpu001 mlx5_3 and gpu002 mlx5_3 share no partition" in result.stdout
        assert run("path", "gpu001", "gpu003", "--interval=0", fabric=fabric).returncode == 0
        with Daemon(*flags, fabric=fabric) as daemon:
            eventually(lambda: findings_of(daemon))
            assert daemon.scrape().by("infiniband_hca_partition_info", "p_key", "membership", guid=hca_guid(19)) == {("0x7fff", "limited"): 1, ("0x0002", "full"): 1}
            (tmp_path / "partitions").write_text(partitions(range(8, 24), range(24, 40)))  # Two tenants.
            manager.send_signal(signal.SIGHUP)
            daemon.scrape_until(lambda samples: len(samples.select("infiniband_hca_partition_info", p_key="0x0002")) == 16)
            eventually(lambda: daemon.json("/api/v1/findings")["status"] == "ok")


def test_partitions_in_a_dump_and_one_that_it_lacks(tmp_path):
    dump = pod()
    hosts = [end for end in dump.totals if end[1] == 1 and 0 < end[0] % 0x1000]
    for host in hosts[1:]:
        dump.add("PKEY", host, LocalPortNum=1, PKey="0x7fff" if host != hosts[2] else "0x2", Membership=1)
    (tmp_path / "ibdiagnet2.db_csv").write_text(dump.text())
    _, report = check_json(f"--fabric.dump={tmp_path}")
    assert brief(report["findings"]) == [("partition_mismatch", "warning", "node3 mlx5_0", None)] and codes(report) == ["tables_unread"]
