"""The deployment files, the installed tree and the packages."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
import yaml
from rig import BINARY, BUILD, ROOT
from rig.exporter import Samples, run

UNITS = ["infiniband_exporter.service", "infiniband_exporter@user.service", "infiniband_exporter-runonce.service"]
RUNONCE = ["--exporter.runonce", "--exporter.output=-", "--exporter.lockfile=lock"]


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def assert_reads_the_fabric(result):
    assert len(Samples(result.stdout).select("infiniband_switch_port_symbol_error_total")) == 48, result.stderr


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", BUILD, "--prefix", path)
    return path


def test_the_built_binary_takes_no_library_from_the_working_directory(tmp_path):
    (tmp_path / "libsqlite3.so.0").write_text("not a library")
    assert subprocess.run([BINARY, "--version"], cwd=tmp_path, capture_output=True).returncode == 0


def test_the_installed_binary_works(prefix, fabric):
    assert_reads_the_fabric(fabric.run([prefix / "bin/infiniband_exporter", *RUNONCE]))


@pytest.mark.parametrize("sudo", [False, True])
def test_systemd_accepts_the_units(prefix, tmp_path, sudo):
    shutil.copytree(prefix / "lib/systemd/system", tmp_path, dirs_exist_ok=True)
    if sudo:
        (tmp_path / f"{UNITS[0]}.d").mkdir()
        shutil.copy(ROOT / "systemd/sudo.conf", tmp_path / f"{UNITS[0]}.d")
    units = [tmp_path / unit for unit in [*UNITS, "infiniband_exporter-runonce.timer"]]
    assert output_of("systemd-analyze", "verify", *units, env={**os.environ, "MANPATH": f"{prefix}/share/man:", "SYSTEMD_UNIT_PATH": f"{tmp_path}:"}) == ""


@pytest.mark.parametrize("unit", UNITS)
def test_the_units_are_hardened(prefix, unit):
    report = output_of("systemd-analyze", "security", "--offline=true", prefix / "lib/systemd/system" / unit)
    assert float(re.search(r"Overall exposure level for .*: ([\d.]+)", report)[1]) <= 2.5


def test_the_units_system_call_filter_allows_what_the_exporter_does(fabric, tmp_path):
    def calls(name):
        names = [line.strip() for line in output_of("systemd-analyze", "syscall-filter", name).splitlines()[1:] if "#" not in line]
        return {call for entry in names for call in (calls(entry) if entry.startswith("@") else [entry])}

    allowed = set()
    for line in re.findall(r"^SystemCallFilter=(.*)", (ROOT / "systemd" / UNITS[0]).read_text(), re.M):
        named = set().union(*map(calls, line.lstrip("~").split()))
        allowed = allowed - named if line.startswith("~") else allowed | named
    strace = ["strace", "-fqq", "-o", tmp_path / "trace", "-E", f"LD_PRELOAD={fabric.env['LD_PRELOAD']}"]
    fabric.run([*strace, BINARY, *RUNONCE, f"--exporter.output={tmp_path}/out.prom", "--state.directory=state"], env={**fabric.env, "LD_PRELOAD": ""})
    used = set(re.findall(r"^\d+ +(\w+)\(", (tmp_path / "trace").read_text(), re.M))
    if os.geteuid() == 0:  # Only root hands the state's files to their directory's owner, and no unit runs as root.
        used -= {"fchown", "lchown"}
    assert {"execve", "rename"} <= used <= allowed


def test_sudoers_syntax():
    assert "parsed OK" in output_of("visudo", "-cf", ROOT / "sudoers/infiniband_exporter")


def test_the_man_page_has_every_flag(prefix):
    page = output_of("man", "--warnings", "--nh", "-l", prefix / "share/man/man1/infiniband_exporter.1", env={**os.environ, "LC_ALL": "C"})
    assert "warning:" not in page
    for command in [], *([name] for name in re.findall(r"^  ([a-z]+)  ", run("--help").stdout, re.M)):
        assert set(re.findall(r"^  (--\S+)", run(*command, "--help").stdout, re.M)) <= set(page.split())


@pytest.mark.parametrize(
    "words, offered",
    [("ch", "check"), ("--no-collector.ro", "--no-collector.roce --no-collector.routing"), ("--log.level = w", "warn"), ("--no-log", ""), ("events --si", "--since"), ("--exporter.output ch", "")],
)
def test_completion(prefix, words, offered):
    script = f"""source {prefix}/share/bash-completion/completions/infiniband_exporter
        COMP_WORDS=({BINARY} {words}); COMP_CWORD={len(words.split())}; _infiniband_exporter {BINARY}; echo "${{COMPREPLY[*]}}" """
    assert output_of("bash", "-c", script).strip() == offered


def test_every_command_line_that_we_ship_is_accepted():
    command_lines = [shlex.split(options) for options in re.findall(r'OPTIONS="(.+)"', (ROOT / "systemd/infiniband_exporter.sysconfig").read_text())]
    for path in (ROOT / "monitoring/kubernetes").iterdir():
        *_, workload = yaml.safe_load_all(path.read_text())
        [container] = workload["spec"]["template"]["spec"]["containers"]
        command_lines.append([flag.replace("$(SHARD)", str(workload["spec"].get("replicas"))) for flag in container["args"]])
    assert len(command_lines) == 5
    for flags in command_lines:
        assert run("metrics", *flags).returncode == 0, flags


def test_compose_mounts_files_that_exist():
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    sources = [volume.split(":")[0] for service in services.values() for volume in service.get("volumes", []) if volume.startswith(".")]
    assert len(sources) == 5 and all((ROOT / "docker" / source).exists() for source in sources)


def test_without_apt_the_scripts_say_what_to_do(tmp_path):
    for tool in "bash", "dirname", "grep", "uname":
        (tmp_path / tool).symlink_to(shutil.which(tool))
    result = subprocess.run([ROOT / "scripts/run"], env={"PATH": str(tmp_path), "HOME": str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode == 1 and "dnf install" in result.stderr and "podman run" in result.stderr


def test_the_deb_upgrades_earlier_ones(dist):
    version = output_of("dpkg-deb", "--field", *dist.glob("*.deb"), "Version").strip()
    for earlier in "1.0.0+deb12", version.split("-")[0] + "-20260101000000+deb12":
        subprocess.run(["dpkg", "--compare-versions", earlier, "lt", version], check=True)


@pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root")
def test_the_deb_in_a_clean_root_by_the_images_steps(dist, fabric, tmp_path):
    def inside(script, before="true", user="root"):
        mounts = f"mount -t proc none {tmp_path}/proc && mount --rbind /dev {tmp_path}/dev && {before}"
        return ["unshare", "--mount", "sh", "-c", f'{mounts} && exec chroot --userspec={user} {tmp_path} sh -c "$0"', script]

    tmp_path.chmod(0o755)
    output_of(ROOT / "test/rig/clean_root.sh", tmp_path)
    shutil.copy(*dist.glob("*.deb"), tmp_path / "tmp")
    last_stage = (ROOT / "docker/Dockerfile").read_text().rpartition("\nFROM ")[2]
    [step], [entrypoint] = re.findall(r"^RUN (.*)", last_stage, re.M), re.findall(r'^ENTRYPOINT \["(.*)"\]', last_stage, re.M)
    output_of(*inside(step))
    shutil.copy(fabric.env["LD_PRELOAD"], tmp_path / "libumad2sim.so")
    # As the package's own user, on a read-only root. The simulator alone needs a place to write.
    read_only = f"mount --rbind {tmp_path} {tmp_path} && mount -o remount,bind,ro {tmp_path} && mount -t tmpfs none {tmp_path}/mnt"
    command = inside(f"cd /mnt && LD_PRELOAD=/libumad2sim.so {entrypoint} {' '.join(RUNONCE)}", read_only, "infiniband_exporter")
    assert_reads_the_fabric(fabric.run(command, env={**fabric.env, "LD_PRELOAD": ""}))
    shutil.rmtree(tmp_path)
