"""Adapters whose ports are Active, and which are broken all the same. test_driver.py has what needs a real kernel."""

import json
import os
import struct
import subprocess

import pytest
from rig import BINARY
from rig.exporter import Daemon, eventually, run, run_once
from rig.findings import brief, check, events_of, findings_of
from rig.node import DOWN, ETHERNET_CLASS, UNUSED, Node, address_of, busy_port, pcie
from rig.sysfs import write_tree

HOST_ONLY = "--no-collector.switch"
MLX5_1 = f"mlx5_core {address_of(1)}: "
FATAL = MLX5_1 + "poll_health:826:(pid 0): device's health compromised - reached miss count"
RECOVERED = MLX5_1 + "mlx5_health_try_recover:338:(pid 12): health recovery succeeded"
TIMEOUT = MLX5_1 + "wait_func:1132:(pid 141181): CREATE_DCT(0x710) timeout. Will cause a leak of a command resource"
LATE = MLX5_1 + "mlx5_cmd_comp_handler:1709:(pid 0): Command completion arrived after timeout (entry idx = 0)."
MLX4 = [f"mlx4_core {address_of(1)}: {text}" for text in ("Internal error detected:", "device is going to be reset", "mlx4_restart_one was ended, ret=")]
IONIC = f"ionic {address_of(1)}: "
EFA = f"efa {address_of(1)} rdmap1s0: "
ROOT_PORT, UPSTREAM, TO_ADAPTER, TO_GPU, GPU = "0000:00:01.0", "0000:01:00.0", "0000:02:00.0", "0000:02:01.0", "0000:04:00.0"


class Host(Node):
    def __init__(self, home):
        super().__init__(home / "sys")
        self.kmsg, self.proc, self.sequence = home / "kmsg", home / "proc", 100
        self.kmsg.touch()
        write_tree(self.proc, {"cpuinfo": "vendor_id\t: GenuineIntel\nflags\t\t: fpu vme lm"})
        self.state = f"--state.directory={home}/state"
        self.flags = HOST_ONLY, self.flag, f"--path.kmsg={self.kmsg}", f"--path.procfs={self.proc}"

    def log(self, *lines, priority=3):
        with self.kmsg.open("a") as file:
            for line in lines:
                self.sequence += 1
                file.write(f"{priority},{self.sequence},5000000,-;{line}\n SUBSYSTEM=pci\n")

    def verdict(self, *flags):
        return check("--interval=0", *self.flags, *flags)

    def report(self, *flags):
        return json.loads(run("check", "--interval=0", "--format=json", *self.flags, *flags).stdout)

    def errors(self, address, **counts):
        for kind, total in {"correctable": "COR", "nonfatal": "NONFATAL", "fatal": "FATAL"}.items():
            write_tree(self.root / "bus/pci/devices" / address, {f"aer_dev_{kind}": f"Receiver Error 7\nTOTAL_ERR_{total} {counts.get(kind, 0)}"})

    def gpu_on_the_switch(self, control, gpu_driver="nvidia", readable=4096):
        switch = f"{ROOT_PORT}/{UPSTREAM}"
        for path in ROOT_PORT, switch, f"{switch}/{TO_ADAPTER}", f"{switch}/{TO_GPU}":
            self.bridge(path, pcie())
            config = bytearray(4096)
            struct.pack_into("<I", config, 0x100, 0x148 << 20 | 0x01)
            struct.pack_into("<IHH", config, 0x148, 0x0D, 0x5F, control if path.count("/") == 2 else 0x1D)
            (self.root / "devices/pci0000:00" / path / "config").write_bytes(config[:readable])
        self.function(f"{switch}/{TO_GPU}/{GPU}", {"vendor": "0x10de", "class": "0x030200"}, gpu_driver)
        self.infiniband(0, function=self.function(f"{switch}/{TO_ADAPTER}/0000:03:00.0"))


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def fault(severity, check="adapter_fault", device="mlx5_1"):
    return {"critical": 2, "warning": 1, "info": 0}[severity], [(check, severity, device, None)]


