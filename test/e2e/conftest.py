import os
import shutil
import subprocess

import pytest
from rig import BINARY, ROOT, SHARED_DATA, vm
from rig.browser import set_width, start_browser
from rig.exporter import Daemon
from rig.simulator import Fabric
from rig.topologies import fat_tree, read_topology


# Slowest first. Tests that need one of these run on the same worker, so that it is set up once.
COSTLY_FIXTURES = ["head_node", "probed", "dist", "saved", "driver", "optics", "selene", "demo", "chromium", "helm"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def cost(item):
        return min((COSTLY_FIXTURES.index(name) for name in item.fixturenames if name in COSTLY_FIXTURES), default=len(COSTLY_FIXTURES))

    items.sort(key=cost)
    for item in items:
        if cost(item) < len(COSTLY_FIXTURES):
            item.add_marker(pytest.mark.xdist_group(COSTLY_FIXTURES[cost(item)]))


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
def dist(tmp_path_factory):
    path = tmp_path_factory.mktemp("dist")
    subprocess.run([ROOT / "scripts/package"], env={**os.environ, "DIST": str(path)}, check=True)
    return path


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Boots a real kernel once, and reads the files that rig/guest/roce.sh saved there."""
    if not vm.CAN_BOOT:
        pytest.skip(vm.CANNOT_BOOT)
    out = tmp_path_factory.mktemp("vm")
    shutil.copy(BINARY, out / "infiniband_exporter")
    return vm.boot("roce.sh", "dcb_nic", out)


@pytest.fixture(scope="session")
def chromium():
    with start_browser() as running:
        yield running


@pytest.fixture
def browser(chromium, request, monkeypatch):
    """The parameter is its width. Any message in the console fails the test."""
    stop = Daemon.__exit__

    def leave_the_page_and_stop(*arguments):
        """A page that outlived its daemon would log its next refresh as an error."""
        chromium.get("about:blank")
        stop(*arguments)

    monkeypatch.setattr(Daemon, "__exit__", leave_the_page_and_stop)
    set_width(chromium, getattr(request, "param", 1280))
    yield chromium
    chromium.get("about:blank")
    assert chromium.get_log("browser") == []
