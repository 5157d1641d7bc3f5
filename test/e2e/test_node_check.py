"""`check --no-collector.switch` misses no broken node, and drains no healthy one."""

import os
import shutil
import subprocess

import pytest
from rig.exporter import Daemon, run, run_once
from rig.findings import brief, check, events_of, findings_of
from rig.node import DOWN, ETHERNET_CLASS, NEVER_UP, UNUSED, Node, address_of, busy_port, pcie

HOST_ONLY = "--no-collector.switch"
HDR = {"rate": "200 Gb/sec (4X HDR)"}
GUEST = {"device": "0x101e"}
ONE_LANE = {"rate": "100 Gb/sec (1X NDR)"}


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path / "sys")


@pytest.fixture
def state(tmp_path):
    return f"--state.directory={tmp_path}/state"


def verdict(node, *flags):
    return check(HOST_ONLY, "--interval=0", node.flag, *flags)


def line(node, *flags):
    return run("check", HOST_ONLY, "--interval=0", "--format=line", node.flag, *flags).stdout


def roles(node, *flags):
    return {labels["device"]: labels["role"] for labels in run_once(HOST_ONLY, node.flag, *flags).labels("infiniband_host_port_role_info")}


def down(number):
    return ("port_down", "critical", f"mlx5_{number}", 1)


def missing(name):
    return ("adapter_missing", "critical", name, None)


def test_a_healthy_node_prints_one_line(node):
    node.rails()
    assert line(node) == "OK: 8 of 8 ports\n"
    assert run("check", HOST_ONLY, "--interval=0", node.flag).stdout == (
        "OK: 0 critical, 0 warnings, 0 info; checked 8 local adapters; not checked: switch_counters, partitions, bit_errors, optics, switch_hardware, routes, history\n"
    )
    assert "Skipped, as it takes two readings (link_flapping" in run("check", HOST_ONLY, "--interval=0", "--verbose", node.flag).stdout
    assert set(roles(node).values()) == {"data"}


@pytest.mark.parametrize("sign", [{"lid": "0x2a"}, {"counters/link_downed": 1}, {"counters/port_rcv_data": 72}])
def test_a_rail_that_was_down_before_the_start(node, sign):
    node.rails(changes={5: NEVER_UP | sign})
    assert verdict(node) == (2, [down(5)])


def test_all_rails_down(node):
    node.rails(changes=dict.fromkeys(range(8), DOWN))
    assert verdict(node) == (2, [down(number) for number in range(8)])
    assert line(node).startswith("CRITICAL: 0 of 8 ports; mlx5_0 is down (Polling); ") and line(node).endswith("; and 2 more\n")


def test_a_spare_is_no_fault_until_the_state_knows_better(node, state):
    node.rails()
    assert verdict(node, state) == (0, [])
    node.set("mlx5_7", NEVER_UP)
    assert verdict(node) == (0, []) and roles(node)["mlx5_7"] == "spare"
    assert verdict(node, state) == (2, [down(7)]) and roles(node, state)["mlx5_7"] == "data"
    assert verdict(node, state, "--fabric.forget-after=1ms") == (0, [])


@pytest.mark.parametrize("rails, function", [(8, {}), (1, {}), (8, GUEST)])
def test_a_node_with_nothing_but_spares_is_not_fine(node, rails, function):
    for number in range(rails):
        node.infiniband(number, NEVER_UP, node.function(address_of(number), function))
    for number in 8, 9:
        node.roce(number, UNUSED, node.function(address_of(number), ETHERNET_CLASS | function), board="LOM")
    assert verdict(node) == (3, [])
    assert line(node) == "UNKNOWN: no port for data has a link, or shows that it ever had one\n"


@pytest.mark.parametrize(
    "change, status, found",
    [
        ({"state": "3: ARMED"}, 2, ("port_initializing", "critical")),
        ({"state": "5: ACTIVE_DEFER"}, 2, ("port_down", "critical")),
        (ONE_LANE, 1, ("link_degraded", "warning")),
        (HDR, 1, ("link_degraded", "warning")),
        ({"counters/link_downed": 255}, 1, ("counter_saturated", "warning")),
        ({"counters/port_xmit_discards": 65535}, 1, ("counter_saturated", "warning")),
        ({"counters/port_xmit_wait": 2**32 - 1}, 0, ("counter_saturated", "info")),
    ],
)
def test_what_one_reading_shows(node, change, status, found):
    node.rails(changes={1: change})
    assert verdict(node) == (status, [(*found, "mlx5_1", 1)])


