"""A reverse proxy in front of a daemon, for answers that take weeks or a broken network to come about."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .exporter import get

Answer = tuple[int, str, bytes]  # The status, the content type and the body.


@contextmanager
def proxy(port: int, change: Callable[[str, Answer], Answer]) -> Iterator[int]:
    """Yields its own port. `change` gets the path and the daemon's answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            response, body = get(port, self.path)
            status, kind, body = change(self.path, (response.status, response.getheader("Content-Type", ""), body))
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
