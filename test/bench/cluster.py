"""A head with thousands of hosts, of which every twentieth hangs."""

from __future__ import annotations

import asyncio
import multiprocessing
import socket
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from rig.cluster import serve_roce
from rig.ethernet import RoceHost
from rig.exporter import Daemon, eventually
from rig.findings import NO_BACKGROUND, QUIET
from rig.simulator import Fabric

from . import Figures


def real_answer() -> bytes:
    """Of a host with eight adapters, their optics and their switches."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        daemon = serve_roce(stack, RoceHost(Path(folder) / "template", adapters=8))
        eventually(lambda: all(port["peer"] and port.get("serial_number") for port in daemon.json("/api/v1/findings?detail=head")["detail"]["ports"]))
        answer = daemon.get("/api/v1/findings?detail=head")[1]
    return answer


def play_hosts(listener: socket.socket, answer: bytes) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        number = int((await reader.readuntil(b"\r\n\r\n")).split(b"/")[1])
        if number % 20 == 0:
            await reader.read()
        body = answer.replace(b"template", b"gpu%d" % number).replace(b'"leaf', b'"pod%d-leaf' % (number // 32)).replace(b"swp1", b"swp%d" % (number % 32))
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        writer.close()

    async def run() -> None:
        await (await asyncio.start_server(serve, sock=listener, backlog=2048)).serve_forever()

    asyncio.run(run())


def seconds_of_scrape(daemon: Daemon) -> float:
    start = time.perf_counter()
    daemon.get("/metrics", {"Accept-Encoding": "gzip"})
    return time.perf_counter() - start


def with_thousands_of_hosts(topology: str) -> Figures:
    """One process plays all hosts, on the head's own processors. The two heads are scraped in turn, through two rounds."""
    figures: Figures = {}
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener, Fabric(topology) as fabric:
        hosts = multiprocessing.Process(target=play_hosts, args=(listener, real_answer()), daemon=True)
        hosts.start()
        for count in 400, 4000:
            with Daemon(QUIET, *NO_BACKGROUND, fabric=fabric) as alone:
                alone.scrape()
                with Daemon(QUIET, *NO_BACKGROUND, f"--cluster.url=http://127.0.0.1:{listener.getsockname()[1]}/[1-{count}]", fabric=fabric) as head:
                    eventually(lambda: "discovered the fabric" in head.log(), 60)
                    start = time.perf_counter()
                    eventually(lambda: "do not answer" in head.log(), 120)
                    figures[f"round_{count}_s"] = time.perf_counter() - start
                    eventually(lambda: bool(head.json("/api/v1/findings")["checked"].get("hosts") == count - count // 20))
                    pairs = []
                    while time.perf_counter() - start < 65:
                        pairs.append((seconds_of_scrape(alone), seconds_of_scrape(head)))
                        time.sleep(1)
                    without, beside = (statistics.median(times) for times in zip(*pairs))
                    figures |= {f"scrape_{count}_ratio": beside / without, f"more_{count}_mib": (head.memory_kb("VmHWM") - alone.memory_kb("VmHWM")) / 1024}
        hosts.terminate()
    return figures
