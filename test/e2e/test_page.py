"""The status page in a real browser. test_demo.py has the views that need optics and jobs, and test_page_views.py more of the others."""

import re
import signal
import socket

import pytest
from rig import ROOT
from rig.browser import click, click_button, fits_the_width, is_in_view, main_text, press, start_firefox, texts, visit
from rig.exporter import Daemon, eventually, run
from rig.findings import NO_BACKGROUND, QUIET
from rig.registers import At, Registers
from rig.simulator import Fabric, Wire
from rig.sysfs import adapter, roce_adapter, under, write_tree
from rig.topologies import fat_tree, hca_guid, switch_guid, switch_id
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

BOTH_WIDTHS = pytest.mark.parametrize("browser", [1280, 390], indirect=True)
HEADLINE = "#status h1"


def read_twice(daemon):
    daemon.scrape()
    daemon.scrape()


def pull(fabric, switch, port):
    fabric.console(f'Unlink "{switch_id(switch)}"[{port}]')
    fabric.set_counters(switch_id(switch), port, LinkDownedCounter=1)


@pytest.mark.parametrize("browser", [390], indirect=True)
def test_a_refresh_shows_a_pulled_cable_and_undoes_nothing_and_a_hung_exporter_is_stale(browser):
    """One test, since each part waits for the page's own clock."""
    state = "return [document.querySelector('.scroll').scrollLeft, Math.round(document.querySelector('.panel').getBoundingClientRect().top), String(getSelection()), document.activeElement.textContent]"
    with Fabric(fat_tree(6, 16)) as fabric, Daemon(fabric=fabric) as daemon:
        read_twice(daemon)
        visit(browser, daemon.port, f"device/{switch_guid(1)}", ".port")
        assert texts(browser, HEADLINE) == ["✓ Healthy"] and texts(browser, "#status dd")[:3] == ["node00000 mlx5_0", "6 switches, 64 links", "ibsim0"]
        browser.execute_script(
            "document.querySelectorAll('td a')[3].focus(); document.querySelector('.scroll').scrollLeft = 80; scrollTo(0, 500);"
            "getSelection().selectAllChildren(document.querySelector('dd code'))"
        )
        before = browser.execute_script(state)
        assert (before[0], browser.execute_script("return scrollY"), before[2]) == (80, 500, switch_guid(1))
        pull(fabric, 2, 9)
        eventually(lambda: texts(browser, HEADLINE) == ["▲ 1 warning"], 50)  # With no scrape and no reload.
        assert browser.execute_script(state) == before
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            browser.execute_script("location.hash = '#/findings'")
            eventually(lambda: texts(browser, ".finding"))
            browser.back()
            eventually(lambda: texts(browser, ".port"))
            assert browser.execute_script(state) == before
            eventually(lambda: texts(browser, HEADLINE) == ["✕ Stale: the exporter does not answer"], 40)
            assert is_in_view(browser, HEADLINE) and browser.title.startswith("Stale") and fits_the_width(browser)
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        eventually(lambda: texts(browser, HEADLINE) == ["▲ 1 warning"])


def test_the_banner_says_what_was_not_checked(browser, fabric, tmp_path):
    with Daemon(QUIET, *NO_BACKGROUND, fabric=fabric) as daemon:
        [text] = visit(browser, daemon.port, selector="main:has(.card)")
        assert texts(browser, HEADLINE) == ["✓ Healthy"] and "a second reading" in texts(browser, "#status")[0] and "link_errors" in text and "it takes two readingsWait" in text
        assert texts(browser, ".banner a[href='#/findings']")[0].startswith("adapter counters, partitions, bit errors, optics")
        assert "--no-collector.phy is given" in visit(browser, daemon.port, "findings", "main:has(td:nth-child(3) code)")[0]
        for view, flag in ("jobs", "--collector.slurm"), (f"cable/{switch_guid(1)}/2", "--collector.cable"), (f"device/{switch_guid(1)}", "--collector.hardware"):
            visit(browser, daemon.port, view)
            eventually(lambda: flag in texts(browser, "main code"))
    with Daemon(write_tree(tmp_path, {})) as daemon:
        [text] = visit(browser, daemon.port, selector="main:has(.card)")
        assert texts(browser, HEADLINE) == ["? Cannot tell"] and daemon.json("/api/v1/findings")["doubts"][0] in text and "What to do" in text and "found nothing" not in text
        eventually(lambda: visit(browser, daemon.port, f"device/{switch_guid(1)}", "h2") == ["The fabric was not read"])