def test_rates_are_compared_only_with_their_like(node):
    node.rails(4)
    node.infiniband(4, HDR, board="STORAGE")
    assert verdict(node) == (0, [])
    node.infiniband(5, ONE_LANE, board="STORAGE")
    assert verdict(node) == (1, [("link_degraded", "warning", "mlx5_5", 1)])


@pytest.mark.parametrize("rates, slow", [([400, 10], [1]), ([400, 200], []), ([400] * 3 + [200] * 5, [3, 4, 5, 6, 7])])
def test_slow_rails_without_a_fast_majority(node, rates, slow):
    node.rails(len(rates), {number: {"rate": f"{rate} Gb/sec (4X)"} for number, rate in enumerate(rates)})
    assert verdict(node)[1] == [("link_degraded", "warning", f"mlx5_{number}", 1) for number in slow]


def test_second_ports_may_lead_to_a_slower_network(node):
    node.rails(2)
    for card in 0, 1:
        node.infiniband(card + 2, HDR, node.function(address_of(card)[:-1] + "1"))
    assert verdict(node) == (0, [])


def test_a_lone_port_is_compared_with_its_past(node, state):
    node.rails(1)
    assert verdict(node, state) == (0, [])
    node.set("mlx5_0", HDR)
    assert line(node, state) == line(node, state) == "WARNING: mlx5_0 runs at 200G, not 400G\n"
    assert verdict(node, state, "--fabric.forget-after=1ms") == (0, [])


@pytest.mark.parametrize(
    "kind, file, value, found",
    [
        ("infiniband", "counters/port_xmit_discards", 5000, "link_congested"),
        ("infiniband", "counters/link_downed", 3, "link_flapping"),
        ("infiniband", "counters/link_downed", 2, None),
        ("roce", "counters/link_downed", 11, "link_flapping"),
        ("roce", "device/net/eth0/carrier_down_count", 12, "link_flapping"),
        ("roce", "device/net/eth0/statistics/rx_crc_errors", 50, "link_errors"),
        ("roce", "counters/port_xmit_discards", 5000, "link_congested"),
        ("roce", "counters/port_xmit_discards", 50, None),
    ],
)
def test_what_two_readings_show(node, state, kind, file, value, found):
    getattr(node, kind)(0)
    path = node.root / "class/infiniband/mlx5_0" / (file if file.startswith("device") else f"ports/1/{file}")
    path.parent.mkdir(exist_ok=True)
    path.write_text("0\n")
    assert verdict(node, state) == (0, [])
    path.write_text(f"{value}\n")
    assert verdict(node, state) == ((1, [(found, "warning", "mlx5_0", 1)]) if found else (0, []))


def test_a_bounce_that_two_counters_see_is_one(node):
    node.roce(0)
    with Daemon(HOST_ONLY, node.flag) as daemon:
        daemon.scrape()
        node.set("mlx5_0", {"counters/link_downed": 2, "../../device/net/eth0/carrier_down_count": 3})
        assert findings_of(daemon) == []
        assert sum(int(event["summary"].partition("went down ")[2][0]) for event in events_of(daemon) if event["type"] == "link_bounced") == 2


def test_a_reboot_is_no_flapping(node, state):
    node.roce(0)
    assert verdict(node, state) == (0, [])
    node.set("mlx5_0", UNUSED | {"../../device/net/eth0/carrier_down_count": 5})
    assert verdict(node, state) == (0, [])


