"""Modules and LLDP on a real kernel. One boot under QEMU runs rig/guest/optics.sh."""

import json
import re
import shutil

import pytest
from rig import BINARY, SHARED_DATA, vm
from rig.ethernet import qsfp28
from rig.exporter import Samples
from rig.findings import codes

pytestmark = pytest.mark.skipif(not vm.CAN_BOOT, reason=vm.CANNOT_BOOT)
OWN = qsfp28("MT0001")
IMAGES = {"own": {"lower": OWN[0][:128].hex(), "00": OWN[0][128:].hex(), "03": OWN[3][128:].hex()}}
if SHARED_DATA.is_dir():
    IMAGES |= json.loads((SHARED_DATA / "modules.json").read_text())
for name, image in list(IMAGES.items()):
    # Debian 12's ethtool does not know this identifier, but knows the same layout under another.
    if image["lower"].startswith("1e"):
        IMAGES[name + " as QSFP-DD"] = image | {"lower": "18" + image["lower"][2:]}


@pytest.fixture(scope="module")
def optics(tmp_path_factory):
    out = tmp_path_factory.mktemp("optics")
    shutil.copy(BINARY, out / "infiniband_exporter")
    rows = []
    for device, image in enumerate(IMAGES.values()):
        for name, text in ({"00": "00" * 128} | image).items():
            place = (0x50, 0, 0) if name == "lower" else (0x51, 0, 0) if name == "a2" else (0x50, int(name, 16), 128)
            rows.append("{%d, %d, %d, %d, {%s}}" % (device, *place, ",".join(map(str, bytes.fromhex(text)[:128]))))
    (out / "images.h").write_text(f"#define DEVICES {len(IMAGES)}\nstatic const struct half_page halves[] = {{{','.join(rows)}}};\n")
    return vm.boot("optics.sh", "optics_nic", out)


def findings(optics, step, check):
    return [found for found in json.loads(optics(f"{step}.json"))["findings"] if found["check"] == check]


def test_every_step_in_the_guest_worked(optics):
    assert optics("failures") == ""


def told_by_ethtool(text, pattern, unit):
    return [float(number) for number in re.findall(rf"^\s*(?:{pattern})\s*: (-?[\d.]+) {unit}", text, re.M | re.I)]


# Ours, its factor, ethtool's unit, and the names of its values and of its limits.
MONITORS = [
    ("celsius", 1, "degrees C", "Module temperature", "Module temperature"),
    ("volts", 1, "V", "Module voltage", "Module voltage"),
    ("bias_amperes", 1000, "mA", r"Laser (?:tx )?bias current(?: \(Channel \d\))?", "Laser bias current"),
    ("transmit_watts", 1000, "mW", r"Laser output power|Transmit avg optical power \(Channel \d\)", "Laser output power"),
    ("receive_watts", 1000, "mW", r"(?:Receiver|Rcvr) signal (?:average optical power|avg optical power|OMA)(?: ?\(Channel \d\))?", "Laser rx power"),
]


@pytest.mark.parametrize("name", IMAGES)
def test_a_module_reads_as_in_ethtool(optics, name):
    number, image = list(IMAGES).index(name), IMAGES[name]
    [end] = [cable["ends"][0] for cable in json.loads(optics("cables.json"))["cables"] if cable["ends"][0]["netdev"] == f"optic{number}"]
    theirs = optics(f"optic{list(IMAGES).index(name + ' as QSFP-DD') if name + ' as QSFP-DD' in IMAGES else number}.ethtool")
    for ours, label in ("vendor", "name"), ("part_number", "PN"), ("serial_number", "SN"):
        # ethtool prints an underscore for each byte that is not text.
        assert re.sub("[^ -~]", "_", end[ours]).rstrip("_") == re.search(rf"Vendor {label}\s*: (.*)", theirs)[1].strip().rstrip("_")
    if "copper" in name:
        assert not end.keys() & {monitor[0] for monitor in MONITORS}
        return
    # ethtool divides CMIS bias by its multiplier, where it should multiply.
    multiplier = 1 << (bytes.fromhex(image["01"])[32] >> 3 & 3) if "01" in image else 1
    for key, factor, unit, values, limits in MONITORS:
        error = multiplier**2 if key == "bias_amperes" else 1
        expected = told_by_ethtool(theirs, values, unit)
        if key == "transmit_watts" and name.startswith("sff8636") and not bytes.fromhex(image["00"])[220 - 128] & 4:
            expected = []  # The module says that it does not measure this, and ethtool prints it anyway.
        ours = [value * factor / error for value in end.get(key, {}).get("values", [])]
        assert bool(ours) == bool(expected) and ours + [0] * (len(expected) - len(ours)) == pytest.approx(expected, abs=0.011 if key == "celsius" else 0.002), key
        for side in ("low", "high") if ours and end[key]["low"] is not None else ():
            assert [end[key][side] * factor / error] == pytest.approx(told_by_ethtool(theirs, f"{limits} {side} alarm threshold", unit), abs=0.011), (key, side)
    assert "receive_watts" in end


def test_no_latched_flag_is_read(optics):
    assert int(optics("our_latched_reads")) == 0 < int(optics("all_latched_reads"))


def test_fec_and_its_counts(optics):
    samples = Samples(optics("read.prom"))
    assert samples.value("infiniband_host_phy_fec_info", netdev="optic0", mode="rs") == 1
    assert [samples.value(f"infiniband_host_phy_{name}_total", netdev="optic0") for name in ("corrected_bits", "effective_errors", "received_bits")] == [5000, 7, None]
    assert samples.select("infiniband_host_phy_fec_info", netdev="uplink") == []


def test_without_the_privilege_only_the_modules_are_absent(optics):
    samples = Samples(optics("unprivileged.prom"))
    assert not any(name.startswith("infiniband_host_cable_") for name in samples.series) and "infiniband_host_phy_fec_info" in samples.series
    assert optics("unprivileged.log").count("CAP_NET_ADMIN") == 1


def test_a_module_that_does_not_answer_is_absent_and_a_doubt(optics):
    assert set(Samples(optics("removed.prom")).by("infiniband_host_cable_info", "netdev")) == {f"optic{number}" for number in range(1, len(IMAGES))}
    assert optics("removed.log").count("Input/output error") == 1 and "registers_unread" in codes(json.loads(optics("removed_check.json")))


def test_why_a_link_is_down(optics):
    [down] = findings(optics, "down", "port_down")
    assert down["summary"].endswith("autonegotiation failed (the two ends want different FEC)")


def test_lldpd_names_the_switch_and_its_pfc(optics):
    assert Samples(optics("heard.prom")).value("infiniband_host_neighbor_info", netdev="uplink", switch="leaf-r07", switch_port="swp17") == 1
    [found] = findings(optics, "mismatch", "roce_switch_mismatch")
    assert (found["peer"], found["peer_port_label"]) == ("leaf-r07", "swp17") and "priority 3 here, and for priority 4 at the switch" in found["summary"]
    assert findings(optics, "match", "roce_switch_mismatch") == findings(optics, "silent_on_pfc", "roce_switch_mismatch") == []
