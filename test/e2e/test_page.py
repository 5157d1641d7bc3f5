"""The status page in a real browser, and the demonstration."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from rig import ROOT
from rig.browser import start_browser, texts
from rig.exporter import Daemon, eventually, free_port, is_listening
from rig.simulator import Wire
from rig.sysfs import adapter, roce_adapter, under, write_tree
from rig.topologies import hca_guid, switch_guid, switch_id
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys


@pytest.fixture(scope="module")
def chromium():
    with start_browser() as running:
        yield running


@pytest.fixture
def browser(chromium):
    yield chromium
    chromium.get("about:blank")
    assert chromium.get_log("browser") == []


def visit(browser, port, view="", selector="main .card"):
    browser.get(f"http://127.0.0.1:{port}/#/{view}")
    return eventually(lambda: texts(browser, selector))


def press(browser, *keys):
    for key in keys:
        browser.switch_to.active_element.send_keys(key)


def test_a_pulled_cable_appears_and_is_one_click_away(browser, fabric):
    with Daemon(fabric=fabric) as daemon:
        assert visit(browser, daemon.port, selector="#status h1") == ["✓ Healthy"]
        assert texts(browser, "#status dd")[:3] == ["node00000 mlx5_0", "6 switches, 32 links", "ibsim0"]
        assert [len(texts(browser, f".tier:nth-of-type({row}) .node")) for row in (1, 2)] == [2, 4]
        fabric.console(f'Unlink "{switch_id(1)}"[6]')
        fabric.set_counters(switch_id(1), 6, LinkDownedCounter=1)
        eventually(lambda: texts(browser, "#status h1") == ["▲ 1 warning"], 50)  # With no scrape and no reload.
        assert eventually(lambda: len(texts(browser, ".map line.faulty.warning"))) == 1
        browser.find_element(By.PARTIAL_LINK_TEXT, "leaf0001 port 6 to spine0001").click()
        assert eventually(lambda: texts(browser, ".port[aria-current]")) == ["6▲ down"]
        assert browser.current_url.endswith(f"#/device/{switch_guid(1)}?port=6")
        browser.find_element(By.LINK_TEXT, "link_down").click()
        assert "reseat" in "".join(eventually(lambda: texts(browser, ".prose p")))


def test_search_and_the_keyboard(browser, fabric):
    with Daemon(fabric=fabric) as daemon:
        visit(browser, daemon.port)
        press(browser, "/", "NODE00009", Keys.ENTER)
        eventually(lambda: browser.current_url.endswith(hca_guid(9)) and "leaf0002 port 2" in texts(browser, "td a"))
        for query in hca_guid(9)[-8:], fabric.lids()[hca_guid(9)]:
            browser.get("about:blank")
            assert visit(browser, daemon.port, f"search?q={query}", "td:first-child")[0] == "node00009 mlx5_0"

        visit(browser, daemon.port, selector=".node")
        browser.execute_script("document.querySelector('.node[tabindex=\"0\"]').focus()")
        press(browser, Keys.ARROW_DOWN, Keys.ARROW_RIGHT)
        assert texts(browser, ".caption")[0].startswith("leaf0001:") and len(texts(browser, "line.chosen")) == 2
        press(browser, Keys.ENTER)
        assert len(eventually(lambda: texts(browser, ".port"))) == 8


def test_load_and_errors(browser, fabric):
    with Daemon(fabric=fabric) as daemon:
        daemon.scrape()
        fabric.set_counters(switch_id(1), 2, "PortCountersExtended", PortXmitData=10**13)
        fabric.set_counters(switch_id(1), 3, SymbolErrorCounter=42, PortXmitWait=1000)
        daemon.scrape()
        visit(browser, daemon.port)
        assert texts(browser, ".pair tbody tr:first-child td:first-child") == ["leaf0001 port 2", "leaf0001 port 3"]
        assert visit(browser, daemon.port, f"device/{switch_guid(1)}?colour=load", ".port small")[:3] == ["0%", "100%", "0%"]
        browser.find_element(By.LINK_TEXT, "Errors").click()
        eventually(lambda: texts(browser, ".port small")[:3] == ["0", "0", "42"])


def test_markup_in_a_name_stays_text(browser, fabric):
    name = '<img src=x onerror=alert(1)></a>"><script>x()</script>'
    fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=65535)
    with Daemon(fabric=fabric, env=Wire(fabric, rename={"leaf0001": name.encode()}).env) as daemon:
        assert "default-src 'none'" in daemon.get("/")[0].getheader("Content-Security-Policy")
        for view in "", "findings", f"device/{switch_guid(1)}", f"device/{switch_guid(4)}", "search?q=onerror":
            browser.get("about:blank")
            assert name in visit(browser, daemon.port, view, "main:has(.card)")[0]
            assert not texts(browser, "main img, main script")


def test_open_tabs_do_not_load_the_fabric(fabric):
    wire = Wire(fabric)
    with Daemon(fabric=fabric, env=wire.env) as daemon:
        daemon.scrape()
        before = wire.counts()
        for path in ["findings", "topology", "host"] * 10:
            daemon.json(f"/api/v1/{path}")
        assert wire.counts() == before


def test_a_compute_node_in_both_themes(browser, tmp_path):
    bond = under("class/net", {"bond0/bonding/mode": "802.3ad 4", "bond0/bonding/slaves": "eth0", "eth0/bonding_slave/mii_status": "down"})
    with Daemon("--no-collector.switch", write_tree(tmp_path, adapter("mlx5_0") | roce_adapter("mlx5_bond_0", "bond0") | bond)) as daemon:
        assert visit(browser, daemon.port, "host", "h2") == ["mlx5_0", "mlx5_bond_0"]
        assert "▲ down" in texts(browser, "td") and texts(browser, "#status h1") == ["▲ 1 warning"]
        backgrounds = set()
        for _ in range(2):
            browser.find_element(By.ID, "theme").click()
            backgrounds.add(browser.find_element(By.TAG_NAME, "body").value_of_css_property("background-color"))
        assert len(backgrounds) == 2


def test_selene(browser, selene):
    with Daemon(fabric=selene) as daemon:
        assert len(visit(browser, daemon.port, selector=".map.dense .node")) == 666
        assert len(texts(browser, ".tier")) == 3 and not texts(browser, ".map line")


@pytest.mark.skipif(os.path.exists("/sys/class/infiniband"), reason="scripts/run might use this host's own fabric")
def test_scripts_run(browser, tmp_path):
    port = free_port()
    with open(tmp_path / "log", "w") as log:
        demo = subprocess.Popen([ROOT / "scripts/run", f"--web.listen-address=127.0.0.1:{port}"], cwd=tmp_path, stderr=log)
    try:
        eventually(lambda: is_listening(port), 120)
        said = (tmp_path / "log").read_text()
        check = Path(re.search(r"In a terminal (\S+)", said)[1])
        report = subprocess.run([check, "--interval=3s"], capture_output=True, text=True)
        assert "SIMULATED" in said and report.returncode == 1
        assert re.findall(r"^warning +(\w+)", report.stdout, re.M) == ["link_errors", "link_degraded", "link_missing"]
        assert len(visit(browser, port, selector=".node")) == 12
        children = Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text().split()
    finally:
        demo.send_signal(signal.SIGINT)
    assert demo.wait(20) == 0 and len(children) == 3
    assert not any(os.path.exists(f"/proc/{child}") for child in children)
    assert not check.parent.exists() and os.listdir(tmp_path) == ["log"]
