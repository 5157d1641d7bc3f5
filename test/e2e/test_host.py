"""The host collectors on captured and on made-up sysfs trees."""

import os
import re
import subprocess

import pytest
from rig import BINARY
from rig.exporter import Daemon, Samples, run_once
from rig.prometheus import assert_parses
from rig.sysfs import adapter, roce_adapter, under, write_tree

HOST_ONLY = "--no-collector.switch"
PORT = "class/infiniband/mlx5_0/ports/1"


def read_capture(shared_data, name, root, *flags):
    subprocess.run(["tar", "-xf", shared_data / f"sysfs/{name}.tar.gz", "-C", root], check=True)
    samples = run_once(HOST_ONLY, f"--path.sysfs={root}/sys", *flags)
    assert_parses(samples.text)
    return samples


def test_node_exporters_samples(shared_data, tmp_path):
    samples = read_capture(shared_data, "node_exporter", tmp_path, "--collector.host.node-exporter-names")
    expected = Samples((shared_data / "sysfs/node_exporter.expected.prom").read_text())
    assert len(expected.keys()) == 51
    assert {name: samples.series[name] for name in expected.series} == expected.series
    assert expected.types.items() <= samples.types.items()
    assert [name for name in samples.series if name.startswith("infiniband_host_")] == ["infiniband_host_users_visible"]  # Of another collector.


@pytest.mark.parametrize("name, ports", [("procfs", 4), ("h100", 9), ("mlx4-ipoib", 1)])
def test_every_port_and_counter_of_a_capture(shared_data, tmp_path, name, ports):
    samples = read_capture(shared_data, name, tmp_path)
    directories = list(tmp_path.glob("sys/class/infiniband/*/ports/*"))
    assert len(samples.series["infiniband_host_state_id"]) == len(directories) == ports
    for port in directories:
        place = {"device": port.parent.parent.name, "port": port.name}
        files = [path for path in port.glob("*counters*/*") if path.name != "lifespan" and path.read_text().strip().isdigit()]
        expected = sorted(int(path.read_text()) * (4 if "_data" in path.name else 1) for path in files)
        assert expected == sorted(value for name in samples.series if name.endswith("_total") for _, value in samples.select(name, **place))
        assert samples.value("infiniband_host_rate_bytes_per_second", **place) == float((port / "rate").read_text().split()[0]) * 1e9 / 8


def test_addresses_and_ipoib(shared_data, tmp_path):
    samples = read_capture(shared_data, "mlx4-ipoib", tmp_path)
    assert samples.value("infiniband_host_port_info", guid="0x0002c90300f9bfa1", lid=0x3A4, netdev="ib0", link_layer="InfiniBand") == 1
    assert set(samples.by("infiniband_host_gid_info", "index", "type")) == {("0", "ib")}
    assert set(samples.by("infiniband_host_pkey_info", "index", "pkey")) == {("0", "0xffff")}
    assert samples.value("infiniband_host_ipoib_info", netdev="ib0", mode="connected", pkey="0xffff") == 1
    assert samples.value("infiniband_host_ipoib_mtu_bytes") == 2044
    assert samples.value("infiniband_host_device_info", pci_address="0000:82:00.0", driver="mlx4_core") == 1


def test_adapter_facts_and_driver_counters(tmp_path):
    counters = under("hw_counters", {"ip4InDiscards": 1, "RxECNMrkd,32": 2, "active_qps": 3, "lifespan": 10})
    facts = {"hw_counters/submitted_cmds": 4, "device/numa_node": 1, "device/physfn/x": "", "device/current_link_width": 8}
    facts |= {"device/hwmon/hwmon3/temp1_input": 61500, "device/hwmon/hwmon3/temp1_label": "asic"}
    iwarp = adapter("irdma0", {"link_layer": "Ethernet", "gids/0": "b496:9112:3456" + ":0000" * 5, "gid_attrs/types/0": "IB/RoCE v1"}, {"node_type": "4: RNIC"})
    flag = write_tree(tmp_path, adapter("mlx5_0", counters, facts) | iwarp | {"module/mlx5_core/version": "25.10-1.2.8"})
    (tmp_path / "class/infiniband/mlx5_0/device/driver").symlink_to("../../bus/pci/drivers/mlx5_core")
    samples = run_once(HOST_ONLY, flag)
    expected = {"hw_ip4_in_discards_total": 1, "hw_rx_ecn_mrkd_total": 2, "hw_active_qps": 3, "hw_submitted_cmds_total": 4}
    expected |= {"lifespan_seconds": 0.01, "numa_node": 1, "virtual_function": 1, "temperature_celsius": 61.5}
    expected |= {"pcie_width_lanes": 8, "pcie_max_width_lanes": 16, "pcie_speed_transfers_per_second": 16e9}
    assert {name: samples.value(f"infiniband_host_{name}", device="mlx5_0") for name in expected} == expected
    assert samples.types["infiniband_host_hw_active_qps"] == "gauge"
    assert samples.value("infiniband_host_device_info", driver_version="25.10-1.2.8") == 1
    assert samples.value("infiniband_host_gid_info", device="irdma0", type="iwarp") == 1