def test_the_members_of_a_bond_are_links_of_their_own(node, state):
    node.roce(0, {f"gid_attrs/ndevs/{index}": "bond0" for index in (0, 1)})
    function = node.function("0000:10:00.1", ETHERNET_CLASS)
    node.netdev("eth1", function)
    node.netdev("bond0", node.root / "devices/virtual", {"bonding/mode": "balance-xor 2", "bonding/slaves": "eth0 eth1"})

    def member(name, speed, downs):
        files = {"speed": speed, "carrier_down_count": downs, "bonding_slave/mii_status": "up", "bonding_slave/state": "active"}
        node.set("mlx5_0", {f"{node.root}/class/net/{name}/{file}": text for file, text in files.items()})

    member("eth0", 200000, 1)
    member("eth1", 200000, 1)
    assert line(node, state, "--findings.expect-rate=400") == "OK: 1 of 1 port\n"
    member("eth1", 100000, 9)
    flapping, slow = line(node, state).split("; ")
    assert flapping.startswith("WARNING: mlx5_0 (eth1) went down 8 times") and slow == "mlx5_0 (eth1) runs at 100G, not 200G\n"


@pytest.mark.parametrize("driver, found", [(None, True), ("mlx5_core", True), ("vfio-pci", False), ("pci-stub", False)])
def test_a_function_that_never_joined(node, driver, found):
    node.rails(7)
    node.function("0000:69:00.0", driver=driver)
    assert verdict(node) == ((2, [missing("0000:69:00.0")]) if found else (0, []))
    assert verdict(node, "--collector.host.device-exclude=0000:69") == (0, [])


def test_an_ethernet_function_is_missed_only_beside_its_like(node):
    node.function("0000:69:00.0", ETHERNET_CLASS, driver=None)
    node.function("0000:6a:00.0", ETHERNET_CLASS | {"device": "0x1015"}, driver=None)
    node.function("0000:6b:00.0", ETHERNET_CLASS)
    node.infiniband(0)
    assert verdict(node) == (0, [])
    node.roce(1)
    assert verdict(node) == (2, [missing("0000:69:00.0")])


def test_an_adapter_that_leaves_under_the_daemon(node):
    node.rails(changes={3: {"counters/symbol_error": 65535}})
    stuck = ("counter_saturated", "warning", "mlx5_3", 1)
    with Daemon(HOST_ONLY, node.flag) as daemon:
        assert findings_of(daemon) == [stuck]
        function = node.remove("mlx5_3")
        assert findings_of(daemon) == [missing("mlx5_3"), stuck]
        node.infiniband(3, function=function)
        assert findings_of(daemon) == []
        assert [event["type"] for event in events_of(daemon, "match=mlx5_3") if not event["check"]] == ["device_vanished", "device_returned"]


def test_an_adapter_that_fell_off_the_bus_shifts_the_names(node, state):
    node.rails(4)
    assert verdict(node, state) == (0, [])
    node.reboot()
    for number, place in enumerate([0, 2, 3]):
        node.infiniband(number, function=node.function(address_of(place)))
    assert verdict(node) == (0, [])
    assert line(node, state) == line(node, state) == "CRITICAL: 3 of 4 ports; 0000:11:00.0 is gone\n"
    node.reboot()
    node.rails(4)
    assert verdict(node, state) == (0, [])


@pytest.mark.parametrize("way", ["renamed", "to a guest", "to a pod", "excluded", "bonded", "unused"])
def test_an_adapter_that_leaves_on_purpose(node, state, way):
    node.infiniband(0)
    node.roce(1, UNUSED if way == "unused" else {})
    node.roce(2, function=node.function("0000:11:00.1", ETHERNET_CLASS))
    assert verdict(node, state) == (0, [])
    function = node.remove("mlx5_1")
    if way == "renamed":
        node.roce(7, function=function)
    elif way == "to a guest":
        (function / "driver").unlink()
        node.link(function / "driver", node.root / "bus/pci/drivers/vfio-pci")
    elif way == "to a pod":  # sysfs hides it from other namespaces, and still counts its directory.
        (function / "infiniband/.mlx5_1").mkdir(parents=True)
        if (function / "infiniband").stat().st_nlink != 3:
            pytest.skip("this file system does not count subdirectories")
    elif way == "bonded":
        node.set("mlx5_2", {"../../device/net/eth2/bonding/mode": "802.3ad 4"})
    assert verdict(node, state, *["--collector.host.device-exclude=_1"] * (way == "excluded")) == (0, [])


