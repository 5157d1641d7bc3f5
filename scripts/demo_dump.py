"""Serves the status page of a made-up dump that is as untidy as a real one. Started by scripts/run --dump."""

import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from rig import BINARY
from rig.dumps import untidy


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, suppress(KeyboardInterrupt):
        (Path(folder) / "ibdiagnet2.db_csv").write_text(untidy().text())
        print(f"\nTHE DUMP IS MADE UP. It is in {folder}, and its page is at http://localhost:9315/. Ctrl-C stops it.\n", file=sys.stderr)
        return subprocess.run([BINARY, f"--fabric.dump={folder}", *sys.argv[1:]], check=False).returncode
    return 0


if __name__ == "__main__":
    sys.exit(main())
