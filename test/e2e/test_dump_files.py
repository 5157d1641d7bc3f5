"""The files beside a db_csv, real layouts in dumps, and `diff`."""

import json
import re
from itertools import product

import pytest
from rig.dumps import AGGREGATION_NODE, QUANTUM, QUANTUM_2, SWITCH, Dump, cable_record, pod, ratio_table, side_file
from rig.exporter import run
from rig.findings import QUIET, brief, check, check_json, codes

LEAF, SPINE = 0x1000, 0x10000000
TOMORROW = "2026-01-16 12:00:00"


def save(folder, dump, **side_files):
    folder.mkdir(exist_ok=True)
    for extension, text in {"db_csv": dump.text(), **side_files}.items():
        (folder / f"ibdiagnet2.{extension}").write_text(text)
    return folder


def judge(folder, dump, **side_files):
    return check_json(f"--fabric.dump={save(folder, dump, **side_files)}")


CABLES = cable_record((LEAF, 1), "EX1") + cable_record((LEAF, 2), "EX2", "inf mW, 65524.000 dBm") + cable_record((LEAF, 3), "EX3", "-999.999 mW, 0.000 dBm", "Copper cable- unequalized")
RATIOS = ratio_table({(LEAF, 1): "3e-09 : 1.5e-254 : 1.5e-254", (LEAF, 3): "3e-09 : 1e-11 : 1e-11", (LEAF, 4): " : N/A : "})


def test_the_files_of_the_same_run_are_read_with_their_oddities(tmp_path):
    status, report = judge(tmp_path, pod(), cables=side_file(CABLES), net_dump_ext=side_file(RATIOS))
    assert (status, sorted(brief(report["findings"])), report["notes"]) == (1, [("cable_alarm", "warning", "leaf0", 2), ("link_ber", "warning", "leaf0", 3)], [])
    listed = run("cables", "--format=json", f"--fabric.dump={tmp_path}").stdout
    ends = {end["port"]: end for cable in json.loads(listed)["cables"] for end in cable["ends"] if end["name"] == "leaf0"}
    assert [ends[port]["serial_number"] for port in (1, 2, 3, 4)] == ["EX1", "EX2", "EX3", ""] and "feedc0de" not in listed
    assert (ends[1]["receive_watts"]["values"][::2], ends[1]["receive_watts"]["idle_lanes"]) == (pytest.approx([0.001585, 0.000501]), [1])
    assert not ends[3].get("receive_watts") and not ends[4].get("phy") and ends[1]["phy"]["symbol_ber"] == 0


def test_files_of_another_run_are_not_read_and_it_says_how_old_they_are(tmp_path):
    status, report = judge(tmp_path, pod(), cables=side_file(CABLES, "2025-12-30 12:00:00"), net_dump_ext="\n".join(RATIOS))
    assert (status, report["findings"], ["16 d" in note and "older" in note for note in report["notes"]]) == (0, [], [True, False])
    assert "older than the db_csv" in run("cables", f"--fabric.dump={tmp_path}").stdout


@pytest.mark.parametrize("year", [1612, 5612])
def test_a_date_that_cannot_be_is_no_date(fabric, tmp_path, year):
    dump = pod()
    _, report = judge(tmp_path, dump, cables=side_file(CABLES, f"{year}-01-15 12:00:00"))
    assert report["notes"] == ["the dump's .cables file is not read: no date shows that it is of the same run"]
    dump.take_at(f"{year}-01-15 12:00:00")
    status, report = judge(tmp_path / "undated", dump)
    assert (status, report["dump"]["time_source"]) == (0, "file")
    saved, changes = re.subn(r"(generated on .*) \d{4}", rf"\1 {year}", fabric.run(["ibnetdiscover"]).stdout)
    (tmp_path / "saved").write_text(saved)
    assert changes == 1
    assert check_json(f"--fabric.dump={tmp_path}/saved")[1]["dump"]["time_source"] == "file"


