"""The portable packages on glibc 2.28, and the image. scripts/release-check runs these."""

import http.client
import os
import re
import shutil
import ssl
import subprocess
import tarfile
from pathlib import Path

import bcrypt
import pytest
from rig import CACHE, ROOT, SHARED_DATA
from rig.exporter import Samples, eventually, free_port, is_listening
from rig.simulator import Fabric
from rig.topologies import fat_tree

DIST = Path(os.environ["DIST"])
TOOLCHAIN, RDMA_CORE = CACHE / "conda/gcc-x86_64", CACHE / "conda/rdma-core"
ERRORS = "infiniband_switch_port_symbol_error_total"
# Of RHEL 8.2's rdma-core 26.
RDMA_CORE_26 = {"libibumad.so.3": {"", "IBUMAD_1.0", "IBUMAD_1.1"}, "libibverbs.so.1": {"", "IBVERBS_1.0", "IBVERBS_1.1"}, "librdmacm.so.1": {"", "RDMACM_1.0"}}


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, (result.stdout + result.stderr)[-3000:]
    return result.stdout


@pytest.fixture
def fabric():
    with Fabric(fat_tree()) as simulated:
        yield simulated


@pytest.fixture
def old_root(tmp_path, fabric):
    """glibc 2.28 and rdma-core from conda-forge, a shell and the simulator's library."""
    root = tmp_path / "root"
    shutil.copytree(TOOLCHAIN / "x86_64-conda-linux-gnu/sysroot/lib64", root / "lib64", ignore=shutil.ignore_patterns("*.a", "gconv", "locale"), symlinks=True)
    for pattern in "libib*.so.?", "librdmacm.so.?", "libnl*.so.200", "libgcc_s.so.1":
        for library in (RDMA_CORE / "lib").glob(pattern):
            shutil.copy(library, root / "lib64")
    for name in "proc", "dev", "tmp", "bin", "etc", "opt":
        (root / name).mkdir()
    for name in "sh", "true":
        shutil.copy(CACHE / "kernel/bin/busybox", root / "bin" / name)
    shutil.copy(fabric.env["LD_PRELOAD"], root / "lib64")
    return root


def inside(root, script):
    mounts = f"mount -t proc none {root}/proc && mount --rbind /dev {root}/dev"
    return ["unshare", "--mount", "sh", "-c", f'{mounts} && exec chroot {root} /bin/sh -c "$0"', f"cd /tmp && export LD_PRELOAD=/lib64/libumad2sim.so && exec {script}"]


def test_the_tarball_sweeps_and_serves_tls_over_ipv6_on_glibc_2_28(old_root, fabric):
    output_of("tar", "-xf", *DIST.glob("*.linux-amd64.tar.gz"), "-C", old_root / "opt", "--strip-components=1")
    home, port = old_root / "etc", free_port()
    output_of("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=head", "-addext", "subjectAltName=IP:::1", "-keyout", home / "key", "-out", home / "crt")
    hashed = bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()
    (home / "web.yml").write_text(f"tls_server_config: {{cert_file: crt, key_file: key}}\nbasic_auth_users: {{ops: '{hashed}'}}\n")
    (home / "password").write_text("secret\n")
    env = {**fabric.env, "LD_PRELOAD": ""}
    daemon = fabric.spawn(inside(old_root, f"/opt/bin/infiniband_exporter --web.listen-address=127.0.0.1:{port} --web.listen-address=[::1]:{port} --web.config.file=/etc/web.yml --state.directory=/tmp/state"), env=env)
    eventually(lambda: is_listening(port))
    connection = http.client.HTTPSConnection("::1", port, context=ssl.create_default_context(cafile=home / "crt"))
    connection.request("GET", "/metrics", headers={"Authorization": "Basic b3BzOnNlY3JldA=="})
    samples = Samples(connection.getresponse().read().decode())
    assert len(samples.select(ERRORS)) == 48 and samples.value("infiniband_exporter_state_healthy") == 1
    mapped = set(re.findall(r" (/\S+\.so\S*)", Path(f"/proc/{daemon.pid}/maps").read_text()))
    assert all(path.startswith(str(old_root)) for path in mapped) and "GNU libc) stable release version 2.28" in output_of("chroot", old_root, "/lib64/libc.so.6")
    asked = fabric.run(inside(old_root, f"/opt/bin/infiniband_exporter check --url=https://[::1]:{port} --url.ca-file=/etc/crt --url.user=ops --url.password-file=/etc/password"), env=env)
    assert asked.stdout.startswith("OK"), asked.stderr


