"""Many scrapes of a fabric that keeps breaking. SOAK_SCRAPES=10000 is the full form."""

import os
import random
import re
import time
from pathlib import Path

from rig.exporter import Daemon
from rig.simulator import Fabric, Wire
from rig.topologies import fat_tree, hca_guid, hca_id, switch_guid, switch_id

SCRAPES = int(os.environ.get("SOAK_SCRAPES", "1000"))
DISCOVERIES = SCRAPES // 20
MARKS = {("switch", switch_id(i), switch_guid(i), port): 1000 + 10 * i + port for i in range(6) for port in range(1, 9)}
MARKS |= {("hca", hca_id(i), hca_guid(i), 1): 2000 + i for i in range(16)}


def plant(fabric):
    for (_, node, _, port), mark in MARKS.items():
        fabric.set_counters(node, port, PortRcvConstraintErrors=mark % 251, PortRcvRemotePhysicalErrors=mark)


def count_right_values(samples):
    seen = 0
    for kind in "switch", "hca":
        expected = {(guid, str(port)): mark for (of, _, guid, port), mark in MARKS.items() if of == kind}
        values = samples.by(f"infiniband_{kind}_port_receive_remote_physical_errors_total", "guid", "port")
        assert values.items() <= expected.items()
        seen += len(values)
    return seen


def zombies_of(pid):
    """Threads and children come and go meanwhile."""
    children = [child for task in Path(f"/proc/{pid}/task").iterdir() for child in text_if_there(task / "children").split()]
    return {child for child in children if ") Z " in text_if_there(Path(f"/proc/{child}/stat"))}


def text_if_there(path):
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def restart_subnet_manager(fabric):
    fabric.stop_subnet_manager()
    fabric.start_subnet_manager()


def restart_simulator(fabric, daemon):
    # A discovery that is in flight would wait for the dead simulator until its limit.
    for process in fabric.subnet_managers[-1], fabric.simulator:
        process.kill()
        process.wait()
    assert daemon.scrape(timeout_s=2).value("infiniband_up") == 0
    fabric.start_simulator()
    plant(fabric)
    fabric.start_subnet_manager()
    daemon.scrape_until(lambda samples: count_right_values(samples) == len(MARKS), 90)


def test_soak():
    chance, started = random.Random(1), time.monotonic()
    flags = ["--collector.hca", "--collector.switch.rcv-err-details", "--ibnetdiscover.cache-ttl=100ms", "--ibnetdiscover.timeout=3s"]
    with Fabric(fat_tree()) as fabric:
        plant(fabric)
        with Daemon(*flags, fabric=fabric, env=Wire(fabric, loss_percent=5).env) as daemon:
            scrapes, values, pulled, usage = 0, 0, None, []
            while scrapes < SCRAPES or usage[-1][2] < DISCOVERIES:
                samples = daemon.scrape()
                values += count_right_values(samples)
                scrapes += 1
                # Not all of the resident memory, which also grows with each page of code that runs for the first time.
                usage.append([daemon.memory_kb("RssAnon") * 1024, *(samples.value(name) for name in ("process_open_fds", "infiniband_exporter_discoveries_total"))])
                if scrapes % 25 == 0 and pulled:
                    fabric.console(f'ReLink "{pulled[0]}"[{pulled[1]}]')
                    pulled = None
                elif scrapes % 25 == 0:
                    pulled = switch_id(chance.randrange(4)), chance.randrange(2, 9)
                    fabric.console(f'Unlink "{pulled[0]}"[{pulled[1]}]')
                    fabric.set_counters(*pulled, LinkDownedCounter=scrapes // 50 % 250 + 1)
                if scrapes % 500 == 200:
                    restart_subnet_manager(fabric)
                if scrapes % 2500 == 600:
                    restart_simulator(fabric, daemon)
            first = zombies_of(daemon.process.pid)
            time.sleep(0.5)
            assert not first & zombies_of(daemon.process.pid)
            log, minutes = daemon.log().splitlines(), (time.monotonic() - started) / 60

    quarter = scrapes // 4
    early, late = usage[quarter : 2 * quarter], usage[-quarter:]
    growth = max(row[0] for row in late) - max(row[0] for row in early)
    print(f"{scrapes} scrapes and {usage[-1][2]} discoveries in {minutes:.1f} min; {values / scrapes / len(MARKS):.1%} of the values read;")
    print(f"memory {late[-1][0] / 2**20:.1f} MiB, grown by {growth / 1024:.0f} KiB; {len(log)} log lines")
    assert values > 0.8 * scrapes * len(MARKS)
    assert growth < 2**20
    assert min(row[1] for row in late) <= min(row[1] for row in early)
    events = [line for line in log[1:] if re.search(" events?=", line)]
    assert len(events) <= 30 + (30 + 6) * minutes + 1  # A burst, then a line in two seconds and a sum in ten.
    assert len(log) - len(events) <= 3 + 4 * 2 * (int(minutes) + 1)  # Four conditions, each of which can begin and end once a minute.
