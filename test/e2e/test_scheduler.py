"""`topology`: Slurm's tree and Kubernetes' labels, and the check of a site's file."""

import json
import os
import subprocess

import pytest
import yaml
from rig.exporter import Daemon, eventually, run
from rig.findings import QUIET, codes, findings_of
from rig.simulator import Fabric
from rig.slurm import controller
from rig.topologies import Cabling, rail_pod, read_topology, switch_id

POD = "SwitchName=leaf0 Nodes=gpu[001-008],head\nSwitchName=leaf8 Nodes=gpu[009-016]\nSwitchName=top Switches=leaf0,leaf8\n"
NO_SLURM = "--slurm.squeue-path=/nonexistent/squeue"


@pytest.fixture
def dump(tmp_path):
    def save(text=rail_pod(8, 2)):
        (tmp_path / "fabric.topo").write_text(text)
        return f"--fabric.dump={tmp_path}/fabric.topo"

    return save


def written(*flags, **options):
    result = run("topology", *flags, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def checked(tmp_path, text, *flags, **options):
    (tmp_path / "checked").write_text(text)
    result = run("topology", f"--check={tmp_path}/checked", "--format=json", *flags, **options)
    return result.returncode, json.loads(result.stdout)


def summaries(report):
    assert {finding["check"] for finding in report["findings"]} <= {"scheduler_mismatch"}
    return [finding["summary"] for finding in report["findings"]]


@pytest.mark.parametrize("moved", [{}, {(3, 0): None}, {(3, 2): 10}, {(host, 0): None for host in range(1, 4)}])
def test_rails_fold_into_one_group_whatever_a_few_cables_do(dump, moved):
    assert written(dump(rail_pod(8, 2, moved)), NO_SLURM, "--format=slurm") == POD


@pytest.mark.parametrize("sizes, rails", [((4, 4), 1), ((6, 3), 1), ((4, 4, 4), 2)])
def test_a_storage_leaf_joins_no_groups(dump, sizes, rails):
    cabling, hosts, storage = Cabling(), 0, 20
    cabling.add_switch(storage, "storage", 36)
    for group, size in enumerate(sizes):
        for leaf in range(group * rails, (group + 1) * rails):
            cabling.add_switch(leaf, f"leaf{leaf}", 36)
            cabling.connect(switch_id(leaf), 36, switch_id(storage), 30 + leaf)
        for host in range(hosts, hosts := hosts + size):
            for rail, leaf in enumerate([*range(group * rails, (group + 1) * rails), storage]):
                cabling.connect(switch_id(leaf), host + 1, cabling.add_host(8 * host + rail, f"g{group}n{host} mlx5_{rail}"), 1)
    groups = json.loads(written(dump(cabling.text()), "--format=json"))["groups"]
    assert [[host[:2] for host in group["hosts"]] for group in groups] == [[f"g{group}"] * size for group, size in enumerate(sizes)]


def test_a_daemons_file_stays_the_same_while_cables_and_a_leaf_are_down():
    with Fabric(rail_pod(8, 2)) as fabric, Daemon(QUIET, "--ibnetdiscover.cache-ttl=200ms", fabric=fabric) as daemon:
        assert written(NO_SLURM, fabric=fabric) == POD
        daemon.scrape()
        fabric.console(*(f'Unlink "{switch_id(leaf)}"[3]' for leaf in range(8)), f'Unlink "{switch_id(8)}"')
        eventually(lambda: daemon.scrape() and {"link_down", "device_unresponsive"} <= {finding[0] for finding in findings_of(daemon)})
        assert written(NO_SLURM, f"--url=127.0.0.1:{daemon.port}") == POD


def test_the_other_formats(dump, tmp_path):
    as_yaml = written(dump(), NO_SLURM, "--format=slurm-yaml")
    assert yaml.safe_load(as_yaml)[0]["tree"]["switches"] == [
        {"switch": "leaf0", "nodes": "gpu[001-008],head"},
        {"switch": "leaf8", "nodes": "gpu[009-016]"},
        {"switch": "top", "children": "leaf0,leaf8"},
    ]
    assert checked(tmp_path, as_yaml, dump(), NO_SLURM)[1]["status"] == "ok"
    assert summaries(checked(tmp_path, as_yaml.replace("001-008", "001-007").replace("009-016", "008-016"), dump(), NO_SLURM)[1])[0].startswith("gpu008: ")


def test_names_stay_text_in_each_output(dump, tmp_path):
    names = {1: "$(touch${IFS}pwned)", 2: "gpu[1-9]", 3: "a,b", 4: "--all", 5: "GPU5.example.org"}
    text = rail_pod(8, 1, name_of=lambda host, rail: f"{names.get(host, f'gpu{host}')} mlx5_{rail}").replace("leaf0", "x`id` Nodes=evil")
    assert written(dump(text), NO_SLURM).splitlines()[0] == "SwitchName=x-id--Nodes-evil Nodes=GPU5,gpu[6-8],head"
    (tmp_path / "kubectl").write_text('#!/bin/sh\necho "$@"\n[ "$4" != head ]\n')
    (tmp_path / "kubectl").chmod(0o755)
    script = written(dump(text), "--format=kubernetes", "--labels=site/leaf,a b")
    result = subprocess.run(["sh"], input=script, env={"PATH": f"{tmp_path}:{os.defpath}"}, cwd=tmp_path, capture_output=True, text=True, check=False)
    labels = "site/leaf=x-id--Nodes-evil a b=spines-x-id--Nodes-evil"
    assert result.stdout.splitlines() == [f"label --overwrite node {node} {labels}" for node in ("gpu5.example.org", "gpu6", "gpu7", "gpu8", "head")]
    assert result.returncode == 1 and not (tmp_path / "pwned").exists()


@pytest.mark.parametrize(
    "old, new, status, words",
    [
        ("leaf0", "rack-a", 0, None),
        ("SwitchName=leaf8 Nodes=gpu[009-016]", 'switchname = leaf8 \\\n NODES="gpu[009-016]" LinkSpeed=400 # the second', 0, None),
        ("gpu[009-016]", "gpu[008-016]", 1, "gpu008: under leaf8 (line 2), and under another leaf too"),
        (",head", "", 0, "head: on the fabric, but under no leaf"),
        ("gpu[009-016]", "gpu[009-012]\nSwitchName=half Nodes=gpu[013-016]\nSwitchName=all Switches=top,half", 0, "the hosts at leaf8 are split over leaf8 (line 2), half (line 3)"),
        (POD, "SwitchName=one Nodes=gpu[001-016],head", 0, "one (line 1) joins the hosts at leaf0, leaf8"),
        ("SwitchName=top Switches=leaf0,leaf8", "", 0, "no job can span leaf0, leaf8"),
        ("leaf8 Nodes", "leaf0 Nodes", 1, "line 2: the switch leaf0 is also on line 1"),
        ("leaf0,leaf8", "leaf[0-8]", 1, "line 3: the switch leaf1 is not defined"),
        ("leaf0,leaf8", "leaf0,leaf8,top", 1, "line 3: the switch top is in a loop"),
        ("Switches=", "Nodes=a Switches=", 1, "line 3: the switch top must have either"),
        (",head", ", head", 1, 'line 1: Slurm does not understand "head"'),
        ("009-016]", "009-016", 1, "line 2: the brackets"),
        ("=top", "=" + "t" * 65, 1, "line 3: the switch's name has more than 64"),
        (POD, "# nothing yet", 1, "it has no switch"),
    ],
)
def test_a_sites_file(dump, tmp_path, old, new, status, words):
    found, report = checked(tmp_path, POD.replace(old, new), dump(), NO_SLURM)
    assert found == status and [words in summary for summary in summaries(report)] == [True] * bool(words)


def test_what_cannot_be_compared_is_never_fine(dump, tmp_path):
    status, report = checked(tmp_path, POD.replace("016", "018"), dump(), NO_SLURM)
    assert (status, codes(report)) == (3, ["unknown_place"]) and "gpu[017-018]" in report["doubts"][0]
    (tmp_path / "blocks").write_text("BlockName=b1 Nodes=gpu[001-016]\n")
    result = run("topology", f"--check={tmp_path}/blocks", dump())
    assert result.returncode == 3 and "line 1: it is for another plugin" in result.stderr
    result = run("topology", dump(rail_pod(name_of=lambda host, rail: "MT4129 ConnectX7 Mellanox Technologies").replace("head", "localhost")))
    assert (result.returncode, result.stdout) == (3, "") and "rdma-ndd" in result.stderr


@pytest.mark.parametrize("site", ["pod", "selene"])
def test_a_real_slurmctld_takes_the_file_and_packs_a_job(request, dump, tmp_path, site):
    flag = dump(read_topology(request.getfixturevalue("shared_data") / "topologies/selene-compute.topo.gz")) if site == "selene" else dump()
    groups = [[host for host in group["hosts"] if host != "head"] for group in json.loads(written(flag, "--format=json"))["groups"]]
    nodes = " ".join(host for hosts in groups for host in hosts) + " login1"
    with controller(tmp_path / "before", nodes) as slurm:
        text = written(flag, env=slurm.env)
    assert "SwitchName=unplaced Nodes=login1\n" in text and "head" not in text
    (tmp_path / "after").mkdir()
    (tmp_path / "after/topology.conf").write_text(text)
    with controller(tmp_path / "after", nodes, TopologyPlugin="topology/tree") as slurm:
        first, second = sorted(groups, key=len)[-2:]
        slurm.allocate(first[0])
        slurm.run("salloc", "--no-shell", "-J", "packed", f"-N{len(second)}").check_returncode()
        given = slurm.run("scontrol", "show", "hostnames", slurm.run("squeue", "-hn", "packed", "-o", "%N").stdout.strip()).stdout.split()
        assert sorted(given) in [sorted(hosts) for hosts in groups]
        assert [line for line in (tmp_path / "after/log").read_text().lower().splitlines() if "switch" in line and ("warning" in line or "error" in line)] == []

        status, report = checked(tmp_path, text, flag, env=slurm.env)
        assert (status, report["findings"]) == (0, [])
        moved = "".join(f"SwitchName=s{at} Nodes={','.join([host for host in hosts if host != first[0]] + [first[0]] * (hosts is second))}\n" for at, hosts in enumerate(groups))
        status, report = checked(tmp_path, f"{moved}SwitchName=top Switches=s[0-{len(groups) - 1}]\n", flag, env=slurm.env)
        assert status == 1 and [summary.split(": ")[0] for summary in summaries(report)] == [first[0], "login1"]