@BOTH_WIDTHS
def test_a_hosts_finding_lands_at_its_adapter_and_says_polling(browser, tmp_path):
    files = {}
    for index in range(8):
        files |= adapter(f"mlx5_{index}", {"state": "1: DOWN", "phys_state": "2: Polling", "counters/port_xmit_data": 10**9, "counters/port_xmit_packets": 10**7} if index == 7 else {})
    with Daemon("--no-collector.switch", write_tree(tmp_path, files)) as daemon:
        visit(browser, daemon.port, "findings")
        browser.find_element(By.CSS_SELECTOR, "a.summary").click()
        assert eventually(lambda: texts(browser, ".marked h2"))[0] == "mlx5_7" and browser.current_url.endswith("#/host?device=mlx5_7")
        browser.refresh()  # As from an alert.
        eventually(lambda: texts(browser, ".marked"))
        assert is_in_view(browser, ".marked td .badge.critical") and texts(browser, ".marked td .badge") == ["✕ down, Polling"] and fits_the_width(browser)
        browser.find_element(By.ID, "search").send_keys("MLX5_3", Keys.ENTER)
        eventually(lambda: texts(browser, ".marked h2")[:1] == ["mlx5_3"])
        assert socket.gethostname() in browser.title and texts(browser, "#host") == [socket.gethostname()]


@pytest.mark.parametrize("browser", [390], indirect=True)
def test_a_phone_shows_the_port_the_answer_and_no_lines(browser):
    with Fabric(fat_tree(12, 16)) as fabric, Daemon(fabric=fabric) as daemon:
        daemon.scrape()
        fabric.set_counters(switch_id(1), 14, SymbolErrorCounter=99)
        fabric.set_counters(switch_id(1), 2, "PortCountersExtended", PortXmitData=10**13)
        daemon.scrape()
        visit(browser, daemon.port, selector=".node")
        assert fits_the_width(browser) and not browser.find_element(By.CSS_SELECTOR, ".map svg").is_displayed()
        assert texts(browser, ".narrow > *") == ["1 faulty link between switches", "▲ link leaf0001 port 14 to spine0001"] and browser.find_element(By.CSS_SELECTOR, ".narrow a").is_displayed()
        assert browser.execute_script("return [...document.querySelectorAll('.scroll')].every((table) => table.scrollWidth <= table.clientWidth)")
        click(browser, "SymbolErrorCounter +99")
        assert eventually(lambda: texts(browser, ".ends > a"))[0] == "leaf0001 port 14" and is_in_view(browser, ".ends > a")
        click(browser, "leaf0001 port 14")
        eventually(lambda: texts(browser, ".port[aria-current]"))
        assert is_in_view(browser, ".port[aria-current]")


