"""The tools backend, sudo and ibswinfo."""

import csv
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from rig import BINARY, ROOT
from rig.exporter import Daemon, Samples, eventually, run_once
from rig.simulator import Fabric, Wire
from rig.topologies import fat_tree, hca_guid, switch_guid, switch_id

SYMBOL_ERRORS = "infiniband_switch_port_symbol_error_total"
INHERITED = ["--collector.disable-defaults", "--collector.switch", "--collector.hca", "--collector.switch.rcv-err-details", "--collector.hca.rcv-err-details"]
MOVING = ("_data_bytes_total", "transmit_packets_total", "receive_packets_total", "_seconds", "last_execution")


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def is_gone(pid):
    stat = Path(f"/proc/{pid}/stat")
    return not stat.exists() or ") Z " in stat.read_text()


@pytest.mark.parametrize("modern", [False, True])
@pytest.mark.parametrize("names", ["", f'\ufeff{hca_guid(3, port=0)}\t"mapped"\r\nbad\r\n'])
def test_both_backends_give_the_same_series(tmp_path, modern, names):
    (tmp_path / "map").write_text(names)
    flags = [*INHERITED, f"--ibnetdiscover.node-name-map={tmp_path / 'map' if names else ''}"]
    with Fabric(fat_tree(4, 8, rates={(1, 2): "1xFDR10"})) as fabric:
        fabric.set_counters(switch_id(1), 3, SymbolErrorCounter=7, PortXmitWait=8)
        fabric.set_counters(switch_id(1), 3, "PortRcvErrorDetails", PortLoopingErrors=9)
        env = Wire(fabric, modern=modern).env
        native, tools = (run_once(*flags, f"--fabric.backend={name}", fabric=fabric, env=env) for name in ("native", "tools"))
    assert native.keys() == tools.keys()
    for name in native.series:
        assert name.endswith(MOVING) or native.series[name] == tools.series[name]
    assert tools.value("infiniband_switch_port_looping_errors_total", guid=switch_guid(1), port=3) == 9
    assert len(tools.select("infiniband_hca_info", hca="mapped")) == bool(names)


def test_a_real_listing_and_an_unknown_speed(shared_data, tmp_path):
    edit = "/^SW    20 35 0x00066a00ec002def/s/QDR/ZDR/"
    lister = script(tmp_path / "ibnetdiscover", f"zcat {shared_data}/topologies/avakas.ports.gz | sed '{edit}'")
    samples = run_once(f"--ibnetdiscover.path={lister}", "--perfquery.path=/bin/false", "--collector.hca", "--ibnetdiscover.node-name-map=")
    states = list(samples.by("infiniband_switch_port_state", "guid", "port").values())
    assert (states.count(1), states.count(0), len(samples.series["infiniband_hca_info"])) == (857, 43, 281)
    rates = samples.by("infiniband_switch_port_rate_bytes_per_second", "guid", "port")
    assert sorted(rates.values()) == [2e9] + [4e9] * 855 and ("0x00066a00ec002def", "35") not in rates
    assert samples.value("infiniband_switch_uplink_info", guid="0x00066a00ec002def", port=35, uplink="QLogic 12800-180 GUID=0x00066a00e8001310 S207A")


def test_a_device_without_extended_counters(fabric, tmp_path):
    perfquery = script(tmp_path / "perfquery", 'case "$*" in *-x*) exit 255;; esac; perfquery "$@" | sed s/0x1300/0x1000/')
    samples = run_once(f"--perfquery.path={perfquery}", fabric=fabric)
    assert len(samples.series["infiniband_switch_port_transmit_data_bytes_total"]) == 48
    assert samples.value("infiniband_exporter_collect_errors", collector="switch-runonce") == 0


def test_the_log_says_why_perfquery_fails(fabric, tmp_path):
    perfquery = script(tmp_path / "perfquery", "echo 'sudo: a password is required' >&2; exit 1")
    with Daemon(f"--perfquery.path={perfquery}", fabric=fabric) as daemon:
        assert [daemon.scrape().value("infiniband_up") for _ in range(2)] == [0, 0]
        assert daemon.log().count("a password is required") == 1


