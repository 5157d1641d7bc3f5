"""One state directory, and all who may come to it: commands that look, shards, fabrics and hosts."""

import json
import random
import sqlite3
from contextlib import closing

import pytest
from rig.ethernet import named
from rig.exporter import Daemon, eventually, run, run_once
from rig.findings import QUIET, check, findings_of
from rig.node import DOWN, Node
from rig.registers import Registers
from rig.simulator import Fabric, Wire
from rig.sysfs import adapter, roce_adapter, write_tree
from rig.topologies import fat_tree, hca_guid, hca_id, switch_guid, switch_id

DEAD_SPINE = ("device_unresponsive", "critical", "spine0001", None)
HOST_ONLY = ["--no-collector.switch", "--interval=0"]
LOOKS = [["check", "--interval=0"], ["check", "--interval=1ms", "--nodes=node00005"], ["cables"], ["cables", "--work-list"], ["routes", "leaf0001"], ["path", "node00001", "node00009", "--interval=0"], ["events"], ["links"], ["silence", "--list"], ["report", "bug.tar.gz"], ["explain", "job.log"]]  # fmt: skip
FLAGS = ["--state.retention=1ms", "--fabric.forget-after=1ms", "--findings.window=1ms", "--findings.repeat-window=1ms", "--findings.link-errors=1000000", "--findings.ignore=device_unresponsive", "--fabric.shard=1/2", "--collector.hca", "--no-collector.host", "--no-collector.switch", "--collector.host.device-exclude=mlx5_1", "--findings.link-downs=1"]  # fmt: skip


@pytest.fixture
def flag(tmp_path):
    return f"--state.directory={tmp_path}/state"


def contents(directory):
    with closing(sqlite3.connect(directory / "state.db")) as database:
        return sorted(path.name for path in directory.iterdir()), list(database.iterdump())


@pytest.mark.parametrize("writer", ["runonce", "node check", "cron check"])
def test_no_sequence_of_looks_changes_what_the_writer_keeps(fabric, flag, tmp_path, writer):
    node, chance = Node(tmp_path / "sys"), random.Random(writer)
    node.rails(4)
    (fabric.dir / "job.log").write_text("node00001:1:1 [0] NCCL WARN NET/IB: Got completion with error 12, opcode 0, len 0, vendor err 129\n")

    def write():
        if writer == "runonce":
            return {labels["check"] for labels in run_once(flag, node.flag, QUIET, fabric=fabric).labels("infiniband_finding_info")}
        flags = ["--state.write"] if writer == "node check" else ["--findings.window=1h"]
        return {found[0] for found in check(flag, node.flag, *flags, fabric=fabric)[1]}

    assert write() == set()
    node.remove("mlx5_1")
    fabric.set_counters(hca_id(5), 1, SymbolErrorCounter=5000)
    fabric.console(f'Unlink "{switch_id(5)}"')
    eventually(lambda: write() == {"adapter_missing", "link_errors", "device_unresponsive"})
    before, env = contents(tmp_path / "state"), Registers(fabric).env
    for command in LOOKS + chance.choices(LOOKS[:2], k=8):
        flags = chance.sample(FLAGS, chance.randrange(4))
        result = run(*command, flag, node.flag, *flags, fabric=fabric, env=env)
        assert result.stdout or "--no-collector.switch" in flags, result.stderr
        assert contents(tmp_path / "state") == before, (command, flags)
    assert write() == {"adapter_missing", "link_errors", "device_unresponsive"}


def test_a_cron_check_with_new_flags_is_told_how_to_take_over(flag, tmp_path):
    node = Node(tmp_path / "sys")
    node.rails(2)
    assert check(*HOST_ONLY, flag, node.flag) == (0, [])
    assert "--state.write" in run("check", *HOST_ONLY, flag, node.flag, "--findings.window=1h").stderr
    node.infiniband(2)
    assert run("check", *HOST_ONLY, flag, node.flag, "--findings.window=1h", "--state.write").stderr == ""
    node.remove("mlx5_2")
    assert check(*HOST_ONLY, flag, node.flag)[1] == [("adapter_missing", "critical", "mlx5_2", None)]


def test_forget_ends_what_a_node_has_lost_on_purpose(flag, tmp_path):
    node = Node(tmp_path / "sys")
    node.rails(4)
    assert check(*HOST_ONLY, flag, node.flag) == (0, [])
    node.reboot()
    node.rails(3, {2: DOWN | {"lid": "0xffff", "counters/port_xmit_data": 0, "counters/port_rcv_data": 0}})
    assert [found[0] for found in check(*HOST_ONLY, flag, node.flag)[1]] == ["adapter_missing", "port_down"]
    assert run("forget", "mlx5_2,mlx5_3", flag).returncode == 0
    assert check(*HOST_ONLY, flag, node.flag) == check(*HOST_ONLY, flag, node.flag) == (0, [])


