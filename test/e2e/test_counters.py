"""Values, against the simulator's console and against perfquery and ibnetdiscover."""

import csv
import re

import pytest
from rig.exporter import Daemon, run_once
from rig.findings import NO_BACKGROUND, QUIET, findings_of
from rig.prometheus import assert_parses
from rig.simulator import Fabric, Wire
from rig.topologies import Cabling, fat_tree, hca_guid, hca_id, read_topology, switch_guid, switch_id

EVERYTHING = ["--collector.hca", "--collector.switch.rcv-err-details", "--collector.hca.rcv-err-details"]

# Attribute: {perfquery's name: (value, metric)}
PLANTED = {
    "PortCounters": {
        "SymbolErrorCounter": (60001, "symbol_error"),
        "LinkErrorRecoveryCounter": (202, "link_error_recovery"),
        "LinkDownedCounter": (203, "link_downed"),
        "PortRcvErrors": (60004, "receive_errors"),
        "PortRcvRemotePhysicalErrors": (60005, "receive_remote_physical_errors"),
        "PortRcvSwitchRelayErrors": (60006, "receive_switch_relay_errors"),
        "PortXmitDiscards": (60007, "transmit_discards"),
        "PortXmitConstraintErrors": (208, "transmit_constraint_errors"),
        "PortRcvConstraintErrors": (209, "receive_constraint_errors"),
        "LocalLinkIntegrityErrors": (10, "local_link_integrity_errors"),
        "ExcessiveBufferOverrunErrors": (11, "excessive_buffer_overrun_errors"),
        "VL15Dropped": (60012, "vl15_dropped"),
        "PortXmitWait": (4000000013, "transmit_wait"),
    },
    "PortCountersExtended": {
        "PortUnicastXmitPkts": (2**60 + 1, "unicast_transmit_packets"),
        "PortUnicastRcvPkts": (2**60 + 2, "unicast_receive_packets"),
        "PortMultiCastXmitPkts": (2**60 + 3, "multicast_transmit_packets"),
    },
    "PortRcvErrorDetails": {
        "PortLocalPhysicalErrors": (21, "local_physical_errors"),
        "PortMalformedPacketErrors": (22, "malformed_packet_errors"),
        "PortBufferOverrunErrors": (23, "buffer_overrun_errors"),
        "PortDLIDMappingErrors": (24, "dli_mapping_errors"),
        "PortVLMappingErrors": (25, "vl_mapping_errors"),
        "PortLoopingErrors": (26, "looping_errors"),
    },
    "PortXmitDiscardDetails": {
        "PortInactiveDiscards": (31, "inactive_discards"),
        "PortNeighborMTUDiscards": (32, "neighbor_mtu_discards"),
        "PortSwLifetimeLimitDiscards": (33, "sw_lifetime_limit_discards"),
        "PortSwHOQLifetimeLimitDiscards": (34, "sw_hoq_lifetime_limit_discards"),
    },
}
GBITS = {"SDR": (2, 2.5), "DDR": (4, 5), "QDR": (8, 10), "FDR10": (10, 10.3125), "FDR": (13.64, 14.0625), "EDR": (25, 25.78125), "HDR": (50, 53.125)}
LINK_ROW = re.compile(r"^(SW|CA) +(\d+) +(\d+) (\S+) +(\d+)x +(\S+) - (\w+) +(\d+) +(\d+) (\S+) \( '(.*)' - '(.*)' \)$", re.M)


def perfquery(fabric, guid, port, *flags, **options):
    output = fabric.run(["perfquery", *flags, "-G", guid, str(port)], **options).stdout
    return {name: int(value) for name, value in re.findall(r"^(\w+):\.+(\d+)$", output, re.M)}


@pytest.mark.parametrize("kind, node, guid, port", [("switch", switch_id(2), switch_guid(2), 3), ("hca", hca_id(5), hca_guid(5), 1)])
def test_counters_set_at_the_console(fabric, kind, node, guid, port):
    for attribute, fields in PLANTED.items():
        fabric.set_counters(node, port, attribute, **{name: value for name, (value, _) in fields.items()})
    samples = run_once(*EVERYTHING, f"--collector.{kind}.xmit-discard-details", fabric=fabric)
    for fields in PLANTED.values():
        for value, metric in fields.values():
            assert samples.value(f"infiniband_{kind}_port_{metric}_total", guid=guid, port=port) == value, metric
    seen = perfquery(fabric, guid, port)
    assert all(seen[name] == value for name, (value, _) in PLANTED["PortCounters"].items())
    symbol_errors = samples.by(f"infiniband_{kind}_port_symbol_error_total", "guid", "port")
    assert sorted(symbol_errors.values()) == [0] * (47 if kind == "switch" else 15) + [60001]
    assert "infiniband_switch_port_qp1_dropped_total" not in samples.series  # ibsim does not claim to have it.
    assert_parses(samples.text)


