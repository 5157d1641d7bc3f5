"""Cabling plans, and the work list."""

import csv
import io
import json
import random
import re
import resource

import pytest
from rig.exporter import run, run_once
from rig.findings import QUIET, brief, check, check_json
from rig.simulator import Fabric, Wire
from rig.topologies import Cabling, fat_tree, hca_id, switch_id

HEADER = "from,from_port,to,to_port,label"
SWAPPED = [("link_miswired", "warning", "leaf0001", 1), ("link_miswired", "warning", "leaf0002", 1)]


def rows_of(fabric):
    """The fabric as it is."""
    table = csv.DictReader(io.StringIO(run("cables", "--format=csv", "--no-collector.cable", fabric=fabric).stdout))
    return [[row["from"], row["from_port"], row["to"], row["to_port"], f"C{index}"] for index, row in enumerate(table)]


def lines(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def save(tmp_path, text):
    (tmp_path / "plan").write_bytes(text if isinstance(text, bytes) else text.encode())
    return f"--fabric.expected-topology={tmp_path}/plan"


def swap_two_hosts(fabric):
    fabric.recable(f'Unlink "{switch_id(1)}"[1]', f'Unlink "{switch_id(2)}"[1]', f'Link "{switch_id(1)}"[1] "{hca_id(8)}"[1]', f'Link "{switch_id(2)}"[1] "{hca_id(4)}"[1]')


def test_a_plan_as_people_save_it(fabric, tmp_path):
    rows = rows_of(fabric)
    clean = f"{HEADER}\n{lines(rows)}"
    plans = {
        "clean": clean,
        "semicolons": clean.replace(",", ";"),
        "tabs in UTF-16": clean.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "mark and CR": "\ufeff" + clean.replace("\n", "\r"),
        "title": f"sep=,\nRack 7, as ordered,,,\n\n{clean}\n32 cables,,,,\n",
        "empty rows and columns": "".join(f",{line.replace(',', ',,')},\n,,,,,,,,,,\n" for line in clean.splitlines()),
        "letter case and spaces": " From , FROM PORT,To,To-Port\n" + lines(row[:4] for row in rows).upper().replace(",", "\u00a0, "),
        "quotes and extra columns": f'"note","{HEADER}"\n'.replace(",", '","').replace('""', '"') + "".join('"a, ""b""\nc","' + '","'.join(row) + '"\n' for row in rows),
        "Port 21": f"{HEADER}\n" + lines([a, f"Port {b}", c, f"{d}.0", e] for a, b, c, d, e in rows),
        "either end first": f"{HEADER}\n" + lines(row[2:4] + row[:2] if index % 2 else row for index, row in enumerate(rows)),
        "from both ends": clean + HEADER + "\n" + lines(row[2:4] + row[:2] for row in rows),
        "NDT": "#Fields:StartDevice,StartPort,StartDeviceLocation,EndDevice,EndPort,State\n"
        + lines([a, f"Port {b}", "", c.split()[0], (c if int(b) % 2 else "IB Port 1") if " " in c else f"Port {d}", "Active"] for a, b, c, d, _ in rows),
        "what cables prints": run("cables", "--format=csv", fabric=fabric).stdout,
        "a dump that lost its tabs": fabric.run(["ibnetdiscover"]).stdout.replace("\t", ""),
        "a dump with other GUIDs": fabric.run(["ibnetdiscover"]).stdout.replace("2c903", "77777"),
    }
    for expected in (0, []), (1, SWAPPED):
        for name, plan in plans.items():
            status, report = check_json("--interval=0", save(tmp_path, plan), fabric=fabric)
            assert (status, brief(report["findings"])) == expected and report["conclusive"], (name, report["doubts"])
        if expected[0] == 0:
            swap_two_hosts(fabric)


@pytest.mark.parametrize(
    "row, cause",
    [
        ("leaf0003,99,node00015,1", "leaf0003 has no port 99"),
        ("leaf0003,Blade 1_Port 1/1,node00015,1", "is not the number of a port"),
        ("leaf0003,2/2,node00015,1", "a cage's label"),
        ("leaf0003,4,,", "only one end"),
        ("leaf0003;4;node00015;1", "another separator"),
        ("leaf0003,3,node00015,1", "contradicts line"),
        ('leaf0003,4,"node00015,1\nleaf0003,4,node00015,1', "quote is not closed"),
    ],
)
def test_a_row_that_cannot_be_used_is_a_doubt_and_the_others_apply(fabric, tmp_path, row, cause):
    flag = save(tmp_path, f"A title\n{HEADER}\n{lines(kept for kept in rows_of(fabric) if 'node00015' not in kept[2])}{row}\n")
    status, report = check_json(flag, fabric=fabric)
    assert status == 3 and len(report["doubts"]) == 1 and report["doubts"][0].startswith("line 34 of the plan: ") and cause in report["doubts"][0]
    swap_two_hosts(fabric)
    assert check(flag, fabric=fabric) == (1, SWAPPED)


def test_a_plan_for_one_rack_with_speeds(fabric, tmp_path):
    rack = "from,from_port,to,to_port,speed\nleaf0001,1,node00004,1,100G\nleaf0001,2,node00005,1,4x HDR\nleaf0001,3,node00006,1,HDR100\nleaf0001,5,spine0000,3,edr\n"
    _, report = check_json(save(tmp_path, rack), fabric=fabric)
    assert brief(report["findings"]) == [("link_degraded", "warning", "leaf0001", 2), ("link_unexpected", "info", "leaf0001", 7)]
    assert report["findings"][0]["summary"].endswith("runs at 4x EDR, and the plan has 4x HDR")


@pytest.mark.parametrize("rows, cause", [("sw1,1,gpu1,1\n", "no device of the plan is on the fabric"), ("", "lists no cable"), ("leaf0001,1,node00004,1\nsw1,1,gpu1,1\n", "neither on the fabric nor cabled to it: sw1, gpu1")])
def test_a_plan_that_matches_nothing_is_not_ok(fabric, tmp_path, rows, cause):
    status, report = check_json(save(tmp_path, f"{HEADER}\n{rows}"), fabric=fabric)
    assert status == 3 and cause in report["doubts"][0] and report["findings"] == []


def test_a_dump_of_another_fabric_is_not_ok(fabric, tmp_path):
    dump = re.sub("leaf|spine|node", "other", fabric.run(["ibnetdiscover"]).stdout.replace("2c903", "77777"))
    assert check(save(tmp_path, dump), fabric=fabric) == (3, [])


@pytest.mark.parametrize("kind", ["table", "dump"])
def test_a_new_switch_with_its_factory_name_is_one_info(fabric, tmp_path, kind):
    plan = f"{HEADER}\n{lines(rows_of(fabric))}" if kind == "table" else fabric.run(["ibnetdiscover"]).stdout.replace("2c90300100002", "2c90300777777")
    status, report = check_json(save(tmp_path, plan), fabric=fabric, env=Wire(fabric, rename={"leaf0002": b"Quantum Mellanox Technologies"}).env)
    assert status == 0 and [finding["summary"] for finding in report["findings"]] == ["Quantum Mellanox Technologies: is cabled as the plan's leaf0002; give it that name"]


def test_a_missing_cable_names_both_ends_and_a_missing_switch_is_one_finding(fabric, tmp_path):
    flag = save(tmp_path, f"{HEADER}\n{lines(rows_of(fabric))}")
    fabric.console(f'Unlink "{switch_id(1)}"[2]', f'Unlink "{switch_id(2)}"')
    status, report = check_json(flag, fabric=fabric)
    switch, host = (finding["summary"] for finding in report["findings"])
    assert "the whole switch is missing" in switch and "expected a cable from leaf0001 port 2 to node00005 mlx5_0 port 1 (label C9)" in host


def test_cages_and_hosts_with_several_adapters(tmp_path):
    cabling = Cabling()
    cabling.add_switch(0, "MF0;ndr1:MQM9700/U1", 65)
    for index in range(4):
        cabling.connect(switch_id(0), 9 + index, cabling.add_host(index, f"gpu{index // 2} mlx5_{index % 2}"), 1)
    flag = save(tmp_path, "from,from_port,to,to_port\nndr1,5/1,gpu0,1\nndr1,1/5/2,gpu0,2\nndr1,6/1,gpu1.example.org,mlx5_0\nndr1,12,gpu1,1\n")
    with Fabric(cabling.text().replace("devid=0xcf08", "devid=0xd2f2")) as fabric:
        assert check(flag, fabric=fabric) == (0, [])
        fabric.console(f'Unlink "{switch_id(0)}"[10]')
        status, report = check_json(flag, fabric=fabric)
        assert report["conclusive"] and brief(report["findings"]) == [("link_missing", "warning", "MF0;ndr1:MQM9700/U1", 10)]


@pytest.mark.parametrize("kind, cause", [("devices", "more than 200000 devices"), ("other", "holds no output of ibnetdiscover"), ("cables", "more than 400000 cables"), ("workbook", "save it as text")])
def test_past_a_limit_the_refusal_names_it(tmp_path, kind, cause):
    text = {
        "devices": lambda: "".join(f'Ca 1 "H-{index:016x}" # "n"\n[1] "H-{index + 10**6:016x}"[1] # "m" lid 1\n' for index in range(1, 100_100)),
        "other": lambda: "x\n" * (56 << 20),
        "cables": lambda: f"{HEADER}\n" + "a,1,b,1\n" * 400_001,
        "workbook": lambda: "PK\3\4\0",
    }[kind]()
    result = run("check", save(tmp_path, text), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (512 << 20,) * 2))
    (tmp_path / "plan").unlink()
    assert result.returncode == 3 and cause in result.stderr


