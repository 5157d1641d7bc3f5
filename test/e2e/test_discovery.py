"""The exporter's own discovery, held against libibnetdisc's, and on a fabric that has an M_Key for each port."""

import random
import sqlite3
import tempfile
from contextlib import closing

import pytest
from rig import SHARED_DATA
from rig.exporter import Daemon, eventually, run, run_once
from rig.findings import NO_BACKGROUND, QUIET, check, check_json, findings_of
from rig.ports import Ports
from rig.simulator import Fabric, Wire
from rig.topologies import Cabling, hca_guid, hca_id, read_topology, switch_guid, switch_id, tangle
from rig.xdr import xdr_fabric

ORACLE = "--fabric.discovery=libibnetdisc"


def discovered(fabric, *flags, **options):
    """The topology as it is stored: every field but its times."""
    with tempfile.TemporaryDirectory() as folder:
        run_once(f"--state.directory={folder}", *NO_BACKGROUND, *flags, fabric=fabric, **options)
        with closing(sqlite3.connect(f"{folder}/state.db")) as database:
            [(stored,)] = database.execute("SELECT value FROM memory WHERE key = 'topology'")
    return stored


@pytest.mark.parametrize("name", ["mixed-speeds.topo", "qdr-fdr10.topo", "selene-compute.topo.gz"])
def test_both_discoveries_agree_on_a_real_fabric(name):
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data is not here")
    with Fabric(read_topology(SHARED_DATA / "topologies" / name), subnet_manager=False) as fabric:
        assert discovered(fabric) == discovered(fabric, ORACLE)


@pytest.mark.parametrize("seed", range(8))
def test_both_discoveries_agree_on_a_random_fabric_that_loses_mads(seed):
    with Fabric(tangle(seed), subnet_manager=False) as fabric:
        expected = discovered(fabric, ORACLE)
        assert b"node5 mlx5_0" in expected and discovered(fabric) == expected
        assert discovered(fabric, env=Wire(fabric, loss_percent=2).env) == expected


def test_both_discoveries_agree_on_planes():
    with Fabric(xdr_fabric(), subnet_manager=False) as fabric:
        env = {**Wire(fabric).env, "WIRE_PLANES": "1"}
        assert discovered(fabric, env=env) == discovered(fabric, ORACLE, env=env)


@pytest.mark.parametrize("flags", [[], [ORACLE]])
def test_both_discoveries_find_two_adapters_with_one_guid(fabric, flags):
    fabric.console(f'Guid "{hca_id(9)}" 0x{hca_id(5)[2:]}', f'Guid "{hca_id(9)}"[1] {hca_guid(5)}')
    report = check_json("--interval=0", *flags, fabric=fabric)[1]
    assert (report["checked"]["switches"], report["checked"]["hca_ports"]) == (6, 15)
    assert [(found["name"], found["port"]) for found in report["findings"] if found["check"] == "duplicate_address"] in ([("leaf0001", 2)], [("leaf0002", 2)])