def test_transmit_wait_by_virtual_lane(fabric):
    fabric.set_counters(switch_id(1), 2, "PortVLXmitWaitCounters", PortVLXmitWaitCounters0=5, PortVLXmitWaitCounters3=77)
    samples = run_once("--collector.switch.vl-xmit-wait", fabric=fabric)
    lanes = samples.by("infiniband_switch_port_vl_transmit_wait_total", "vl", guid=switch_guid(1), port=2)
    seen = perfquery(fabric, switch_guid(1), 2, "--vlxmitcounters")
    assert lanes == {str(lane): seen[f"PortVLXmitWait{lane}"] for lane in range(8)}
    assert lanes["3"] == 77


def test_bytes_are_four_times_the_words_at_every_width():
    rates = {(1, 1): "1xEDR", (1, 2): "2xHDR", (1, 3): "8xQDR", (1, 4): "12xDDR"}
    with Fabric(fat_tree(rates=rates)) as fabric:
        for port in range(1, 5):
            words = {"PortXmitData": 2**61 + port, "PortRcvData": 2**40 + port, "PortXmitPkts": 2**41, "PortRcvPkts": 2**42}
            fabric.set_counters(switch_id(1), port, "PortCountersExtended", **words)
        samples = run_once("--no-collector.hca", fabric=fabric)  # Then no MAD of ours crosses these host links.
        for port, gbits in enumerate((25, 100, 64, 48), start=1):
            seen, place = perfquery(fabric, switch_guid(1), port, "-x"), {"guid": switch_guid(1), "port": port}
            assert seen["PortXmitData"] >= 2**61
            assert samples.value("infiniband_switch_port_transmit_data_bytes_total", **place) == 4 * seen["PortXmitData"]
            assert samples.value("infiniband_switch_port_receive_data_bytes_total", **place) == 4 * seen["PortRcvData"]
            assert samples.value("infiniband_switch_port_transmit_packets_total", **place) == seen["PortXmitPkts"]
            assert samples.value("infiniband_switch_port_receive_packets_total", **place) == seen["PortRcvPkts"]
            assert samples.value("infiniband_switch_port_rate_bytes_per_second", **place) == gbits * 1e9 / 8


def test_new_switches_cost_one_mad_a_port_and_one_for_their_sums(fabric):
    wire = Wire(fabric, modern=True)
    with Daemon(*NO_BACKGROUND, fabric=fabric, env=wire.env) as daemon:
        daemon.scrape()
        before = wire.counts()["perf"]
        samples = daemon.scrape()
        assert wire.counts()["perf"] - before == 48 + 6
    assert samples.value("infiniband_switch_port_symbol_error_total", guid=switch_guid(1), port=2) == 2**33 + 2000
    assert samples.value("infiniband_switch_port_qp1_dropped_total", guid=switch_guid(1), port=2) == 2**33 + 2013


@pytest.mark.parametrize("backend", ["native", "tools"])
def test_what_only_the_narrow_counters_count_is_served_and_judged(fabric, backend):
    env = Wire(fabric, wide_zero=True).env
    with Daemon(QUIET, "--collector.hca", f"--fabric.backend={backend}", fabric=fabric, env=env) as daemon:
        assert findings_of(daemon) == []
        fabric.set_counters(hca_id(5), 1, SymbolErrorCounter=20_000)
        fabric.set_counters(switch_id(2), 6, SymbolErrorCounter=20_000)
        fabric.set_counters(switch_id(3), 2, LinkDownedCounter=55)
        for _ in range(3):
            samples = daemon.scrape()
            assert samples.value("infiniband_hca_port_symbol_error_total", guid=hca_guid(5)) == 20_000
            assert samples.value("infiniband_switch_port_symbol_error_total", guid=switch_guid(2), port=6) == 20_000
            assert samples.value("infiniband_switch_port_link_downed_total", guid=switch_guid(3), port=2) == 55
        assert sorted(findings_of(daemon)) == [("link_errors", "warning", "leaf0001", 2), ("link_errors", "warning", "leaf0002", 6), ("link_flapping", "warning", "leaf0003", 2)]


