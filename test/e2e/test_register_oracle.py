"""What is exported from access registers, against what NVIDIA's mstlink and mstreg print for the same contents."""

import json
import random
import re
from math import log10

import pytest
from rig.exporter import run_once
from rig.registers import ALL, COPPER, OSFP, QSFP28, SWITCH_IB_2, At, Registers
from rig.topologies import switch_guid

GUID = switch_guid(1)
EVERYTHING = (*ALL, "--collector.phy.lanes", "--collector.phy.histogram", "--collector.cable.lanes")


def fields_of(text):
    return {name: int(value, 16) for name, value in re.findall(r"^(\S+) +\| (0x\w+)", text, re.M)}


def numbers_in(text):
    """The values, without the limits in brackets."""
    return [float(value) for value in text.partition(" [")[0].split(",")]


def word(chance, length):
    return "".join(chance.choices("ABCDEFGHJK0123456789", k=length)).encode()


class Port:
    def __init__(self, fabric, number):
        self.fabric, self.at = fabric, At(fabric.lids()[GUID], number)

    def read(self, *rows):
        self.registers = Registers(self.fabric, *rows)
        self.samples = run_once(*EVERYTHING, fabric=self.fabric, env=self.registers.env)

    def ours(self, name):
        return self.samples.value(f"infiniband_switch_{name}", guid=GUID, port=self.at.port)

    def lanes(self, name):
        return [value for _, value in self.samples.select(f"infiniband_switch_{name}", guid=GUID, port=self.at.port)]

    def mstlink(self, section, *flags, **options):
        return json.loads(self.registers.tool("mstlink", self.at.lid, "-p", str(self.at.port), "--json", *flags, **options))["result"]["output"][section]

    def mstreg(self, name, indexes=""):
        return fields_of(self.registers.tool("mstreg", self.at.lid, "--get", "--reg_name", name, *(["--indexes", indexes] if indexes else [])))


@pytest.mark.parametrize("seed, is_edr", [(1, False), (2, False), (3, True)])
def test_bit_errors(fabric, seed, is_edr):
    chance = random.Random(seed)
    port = Port(fabric, chance.randint(1, 8))
    counts = [chance.randrange(10**9) * (seed != 2) for _ in range(2)]
    bins = [chance.randrange(1, 2**50) for _ in range(chance.randint(2, 16))]
    rows = port.at.bit_errors(*counts, [chance.randrange(2**40) for _ in range(4)], chance.randrange(2**55, 2**63))
    port.read(rows, port.at.histogram(*bins), port.at.retransmissions(chance.randrange(2**60)), At().chip(SWITCH_IB_2) * is_edr)
    chip = {"chip": 0x24B} if is_edr else {}
    theirs = port.mstlink("Physical Counters and BER Info", "-c", **chip)
    for ours, name in ("raw_ber", "Raw Physical BER"), ("effective_ber", "Effective Physical BER"), ("symbol_ber", "Symbol BER"):
        assert port.ours(f"phy_{ours}") == (None if theirs.get(name, "N/A") == "N/A" else 0 if theirs[name] == "15E-255" else float(theirs[name])), name
    for ours, name in ("effective", "Effective Physical Errors"), ("symbol", "Symbol Errors"):
        assert port.ours(f"phy_{ours}_errors_total") == (None if theirs.get(name, "N/A") == "N/A" else int(theirs[name])), name
    assert (port.ours("phy_symbol_ber") is None) == is_edr
    lanes = theirs["Raw Physical Errors Per Lane"]
    assert port.lanes("phy_lane_errors_total") == list(map(int, lanes.split(",") if is_edr else lanes["values"]))
    if is_edr:
        return
    histogram = port.mstlink("Histogram of FEC Errors", "--rx_fec_histogram", "--show_histogram")
    codewords = [int(histogram[f"Bin {index}"]["values"][1]) for index in range(len(histogram) - 1)]
    assert port.lanes("phy_fec_codewords_total") == codewords
    assert port.ours("phy_fec_highest_bin") == max(index for index, count in enumerate(codewords) if count)
    index = f"local_port={2 * port.at.port - 1},pnat=0,lp_msb=0,swid=0,prio_tc=0,grp_profile=0,plane_ind=0,port_type=0,lp_gl=0,grp="
    for group, ours, name in (0x16, "received_bits", "phy_received_bits"), (0x16, "corrected_bits", "phy_corrected_bits"), (0x22, "retransmitted_codewords", "plr_xmit_retry_codes"):
        fields = port.mstreg("PPCNT", f"{index}{group}")
        assert port.ours(f"phy_{ours}_total") == fields[f"{name}_high"] << 32 | fields[f"{name}_low"], name


