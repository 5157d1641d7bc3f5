"""What Slurm, NHC and node-problem-detector run."""

import getpass
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from rig import BINARY, ROOT
from rig.exporter import eventually
from rig.node import DOWN, Node, address_of
from rig.slurm import controller

BROKEN = "CRITICAL: 7 of 8 ports; mlx5_4 is down (Polling)"
UP = {"state": "4: ACTIVE", "rate": "400 Gb/sec (4X NDR)"}


class Installed:
    """The scripts beside the binary, on a node with eight rails."""

    def __init__(self, home):
        self.bin = shutil.copytree(ROOT / "health", home / "bin")
        (self.bin / "infiniband_exporter").symlink_to(BINARY)
        self.node = Node(home / "sys")
        self.node.rails()
        self.options = f"{self.node.flag} --state.directory={home}/state"

    def run(self, *command, options="", **env):
        return subprocess.run(command, env={"CHECK_OPTIONS": f"{self.options} {options}", **env}, capture_output=True, text=True, timeout=60)


@pytest.fixture
def host(tmp_path):
    return Installed(tmp_path)


def test_slurm_drains_and_resumes_only_its_own(host, tmp_path):
    with controller(tmp_path / "slurm", "gpu1 gpu2 gpu3") as slurm:

        def after_check(node, options=""):
            result = host.run(host.bin / "infiniband_exporter-slurm", options=options, SLURMD_NODENAME=node, SLURM_CONF=slurm.env["SLURM_CONF"])
            assert result.returncode == 0, result.stderr
            return slurm.state(node)

        slurm.run("scontrol", "update", "NodeName=gpu2", "State=DRAIN", "Reason=new DIMM").check_returncode()
        slurm.run("scontrol", "update", "NodeName=gpu3", "State=DOWN", "Reason=no power").check_returncode()
        others = [("drained", "new DIMM"), ("down", "no power")]
        assert after_check("gpu1") == after_check("gpu1", "--mistyped") == ("idle", "none")
        assert [after_check("gpu2"), after_check("gpu3")] == others

        host.node.set("mlx5_4", DOWN)
        assert after_check("gpu1") == after_check("gpu1", "--mistyped") == ("drained", f"infiniband_exporter: {BROKEN}")
        assert [after_check("gpu2"), after_check("gpu3")] == others
        host.node.remove("mlx5_5")
        assert "mlx5_5 is gone" in after_check("gpu1")[1]

        host.node.reboot()
        host.node.rails()
        assert after_check("gpu1") == ("idle", "none")

        host.node.set("mlx5_4", DOWN)
        after_check("gpu1")
        slurm.run("scontrol", "update", "NodeName=gpu1", "State=DRAIN", "Reason=RMA 8812").check_returncode()
        host.node.set("mlx5_4", UP)
        assert after_check("gpu1") == ("drained", "RMA 8812")


def test_a_reason_that_ends_in_a_quote_is_given_once(host, tmp_path):
    (tmp_path / "kmsg").write_text(f"3,7,5000000,-;mlx5_core {address_of(1)}: Fatal error 1 detected\n")
    with controller(tmp_path / "slurm", "gpu1") as slurm:
        for _ in range(2):
            result = host.run(host.bin / "infiniband_exporter-slurm", options=f"--path.kmsg={tmp_path}/kmsg", SLURMD_NODENAME="gpu1", SLURM_CONF=slurm.env["SLURM_CONF"])
            assert result.stdout.endswith('"\n') and slurm.state("gpu1") == ("drained", "infiniband_exporter: " + result.stdout.strip())
    assert (tmp_path / "slurm/log").read_text().count("reason set to") == 1


def test_slurms_own_reasons_and_reboots(host, tmp_path):
    with controller(tmp_path / "slurm", "gpu1 gpu2 gpu3 gpu4", RebootProgram="/bin/true") as slurm:

        def after_check(node):
            host.run(host.bin / "infiniband_exporter-slurm", SLURMD_NODENAME=node, SLURM_CONF=slurm.env["SLURM_CONF"]).check_returncode()
            return "DRAIN" in slurm.run("scontrol", "show", "node", node).stdout, slurm.state(node)[1]

        ours = True, f"infiniband_exporter: {BROKEN}"
        slurm.allocate("gpu4")  # The job keeps its reboot pending.
        host.node.set("mlx5_4", DOWN)
        for node, state, reason in ("gpu1", "DOWN", "Not responding"), ("gpu2", "DOWN", "new kernel : reboot issued"), ("gpu3", "DRAIN", "new DIMM : reboot issued"):
            slurm.run("scontrol", "update", f"NodeName={node}", f"State={state}", f"Reason={reason}").check_returncode()
        assert [after_check(f"gpu{number}") for number in (1, 2, 3, 4)] == [ours, ours, (True, "new DIMM : reboot issued"), ours]

        slurm.run("scontrol", "reboot", "ASAP", "gpu4").check_returncode()
        host.node.set("mlx5_4", UP)
        assert after_check("gpu4") == ours


