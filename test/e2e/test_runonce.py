"""The textfile."""

import os
import fcntl
import subprocess
import time

import pytest
from rig import BINARY
from rig.exporter import Daemon, Samples, eventually, free_port, get, is_listening, run, run_once
from rig.simulator import Fabric
from rig.topologies import fat_tree, switch_guid, switch_id


@pytest.fixture
def output(tmp_path):
    (tmp_path / "textfiles").mkdir()
    (tmp_path / "textfiles/fabric.prom").write_text("old 1\n")
    return tmp_path / "textfiles/fabric.prom"


def flags_for(output):
    return ["--exporter.runonce", "--exporter.output", str(output), f"--exporter.lockfile={output.parent.parent}/lock"]


def test_a_real_node_exporter_serves_it(fabric, output):
    fabric.set_counters(switch_id(2), 3, SymbolErrorCounter=7)
    assert run(*flags_for(output), "--collector.switch.rcv-err-details", fabric=fabric, umask=0o077).returncode == 0
    assert output.stat().st_mode & 0o777 == 0o644
    port = free_port()
    flags = ["--collector.disable-defaults", "--collector.textfile", f"--collector.textfile.directory={output.parent}"]
    with subprocess.Popen(["prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{port}", *flags]) as node_exporter:
        try:
            eventually(lambda: is_listening(port))
            response, body = get(port, "/metrics")
        finally:
            node_exporter.terminate()
    samples = Samples(body.decode())
    assert response.status == 200 and samples.value("node_textfile_scrape_error") == 0
    assert samples.value("infiniband_switch_port_symbol_error_total", guid=switch_guid(2), port=3) == 7
    assert abs(samples.value("infiniband_exporter_last_execution", collector="switch-runonce") - time.time()) < 60
    assert set(samples.by("infiniband_switch_collect_error", "collector")) == {"switch-runonce", "switch-runonce-rcv-err"}


def test_a_split_set_up_serves_no_series_twice(fabric):
    details = run_once("--no-collector.switch.base-metrics", "--collector.switch.rcv-err-details", fabric=fabric)
    with Daemon(fabric=fabric) as daemon:
        shared = {name for name, _ in daemon.scrape().keys() & details.keys()}
    assert len(details.series["infiniband_switch_port_looping_errors_total"]) == 48
    assert shared == {"infiniband_up", "infiniband_exporter_build_info", "infiniband_exporter_topology_age_seconds"}


def test_a_failing_fabric_still_gives_a_file(output):
    assert run(*flags_for(output), "--fabric.device=no_such_device").returncode == 0
    samples = Samples(output.read_text())
    assert samples.value("infiniband_up") == 0
    assert samples.value("infiniband_exporter_collect_errors", collector="ibnetdiscover-runonce") == 1


def test_a_second_run_is_refused(output, tmp_path):
    with open(tmp_path / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        result = run(*flags_for(output))
    assert result.returncode == 1 and "another run" in result.stderr
    assert output.read_text() == "old 1\n"


def test_the_lock_does_not_follow_a_link(output, tmp_path):
    (tmp_path / "lock").symlink_to(tmp_path / "victim")
    result = run(*flags_for(output))
    assert result.returncode == 1 and "symbolic link" in result.stderr
    assert not (tmp_path / "victim").exists()


def test_a_full_disk_leaves_the_old_file(fabric, output):
    script = f"""mount -t tmpfs -o size=16k none {output.parent} && echo old >{output}
        LD_PRELOAD={fabric.env["LD_PRELOAD"]} "$@"; echo $?; ls -A {output.parent}; cat {output}"""
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", BINARY, *flags_for(output)]
    result = fabric.run(command, env={**fabric.env, "LD_PRELOAD": ""})
    assert result.stdout.split() == ["1", "fabric.prom", "old"]
    assert "No space left" in result.stderr


@pytest.mark.parametrize("call", ["write", "fdatasync", "linkat", "rename"])
def test_a_kill_at_any_step_leaves_the_old_file_and_no_growing_litter(output, call):
    with Fabric(fat_tree(3, 4)) as fabric:
        strace = ["strace", "-qq", "-o", "/dev/null", f"--inject={call}:signal=KILL", "-E", f"LD_PRELOAD={fabric.env['LD_PRELOAD']}"]
        for _ in range(3):
            killed = fabric.run([*strace, BINARY, *flags_for(output)], env={**fabric.env, "LD_PRELOAD": ""})
            assert killed.returncode != 0 and output.read_text() == "old 1\n"
            assert {path.name for path in output.parent.iterdir()} <= {"fabric.prom", ".fabric.prom.tmp"}
        assert run(*flags_for(output), fabric=fabric).returncode == 0
    assert list(output.parent.iterdir()) == [output]
    assert Samples(output.read_text()).value("infiniband_up") == 1


def test_a_strict_umask_locks_nobody_out_and_a_link_is_followed(tmp_path):
    (tmp_path / "textfiles").mkdir()
    (tmp_path / "out.prom").symlink_to("textfiles/ib.prom")
    flags = ["--no-collector.switch", "--exporter.runonce", f"--exporter.output={tmp_path}/out.prom", f"--exporter.lockfile={tmp_path}/lock"]
    for _ in range(2):
        assert run(*flags, umask=0o077).returncode == 0
        assert (tmp_path / "out.prom").is_symlink() and "infiniband_" in (tmp_path / "textfiles/ib.prom").read_text()
    assert (tmp_path / "lock").stat().st_mode & 0o777 == 0o644
    if os.geteuid() == 0:
        os.lchown(tmp_path / "out.prom", 65534, 65534)
        assert "another user's symbolic link" in run(*flags).stderr
