"""The fabric collectors on ibsim. Devices answer like current hardware: 64-bit error counters, 200 us a request."""

from __future__ import annotations

import gzip
import os
import random
import re
import signal
import time
from collections.abc import Callable
from functools import partial

from rig import BINARY, BUILD
from rig.browser import start_browser, texts
from rig.exporter import Daemon, eventually
from rig.registers import ALL, Registers
from rig.simulator import Fabric, Wire
from rig.topologies import switch_guid

from . import Figures, medians, timed

SERVICE_US = 200
HEADERS = {"Accept-Encoding": "gzip", "X-Prometheus-Scrape-Timeout-Seconds": "300"}


def linked_switch_ports(listing: str) -> list[tuple[str, str, str]]:
    """LID, port and GUID."""
    return re.findall(r"^SW +(\d+) +(\d+) (\S+) +\S+ +\S+ - ", listing, re.M)


def await_first_round(daemon: Daemon) -> None:
    """It asks seldom, since each answer costs the daemon some work."""
    deadline = time.monotonic() + 600
    while any(row["unread"] for row in daemon.json("/api/v1/findings")["coverage"]):
        if time.monotonic() > deadline:
            raise RuntimeError("the first round does not end")
        time.sleep(1)


class Setup:
    def __init__(self, fabric: Fabric) -> None:
        self.fabric, self.wire = fabric, Wire(fabric, service_us=SERVICE_US, modern=True)
        self.env = Registers(fabric, env=self.wire.env, logs=False).env
        self.ports = linked_switch_ports(fabric.run(["ibnetdiscover", "-o", "8", "--ports"]).stdout)

    def daemon(self, *flags: str) -> Daemon:
        return Daemon(*flags, fabric=self.fabric, env=self.env)

    def scraper(self, daemon: Daemon, counter: str = "symbol_error") -> Callable[[], float]:
        """Warms the daemon up. A scrape counts only if it is a fresh read of every port."""

        def scrape() -> float:
            sent, start = self.wire.counts()["perf"], time.perf_counter()
            body = daemon.get("/metrics", HEADERS)[1]
            elapsed = time.perf_counter() - start
            ports = gzip.decompress(body).count(f"\ninfiniband_switch_port_{counter}_total{{".encode())
            if ports != len(self.ports) or self.wire.counts()["perf"] - sent < ports:
                raise RuntimeError(f"the scrape was not a fresh read of all {len(self.ports)} ports (it has {ports})")
            return elapsed

        scrape()
        return scrape

    def ibqueryerrors(self) -> float:
        for _ in range(3):  # It sometimes crashes on ibsim. Status 1 only means that it saw errors.
            start = time.perf_counter()
            if self.fabric.run(["ibqueryerrors", "--switch", "--data", "--counters", "--report-port"], env=self.wire.env).returncode in (0, 1):
                return time.perf_counter() - start
        raise RuntimeError("ibqueryerrors keeps failing")

    def tool_sequence(self) -> None:
        """What exporters that wrap the tools run on every scrape."""
        by_switch: dict[str, list[str]] = {}
        for _, port, guid in linked_switch_ports(self.fabric.run(["ibnetdiscover", "--ports"], env=self.wire.env).stdout):
            by_switch.setdefault(guid, []).append(port)
        for guid, ports in by_switch.items():
            self.fabric.run(["perfquery", "-l", "-x", "-G", guid, ",".join(ports)], env=self.wire.env).check_returncode()

    def round_trips(self) -> float:
        targets = "".join(f"{lid} {port}\n" for lid, port, _ in sorted(self.ports, key=lambda row: int(row[1])))
        return float(self.fabric.run([str(BUILD / "test/madfloor"), "64"], input=targets, env=self.env).stdout.split()[0])

    def runonce(self, *more: str, binary: str = BINARY) -> None:
        flags = ["--exporter.runonce", "--exporter.output=out.prom", "--exporter.lockfile=lock", *more]
        self.fabric.run([binary, *flags], env=self.env).check_returncode()

    def bare_write(self) -> float:
        """Replaces a copy of runonce's file on the disk, with the text already in memory."""
        text, start = (self.fabric.dir / "out.prom").read_bytes(), time.perf_counter()
        with open(self.fabric.dir / "copy.tmp", "wb") as copy:
            copy.write(text)
            copy.flush()
            os.fdatasync(copy)
        os.replace(copy.name, self.fabric.dir / "copy.prom")
        return time.perf_counter() - start

    def first_scrape(self) -> float:
        """Of a daemon that starts from what runonce has just stored."""
        with self.daemon("--state.directory=kept") as daemon:
            return timed(lambda: daemon.get("/metrics", HEADERS))()


