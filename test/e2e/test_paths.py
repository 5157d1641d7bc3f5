"""`path` and `routes` against ibtracert and ibroute, and the root of congestion."""

import json
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from rig.exporter import Daemon, run
from rig.findings import NO_BACKGROUND, QUIET, brief, findings_of
from rig.simulator import Fabric, Wire
from rig.topologies import Cabling, fat_tree, hca_guid, hca_id, switch_guid, switch_id

WAIT = 4_000_000_000


def ring():
    cabling = Cabling()
    for index in range(7):
        cabling.add_switch(index, f"ring{index}", 8)
    for index in range(7):
        cabling.connect(switch_id(index), 7, switch_id((index + 1) % 7), 8)
        for port in 1, 2, 3:
            cabling.connect(switch_id(index), port, cabling.add_host(3 * index + port - 1, f"node{3 * index + port - 1} mlx5_0"), 1)
    return cabling.text()


def path(fabric, *arguments):
    result = run("path", "--format=json", "--interval=0", QUIET, *arguments, fabric=fabric)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


def assert_equals_the_tools(fabric, lids_a_port=1):
    chance = random.Random(4711)
    with Daemon(fabric=fabric) as daemon:
        devices = daemon.json("/api/v1/topology")["devices"]
        for _ in range(200):
            ends = [device["lid"] + (chance.randrange(lids_a_port) if device["type"] == "CA" else 0) for device in chance.sample(devices, 2)]
            paths = daemon.json(f"/api/v1/path?from=lid:{ends[0]}&to=lid:{ends[1]}")["paths"]
            for way, (source, target) in zip(paths, (ends, ends[::-1]), strict=True):
                theirs = re.findall(r"^\[(\d+)\] -> \w+ port \{(0x\w+)\}\[(\d+)\]", fabric.run(["ibtracert", str(source), str(target)]).stdout, re.M)
                assert way["complete"] and [(hop["port"], int(hop["peer_guid"], 16), hop["peer_port"]) for hop in way["hops"]] == [tuple(int(part, 0) for part in hop) for hop in theirs]
        for switch in chance.sample([device for device in devices if device["type"] == "SW"], 3):
            theirs = re.findall(r"^(0x\w+) (\d+) :", fabric.run(["ibroute", "-n", str(switch["lid"])]).stdout.replace(" \n", " :\n"), re.M)
            table = daemon.json(f"/api/v1/routes?switch={switch['guid']}")
            assert [(route["lid"], route["port"]) for route in table["routes"]] == [(int(lid, 16), int(port)) for lid, port in theirs]
            assert all(route["name"] for route in table["routes"]) and sum(port["destinations"] for port in table["ports"]) == len(theirs) > 0


def test_on_selene(selene):
    assert_equals_the_tools(selene)


@pytest.mark.parametrize("lmc", [0, 2])
@pytest.mark.parametrize("topology", [ring, fat_tree])
def test_on_small_fabrics(topology, lmc):
    with Fabric(topology(), subnet_manager=False) as fabric:
        fabric.start_subnet_manager("--lmc", str(lmc))
        assert_equals_the_tools(fabric, 2**lmc)


def reroute(fabric, changes):
    """Has OpenSM load the tables as they are, but for `changes`: the port, by switch and destination."""
    lids, text = fabric.lids(), ""
    for index in range(6):
        table = fabric.run(["ibroute", str(lids[switch_guid(index)])]).stdout
        for (switch, guid), port in changes.items():
            if switch == index:
                table = re.sub(rf"^({lids[guid]:#06x}) \d+", rf"\1 {port:03d}", table, flags=re.M)
        text += table
    (fabric.dir / "tables").write_text(text)
    fabric.stop_subnet_manager()
    fabric.start_subnet_manager("-R", "file", "-U", str(fabric.dir / "tables"))


