"""What real fabrics have and the simulator's usual ones lack: planes, keys, and kernels that refuse."""

import json
import subprocess

import pytest
from rig import BINARY
from rig.exporter import run, run_once
from rig.findings import check, check_json
from rig.prometheus import assert_parses
from rig.simulator import Fabric, Wire
from rig.topologies import Cabling, hca_guid, switch_id


def test_four_rows_with_one_guid_are_one_adapter_with_four_planes(tmp_path):
    rows = [f"CA 4 {plane} 0x9c63c00300000010 1x XDR - SW {10 + plane} 1 0x9c63c0030000100{plane} ( 'gpu1 mlx5_0' - 'asic{plane}' )" for plane in range(1, 5)]
    (tmp_path / "ibnetdiscover").write_text("#!/bin/sh\ncat <<END\n" + "\n".join(rows) + "\nEND\n")
    (tmp_path / "ibnetdiscover").chmod(0o755)
    samples = run_once("--collector.hca", f"--ibnetdiscover.path={tmp_path}/ibnetdiscover", "--perfquery.path=/bin/false")
    assert_parses(samples.text)
    assert len(samples.select("infiniband_hca_info")) == 1 and len(samples.select("infiniband_hca_uplink_info")) == 4
    assert samples.value("infiniband_hca_rate_bytes_per_second") == 800e9 / 8
    assert samples.select("infiniband_finding_info") == []


def test_native_discovery_takes_ports_with_one_guid_for_planes():
    cabling = Cabling()
    switch, here, planes = cabling.add_switch(0, "leaf", 8), cabling.add_host(0, "head mlx5_0"), cabling.add_host(1, "gpu1 mlx5_0", 4)
    cabling.connect(switch, 8, here, 1)
    for plane in range(1, 5):
        cabling.connect(switch, plane, planes, plane)
    with Fabric(cabling.text()) as fabric:
        env = {**Wire(fabric).env, "WIRE_PLANES": "1"}
        samples = run_once("--collector.hca", fabric=fabric, env=env)
        assert samples.by("infiniband_hca_rate_bytes_per_second", "guid") == {hca_guid(0): 12.5e9, hca_guid(1): 50e9}
        assert set(samples.by("infiniband_hca_uplink_info", "port", guid=hca_guid(1))) == {"1", "2", "3", "4"}
        assert check("--no-collector.hca", fabric=fabric, env=env) == (0, [])  # ibsim gives each plane a LID, and its counters only there.


def test_an_agent_that_cannot_be_registered_is_not_blamed_on_the_m_key(fabric):
    status, report = check_json(fabric=fabric, env={**Wire(fabric).env, "WIRE_NO_AGENTS": "1"})
    [doubt] = report["doubts"]
    assert status == 3 and "refuses an agent" in doubt and "Cannot allocate memory" in doubt and "key" not in doubt.lower()


@pytest.mark.parametrize("discovery", ["native", "libibnetdisc"])
def test_a_list_of_equal_m_keys_needs_no_neighbors(fabric, tmp_path, discovery):
    (tmp_path / "guid2mkey").write_text(f"{hca_guid(0)} 0x00000000005ec4e7\r\n\r\n{hca_guid(1)} 0x00000000005ec4e7\r\n")
    wire = Wire(fabric, m_key=0x5EC4E7)
    assert check(f"--fabric.m-key-file={tmp_path}/guid2mkey", f"--fabric.discovery={discovery}", fabric=fabric, env=wire.env) == (0, [])
    assert wire.counts()["smp"] > 0 and wire.counts()["wrong_m_keys"] == 0


def test_a_first_hop_that_ignores_discovery_points_to_the_m_key(fabric):
    fabric.console(f'Error "{switch_id(0)}" 100')
    assert "M_Key" in json.dumps(check_json("--interval=0", fabric=fabric)[1]["findings"])


@pytest.mark.parametrize("flag, cause", [("--fabric.p-key=0x8001", "not in the partition 0x8001"), ("--fabric.p-key=0x8000", "not a P_Key"), ("--fabric.service-level=16", "0 to 15")])
def test_a_partition_that_cannot_be_used_is_named(fabric, flag, cause):
    result = run("check", "--interval=0", flag, fabric=fabric)
    assert result.returncode == 3 and cause in result.stdout + result.stderr


def test_the_binary_calls_nothing_that_glibc_2_28_lacks():
    """These got a new version since, and are older themselves. scripts/release links against glibc 2.28 itself."""
    old = ("pthread_", "sem_", "__pthread_", "dl", "__libc_start_main", "__libc_single_threaded", "stat", "fstat", "lstat", "pow", "log", "exp")
    symbols = subprocess.run(["nm", "-Du", BINARY], check=True, capture_output=True, text=True).stdout.split()
    versions = {name: tuple(map(int, version.split("."))) for name, _, version in (symbol.partition("@GLIBC_") for symbol in symbols) if version}
    assert len(versions) > 100 and [name for name, version in versions.items() if version > (2, 28) and not name.startswith(old)] == []
