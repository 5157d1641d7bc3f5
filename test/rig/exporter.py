"""Runs the real binary, and reads what it serves."""

from __future__ import annotations

import gzip
import http.client
import itertools
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from . import BINARY
from .simulator import Fabric

T = TypeVar("T")
Labels = dict[str, str]
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def _unescape(value: str) -> str:
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], value) if "\\" in value else value


class Samples:
    """A parsed body. It refuses a family or a series that appears twice."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.types: dict[str, str] = {}
        self.series: dict[str, list[tuple[Labels, float]]] = {}
        seen = set()
        for line in text.split("\n"):
            if line.startswith("# TYPE "):
                _, _, name, kind = line.split()
                assert name not in self.types, f"{name} appears twice"
                self.types[name] = kind
            elif line and not line.startswith("#"):
                key, _, value = line.rpartition(" ")
                assert key not in seen, f"{key} appears twice"
                seen.add(key)
                name, _, rest = key.partition("{")
                labels = {label: _unescape(text) for label, text in _LABEL.findall(rest)}
                self.series.setdefault(name, []).append((labels, int(value) if value.isdigit() else float(value)))

    def select(self, metric: str, /, **wanted: object) -> list[tuple[Labels, float]]:
        rows = self.series.get(metric, [])
        return [row for row in rows if all(row[0].get(label) == str(value) for label, value in wanted.items())]

    def value(self, metric: str, /, **wanted: object) -> float | None:
        rows = self.select(metric, **wanted)
        assert len(rows) <= 1, rows
        return rows[0][1] if rows else None

    def labels(self, metric: str, /, **wanted: object) -> list[Labels]:
        return [labels for labels, _ in self.select(metric, **wanted)]

    def by(self, metric: str, /, *keys: str, **wanted: object) -> dict[Any, float]:
        """Values, keyed by one label or by a tuple of several."""
        rows = self.select(metric, **wanted)
        return {tuple(labels[key] for key in keys) if keys[1:] else labels[keys[0]]: value for labels, value in rows}

    def keys(self) -> set[tuple[str, frozenset[tuple[str, str]]]]:
        return {(name, frozenset(labels.items())) for name, rows in self.series.items() for labels, _ in rows}


def eventually(condition: Callable[[], T | None], timeout_s: float = 20) -> T:
    """Returns the first true result."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout_s} s"
        time.sleep(0.02)
    return result


_PORTS_OF_A_WORKER = 1000
_ports = itertools.count(os.getpid())


def free_port() -> int:
    """From below the kernel's own range, and another thousand for each pytest worker, so that nobody takes it meanwhile."""
    first = 20000 + _PORTS_OF_A_WORKER * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw11")[2:]) % 12)
    while is_listening(port := first + next(_ports) % _PORTS_OF_A_WORKER):
        pass
    return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def get(port: int, path: str, headers: Labels | None = None, host: str = "127.0.0.1") -> tuple[http.client.HTTPResponse, bytes]:
    connection = http.client.HTTPConnection(host, port, timeout=120)
    try:
        connection.request("GET", path, headers=headers or {})
        response = connection.getresponse()
        return response, response.read()
    finally:
        connection.close()


def run(*flags: str, fabric: Fabric | None = None, **options: Any) -> subprocess.CompletedProcess[str]:
    if fabric:
        return fabric.run([BINARY, *flags], **options)
    return subprocess.run([BINARY, *flags], check=False, capture_output=True, text=True, timeout=60, **options)


def run_once(*flags: str, fabric: Fabric | None = None, **options: Any) -> Samples:
    with tempfile.NamedTemporaryFile() as lock:
        result = run("--exporter.runonce", "--exporter.output=-", f"--exporter.lockfile={lock.name}", *flags, fabric=fabric, **options)
    assert result.returncode == 0, result.stderr
    return Samples(result.stdout)


class Daemon:
    """The exporter on a free loopback port. Leaving the block checks that SIGTERM ends it with status 0."""

    def __init__(self, *flags: str, fabric: Fabric | None = None, launcher: Sequence[str] = (), binary: str = BINARY, **options: Any) -> None:
        self.port = free_port()
        self._killed = False
        self._log = tempfile.NamedTemporaryFile()
        command = [*launcher, binary, f"--web.listen-address=127.0.0.1:{self.port}", *flags]
        options["stderr"] = self._log
        self.process: subprocess.Popen[str] = fabric.spawn(command, **options) if fabric else subprocess.Popen(command, **options)

    def __enter__(self) -> Daemon:
        eventually(lambda: "listening" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.process.terminate()
        status = self.process.wait(20)
        if kind or status:
            print(self.log())
        assert kind or status == 0 or self._killed, f"exit status {status}"

    def terminate(self) -> None:
        self.process.terminate()
        self.process.wait(20)

    def kill(self) -> None:
        self._killed = True
        self.process.kill()
        self.process.wait(20)

    def log(self) -> str:
        return Path(self._log.name).read_text()

    def get(self, path: str, headers: Labels | None = None) -> tuple[http.client.HTTPResponse, bytes]:
        return get(self.port, path, headers)

    def json(self, path: str) -> Any:
        response, body = self.get(path)
        assert response.status == 200, body
        return json.loads(body)

    def scrape(self, query: str = "", timeout_s: float = 60) -> Samples:
        response, body = self.get("/metrics" + query, {"Accept-Encoding": "gzip", "X-Prometheus-Scrape-Timeout-Seconds": str(timeout_s)})
        assert response.status == 200, body
        return Samples(gzip.decompress(body).decode())

    def scrape_until(self, condition: Callable[[Samples], object], timeout_s: float = 20) -> Samples:
        return eventually(lambda: samples if condition(samples := self.scrape()) else None, timeout_s)

    def memory_kb(self, field: str = "VmRSS") -> int:
        return int(re.findall(field + r":\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0])

    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))