@pytest.mark.parametrize("before, after", [(1, 2), (2, 1), (2, 3)])
def test_a_dead_switch_outlives_another_number_of_shards(fabric, flag, before, after):
    def findings(count):
        runs = [run_once(flag, QUIET, f"--fabric.shard={number}/{count}", fabric=fabric) for number in range(1, count + 1)]
        return sorted((labels["check"], labels["name"]) for samples in runs for labels in samples.labels("infiniband_finding_info"))

    assert findings(before) == []
    fabric.set_counters(switch_id(2), 2, SymbolErrorCounter=5000)
    fabric.console(f'Unlink "{switch_id(5)}"')
    expected = [("device_unresponsive", "spine0001"), ("link_errors", "leaf0002")]
    eventually(lambda: findings(before) == expected)
    assert findings(after) == findings(after) == expected


def test_forget_and_silence_reach_only_the_fabric_that_was_named(fabric, flag):
    with Fabric(fat_tree().replace("0002c903", "0002c904")) as other:
        for each in fabric, other:
            assert check(flag, fabric=each) == (0, [])
            each.console(f'Unlink "{switch_id(5).replace("c903", "c903" if each is fabric else "c904")}"')
            eventually(lambda: check(flag, fabric=each) == (2, [DEAD_SPINE]))
        for command in ["forget", "spine0001"], ["silence", "lid:3", "--comment=x"]:
            refused = run(*command, flag)
            assert refused.returncode == 1 and "is in 2 fabrics" in refused.stderr
        assert run("forget", switch_guid(5), flag).returncode == 0
        assert check(flag, fabric=fabric) == (0, []) and check(flag, fabric=other) == (2, [DEAD_SPINE])


@pytest.mark.parametrize("names", [("gpu1", "gpu2"), ("clone", "clone")])
def test_two_hosts_keep_their_own_memory(flag, tmp_path, names):
    def findings(host, count):
        files = {}
        for number in range(count):
            files |= adapter(f"mlx5_{number}", device={"node_guid": f"0002:c903:000{host}:000{number}"})
        with Daemon("--no-collector.switch", flag, write_tree(tmp_path / f"{host}-{count}", files), launcher=named(names[host])) as daemon:
            return findings_of(daemon)

    assert findings(0, 4) == findings(1, 2) == findings(0, 4) == []
    assert findings(0, 3) == [("adapter_missing", "critical", "mlx5_3", None)]
    assert findings(1, 2) == [] and findings(0, 3) == [("adapter_missing", "critical", "mlx5_3", None)]


def test_the_same_silence_twice_is_one(fabric, flag):
    assert check(flag, fabric=fabric) == (0, [])
    first, second = (json.loads(run("silence", place, f"--for={hours}h", "--comment=x", "--format=json", flag).stdout)["silences"] for place, hours in (("leaf0001", 1), ("LEAF0001", 2)))
    assert json.loads(run("silence", "--list", "--format=json", flag).stdout)["silences"] == second and second[0]["until"] > first[0]["until"]
    assert run("silence", f"--end={first[0]['id']}", flag).returncode == 0 and run("silence", "--list", flag).stdout == "No silences.\n"


def test_a_silence_of_one_adapter_leaves_those_that_share_its_guid(tmp_path):
    files = {}
    for number in range(3):
        files |= roce_adapter(f"mlx5_{number}", f"eth{number}", {"state": "1: DOWN", "counters/port_xmit_data": 10**9})
    (tmp_path / "silences.yml").write_text("- match: mlx5_2\n")
    found = check(*HOST_ONLY, write_tree(tmp_path / "sys", files), f"--findings.silences={tmp_path}/silences.yml")[1]
    assert [finding[2] for finding in found] == ["mlx5_0", "mlx5_1"]


@pytest.mark.parametrize("spelling", [hca_guid(5), hca_guid(5)[2:], "lid"])
def test_a_name_never_stands_in_for_an_address(fabric, spelling):
    spelling = f"lid:{fabric.lids()[hca_guid(5)]}" if spelling == "lid" else spelling
    fabric.set_counters(hca_id(5), 1, SymbolErrorCounter=65535)
    env = Wire(fabric, rename={"node00009 mlx5_0": spelling.replace(":", " ").encode()}).env
    assert check(f"--nodes={spelling}", fabric=fabric, env=env)[1] == [("counter_saturated", "warning", "leaf0001", 2)]