@pytest.mark.parametrize("lack", ["verbs", "ports", "the verbs module"])
def test_an_adapter_that_applications_cannot_use(node, lack):
    if lack != "the verbs module":
        node.rails(7)
    node.infiniband(7, verbs=lack == "ports")
    if lack == "ports":
        shutil.rmtree(node.root / "class/infiniband/mlx5_7/ports")
    assert verdict(node) == (2, [("adapter_unusable", "critical", "mlx5_7", None)])


def test_the_second_device_of_a_connectx_8_needs_no_verbs(node):
    node.rails(1)
    node.adapter("smi0", node.root / "devices/pci0000:00" / address_of(0), [{"link_layer": "InfiniBand", "state": "2: INIT"}], verbs=False)
    assert verdict(node) == (0, []) and roles(node) == {"mlx5_0": "data", "smi0": "management"}


def test_a_management_port_is_judged_once_it_carries_rdma(node):
    node.rails()
    node.roce(8, UNUSED, board="LOM", address=False)
    assert verdict(node) == (0, []) and roles(node)["mlx5_8"] == "management"
    with Daemon(HOST_ONLY, node.flag) as daemon:
        daemon.scrape()
        node.set("mlx5_8", DOWN)
        assert findings_of(daemon) == []
        node.set("mlx5_8", busy_port())
        assert findings_of(daemon) == [("roce_no_v2_gid", "warning", "mlx5_8", 1)]


def test_the_rails_of_a_roce_node_that_has_just_booted(node):
    for number, port in enumerate([{}, {}, DOWN, NEVER_UP]):
        node.roce(number, UNUSED | port, address=number in (0, 2))
    node.roce(4, UNUSED | {"rate": "25 Gb/sec (1X EDR)"}, board="LOM")
    node.roce(5, HDR, board="STORAGE")
    assert list(roles(node).values()) == ["data", "data", "data", "spare", "management", "data"]
    assert verdict(node) == (2, [down(2), ("roce_no_v2_gid", "warning", "mlx5_1", 1)])


@pytest.mark.parametrize("rails", [1, 4])
def test_rails_that_did_not_get_their_addresses(node, state, rails):
    def boot(address):
        node.reboot()
        for number in range(rails):
            node.roce(number, UNUSED, address=address)
        node.roce(8, UNUSED | {"rate": "25 Gb/sec (1X EDR)"}, board="LOM")
        return verdict(node, state)

    assert rails > 1 or boot(address=True) == (0, [])
    assert boot(address=False) == (1, [("roce_no_v2_gid", "warning", f"mlx5_{number}", 1) for number in range(rails)])


def test_a_guests_roce_rail_that_loses_its_address(node, state):
    node.roce(0, function=node.function(address_of(0), ETHERNET_CLASS | GUEST))
    assert verdict(node, state) == (0, [])
    node.set("mlx5_0", DOWN | {"gids/1": "0000" + ":0000" * 7})
    assert verdict(node, state) == verdict(node, state) == (2, [down(0)])


def test_an_adapter_is_known_by_its_guid_when_the_buses_shift(node, state):
    def boot(cards):
        node.reboot()
        for number, card in enumerate(cards):
            node.infiniband(number, {"../../node_guid": f"0002:c903:0bad:000{card}"})
        return line(node, state)

    assert boot([1, 2, 3]) == "OK: 3 of 3 ports\n"
    assert boot([1, 3]) == "CRITICAL: 2 of 3 ports; 0000:11:00.0 is gone\n"


def test_virtual_functions_come_and_go(node):
    parent = node.function(address_of(0), ETHERNET_CLASS | {"sriov_numvfs": 3})
    node.roce(0, UNUSED, parent, address=False)
    for number in 1, 2, 3:
        function = node.function(f"0000:10:00.{number}", ETHERNET_CLASS | pcie(lanes=0))
        node.link(function / "physfn", parent)
        node.roce(number, UNUSED if number == 1 else {}, function, address=number > 1)
    assert list(roles(node).values()) == ["data", "virtual", "virtual", "virtual"]
    with Daemon(HOST_ONLY, node.flag) as daemon:
        assert findings_of(daemon) == []
        node.set("mlx5_2", DOWN | {"counters/link_downed": 9})
        node.remove("mlx5_3")
        assert findings_of(daemon) == [] and len(events_of(daemon)) == 1
        node.set("mlx5_0", DOWN)
        assert findings_of(daemon) == [down(0)]


