"""Findings and events, in forms that are short to compare."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from .exporter import Daemon, eventually, run

# The simulated fabrics have one subnet manager, and their jobs send nothing.
QUIET = "--findings.ignore=sm_no_standby,job_idle"
# For tests that count what a scrape sends.
NO_BACKGROUND = [f"--no-collector.{name}" for name in ("hca", "partitions", "phy", "cable", "hardware", "routing")]
Brief = tuple[str, str, str, int | None]


def brief(findings: Iterable[dict[str, Any]]) -> list[Brief]:
    return [(finding["check"], finding["severity"], finding["name"] or finding["device"], finding["port"]) for finding in findings]


def check_json(*flags: str, **options: Any) -> tuple[int, Any]:
    result = run("check", "--format=json", "--interval=10ms", QUIET, *flags, **options)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


def check(*flags: str, **options: Any) -> tuple[int, list[Brief]]:
    status, report = check_json(*flags, **options)
    return status, brief(report["findings"])


def findings_of(daemon: Daemon, query: str = "", timeout_s: float = 60) -> list[Brief]:
    """After a fresh sweep. The metrics and the API must agree, unless a discovery ends between the two."""
    for _ in range(3):
        samples = daemon.scrape(query, timeout_s)
        found = brief(daemon.json("/api/v1/findings")["findings"])
        exported = brief({**labels, "port": int(labels["port"]) if labels["port"] else None} for labels in samples.labels("infiniband_finding_info"))
        if exported == found:
            break
    assert exported == found and sum(samples.by("infiniband_findings", "check", "severity").values()) == len(found)
    return found


def after_first_round(daemon: Daemon) -> Any:
    """The report, once all that the daemon reads in the background has been read."""

    def if_whole() -> Any:
        report = daemon.json("/api/v1/findings")
        return None if any(row["unread"] for row in report["coverage"]) else report

    return eventually(if_whole, 60)


def events_of(daemon: Daemon, query: str = "") -> list[dict[str, Any]]:
    return list(daemon.json(f"/api/v1/events?{query}")["events"])


def stored_events(directory: object, *flags: str) -> list[dict[str, Any]]:
    result = run("events", "--format=json", f"--state.directory={directory}", *flags)
    assert result.returncode == 0, result.stderr
    return list(json.loads(result.stdout)["events"])


def codes(verdict: dict[str, Any]) -> list[str]:
    return [doubt["code"] for doubt in verdict["doubt_details"]]
