"""The demonstration of scripts/run, for tests."""

from __future__ import annotations

import json
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import ROOT
from .exporter import eventually, free_port, get, is_listening

PLANTED = {"link_errors", "link_degraded", "link_congested", "link_missing", "cable_alarm", "link_ber", "rail_mismatch", "partition_mismatch", "route_broken"}


@dataclass
class Demo:
    port: int
    home: Path
    process: subprocess.Popen[bytes]

    def shows_all(self) -> bool:
        findings = json.loads(get(self.port, "/api/v1/findings")[1])["findings"]
        has_jobs = any(finding["jobs"] for finding in findings)
        has_both_noisy_links = sum(finding["check"] == "link_errors" for finding in findings) == 2
        return has_jobs and has_both_noisy_links and PLANTED <= {finding["check"] for finding in findings} and b"link_bounced" in get(self.port, "/api/v1/events")[1]


@contextmanager
def running_demo(directory: Path, by_script: bool = False) -> Iterator[Demo]:
    port = free_port()
    command = [str(ROOT / "scripts/run")] if by_script else ["env", f"PYTHONPATH={ROOT}/test", sys.executable, str(ROOT / "scripts/demo.py")]
    with open(directory / "log", "w") as log:
        process = subprocess.Popen([*command, f"--web.listen-address=127.0.0.1:{port}"], cwd=directory, stderr=log)
    try:
        eventually(lambda: is_listening(port), 120)
        demo = Demo(port, Path(re.findall(r"In a terminal (\S+)", (directory / "log").read_text())[0]).parent, process)
        eventually(demo.shows_all, 60)
        yield demo
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(20)
