"""Hosts as public bug reports of other node checkers describe them. The trees are made up, and each names its report."""

import shutil

import pytest
from rig.findings import check
from rig.node import DOWN, ETHERNET_CLASS, NEVER_UP, UNUSED, Node, address_of, busy_port, pcie
from rig.sysfs import write_tree

HEALTHY = (0, [])
NO_CABLE = DOWN | UNUSED | {"phys_state": "3: Disabled", "rate": "40 Gb/sec (4X QDR)"}


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path / "sys")


def verdict(node):
    return check("--no-collector.switch", "--interval=0", node.flag, f"--state.directory={node.root.parent}/state")


def test_a_provider_that_offers_no_issm_device(node):
    """NVIDIA/NVSentinel 1663"""
    node.rails(4)
    for number in range(4):
        write_tree(node.root / f"class/infiniband_mad/umad{number}", {"ibdev": f"mlx5_{number}", "port": 1})
    assert verdict(node) == HEALTHY


def test_an_active_port_without_its_character_device(node):
    """NVIDIA/NVSentinel 1546"""
    node.rails(7)
    node.infiniband(7, verbs=False)
    assert verdict(node) == (2, [("adapter_unusable", "critical", "mlx5_7", None)])


def test_a_bounce_of_the_front_end_port(node):
    """NVIDIA/NVSentinel 1529"""
    node.roce(0, UNUSED | {"rate": "100 Gb/sec (4X EDR)"}, board="FRONT")
    for number in range(1, 9):
        node.roce(number)
    assert verdict(node) == HEALTHY
    node.set("mlx5_0", {"counters/link_downed": 5})
    assert verdict(node) == HEALTHY


def test_an_adapter_that_has_another_name_after_its_repair(node):
    """NVIDIA/NVSentinel 1529"""
    node.rails(2, {1: DOWN})
    assert verdict(node)[0] == 2
    node.reboot()
    node.infiniband(0)
    node.infiniband(5, function=node.function(address_of(1)))
    assert verdict(node) == HEALTHY


def test_an_adapter_whose_ports_cannot_be_listed_hides_no_other(node):
    """NVIDIA/NVSentinel 1529"""
    node.rails(3, {2: DOWN})
    shutil.rmtree(node.root / "class/infiniband/mlx5_0/ports")
    assert verdict(node) == (2, [("adapter_unusable", "critical", "mlx5_0", None), ("port_down", "critical", "mlx5_2", 1)])


def test_a_ninth_port_that_should_have_been_set_to_ethernet(node):
    """dsx-ai-factory/infra-controller 3624"""
    for number in range(8):
        node.infiniband(number, function=node.beside_gpus(number))
    node.infiniband(8, NEVER_UP, board="STORAGE")
    assert verdict(node) == HEALTHY


def test_a_port_that_polls_and_still_has_its_lid(node):
    """leptonai/gpud 482"""
    node.rails(8, {3: NEVER_UP | {"lid": "0x364"}})
    assert verdict(node) == (2, [("port_down", "critical", "mlx5_3", 1)])


def test_a_connectx_3_that_tells_no_pcie_link(node):
    """mej/nhc 90"""
    function = node.function(address_of(0), {"device": "0x1003", "class": "0x028000"}, "mlx4_core")
    for name in pcie():
        (function / name).unlink()
    node.adapter("mlx4_0", function, [busy_port() | {"link_layer": "InfiniBand", "lid": "0x7", "rate": "56 Gb/sec (4X FDR)"}])
    assert verdict(node) == HEALTHY


def test_omni_path_that_stays_in_init(node):
    """mej/nhc 32"""
    port = busy_port() | UNUSED | {"link_layer": "InfiniBand", "state": "2: INIT", "lid": "0x0", "rate": "100 Gb/sec (4X EDR)"}
    node.adapter("hfi1_0", node.function(address_of(0), {"vendor": "0x8086", "class": "0x020800"}, "hfi1"), [port])
    assert verdict(node) == (2, [("port_initializing", "critical", "hfi1_0", 1)])


def test_unused_ipoib_interfaces_beside_efa(node):
    """aws/eks-node-monitoring-agent 157"""
    for number in range(8):
        node.efa(number)
    for number in 8, 9:
        node.infiniband(number, UNUSED | {"rate": "100 Gb/sec (2X HDR)"})
        node.ipoib(f"mlx5_{number}", f"ibp115s0f{number}", {"flags": "0x1002", "carrier": 0, "carrier_up_count": 0})
    assert verdict(node) == HEALTHY


def test_accelerated_networking_beside_a_guests_rail(node):
    """Azure/az-hop 428"""
    node.roce(0, UNUSED | {"rate": "40 Gb/sec (4X QDR)"}, node.function(address_of(0), ETHERNET_CLASS | {"device": "0x1016"}), "FRONT")
    node.infiniband(1, {"rate": "200 Gb/sec (4X HDR)"}, node.function(address_of(1), {"device": "0x101c"}))
    assert verdict(node) == HEALTHY


def test_one_of_eight_roce_adapters_is_down_from_the_start(node):
    """uccl-project/uccl 120"""
    for number in range(8):
        node.roce(number, NO_CABLE if number == 2 else {}, node.beside_gpus(number, ETHERNET_CLASS), address=number != 2)
    assert verdict(node) == (1, [("port_down", "warning", "mlx5_2", 1)])
