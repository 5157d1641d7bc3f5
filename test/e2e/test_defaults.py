"""What is read with no flag at all, and how gently."""

import struct

import pytest
from rig.exporter import Daemon, eventually, run, run_once
from rig.findings import NO_BACKGROUND, after_first_round, brief, check_json, codes
from rig.registers import PDDR, PPCNT, At, Body, Registers, row
from rig.routes import tables_with
from rig.simulator import Fabric, Wire
from rig.topologies import fat_tree, hca_guid, hca_id, switch_guid

BACKGROUND = ["partitions", "bit_errors", "optics", "switch_hardware", "routes"]
REGISTERS = ["bit_errors", "optics", "switch_hardware"]


def coverage(report):
    return {row["subject"]: {state: count for state, count in row.items() if count and state != "subject"} for row in report["coverage"]}


def warnings(report):
    return [finding for finding in brief(report["findings"]) if finding[1] != "info"]


def test_the_daemon_finds_five_faults_at_once(fabric, tmp_path):
    members = ", ".join(f"{hca_guid(host)}=full" for host in range(16) if host != 6)
    (tmp_path / "partitions").write_text(f"Default=0x7fff: ALL=limited, SELF=full;\ncompute=0x2: {members};\n")
    (tmp_path / "tables").write_text(tables_with(fabric, {(3, 9): 1}))
    fabric.stop_subnet_manager()
    fabric.start_subnet_manager("-P", f"{tmp_path}/partitions", "-R", "file,no_fallback", "-U", f"{tmp_path}/tables")
    lids = fabric.lids()
    registers = Registers(fabric, At(lids[hca_guid(4)], 1).module(received=(900, 2, 900, 900)), At(lids[hca_guid(5)], 1).bit_errors(symbol=10**6))
    with Daemon(fabric=fabric, env=registers.env) as daemon:
        assert {finding[0] for finding in warnings(after_first_round(daemon))} == {"cable_alarm", "link_ber", "partition_mismatch", "route_broken"}
        fabric.set_counters(hca_id(7), 1, SymbolErrorCounter=500)
        eventually(lambda: ("link_errors", "warning", "leaf0001", 4) in warnings(daemon.json("/api/v1/findings")), 120)


def test_a_healthy_fabric_is_read_whole_and_exports_no_more(fabric):
    with Daemon(fabric=fabric, env=Registers(fabric).env) as daemon:
        report, samples = after_first_round(daemon), daemon.scrape()
        assert (report["status"], report["not_checked"]) == ("ok", ["host"])  # The simulator has no sysfs.
        counts = {"switch_counters": 6, "link_rates": 32, "adapter_counters": 16, "partitions": 16, "bit_errors": 64, "optics": 64, "switch_hardware": 6, "routes": 6, "history": 1}
        assert coverage(report) == {"host": {}} | {subject: {"read": count} for subject, count in counts.items()}
        assert samples.by("infiniband_coverage", "subject", state="read") == counts | {"host": 0}
        assert not [name for name in samples.series if name.startswith(("infiniband_hca_", "infiniband_cable_", "infiniband_phy_", "infiniband_switch_temperature"))]


def test_devices_without_registers_are_ok_and_the_first_line_says_so(fabric):
    with Daemon(fabric=fabric) as daemon:
        report = after_first_round(daemon)
        assert (report["status"], report["not_checked"]) == ("ok", [*REGISTERS, "host"])
        assert all(list(coverage(report)[subject]) == ["unsupported"] for subject in REGISTERS)
        first_line = run("check", f"--url=127.0.0.1:{daemon.port}").stdout.splitlines()[0]
        assert first_line.startswith("OK: ") and first_line.endswith("; not checked: bit_errors, optics, switch_hardware, host")


def test_check_and_runonce_send_no_vendor_mad(fabric):
    registers = Registers(fabric)
    assert check_json(fabric=fabric, env=registers.env)[1]["not_checked"] == [*REGISTERS, "routes", "host", "history"]
    samples = run_once(fabric=fabric, env=registers.env)
    assert samples.value("infiniband_coverage", subject="adapter_counters", state="read") == 16
    assert samples.value("infiniband_coverage", subject="partitions", state="switched_off") == 16
    assert registers.sent() == []


def test_a_flag_that_says_no_stops_the_reading(fabric):
    registers = Registers(fabric)
    fabric.set_counters(hca_id(7), 1, SymbolErrorCounter=65535)
    with Daemon(*NO_BACKGROUND, fabric=fabric, env=registers.env) as daemon:
        report = after_first_round(daemon)
        assert (report["status"], report["not_checked"]) == ("ok", ["adapter_counters", *BACKGROUND, "host"])
        assert coverage(report)["adapter_counters"] == {"switched_off": 16} and registers.sent() == []


def test_a_compute_node_sends_no_mad(fabric):
    wire = Wire(fabric)
    with Daemon("--no-collector.switch", fabric=fabric, env=wire.env) as daemon:
        daemon.scrape()
        daemon.json("/api/v1/findings")
    assert not any(wire.counts().values())


def test_with_a_wrong_key_only_the_first_devices_of_a_model_are_asked():
    with Fabric(fat_tree(12, 16)) as fabric:
        registers = Registers(fabric, key=7)
        with Daemon(fabric=fabric, env=registers.env) as daemon:
            report = after_first_round(daemon)
        assert (report["status"], report["not_checked"]) == ("ok", [*REGISTERS, "host"])
        assert 0 < len({sent.lid for sent in registers.sent()}) <= 6  # Of 76.


@pytest.mark.parametrize("byte", [0xFF, 0xA5])
@pytest.mark.parametrize("register", [PPCNT, PDDR])
def test_an_answer_that_makes_no_sense_is_unread(fabric, register, byte):
    garbage = row(register, Body().put(0, struct.pack("B", byte) * 256), lid=fabric.lids()[switch_guid(2)])
    status, report = check_json("--collector.phy", "--collector.cable", fabric=fabric, env=Registers(fabric, garbage).env)
    assert (status, warnings(report), set(codes(report))) == (3, [], {"registers_unread"})