def test_in_a_guest_the_rails_are_virtual_functions(node):
    for number, port in enumerate([{}, DOWN, DOWN | {"gids/0": "fe80" + ":0000" * 7}]):
        node.infiniband(number, port, node.function(address_of(number), GUEST | pcie(lanes=1)))
    node.roce(3, UNUSED, board="LOM")
    assert list(roles(node).values()) == ["virtual"] * 3 + ["management"]
    assert verdict(node) == (2, [down(1)])


FULL, GEN4, NARROW = pcie(), pcie(16), pcie(lanes=8)


@pytest.mark.parametrize(
    "path, port, severity, words",
    [
        ([FULL, FULL, FULL, FULL], {}, None, ""),
        ([GEN4, pcie(16, top_speed=32)], HDR, None, ""),
        ([pcie(8, 1, most_lanes=1), FULL], {}, None, ""),  # A hypervisor's port.
        ([FULL, pcie(16, top_speed=32)], {}, "warning", "its PCIe link runs at 16 of 32 GT/s"),
        ([NARROW, NARROW, FULL, FULL], {}, "warning", "the PCIe link above 0000:01:00.0 runs at 8 of 16 lanes"),
        ([NARROW, NARROW], HDR, "info", "runs at 8 of 16 lanes, which is enough for its ports"),
        ([GEN4, pcie(16, top_speed=32), FULL, FULL], {}, "info", "above 0000:01:00.0 can carry 252G of the 400G"),
    ],
)
def test_pcie_from_the_root_down(node, path, port, severity, words):
    addresses = [f"0000:{bus:02x}:00.0" for bus in range(len(path))]
    for depth, link in enumerate(path[:-1], 1):
        node.bridge("/".join(addresses[:depth]), link)
    node.infiniband(0, port, node.function("/".join(addresses), path[-1]))
    assert verdict(node) == (int(severity == "warning"), [("pcie_degraded", severity, "mlx5_0", None)] if severity else [])
    assert words in run("check", HOST_ONLY, "--interval=0", node.flag).stdout


def test_one_rail_in_a_worse_slot_than_the_others(node):
    node.rails(3)
    node.bridge("0000:00:02.0", GEN4)
    node.infiniband(3, function=node.function("0000:00:02.0/0000:01:00.0", pcie(16, top_speed=32)))
    assert verdict(node) == (1, [("pcie_degraded", "warning", "mlx5_3", None)])


def test_switchdev(node):
    node.switchdev(255)
    node.set("mlx5_0", {"../2/state": "1: DOWN"})
    samples = run_once(HOST_ONLY, node.flag)
    assert {labels["netdev"] for labels in samples.labels("infiniband_host_port_info")} == {"pf0", ""}
    assert samples.by("infiniband_host_port_role_info", "port", role="data") == {"1": 1}
    assert verdict(node) == (0, [])


def nvswitch_managers(node, names, readable=True):
    for number, name in enumerate(names):
        function = node.function(f"0000:05:00.{number}", {"vpd": "\0V0 SMDL=SW_MNG" if number == 1 else "\0V0"} if readable else {})
        port = {"link_layer": "InfiniBand", "state": "4: ACTIVE", "rate": "100 Gb/sec (2X HDR)", "counters/symbol_error": 65535}
        node.adapter(name, function, [port])


@pytest.mark.parametrize("as_root", [True, False])
def test_nvswitch_managers_are_left_alone(node, as_root):
    nvswitch_managers(node, [f"mlx5_{number}" for number in range(4)], as_root)
    for number in 4, 5:
        node.infiniband(number, {"rate": "100 Gb/sec (2X HDR)"}, node.function(f"0000:20:00.{number - 4}", {"vpd": "V0"} if as_root else {}))
    assert list(roles(node).values()) == ["management"] * 4 + ["data"] * 2
    assert set(run_once(HOST_ONLY, node.flag).by("infiniband_host_symbol_error_total", "device")) == {"mlx5_4", "mlx5_5"}
    assert line(node) == "OK: 2 of 2 ports\n"