@pytest.mark.parametrize("name", ["'one'", "“one”", "‘one’ # two", "”one“"])
def test_any_quotes_in_a_name_map(fabric, tmp_path, name):
    (tmp_path / "map").write_text(f"0x0002c90300100001 {name}\n")
    assert run_once(f"--ibnetdiscover.node-name-map={tmp_path}/map", fabric=fabric).select("infiniband_switch_info", switch="one")


class Technician:
    """Keeps the simulator's cables as a dictionary from port to port."""

    def __init__(self, fabric):
        self.fabric, self.peers = fabric, {}
        for a, b, c, d, _ in rows_of(fabric):
            self.peers |= {(a, int(b)): (c, int(d)), (c, int(d)): (a, int(b))}

    @staticmethod
    def spelled(port):
        kind, number = re.match(r"([a-z]+)(\d+)", port[0]).groups()
        return f'"{hca_id(int(number)) if kind == "node" else switch_id(int(number) + 4 * (kind == "spine"))}"[{port[1]}]'

    def pull(self, port):
        self.fabric.console(f"Unlink {self.spelled(port)}")
        far = self.peers.pop(port)
        del self.peers[far]
        return far

    def plug(self, first, second):
        assert first not in self.peers and second not in self.peers
        self.fabric.console(f"Link {self.spelled(first)} {self.spelled(second)}")
        self.peers |= {first: second, second: first}

    def swap(self, first, second):
        ends = self.pull(first), self.pull(second)
        self.plug(first, ends[1])
        self.plug(second, ends[0])

    def carry_out(self, work):
        steps = [(step["action"], *((step[key]["name"], step[key]["port"]) if step[key] else None for key in ("at", "other_end", "to"))) for step in work]
        for action, at, other_end, to in steps:
            assert action == "plug" or self.peers[at] == other_end
            if action in ("move", "unplug"):
                self.pull(at)
        for action, at, other_end, to in steps:
            if action == "swap":
                self.swap(at, to)
            elif action != "unplug":
                self.plug(other_end, to or at)


