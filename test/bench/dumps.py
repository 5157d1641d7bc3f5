"""What it costs to judge a large dump."""

from __future__ import annotations

import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from rig import BINARY
from rig.dumps import pod

from . import Figures

UNREAD_COLUMNS = 40  # A real PORTS section has about that many more, and they cost time too.


def write_dump(path: Path, leaves: int) -> int:
    """Returns how many linked ports it has. One of them has errors."""
    dump = pod(leaves=leaves, hosts=32)
    for row in dump.sections["PORTS"]:
        row.update({f"Other{index}": 0 for index in range(UNREAD_COLUMNS)})
    for end, totals in dump.totals.items():
        totals.update(PortXmitDataExtended=3735814679863, PortRcvDataExtended=2318034968528, PortXmitPktsExtended=4150905199, LinkDownedCounter=23)
        dump.rises[end].update(PortXmitDataExtended=88366946, PortRcvDataExtended=72924865)
    dump.rises[0x1000, 1]["SymbolErrorCounter"] = 500
    path.write_text(dump.text())
    return len(dump.totals)


def hundred_thousand_ports() -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "ibdiagnet2.db_csv"
        ports = write_dump(path, leaves=1480)  # With more, there would be too few LIDs.
        command = ["/usr/bin/time", "--format=%e %M", str(BINARY), "check", "--format=json", f"--fabric.dump={path}"]
        results = [subprocess.run(command, check=False, capture_output=True, text=True) for _ in range(5)]
        assert all([finding["check"] for finding in json.loads(result.stdout)["findings"]] == ["link_errors", "sm_no_standby"] for result in results)
        seconds, kilobytes = zip(*(map(float, result.stderr.split()[-2:]) for result in results))
        return {"ports": ports, "file_mb": path.stat().st_size / 2**20, "check_s": statistics.median(seconds), "peak_mb": max(kilobytes) / 1024}