def test_a_bond_whose_port_has_no_gid_is_found_through_a_member(tmp_path):
    files = adapter("mlx5_bond_0", {"link_layer": "Ethernet"}, {"device/net/eth0/dev_port": 0})
    files |= under("class/net/bond0/bonding", {"mode": "active-backup 1", "slaves": "eth0"})
    files |= under("class/net/eth0/bonding_slave", {"mii_status": "down", "state": "backup"})
    flag = write_tree(tmp_path, files)
    (tmp_path / "class/net/eth0/master").symlink_to("../bond0")
    assert run_once(HOST_ONLY, flag).value("infiniband_host_bond_rate_bytes_per_second", bond="bond0") == 0


def test_a_bond_behind_a_vlan(tmp_path):
    files = roce_adapter("mlx5_bond_0", "vlan7") | {"class/net/vlan7/lower_bond0/x": "", "class/infiniband/mlx5_bond_0/tc/1/traffic_class": "Global tclass=106"}
    files |= under("class/net/bond0/bonding", {"mode": "802.3ad 4", "slaves": "eth0 eth1", "ad_aggregator": 1})
    for member in "eth0", "eth1":
        files |= under(f"class/net/{member}", {"speed": 200000, "ecn/roce_np/enable/3": 1, "ecn/roce_rp/enable/3": ""})
        files |= under(f"class/net/{member}/bonding_slave", {"mii_status": "up", "state": "active", "ad_aggregator_id": 1})
    samples = run_once(HOST_ONLY, write_tree(tmp_path, files), "--collector.roce.priority=5")
    assert samples.value("infiniband_host_bond_rate_bytes_per_second", bond="bond0") == 50e9
    assert samples.value("infiniband_host_rate_bytes_per_second") == 25e9
    assert samples.by("infiniband_roce_ecn_enabled", "netdev", "priority", "role") == {("eth0", "3", "np"): 1, ("eth1", "3", "np"): 1}
    assert samples.value("infiniband_roce_traffic_class") == 106
    assert samples.by("infiniband_roce_priority", "netdev", source="flag") == {"eth0": 5, "eth1": 5}


def test_what_cannot_be_read_is_all_that_is_missing(tmp_path):
    counters = {"counters/symbol_error": "N/A (no PMA)", "counters/link_downed": "", "counters/port_rcv_errors/is_a_directory": 1}
    files = adapter("mlx5_0", {**counters, "counters/port_xmit_wait": 5, "rate": "0 GB/sec"}) | {"class/infiniband/bare/ports/1/state": "1: DOWN"}
    flag = write_tree(tmp_path, files | {"class/infiniband/bare/ports/1/rate/fails_to_read": 1})
    (tmp_path / "class/infiniband/dangling").symlink_to("nowhere")
    (tmp_path / "class/infiniband/bare/device").symlink_to("nowhere")
    samples = run_once(HOST_ONLY, flag, "--no-collector.kernel-log")
    assert [name for name in samples.series if name.endswith("_total")] == ["infiniband_host_port_transmit_wait_total"]
    assert samples.by("infiniband_host_rate_bytes_per_second", "device") == {"mlx5_0": 0}
    assert samples.by("infiniband_host_state_id", "device") == {"mlx5_0": 4, "bare": 1}
    assert samples.by("infiniband_host_info", "device", "firmware_version").keys() == {("mlx5_0", "20.39.1002"), ("bare", "")}


def test_no_devices_no_noise(tmp_path):
    with Daemon(HOST_ONLY, write_tree(tmp_path, {})) as daemon:
        samples = daemon.scrape()
        assert len(daemon.log().splitlines()) == 1
    assert not [name for name in samples.series if name.startswith("infiniband_host_")]
    assert samples.value("infiniband_exporter_collect_errors", collector="host") == 0


