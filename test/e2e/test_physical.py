"""The collectors of access registers: what they send, what they find, and `cables`."""

import csv
import io
import json
import random
import re
import time
from collections import Counter

import pytest
from rig import registers as reg
from rig.exporter import Daemon, eventually, run, run_once
from rig.findings import QUIET, after_first_round, brief, check, check_json, events_of, findings_of, stored_events
from rig.prometheus import assert_parses
from rig.registers import ALL, TWO_HOURS_OF_BITS, At, Registers, row
from rig.simulator import Fabric
from rig.topologies import fat_tree, hca_guid, switch_guid, switch_id

OFTEN = [f"{flag}.interval=300ms" for flag in ALL]
RECEIVED = "infiniband_switch_phy_received_bits_total"


def at(fabric, switch, port=0):
    return At(fabric.lids()[switch_guid(switch)], port)


def has_read(daemon):
    return eventually(lambda: daemon.json("/api/v1/findings")["conclusive"])


def test_only_listed_gets_are_sent_one_at_a_time_and_none_by_default(fabric, tmp_path):
    registers = Registers(fabric)
    run_once("--collector.hca", fabric=fabric, env=registers.env)
    for command in ["check", "--interval=0"], ["report", f"{tmp_path}/bug.tar.gz"]:
        assert run(*command, fabric=fabric, env=registers.env).returncode == 0
    assert registers.sent() == []
    with Daemon(*ALL, *OFTEN, "--collector.hca", "--ibnetdiscover.cache-ttl=1s", fabric=fabric, env=registers.env) as daemon:
        has_read(daemon)
        fabric.console(f'Unlink "{switch_id(1)}"[6]')
        eventually(lambda: any(sent.register == reg.PDDR and sent.mad[43] == 6 for sent in registers.sent()))
    assert run("report", f"{tmp_path}/bug.tar.gz", *ALL, fabric=fabric, env=registers.env).returncode == 0
    port = 0x00FF7000 << 32  # The number, and how it is meant.
    allowed = {reg.PPCNT: (port, {0x16 << 32, 0x22 << 32, 0x23 << 32}), reg.PDDR: (port, {3, 0x20000003, 6}), reg.MFSM: (0xFF << 56, {0})}
    allowed |= dict.fromkeys((reg.PPHCR, reg.PLIB, reg.PMLP), (port, {0})) | dict.fromkeys((0, reg.MSGI, reg.MTMP, reg.MFCR, reg.FORE, reg.MSPS), (0, {0}))
    for sent in registers.sent():
        index, constants = allowed[sent.register]
        assert sent.mad[:4] == bytes([1, 0x0A, 1, 1]) and sent.mad[16:18] == (b"\0\x51" if sent.register else b"\0\x17") and sent.in_flight == 1
        assert not any(sent.mad[24:36] + sent.mad[44:]) and int.from_bytes(sent.mad[36:44], "big") & ~index in constants
    assert {sent.register for sent in registers.sent()} == set(allowed)


def test_a_healthy_fabric_is_quiet(fabric):
    status, report = check_json(*ALL, "--collector.hca", fabric=fabric, env=Registers(fabric).env)
    assert (status, report["findings"]) == (0, [])
    assert not {"link_ber", "cable_alarm", "switch_hardware"} & {skipped["check"] for skipped in report["skipped"]}


