"""Each kind of fault, read in each way. Every cell finds the fault, or says that it did not look."""

import json
import re
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest
from rig.dumps import dump_of
from rig.exporter import Daemon, eventually, run, run_once
from rig.findings import after_first_round
from rig.node import Node
from rig.registers import At, Registers
from rig.routes import tables_with
from rig.simulator import Fabric
from rig.topologies import HCA_GUID, SWITCH_GUID, fat_tree, hca_gid, hca_guid, hca_id, switch_id

# Most faults are on the link from leaf 2, port 2 to host 9. This host is host 0.
LEAF, PORT, HOST = 2, 2, 9
SWITCH_END, ADAPTER_END = (SWITCH_GUID + LEAF, PORT), (HCA_GUID + 4 * HOST, 1)
HEALTHY = "nothing"


def nothing(*_):
    pass


@dataclass
class Fault:
    check: str
    subjects: list[str]  # It shows only to who reads all of these.
    before: Callable = nothing  # It is there before anything is read.
    after: Callable = nothing  # It comes once the ways with a memory have seen the site.
    in_dump: Callable = nothing  # What ibdiagnet would write of it, beyond the topology and the counters.
    rates: dict = field(default_factory=dict)


def rising_errors(node, port):
    return lambda site: site.keep_raising(node, port)


def wrong_partition(site):
    members = ", ".join(f"{hca_guid(host)}=full" for host in range(16) if host != HOST)
    site.restart_manager("-P", site.write("partitions", f"Default=0x7fff: ALL=limited, SELF=full;\ncompute=0x2: {members};\n"))


def broken_route(site):
    site.restart_manager("-R", "file,no_fallback", "-U", site.write("tables", tables_with(site.fabric, {(3, HOST): 1})))


def at_adapter(rows):
    return lambda site: site.registers.set(rows(At(site.fabric.lids()[hca_guid(HOST)], 1)))


def stuck_in_sysfs(site):
    site.node.set("mlx5_0", {"counters/symbol_error": 65535})
    site.fabric.set_counters(switch_id(0), 1, PortXmitWait=2**32 - 1)


def hung_leaf_in_dump(dump):
    for spine in 4, 5:
        dump.add_port((SWITCH_GUID + spine, 5), "4xEDR", "4xEDR")  # It is up, and LINKS has no peer for it.


def set_cell(section, end, **cells):
    return lambda dump: next(row for row in dump.sections[section] if row["NodeGUID"] == hex(end[0])).update(cells)


def kill_spine(site):
    site.fabric.console(f'Unlink "{switch_id(5)}"')
    site.await_routes()


FAULTS = {
    HEALTHY: Fault("", []),
    "errors at a switch": Fault("link_errors", ["switch_counters"], after=rising_errors(switch_id(LEAF), PORT)),
    "errors at an adapter": Fault("link_errors", ["adapter_counters"], after=rising_errors(hca_id(HOST), 1)),
    "a counter stuck at an adapter": Fault("counter_saturated", ["adapter_counters"], before=lambda site: site.fabric.set_counters(hca_id(HOST), 1, SymbolErrorCounter=65535)),
    "a counter stuck in sysfs": Fault("counter_saturated", ["host"], before=stuck_in_sysfs),
    "a slow host link": Fault("link_degraded", ["link_rates"], rates={(LEAF, PORT): "4xFDR"}),
    "a slow uplink": Fault("link_degraded", ["link_rates"], rates={(LEAF, 5): "4xFDR"}),
    "a dead switch": Fault("device_unresponsive", ["history", "switch_counters"], after=kill_spine),
    "a hung switch": Fault("device_unresponsive", ["switch_counters"], after=lambda site: site.fabric.console(f'Error "{switch_id(LEAF)}" 100'), in_dump=hung_leaf_in_dump),
    "a dark optic": Fault("cable_alarm", ["optics"], before=at_adapter(lambda at: at.module(received=(900, 2, 900, 900))), in_dump=set_cell("CABLE_INFO", ADAPTER_END, RX1Power=2)),
    "bit errors": Fault("link_ber", ["bit_errors"], before=at_adapter(lambda at: at.bit_errors(symbol=10**6)), in_dump=set_cell("PHY_DB16", ADAPTER_END, field16=1, field17=9)),
    "a wrong partition": Fault("partition_mismatch", ["partitions"], before=wrong_partition, in_dump=set_cell("PKEY", ADAPTER_END, PKey="0x5")),
    "a broken route": Fault("route_broken", ["routes"], before=broken_route),
    "a lost adapter": Fault("adapter_missing", ["host", "history"], after=lambda site: shutil.rmtree(site.node.remove("mlx5_1"))),
}


