"""What the end-to-end tests, the benchmarks and the demonstration run on."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
BINARY = str(Path(os.environ.get("EXPORTER_BINARY", BUILD / "infiniband_exporter")).resolve())
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "infiniband_exporter"
SHARED_DATA = ROOT.parent / "shared" / "data"
