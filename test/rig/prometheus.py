"""A real Prometheus on loopback."""

from __future__ import annotations

import json
import re
import subprocess
import urllib.parse
from pathlib import Path
from typing import Any

from . import ROOT
from .exporter import eventually, free_port, get, is_listening

RULES = ROOT / "monitoring/prometheus/rules.yml"


def assert_parses(text: str) -> None:
    """Status 3 is promtool's opinion on names; anything else but 0 is a body that it cannot read."""
    result = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True, check=False)
    assert result.returncode in (0, 3) and "error while linting" not in result.stderr, result.stderr


def queries_of(path: Path) -> list[str]:
    """Of a Grafana dashboard."""
    dashboard = json.loads(path.read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"][1:]:
        queries.append(re.sub(r"^label_values\((.*), \w+\)$|^query_result\((.*)\)$", r"\1\2", variable["query"]))
    return queries


class Prometheus:
    def __init__(self, home: Path, jobs: dict[str, dict[str, Any]], rule_files: list[str] | None = None, alertmanager: int | None = None) -> None:
        """Each job is a scrape configuration, which may have `port` in place of its targets."""
        self.port = free_port()
        scrapes = [
            {"job_name": name, "static_configs": [{"targets": [f"localhost:{job.pop('port')}"]}] if "port" in job else [], **job} for name, job in jobs.items()
        ]
        timing = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        alerting = {"alertmanagers": [{"static_configs": [{"targets": [f"127.0.0.1:{alertmanager}"]}]}] if alertmanager else []}
        (home / "prometheus.yml").write_text(json.dumps({"global": timing, "scrape_configs": scrapes, "rule_files": rule_files or [], "alerting": alerting}))
        flags = [f"--config.file={home}/prometheus.yml", f"--storage.tsdb.path={home}/data", f"--web.listen-address=127.0.0.1:{self.port}"]
        self._process = subprocess.Popen(["prometheus", "--log.level=error", *flags])
        self.pid = self._process.pid

    def __enter__(self) -> Prometheus:
        eventually(lambda: is_listening(self.port) and get(self.port, "/-/ready")[0].status == 200)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def query(self, expression: str) -> list[dict[str, Any]]:
        answer = json.loads(get(self.port, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))[1])
        assert answer["status"] == "success", (expression, answer)
        return list(answer["data"]["result"])