@pytest.mark.parametrize("backend", ["native", "tools"])
def test_the_fabric_is_read_through_a_manager_only_if_it_is_named(node, fabric, backend):
    nvswitch_managers(node, ["ibsim0", "mlx5_1"])
    flags = node.flag, f"--fabric.backend={backend}"
    assert run_once(*flags, fabric=fabric).value("infiniband_up") == 0
    assert "only manage its NVSwitches" in run("check", "--interval=0", *flags, fabric=fabric).stdout
    assert run_once(*flags, "--fabric.device=ibsim0", fabric=fabric).value("infiniband_up") == 1


@pytest.mark.parametrize(
    "flags, expected",
    [
        ([], "CRITICAL: 7 of 8 ports; mlx5_4 is down (Polling); mlx5_6 runs at 100G, not 400G"),
        (["ports=9"], "CRITICAL: 7 of 9 ports; mlx5_4 is down (Polling); mlx5_6 runs at 100G, not 400G"),
        (["ports=8", "rate=400"], "CRITICAL: 6 of 8 ports at 400G (mlx5_6 at 100G); mlx5_4 is down (Polling); mlx5_6 runs at 100G, not 400G"),
    ],
)
def test_the_line(node, flags, expected):
    node.rails(changes={4: DOWN, 6: ONE_LANE})
    assert line(node, *[f"--findings.expect-{flag}" for flag in flags]) == expected + "\n"


@pytest.mark.parametrize(
    "flags, fails",
    [("ports=9", False), ("ports=10", True), ("ports=8,rate=400G", False), ("ports=9,rate=400 Gb/s", True), ("rate=200g", False), ("rate=400", True)],
)
def test_expectations(node, flags, fails):
    node.rails()
    node.infiniband(8, HDR, board="STORAGE")
    node.roce(9, UNUSED, board="LOM")
    expected = (2, [("ports_missing", "critical", "", None)]) if fails else (0, [])
    assert verdict(node, *[f"--findings.expect-{flag}" for flag in flags.split(",")]) == expected


def test_a_node_without_adapters_fails_an_expectation(node):
    assert verdict(node) == (3, [])
    assert line(node, "--findings.expect-ports=1") == "CRITICAL: 0 of 1 port\n"


@pytest.mark.parametrize("flag", ["--findings.expect-rate=fast", "--findings.expect-rate=0", "--findings.expect-rate=400M", "--url=http://127.0.0.1:1", "--no-collector.host"])
def test_an_expectation_that_cannot_be_held_is_refused(node, flag):
    result = run("check", HOST_ONLY, "--no-collector.roce", node.flag, "--findings.expect-ports=8", flag)
    assert result.returncode == 3 and "--findings.expect-" in result.stderr


def test_an_adapter_that_hangs_is_a_doubt_and_no_missing_port(node):
    node.rails(2)
    (node.root / "class/infiniband/mlx5_1/ports/1/state").unlink()
    os.mkfifo(node.root / "class/infiniband/mlx5_1/ports/1/state")
    assert verdict(node, "--findings.expect-ports=2") == (3, [])


def test_the_line_is_short_and_plain_whatever_the_names(node):
    node.adapter("é\x1b[2J\n" * 30, node.function(address_of(0)), [{"link_layer": "InfiniBand", "lid": "0x2", **DOWN}] * 2)
    text = line(node)
    assert text.startswith("CRITICAL: 0 of 2 ports") and len(text.encode()) <= 200 and text[:-1].isprintable()