def test_a_setting_names_slurms_folder(host, tmp_path):
    for name, body in {"sinfo": "echo none", "scontrol": f'echo "$@" >>{tmp_path}/calls'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    host.node.set("mlx5_4", DOWN)
    assert host.run(host.bin / "infiniband_exporter-slurm", SLURMD_NODENAME="gpu1", SLURM_BIN_DIR=str(tmp_path)).returncode == 0
    assert "update NodeName=gpu1 State=DRAIN" in (tmp_path / "calls").read_text()


def test_a_real_slurmd_drains_a_broken_node_and_takes_that_back(host, tmp_path):
    """slurmd passes no environment, so a wrapper stands in for /etc/sysconfig."""
    home, program = tmp_path / "slurm", tmp_path / "health-check"
    program.write_text(f"#!/bin/sh\nexport SLURM_CONF={home}/slurm.conf\nexec {host.bin}/infiniband_exporter-slurm {host.options}\n")
    program.chmod(0o755)
    own = {"SlurmdUser": getpass.getuser(), "SlurmdSpoolDir": home / "spool", "SlurmdPidFile": home / "slurmd.pid", "SlurmdLogFile": home / "slurmd.log"}
    with controller(home, "gpu1", HealthCheckProgram=program, HealthCheckInterval=1, **own) as slurm:
        with subprocess.Popen(["slurmd", "-D", "-N", "gpu1"], env=slurm.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as slurmd:
            try:
                eventually(lambda: (tmp_path / "state").exists())
                assert slurm.state("gpu1") == ("idle", "none")
                host.node.set("mlx5_4", DOWN)
                eventually(lambda: slurm.state("gpu1") == ("drained", f"infiniband_exporter: {BROKEN}"))
                host.node.set("mlx5_4", UP)
                eventually(lambda: slurm.state("gpu1") == ("idle", "none"))
            finally:
                slurmd.terminate()


def test_the_plugin_of_node_problem_detector(host):
    config = json.loads((ROOT / "health/node-problem-detector.json").read_text())
    [rule], [condition] = config["rules"], config["conditions"]
    assert rule["condition"] == condition["type"]

    def plugin(options=""):
        result = host.run(host.bin / Path(rule["path"]).name, options=options)
        return result.returncode, result.stdout.strip()

    assert plugin() == (0, "OK: 8 of 8 ports")
    assert plugin("--mistyped") == (2, "UNKNOWN: infiniband_exporter check ended with status 3 and no verdict")
    unusable = f"--state.directory={host.bin}/nhc.conf"
    assert plugin(unusable)[0] == 2 and plugin(unusable)[1].startswith("UNKNOWN: the state directory’s memory is incomplete")
    host.node.set("mlx5_4", DOWN)
    assert plugin() == (1, BROKEN) and plugin(unusable)[0] == 1 and plugin(unusable)[1].startswith(BROKEN)
    host.node.set("mlx5_4", UP | {"rate": "200 Gb/sec (4X HDR)"})
    assert plugin() == (1, "WARNING: mlx5_4 runs at 200G, not 400G")


def test_the_line_for_nhc(host):
    """NHC evaluates what follows the first ||, and gives it `die`, which evaluates its message between single quotes."""
    text = (ROOT / "health/nhc.conf").read_text().splitlines()[-1].partition("||")[2].replace("/usr/bin", str(host.bin))
    nhc = ["/bin/bash", "-c", """die() { eval echo "'$2'"; exit "$1"; }; eval $1""", "nhc", text]
    assert host.run(*nhc).returncode == host.run(*nhc, options="--mistyped").returncode == 0
    host.node.set("mlx5_4", DOWN)
    assert (host.run(*nhc).returncode, host.run(*nhc).stdout) == (1, BROKEN + "\n")

    host.node.set("mlx5_4", UP)
    (host.bin / "kmsg").write_text("3,1,1,-;mlx5_core 0000:10:00.0: device's health compromised $(echo)' `echo`\n")
    result = host.run(*nhc, options=f"--path.kmsg={host.bin}/kmsg")
    assert (result.returncode, result.stdout) == (1, 'CRITICAL: mlx5_0: its driver logged "device’s health compromised $(echo)’ `echo`"\n')