@dataclass
class Verdict:
    status: str
    warnings: set
    not_read_whole: set
    compares: bool  # link_errors ran.

    @staticmethod
    def of_json(report):
        partial = {row["subject"] for row in report["coverage"] if row["read"] == 0 or row["unread"] + row["unsupported"] + row["switched_off"] > 0}
        warnings = {finding["check"] for finding in report["findings"] if finding["severity"] != "info"}
        return Verdict(report["status"], warnings, partial, all(skip["check"] != "link_errors" for skip in report["skipped"]))

    @staticmethod
    def of_metrics(samples):
        [status] = [status for status, value in samples.by("infiniband_status", "status").items() if value]
        counts = samples.by("infiniband_coverage", "subject", "state")
        partial = {subject for (subject, state), count in counts.items() if (count == 0) == (state == "read")}
        warnings = {labels["check"] for labels in samples.labels("infiniband_finding_info") if labels["severity"] != "info"}
        return Verdict(status, warnings, partial, bool(samples.select("infiniband_findings", check="link_errors")))

    def outcome(self, fault):
        if fault.check in self.warnings:
            return "found"
        if self.status == "unknown":
            return "unknown"
        lacks_past = fault.check == "link_errors" and not self.compares and "history" in self.not_read_whole
        return "not checked" if lacks_past or self.not_read_whole & set(fault.subjects) else "silent"


REFUSED = Verdict("unknown", set(), set(), False)


