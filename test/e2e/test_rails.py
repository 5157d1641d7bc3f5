"""Rails that are dead while the host looks whole. Each fault has a healthy twin, and ends."""

import pytest
from rig.exporter import run, run_once
from rig.findings import check, check_json, codes
from rig.node import DOWN, EFA, ETHERNET_CLASS, NEVER_UP, UNUSED, Node, address_of, busy_port
from rig.sysfs import write_tree

HOST_ONLY = "--no-collector.switch"
HEALTHY = (0, [])


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path / "sys")


def state_of(node):
    return f"--state.directory={node.root.parent}/state"


def verdict(node):
    return check(HOST_ONLY, "--interval=0", node.flag, state_of(node))


def never_up(*numbers):
    return 1, [("port_down", "warning", f"mlx5_{number}", 1) for number in numbers]


def with_gpus(node, down, per_switch=1):
    for number in range(8):
        node.infiniband(number, NEVER_UP if number in down else {}, node.beside_gpus(number, per_switch=per_switch))


@pytest.mark.parametrize("per_switch", [1, 2])
def test_two_rails_that_never_came_up(node, per_switch):
    with_gpus(node, (2, 5), per_switch)
    assert run("check", HOST_ONLY, "--interval=0", "--format=line", node.flag).stdout.startswith("WARNING: 6 of 8 ports; mlx5_2 is down from the start")
    assert verdict(node) == never_up(2, 5)
    node.set("mlx5_2", busy_port())
    assert verdict(node) == never_up(5)
    assert run("forget", "mlx5_5", state_of(node)).returncode == 0
    assert verdict(node) == HEALTHY


@pytest.mark.parametrize("per_switch", [1, 2])
def test_four_of_eight_are_cabled(node, per_switch):
    with_gpus(node, (1, 3, 5, 7), per_switch)
    for number in 8, 9:
        node.infiniband(number)
    assert verdict(node) == HEALTHY


def test_unused_second_ports_and_a_card_without_a_gpu(node):
    for number in range(8):
        first = node.beside_gpus(number)
        node.infiniband(number, function=first)
        second = node.function(str(first.relative_to(node.root / "devices/pci0000:00"))[:-1] + "1")
        node.infiniband(10 + number, NEVER_UP if number > 4 else {}, second)
    node.infiniband(8, NEVER_UP)
    assert verdict(node) == HEALTHY


def test_a_port_that_was_unplugged_on_purpose_is_forgotten_until_it_has_a_link(node):
    node.rails(4, {3: DOWN})
    down = (2, [("port_down", "critical", "mlx5_3", 1)])
    assert verdict(node) == down
    assert run("forget", "mlx5_3", state_of(node)).returncode == 0
    assert verdict(node) == HEALTHY
    node.set("mlx5_3", busy_port())
    assert verdict(node) == HEALTHY
    node.set("mlx5_3", DOWN)
    assert verdict(node) == down


def test_a_guests_only_function_is_down_on_a_link_that_is_up(node):
    node.infiniband(0, NEVER_UP | {"phys_state": "5: LinkUp", "gids/0": "fe80" + ":0000" * 7}, node.function(address_of(0), {"device": "0x101e"}))
    assert verdict(node) == (2, [("port_down", "critical", "mlx5_0", 1)])
    node.set("mlx5_0", busy_port() | {"lid": "0x9", "gids/0": "fe80:0000:0000:0000:0002:c903:0bad:0001"})
    assert verdict(node) == HEALTHY


@pytest.mark.parametrize("name, more", [("ib0", {}), ("ib0.8012", {"parent": "ib0", "pkey": "0x8012"})])
@pytest.mark.parametrize("end", [{"carrier": 1}, {"flags": "0x1002"}])
def test_ipoib_without_a_carrier(node, name, more, end):
    node.rails(2)
    node.ipoib("mlx5_1", "ib1", {"carrier": 0, "carrier_up_count": 0})
    if more:
        node.ipoib("mlx5_0", "ib0", {})
    node.ipoib("mlx5_0", name, more | {"carrier": 0})
    assert verdict(node) == (1, [("ipoib_down", "warning", "mlx5_0", 1)])
    write_tree(node.root / "class/net" / name, end)
    assert verdict(node) == HEALTHY


