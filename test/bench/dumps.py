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


def timed(*arguments: object) -> tuple[float, float, str]:
    """Seconds, the peak in MiB, and the output."""
    result = subprocess.run(["/usr/bin/time", "--format=%e %M", str(BINARY), *map(str, arguments), "--format=json"], check=False, capture_output=True, text=True)
    seconds, kilobytes = map(float, result.stderr.split()[-2:])
    return seconds, kilobytes / 1024, result.stdout


def hundred_thousand_ports() -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "ibdiagnet2.db_csv"
        ports = write_dump(path, leaves=1480)  # With more, there would be too few LIDs.
        later = Path(folder) / "later.db_csv"
        later.write_text(path.read_text().replace("2026-01-15", "2026-01-16").replace("3735814679863", "4735814679863").replace("mlx5_0", "HCA-1"))
        checks, diffs = zip(*((timed("check", f"--fabric.dump={path}"), timed("diff", path, later)) for _ in range(5)))
        assert all([finding["check"] for finding in json.loads(text)["findings"]] == ["link_errors", "sm_no_standby"] for _, _, text in checks)
        assert all(len(json.loads(text)["changes"]) >= 1480 * 32 for _, _, text in diffs)
        check_s, check_mb, diff_s, diff_mb = (statistics.median(run[column] for run in runs) for runs in (checks, diffs) for column in (0, 1))
        return {"ports": ports, "file_mb": path.stat().st_size / 2**20, "check_s": check_s, "peak_mb": check_mb, "diff_time_ratio": diff_s / check_s, "diff_memory_ratio": diff_mb / check_mb}