def test_a_loop_and_a_black_hole(fabric):
    # Port 3 of each spine leads to leaf 1, which sends it back up.
    reroute(fabric, {(4, hca_guid(12)): 3, (5, hca_guid(12)): 3, (2, hca_guid(9)): 1})
    status, answer = path(fabric, "node00001", "node00012")
    assert status == 2 and [way["complete"] for way in answer["paths"]] == [False, True] and answer["paths"][0]["problem"].startswith("a loop")
    status, answer = path(fabric, "node00001", "node00009")
    assert status == 2 and re.fullmatch(r"a black hole: the way to LID \d+ ends at node00008 mlx5_0", answer["paths"][0]["problem"])
    assert {end["name"]: end["answers"] for end in answer["ends"]} == {"node00001 mlx5_0": True, "node00009 mlx5_0": False}


def test_a_route_into_a_pulled_cable_and_a_silent_hop(fabric):
    first = path(fabric, "node00005", "node00012")[1]["paths"][0]["hops"][1]
    fabric.console(f'Error "{switch_id(3)}" 100 25')  # LinearForwardingTable
    status, answer = path(fabric, "node00005", "node00012")
    assert status == 2 and answer["paths"][0]["problem"] == "a silent hop: leaf0003 does not report its table"
    fabric.stop_subnet_manager()
    fabric.console(f'Unlink "{switch_id(1)}"[{first["port"]}]')
    result = run("path", "--interval=0", "node00005", "node00012", fabric=fabric)
    assert result.returncode == 2 and "a black hole: leaf0001 sends LID" in result.stdout and f"out of port {first['port']}" in result.stdout


def test_the_bottleneck_is_marked_and_other_shortest_paths_are_judged():
    with Fabric(fat_tree(rates={(3, 2): "1xEDR"})) as fabric:
        status, answer = path(fabric, "node00005", "node00009")
        assert status == 0 and answer["paths"][0]["shortest_paths"] == 8 and not any(hop["bottleneck"] for hop in answer["paths"][0]["hops"])
        used = {(hop["name"], hop["port"]) for way in answer["paths"] for hop in way["hops"]} | {(hop["peer"], hop["peer_port"]) for way in answer["paths"] for hop in way["hops"]}
        spare = next(port for port in range(5, 9) if ("leaf0001", port) not in used)
        fabric.set_counters(switch_id(1), spare, SymbolErrorCounter=65535)
        fabric.set_counters(switch_id(0), 5, SymbolErrorCounter=65535)
        status, answer = path(fabric, "node00005", "node00009")
        assert status == 1 and [(hop["name"], hop["port"]) for hop in answer["paths"][0]["alternatives"]] == [("leaf0001", spare)]
        result = run("path", "--interval=100ms", "node00009", "node00013", fabric=fabric)
    assert result.returncode == 1 and re.search(r"leaf0003/2 +-> node00013 mlx5_0/1 +1x EDR +load 0% +<- bottleneck: link_degraded", result.stdout)


def test_like_named_adapters_are_paired():
    cabling = Cabling()
    cabling.add_switch(0, "leaf", 8)
    for index, name in enumerate(["a mlx5_0", "a mlx5_1", "b mlx5_1", "b mlx5_0", "c HCA-1", "c HCA-2", "MT4123 ConnectX6 Mellanox Technologies"]):
        cabling.connect(switch_id(0), index + 1, cabling.add_host(index, name), 1)
    with Fabric(cabling.text()) as fabric:
        assert [(way["from"], way["to"]) for way in path(fabric, "a", "B")[1]["paths"]][::2] == [("a mlx5_0", "b mlx5_0"), ("a mlx5_1", "b mlx5_1")]
        for arguments, cause in (["a", "c"], "cannot be paired"), (["a", "a"], "the same"), (["a,b", "c"], "one is needed"), (["a", "d"], "rdma-ndd"), (["a"], "TO is required"):
            result = run("path", "--interval=0", *arguments, fabric=fabric)
            assert result.returncode == 3 and cause in result.stderr
        assert "not a switch" in run("routes", "a", fabric=fabric).stderr
        assert re.search(r"^3 +1 +b mlx5_1$", run("routes", "leaf", fabric=fabric).stdout, re.M)