FAULTS = {
    "symbol errors": (lambda port: port.bit_errors(symbol=50_000), ("link_ber", "warning", 6), "symbol bit error ratio of 3e-11"),
    "effective errors": (lambda port: port.bit_errors(effective=50_000), ("link_ber", "warning", 6), "an effective"),
    "few symbol errors": (lambda port: port.bit_errors(symbol=720), ("link_ber", "warning", 6), "symbol bit error ratio of 5e-13"),
    "more than resending excuses": (lambda port: port.bit_errors(effective=43_000_000) + port.retransmissions(1), ("link_ber", "warning", 6), "effective bit error ratio of 3e-08"),
    "raw errors": (lambda port: port.bit_errors(lanes=[10**11, 0, 0, 0]), ("link_ber", "warning", 6), "raw bit error ratio of 7e-05"),
    "no margin": (lambda port: port.histogram(*[1000] * 14), ("link_ber", "warning", 6), "little margin"),
    "dark lane": (lambda port: port.module(received=(900, 900, 0, 900)), ("cable_alarm", "warning", 6), "received light of lane 2 is dark (limit -13.3 dBm)"),
    "dark lane in dBm": (lambda port: port.module(received=(900, 900, 0, 900), has_microwatts=False) + At(port.lid).module(has_microwatts=False), ("cable_alarm", "warning", 6), "lane 2 is dark"),
    "hot module": (lambda port: port.module(celsius=85), ("cable_alarm", "warning", 6), "85 °C (limit 80 °C)"),
    "hot twin-port module": (lambda port: port.module(b"TWIN", celsius=85) + At(port.lid, 7).module(b"TWIN", celsius=85), ("cable_alarm", "warning", 6), "(cable TWIN)"),
    "hot switch": (lambda port: port.temperature(107), ("switch_hardware", "critical", None), "107 °C (limit 105 °C)"),
    "stopped fan": (lambda port: port.fan(3, 0) + row(reg.FORE, reg.Body().bits(0, 16, 8), lid=port.lid), ("switch_hardware", "warning", None), "fan 3 stands still"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_once_at_its_place(fabric, fault):
    plant, (name, severity, port), evidence = FAULTS[fault]
    _, report = check_json(*ALL, fabric=fabric, env=Registers(fabric, plant(at(fabric, 1, 6))).env)
    assert brief(report["findings"]) == [(name, severity, "leaf0001", port)] and evidence in report["findings"][0]["summary"]
    assert bool(report["findings"][0]["serial_number"]) == bool(port)


HARMLESS = {
    "errors that were sent again": lambda port: port.bit_errors(effective=4300) + port.retransmissions(0, rejected=4300),
    "errors of a link that has just trained": lambda port: port.bit_errors(symbol=500, bits=10**13, minutes=1),
    "the dark lanes of the other half of a split cable": lambda port: port.module(received=(900, 900, 0, 0)) + port.lanes(0, 1),
    "a guess at a power supply": lambda port: port.supplies(0x50000010, 0),
    "a managed switch's fans": lambda port: port.fan(0, 0),
}


@pytest.mark.parametrize("oddity", HARMLESS)
def test_what_is_no_fault(fabric, oddity):
    assert check(*ALL, fabric=fabric, env=Registers(fabric, HARMLESS[oddity](at(fabric, 1, 6))).env) == (0, [])


def test_a_link_that_is_noisy_at_both_ends_is_one_finding(fabric):
    registers = Registers(fabric, At(fabric.lids()[hca_guid(5)]).bit_errors(symbol=10**6), at(fabric, 1, 2).bit_errors(symbol=10**6))
    assert check("--collector.phy", "--collector.hca", fabric=fabric, env=registers.env) == (1, [("link_ber", "warning", "leaf0001", 2)])


def test_bit_errors_are_judged_by_their_rise_across_runs(fabric, tmp_path):
    port, registers = at(fabric, 1, 6), Registers(fabric)
    noisy = [("link_ber", "warning", "leaf0001", 6)]
    # A year hides a burst from the device's own figure; then the errors stop; then someone clears the counters.
    for steps, errors, expected in (0, 0, []), (1, 5000, noisy), (1, 5000, noisy), (2, 5000, []), (-4379, 0, []):
        registers.set(port.bit_errors(symbol=errors, bits=TWO_HOURS_OF_BITS * (4380 + steps) - 10**14 * (steps < 0)) if steps <= 0 else port.bit_errors(symbol=errors, bits=TWO_HOURS_OF_BITS * 4380 + steps * 10**14))
        assert check("--collector.phy", f"--state.directory={tmp_path}", fabric=fabric, env=registers.env)[1] == expected, steps


def test_three_errors_in_twelve_minutes_are_summed_over_readings(fabric, tmp_path):
    port, registers = at(fabric, 1, 6), Registers(fabric)
    for errors in range(4):  # One in each four minutes at 400 Gb/s.
        registers.set(port.bit_errors(symbol=errors, bits=TWO_HOURS_OF_BITS + errors * 96 * 10**12) + port.retransmissions(0))
        found = check("--collector.phy", "--findings.raw-ber=1e-5", f"--state.directory={tmp_path}", fabric=fabric, env=registers.env)[1]
        assert found == [("link_ber", "warning", "leaf0001", 6)] * (errors == 3)


def test_the_unused_lanes_of_a_2x_link_may_be_dark():
    with Fabric(fat_tree(rates={(1, 2): "2xHDR"})) as fabric:
        port = at(fabric, 1, 2)
        for received, expected in ((900, 900, 0, 0), []), ((900, 0, 0, 0), [("cable_alarm", "warning", "leaf0001", 2)]):
            env = Registers(fabric, port.module(received=received) + port.lanes(0, 1, 2, 3)).env
            assert check("--collector.cable", "--findings.ignore=link_degraded", fabric=fabric, env=env)[1] == expected


@pytest.mark.parametrize("answer", ["nothing", reg.NO_METHOD, "no registers"])
def test_a_device_without_registers_costs_no_error_and_no_series(fabric, answer):
    refusals = [row(number, status=reg.NO_REGISTER) for number in (reg.PPCNT, reg.PDDR)] if answer == "no registers" else [row(reg.MGIR, status=reg.NO_METHOD)]
    env = fabric.env if answer == "nothing" else Registers(fabric, *refusals).env
    samples = run_once("--collector.phy", "--collector.cable", *["--collector.hardware"] * (answer != "no registers"), fabric=fabric, env=env)
    assert not [name for name in samples.series if any(part in name for part in ("_phy_", "_cable_", "hardware", "ibswinfo"))]
    assert {*samples.by("infiniband_exporter_collect_errors", "collector").values(), *samples.by("infiniband_exporter_collect_timeouts", "collector").values()} == {0}
    assert samples.value("infiniband_findings_conclusive") == 1 and not samples.select("infiniband_findings", check="link_ber")


def test_what_was_learnt_or_refused_is_not_asked_again_and_silence_ever_more_rarely(fabric):
    silent = at(fabric, 2).lid
    registers = Registers(fabric, row(reg.MSPS, status=reg.NO_REGISTER), row(reg.PPCNT, mask=0x3F << 32, value=0x22 << 32, status=reg.BAD_INDEX), row(reg.MGIR, lid=silent, status=reg.SILENCE))
    with Daemon(*ALL, *OFTEN, "--no-collector.hca", "--perfquery.retries=0", fabric=fabric, env=registers.env):
        eventually(lambda: sum(sent.register == reg.MTMP for sent in registers.sent()) >= 5 * 12)
    counts = Counter(sent.register for sent in registers.sent())
    assert (counts[reg.MSPS], counts[reg.PPHCR], counts[reg.PMLP], counts[reg.PLIB]) == (5, 40, 40, 5 * 15)
    assert sum(sent.register == reg.PPCNT and sent.mad[39] == 0x22 for sent in registers.sent()) == 40
    assert 3 <= sum(sent.lid == silent for sent in registers.sent()) <= 3 * counts[reg.MTMP] / 5 / 2


def test_a_device_that_falls_silent_is_a_doubt_and_keeps_its_finding(fabric):
    port = at(fabric, 1, 6)
    registers = Registers(fabric, port.module(celsius=85))
    with Daemon(QUIET, *ALL, *OFTEN, fabric=fabric, env=registers.env) as daemon:
        has_read(daemon)
        registers.set(*(row(number, lid=port.lid, status=reg.SILENCE) for number in (reg.PDDR, reg.PPCNT)))
        samples = daemon.scrape_until(lambda samples: samples.value("infiniband_exporter_collect_timeouts", collector="cable") == 1)
        assert not samples.select("infiniband_switch_cable_info", guid=switch_guid(1)) and len(samples.select("infiniband_switch_cable_info")) == 40
        assert samples.value("infiniband_findings_conclusive") == 0 and samples.value("infiniband_exporter_reading_age_seconds", collector="cable") > 0
        assert findings_of(daemon) == [("cable_alarm", "warning", "leaf0001", 6)]


def test_a_switch_that_takes_only_its_own_port_numbers(fabric):
    registers = Registers(fabric, row(reg.PPCNT, mask=3 << 46, value=1 << 46, status=reg.BAD_INDEX), at(fabric, 1, 6).bit_errors(bits=7 * 10**14))
    received = run_once("--collector.phy", fabric=fabric, env=registers.env).by(RECEIVED, "guid", "port")
    assert len(received) == 48 and [place for place, bits in received.items() if bits == 7 * 10**14] == [(switch_guid(1), "6")]


def test_keys_and_shards(fabric, tmp_path):
    env = Registers(fabric, key=0x5EC2E7).env
    skipped = {entry["check"]: entry["reason"] for entry in check_json("--collector.phy", fabric=fabric, env=env)[1]["skipped"]}
    assert "--fabric.vs-key-file" in skipped["link_ber"]
    (tmp_path / "key").write_text("0x5ec2e7\n")
    shards = [run_once("--collector.phy", f"--fabric.vs-key-file={tmp_path}/key", f"--fabric.shard={number}/2", fabric=fabric, env=env).by(RECEIVED, "guid", "port") for number in (1, 2)]
    assert all(shards) and len(shards[0]) + len(shards[1]) == len(shards[0] | shards[1]) == 48
    (tmp_path / "key").write_text("".join(f"{switch_guid(index)} {0x5EC2E7 + (index == 3):#018x}\n\n" for index in range(6)))
    status, report = check_json("--collector.phy", f"--fabric.vs-key-file={tmp_path}/key", fabric=fabric, env=env)
    assert status == 3 and report["doubts"] == ["for phy, 1 device is not answering: leaf0003"]


def test_registers_are_not_filed_under_a_device_that_lost_its_lid(fabric):
    lids = fabric.lids()
    first, second = lids[switch_guid(2)], lids[switch_guid(3)]
    registers = Registers(fabric, At(first).bit_errors(bits=2 * 10**14), At(second).bit_errors(bits=3 * 10**14))
    with Daemon("--collector.phy", OFTEN[0], "--findings.interval=0", fabric=fabric, env=registers.env) as daemon:
        has_read(daemon)
        fabric.console(f'Baselid "{switch_id(2)}"[0] {second}', f'Baselid "{switch_id(3)}"[0] {first}')
        count = len(registers.sent())
        eventually(lambda: len(registers.sent()) > count + 300)
        samples = daemon.scrape("?collect[]=phy")
    assert samples.select(RECEIVED, guid=switch_guid(0)) and not samples.select(RECEIVED, guid=switch_guid(2)) + samples.select(RECEIVED, guid=switch_guid(3))


def test_a_fall_has_its_reason_and_a_new_cable_is_an_event(fabric):
    near, far = at(fabric, 1, 6), at(fabric, 5, 3)
    registers = Registers(fabric, near.fall(2, 21, 23), far.fall(1, 23), near.module(b"OLD"), far.module(b"OLD"))
    with Daemon(QUIET, *ALL, "--ibnetdiscover.cache-ttl=300ms", fabric=fabric, env=registers.env) as daemon:
        has_read(daemon)
        fabric.console(f'Unlink "{switch_id(1)}"[6]')
        [finding] = eventually(lambda: daemon.json("/api/v1/findings")["findings"])
        reason = "the cable was unplugged, caused at spine0001/3"
        assert finding["summary"].endswith(f"is down: {reason} (cable OLD)")
        assert [event["summary"] for event in events_of(daemon) if event["type"] == "link_down"] == [f"leaf0001/6 - spine0001/3 went down: {reason}"]
        registers.set(near.module(b"NEW"), far.module(b"NEW"))
        fabric.console(f'ReLink "{switch_id(1)}"[6]')
        daemon.scrape_until(lambda samples: len(samples.select("infiniband_switch_cable_info", serial_number="NEW")) == 2)  # Long before its turn.
        time.sleep(0.3)
        assert [event["summary"] for event in events_of(daemon) if event["type"] == "cable_changed"] == ["leaf0001/6 - spine0001/3 has the cable NEW at leaf0001/6, and had OLD"]


def test_a_cable_that_changed_between_two_runs(fabric, tmp_path):
    registers = Registers(fabric)
    for serial in b"OLD", b"NEW", b"NEW":
        registers.set(at(fabric, 1, 2).module(serial))
        run_once("--collector.cable", f"--state.directory={tmp_path}", fabric=fabric, env=registers.env)
    assert [(event["name"], event["port"]) for event in stored_events(tmp_path) if event["type"] == "cable_changed"] == [("leaf0001", 2)]


def test_cables_needs_no_flag_and_says_what_a_daemon_says(fabric):
    env = Registers(fabric, at(fabric, 1, 2).module(b"SN42", kind=reg.ACTIVE, length=5)).env
    own = json.loads(run("cables", "--format=json", "--match=leaf0001", fabric=fabric, env=env).stdout)
    assert len(own["cables"]) == 8 and (own["cables"][1]["type"], own["cables"][1]["length_meters"]) == ("active", 5)
    assert [(end["name"], end["port"], end["serial_number"]) for end in own["cables"][1]["ends"]] == [("leaf0001", 2, "SN42"), ("node00005 mlx5_0", 1, "MT2001FT00001")]
    with Daemon("--no-collector.phy", fabric=fabric, env=env) as daemon:
        after_first_round(daemon)
        assert json.loads(run("cables", "--format=json", "--match=leaf0001", f"--url=localhost:{daemon.port}").stdout) == own
        text = run("cables", "--match=node00005", f"--url=localhost:{daemon.port}").stdout
        assert "SN42 / MT2001FT00001" in text and "-3.0 dBm" in text and text.endswith("1 cable.\n")
    assert "need --collector.cable" in run("cables", "--fabric.backend=tools", fabric=fabric).stdout
    assert "cannot be read" in run("cables", "--fabric.device=nope").stderr


def test_any_bytes_in_a_vendors_strings_stay_text(fabric):
    chance = random.Random(1)
    texts = [b"=cmd|'/c calc'!A", b" +1+1", b'a;=1+1;"\n\x1b[31m', b"@SUM(1)", b"\t-2", b"\xff" * 16, *(chance.randbytes(16) for _ in range(2))]
    lid = at(fabric, 1).lid
    env = Registers(fabric, *(At(lid, port).module(text, text, celsius=99) for port, text in enumerate(texts, 1)), At(lid).serial_numbers(texts[2], texts[5])).env
    assert_parses(run_once(*ALL, fabric=fabric, env=env).text)
    assert len(json.loads(run("cables", "--format=json", fabric=fabric, env=env).stdout)["cables"]) == 32
    assert "\x1b" not in run("cables", fabric=fabric, env=env).stdout + run("check", "--interval=0", *ALL, fabric=fabric, env=env).stdout

    def is_formula(cell):
        """Light is a negative number of dBm, and a spreadsheet should read it as one."""
        return cell.strip().startswith(tuple("=+-@")) and not re.fullmatch(r"-\d+(\.\d+)?", cell)

    table = run("cables", "--format=csv", fabric=fabric, env=env).stdout
    assert [len(cells) for cells in csv.reader(io.StringIO(table))] == [21] * 33 and "'=cmd" in table
    for delimiter in ",;\t":
        assert not [cell for cells in csv.reader(io.StringIO(table), delimiter=delimiter) for cell in cells if is_formula(cell)]


def test_hardware_serves_the_series_of_ibswinfo_and_both_are_judged(fabric, tmp_path):
    lines = ["part number | X", "uptime (d-h:m:s) | 1d-00:00:00", "PSU0 status | OK", " DC power | OK", " fan status | OK", " power (W) | 72", "PSU1 status | $state", "---", "temperature (C) | 45", "fan status | OK", "fan#1 (rpm) | 8493"]
    script = tmp_path / "ibswinfo"
    script.write_text(f'#!/bin/sh\ncase $2 in lid-{at(fabric, 2).lid},*) state=ERROR;; *) state=OK;; esac\ncat <<END\n' + "\n".join(lines) + "\nEND\n")
    script.chmod(0o755)
    scripted = ["--collector.ibswinfo", f"--ibswinfo.path={script}"]
    native = run_once("--collector.hardware", fabric=fabric, env=Registers(fabric).env)
    assert set(run_once(*scripted, fabric=fabric).series) == set(native.series)
    assert native.by("infiniband_switch_power_supply_watts", "psu", guid=switch_guid(1)) == {"0": 154, "1": 154}
    assert check(*scripted, fabric=fabric) == (1, [("switch_hardware", "warning", "leaf0002", None)])
    assert "choose one" in run("check", "--collector.hardware", *scripted).stderr
    whole = script.read_text()
    for known_to_be_false in whole.replace("PSU0 status | OK", "PSU0 status | $state"), whole.replace("part number | X", "firmware version | 0.0000.0000"):
        script.write_text(known_to_be_false)
        assert check(*scripted, fabric=fabric) == (0, [])