class Site:
    """A simulated fabric with registers, and this host with two adapters, of which the first is on that fabric."""

    def __init__(self, fault, home, stack):
        self.fault, self.home, self.stack = fault, home, stack
        self.fabric = stack.enter_context(Fabric(fat_tree(rates=fault.rates)))
        self.registers = Registers(self.fabric, logs=False)
        self.node = Node(home / "sys")
        self.node.infiniband(0, {"gids/0": hca_gid(0)})
        self.node.infiniband(1)
        self.rises = []
        self.saved = {}

    def write(self, name, text):
        (self.home / name).write_text(text)
        return str(self.home / name)

    def restart_manager(self, *flags):
        self.fabric.stop_subnet_manager()
        self.fabric.start_subnet_manager(*flags)

    def await_routes(self):
        eventually(lambda: json.loads(self.run("check", "--interval=0", "--format=json", "--collector.routing").stdout)["status"] == "ok", 60)

    def keep_raising(self, node, port):
        done = threading.Event()

        def raise_counter():
            while not done.wait(0.1):
                self.fabric.set_counters(node, port, SymbolErrorCounter=15 * (len(self.rises) + 1) % 60000)
                self.rises.append(time.monotonic())

        thread = threading.Thread(target=raise_counter)
        thread.start()
        self.stack.callback(lambda: (done.set(), thread.join()))
        eventually(lambda: self.rises)

    def await_rise(self):
        if count := len(self.rises):
            eventually(lambda: len(self.rises) > count + 1)

    def run(self, *flags):
        return run(*flags, fabric=self.fabric, env=self.registers.env)

    def check(self, *flags):
        """Runs again if the machine was so busy that a rising counter may have stood still between the two readings."""
        while True:
            times = [time.monotonic()]
            result = self.run("check", "--format=json", f"--interval={'500ms' if self.rises else '10ms'}", *flags)
            times += [rise for rise in self.rises if rise > times[0]] + [time.monotonic()]
            if not self.rises or max(later - earlier for earlier, later in zip(times, times[1:])) < 0.45:
                break
        report = json.loads(result.stdout)
        assert result.returncode == ["ok", "warning", "critical", "unknown"].index(report["status"])
        return Verdict.of_json(report)

    def runonce(self, *flags):
        self.await_rise()
        return Verdict.of_metrics(run_once(*flags, fabric=self.fabric, env=self.registers.env))

    def daemon(self, *flags):
        daemon = self.stack.enter_context(Daemon(*flags, fabric=self.fabric, env=self.registers.env))
        after_first_round(daemon)
        return daemon

    def ask(self, *daemons):
        """A daemon works in the background, and gets some time to find the fault. Of shards, one has to."""
        deadline = time.monotonic() + 30
        while True:
            self.await_rise()
            verdicts = [Verdict.of_metrics(daemon.scrape("?collect[]=findings")) for daemon in daemons]
            joint = Verdict(
                min((verdict.status for verdict in verdicts), key=["critical", "warning", "unknown", "ok"].index),
                set.union(*(verdict.warnings for verdict in verdicts)),
                {"host"} & verdicts[0].not_read_whole if daemons[1:] else verdicts[0].not_read_whole,
                all(verdict.compares for verdict in verdicts),
            )
            if not self.fault.check or joint.outcome(self.fault) in ("found", "not checked") or time.monotonic() > deadline:
                return joint
            time.sleep(0.1)

    def text_of(self, form):
        if form not in self.saved:
            self.saved[form] = self.db_csv() if form == "db_csv" else self.fabric.run(form.split()).stdout
        return self.saved[form]

    def db_csv(self):
        dump = dump_of(self.fabric, self.await_rise)
        for end in dump.totals:
            dump.add("CABLE_INFO", end, SN=f'"MT{end[0]:x}{end[1]}"', RX1Power=900, RXPowerLowThresh=47, RXPowerHighThresh=3467)
            dump.add("PHY_DB16", end, field12=4, field13=12, field14=15, field15=255, field16=15, field17=255)
            if end[0] >= HCA_GUID:
                dump.add("PKEY", end, LocalPortNum=1, PKey="0x7fff", Membership=1)
        self.fault.in_dump(dump)
        return dump.text()

    def check_file(self, text):
        result = run("check", "--format=json", "--fabric.dump=" + self.write("dump", text))
        if not result.stdout:
            assert result.returncode == 3 and "dump" in result.stderr, result.stderr
            return REFUSED
        return Verdict.of_json(json.loads(result.stdout))


# A way sees the site before the fault's second part, and returns how to get its verdict afterwards.


def command(*flags):
    return lambda site: lambda: site.check(*flags)


def remembering(read, name, *flags, with_host=True):
    def way(site):
        all_flags = [f"--state.directory={site.home}/{name}", *flags, *[site.node.flag] * with_host]
        read(site, *all_flags)
        return lambda: read(site, *all_flags)

    return way


def daemons(*flags_of_each):
    def way(site):
        started = [site.daemon(*flags) for flags in flags_of_each]
        return lambda: site.ask(*started)

    return way


def daemon_with_host(site):
    site.head = site.daemon(site.node.flag, f"--state.directory={site.home}/head")
    return lambda: site.ask(site.head)


def without_faulty_rows(text, section):
    """The rows of the faulty link's devices, or else the last row."""
    head, rest = text.split(f"START_{section}\n")
    body, tail = rest.split(f"END_{section}\n")
    header, *rows = body.splitlines(keepends=True)
    kept = [row for row in rows if hex(SWITCH_END[0]) not in row and hex(ADAPTER_END[0]) not in row]
    return f"{head}START_{section}\n{header}{''.join(kept if kept != rows else rows[:-1])}END_{section}\n{tail}"