def test_both_ends_of_a_cable_show_its_fault(browser, fabric, tmp_path):
    (tmp_path / "plan").write_text(fabric.run(["ibnetdiscover"]).stdout)
    pull(fabric, 2, 5)
    with Daemon(f"--fabric.expected-topology={tmp_path}/plan", fabric=fabric) as daemon:
        daemon.scrape()
        fabric.set_counters(switch_id(1), 5, SymbolErrorCounter=42)
        daemon.scrape()
        assert len(visit(browser, daemon.port, selector=".map line.faulty.warning")) == 2
        assert visit(browser, daemon.port, f"device/{switch_guid(4)}?port=5", ".port[aria-current]") == ["5▲ down"] and "leaf0002 port 5" in texts(browser, "dd a")
        click(browser, "Errors")
        eventually(lambda: texts(browser, ".port.warning") == ["342"])
        for port, peer, fault in (5, "leaf0002 port 5", "expected a cable"), (3, "leaf0001 port 5", "SymbolErrorCounter +42"):
            eventually(lambda: visit(browser, daemon.port, f"cable/{switch_guid(4)}/{port}", ".ends > a")[1] == peer)
            assert fault in texts(browser, ".finding")[0]


def test_search_takes_places(browser, fabric):
    lid = fabric.lids()[hca_guid(9)]
    with Daemon(fabric=fabric, env=Wire(fabric, rename={"node00003 mlx5_0": b"rack-%05d mlx5_0" % lid}).env) as daemon:
        visit(browser, daemon.port)
        node_guid = f"{int(hca_guid(9), 16) - 1:016X}"
        queries = dict.fromkeys(["NODE00009", hca_guid(9)[-8:], node_guid, f"lid:{lid}"], f"device/{hca_guid(9)}")
        queries |= {switch_id(2): f"device/{switch_guid(2)}", "leaf0003 port 7": f"cable/{switch_guid(3)}/7", f"{lid:05d}": None}
        for query, view in queries.items():
            press(browser, "/", query, Keys.ENTER)
            eventually(lambda: "search" not in browser.current_url)
            assert browser.current_url.endswith(view) if view else f"{lid:05d}" in eventually(lambda: texts(browser, "h2 bdi"))[0], query


def test_load_and_errors_and_an_adapter_by_its_switch(browser, fabric):
    with Daemon(fabric=fabric) as daemon:
        daemon.scrape()
        fabric.set_counters(switch_id(1), 2, "PortCountersExtended", PortXmitData=10**13, PortRcvData=10**5)
        fabric.set_counters(switch_id(1), 3, SymbolErrorCounter=42, PortXmitWait=1000)
        daemon.scrape()
        assert visit(browser, daemon.port, selector=".pair tbody tr:first-child td:first-child") == ["leaf0001 port 2", "leaf0001 port 3"]
        assert visit(browser, daemon.port, f"device/{switch_guid(1)}?colour=load", ".port small")[:3] == ["0%", "100%", "0%"]
        click(browser, "node00005")
        eventually(lambda: texts(browser, "h2 bdi") == ["node00005 mlx5_0"])
        assert [bool(re.fullmatch(r"[1-9][\d.]* [kMG]b/s", texts(browser, f"td[data-label={label}]")[0])) for label in ("Sending", "Receiving")] == [True, True]


def test_a_dead_leaf_lists_its_lost_hosts(browser, fabric):
    with Daemon(fabric=fabric) as daemon:
        daemon.scrape()
        fabric.console(f'Unlink "{switch_id(2)}"')
        daemon.scrape_until(lambda samples: samples.value("infiniband_exporter_discoveries_total") > 1)
        assert "4 adapters are lost" in visit(browser, daemon.port, f"device/{switch_guid(2)}", "h2")
        assert texts(browser, "td[data-label='Was at']") == [f"leaf0002 port {port}" for port in range(1, 5)]
        click(browser, "node00009")
        eventually(lambda: texts(browser, "h2")[0] == "node00009 mlx5_0 ✕ lost")
        assert "leaf0002" in texts(browser, ".finding")[0]


