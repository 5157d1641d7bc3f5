"""The process under a site's limits."""

import fcntl
import os
import subprocess

from rig import BINARY
from rig.exporter import Daemon, Samples, eventually, free_port, get, is_listening
from rig.findings import findings_of
from rig.node import Node
from rig.prometheus import assert_parses

HOST_ONLY = "--no-collector.switch"


def test_a_log_that_nobody_drains(tmp_path):
    node, port = Node(tmp_path), free_port()
    node.rails(1)
    reader, writer = os.pipe()
    os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
    with subprocess.Popen([BINARY, HOST_ONLY, node.flag, f"--web.listen-address=127.0.0.1:{port}"], stderr=writer) as process:
        try:
            eventually(lambda: is_listening(port))
            for downs in range(3):
                node.set("mlx5_0", {"counters/link_downed": downs})
                assert Samples(get(port, "/metrics")[1].decode()).value("infiniband_host_link_downed_total") == downs
            assert os.read(reader, 1 << 20).strip() == b""
            process.terminate()
            assert process.wait(timeout=20) == 0
        finally:
            process.kill()
    os.close(writer)
    with open(reader) as log:
        assert "dropped_before=3" in log.readline()


def test_closed_streams_leave_the_textfile_valid(tmp_path):
    flags = ["--exporter.runonce", f"--exporter.output={tmp_path}/out.prom", f"--exporter.lockfile={tmp_path}/lock", "--log.level=debug"]
    subprocess.run(["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", BINARY, "--fabric.device=none", *flags], check=True)
    assert_parses((tmp_path / "out.prom").read_text())
    assert "level=" not in (tmp_path / "out.prom").read_text() + (tmp_path / "lock").read_text()


def test_half_a_gibibyte_of_address_space(fabric):
    with Daemon(fabric=fabric, launcher=["prlimit", f"--as={512 << 20}"]) as daemon:
        assert daemon.scrape().value("infiniband_up") == 1


def test_a_compute_node_has_few_threads(tmp_path):
    with Daemon(HOST_ONLY, Node(tmp_path).flag) as daemon:
        daemon.scrape()
        assert len(os.listdir(f"/proc/{daemon.process.pid}/task")) <= 24


def test_256_adapters_with_256_descriptors(tmp_path):
    node = Node(tmp_path)
    for number in range(256):
        node.roce(number)
    with Daemon(HOST_ONLY, node.flag, launcher=["prlimit", "--nofile=256"]) as daemon:
        for _ in range(3):
            samples = daemon.scrape()
            assert len(samples.series["infiniband_host_link_downed_total"]) == len(samples.series["infiniband_roce_netdev_mtu_bytes"]) == 256
        assert findings_of(daemon) == []


def test_too_few_descriptors_are_a_doubt_and_no_fault(tmp_path):
    node = Node(tmp_path)
    node.rails(2)
    result = subprocess.run(["prlimit", "--nofile=7", BINARY, "check", HOST_ONLY, node.flag, "--interval=0"], capture_output=True, text=True)
    assert result.returncode == 3 and "ulimit -n" in result.stderr