@pytest.mark.parametrize("name, text", [("cables", ""), ("cables", side_file(CABLES)[:-90]), ("cables", side_file(["Port=x GUID=y"])), ("net_dump_ext", side_file([RATIOS[0], RATIOS[1][:60]]))], ids=range(4))
def test_a_cut_or_damaged_file_is_a_doubt(tmp_path, name, text):
    status, report = judge(tmp_path, pod(), **{name: text})
    assert (status, codes(report)) == (3, ["dump_damaged"])


def ring():
    """Four switches with a host each. All traffic goes one way round."""
    dump = Dump()
    switches = [dump.add_node(LEAF * (index + 1), f"ring{index}", SWITCH, 65, QUANTUM_2) for index in range(4)]
    dump.add_manager(LEAF)
    for index, switch in enumerate(switches):
        dump.connect((switch, 2), (switches[(index + 1) % 4], 3))
        dump.connect((switch, 1), (dump.add_node(switch + 16, f"node{index} mlx5_0"), 1))
    lids = {int(row["NodeGuid"], 16) - 16: row["LID"] for row in dump.sections["PORTS"] if int(row["NodeGuid"], 16) % LEAF}
    tables = [[f"osm_ucast_mgr_dump_ucast_routes: Switch {switch:#018x}", "LID    : Port : Hops : Optimal", "0x0001 : UNREACHABLE"] for switch in switches]
    for (switch, table), (target, lid) in product(zip(switches, tables), lids.items()):
        table.append(f"{lid:#06x} : {1 if target == switch else 2:03d}  : 00   : yes")
    return dump, side_file(sum(tables, []))


@pytest.mark.parametrize("rows, is_judged", [(None, False), ("", True), ("0x1000,0,0\n", True), ("0x1000,1,0\n", False), ("0x1000,N/A,N/A\n", False)])
def test_credit_loops_are_judged_where_the_switches_do_not_route_adaptively(tmp_path, rows, is_judged):
    dump, tables = ring()
    section = "" if rows is None else f"START_AR_INFO\nNodeGUID,e,fr_enabled\n{rows}END_AR_INFO\n"
    _, report = judge(tmp_path, dump, fdbs=tables, db_csv=dump.text() + section)
    assert [finding["check"] for finding in report["findings"]] == ["credit_loop"] * is_judged
    assert ("credit_loop" in [skip["check"] for skip in report["skipped"]]) != is_judged


def director(short_edge=None, short_chip=None, system=0x9000):
    """Eight leaf chips with hosts, of which four serve four edge switches too, and four spine chips."""
    dump = Dump()
    spines = [dump.add_node(SPINE + index, f"MF0;core:MCS8500/S{index + 1:02d}/U1", SWITCH, 41, QUANTUM, system) for index in range(4)]
    chips = [dump.add_node(LEAF * (index + 1), f"MF0;core:MCS8500/L{index + 1:02d}/U1", SWITCH, 41, QUANTUM, system) for index in range(8)]
    edges = [dump.add_node(LEAF * (index + 20), f"edge{index}", SWITCH, 41, QUANTUM) for index in range(4)]
    dump.add_manager(SPINE)
    for (index, chip), (number, spine), link in product(enumerate(chips), enumerate(spines), range(4)):
        if (index, number) != (short_chip, 0):
            dump.connect((chip, 21 + 4 * number + link), (spine, 1 + 4 * index + link), "4xHDR", "4xHDR")
    for (index, edge), (number, chip) in product(enumerate(edges), enumerate(chips[:4])):
        if index != short_edge or number > 1:
            dump.connect((edge, 31 + number), (chip, 15 + index), "4xHDR", "4xHDR")
    for switch, port in product(chips + edges, range(1, 13)):
        dump.connect((switch, port), (dump.add_node(switch + 16 * port, f"node{switch + port} mlx5_0"), 1), "4xHDR", "4xHDR")
    return dump