@pytest.mark.parametrize(
    "counters, traffic",
    [
        ({"tx_rdma_ucast_bytes": 7, "rx_rdma_ucast_bytes": 8, "tx_rdma_ucast_pkts": 2, "rx_rdma_ucast_pkts": 3}, [7, 8, 2, 3]),
        ({"tx_bytes": 70, "tx_roce_only_bytes": 7, "rx_bytes": 8, "tx_pkts": 2, "rx_pkts": 3}, [7, 8, 2, 3]),
        ({"ip4OutOctets": 3, "ip6OutOctets": 4, "ip4InOctets": 8, "ip6OutPkts": 2, "ip4InPkts": 3}, [7, 8, 2, 3]),
        ({"tx_bytes_cnt": 7, "rx_bytes_cnt": 8, "tx_packets_cnt": 2, "rx_packets_cnt": 3}, [7, 8, 2, 3]),
        ({"tx_bytes": 7, "rx_bytes": 8, "tx_packets": 2, "rx_packets": 3}, [7, 8, 2, 3]),
        ({"tx_pkt": 2, "rx_pkt": 3}, [None, None, 2, 3]),
    ],
    ids=["ionic", "bnxt_re", "irdma", "erdma", "mana", "hns"],
)
def test_every_drivers_traffic_has_the_usual_names(node, counters, traffic):
    node.adapter("rdma0", node.function(address_of(0)), [{f"hw_counters/{name}": value for name, value in counters.items()}])
    samples = run_once(HOST_ONLY, node.flag)
    names = ["data_transmitted_bytes", "data_received_bytes", "packets_transmitted", "packets_received"]
    assert [samples.value(f"infiniband_host_port_{name}_total") for name in names] == traffic


@pytest.mark.parametrize(
    "rises, flags, severity",
    [
        ({"tx_rdma_retx_pkts": 170000, "tx_rdma_ack_timeout": 40}, [], "warning"),
        *[({name: 5000}, [], "warning") for name in "out_of_sequence rq_num_oos seq_err_naks_rcvd tcpRetransSegs responder_oos rcvd_seq_err".split()],
        ({"roce_adp_retrans": 10}, [], None),
        ({"roce_adp_retrans": 10}, ["--findings.retransmissions=10"], "warning"),
        ({"out_of_sequence": 5000}, ["--findings.retransmissions=5001"], None),
        ({"local_ack_timeout_err": 5000}, [], "info"),
        ({"roce_adp_retrans": 5000, "req_transport_retries_exceeded": 64}, [], "info"),
        ({"packet_seq_err": 5000, "req_transport_retries_exceeded": 64}, [], "warning"),
    ],
)
def test_loss_on_a_port_without_a_netdev(node, state, rises, flags, severity):
    port = {"state": "4: ACTIVE", "link_layer": "Ethernet", **{f"hw_counters/{name}": 0 for name in rises}}
    node.adapter("rdma0", node.function(address_of(0), ETHERNET_CLASS), [port])
    assert verdict(node, state, *flags) == (0, [])
    node.set("rdma0", {f"hw_counters/{name}": value for name, value in rises.items()})
    assert verdict(node, state, *flags) == (int(severity == "warning"), [("roce_retransmitting", severity, "rdma0", 1)] if severity else [])


@pytest.mark.parametrize("name", ["node_exporter", "procfs", "mlx4-ipoib", "h100"])
def test_the_public_captures(shared_data, tmp_path, name):
    subprocess.run(["tar", "-xf", shared_data / f"sysfs/{name}.tar.gz", "-C", tmp_path], check=True)
    full = {"link_downed": "255", "excessive_buffer_overrun_errors": "15"}
    stuck = {path.parts[-5] for file, value in full.items() for path in tmp_path.glob(f"sys/class/infiniband/*/ports/1/counters/{file}") if path.read_text().strip() == value}
    assert bool(stuck) == (name == "h100")
    status, found = check(HOST_ONLY, f"--path.sysfs={tmp_path}/sys")
    assert status == int(bool(stuck))
    assert [finding for finding in found if finding[1] != "info"] == [("counter_saturated", "warning", device, 1) for device in sorted(stuck)]


def test_a_daemon_tells_the_same_line(node):
    node.rails(changes={4: DOWN})
    with Daemon(HOST_ONLY, node.flag, "--findings.expect-ports=8") as daemon:
        assert brief(daemon.json("/api/v1/findings")["findings"]) == [("ports_missing", "critical", "", None), down(4)]
        assert run("check", "--format=line", f"--url=http://127.0.0.1:{daemon.port}").stdout == line(node)
