"""A real kernel under QEMU."""

from __future__ import annotations

import platform
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from . import CACHE, ROOT

CAN_BOOT = platform.machine() == "x86_64"
CANNOT_BOOT = "the guest runs this machine's programs, and is x86-64"
GUEST = ROOT / "test/rig/guest"


def boot(script: str, module: str | None, out: Path, systemd: bool = False) -> Callable[[str], str]:
    """Builds a module of guest/ and runs a script of it, with `out` as /mnt. Returns a reader of what it saved there."""
    shutil.copytree(GUEST, out, dirs_exist_ok=True)
    if module:
        (out / "Kbuild").write_text(f"obj-m := {module}.o\n")
        [headers] = (CACHE / "kernel/usr/src").glob("*-amd64")
        subprocess.run(["make", "-s", "-C", headers, f"M={out}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"], check=True)
    guest = subprocess.run([ROOT / "test/rig/vm.sh", CACHE / "kernel", GUEST / script, out, "systemd" if systemd else ""], check=False)
    assert guest.returncode == 0, "\n".join(log.read_text()[-3000:] for log in (out / "log", out / "console") if log.exists())
    return lambda name: (out / name).read_text()