@pytest.mark.parametrize("system", [0x9000, 0])
def test_a_director_is_one_switch_and_no_measure_for_edge_switches(tmp_path, system):
    status, report = judge(tmp_path, director(system=system))
    assert (status, report["findings"], report["checked"]["switches"]) == (0, [], 5)
    assert brief(judge(tmp_path, director(short_edge=1, system=system))[1]["findings"]) == [("uplinks_missing", "warning", "edge1", None)]
    assert brief(judge(tmp_path, director(short_chip=6, system=system))[1]["findings"]) == [("uplinks_missing", "warning", "MF0;core:MCS8500/L07/U1", None)]


def fat_tree(uplinks=(), rates=()):
    """Seven leaves of four hosts, with four links to each of two spines. The arguments are for the first leaves."""
    dump = Dump()
    spines = [dump.add_node(SPINE + index, f"spine{index}", SWITCH, 41, QUANTUM) for index in range(2)]
    for index in range(7):
        leaf = dump.add_node(LEAF * (index + 1), f"leaf{index}", SWITCH, 41, QUANTUM)
        rate = [*rates, *["4xEDR"] * 7][index]
        for link in range([*uplinks, *[8] * 7][index]):
            dump.connect((leaf, 21 + link), (spines[link % 2], 1 + 4 * index + link // 2), rate, rate)
        for port in range(1, 5):
            dump.connect((leaf, port), (dump.add_node(leaf + 16 * port, f"node{4 * index + port} mlx5_0"), 1), "4xEDR", "4xEDR")
    dump.add_manager(SPINE)
    return dump


def test_uplinks_are_judged_by_their_bandwidth(tmp_path):
    assert judge(tmp_path, fat_tree([4], ["4xHDR"]))[1]["findings"] == []
    [finding] = judge(tmp_path, fat_tree([2], ["4xHDR"]))[1]["findings"]
    assert finding["severity"] == "warning" and "has 2 uplinks with the bandwidth of 4, and 6 similar switches have 8" in finding["summary"]


def test_those_behind_the_newest_firmware_are_named_and_sharp_nodes_are_not_counted(tmp_path):
    dump = fat_tree()
    for index in range(7):
        dump.set_firmware(LEAF * (index + 1), 2014 if index == 3 else 999)
        dump.set_firmware(LEAF * (index + 1) + 16, 39 if index == 5 else 40, "MT_ADAPTER")
    dump.connect((LEAF, 41), (dump.add_node(LEAF + 8, "Mellanox Technologies Aggregation Node", model=AGGREGATION_NODE), 1), "4xEDR", "4xEDR")
    report = judge(tmp_path, dump)[1]
    assert sorted(finding["name"] for finding in report["findings"]) == ["leaf0", "node21 mlx5_0"] and report["checked"]["hca_ports"] == 28
    assert "leaf3" not in str(report["findings"])


def test_a_dump_is_a_plan(tmp_path):
    moved = fat_tree()
    moved.remove(LEAF, 1)
    moved.connect((LEAF, 9), (LEAF + 16, 1), "4xEDR", "4xEDR")
    plan = f"--fabric.expected-topology={save(tmp_path / 'plan', fat_tree())}"
    assert check(plan, f"--fabric.dump={tmp_path}/plan") == (0, [])
    assert [found[0] for found in check(plan + "/ibdiagnet2.db_csv", f"--fabric.dump={save(tmp_path / 'now', moved)}")[1]] == ["link_miswired"]


def diff(old, new, *flags):
    result = run("diff", QUIET, "--format=json", *flags, str(old), str(new))
    return result.returncode, json.loads(result.stdout)


def test_each_change_between_two_dumps_is_told_once(tmp_path):
    old, new = fat_tree(), fat_tree()
    new.take_at(TOMORROW)
    new.remove(SPINE + 1)
    for (leaf, port), to, rate in ((LEAF, 1), (LEAF, 9), "4xEDR"), ((2 * LEAF, 1), (2 * LEAF, 1), "1xEDR"):
        new.remove(leaf, port)
        new.connect(to, (leaf + 16, 1), rate, "4xEDR")
    new.connect((7 * LEAF, 9), (new.add_node(7 * LEAF + 256, "login mlx5_0"), 1), "4xEDR", "4xEDR")
    new.remove(6 * LEAF + 16)
    new.connect((6 * LEAF, 1), (new.add_node(6 * LEAF + 512, "node21 mlx5_0"), 1), "4xEDR", "4xEDR")
    for dump, minor in (old, 2012), (new, 2014):
        dump.set_firmware(3 * LEAF, minor)
        dump.totals[4 * LEAF, 1]["PortRcvErrors"] = dump.totals[4 * LEAF, 2]["PortRcvErrors"] = 50 * (dump is old)
        dump.totals[5 * LEAF, 1]["SymbolErrorCounter"] = 7 if dump is old else 50_007
        dump.totals[5 * LEAF, 2]["PortXmitDiscards"] = 7 if dump is old else 9
    new.totals[3 * LEAF, 2]["LinkDownedCounter"] = new.totals[2 * LEAF, 1]["LinkDownedCounter"] = 1
    save(tmp_path / "old", old, cables=side_file(cable_record((3 * LEAF, 2), "EX1")))
    save(tmp_path / "new", new, cables=side_file(cable_record((3 * LEAF, 2), "EX2"), TOMORROW))

    status, answer = diff(tmp_path / "old", tmp_path / "new")
    assert sorted((change["type"], change["name"], change["port"]) for change in answer["changes"]) == [
        ("cable_changed", "leaf2", 2),
        ("counter_reset", "leaf3", None),
        ("counter_rose", "leaf4", 1),
        ("device_added", "login mlx5_0", None),
        ("device_replaced", "node21 mlx5_0", None),
        ("device_vanished", "spine1", None),
        ("firmware_changed", "leaf2", None),
        ("link_rate_changed", "leaf1", 1),
        ("link_up", "leaf0", 9),
    ]
    assert status == 2 and sorted((check, name) for check, _, name, _ in brief(answer["findings"])) == [("device_unresponsive", "spine1"), ("link_degraded", "leaf1"), ("link_errors", "leaf4")]
    text = run("diff", str(tmp_path / "old"), str(tmp_path / "new")).stdout
    assert text.startswith("9 changes from") and "its cable was at leaf0/1" in text and "SymbolErrorCounter by 50000" in text
    for folder in "old", "new":
        assert diff(tmp_path / folder, tmp_path / folder)[1]["changes"] == []
    assert diff(tmp_path / "old", tmp_path / "old")[0] == 0


def test_many_renamed_adapters_are_one_line(tmp_path):
    new = pod(leaves=8, hosts=32)
    text = run("diff", str(save(tmp_path / "old", new)), str(save(tmp_path / "new", new, db_csv=new.text().replace("mlx5_0", "HCA-1")))).stdout
    assert [line for line in text.splitlines() if "renamed" in line] == [line for line in text.splitlines() if "256 devices were renamed" in line] != []


def test_dumps_that_cannot_be_compared(tmp_path):
    def refusal(*names):
        result = run("diff", *(str(tmp_path / name) for name in names))
        assert (result.returncode, result.stdout) == (3, "")
        return result.stderr

    later = pod()
    later.take_at(TOMORROW)
    save(tmp_path / "old", pod()), save(tmp_path / "new", later), save(tmp_path / "other", later, db_csv=later.text().replace("0x", "0xab"))
    assert "wrong order" in refusal("new", "old") and "different fabrics" in refusal("old", "other") and "cannot read" in refusal("none", "new")
    uncounted = pod()
    uncounted.totals = uncounted.rises = {}
    status, answer = diff(save(tmp_path / "old", uncounted), tmp_path / "new")
    assert (status, codes(answer)) == (3, ["dump_incomplete"])