def beside_peers(topology: str, rounds: int) -> Figures:
    with Fabric(topology) as fabric, (setup := Setup(fabric)).daemon("--state.directory=state") as daemon:
        await_first_round(daemon)
        setup.runonce("--state.directory=kept")
        times = medians(
            rounds,
            scrape_s=setup.scraper(daemon),
            runonce_s=timed(setup.runonce),
            resumed_runonce_s=timed(lambda: setup.runonce("--state.directory=kept")),
            bare_write_s=setup.bare_write,
            first_scrape_s=setup.first_scrape,
            ibqueryerrors_s=setup.ibqueryerrors,
            round_trips_beside_tools_s=setup.round_trips,
            tool_sequence_s=timed(setup.tool_sequence),
        )
        # Both are short, and vary with the cores that they wake on, so they get more rounds.
        close = medians(41, scrape_beside_round_trips_s=setup.scraper(daemon), round_trips_s=setup.round_trips)
        return {
            **close,
            "ports": len(setup.ports),
            **times,
            "faster_than_ibqueryerrors": times["ibqueryerrors_s"] / times["scrape_s"],
            "faster_than_tool_sequence": times["tool_sequence_s"] / times["scrape_s"],
            "times_round_trips": close["scrape_beside_round_trips_s"] / close["round_trips_s"],
            "runonce_faster_than_ibqueryerrors": times["ibqueryerrors_s"] / times["runonce_s"],
            "resumed_runonce_faster_than_ibqueryerrors": times["ibqueryerrors_s"] / times["resumed_runonce_s"],
            "round_trips_faster_than_ibqueryerrors": times["ibqueryerrors_s"] / times["round_trips_beside_tools_s"],
            "round_trips_and_write_faster_than_ibqueryerrors": times["ibqueryerrors_s"] / (times["round_trips_beside_tools_s"] + times["bare_write_s"]),
            "first_scrape_times_a_later": times["first_scrape_s"] / times["scrape_s"],
            "peak_mb": daemon.memory_kb("VmHWM") / 1024,
        }


def with_default_flags(topology: str) -> Figures:
    """What the background reads cost. With EARLIER_BINARY set, runonce is set beside that one's."""
    with Fabric(topology) as fabric:
        setup = Setup(fabric)
        runs = {}
        for name, binary in {"": BINARY, "earlier_": os.environ.get("EARLIER_BINARY")}.items():
            if binary:
                runs[f"{name}runonce_s"] = timed(partial(setup.runonce, binary=binary))
                runs[f"{name}resumed_runonce_s"] = timed(partial(setup.runonce, f"--state.directory={name}kept", binary=binary))
                runs[f"{name}resumed_runonce_s"]()
        figures = medians(9, **runs)
        for run in "runonce", "resumed_runonce":
            if earlier := figures.get(f"earlier_{run}_s"):
                figures[f"{run}_times_earlier"] = figures[f"{run}_s"] / earlier

        for name in "resting", "reading":
            flags = [f"--collector.{subject}.interval=1ms" for subject in ("phy", "cable", "hardware", "routing") if name == "reading"]
            with setup.daemon(f"--state.directory={name}", *flags) as daemon:
                await_first_round(daemon)
                close = medians(31, scrape_s=setup.scraper(daemon), round_trips_s=alone(daemon, setup.round_trips))
                far = medians(3, scrape_s=setup.scraper(daemon), ibqueryerrors_s=alone(daemon, setup.ibqueryerrors))
                figures |= {
                    f"{name}_scrape_s": close["scrape_s"],
                    f"{name}_times_round_trips": close["scrape_s"] / close["round_trips_s"],
                    f"{name}_faster_than_ibqueryerrors": far["ibqueryerrors_s"] / far["scrape_s"],
                    f"{name}_peak_mb": daemon.memory_kb("VmHWM") / 1024,
                }
    return figures


def alone(daemon: Daemon, measure: Callable[[], float]) -> Callable[[], float]:
    """Pauses the daemon meanwhile, so that its background reads do not slow what it is compared with."""

    def measure_alone() -> float:
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            return measure()
        finally:
            daemon.process.send_signal(signal.SIGCONT)

    return measure_alone


def details_and_silence(topology: str) -> Figures:
    with Fabric(topology) as fabric:
        setup, lids = Setup(fabric), fabric.lids()
        silent = Wire(fabric, service_us=SERVICE_US, modern=True, silent_lids=[lids[switch_guid(index)] for index in range(10, 15)])
        with setup.daemon() as base, setup.daemon("--collector.switch.rcv-err-details") as details:
            times = medians(15, base_s=setup.scraper(base), details_s=setup.scraper(details, "looping_errors"))
        with Daemon(fabric=fabric, env=silent.env) as daemon:
            eventually(lambda: daemon.get("/-/ready")[0].status == 200)
            scrape = timed(lambda: daemon.get("/metrics", HEADERS))
            silence = {"five_silent_first_s": scrape(), **medians(3, five_silent_later_s=scrape)}
    return {**times, "details_times_base": times["details_s"] / times["base_s"], **silence}


def page(topology: str) -> Figures:
    """From the request until the map has all its switches and a frame has been painted, after a recent scrape."""

    def load() -> float:
        browser.get("about:blank")
        daemon.get("/metrics", HEADERS)
        start = time.perf_counter()
        browser.get(f"http://127.0.0.1:{daemon.port}/")
        eventually(lambda: texts(browser, ".node"))
        browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
        return time.perf_counter() - start

    flags = [*ALL, "--collector.hca", "--collector.slurm", "--slurm.squeue-path=true", "--findings.window=1h"]
    with Fabric(topology) as fabric, Daemon(*flags, fabric=fabric, env=Registers(fabric, logs=False).env) as daemon, start_browser() as browser:
        await_first_round(daemon)
        daemon.get("/metrics", HEADERS)
        chance = random.Random(1)  # Figures that all differ, so that they do not compress.
        for _, port, guid in linked_switch_ports(fabric.run(["ibnetdiscover", "-o", "8", "--ports"]).stdout):
            fabric.set_counters(f"S-{guid[2:]}", int(port), "PortCountersExtended", PortXmitData=chance.randrange(10**11))
            fabric.set_counters(f"S-{guid[2:]}", int(port), PortXmitWait=chance.randrange(10**8))
        daemon.get("/metrics", HEADERS)
        refresh = sum(len(daemon.get(f"/api/v1/{name}", HEADERS)[1]) for name in ("findings", "topology", "host", "exporter"))
        return {**medians(5, usable_s=load), "refresh_kb": refresh / 1000}