@pytest.mark.parametrize(
    "lines, severity",
    [
        ([FATAL], "critical"),
        ([TIMEOUT], "critical"),
        ([TIMEOUT, LATE], None),
        ([TIMEOUT, LATE, TIMEOUT], "critical"),
        ([FATAL, TIMEOUT, LATE], "critical"),
        ([MLX5_1 + "dr_rule_rehash_copy_miss_list:321:(pid 7): Fatal error during resize"], None),
        ([FATAL, MLX5_1 + "mlx5_fw_live_patch_event:290:(pid 7): Live patch updated firmware version: 28.39.1002"], "critical"),
        ([f"bnxt_en {address_of(1)} eth1: {text}" for text in ("Firmware reset aborted", "Broadcom BCM57608 found at mem d0010000, node addr 02:00:00:00:00:01")], None),
        ([EFA + "Admin queue is closed"], "critical"),
        ([EFA + "Admin queue is closed", EFA + "IB device registered"], None),
        ([EFA + "Failed to process command REG_MR (opcode 7) comp_status 7 err -12"], None),
        ([MLX5_1 + "print_health_info:497:(pid 0): synd 0x8: unrecoverable hardware error"], "critical"),
        ([f"bnxt_en {address_of(1)} eth1: Firmware reset aborted"], "critical"),
        (["infiniband mlx5_1: Requesting a reset"], "warning"),
        ([MLX5_1 + "Port module event[error]: module 0, Cable error, High Temperature"], "warning"),
        ([MLX5_1 + "Port module event[error]: module 0, Cable error, Bad or shorted cable/module", MLX5_1 + "Port module event: module 0, Cable plugged"], None),
        ([f"mlx5_core {address_of(1)} ib1: TX timeout detected"] * 2, "warning"),
        ([f"mlx5_core {address_of(1)} ib1: TX timeout detected"], None),
        ([*MLX4[:2], MLX4[2] + "-5"], "critical"),
        ([*MLX4[:2], MLX4[2] + "0"], None),
        ([MLX4[0].replace("Internal error detected:", "Fatal error (5) detected on incoming MAD")], None),
        ([IONIC + "FW heartbeat stalled at 7"], "critical"),
        ([IONIC + "FW Down: Stopping LIFs", IONIC + "FW Up: LIFs restarted"], None),
        ([f"bnxt_en {address_of(1)}: __wait_for_resp: FW STALL Detected.", "infiniband mlx5_1: Device registered with IB successfully"], None),
        ([f"ena {address_of(1)}: Admin queue is closed"], None),
        ([MLX5_1 + "mlx5_fw_fatal_reporter_err_work:679:(pid 7): Fatal error 1 detected"], "critical"),
        ([FATAL, RECOVERED], None),
        ([FATAL, MLX5_1 + "firmware version: 28.39.1002"], None),
        ([FATAL, RECOVERED, FATAL], "critical"),
        ([FATAL, RECOVERED.replace(address_of(1), address_of(0))], "critical"),
        ([FATAL.replace(address_of(1), "0000:99:00.0")], None),
        ([f"audit: type=1400 name={address_of(1)} comm=Fatal error 1 detected"], None),
        ([MLX5_1 + "mlx5_cmd_out_err:808:(pid 9): ACCESS_REG(0x805) op_mod(0x1) failed, status bad operation(0x2), syndrome (0x305684), err(-22)"] * 3000, None),
        ([MLX5_1 + "mlx5_pcie_event:301:(pid 7): Detected insufficient power on the PCIe slot (27W)."], None),
    ],
)
def test_lines_of_the_kernel_log(host, lines, severity):
    host.rails(2)
    host.log(*lines)
    assert host.verdict() == (fault(severity) if severity else (0, []))


def test_a_line_that_a_program_wrote_does_not_count(host):
    host.rails(2)
    host.log(FATAL, priority=11)
    assert host.verdict() == (0, [])


