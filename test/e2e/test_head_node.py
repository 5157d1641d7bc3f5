"""The .deb under a real systemd, with its MADs going through a real kernel: one boot runs rig/guest/head_node.sh."""

import json
import os
import re
import shutil

import pytest
from rig import BUILD, vm
from rig.exporter import Samples
from rig.topologies import fat_tree, switch_guid, switch_id

pytestmark = [
    pytest.mark.skipif(not vm.CAN_BOOT, reason=vm.CANNOT_BOOT),
    pytest.mark.skipif(os.geteuid() != 0, reason="the guest installs a package, and so reads files that only root may"),
]
ERRORS = "infiniband_switch_port_symbol_error_total"
EXPECTED = {(switch_guid(index), str(port)): 0 for index in range(6) for port in range(1, 9)} | {(switch_guid(1), "3"): 7}


@pytest.fixture(scope="module")
def head_node(dist, tmp_path_factory):
    out = tmp_path_factory.mktemp("head_node")
    for file in *dist.glob("*.deb"), BUILD / "test/sim_cable":
        shutil.copy(file, out)
    (out / "topology").write_text(fat_tree())
    (out / "names").write_text(f'{switch_guid(1)} "renamed"\n')
    (out / "counters").write_text(f'PerformanceSet "{switch_id(1)}"[3] PortCounters.SymbolErrorCounter=7\n')
    (out / "silence").write_text(f'Error "{switch_id(3)}" RATE 18\n')
    (out / "spine").write_text(f'Unlink "{switch_id(5)}"\n')
    return vm.boot("head_node.sh", "sim_hca", out, systemd=True)


@pytest.mark.parametrize("step", ["service", "template", "runonce", "sudo", "answering", "replugged"])
def test_every_port_is_read(head_node, step):
    samples = Samples(head_node(f"{step}.prom"))
    assert samples.by(ERRORS, "guid", "port") == EXPECTED
    assert set(samples.by("infiniband_exporter_collect_errors", "collector").values()) == {0}
    assert set(samples.by("infiniband_exporter_collect_timeouts", "collector").values()) == {0}


def test_the_links_are_those_of_ibnetdiscover(head_node):
    rows = re.findall(r"^SW +\d+ +(\d+) (0x\w+) .* - .. +\d+ +(\d+) (0x\w+)", head_node("ports"), re.M)
    links = Samples(head_node("service.prom")).by("infiniband_switch_uplink_info", "port", "guid", "uplink_port", "uplink_guid")
    assert len(rows) == 48 and set(links) == set(rows)


def test_a_healthy_fabric_has_no_warning(head_node):
    assert [finding["check"] for finding in json.loads(head_node("service.findings"))["findings"]] == ["sm_no_standby"]


def test_the_kernel_log_is_read_only_with_the_drop_in(head_node):
    confined, granted = (json.loads(head_node(f"{step}.findings")) for step in ("service", "granted"))
    assert confined["conclusive"] and "/dev/kmsg" in json.dumps(confined["skipped"] + confined["skipped_in_part"])
    assert granted["conclusive"] and "/dev/kmsg" not in json.dumps(granted["skipped"] + granted["skipped_in_part"])


def test_the_host_collector_reads_an_infiniband_port(head_node):
    samples = Samples(head_node("service.prom"))
    assert samples.value("infiniband_host_port_info", device="sim_0", link_layer="InfiniBand", lid=1) == 1
    packets = [Samples(head_node(f"{step}.prom")).value("infiniband_host_port_packets_transmitted_total") for step in ("before", "answering", "replugged")]
    assert 0 < packets[0] < packets[1] < packets[2]


def test_only_the_packages_group_may_open_umad(head_node):
    assert head_node("umad.mode") == "root infiniband_exporter 660\n"
    assert Samples(head_node("denied.prom")).value("infiniband_up") == 0
    memory, line = head_node("denied.log").splitlines()
    assert "going without a memory" in memory
    assert "/dev/infiniband/umad0" in line and "udev rule" in line


def test_the_package_starts_nothing_and_stops_its_service_when_removed(head_node):
    assert head_node("installed.state") == head_node("removed.state") == "inactive\n"


def test_systemd_reloads_and_stops_the_daemon(head_node):
    assert Samples(head_node("reloaded.prom")).value("infiniband_switch_info", guid=switch_guid(1), switch="renamed") == 1
    assert head_node("stop.results").split() == ["success"] * 4


def test_the_kernels_timeouts_cost_only_the_silent_switch(head_node):
    samples = Samples(head_node("silent.prom"))
    assert samples.by(ERRORS, "guid", "port") == {place: value for place, value in EXPECTED.items() if place[0] != switch_guid(3)}
    assert [guid for guid, value in samples.by("infiniband_switch_collect_timeout", "guid").items() if value] == [switch_guid(3)]


@pytest.mark.parametrize("step", ["unplugged", "other_adapter"])
def test_no_counters_while_the_adapter_is_gone(head_node, step):
    samples = Samples(head_node(f"{step}.prom"))
    assert samples.value("infiniband_up") == 0 and not samples.select(ERRORS)


def test_the_unit_has_a_state_directory(head_node):
    events = json.loads(head_node("restarted.events"))["events"]
    assert [event["type"] for event in events] == ["exporter_started", "finding_raised", "exporter_started", "exporter_started"]


def test_the_partition_and_the_service_level_matter(head_node):
    """Every other step passes only at the index of the default partition, and at the manager's service level."""
    [finding] = [finding for finding in json.loads(head_node("other_partition.json"))["findings"] if finding["severity"] != "info"]
    assert finding["check"] == "counters_unreachable" and "full member of the partition 0x0001" in finding["summary"]


def test_plain_commands_agree_with_the_daemon_and_act_on_it(head_node):
    for way in "check", "own_reading":
        report = json.loads(head_node(f"plain.{way}"))
        assert [(found["check"], found["name"]) for found in report["findings"] if found["severity"] == "critical"] == [("device_unresponsive", "spine0001")]
    assert ("device_vanished", "spine0001") in [(event["type"], event["name"]) for event in json.loads(head_node("plain.events"))["events"]]
    assert [link["state"] for link in json.loads(head_node("plain.links"))["links"] if "spine0001" in (link["name"], link["peer"])] == ["down"] * 8
    last = json.loads(head_node("plain.last_events"))["events"]
    assert [event["type"] for event in last if event["by"] == "root"] == ["silence_added", "place_forgotten"]
    assert ("device_unresponsive", "retired") in [(event["check"], event["reason"]) for event in last]


def test_the_service_names_a_job_and_a_pod_until_they_end(head_node):
    def users(step, kind):
        return Samples(head_node(f"{step}.prom")).by(f"infiniband_host_user_{kind}", "hpc_job", "namespace", "pod", device="rxe0")

    assert users("users", "queue_pairs") == users("users", "contexts") == {("4711", "", ""): 1, ("", "ml", "train-0"): 1}
    assert users("no_users", "queue_pairs") == users("unseen", "queue_pairs") == {}
    assert Samples(head_node("unseen.prom")).value("infiniband_host_users_visible") == 0