def test_a_perfquery_that_hangs_with_children(fabric, tmp_path):
    hang = f'case "$*" in *{switch_guid(2)}*) trap "" TERM; sleep 60 & echo $! >{tmp_path}/pid; wait;; esac; exec perfquery "$@"'
    with Daemon(f"--perfquery.path={script(tmp_path / 'perfquery', hang)}", "--perfquery.timeout=5s", fabric=fabric) as daemon:
        samples = daemon.scrape()
        assert daemon.log().count("native backend") == 1
    assert len(samples.series[SYMBOL_ERRORS]) == 40
    assert samples.value("infiniband_switch_collect_timeout", guid=switch_guid(2)) == 1
    eventually(lambda: is_gone((tmp_path / "pid").read_text().strip()))


@pytest.fixture
def as_service_user(fabric):
    """Runs a command as infiniband_exporter, in a mount namespace where that user and the shipped rule exist."""
    if os.geteuid() != 0:
        pytest.skip("setting sudo up needs root")
    home = fabric.dir
    home.chmod(0o777)
    shutil.copy(BINARY, home)
    (home / "passwd").write_text(Path("/etc/passwd").read_text() + "infiniband_exporter:x:64123:64123::/:/bin/false\n")
    (home / "shadow").write_text("root:*:19000::::::\ninfiniband_exporter:*:19000::::::\n")
    (home / "env").write_text("".join(f"{name}={fabric.env[name]}\n" for name in ("LD_PRELOAD", "IBSIM_SOCKNAME", "SIM_HOST")))
    (home / "sudoers.d").mkdir()
    shutil.copy(ROOT / "sudoers/infiniband_exporter", home / "sudoers.d")
    (home / "sudoers.d/simulator").write_text(f"Defaults env_file={home}/env, !fqdn\ninfiniband_exporter ALL = NOPASSWD: {home}/hang\n")
    mounts = " && ".join(f"mount --bind {home}/{name} /etc/{name}" for name in ("passwd", "shadow", "sudoers.d"))
    launcher = ["unshare", "--mount", "sh", "-c", f'{mounts} && exec setpriv --reuid=64123 --regid=64123 --clear-groups "$@"', "sh"]
    return lambda *command: subprocess.run([*launcher, *command], cwd=home, capture_output=True, text=True, timeout=60)


def test_real_sudo_with_the_shipped_rule(fabric, as_service_user):
    runonce = ["./infiniband_exporter", "--sudo", "--exporter.runonce", "--exporter.output=-", "--exporter.lockfile=lock", *INHERITED]
    fabric.set_counters(switch_id(1), 3, SymbolErrorCounter=7)
    for reset in ["-R", "-G", switch_guid(1), "3"], ["-l", "-G", switch_guid(1), "3", "-r"]:
        assert as_service_user("sudo", "-n", "perfquery", *reset).returncode == 1
    (fabric.dir / "map").write_text("0x1 name\n")
    for flags in ["--ibnetdiscover.node-name-map="], ["--ibnetdiscover.node-name-map=map"], ["--fabric.device=ibsim0", "--fabric.port=1"]:
        result = as_service_user(*runonce, *flags)
        samples = Samples(result.stdout)
        assert samples.value(SYMBOL_ERRORS, guid=switch_guid(1), port=3) == 7, result.stderr
        assert set(samples.by("infiniband_exporter_collect_errors", "collector").values()) == {0}

    script(fabric.dir / "hang", "echo $$ >pid; exec sleep 60")
    samples = Samples(as_service_user(*runonce, f"--ibnetdiscover.path={fabric.dir}/hang", "--ibnetdiscover.timeout=1s").stdout)
    assert samples.value("infiniband_exporter_collect_timeouts", collector="ibnetdiscover-runonce") == 1
    eventually(lambda: is_gone((fabric.dir / "pid").read_text().strip()), 5)


def test_the_rule_for_an_old_sudo(fabric, as_service_user):
    shutil.copy(ROOT / "sudoers/infiniband_exporter-old-sudo", fabric.dir / "sudoers.d/infiniband_exporter")
    fabric.set_counters(switch_id(1), 3, SymbolErrorCounter=7)
    port = ["-G", switch_guid(1), "3"]
    for reset in ["-R", *port], [*port, "-r"], ["-lR", *port], ["--Reset_only", *port], ["-l R", *port], ["-l\x01R", *port]:
        assert as_service_user("sudo", "-n", "perfquery", *reset).returncode != 0
    assert as_service_user("sudo", "-n", "ibnetdiscover", "written").returncode == 1 and not (fabric.dir / "written").exists()
    runonce = ["./infiniband_exporter", "--sudo", "--exporter.runonce", "--exporter.output=-", "--exporter.lockfile=lock", *INHERITED]
    samples = Samples(as_service_user(*runonce).stdout)
    assert samples.value(SYMBOL_ERRORS, guid=switch_guid(1), port=3) == 7
    assert set(samples.by("infiniband_exporter_collect_errors", "collector").values()) == {0}