def without_section(text, section):
    return re.sub(f"START_{section}\n.*?END_{section}\n", "", text, flags=re.S)


def saved(form, change=lambda text: text):
    return lambda site: lambda: site.check_file(change(site.text_of(form)))


TOOLS = "--fabric.backend=tools"
SECTIONS = ["NODES", "PORTS", "LINKS", "PM_INFO", "PM_DELTA", "CABLE_INFO", "PHY_DB16", "PKEY"]
LISTINGS = ["ibnetdiscover", "ibnetdiscover --ports"]

WHOLE_WAYS = {
    "the daemon": daemons([]),
    "the daemon with its host": daemon_with_host,
    "check of that daemon": lambda site: lambda: site.check(f"--url=http://127.0.0.1:{site.head.port}"),
    "check beside that daemon": lambda site: lambda: site.check(site.node.flag, f"--state.directory={site.home}/head"),
    "two shards": daemons(["--fabric.shard=1/2"], ["--fabric.shard=2/2"]),
    "check": command(),
    "check with its host": lambda site: lambda: site.check(site.node.flag),
    "check with every collector": command("--collector.phy", "--collector.cable", "--collector.hardware", "--collector.routing"),
    "check of one shard": command("--fabric.shard=2/2"),
    "the node check": remembering(Site.check, "node", "--no-collector.switch"),
    "runonce": lambda site: site.runonce,
    "cron": remembering(Site.runonce, "cron"),
    "check by the tools": command(TOOLS),
    "runonce by the tools": lambda site: lambda: site.runonce(TOOLS),
    "cron by the tools": remembering(Site.runonce, "tools", TOOLS, with_host=False),
    "a db_csv": saved("db_csv"),
}
# These lack something that every verdict needs.
DAMAGED_WAYS = {
    **{f"saved {form}": saved(form) for form in LISTINGS},
    **{f"{form}, cut short": saved(form, lambda text: text[: len(text) * 2 // 3]) for form in ["db_csv", *LISTINGS]},
    **{f"{form}, thinned out": saved(form, lambda text: re.sub(f".*{HCA_GUID + 4 * HOST + 1:x}.*\n", "", text)) for form in LISTINGS},
    **{f"db_csv, {section} thinned out": saved("db_csv", lambda text, section=section: without_faulty_rows(text, section)) for section in SECTIONS},
}
# ibdiagnet writes these only when it is asked to, but for the first four.
SHORTER_WAYS = {f"db_csv without {section}": saved("db_csv", lambda text, section=section: without_section(text, section)) for section in SECTIONS}
WAYS = WHOLE_WAYS | DAMAGED_WAYS | SHORTER_WAYS


@pytest.fixture(scope="module")
def row(request, tmp_path_factory):
    """The name of a fault, and each way's verdict on it."""
    fault = FAULTS[request.param]
    with ExitStack() as stack:
        site = Site(fault, tmp_path_factory.mktemp("site"), stack)
        fault.before(site)
        readers = {name: way(site) for name, way in WAYS.items()}
        fault.after(site)
        return request.param, {name: read() for name, read in readers.items()}


def rows(names):
    return pytest.mark.parametrize("row", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names], indirect=True, scope="module")


@rows(FAULTS)
@pytest.mark.parametrize("way", WAYS)
def test_a_cell(row, way):
    name, verdicts = row
    verdict = verdicts[way]
    if name == HEALTHY:
        assert way not in WHOLE_WAYS or verdict.status == "ok", verdict
        assert way not in DAMAGED_WAYS or verdict.status != "ok", verdict
    elif way == "the daemon with its host":
        assert verdict.outcome(FAULTS[name]) == "found", verdict
    else:
        assert verdict.outcome(FAULTS[name]) != "silent", verdict