def test_a_hung_switch_with_many_cables_hides_nothing_else_and_few_smps_are_in_flight():
    cabling = Cabling()
    spines = [cabling.add_switch(8 + index, f"spine{index}", 64) for index in range(2)]
    for index in range(8):
        leaf = cabling.add_switch(index, f"leaf{index}", 17)
        cabling.connect(leaf, 17, cabling.add_host(index, f"node{index} mlx5_0"), 1)
        for port in range(16):
            cabling.connect(leaf, 1 + port, spines[port // 8], 1 + 8 * index + port % 8)
    with Fabric(cabling.text()) as fabric:
        ports = Ports(fabric, hca_guid(0))
        ports.hang(switch_guid(8))
        status, report = check_json("--interval=0", fabric=fabric, env=ports.env)
        most_smps = ports.wire.counts()["peak_smps"]
    assert (status, [(found["check"], found["name"]) for found in report["findings"]]) == (2, [("device_unresponsive", "spine0")])
    assert (report["checked"]["switches"], report["checked"]["hca_ports"], most_smps) == (9, 8, 8)


@pytest.fixture
def secured(fabric):
    ports = Ports(fabric, hca_guid(0))
    keys = new_keys(ports, 1)
    ports.lock(keys)
    ports.write_files(keys)
    return ports, keys


def new_keys(ports, seed):
    chance = random.Random(seed)
    return {guid: chance.getrandbits(64) for guid in ports.guids}


def test_a_fabric_with_a_key_for_each_port_is_read_through_a_rotation(fabric, secured, tmp_path):
    ports, keys = secured

    def is_read_whole():
        samples = daemon.scrape()
        return len(samples.select("infiniband_switch_port_symbol_error_total")) == 48 and daemon.json("/api/v1/findings")["status"] == "ok"

    with Daemon(QUIET, ports.flag, f"--state.directory={tmp_path}/state", "--log.level=debug", fabric=fabric, env=ports.env) as daemon:
        eventually(is_read_whole)
        eventually(lambda: not any(row["unread"] for row in daemon.json("/api/v1/findings")["coverage"] if row["subject"] in ("routes", "partitions")), 60)
        assert ports.wire.counts()["violations"] == 0 and ports.wire.counts()["smp"] > 100

        rotated = new_keys(ports, 2)
        ports.lock(rotated)
        eventually(lambda: findings_of(daemon) == [] and daemon.json("/api/v1/findings")["status"] == "unknown", 60)
        ports.write_files(rotated)
        eventually(is_read_whole, 90)
        violations = ports.wire.counts()["violations"]
        fabric.console(f'Unlink "{switch_id(3)}"[8]')
        eventually(lambda: ("link_down", "warning", "leaf0003", 8) in findings_of(daemon))
        assert ports.wire.counts()["violations"] == violations > 0
    written = daemon.log().encode() + b"".join(path.read_bytes() for path in (tmp_path / "state").iterdir())
    for key in [*keys.values(), *rotated.values()]:
        assert not any(form in written for form in (f"{key:x}".encode(), str(key).encode(), key.to_bytes(8, "big"), key.to_bytes(8, "little")))


def test_a_wrong_key_is_told_from_a_dead_switch_and_is_not_tried_for_ever(fabric, secured):
    ports, _ = secured
    ports.lock({switch_guid(5): 7})
    with Daemon(QUIET, ports.flag, "--ibnetdiscover.cache-ttl=0", *NO_BACKGROUND, fabric=fabric, env=ports.env) as daemon:
        assert findings_of(daemon) == []
        assert "1 device is alive, but not to be read with the M_Key in --fabric.m-key-file: spine0001" in daemon.json("/api/v1/findings")["doubts"]
        violations = ports.wire.counts()["violations"]
        for _ in range(3):
            daemon.scrape()
        assert ports.wire.counts()["violations"] == violations > 0
    ports.hang(switch_guid(5))
    assert check("--interval=0", ports.flag, fabric=fabric, env=ports.env) == (2, [("device_unresponsive", "critical", "spine0001", None)])


def test_keys_for_each_port_need_the_neighbors_and_the_native_discovery(fabric, secured):
    ports, keys = secured
    assert "libibnetdisc can use only one" in run("check", ports.flag, ORACLE, fabric=fabric).stderr
    assert "does the fabric need --fabric.m-key-file?" in run("check", fabric=fabric, env=ports.env).stdout
    (ports.folder / "neighbors").write_text("0x1:1 0x2\n")
    assert "neighbors line 1" in run("check", ports.flag, fabric=fabric).stderr
    (ports.folder / "neighbors").unlink()
    result = run("check", ports.flag, fabric=fabric)
    assert result.returncode == 3 and "needs the subnet manager's neighbors file" in result.stderr and f"{keys[hca_guid(0)]:x}" not in result.stderr
