"""A real Alertmanager on loopback, with the example's routes and short waits."""

from __future__ import annotations

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import]

from . import ROOT
from .exporter import eventually, free_port, is_listening


class Alertmanager:
    def __init__(self, home: Path) -> None:
        notifications: list[dict[str, Any]] = []

        class Receiver(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                notifications.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_: object) -> None:
                pass

        self._notifications, self.port = notifications, free_port()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        config = yaml.safe_load((ROOT / "monitoring/prometheus/alertmanager.yml").read_text())
        config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
        for receiver in config["receivers"]:
            receiver["webhook_configs"] = [{"url": f"http://127.0.0.1:{self._server.server_port}/", "send_resolved": False}]
        (home / "alertmanager.yml").write_text(json.dumps(config))
        flags = [f"--config.file={home}/alertmanager.yml", f"--storage.path={home}/alerts", f"--web.listen-address=127.0.0.1:{self.port}", "--cluster.listen-address="]
        self._process = subprocess.Popen(["prometheus-alertmanager", "--log.level=error", *flags])

    def __enter__(self) -> Alertmanager:
        eventually(lambda: is_listening(self.port))
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._server.shutdown()

    def sent(self) -> list[tuple[str, list[str]]]:
        """Each notification's receiver, and the summaries of its alerts."""
        return [(note["receiver"], [alert["annotations"]["summary"] for alert in note["alerts"]]) for note in self._notifications]