def test_a_restart_neither_repeats_nor_loses_a_line(host):
    def fatal_lines(daemon):
        return daemon.scrape().by("infiniband_host_kernel_events_total", "device", kind="fatal")

    host.rails(2)
    with Daemon(*host.flags, host.state) as daemon:
        assert fatal_lines(daemon) == {"mlx5_0": 0, "mlx5_1": 0}
        host.log(FATAL)
        assert findings_of(daemon) == fault("critical")[1]
    host.log(FATAL)
    with Daemon(*host.flags, host.state) as daemon:
        assert fatal_lines(daemon)["mlx5_1"] == 2
    host.kmsg.write_text("")  # The kernel has overwritten them.
    with Daemon(*host.flags, host.state) as daemon:
        assert fatal_lines(daemon)["mlx5_1"] == 2 and findings_of(daemon) == fault("critical")[1]
        host.log(RECOVERED)
        assert findings_of(daemon) == []
        assert [(event["type"], event["reason"]) for event in events_of(daemon) if event["check"]] == [("finding_raised", ""), ("finding_cleared", "repaired")]


def test_without_a_boot_id_the_log_shows_a_reboot(host):
    def status():
        hide = f'mount --bind {os.devnull} /proc/sys/kernel/random/boot_id && exec "$@"'
        command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", hide, "sh", BINARY, "check", "--interval=0", *host.flags, host.state]
        return subprocess.run(command, capture_output=True, check=False).returncode

    def restart_log(sequence, line):
        host.kmsg.write_text("")
        host.sequence = sequence
        host.log(line)

    host.rails(2)
    host.log(FATAL, RECOVERED)
    assert status() == 0
    restart_log(10, FATAL)
    assert status() == status() == 2
    restart_log(500, "the older lines are overwritten")
    assert status() == 2
    restart_log(0, "Linux version 6.12")
    assert status() == 0


def test_what_an_unknown_driver_logs_is_not_checked(host):
    host.infiniband(0, function=host.function(address_of(0), driver="qib"))
    report = host.report()
    assert report["status"] == "ok"
    assert [skip["reason"] for skip in report["skipped"] if skip["check"] == "adapter_fault"] == ["what the driver qib logs at a fault is not known"]


def test_a_fault_stands_without_the_log_until_it_is_forgotten(host):
    host.rails(2)
    host.log(FATAL)
    assert host.verdict(host.state) == host.verdict(host.state, "--path.kmsg=/nonexistent") == fault("critical")
    assert run("forget", "mlx5_1", host.state).returncode == 0
    assert host.verdict(host.state) == host.verdict(host.state) == (0, [])
    host.log(FATAL)
    assert host.verdict(host.state) == fault("critical")


def test_a_log_that_cannot_be_read_is_a_doubt_only_if_it_was_asked_for(host):
    host.rails(2)
    host.kmsg.unlink()
    report = host.report()
    assert report["status"] == "ok"
    assert ["No such file" in skip["reason"] for skip in report["skipped"] if skip["check"] == "adapter_fault"] == [True]
    assert run_once(*host.flags).value("infiniband_host_kernel_events_total") is None
    assert host.verdict("--collector.kernel-log") == host.verdict("--path.kmsg=/dev/zero") == (3, [])


def test_the_logs_text_stays_text(host):
    host.rails(2)
    host.log(MLX5_1 + "Fatal error 1 detected \x1b[2J" + "é" * 5000)
    text = run("check", "--interval=0", *host.flags).stdout
    assert "\x1b" not in text and len(text) < 1000 and f"`dmesg | grep -F {address_of(1)}`" in text


