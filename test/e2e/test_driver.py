"""Driver faults and ARP on a real kernel. One boot under QEMU runs rig/guest/driver.sh."""

import json
import re
import shutil

import pytest
from rig import BINARY, vm
from rig.exporter import Samples
from rig.findings import brief
from rig.node import Node

pytestmark = pytest.mark.skipif(not vm.CAN_BOOT, reason=vm.CANNOT_BOOT)
BROKEN = [("adapter_fault", "critical", "mlx5_0", None)]
FIRST, SECOND = "02:00:00:00:00:00", "02:00:00:00:00:01"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("driver")


@pytest.fixture(scope="module")
def driver(out):
    shutil.copy(BINARY, out / "infiniband_exporter")
    node = Node(out / "sys")
    node.infiniband(0, function=node.function("0000:00:01.3"))
    return vm.boot("driver.sh", "sick_driver", out)


def verdict(driver, step):
    report = json.loads(driver(f"{step}.json"))
    return report["status"], brief(report["findings"])


def test_every_step_in_the_guest_worked(driver):
    assert driver("failures") == ""


def test_a_broken_reporter_is_found_without_privilege(driver):
    assert '"state":"error"' in driver("reporter_broken.devlink")
    assert [verdict(driver, step) for step in ("healthy", "reporter_broken", "reporter_mended")] == [("ok", []), ("critical", BROKEN), ("ok", [])]


def test_only_the_kernels_own_lines_count(driver):
    assert driver("dmesg").count("reached miss count") == 4
    assert [verdict(driver, step) for step in ("forged", "logged")] == [("ok", []), ("critical", BROKEN)]


def test_a_log_that_was_never_ours_to_read_is_no_doubt(driver):
    report = json.loads(driver("logged_unprivileged.json"))
    assert report["status"] == "ok" and "/dev/kmsg: Operation not permitted" in json.dumps(report["skipped"] + report["skipped_in_part"])


def test_a_restart_neither_repeats_nor_loses_a_line_and_recovery_ends_the_fault(driver):
    steps = [Samples(driver(f"{step}.prom")) for step in ("before", "logged", "restarted", "recovered")]
    assert [len(samples.select("infiniband_finding_info", check="adapter_fault")) for samples in steps] == [0, 1, 1, 0]
    assert [sum(samples.by("infiniband_host_kernel_events_total", "kind", kind="fatal").values()) for samples in steps] == [0, 1, 2, 2]


def test_a_driver_that_hangs_costs_a_doubt_and_not_the_check(driver):
    report = json.loads(driver("hanging.json"))
    assert driver("still_hanging") == "Y\n" and report["status"] == "unknown"
    assert ["mlx5_0" in doubt and "hang" in doubt for doubt in report["doubts"]] == [True]


@pytest.mark.parametrize(
    "step, answering, evidence",
    [
        ("defaults", {FIRST, SECOND}, "answer ARP for each other's addresses"),
        ("rules", {FIRST, SECOND}, "answer ARP for each other's addresses"),
        ("strict", set(), "only one of them answers ARP"),
        ("filter", {FIRST}, "answer"),
        *((step, {SECOND}, None) for step in ("ignore", "filter_with_rules", "strict_with_rules", "defaults_advised", "strict_advised", "filter_advised")),
    ],
)
def test_we_speak_exactly_where_the_wrong_interface_answers(driver, step, answering, evidence):
    """A peer asks for the second interface's address."""
    assert set(re.findall(r"reply from \S+ \[(\S+)\]", driver(f"{step}.arping"))) == answering
    found = [finding["summary"] for finding in json.loads(driver(f"{step}.json"))["findings"] if finding["check"] == "arp_ambiguous"]
    assert [evidence in text for text in found] == ([True] if evidence else [])


def test_a_reboot_ends_a_fatal_line_where_no_boot_id_can_be_read(driver, out):
    assert verdict(driver, "before_reboot") == verdict(driver, "again") == ("critical", BROKEN)
    assert verdict(vm.boot("rebooted.sh", None, out), "after_reboot")[1] == []


def test_bonds_over_two_adapters(driver):
    assert verdict(driver, "bond_without_address") == ("warning", [("roce_no_v2_gid", "warning", f"rxe_c{number}", 1) for number in (0, 1)])
    assert verdict(driver, "active_backup") == ("ok", [])
    assert verdict(driver, "lacp") == ("ok", [("bond_degraded", "info", "rxe_c0", 1)])  # It has carried no RDMA yet.


def test_an_address_in_another_slot_of_the_gid_table(driver):
    assert verdict(driver, "shifted") == ("ok", [("roce_identity", "info", "rxe_c2", 1)])
    assert verdict(driver, "renumbered") == ("ok", [])