def test_no_child_no_umad_and_no_look_at_an_excluded_device(tmp_path):
    flag = write_tree(tmp_path / "sys", adapter("mlx5_0") | adapter("mlx5_1") | adapter("hfi1_0"))
    flags = [HOST_ONLY, flag, "--collector.host.device-include=^mlx5", r"--collector.host.device-exclude=_[1-9]\d*$"]
    strace = ["strace", "-fy", "-o", tmp_path / "trace", "--trace=%file,%process"]
    runonce = ["--exporter.runonce", "--exporter.output=-", f"--exporter.lockfile={tmp_path}/lock"]
    output = subprocess.run([*strace, BINARY, *flags, *runonce], check=True, capture_output=True, text=True).stdout
    assert set(Samples(output).by("infiniband_host_info", "device")) == {"mlx5_0"}
    trace = (tmp_path / "trace").read_text()
    assert "mlx5_0" in trace and trace.count("execve(") == 1
    assert "mlx5_1" not in trace and "hfi1_0" not in trace and "/dev/infiniband/umad" not in trace


def test_a_read_that_hangs(tmp_path):
    flag = write_tree(tmp_path, adapter("mlx5_0", {"counters/symbol_error": 3}) | adapter("mlx5_1"))
    os.mkfifo(tmp_path / PORT / "counters/link_downed")
    with Daemon(HOST_ONLY, flag) as daemon:
        hurried = daemon.scrape(timeout_s=0.4)
        assert set(hurried.by("infiniband_host_state_id", "device")) == {"mlx5_1"}
        for _ in range(20):
            samples = daemon.scrape()
            assert samples.value("infiniband_host_symbol_error_total") == 3
            assert samples.value("infiniband_exporter_collect_timeouts", collector="host") == 1
        assert daemon.log().count("level=warn") == 1


def test_a_whole_directory_that_hangs(tmp_path):
    flag = write_tree(tmp_path, adapter("mlx5_0", {"hw_counters/out_of_buffer": 3}))
    (tmp_path / PORT / "counters").mkdir()
    for number in range(20):
        os.mkfifo(tmp_path / PORT / f"counters/counter{number}")
    assert run_once(HOST_ONLY, flag).value("infiniband_host_out_of_buffer_drops_total") == 3


def test_a_counter_that_keeps_failing_is_left_alone(tmp_path):
    flag = write_tree(tmp_path, adapter("mlx5_0", {"counters/symbol_error": "N/A", "counters/link_downed": "N/A"}))
    with Daemon(HOST_ONLY, flag, "--findings.interval=0") as daemon:
        daemon.scrape()
        write_tree(tmp_path, {f"{PORT}/counters/link_downed": 1})
        assert [daemon.scrape().value("infiniband_host_link_downed_total") for _ in range(2)] == [1, 1]
        write_tree(tmp_path, {f"{PORT}/counters/symbol_error": 1})
        assert daemon.scrape().value("infiniband_host_symbol_error_total") is None


def test_a_counter_file_that_is_replaced_or_removed(tmp_path):
    flag = write_tree(tmp_path, adapter("mlx5_0", {"counters/symbol_error": 300, "counters/link_downed": 4}))
    with Daemon(HOST_ONLY, flag, "--findings.interval=0") as daemon:
        assert daemon.scrape().value("infiniband_host_symbol_error_total") == 300
        for name in "symbol_error", "link_downed":
            (tmp_path / PORT / "counters" / name).unlink()
        write_tree(tmp_path, {f"{PORT}/counters/symbol_error": 1})
        samples = daemon.scrape()
        assert samples.value("infiniband_host_symbol_error_total") == 1
        assert samples.value("infiniband_host_link_downed_total") is None


def test_hundreds_of_virtual_functions_under_a_low_descriptor_limit(tmp_path):
    counters = {f"hw_counters/counter{number}": number for number in range(20)}
    flag = write_tree(tmp_path, {name: text for index in range(256) for name, text in adapter(f"mlx5_{index}", counters).items()})
    with Daemon(HOST_ONLY, flag, launcher=["prlimit", "--nofile=64:4096"]) as daemon:
        for _ in range(3):
            assert len(re.findall(r"^infiniband_host_.*counter\d", daemon.scrape().text, re.M)) == 256 * 20
        assert daemon.descriptors() < 520


def test_descriptors_stay_flat_over_thousands_of_scrapes(tmp_path):
    with Daemon(HOST_ONLY, write_tree(tmp_path, adapter("mlx5_0", {"counters/symbol_error": 3}) | roce_adapter("mlx5_1", "eth7"))) as daemon:
        before = daemon.scrape().value("process_open_fds")
        for _ in range(3000):
            assert daemon.get("/metrics")[0].status == 200
        daemon.scrape_until(lambda samples: samples.value("process_open_fds") <= before)
