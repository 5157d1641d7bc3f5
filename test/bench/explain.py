"""A huge log, and a large fleet."""

from __future__ import annotations

import asyncio
import json
import subprocess
import tempfile
import time
from pathlib import Path

from rig import BINARY
from rig.exporter import Daemon, free_port

from . import Figures, beside_earlier

RANKS = 4096
NOISE = "{rank}: gpu{host}:{rank}:77 [3] NCCL INFO Channel 07/0 : {rank}[3] -> 12[4] [send] via NET/IB/3/GDRDMA\n{rank}: step 18420, loss 2.113, 412 tokens/s\n"
ERROR = (
    "{rank}: [2026-12-24 03:00:12] gpu{host}:{rank}:77 [3] transport/net_ib.cc:2453 NCCL WARN NET/IB: Got completion from peer gpu7<40112> "
    "with status={status} opcode=0 len=0 vendor err 129 (Send) hca mlx5_3\n"
)


def write_log(path: Path, filler: str, size: int) -> None:
    block, end = ("".join(text.format(rank=rank, host=rank // 8, status=status) for rank in range(RANKS)) for text, status in ((filler, 5), (ERROR, 12)))
    with path.open("w") as log:
        log.writelines([block] * (size // len(block) + 1) + [end])


def explain_once(binary: str | Path, log: Path, peaks: dict[str | Path, float]) -> float:
    result = subprocess.run(["/usr/bin/time", "--format=%e %M", binary, "explain", "--format=json", log], capture_output=True, text=True, check=True)
    assert json.loads(result.stdout)["first_error"]["status"] == 12
    seconds, kilobytes = result.stderr.split()[-2:]
    peaks[binary] = int(kilobytes) / 1024
    return float(seconds)


def a_gigabyte() -> Figures:
    """One log is mostly noise, and the other nothing but errors. The file is in the page cache."""
    figures: Figures = {}
    for name, filler in ("noise", NOISE), ("errors", ERROR):
        with tempfile.TemporaryDirectory() as folder:
            path, peaks = Path(folder) / "log", dict[str | Path, float]()
            write_log(path, filler, 10**9)
            figures |= beside_earlier(3, f"{name}_s", lambda binary: explain_once(binary, path, peaks))
        figures[f"{name}_mib"] = peaks[BINARY]
    return figures


async def ask_a_thousand(answer: bytes) -> Figures:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request = await reader.readuntil(b"\r\n\r\n")
        if int(request.split(b"/")[1]) % 20 == 0:
            await reader.read()
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(answer), answer))
        writer.close()

    port = free_port()
    async with await asyncio.start_server(serve, "127.0.0.1", port, backlog=2048):
        start = time.perf_counter()
        command = await asyncio.create_subprocess_exec(BINARY, "check", "--format=json", "--url.timeout=2s", f"--url=http://127.0.0.1:{port}/[1-1000]", stdout=subprocess.PIPE)
        output, _ = await command.communicate()
        elapsed = time.perf_counter() - start
    unreachable = sum("daemon_unreachable" in json.dumps(host) for host in json.loads(output)["hosts"])
    assert unreachable == 50, unreachable
    return {"check_s": elapsed}


def a_thousand_daemons() -> Figures:
    """One server plays them all with a real daemon's answer, and leaves every twentieth request hanging."""
    with Daemon("--no-collector.switch") as daemon:
        answer = daemon.get("/api/v1/findings")[1]
    return asyncio.run(ask_a_thousand(answer))