def test_every_inherited_metric(fabric, shared_data):
    env = Wire(fabric, modern=True).env
    samples = run_once(*EVERYTHING, fabric=fabric, env=env)
    seen = {**perfquery(fabric, switch_guid(2), 3, "-x", env=env), **perfquery(fabric, switch_guid(2), 3, "-E")}
    with open(shared_data / "compatible-metrics.tsv") as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["counter"] != "(ibswinfo)"]
    assert len(rows) > 70
    for row in rows:
        assert samples.types[row["name"]] == row["type"]
        assert {",".join(sorted(labels)) for labels in samples.labels(row["name"])} == {row["labels"]}
        if row["counter"] in ("PortXmitData", "PortRcvData", "PortXmitPkts", "PortRcvPkts"):
            continue  # Querying the HCAs moves them.
        if row["counter"] and row["name"].startswith("infiniband_switch_"):
            assert samples.value(row["name"], guid=switch_guid(2), port=3) == seen[row["counter"]]


def assert_matches_ibnetdiscover(fabric):
    samples = run_once("--collector.hca", fabric=fabric)
    rows = LINK_ROW.findall(fabric.run(["ibnetdiscover", "-o", "8", "--ports"]).stdout)
    for kind, code in ("switch", "SW"), ("hca", "CA"):
        links = {(row[3], row[2]): row for row in rows if row[0] == code}
        assert links
        keys = ("guid", "port", "uplink_type", "uplink_lid", "uplink_port", "uplink_guid", kind, "uplink")
        expected = {(*place, *row[6:10], row[10].strip(), row[11].strip()) for place, row in links.items()}
        assert set(samples.by(f"infiniband_{kind}_uplink_info", *keys)) == expected
        assert set(samples.by(f"infiniband_{kind}_info", "guid", "lid")) == {(row[3], row[1]) for row in links.values()}
        for column, name in enumerate(("rate", "raw_rate")):
            wanted = {place: int(row[4]) * GBITS[row[5]][column] * 1e9 / 8 for place, row in links.items()}
            if kind == "switch":
                assert samples.by(f"infiniband_switch_port_{name}_bytes_per_second", "guid", "port") == pytest.approx(wanted)
            else:
                assert samples.by(f"infiniband_hca_{name}_bytes_per_second", "guid") == pytest.approx({guid: rate for (guid, _), rate in wanted.items()})
        for counter in "symbol_error", "transmit_data_bytes":
            assert samples.by(f"infiniband_{kind}_port_{counter}_total", "guid", "port").keys() == links.keys()
    assert set(samples.by("infiniband_exporter_collect_errors", "collector").values()) == {0}
    return samples


@pytest.mark.parametrize("name", ["mixed-speeds.topo", "qdr-fdr10.topo"])
def test_public_topology(shared_data, name):
    with Fabric(read_topology(shared_data / "topologies" / name)) as fabric:
        assert_matches_ibnetdiscover(fabric)


def test_selene(selene):
    assert len(assert_matches_ibnetdiscover(selene).series["infiniband_switch_uplink_info"]) == 21363


def test_spare_ports_and_a_dual_port_hca(tmp_path):
    cabling = Cabling()
    switch, us, dual = cabling.add_switch(0, "leaf", 6), cabling.add_host(0, "us"), cabling.add_host(1, "dual", ports=2)
    cabling.connect(switch, 1, us, 1)
    cabling.connect(switch, 2, dual, 1, "4xFDR")
    cabling.connect(switch, 3, dual, 2, "4xFDR10")
    (tmp_path / "map").write_text(f'{hca_guid(1, port=0)} "storage"\n')
    with Fabric(cabling.text()) as fabric:
        samples = assert_matches_ibnetdiscover(fabric)
        named = run_once("--collector.hca", f"--ibnetdiscover.node-name-map={tmp_path}/map", fabric=fabric)
    assert samples.by("infiniband_switch_port_state", "port") == {"1": 1, "2": 1, "3": 1, "4": 0, "5": 0, "6": 0}
    assert set(named.by("infiniband_hca_info", "guid", hca="storage")) == {hca_guid(1, 1), hca_guid(1, 2)}