def test_the_rpm_installs_and_runs(old_root, fabric):
    for name in "getent", "groupadd", "useradd":  # The root has no user database.
        (old_root / "bin" / name).write_text("#!/bin/sh\n")
        (old_root / "bin" / name).chmod(0o755)
    output_of("rpm", "--root", old_root, "--nodeps", "-i", *DIST.glob("*.x86_64.rpm"))  # The next test has its dependencies.
    assert output_of("rpm", "--root", old_root, "-V", "--nodeps", "infiniband_exporter") == ""
    result = fabric.run(inside(old_root, "/usr/bin/infiniband_exporter --exporter.runonce --exporter.output=-"), env={**fabric.env, "LD_PRELOAD": ""})
    assert len(Samples(result.stdout).select(ERRORS)) == 48, result.stderr


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_the_rpm_needs_nothing_that_rhel_8_lacks(architecture):
    glibc = CACHE / f"conda/gcc-{architecture}/{architecture}-conda-linux-gnu/sysroot/lib64"
    others = {"/bin/sh", "/bin/bash", "shadow-utils", "rtld(GNU_HASH)", "config(infiniband_exporter)"}
    others |= {f"rpmlib({name})" for name in ("CompressedFileNames", "FileDigests", "PayloadFilesHavePrefix", "PayloadIsXz")}
    needs = [line.split()[0] for line in output_of("rpm", "-qpR", *DIST.glob(f"*.{architecture}.rpm")).splitlines()]
    assert any(need.startswith("libibumad") for need in needs)
    for need in set(needs) - others:
        library, version = re.fullmatch(r"(.+?)\((.*)\)\(64bit\)", need).groups()
        assert version in RDMA_CORE_26[library] if library in RDMA_CORE_26 else f"Name: {version}" in output_of("readelf", "-V", glibc / library), need


@pytest.mark.parametrize("architecture", ["amd64", "arm64"])
def test_the_binary_names_no_folder_of_the_build(architecture, tmp_path):
    output_of("tar", "-xf", *DIST.glob(f"*.linux-{architecture}.tar.gz"), "-C", tmp_path, "--strip-components=1")
    binary = (tmp_path / "bin/infiniband_exporter").read_bytes()
    assert [binary.count(bytes(folder)) for folder in (CACHE, ROOT)] == [0, 0] and b"\0$ORIGIN/../lib/infiniband_exporter\0" in binary


def test_the_arm_binary_checks_a_capture(tmp_path):
    output_of("tar", "-xf", *DIST.glob("*.linux-arm64.tar.gz"), "-C", tmp_path, "--strip-components=1")
    with tarfile.open(SHARED_DATA / "sysfs/h100.tar.gz") as capture:
        capture.extractall(tmp_path / "capture")
    [sysfs] = [path.parents[1] for path in (tmp_path / "capture").glob("**/class/infiniband")]
    command = ["qemu-aarch64", "-L", CACHE / "release/aarch64", tmp_path / "bin/infiniband_exporter", "check", "--no-collector.switch", "--interval=1s", f"--path.sysfs={sysfs}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "9 local adapters" in result.stdout and "counter_saturated" in result.stdout, result.stderr


def test_the_image_builds_and_sweeps(fabric, tmp_path):
    def buildah(*arguments):
        return output_of(*command, *arguments).strip()

    command = ["buildah", "--root", tmp_path / "storage", "--runroot", tmp_path / "run", "--storage-driver=vfs"]
    output_of(ROOT / "test/rig/clean_root.sh", tmp_path / "debian")
    for settings in Path("/etc/apt/apt.conf.d").iterdir():  # A proxy, if this machine has one.
        if "proxy" in settings.read_text().lower():
            shutil.copy(settings, tmp_path / "debian/etc/apt/apt.conf.d")
    base = buildah("from", "scratch")
    buildah("add", base, tmp_path / "debian", "/")
    buildah("commit", base, "localhost/debian:12")
    buildah("build", "--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/debian:12", "-f", ROOT / "docker/Dockerfile", "-t", "localhost/exporter", ROOT)
    container = buildah("from", "--pull-never", "localhost/exporter")
    buildah("copy", container, fabric.env["LD_PRELOAD"], "/libumad2sim.so")
    variables = [f"--env={name}={fabric.env[name]}" for name in ("IBSIM_SOCKNAME", "SIM_HOST")]
    text = buildah("run", "--isolation=chroot", "--user=infiniband_exporter", "--workingdir=/tmp", *variables, "--env=LD_PRELOAD=/libumad2sim.so", container,
                   "/usr/bin/infiniband_exporter", "--exporter.runonce", "--exporter.output=-", "--state.directory=/var/lib/infiniband_exporter")
    assert len(Samples(text).select(ERRORS)) == 48
    shutil.rmtree(tmp_path)