@pytest.mark.parametrize(
    "name, status, error, watts, celsius, fans",
    [
        ("test1", 0, 0, {"0": 72, "1": 71}, 45, 8),
        ("test2", 0, 0, {"0": 154, "1": 134}, 53, 9),
        ("test3", 0, 0, {"0": 287}, 47, 9),
        ("test-err1", 0, 1, {"1": 71}, 45, 8),
        ("test-err2", 0, 1, {"0": 72, "1": 71}, None, 8),
        ("test-err3", 0, 1, {"0": 72, "1": 71}, 45, 7),
        ("test1-missing", 0, 1, {"1": 71}, None, 7),
        ("test1", 1, 1, {"0": 72, "1": 71}, 45, 8),
    ],
)
def test_ibswinfo_output(fabric, shared_data, tmp_path, name, status, error, watts, celsius, fans):
    ibswinfo = script(tmp_path / "ibswinfo", f"sed '/^GUID/s/0x.*/{switch_guid(1)}/' {shared_data}/ibswinfo/{name}.out; exit {status}")
    samples, guid = run_once("--collector.ibswinfo", f"--ibswinfo.path={ibswinfo}", fabric=fabric), switch_guid(1)
    assert samples.value("infiniband_switch_collect_error", collector="ibswinfo-runonce", guid=guid) == error
    assert samples.by("infiniband_switch_power_supply_watts", "psu", guid=guid) == watts
    assert samples.value("infiniband_switch_temperature_celsius", guid=guid) == celsius
    assert len(samples.select("infiniband_switch_fan_rpm", guid=guid)) == fans
    assert samples.value("infiniband_switch_hardware_info", guid=guid, switch="leaf0001") == 1
    if name == "test3":
        assert set(samples.by("infiniband_switch_power_supply_fan_status_info", "psu", "status", guid=guid)) == {("0", "OK"), ("1", "ERROR")}
        assert samples.value("infiniband_switch_fan_status_info", guid=guid, status="OK") == 1
        assert samples.value("infiniband_switch_uptime_seconds", guid=guid) == 67 * 86400 + 4 * 3600 + 19 * 60 + 16
        with open(shared_data / "compatible-metrics.tsv") as table:
            for row in csv.DictReader(table, delimiter="\t"):
                if row["counter"] == "(ibswinfo)":
                    assert (samples.types[row["name"]], ",".join(sorted(samples.labels(row["name"])[0]))) == (row["type"], row["labels"])


def test_ibswinfo_runs_in_the_background(fabric, tmp_path):
    lids = fabric.lids()
    body = f"""echo "$*" >>{tmp_path}/calls; until [ -e {tmp_path}/go ]; do sleep .05; done
        lid=${{2%%,*}}; [ $lid = lid-{lids[switch_guid(2)]} ] && echo "GUID | {switch_guid(3)}"; echo "temperature (C) | ${{lid#lid-}}" """
    with Daemon("--collector.ibswinfo", f"--ibswinfo.path={script(tmp_path / 'ibswinfo', body)}", fabric=fabric) as daemon:
        samples = daemon.scrape()
        assert len(samples.series[SYMBOL_ERRORS]) == 48 and not samples.select("infiniband_switch_temperature_celsius")
        (tmp_path / "go").touch()
        samples = daemon.scrape_until(lambda samples: len(samples.select("infiniband_switch_ibswinfo_age_seconds")) == 6)
        daemon.scrape()
    assert samples.by("infiniband_switch_temperature_celsius", "guid") == {switch_guid(i): lids[switch_guid(i)] for i in (0, 1, 3, 4, 5)}
    assert sorted((tmp_path / "calls").read_text().splitlines()) == sorted(f"-d lid-{lids[switch_guid(i)]},ibsim0,1" for i in range(6))
