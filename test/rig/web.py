"""HTTP servers on loopback, for answers that take a real kernel, weeks or a broken network to come about."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .exporter import get

Answer = tuple[int, str, bytes]  # The status, the content type and the body.


@contextmanager
def serve(answer: Callable[[str], Answer]) -> Iterator[int]:
    """Yields its port. `answer` gets the path of each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, kind, body = answer(self.path)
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


def replay(metrics: Callable[[str], str]) -> AbstractContextManager[int]:
    """A scrape target. `metrics` gets the path, and gives a saved scrape."""
    return serve(lambda path: (200, "text/plain", metrics(path).encode()))


def proxy(port: int, change: Callable[[str, Answer], Answer]) -> AbstractContextManager[int]:
    """A reverse proxy in front of a daemon. `change` gets the path and the daemon's answer."""

    def answer(path: str) -> Answer:
        response, body = get(port, path)
        return change(path, (response.status, response.getheader("Content-Type", ""), body))

    return serve(answer)
