"""The archive for a bug report."""

import json
import re
import socket
import tarfile

import bcrypt
import pytest
from rig.slurm import fake_squeue
from rig.ethernet import named
from rig.dumps import pod
from rig.exporter import Daemon, Samples, eventually, run
from rig.prometheus import assert_parses
from rig.registers import ALL, Registers
from rig.simulator import Wire
from rig.sysfs import roce_adapter, write_tree
from rig.topologies import switch_guid, switch_id

M_KEY, PASSWORD = 0x5EC2E75EC2E75EC2, "correct-horse"


def report(path, *flags, **options):
    result = run("report", str(path), *flags, **options)
    assert result.returncode == 0, result.stderr
    with tarfile.open(path) as archive:
        return {member.name.split("/")[1]: archive.extractfile(member).read().decode() for member in archive if member.isfile()}


def test_a_report_is_enough_to_write_a_test_from(fabric, tmp_path):
    fabric.set_counters(switch_id(0), 1, SymbolErrorCounter=0x1234)
    files = report(tmp_path / "bug.tar.gz", "--collector.hca", fabric=fabric)
    assert json.loads(files["errors.json"]) == {} and "--collector.hca" in json.loads(files["flags.json"])
    assert json.loads(files["versions.json"])["exporter"] in run("--version").stdout
    assert json.loads(files["local_ports.json"])[0]["partitions"] == [0xFFFF] and json.loads(files["findings.json"])["conclusive"]
    assert len(Samples(files["metrics.prom"]).select("infiniband_hca_info")) == 16
    counters = {reply["model"]: reply["bytes"] for reply in json.loads(files["replies.json"]) if reply["attribute"] == "PortCounters"}
    assert set(counters) == {"0xcf08", "0x1017"} and counters["0xcf08"][8:12] == "1234"


def test_no_secret_is_in_a_report(fabric, tmp_path):
    hashed = bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()
    for name, text in ("key", hex(M_KEY)), ("password", PASSWORD), ("web.yml", f"basic_auth_users: {{ops: '{hashed}'}}"):
        (tmp_path / name).write_text(text)
    secrets = [f"--fabric.m-key-file={tmp_path}/key", f"--web.config.file={tmp_path}/web.yml"]
    env = Wire(fabric, m_key=M_KEY).env  # Ports then show their M_Key in PortInfo.
    assert f"{M_KEY:x}" in fabric.run(["smpquery", "-K", "portinfo", "1"], env=env).stdout
    own = report(tmp_path / "own.tar.gz", *secrets, fabric=fabric, env=env)
    with Daemon(*secrets, fabric=fabric, env=env) as daemon:
        asked = report(tmp_path / "asked.tar.gz", f"--url=localhost:{daemon.port}", "--url.user=ops", f"--url.password-file={tmp_path}/password")
        refused = run("report", f"{tmp_path}/no.tar.gz", f"--url=http://ops:{PASSWORD}@localhost:{daemon.port}")
    assert refused.returncode == 1 and not (tmp_path / "no.tar.gz").exists()
    assert "PortInfo" in own["replies.json"] and "infiniband_switch_info" in asked["metrics.prom"]
    for text in *own.values(), *asked.values():
        assert not re.search(f"{M_KEY:x}|{M_KEY}|{PASSWORD}|{re.escape(hashed[7:])}", text, re.I)


def test_an_anonymous_report_tells_the_same_story_without_names(fabric, tmp_path):
    odd = b'r7 "north"\\ \xc3\xa9'
    fabric.set_counters(switch_id(1), 5, SymbolErrorCounter=65535)
    host = write_tree(tmp_path / "secret-site", roce_adapter("mlx5_0", "eth0", {}))
    files = report(tmp_path / "bug.tar.gz", "--anonymize", "--collector.hca", host, fabric=fabric, env=Wire(fabric, rename={"leaf0002": odd}).env)
    everything = "\n".join(files.values()) + "".join(bytes.fromhex(reply["bytes"]).decode("latin1") for reply in json.loads(files["replies.json"]))
    assert re.findall(rf"(?s)(?:leaf\d|spine\d|node\d|north|2c903|0002:c903|secret-site|\b{re.escape(socket.gethostname())}\b).{{0,40}}", everything) == []
    assert_parses(files["metrics.prom"])
    samples, topology = Samples(files["metrics.prom"]), json.loads(files["topology.json"])
    names = {device["guid"]: device["name"] for device in topology["devices"]}
    assert len(set(names.values())) == 22 and sum(name.endswith(" mlx5_0") for name in names.values()) == 16
    assert all(names[labels["guid"]] == labels["switch"] and names[labels["uplink_guid"]] == labels["uplink"] for labels in samples.labels("infiniband_switch_uplink_info"))
    [finding] = [finding for finding in json.loads(files["findings.json"])["findings"] if finding["check"] == "counter_saturated"]
    assert finding["summary"].startswith(f"{names[finding['guid']]} port 5 to {names[finding['peer_guid']]} port")
    for reply in json.loads(files["replies.json"]):
        if reply["attribute"].startswith("PortCounters"):  # Past them, ibsim leaves what its stack held.
            assert not any(bytes.fromhex(reply["bytes"])[72:])
        if reply["attribute"] == "NodeInfo":
            assert "0x" + reply["bytes"][40:56] == reply["guid"]
        if reply["attribute"] == "NodeDescription":
            assert bytes.fromhex(reply["bytes"]).rstrip(b"\0").decode() == names[reply["guid"]]