@pytest.mark.parametrize("seed, form, lanes, has_microwatts", [(1, QSFP28, range(4), True), (2, QSFP28, range(4), False), (3, OSFP, range(4, 8), True), (4, QSFP28, range(2, 4), True)], ids=["sff", "dbm", "cmis", "split"])
def test_modules(fabric, seed, form, lanes, has_microwatts):
    chance = random.Random(seed)
    port = Port(fabric, chance.randint(1, 8))
    received, sent, bias = ([chance.randrange(100, 4000) for _ in range(8)] for _ in range(3))
    module = port.at.module(word(chance, 13), word(chance, 16), form=form, length=chance.randrange(1, 64) + 64 * chance.randrange(3), celsius=chance.randrange(-9, 90) or 1,
                            millivolts=chance.randrange(3000, 3600), received=received, sent=sent, bias=bias, has_microwatts=has_microwatts)
    port.read(module, port.at.lanes(*lanes))
    theirs = port.mstlink("Module Info", "-m")
    [info] = port.samples.labels("infiniband_switch_cable_info", guid=GUID, port=port.at.port)
    assert [info["vendor"], info["part_number"], info["serial_number"]] == [theirs[f"Vendor {name}"] for name in ("Name", "Part Number", "Serial Number")]
    assert info["type"] == "optical" and theirs["Cable Type"].startswith("Optical")
    assert port.ours("cable_length_meters") == pytest.approx(float(theirs["Transfer Distance [m]"]))
    assert [port.ours("cable_temperature_celsius")] == numbers_in(theirs["Temperature [C]"])
    assert [port.ours("cable_voltage_volts") * 1000] == pytest.approx(numbers_in(theirs["Voltage [mV]"]))
    # mstlink takes the number of lanes from the link, which the rig always shows it as 4x.
    assert [amperes * 1000 for amperes in port.lanes("cable_lane_bias_amperes")] == pytest.approx(numbers_in(theirs["Bias Current [mA]"])[: len(lanes)])
    for way, name in ("receive", "Rx"), ("transmit", "Tx"):
        watts = port.lanes(f"cable_lane_{way}_power_watts")
        assert len(watts) == len(lanes) and port.ours(f"cable_{way}_power_min_watts") == min(watts)
        assert [10 * log10(value * 1000) for value in watts] == pytest.approx(numbers_in(theirs[f"{name} Power Current [dBm]"])[: len(lanes)], abs=0.001)
    low = float(re.search(r"\[(.*)\.\.", theirs["Rx Power Current [dBm]"])[1])
    assert 10 * log10(port.ours("cable_receive_power_low_limit_watts") * 1000) == pytest.approx(low, abs=0.001)


def test_copper_has_no_optics(fabric):
    port = Port(fabric, 3)
    port.read(port.at.module(kind=COPPER, length=2))
    theirs = port.mstlink("Module Info", "-m")
    assert "copper" in theirs["Cable Type"] and theirs["Rx Power Current [dBm]"] == theirs["Temperature [C]"] == "N/A"
    ours = {name for name in port.samples.series if "_cable_" in name and port.samples.select(name, guid=GUID, port=3)}
    assert ours == {"infiniband_switch_cable_info", "infiniband_switch_cable_length_meters"}
    assert port.ours("cable_length_meters") == float(theirs["Transfer Distance [m]"])


def test_switch_health(fabric):
    chance, port = random.Random(5), Port(fabric, 1)
    at = At(port.at.lid)
    port.read(at.chip(uptime=chance.randrange(2**32), firmware=[chance.randrange(1, 99), chance.randrange(9999), chance.randrange(999)], psid=word(chance, 13)),
              at.serial_numbers(word(chance, 12), word(chance, 20)), at.temperature(chance.randrange(1, 800) / 8), at.fan(7, chance.randrange(1, 30000)))

    def text_of(fields, name):
        return b"".join(value.to_bytes(4, "big") for key, value in fields.items() if key.startswith(name + "[")).rstrip(b"\0").decode()

    general, numbers = port.mstreg("MGIR"), port.mstreg("MSGI")
    [info] = port.samples.labels("infiniband_switch_hardware_info", guid=GUID)
    assert [info["serial_number"], info["part_number"]] == [text_of(numbers, "serial_number"), text_of(numbers, "part_number")]
    assert info["firmware_version"] == port.mstlink("Tool Information")["Firmware Version"]
    psid = bytes(general[f"psid[{index}]"] for index in range(16))
    assert info["psid"] == psid.rstrip(b"\0").decode()
    assert port.samples.value("infiniband_switch_uptime_seconds", guid=GUID) == general["uptime"]
    assert port.samples.value("infiniband_switch_temperature_celsius", guid=GUID) * 8 == port.mstreg("MTMP", "sensor_index=0,slot_index=0,asic_index=0,ig=0,i=0")["temperature"]
    speeds = port.samples.by("infiniband_switch_fan_rpm", "fan", guid=GUID)
    assert len(speeds) == sum(bits.bit_count() for name, bits in port.mstreg("MFCR").items() if name.startswith("tacho_active")) and speeds["7"] == port.mstreg("MFSM", "tacho=7")["rpm"]
