"""A private ibsim with OpenSM: `with Fabric(fat_tree()) as fabric: fabric.run([...])`."""

from __future__ import annotations

import glob
import os
import re
import signal
import struct
import subprocess
import tempfile
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import BUILD


class Fabric:
    """Clients attach at the topology's first HCA. ibsim takes ten at most, and a killed one keeps its place."""

    def __init__(self, topology: str, subnet_manager: bool = True, timeout_s: float = 600) -> None:
        self._topology, self._with_sm, self._timeout_s = topology, subnet_manager, timeout_s
        self._scratch = tempfile.TemporaryDirectory(prefix="simfabric-")
        self._processes: list[subprocess.Popen[str]] = []
        self.subnet_managers: list[subprocess.Popen[str]] = []
        self.dir = Path(self._scratch.name)
        first_hca = re.search(r'^(?:Ca|Hca)\s+\d+\s+"([^"]+)"', topology, re.M)
        if not first_hca:
            raise ValueError("the topology has no HCA to attach to")
        self.env = {
            **os.environ,
            "PATH": os.environ["PATH"] + ":/usr/sbin",
            "IBSIM_SOCKNAME": "sim" + uuid.uuid4().hex[:8],
            "SIM_HOST": first_hca[1],
            "LD_PRELOAD": glob.glob("/usr/lib/*/umad2sim/libumad2sim.so")[0],
        }

    def __enter__(self) -> Fabric:
        try:
            self.start_simulator()
            if self._with_sm:
                self.start_subnet_manager()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self._processes):
            process.kill()
            process.wait()
        self._scratch.cleanup()

    def run(self, command: Sequence[str], **options: Any) -> subprocess.CompletedProcess[str]:
        # The preloaded library writes a fake sysfs tree into the working directory.
        defaults: dict[str, Any] = {"env": self.env, "cwd": self.dir, "errors": "replace", "capture_output": True, "timeout": 300}
        return subprocess.run(command, check=False, **{**defaults, **options})

    def spawn(self, command: Sequence[str], **options: Any) -> subprocess.Popen[str]:
        # In a session of its own, so that Ctrl-C reaches only us and the clean-up goes in order.
        defaults: dict[str, Any] = {"env": self.env, "cwd": self.dir, "text": True, "start_new_session": True}
        process = subprocess.Popen(command, **{**defaults, **options})
        self._processes.append(process)
        return process

    def console(self, *commands: str) -> None:
        """Runs console commands (Unlink, ReLink, Link, Error, Baselid), each to its end."""
        assert self.simulator.stdin is not None
        with open(self.dir / "ibsim.log", errors="replace") as log:
            log.seek(0, os.SEEK_END)
            for command in commands:
                self.simulator.stdin.write(command + "\n")
                self.simulator.stdin.flush()
                answer, deadline = "", time.monotonic() + self._timeout_s
                while "sim> " not in (answer := answer + log.read()):
                    if self.simulator.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"ibsim did not finish {command!r}: {answer}")
                    time.sleep(0.0005)

    def console_at_once(self, *commands: str) -> None:
        """Runs a few Unlink and Link commands as one change. Many would block ibsim, whose traps nobody takes meanwhile.

        The manager is held for that time. In the middle of a sweep it would give the old peer's LID to the new one.
        """
        manager = self.subnet_managers[-1]
        manager.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, manager.pid, os.WSTOPPED)
            self.console(*commands)
        finally:
            manager.send_signal(signal.SIGCONT)

    def recable(self, *commands: str) -> None:
        """Runs the commands at once, and waits until the links are active."""
        self.console_at_once(*commands)
        self.subnet_managers[-1].send_signal(signal.SIGHUP)
        self.await_active_links()

    def set_counters(self, node: str, port: int, attribute: str = "PortCounters", **values: int) -> None:
        self.console(*(f'PerformanceSet "{node}"[{port}] {attribute}.{name}={value}' for name, value in values.items()))

    def start_subnet_manager(self, *flags: str, host: str | None = None, ready: str = "SUBNET UP", config: str = "") -> subprocess.Popen[str]:
        home = Path(tempfile.mkdtemp(dir=self.dir))
        (home / "opensm.conf").write_text("force_log_flush TRUE\nsminfo_polling_timeout 300\npolling_retry_number 2\n" + config)
        env = {**self.env, "OSM_CACHE_DIR": str(home), "OSM_TMP_DIR": str(home), "SIM_HOST": host or self.env["SIM_HOST"]}
        env["LD_PRELOAD"] = f"{BUILD / 'test/libstray.so'}:{env['LD_PRELOAD']}"
        command = ["opensm", "-F", str(home / "opensm.conf"), "-f", str(home / "log"), "-s", "0", *flags]
        process = self.spawn(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.subnet_managers.append(process)
        self._wait_for(home / "log", ready)
        return process

    def stop_subnet_manager(self, patience_s: float = 15) -> None:
        """Stops the one that was started last. On the simulator, OpenSM now and then hangs on its way out."""
        process = self.subnet_managers[-1]
        process.terminate()
        try:
            process.wait(patience_s)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()

    def start_simulator(self) -> None:
        (self.dir / "topology").write_text(self._topology)
        sizes = re.findall(r"^(?:Switch|Ca|Hca|Rt)\s+(\d+)", self._topology, re.M)
        nodes, ports = len(sizes) + 16, sum(int(size) + 1 for size in sizes) + 64
        switches = len(re.findall(r"^Switch", self._topology, re.M)) + 16
        limits = ["-N", str(nodes), "-S", str(switches), "-P", str(ports), "-L", "49152"]
        env = {key: value for key, value in self.env.items() if key != "LD_PRELOAD"}
        with open(self.dir / "ibsim.log", "w") as log:
            self.simulator = self.spawn(["ibsim", "-s", *limits, "topology"], env=env, stdin=subprocess.PIPE, stdout=log, stderr=log)
        self._wait_for(self.dir / "ibsim.log", "sim> ")

    def await_active_links(self) -> None:
        """The manager routes over a new link before it makes it active, and until then packets are lost."""
        deadline, remind_at = time.monotonic() + 30, time.monotonic() + 5
        while re.search("Initialize|Armed", self.run(["iblinkinfo"]).stdout):
            if time.monotonic() > deadline:
                raise RuntimeError("a link stays inactive")
            if time.monotonic() > remind_at:  # It has no periodic sweep here, so a change that it missed would stay.
                self.subnet_managers[-1].send_signal(signal.SIGHUP)
                remind_at += 10

    def lids(self) -> dict[str, int]:
        """By port GUID."""
        rows = (line.split() for line in self.run(["ibnetdiscover", "-o", "8", "--ports"]).stdout.splitlines())
        return {row[3]: int(row[1]) for row in rows}

    def _wait_for(self, log: Path, text: str) -> None:
        deadline = time.monotonic() + self._timeout_s
        while not (log.exists() and text in log.read_text(errors="replace")):
            if self.simulator.poll() is not None or time.monotonic() > deadline:
                tail = log.read_text(errors="replace")[-600:] if log.exists() else ""
                raise RuntimeError(f"never saw {text!r} in {log.name}: {tail}")
            time.sleep(0.01)


class Wire:
    """Hardware-like behaviour and MAD counts (see wire.c) for commands run with `env=wire.env`."""

    COUNTERS = ("smp", "sa", "perf", "not_gets", "wrong_m_keys", "peak_in_flight", "peak_per_lid", "directed", "names", "peak_smps", "violations")

    def __init__(
        self,
        fabric: Fabric,
        service_us: int = 0,
        silent_lids: Sequence[int] = (),
        modern: bool = False,
        wide_zero: bool = False,
        loss_percent: int = 0,
        m_key: int = 0,
        rename: dict[str, bytes] | None = None,
    ) -> None:
        home = Path(tempfile.mkdtemp(dir=fabric.dir))
        self._stats = home / "stats"
        self._stats.write_bytes(bytes(8 * len(self.COUNTERS)))
        self._renames = home / "rename"
        self.rename(rename or {})
        self.env = {
            **fabric.env,
            "LD_PRELOAD": f"{BUILD / 'test' / 'libwire.so'}:{fabric.env['LD_PRELOAD']}",
            "WIRE_STATS": str(self._stats),
            "WIRE_SERVICE_US": str(service_us),
            "WIRE_SILENT_LIDS": ",".join(map(str, silent_lids)),
            "WIRE_LOSS_PERCENT": str(loss_percent),
            "WIRE_M_KEY": str(m_key),
            "WIRE_RENAME": str(home / "rename"),
            **({"WIRE_MODERN": "1"} if modern or wide_zero else {}),
            **({"WIRE_WIDE_ZERO": "1"} if wide_zero else {}),
        }

    def rename(self, names: dict[str, bytes]) -> None:
        self._renames.write_bytes(b"".join(struct.pack("64s64s", old.encode(), new) for old, new in names.items()))

    def counts(self) -> dict[str, int]:
        return dict(zip(self.COUNTERS, struct.unpack(f"{len(self.COUNTERS)}q", self._stats.read_bytes())))