def test_registers_are_sampled_and_their_serial_numbers_replaced(fabric, tmp_path):
    (tmp_path / "key").write_text(hex(M_KEY))
    files = report(tmp_path / "bug.tar.gz", "--anonymize", *ALL, f"--fabric.vs-key-file={tmp_path}/key", fabric=fabric, env=Registers(fabric, key=M_KEY).env)
    raw = b"".join(bytes.fromhex(reply["bytes"]) for reply in json.loads(files["replies.json"]))
    [serial] = {labels["serial_number"] for labels in Samples(files["metrics.prom"]).labels("infiniband_switch_cable_info")}
    assert b"MMA1T00-HS" in raw and serial.encode() in raw
    assert not re.search(f"MT2001|{M_KEY:x}", "".join(files.values()) + raw.decode("latin1"))


def test_an_anonymous_report_keeps_no_address(tmp_path):
    flags = ["--probe.allow=192.0.2.0/24", "--probe.allow", "192.0.2.77", "--probe.allow=2001:db8::/32", "--findings.window=7m", f"--path.sysfs={tmp_path}"]
    files = report(tmp_path / "bug.tar.gz", "--anonymize", "--fabric.device=192.0.2.9,2001:db8::9", *flags)
    assert not re.search("192.0.2|db8", "".join(files.values())) and "--findings.window=7m" in json.loads(files["flags.json"])


def test_a_report_without_a_fabric_says_why(tmp_path):
    files = report(tmp_path / "bug.tar.gz", f"--path.sysfs={tmp_path}", "--fabric.device=nope")
    assert "replies" in json.loads(files["errors.json"]) and Samples(files["metrics.prom"]).value("infiniband_up") == 0


@pytest.mark.parametrize("arguments, cause", [([], "FILE is required"), (["/nowhere/bug.tar.gz"], "cannot write")])
def test_a_report_needs_a_file(arguments, cause):
    result = run("report", *arguments)
    assert result.returncode == 1 and cause in result.stderr


def test_a_marker_in_any_input_is_in_no_file_of_an_anonymous_report(fabric, tmp_path):
    home = tmp_path / "zebrafolder"
    home.mkdir()
    names = {"leaf0002": b"MF0;zebrasw:MQM8700/U1", "node00012 mlx5_0": b"zebrabond mlx5_bond_0", "node00013 mlx5_0": b"zebraodd zebracard", "node00014 mlx5_0": "zebr\xe4 \u6591\u9a6c".encode()}
    names |= {f"node0000{number} mlx5_0": f"zebra-gpu-7310{number} mlx5_0".encode() for number in range(4, 8)}
    (home / "zebraplan.csv").write_text("from,from_port,to,to_port,label\nleaf0003,1,zebraplanned,1,zebralabel\nzebraswitch,1,zebrahost,1,x\nleaf0003,zebraport,leaf0000,3,\n")
    (home / "zebra.yml").write_text("- match: zebranothing,zebrarack[73101-73109]\n  comment: zebracomment\n- match: node00015\n  comment: zebra ticket\n")
    (home / "zebra.map").write_text(f'{switch_guid(4)} "zebramapped"\n')
    squeue = fake_squeue(home, "echo '7|zebrauser|node[00004,00008]|zebrajob'")
    flags = [f"--state.directory={home}/zebrastate", f"--fabric.expected-topology={home}/zebraplan.csv", f"--findings.silences={home}/zebra.yml", f"--ibnetdiscover.node-name-map={home}/zebra.map"]
    flags += [*ALL, "--collector.hca", "--collector.slurm", squeue, write_tree(home / "sys", roce_adapter("zebra_0", "zebraeth", {"state": "1: DOWN"}))]
    env = Registers(fabric, env=Wire(fabric, rename=names).env).env
    with Daemon(*flags, fabric=fabric, env=env, launcher=named("zebrahead")) as daemon:
        daemon.scrape()
        fabric.set_counters(switch_id(2), 2, SymbolErrorCounter=65535)
        fabric.console(f'Unlink "{switch_id(1)}"')
        eventually(lambda: "zebra-gpu-[73104-73107]" in str(daemon.scrape() and daemon.json("/api/v1/findings")))
        assert run("silence", "zebrasw", "--comment=zebratyped", flags[0], env={"SUDO_USER": "zebrauser"}).returncode == 0
        eventually(lambda: "zebratyped" in str(daemon.json("/api/v1/findings")))
        ways = [[f"--url=localhost:{daemon.port}"], flags]
        (home / "zebradump.db_csv").write_text(pod(name_of_leaf="zebraleaf{}".format).text())
        ways.append([f"--fabric.dump={home}/zebradump.db_csv"])
        for way in ways:
            assert "zebra" in "".join(report(tmp_path / "plain.tar.gz", *way, fabric=fabric, env=env).values())
            files = report(tmp_path / "bug.tar.gz", "--anonymize", *way, fabric=fabric, env=env)
            raw = "".join(bytes.fromhex(reply["bytes"]).decode("latin1") for reply in json.loads(files["replies.json"]))
            text = "\n".join(files.values()) + raw
            assert re.findall(r"(?i).{0,60}(?:zebr|[\[,-]7310\d\b|u6591|\u6591).{0,40}", text) == []