@pytest.mark.parametrize("where", ["0000:03:00.0", ROOT_PORT])
@pytest.mark.parametrize("rise, severity", [({}, None), ({"correctable": 20}, None), ({"correctable": 900}, "warning"), ({"nonfatal": 1}, "warning"), ({"fatal": 1}, "critical")])
def test_pcie_errors_count_when_they_rise(host, where, rise, severity):
    host.gpu_on_the_switch(0)
    old = {"correctable": 50000, "nonfatal": 4, "fatal": 1}
    host.errors(where, **old)
    assert host.verdict(host.state) == (0, [])
    host.errors(where, **{kind: count + rise.get(kind, 0) for kind, count in old.items()})
    assert host.verdict(host.state) == (fault(severity, "pcie_errors", "mlx5_0") if severity else (0, []))
    assert run_once(*host.flags).value("infiniband_host_pcie_errors_total", severity="fatal") == 1 + rise.get("fatal", 0)
    eventually(lambda: host.verdict(host.state, "--findings.window=500ms") == (0, []))


def test_pcie_errors_that_can_no_longer_be_read_are_not_repaired(host):
    host.rails(2)
    for fatal in 0, 1:
        host.errors(address_of(1), fatal=fatal)
        host.verdict(host.state)
    for path in (host.root / "bus/pci/devices" / address_of(1)).glob("aer_*"):
        path.unlink()
    assert host.verdict(host.state, "--findings.window=1ms")[1] == fault("critical", "pcie_errors")[1]


def test_acs_between_a_gpu_and_its_adapter(host):
    host.gpu_on_the_switch(0x1D)
    [finding] = host.report()["findings"]
    assert brief([finding]) == [("gpudirect_blocked", "warning", "mlx5_0", None)] and GPU in finding["summary"]
    assert finding["command"] == f"setpci -s {TO_GPU} ECAP_ACS+0x6.w=0000:000c; setpci -s {TO_ADAPTER} ECAP_ACS+0x6.w=0000:000c"
    assert finding["command"] in finding["advice"]


@pytest.mark.parametrize("case", ["off", "no redirection", "guest", "grace", "gpu of a guest", "adapter of a guest", "no privilege", "other root port"])
def test_acs_that_is_no_fault(host, case):
    control = {"off": 0, "no redirection": 0x11}.get(case, 0x1D)
    host.gpu_on_the_switch(control, "vfio-pci" if case == "gpu of a guest" else "nvidia", 64 if case == "no privilege" else 4096)
    if case in ("guest", "grace"):
        write_tree(host.proc, {"cpuinfo": "flags\t\t: fpu hypervisor lm" if case == "guest" else "Features\t: fp asimd"})
    if case == "adapter of a guest":
        host.function("0000:69:00.0", driver="vfio-pci")
    if case == "other root port":
        (host.root / "bus/pci/devices" / GPU).resolve().rename(host.root / "devices/pci0000:00" / GPU)
    report = host.report()
    assert (report["status"], report["findings"]) == ("ok", [])
    assert ("gpudirect_blocked" in [skip["check"] for skip in report["skipped"]]) == (control == 0x1D)


@pytest.mark.parametrize("ats, control, severity", [(0x8000, 0x5D, None), (0, 0x5D, "warning"), (0x8000, 0x1D, "warning")])
def test_acs_lets_an_adapter_with_ats_pass(host, ats, control, severity):
    host.gpu_on_the_switch(0x1D)
    adapter = (host.root / "bus/pci/devices/0000:03:00.0").resolve()
    for function, capability, value in (adapter, 0x0F, ats), (adapter.parent, 0x0D, control):
        (function / "config").write_bytes(bytes(0x100) + struct.pack("<IHH", capability, 0, value))
    assert host.verdict() == (fault(severity, "gpudirect_blocked", "mlx5_0") if severity else (0, []))


def test_an_iommu_that_translates_is_information(host):
    host.gpu_on_the_switch(0)
    write_tree(host.root / "bus/pci/devices/0000:03:00.0", {"iommu_group/type": "DMA-FQ"})
    assert host.verdict() == fault("info", "gpudirect_blocked", "mlx5_0")


