"""`--collector.routing`, against OpenSM's engines and ibdmchk."""

import signal
import subprocess

import pytest
from rig.exporter import Daemon, eventually
from rig.findings import QUIET, brief, check, check_json, events_of, findings_of
from rig.routes import tables_with
from rig.simulator import Fabric, Wire
from rig.topologies import fat_tree, ring, switch_guid, switch_id

ROUTING = "--collector.routing"
SHAPES = {"ring of 3": ring(3), "ring of 5": ring(5), "ring of 8": ring(8), "fat tree": fat_tree().replace("EDR", "QDR")}


def ibdmchk_finds_a_loop(fabric):
    [links] = fabric.dir.glob("*/opensm-subnet.lst")
    eventually(lambda: (links.parent / "opensm.mcfdbs").exists())
    command = ["ibdmchk", "-s", links, "-f", links.parent / "opensm.fdbs", "-m", links.parent / "opensm.mcfdbs"]
    text = subprocess.run(["stdbuf", "-oL", *command], capture_output=True, text=True, cwd=links.parent, timeout=60).stdout  # It crashes at its end.
    assert ("Found credit loop" in text) != ("no credit loops found" in text), text
    return "Found credit loop" in text


@pytest.mark.parametrize("engine", ["minhop", "updn", "nue"])
@pytest.mark.parametrize("shape", SHAPES)
def test_credit_loops_are_those_of_ibdmchk(tmp_path, shape, engine):
    (tmp_path / "roots").write_text("\n".join(map(switch_guid, (4, 5) if shape == "fat tree" else (0,))))
    with Fabric(SHAPES[shape], subnet_manager=False) as fabric:
        fabric.start_subnet_manager("-R", f"{engine},no_fallback", "-a", f"{tmp_path}/roots", "-D", "0x43")
        _, report = check_json(ROUTING, fabric=fabric)
        has_loop = ibdmchk_finds_a_loop(fabric)
    assert has_loop == (engine == "minhop" and shape in ("ring of 5", "ring of 8"))
    assert [name for name, severity, *_ in brief(report["findings"]) if severity != "info"] == ["credit_loop"] * has_loop
    assert report["conclusive"] and "credit_loop" not in {skip["check"] for skip in report["skipped"]}


@pytest.mark.parametrize(("topology", "flags", "reason"), [(ring(5), ["-R", "lash,no_fallback", "-Q"], "service levels"), (ring(5).replace("0xcf08", "0xd2f0"), [], "adaptively")])
def test_nothing_is_said_of_loops_that_cannot_be_seen(topology, flags, reason):
    with Fabric(topology, subnet_manager=False) as fabric:
        fabric.start_subnet_manager(*flags)
        status, report = check_json(ROUTING, fabric=fabric)
    assert status == 0 and reason in next(skip["reason"] for skip in report["skipped"] if skip["check"] == "credit_loop")


FAULTS = {
    "a circle": ({(4, 9): 1, (5, 9): 1}, ("route_broken", "critical"), "runs in a circle"),
    "a wrong host": ({(2, 9): 1}, ("route_broken", "critical"), "leaf0002 sends traffic for node00009 mlx5_0"),
    "one uplink for all": ({(1, host): 5 for host in range(16) if host // 4 != 1}, ("routes_uneven", "info"), "port 5 carries the routes to 12 LIDs"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_tables_is_found_once_and_ends_when_they_are_mended(fabric, tmp_path, fault):
    changes, expected, evidence = FAULTS[fault]
    sound, wire = tables_with(fabric, {}), Wire(fabric)
    (tmp_path / "tables").write_text(tables_with(fabric, changes))
    fabric.stop_subnet_manager()
    manager = fabric.start_subnet_manager("-R", "file,no_fallback", "-U", f"{tmp_path}/tables")
    with Daemon(QUIET, ROUTING, f"{ROUTING}.interval=300ms", fabric=fabric, env=wire.env) as daemon:
        assert [found[:2] for found in eventually(lambda: findings_of(daemon))] == [expected]
        assert evidence in daemon.json("/api/v1/findings")["findings"][0]["summary"]
        (tmp_path / "tables").write_text(sound)
        manager.send_signal(signal.SIGHUP)
        eventually(lambda: findings_of(daemon) == [])
        assert [event["reason"] for event in events_of(daemon) if event["type"] == "finding_cleared"] == ["repaired"]
    assert wire.counts()["not_gets"] == 0


def test_routes_over_a_pulled_cable_are_broken_only_if_nobody_mends_them(fabric):
    with Daemon(QUIET, ROUTING, f"{ROUTING}.interval=100ms", "--findings.ignore=link_congested", "--ibnetdiscover.cache-ttl=200ms", fabric=fabric) as daemon:
        eventually(lambda: daemon.json("/api/v1/findings")["status"] == "ok")
        fabric.console(f'Unlink "{switch_id(1)}"[5]', f'Unlink "{switch_id(2)}"[1]')
        eventually(lambda: len(findings_of(daemon)) == 2)
        assert {name for name, *_ in check(ROUTING, fabric=fabric)[1]} == {"uplinks_missing"}
        assert not [event for event in events_of(daemon) if event["check"] == "route_broken"]
    fabric.stop_subnet_manager()
    fabric.console(f'Unlink "{switch_id(3)}"[5]')
    assert ("route_broken", "critical", "leaf0003", None) in check(ROUTING, fabric=fabric)[1]
