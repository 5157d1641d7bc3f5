"""`--fabric.dump`: ibdiagnet's db_csv and saved output of ibnetdiscover."""

import subprocess
import os
import json
import re
from contextlib import ExitStack

import pytest
from rig import BINARY
from rig.dumps import ADAPTER, AGGREGATION_NODE, QUANTUM, ROUTER, dump_of, pod
from rig.exporter import Daemon, eventually, run, run_once
from rig.findings import QUIET, brief, check, check_json, codes, findings_of
from rig.prometheus import assert_parses
from rig.simulator import Fabric
from rig.topologies import fat_tree, hca_id, switch_id

LEAF, HOST = 0x1000, 0x1010
KEYS = re.compile("feedc0de|5ec2e7aa|4276994270|1589831594", re.I)
TAKEN_AT = "2026-01-15T12:00:00.000Z"


@pytest.fixture
def saved_as(tmp_path):
    def save(content):
        content = content if isinstance(content, (str, bytes)) else content.text()
        (tmp_path / "ibdiagnet2.db_csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return f"--fabric.dump={tmp_path}"

    return save


def faulty():
    dump = pod()
    dump.rises[HOST, 1]["SymbolErrorCounter"] = dump.totals[HOST, 1]["SymbolErrorCounter"] = 20_000
    return dump


def test_the_sample_has_its_three_warnings_and_no_other(shared_data):
    status, report = check_json(f"--fabric.dump={shared_data}/ibdiagnet/made-up.db_csv")
    warnings = {(finding["check"], finding["port"], finding["peer"]) for finding in report["findings"] if finding["severity"] != "info"}
    assert (status, report["conclusive"]) == (1, True)
    assert warnings == {("link_degraded", 3, "node03 mlx5_0"), ("counter_saturated", 5, "node05 mlx5_1"), ("link_errors", 7, "node07 mlx5_1")}


def test_a_fabric_and_its_dump_have_the_same_findings(saved_as):
    with Fabric(fat_tree(rates={(2, 3): "1xEDR"})) as fabric, ExitStack() as stack:
        fabric.set_counters(switch_id(3), 1, PortRcvErrors=65535)
        fabric.set_counters(switch_id(0), 2, LinkDownedCounter=23, PortXmitDiscards=63)
        daemon = stack.enter_context(Daemon(QUIET, "--collector.hca", fabric=fabric))
        findings_of(daemon)

        def errors():
            fabric.set_counters(switch_id(1), 6, SymbolErrorCounter=5000)
            fabric.set_counters(hca_id(9), 1, SymbolErrorCounter=7000)

        dump = dump_of(fabric, errors)
        live = findings_of(daemon)
    assert sorted(name for name, *_ in live) == ["counter_saturated", "link_degraded", "link_errors", "link_errors"]
    assert sorted(check(saved_as(dump))[1]) == sorted(live)


def test_the_totals_of_a_healthy_fabric_are_history(saved_as):
    dump = pod()
    for totals in dump.totals.values():
        totals.update(LinkDownedCounter=102, PortXmitDiscards=33000, PortRcvSwitchRelayErrors=548, PortXmitWait=2**32 - 1, PortXmitWaitExt=10**12)
    dump.totals[HOST, 1].update(PortRcvErrorsExt=2**64 - 77, SymbolErrorCounterExt="N/A", VL15DroppedExt=-1)
    assert check(saved_as(dump)) == (0, [])
    assert run_once(saved_as(dump)).value("infiniband_hca_port_receive_errors_total", guid=f"{HOST + 1:#018x}") == 0


def test_every_answer_is_marked_and_has_no_key(saved_as):
    flag = saved_as(faulty())
    for command in ["check"], ["check", "--format=json"], ["cables"], ["cables", "--format=json"], ["cables", "--format=csv"]:
        result = run(*command, flag, "--log.level=debug")
        assert "2026-01-15" in result.stdout + result.stderr and not KEYS.search(result.stdout + result.stderr), command
    samples = run_once(flag)
    assert_parses(samples.text)
    assert samples.by("infiniband_exporter_dump_timestamp_seconds", "file") == {"ibdiagnet2.db_csv": 1768478400} and not KEYS.search(samples.text)
    with Daemon(flag, QUIET) as daemon:
        assert findings_of(daemon) == findings_of(daemon) == [("link_errors", "warning", "leaf0", 1)]
        for route in "findings", "topology", "cables", "events", "exporter":
            answer = daemon.json(f"/api/v1/{route}")
            assert answer["dump"]["taken_at"] == TAKEN_AT and not KEYS.search(json.dumps(answer)), route


def test_the_page_says_that_it_shows_a_dump(saved_as, browser):
    with Daemon(saved_as(faulty()), QUIET) as daemon:
        browser.get(f"http://127.0.0.1:{daemon.port}/#/cable/{LEAF:#018x}/63")
        text = eventually(lambda: shown if "1 warning" in (shown := browser.execute_script("return document.body.innerText")) else None)
        assert "ibdiagnet2.db_csv, taken 2026-01-1" in text and "port 63 (label 32/1)" in text


SPELLINGS = {
    "CRLF and a BOM": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "semicolons": lambda text: text.replace(",", ";"),
    "padded by a spreadsheet": lambda text: text.replace("\n", ",,,\n"),
    "a title and empty rows": lambda text: "Our fabric\n" + text.replace("\n", "\n\n"),
    "headers in capitals": lambda text: re.sub(r"^Node(GUID|Desc|Guid).*", lambda match: match[0].upper(), text, flags=re.M),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_dump_as_people_save_it(saved_as, spelling):
    assert check(saved_as(SPELLINGS[spelling](faulty().text()))) == (1, [("link_errors", "warning", "leaf0", 1)])


DAMAGE = {
    "within a section": (lambda text: text[: text.index("END_PM_INFO")], "cut short"),
    "between sections": (lambda text: text[: text.index("START_PM_DELTA")], "cut short"),
    "in a row with a key": (lambda text: re.sub("(feedc0de),1,.*", r"\1", text), "damaged or cut short"),
    "foreign": (lambda text: "name,key\nnode1,0xfeedc0de\n", "neither ibdiagnet's db_csv nor"),
    "empty": (lambda text: "", "neither ibdiagnet's db_csv nor"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_cut_or_foreign_file_is_refused(saved_as, damage):
    spoil, cause = DAMAGE[damage]
    result = run("check", saved_as(spoil(pod().text())))
    assert result.returncode == 3 and cause in result.stdout + result.stderr and not KEYS.search(result.stdout + result.stderr)


def test_what_a_dump_lacks_is_never_fine(saved_as):
    dump = pod()
    dump.rises.clear()
    assert {"link_errors", "link_flapping", "cable_alarm", "link_ber"} <= {skip["check"] for skip in check_json(saved_as(dump))[1]["skipped"]}
    dump = pod()
    dump.totals[LEAF, 2] = dict.fromkeys(("SymbolErrorCounter", "one cell too many"), 1)
    status, report = check_json(saved_as(dump))
    assert status == 3 and "dump_damaged" in codes(report)


def test_saved_ibnetdiscover_gets_the_checks_of_a_topology(tmp_path):
    with Fabric(fat_tree(rates={(2, 3): "1xEDR"})) as fabric:
        (tmp_path / "saved").write_text(fabric.run(["ibnetdiscover"]).stdout)
    _, report = check_json(f"--fabric.dump={tmp_path}/saved")
    assert brief(report["findings"]) == [("link_degraded", "warning", "leaf0002", 3)]
    assert "link_errors" in {skip["check"] for skip in report["skipped"]} and report["dump"]["time_source"] == "dump"


@pytest.mark.parametrize(("ticks", "flags", "is_found"), [(12e6, [], False), (500e6, [], True), (12e6, ["--findings.transmit-wait=10000000"], True)])
def test_waiting_is_judged_as_a_share_of_time(saved_as, ticks, flags, is_found):
    dump = pod(model=QUANTUM, rate="4xHDR")
    dump.rises[LEAF, 39]["PortXmitWaitExt"] = dump.totals[LEAF, 39]["PortXmitWaitExt"] = int(ticks)
    assert [name for name, *_ in check(saved_as(dump), *flags)[1]] == ["link_congested"] * is_found
    assert run_once(saved_as(dump)).value("infiniband_switch_port_wait_tick_seconds", guid=f"{LEAF:#018x}") == pytest.approx(8 / 25e9)


def test_a_person_can_find_the_place(saved_as):
    dump = pod(name_of_leaf=lambda _: "Quantum-2 Mellanox Technologies")
    for leaf in LEAF, 2 * LEAF:
        dump.rises[leaf, 63]["SymbolErrorCounter"] = 500
    summaries = [finding["summary"] for finding in check_json(saved_as(dump))[1]["findings"]]
    assert len(summaries) == 2 and all("port 63 (label 32/1)" in summary and "spine0 port" in summary and "MF0" not in summary for summary in summaries)
    assert sorted(re.findall(r"Technologies \[(0x\w+)\]", summary)[0] for summary in summaries) == [f"{LEAF:#018x}", f"{2 * LEAF:#018x}"]


def test_a_sharp_node_is_no_cable_and_need_not_answer(saved_as):
    dump = pod()
    node = dump.add_node(LEAF + 8, "Mellanox Technologies Aggregation Node", ADAPTER, model=AGGREGATION_NODE)
    dump.connect((LEAF, 65), (node, 1))
    del dump.totals[node, 1], dump.rises[node, 1]
    assert check(saved_as(dump)) == (0, [])
    assert len(json.loads(run("cables", "--format=json", saved_as(dump)).stdout)["cables"]) == 10


def test_a_router_is_read_like_an_adapter(saved_as):
    dump = pod()
    dump.connect((LEAF, 9), (dump.add_node(0x9000, "router", ROUTER), 1))
    dump.rises[0x9000, 1]["SymbolErrorCounter"] = 500
    assert check(saved_as(dump)) == (1, [("link_errors", "warning", "leaf0", 9)])


def test_a_plan_overrules_the_speed_that_a_link_could_have(saved_as, tmp_path):
    dump = pod()
    dump.connect((LEAF, 9), (dump.add_node(0x9000, "storage mlx5_0"), 1), rate="4xEDR")
    (tmp_path / "plan.csv").write_text("source,source port,destination,destination port,speed\nleaf0,9,storage mlx5_0,1,EDR\n")
    assert check(saved_as(dump))[1] == [("link_degraded", "warning", "leaf0", 9)]
    assert [found for found in check(saved_as(dump), f"--fabric.expected-topology={tmp_path}/plan.csv")[1] if found[1] != "info"] == []


def test_ibdiagnets_topology_with_labels_is_a_plan(fabric, tmp_path):
    text = re.sub(r"^\[(\d+)\]\t", r"[\1](1/1/\1)\t", fabric.run(["ibnetdiscover"]).stdout, flags=re.M)
    (tmp_path / "plan").write_text(re.sub(r"^\[1\]\((\w{12,})\)", r"[1](B24D0F0/0/0/1)(\1)", text, flags=re.M))
    assert "[1](B24D0F0/0/0/1)(" in (tmp_path / "plan").read_text()
    assert check(f"--fabric.expected-topology={tmp_path}/plan", fabric=fabric) == (0, [])


def test_cables_and_bit_errors_where_the_dump_has_them(saved_as):
    dump = pod()
    for port, received, magnitude in (1, "0.9 mW", 255), (2, "0.001 mW", 255), (3, "-999.999 mW", 11), (4, "inf mW", 255):
        dump.add("CABLE_INFO", (LEAF, port), Vendor='"NVIDIA"', SN=f'"MT{port}"', RX1Power=received, RXPowerLowThresh="0.05 mW")
        dump.add("PHY_DB16", (LEAF, port), field12=4, field13=9, field14=15, field15=255, field16=15 if magnitude == 255 else 1, field17=magnitude)
    assert sorted(check(saved_as(dump))[1]) == [("cable_alarm", "warning", "leaf0", 2), ("link_ber", "warning", "leaf0", 3)]
    assert "MT4" in run("cables", saved_as(dump)).stdout


def test_the_page_of_a_dump_listens_on_loopback_alone(tmp_path):
    (tmp_path / "a.db_csv").write_text(pod().text())
    command = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", BINARY, f"--fabric.dump={tmp_path}/a.db_csv"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={**os.environ, "PATH": "/usr/sbin:/usr/bin"}) as daemon:
        listening = next(line for line in daemon.stderr if "msg=listening" in line)
        daemon.terminate()
    assert "address=127.0.0.1:9315 " in listening
