import os
import platform
import shutil
import subprocess

import pytest
from rig import BINARY, CACHE, ROOT, SHARED_DATA
from rig.simulator import Fabric
from rig.topologies import fat_tree, read_topology


@pytest.fixture
def fabric():
    """Leaves 0 to 3 with hosts on ports 1 to 4, and spines 4 and 5. We sit on host 0, at leaf 0 port 1."""
    with Fabric(fat_tree()) as simulated:
        yield simulated


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data in ../shared is not here")
    return SHARED_DATA


@pytest.fixture(scope="session")
def selene(shared_data):
    """Shared between tests, which must leave it as they found it."""
    with Fabric(read_topology(shared_data / "topologies/selene-compute.topo.gz")) as simulated:
        yield simulated


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Boots a real kernel once, and reads the files that rig/guest/scenario.sh saved there."""
    if platform.machine() != "x86_64":
        pytest.skip("the guest runs this machine's programs, and is x86-64")
    out, guest = tmp_path_factory.mktemp("vm"), ROOT / "test/rig/guest"
    shutil.copy(BINARY, out / "infiniband_exporter")
    shutil.copy(guest / "dcb_nic.c", out)
    (out / "Kbuild").write_text("obj-m := dcb_nic.o\n")
    [headers] = (CACHE / "kernel/usr/src").glob("*-amd64")
    subprocess.run(["make", "-s", "-C", headers, f"M={out}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"], check=True)
    command = [ROOT / "test/rig/vm.sh", CACHE / "kernel", guest / "scenario.sh", out]
    assert subprocess.run(command, env={**os.environ, "TIMEOUT": "500"}).returncode == 0, (out / "log").read_text()[-3000:]
    return lambda name: (out / name).read_text()