def test_odd_addresses_get_the_right_thing_or_the_true_cause(browser, fabric):
    with Daemon("--findings.link-errors=77", fabric=fabric) as daemon:
        for view, wanted in {
            f"device/{switch_guid(1)}?port=99": "It has no port 99; its ports are 1 to 8.",
            f"cable/{switch_guid(1)}/99": "leaf0001 has no port 99.",
            "nope": "has no view “nope”",
            "constructor": "has no view",
            "device": "The address names none.",
            f"device/{switch_guid(2).upper()}": "leaf0002",
            "runbook/link_errors": "Decided by 77 (--findings.link-errors) symbol errors",
        }.items():
            visit(browser, daemon.port, view)
            eventually(lambda: wanted in texts(browser, "main")[0])
        browser.get(f"http://127.0.0.1:{daemon.port}/?device=ibsim0&port=1#/findings")
        assert eventually(lambda: texts(browser, ".runbook")) == ["Runbook: sm_no_standby"]
        assert browser.find_element(By.LINK_TEXT, "Metrics").get_attribute("href").endswith("/metrics?device=ibsim0&port=1")
        assert browser.get_log("browser") == []
        browser.get(f"http://127.0.0.1:{daemon.port}/?device=nope")
        eventually(lambda: texts(browser, HEADLINE) == ["✕ The exporter refuses this request"])
        assert "nope" in texts(browser, "#status dd")[0] and all("status of 400" in entry["message"] for entry in browser.get_log("browser"))


def test_markup_stays_text(browser, fabric, tmp_path):
    name, serial = '<img src=x onerror=alert(1)></a>"><script>x()</script>', "<img src=x>"
    (tmp_path / "silences").write_text(f"- match: leaf0002/2\n  comment: '{name}'\n")
    (tmp_path / "squeue").write_text(f"#!/bin/sh\necho '7|user|node[00004-00009]|{name}'\n")
    (tmp_path / "squeue").chmod(0o755)
    for switch in 1, 2:
        fabric.set_counters(switch_id(switch), 2, SymbolErrorCounter=65535)
    flags = ["--collector.cable", "--collector.slurm", f"--slurm.squeue-path={tmp_path}/squeue", f"--findings.silences={tmp_path}/silences", f"--state.directory={tmp_path}/state"]
    env = Registers(fabric, At().module(serial.encode()), env=Wire(fabric, rename={"leaf0001": name.encode()}).env).env
    with Daemon(*flags, fabric=fabric, env=env) as daemon:
        assert "default-src 'none'" in daemon.get("/")[0].getheader("Content-Security-Policy")
        eventually(lambda: not daemon.json("/api/v1/cables")["note"] and daemon.json("/api/v1/jobs")["jobs"])
        named = ["", "findings", f"device/{switch_guid(1)}", f"device/{switch_guid(4)}", "search?q=onerror", "timeline", "jobs", "jobs?id=7", "path?from=node00004&to=node00009"]
        named += ["links"]
        for view, wanted in (dict.fromkeys(named, [name]) | dict.fromkeys(["cables", f"cable/{switch_guid(1)}/2", f"cable/{switch_guid(2)}/2"], [name, serial])).items():
            browser.get("about:blank")
            visit(browser, daemon.port, view)
            eventually(lambda: all(text in texts(browser, "main")[0] for text in wanted))
            assert not texts(browser, "main img, main script")
        assert name in texts(browser, ".finding .muted")[0]


def test_each_check_has_its_advice_in_the_runbook(fabric):
    runbook = (ROOT / "docs/findings.md").read_text()
    checks = run("--findings.ignore=x").stderr.split("the checks are ")[1].split(" (")[0].split(", ")
    advice = {name: re.search(r"^\*\*Do:\*\* (.*?)\n(\n|$)", runbook.split(f"### {name}\n")[1].split("\n#")[0], re.S | re.M)[1] for name in checks}
    assert len(advice) > 25 and not any("](" in text for text in advice.values())
    with Daemon(fabric=fabric) as daemon:
        assert daemon.json("/api/v1/findings")["findings"][0]["advice"] == advice["sm_no_standby"]