def test_an_efa_whose_command_got_no_answer(node):
    node.efa(0)
    assert verdict(node) == HEALTHY
    counter = node.root / "class/infiniband/rdmap0s0/hw_counters/no_completion_cmds"
    counter.write_text("1\n")
    dead = (2, [("adapter_fault", "critical", "rdmap0s0", None)])
    assert verdict(node) == dead
    counter.unlink()
    assert verdict(node) == dead
    counter.write_text("0\n")
    assert verdict(node) == HEALTHY


@pytest.mark.parametrize("driver, is_lost", [(None, True), ("efa", True), ("vfio-pci", False)])
def test_an_efa_function_without_its_device(node, driver, is_lost):
    node.efa(0)
    node.function(address_of(1), EFA, driver)
    node.function(address_of(2), EFA | {"device": "0xec20"}, None)
    assert verdict(node) == ((2, [("adapter_missing", "critical", address_of(1), None)]) if is_lost else HEALTHY)


@pytest.mark.parametrize("counter", ["rx_drops", "impaired_remote_conn_events", "rdma_write_wr_err"])
@pytest.mark.parametrize("rise, found", [(50000, [("roce_retransmitting", "info", "rdmap0s0", 1)]), (20, [])])
def test_drops_on_efa(node, counter, rise, found):
    node.efa(0)
    assert verdict(node) == HEALTHY
    node.set("rdmap0s0", {f"hw_counters/{counter}": rise})
    assert verdict(node) == (0, found)


def test_rdma_on_an_lacp_bond_over_two_cards(node):
    member = {"speed": 200000, "bonding_slave/mii_status": "up", "bonding_slave/state": "active"}
    for number in 0, 1:
        node.roce(number, {f"gid_attrs/ndevs/{index}": "bond0" for index in (0, 1)})
        write_tree(node.root / f"class/net/eth{number}", member)
    node.netdev("bond0", node.root / "devices/virtual", {"bonding/mode": "802.3ad 4", "bonding/slaves": "eth0 eth1"})
    assert verdict(node) == (1, [("bond_degraded", "warning", "mlx5_0", 1)])
    for number in 0, 1:
        node.set(f"mlx5_{number}", {f"gid_attrs/ndevs/{index}": f"eth{number}" for index in (0, 1)})
    assert verdict(node) == HEALTHY


def test_a_function_in_use_has_no_guid(node):
    for number, traffic in enumerate([{}, UNUSED]):
        function = node.function(address_of(number), ETHERNET_CLASS | {"physfn/vendor": "0x15b3"})
        node.roce(number, traffic, function)
        write_tree(node.root / f"class/infiniband/mlx5_{number}", {"node_guid": "0000:0000:0000:0000"})
    assert verdict(node) == (0, [("roce_identity", "info", "mlx5_0", 1)])
    write_tree(node.root / "class/infiniband/mlx5_0", {"node_guid": "0200:00ff:fe00:0001"})
    assert verdict(node) == HEALTHY


@pytest.mark.parametrize("names", [("tx_cnp_pkts", "rx_cnp_pkts", "rx_ecn_marked_pkts"), ("tx_rdma_cnp_pkts", "rx_rdma_cnp_pkts", "rx_rdma_ecn_pkts"), ("cnpSent", "cnpHandled", "RxECNMrkd")])
def test_every_drivers_congestion_has_the_usual_series(node, names):
    node.adapter("rdma0", node.function(address_of(0)), [{f"hw_counters/{name}": value for value, name in enumerate(names, 1)}])
    samples = run_once(HOST_ONLY, node.flag)
    series = ["np_cnp_packets_sent", "rp_cnp_packets_handled", "np_ecn_marked_roce_packets_received"]
    assert [samples.value(f"infiniband_host_{name}_total") for name in series] == [1, 2, 3]


def test_a_host_without_a_device_says_so(node):
    _, report = check_json(HOST_ONLY, node.flag)
    assert codes(report) == ["nothing_checked"] and report["doubts"] == ["this host has no RDMA device"]
