"""XDR: a cable is one link with four planes, and a chassis is one switch."""

import json
import signal

import pytest
from rig.exporter import Daemon, eventually, run
from rig.findings import QUIET, brief, check_json, findings_of
from rig.simulator import Fabric
from rig.xdr import PLANES, chip_id, xdr_fabric


def whole(leaf, port):
    return [(leaf, port, plane) for plane in PLANES]


def until(look, expected):
    try:
        eventually(lambda: look() == expected, 40)
    except AssertionError:
        assert look() == expected


def on_dump(tmp_path, text, plan=None):
    (tmp_path / "fabric").write_text(text)
    (tmp_path / "plan").write_text(plan or "")
    return [f"--fabric.dump={tmp_path}/fabric"] + [f"--fabric.expected-topology={tmp_path}/plan"] * bool(plan)


def table_of_the_healthy_fabric():
    hosts = [f"leaf{1 + host // 4},{1 + host % 4},gpu{1 + host},1,800G\n" for host in range(8)]
    uplinks = [f"leaf{1 + leaf},{73 + step},spine{1 + step // 2},{1 + 2 * leaf + step % 2},800G\n" for leaf in range(2) for step in range(4)]
    return "from,from_port,to,to_port,speed\n" + "".join(hosts + uplinks)


@pytest.mark.parametrize("plan", [None, xdr_fabric(), table_of_the_healthy_fabric()], ids=["no plan", "dump", "table"])
@pytest.mark.parametrize(
    "without, check, port",
    [([], None, None), ([("leaf1", 2, 3)], "link_degraded", 2), ([("leaf1", 2, 1), ("leaf1", 2, 4)], "link_degraded", 2), ([("leaf1", 73, 2)], "link_degraded", 73), (whole("leaf1", 2), "link_missing", 2), (whole("leaf1", 73), "link_missing", 73)],
)
def test_a_fault_of_a_cable_is_one_finding_and_one_step(tmp_path, plan, without, check, port):
    flags = on_dump(tmp_path, xdr_fabric(without), plan)
    report = check_json(*flags)[1]
    expected = [(check, "warning", "MF0;leaf1:Q3400_RA/U1", port)] if check == "link_degraded" or (check and plan) else []
    assert brief(report["findings"]) == expected and report["checked"]["switches"] == 4 and report["doubts"] == ["the dump has no counters"]
    assert [step["at"]["port"] for step in json.loads(run("cables", "--work-list", "--format=json", *flags).stdout)["work"]] == [port] * len(expected)
    cables = json.loads(run("cables", "--format=json", *flags).stdout)["cables"]
    degraded = [(4, 4 - len(without), f"{4 - len(without)}x XDR")] * (check == "link_degraded")
    assert sorted((cable["planes"], cable["planes_up"], cable["rate"]) for cable in cables) == degraded + [(4, 4, "4x XDR")] * (16 - bool(without))


def test_the_advice_for_a_lost_plane_names_that_plane_s_chip(tmp_path):
    [finding] = check_json(*on_dump(tmp_path, xdr_fabric([("leaf1", 2, 3)])))[1]["findings"]
    assert "3 of 4 planes" in finding["summary"] and finding["commands"] == [f"ibportstate -G 0x{chip_id('leaf1', 3)[2:]} 2 reset"]


@pytest.mark.parametrize("plan", [None, xdr_fabric()], ids=["no plan", "plan"])
def test_a_missing_chip_is_one_finding(tmp_path, plan):
    [finding] = check_json(*on_dump(tmp_path, xdr_fabric(dead_chip=chip_id("leaf2", 3)), plan))[1]["findings"]
    assert finding["check"] == "device_unresponsive" and "leaf2: the switch has no chip that answers for plane 3" in finding["summary"]


def test_a_discovery_that_stays_on_one_plane_is_a_doubt_and_no_alarm(tmp_path):
    report = check_json(*on_dump(tmp_path, xdr_fabric(has_ring=False)))[1]
    assert report["findings"] == [] and any("only one of the four planes" in doubt for doubt in report["doubts"])


def test_the_map_has_chassis_and_cables(tmp_path):
    with Daemon(*on_dump(tmp_path, xdr_fabric([("leaf1", 73, 1)]))) as daemon:
        topology = eventually(lambda: found if (found := daemon.json("/api/v1/topology"))["devices"] else None)
    switches = [device for device in topology["devices"] if device["type"] == "SW"]
    assert [(len(switch["chips"]), switch["tier"]) for switch in switches] == [(4, 0), (4, 0), (4, 1), (4, 1)]
    assert sorted(link["planes_up"] for link in topology["links"]) == [3] + [4] * 15
    assert {end["guid"] for link in topology["links"] for end in link["ends"]} == {device["guid"] for device in topology["devices"]}


def test_a_daemon_follows_a_plane_a_cable_and_a_chip(tmp_path):
    # The simulator would run XDR as SDR.
    with Fabric(xdr_fabric(rate="4xHDR")) as fabric, Daemon(QUIET, "--findings.ignore=link_congested", f"--state.directory={tmp_path}", fabric=fabric) as daemon:

        def after(commands, expected, pulled=()):
            fabric.console_at_once(*commands)
            for plane in pulled:  # The simulator does not count that.
                fabric.set_counters(chip_id("leaf2", plane), 73, LinkDownedCounter=1)
            fabric.subnet_managers[0].send_signal(signal.SIGHUP)
            until(lambda: [(found[0], found[3]) for found in findings_of(daemon)], expected)

        assert findings_of(daemon) == []
        after([f'Unlink "{chip_id("leaf2", 3)}"[73]'], [("link_degraded", 73)], pulled=[3])
        links = daemon.json("/api/v1/links?match=leaf2/73")["links"]
        assert [(link["state"], link["planes_up"]) for link in links] == [("up", 3)]
        after([f'Unlink "{chip_id("leaf2", plane)}"[73]' for plane in (1, 2, 4)], [("link_down", 73)], pulled=[1, 2, 4])
        after([f'ReLink "{chip_id("leaf2", plane)}"[73]' for plane in PLANES], [])
        after([f'Unlink "{chip_id("spine2", 2)}"'], [("device_unresponsive", None)])
        after([f'Unlink "{chip_id("spine2", plane)}"' for plane in (1, 3, 4)], [("device_unresponsive", None)])
