"""The host collectors on a real kernel: one boot under QEMU runs rig/guest/roce.sh."""

import json
import re

import pytest
from rig.exporter import Samples
from rig.prometheus import assert_parses


def assert_counters_match(samples, statistic):
    links = json.loads(statistic)
    assert len(links) == 4
    for link in links:
        counters = {name: value for name, value in link.items() if name not in ("ifname", "port", "ifindex")}
        assert len(counters) > 10
        for name, value in counters.items():
            metric = "duplicate_requests_packets" if name == "duplicate_request" else f"hw_{name}"
            assert samples.value(f"infiniband_host_{metric}_total", device=link["ifname"], port=1) == value, name


def assert_mtus_match(samples, devinfo):
    devices = re.findall(r"hca_id:\s+(\S+).*?max_mtu:\s+(\d+).*?active_mtu:\s+(\d+)", devinfo, re.S)
    assert samples.by("infiniband_host_max_mtu_bytes", "device") == {name: int(mtu) for name, mtu, _ in devices}
    assert samples.by("infiniband_host_active_mtu_bytes", "device") == {name: int(mtu) for name, _, mtu in devices}


def findings(saved, step):
    return {(found["check"], found["severity"], found["device"], found["netdev"]) for found in json.loads(saved(f"{step}.findings"))["findings"]}


def test_clean_traffic(saved):
    samples = Samples(saved("clean.prom"))
    assert_parses(samples.text)
    assert_counters_match(samples, saved("clean.statistic"))
    assert_mtus_match(samples, saved("clean.devinfo"))
    assert samples.value("infiniband_host_hw_rdma_sends_total", device="rxe0") == 200
    assert samples.value("infiniband_host_port_packets_transmitted_total", device="rxe0") == samples.value("infiniband_host_hw_sent_pkts_total", device="rxe0")
    assert samples.value("infiniband_host_port_info", device="rxe0", link_layer="Ethernet", netdev="v0") == 1
    assert samples.value("infiniband_host_gid_info", device="rxe0", gid="0000:" * 5 + "ffff:c000:0201", type="roce_v2", netdev="v0") == 1
    assert len(samples.series["infiniband_host_gid_info"]) == saved("clean.devinfo").count("GID[")


def test_resources(saved):
    [expected] = json.loads(saved("start.resource"))
    counts = Samples(saved("start.prom")).by("infiniband_host_resources", "type", device="rxe1")
    assert [counts[kind] for kind in ("qp", "cq", "mr")] == [expected[kind] for kind in ("qp", "cq", "mr")]
    assert counts["mr"] > 0


def test_a_host_without_infiniband_says_so_once(saved):
    [complaint] = [line for line in saved("daemon.log").splitlines() if " event=" not in line and " events=" not in line]
    assert "no InfiniBand port" in complaint
    assert Samples(saved("clean.prom")).value("infiniband_up") == 0


def test_packet_loss(saved):
    samples = Samples(saved("loss.prom"))
    assert_counters_match(samples, saved("loss.statistic"))
    assert samples.value("infiniband_host_hw_completer_retry_err_total", device="rxe0") > 0


def test_an_mtu_mismatch(saved):
    samples = Samples(saved("small_mtu.prom"))
    assert_mtus_match(samples, saved("small_mtu.devinfo"))
    assert [samples.value("infiniband_host_active_mtu_bytes", device=name) for name in ("rxe0", "rxe1")] == [1024, 4096]


def test_another_network_namespace(saved):
    assert "hw_counters" not in saved("namespace.ls")
    assert_counters_match(Samples(saved("namespace.prom")), saved("clean.statistic"))


@pytest.mark.parametrize("step, up, active", [("clean", 1, 1), ("member_down", 0, 0), ("silent_partner", 1, 0)])
def test_bond(saved, step, up, active):
    samples, bond = Samples(saved(f"{step}.prom")), {"device": "rxe_bond_0", "bond": "bond0"}
    assert samples.value("infiniband_host_bond_info", mode="802.3ad", hash_policy="layer3+4", **bond) == 1
    assert samples.by("infiniband_host_bond_member_up", "netdev", **bond) == {"a0": 1, "a1": up}
    assert samples.by("infiniband_host_bond_member_active", "netdev", **bond) == {"a0": 1, "a1": active}
    assert samples.value("infiniband_host_bond_rate_bytes_per_second", **bond) == (1 + active) * 10e9 / 8
    assert samples.value("infiniband_host_bond_member_link_failures_total", netdev="a1") == (step != "clean")
    assert samples.value("infiniband_host_bond_member_lacp_state", netdev="a0", side="partner") & 48 == 48


