"""The host collectors and the node check, on a capture of a host with nine adapters and on made-up hosts."""

from __future__ import annotations

import re
import resource
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from rig import BINARY, SHARED_DATA
from rig.exporter import Daemon, eventually, free_port, get, is_listening
from rig.node import Node

from . import Figures, beside_earlier, medians

SCRAPES = 500


def cpu_ticks(pid: int) -> int:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def cpu_us_per_sample(pid: int, port: int, prefix: bytes) -> float:
    """Only the adapters' samples count, and each exporter pays for all else that it serves."""
    samples = get(port, "/metrics")[1].count(b"\n" + prefix)
    before = cpu_ticks(pid)
    for _ in range(SCRAPES):
        get(port, "/metrics", {"Accept-Encoding": "gzip"})
    return (cpu_ticks(pid) - before) * 1e4 / SCRAPES / samples


def peak_mb(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def beside_node_exporter() -> Figures:
    with tempfile.TemporaryDirectory() as root:
        subprocess.run(["tar", "-xf", SHARED_DATA / "sysfs/h100.tar.gz", "-C", root], check=True)
        common, port = [f"--path.sysfs={root}/sys", "--web.disable-exporter-metrics"], free_port()
        only_infiniband = ["--collector.disable-defaults", "--collector.infiniband", "--log.level=error"]
        peer = subprocess.Popen(["prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{port}", *only_infiniband, *common])
        try:
            with Daemon("--no-collector.switch", *common) as ours:
                eventually(lambda: is_listening(port))
                figures = medians(
                    3,
                    cpu_us_per_sample=lambda: cpu_us_per_sample(ours.process.pid, ours.port, b"infiniband_host_"),
                    node_exporter_cpu_us_per_sample=lambda: cpu_us_per_sample(peer.pid, port, b"node_infiniband_"),
                )
                figures["cpu_ratio"] = figures["cpu_us_per_sample"] / figures["node_exporter_cpu_us_per_sample"]
                return figures | {"peak_mb": peak_mb(ours.process.pid), "node_exporter_peak_mb": peak_mb(peer.pid)}
        finally:
            peer.terminate()
            peer.wait()


def check_once(flag: str, binary: str | Path = BINARY) -> tuple[float, float]:
    """Milliseconds of real time, and of CPU."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    status = subprocess.run([binary, "check", "--no-collector.switch", "--interval=0", flag], stdout=subprocess.DEVNULL, check=False).returncode
    elapsed, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if status not in (0, 1):
        raise RuntimeError(f"the check ended with status {status}")
    return elapsed * 1e3, (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1e3


def node_check() -> Figures:
    """CPU by the number of ports, each with a netdev: on adapters of their own, and on one in switchdev mode."""
    with tempfile.TemporaryDirectory() as root:
        subprocess.run(["tar", "-xf", SHARED_DATA / "sysfs/h100.tar.gz", "-C", root], check=True)
        flags: dict[str, str] = {}
        for ports in 8, 64, 256:
            adapters, switchdev = Node(Path(root, f"adapters{ports}")), Node(Path(root, f"switchdev{ports}"))
            for number in range(ports):
                adapters.roce(number)
            switchdev.switchdev(ports)
            flags |= {f"adapters_{ports}_cpu_ms": adapters.flag, f"switchdev_{ports}_cpu_ms": switchdev.flag}
        cpu = {name: partial(lambda flag: check_once(flag)[1], flag) for name, flag in flags.items()}
        gpus = Node(Path(root, "gpus"))
        for number in range(8):
            gpus.infiniband(number, function=gpus.beside_gpus(number))
        on_capture = beside_earlier(101, "h100_ms", lambda binary: check_once(f"--path.sysfs={root}/sys", binary)[0])
        return on_capture | beside_earlier(101, "eight_gpus_ms", lambda binary: check_once(gpus.flag, binary)[0]) | medians(21, **cpu)