@pytest.mark.parametrize("switchdev", [False, True])
def test_an_adapter_with_four_planes(host, switchdev):
    function = host.function(address_of(0), ETHERNET_CLASS)
    ports = [busy_port() | DOWN | {"link_layer": "Ethernet", "phys_state": "3: Disabled", "counters/link_downed": 2}] * 12
    for plane in range(4):
        host.netdev(f"eth{plane}", function, {"phys_port_name": f"p{plane}"})
        gid = {"gids/0": f"0000:0000:0000:0000:0000:ffff:c000:020{plane}", "gid_attrs/types/0": "RoCE v2", "gid_attrs/ndevs/0": f"eth{plane}"}
        ports[3 * plane + 2] = busy_port() | {"link_layer": "Ethernet"} | gid
    if switchdev:
        host.netdev("rep0", function, {"phys_port_name": "pf0vf0"})
    host.adapter("mlx5_0", function, ports)
    assert run("check", "--interval=0", "--format=line", *host.flags).stdout == "OK: 4 of 4 ports\n"
    host.set("mlx5_0", {"../6/state": "1: DOWN"})
    assert host.verdict() == (2, [("port_down", "critical", "mlx5_0", 6)])


def test_a_guests_only_adapter_waits_for_its_guid(host):
    port = {"state": "2: INIT", "lid": "0xffff", "gids/0": "fe80" + ":0000" * 7} | UNUSED
    host.infiniband(0, port, host.function(address_of(0), {"device": "0x101e"}))
    assert host.verdict() == (2, [("port_initializing", "critical", "mlx5_0", 1)])
    host.infiniband(1, function=host.function(address_of(1), {"device": "0x101e"}))
    assert host.verdict() == (0, [])


def test_a_connectx_3_without_its_rdma_device(host):
    function = host.function(address_of(0), {"class": "0x028000", "device": "0x1003"}, "mlx4_core")
    host.function(address_of(1), {"class": "0x028000", "vendor": "0x8086"}, "iwlwifi")
    assert host.verdict() == fault("critical", "adapter_missing", address_of(0))
    host.netdev("eth0", function)
    assert host.verdict()[1] == []


def test_rails_without_addresses_that_are_as_fast_as_the_front_end(host):
    for number in range(16):
        host.roce(number, UNUSED, address=False)
    host.roce(16, UNUSED, board="FRONT")
    assert sorted(host.verdict()[1]) == sorted(("roce_no_v2_gid", "warning", f"mlx5_{number}", 1) for number in range(16))


@pytest.mark.parametrize("state", ["4: ACTIVE", "1: DOWN"])
def test_an_ethernet_port_without_counters_beside_infiniband_rails(host, state):
    host.rails(2)
    function = host.function("0000:50:00.0", ETHERNET_CLASS | {"vendor": "0x1077"}, "qede")
    host.netdev("eth0", function, {"carrier_up_count": 1})
    port = {"state": state, "link_layer": "Ethernet", "gids/0": "fe80:0000:0000:0000:0202:c9ff:fe00:0001", "gid_attrs/types/0": "RoCE v2", "gid_attrs/ndevs/0": "eth0"}
    host.adapter("qedr0", function, [port], board="")
    assert host.verdict() == (0, [])
    assert run_once(*host.flags).value("infiniband_host_port_role_info", device="qedr0", role="management") == 1


@pytest.mark.parametrize("link_layer, counter", [("Unknown", "retrans_pkts"), ("Ethernet", "RetransSegs")])
def test_the_retransmissions_of_efa_and_irdma(host, link_layer, counter):
    host.adapter("rdma0", host.function(address_of(0), ETHERNET_CLASS), [{"state": "4: ACTIVE", "link_layer": link_layer, f"hw_counters/{counter}": 5}])
    assert host.verdict(host.state) == (0, [])
    host.set("rdma0", {f"hw_counters/{counter}": 100005})
    assert host.verdict(host.state) == (1, [("roce_retransmitting", "warning", "rdma0", 1)])