def test_dcb(saved):
    samples = Samples(saved("clean.prom"))
    for link in ({"device": "rxe_dcb", "netdev": name} for name in ("nic0", "nic1")):
        assert samples.by("infiniband_roce_pfc_enabled", "priority", **link) == {str(n): n in (3, 4) for n in range(8)}
        assert samples.by("infiniband_roce_dscp_priority", "dscp", **link) == {"26": 3, "48": 6}
        assert samples.value("infiniband_roce_trust_info", mode="dscp", **link) == 1
        assert samples.value("infiniband_roce_priority", source="dscp", **link) == 3
        assert samples.value("infiniband_roce_ets_traffic_class", priority=3, **link) == 1
        assert samples.by("infiniband_roce_ets_bandwidth_ratio", "traffic_class", algorithm="ets", **link) == {"0": 0.3, "1": 0.7}
    assert samples.value("infiniband_roce_default_tos", device="rxe_dcb") == 106
    assert samples.value("infiniband_roce_default_mode_info", device="rxe_dcb", mode="roce_v2") == 1
    assert not samples.select("infiniband_roce_pfc_enabled", device="rxe0")  # veth has no DCB.


def test_ethtool(saved):
    samples, told = Samples(saved("clean.prom")), {name: int(value) for name, value in re.findall(r"(\w+): (\d+)", saved("clean.ethtool"))}
    pauses = {(way, str(n)): told[f"{way}_prio{n}_pause"] for way in ("rx", "tx") for n in (3, 4)}
    assert samples.by("infiniband_roce_pause_frames_total", "direction", "priority", netdev="nic0") == pauses
    assert samples.value("infiniband_roce_pause_seconds_total", netdev="nic0", priority=3, direction="rx") == 2.5
    assert samples.value("infiniband_roce_bytes_total", netdev="nic0", priority=5, direction="rx") == told["rx_prio5_bytes"]
    assert samples.value("infiniband_roce_phy_crc_errors_total", netdev="nic0") == told["rx_crc_errors_phy"]

    changed = Samples(saved("pfc_off.prom"))  # Its string table has shrunk.
    assert set(changed.by("infiniband_roce_pause_frames_total", "priority", netdev="nic1")) == {"4"}
    assert changed.value("infiniband_roce_ecn_marked_packets_total", netdev="nic1", priority=7) == 27


MEMBER = ("bond_degraded", "warning", "rxe_bond_0", "a1")


@pytest.mark.parametrize(
    "step, expected",
    [
        ("clean", set()),
        ("small_mtu", {("roce_mtu", "info", "rxe0", "v0")}),
        ("pfc_off", {("roce_pfc_off", "warning", "rxe_dcb", "nic1")}),
        ("member_down", {MEMBER}),
        ("silent_partner", {MEMBER}),
    ],
)
def test_findings(saved, step, expected):
    assert findings(saved, step) == expected


def test_findings_of_loss_and_pauses(saved):
    receiver = ("roce_retransmitting", "warning", "rxe1", "v1")  # Whether it, too, passes the threshold is chance.
    expected = {MEMBER, ("roce_retransmitting", "warning", "rxe0", "v0"), ("roce_pause_storm", "warning", "rxe_dcb", "nic0")}
    assert findings(saved, "loss") - {receiver} == expected


def test_slight_loss_and_received_pauses_drain_nothing(saved):
    found = findings(saved, "slight_loss")
    assert {finding for finding in found if finding[1] != "info"} == {MEMBER}
    assert ("roce_pause_storm", "info", "rxe_dcb", "nic0") in found


def test_global_pause(saved):
    assert ("roce_pfc_off", "info", "rxe_dcb", "nic1") in findings(saved, "global_pause")
    assert findings(saved, "pausing") - findings(saved, "global_pause") == {("roce_pause_storm", "warning", "rxe_dcb", "nic1")}
    samples = Samples(saved("pausing.prom"))
    assert samples.value("infiniband_roce_pause_frames_total", netdev="nic1", priority="global", direction="rx") == 30
    assert samples.value("infiniband_roce_pause_seconds_total", netdev="nic1", priority="global", direction="tx") == 900


def test_a_flapping_link_and_a_deleted_device(saved):
    new = findings(saved, "flapped") - findings(saved, "loss")
    assert {("link_flapping", "warning", "rxe0", "v0"), ("adapter_missing", "critical", "rxe_dcb", "")} <= new
    assert not [finding for finding in new if finding[2] == "rxe_bond_0"]


def test_a_port_that_was_down_before_the_start(saved):
    def of_the_rail(step):
        return {finding[:2] for finding in findings(saved, step) if finding[2] == "rxe_rail"}

    assert of_the_rail("rail_forgotten") == set()
    assert of_the_rail("rail_remembered") == {("port_down", "critical")}