def test_open_tabs_do_not_load_the_fabric(fabric):
    wire = Wire(fabric)
    with Daemon(*NO_BACKGROUND, fabric=fabric, env=wire.env) as daemon:
        daemon.scrape()
        before = wire.counts()["perf"]  # The patrol's SMPs follow a sweep, and may still be under way.
        for path in ["findings", "topology", "host", "exporter", "places?match=leaf0001"] * 10:
            daemon.json(f"/api/v1/{path}")
        assert wire.counts()["perf"] == before


def test_a_compute_node_in_both_themes(browser, tmp_path):
    bond = under("class/net", {"bond0/bonding/mode": "802.3ad 4", "bond0/bonding/slaves": "eth0", "eth0/bonding_slave/mii_status": "down"})
    with Daemon("--no-collector.switch", write_tree(tmp_path, adapter("mlx5_0") | roce_adapter("mlx5_bond_0", "bond0", {"counters/port_xmit_data": 10**9, "counters/port_xmit_packets": 10**7}) | bond)) as daemon:
        assert visit(browser, daemon.port, "host", "h2") == ["mlx5_bond_0", "mlx5_0"]  # The faulty one is on top.
        assert "▲ down" in texts(browser, "td") and texts(browser, HEADLINE) == ["▲ 1 warning"]
        backgrounds = set()
        for _ in range(2):
            browser.find_element(By.ID, "theme").click()
            backgrounds.add(browser.find_element(By.TAG_NAME, "body").value_of_css_property("background-color"))
        assert len(backgrounds) == 2


def test_the_map_of_selene(browser, selene):
    with Daemon(fabric=selene) as daemon:
        assert len(visit(browser, daemon.port, selector=".map.dense .node")) == 666
        assert len(texts(browser, ".tier")) == 3 and not texts(browser, ".map line") and len(texts(browser, ".group")) == len(set(texts(browser, ".group h4"))) > 3
        topology = daemon.json("/api/v1/topology")
        cabled = {frozenset(end["guid"] for end in link["ends"]) for link in topology["links"]}
        leaf = [device for device in topology["devices"] if device["tier"] == 0][-1]
        browser.find_element(By.ID, "search").send_keys(leaf["guid"])
        click(browser, "Show")
        assert eventually(lambda: texts(browser, ".tooltip"))[0].startswith(leaf["display_name"]) and is_in_view(browser, ".node.marked") and is_in_view(browser, ".tooltip")

        def after(key):
            press(browser, key)
            return browser.switch_to.active_element.get_attribute("data-guid")

        browser.execute_script("document.querySelector('.node[tabindex=\"0\"]').focus()")
        spine, other, core, back = (after(key) for key in (Keys.ARROW_UP, Keys.ARROW_RIGHT, Keys.ARROW_UP, Keys.ARROW_DOWN))
        assert {frozenset(pair) for pair in ((leaf["guid"], spine), (leaf["guid"], other), (other, core))} <= cabled and back == other != spine
        press(browser, Keys.ENTER)
        eventually(lambda: texts(browser, ".port"))
        assert len(visit(browser, daemon.port, "rails", "tbody tr")) == 100
        click_button(browser, "Show more")
        eventually(lambda: len(texts(browser, "tbody tr")) == 200)
        first = visit(browser, daemon.port, "cables", "td[data-label=From]")
        click(browser, "Next")
        main_text(browser, "201 to 400 of ")
        assert len(first) == 200 and not set(first) & set(texts(browser, "td[data-label=From]"))


def test_in_firefox(fabric):
    with start_firefox() as firefox, Daemon(fabric=fabric) as daemon:
        read_twice(daemon)
        assert len(visit(firefox, daemon.port, selector=".map line")) == 16 and texts(firefox, HEADLINE) == ["✓ Healthy"]
        firefox.find_element(By.ID, "search").send_keys("leaf0003/7", Keys.ENTER)
        assert eventually(lambda: texts(firefox, ".ends > a")) == ["leaf0003 port 7", "spine0000 port 8"]