SMPS_OF_AN_END = 5  # Its round trip, and its partitions: NodeInfo, PortInfo and ibsim's two blocks.


def test_a_path_costs_one_smp_a_hop_and_one_a_switch_and_a_flood_is_refused(fabric):
    wire = Wire(fabric)
    with Daemon(*NO_BACKGROUND, fabric=fabric, env=wire.env) as daemon:
        daemon.scrape()
        before = wire.counts()
        paths = daemon.json("/api/v1/path?from=node00001&to=node00012")["paths"]
        sent = {kind: count - before[kind] for kind, count in wire.counts().items()}
        # Meanwhile a patrol may have asked for the devices' names.
        assert sent["smp"] - sent["names"] == 3 + 3 + 2 * SMPS_OF_AN_END + len({hop["guid"] for way in paths for hop in way["hops"][1:]})
        with ThreadPoolExecutor(32) as clients:
            statuses = set(clients.map(lambda _: daemon.get("/api/v1/routes?switch=leaf0001")[0].status, range(600)))
        assert statuses == {200, 503} and wire.counts()["not_gets"] == 0


def congest(fabric, *ports):
    for switch, port in ports:
        fabric.set_counters(switch_id(switch), port, PortXmitWait=WAIT)


def congestion(daemon):
    daemon.scrape()
    return [finding for finding in daemon.json("/api/v1/findings")["findings"] if finding["check"] == "link_congested"]


@pytest.mark.parametrize("sign", ["it waits", "it is full"])
def test_ports_that_wait_behind_a_narrow_link_are_one_cause(sign):
    with Fabric(fat_tree(rates={(3, 2): "1xEDR"})) as fabric, Daemon(QUIET, fabric=fabric) as daemon:
        daemon.scrape()
        congest(fabric, (1, 5), (2, 5), (4, 7), *[(3, 2)] * (sign == "it waits"))
        if sign == "it is full":
            fabric.set_counters(switch_id(3), 2, "PortCountersExtended", PortXmitData=10**10)
        [root] = congestion(daemon)
        assert brief([root]) == [("link_congested", "info", "leaf0003", 2)]
        assert "3 ports wait behind it; inferred cause: a slow link (1x EDR)" in root["summary"]
        assert {found[2:] for found in findings_of(daemon)} == {("leaf0003", 2)}


def test_two_unrelated_congestions_are_two(fabric):
    with Daemon(QUIET, fabric=fabric) as daemon:
        daemon.scrape()
        # Leaf 1 over spine 0 to a host of leaf 3; and from that very leaf over spine 1 into a full port of leaf 2.
        congest(fabric, (1, 5), (4, 7), (3, 2), (3, 6), (5, 5))
        fabric.set_counters(switch_id(2), 1, "PortCountersExtended", PortXmitData=10**11)
        first, second = congestion(daemon)
        assert brief([first, second]) == [("link_congested", "info", "leaf0002", 1), ("link_congested", "info", "leaf0003", 2)]
        assert first["summary"].endswith("2 ports wait behind it; inferred cause: many senders")
        assert second["summary"].endswith("2 ports wait behind it; inferred cause: a slow host")


def test_a_sending_host_and_discards_belong_to_their_jam(fabric):
    with Daemon(QUIET, "--collector.hca", fabric=fabric) as daemon:
        daemon.scrape()
        congest(fabric, (1, 5), (4, 7), (3, 2))
        fabric.set_counters(hca_id(5), 1, PortXmitWait=WAIT)
        fabric.set_counters(switch_id(4), 7, PortXmitDiscards=3)
        [root] = congestion(daemon)
        assert root["severity"] == "warning" and "3 ports wait behind it (1 with discards)" in root["summary"]
