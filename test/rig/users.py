"""Made-up processes on a host's adapters: what RDMA netlink lists, their cgroups, and the kubelet's folders of logs."""

from __future__ import annotations

import os
import struct
from pathlib import Path

from . import BUILD
from .ethernet import attribute

GET_DEVICES, GET_QUEUE_PAIRS, GET_CONTEXTS = 1, 10, 22
KERNEL = -1  # In place of a process.


def message(kind: int, payload: bytes) -> bytes:
    return struct.pack("IHHII", 16 + len(payload), kind, 2, 0, 0) + payload


class Users:
    def __init__(self, home: Path, devices: list[str]) -> None:
        self.devices, self.replies, self.cgroups, self.pod_logs = devices, home / "rdma", home / "cgroup", home / "pods"
        self.held: dict[int, tuple[str, int]] = {}
        for folder in self.replies, self.cgroups / "init.scope", self.pod_logs:
            folder.mkdir(parents=True)
        self.flags = [f"--path.cgroupfs={self.cgroups}", f"--path.pod-logs={self.pod_logs}"]
        self.env = {**os.environ, "LD_PRELOAD": str(BUILD / "test/librdma_netlink.so"), "RDMA_REPLIES": str(self.replies)}
        self._write(GET_DEVICES, 0, [attribute(1, struct.pack("I", index)) + attribute(2, name.encode() + b"\0") for index, name in enumerate(devices)])
        self.publish()

    def _write(self, command: int, device: int, payloads: list[bytes]) -> None:
        (self.replies / "new").write_bytes(b"".join(message(5 << 10 | command, payload) for payload in payloads) + message(3, bytes(4)))
        (self.replies / "new").replace(self.replies / f"{command}.{device}")

    def start(self, task: int, device: str, cgroup: str = "", queue_pairs: int = 1, file: str = "cgroup.procs") -> None:
        """Task 0 is in another PID namespace. It shows after publish()."""
        self.held[task] = device, queue_pairs
        if cgroup:
            (self.cgroups / cgroup).mkdir(parents=True, exist_ok=True)
            with (self.cgroups / cgroup / file).open("a") as tasks:
                tasks.write(f"{task}\n")

    def publish(self) -> None:
        for index, name in enumerate(self.devices):
            for command, table in (GET_QUEUE_PAIRS, 19), (GET_CONTEXTS, 86):
                entries = []
                for task, (device, queue_pairs) in self.held.items():
                    owner = attribute(29, b"ib_core\0") if task == KERNEL else attribute(28, struct.pack("I", task)) if task else b""
                    entries += [attribute(table + 1, owner)] * (0 if device != name else queue_pairs if command == GET_QUEUE_PAIRS else 1)
                self._write(command, index, [attribute(table, b"".join(entries[at : at + 100])) for at in range(0, len(entries), 100)])