@pytest.mark.parametrize("seed", range(8))
def test_carrying_out_the_work_list_leaves_no_finding(tmp_path, seed):
    chance = random.Random(seed)
    with Fabric(fat_tree()) as fabric:
        flag, technician = save(tmp_path, f"{HEADER}\n{lines(rows_of(fabric))}"), Technician(fabric)
        steps = 0
        # The first uplink of each leaf stays, and our own cable, so that all of the fabric stays in sight.
        fixed = {(f"leaf{leaf:04d}", port) for leaf in range(4) for port in (5, 6)} | {("leaf0000", 1)}
        for steps in range(1, seed // 2 + 2):
            first, second = chance.sample(sorted(port for port, far in technician.peers.items() if not port[0].startswith("node") and not {port, far} & fixed), 2)
            free = [(name, port) for name in ("leaf0001", "leaf0002", "spine0000") for port in range(1, 9) if (name, port) not in technician.peers]
            if technician.peers[first] != second and (seed == 0 or chance.random() < 0.6):
                technician.swap(first, second)
            elif free:
                technician.plug(technician.pull(first), chance.choice(free))
            else:
                technician.pull(first)
        work = json.loads(run("cables", "--work-list", "--format=json", "--no-collector.cable", "--no-collector.hca", flag, fabric=fabric).stdout)["work"]
        work = [step for step in work if step["action"] != "reseat"]
        assert 0 < len(work) <= 2 * steps and (seed > 0 or [step["action"] for step in work] == ["swap"])
        technician.carry_out(work)
        assert [found for found in check("--interval=0", flag, fabric=fabric)[1] if found[0] in ("link_missing", "link_miswired", "link_unexpected")] == []


def test_the_work_list_in_each_form(tmp_path):
    with Fabric(fat_tree(rates={(3, 2): "1xEDR"})) as fabric:
        flags = ["cables", "--work-list", "--no-collector.hca", QUIET, save(tmp_path, f"{HEADER}\n{lines(rows_of(fabric))}".replace("C3\n", "=C3\n"))]
        swap_two_hosts(fabric)
        fabric.console(f'Unlink "{switch_id(0)}"[4]')
        assert run(*flags, fabric=fabric).stdout.splitlines()[:3] == [
            "plug    leaf0000/4 to node00003 mlx5_0/1, and check that it has power; label =C3",
            "swap    leaf0001/1 with leaf0002/1: they should lead to node00004 mlx5_0/1 and node00008 mlx5_0/1; label C16",
            "reseat  leaf0003/2 to node00013 mlx5_0/1: runs at 1x EDR, and most similar links at 4x EDR; label C25",
        ]
        table = list(csv.DictReader(io.StringIO(run(*flags, "--format=csv", fabric=fabric).stdout)))
        assert [(row["action"], row["at"], row["to"], row["label"]) for row in table[:2]] == [("plug", "leaf0000", "", "'=C3"), ("swap", "leaf0001", "leaf0002", "C16")]
