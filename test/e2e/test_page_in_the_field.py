"""The page on untidy data, round silences, and in time."""

import base64
import csv
import io
import json
import re
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from datetime import datetime
from urllib.parse import parse_qs

import bcrypt
import pytest
import yaml
from rig import BINARY
from rig.browser import charts, click_button, is_in_view, main_text, press, texts, visit
from rig.dumps import untidy
from rig.ethernet import RoceHost
from rig.exporter import Daemon, eventually, run
from rig.findings import QUIET, brief, events_of
from rig.prometheus import RULES
from rig.registers import At, Registers
from rig.slurm import fake_squeue
from rig.sysfs import adapter, roce_adapter, under, write_tree
from rig.topologies import hca_gid, hca_guid, switch_guid, switch_id
from rig.web import proxy
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

BOTH_WIDTHS = pytest.mark.parametrize("browser", [1280, 390], indirect=True)
HEADLINE = "#status h1"
ALICE = {"Authorization": "Basic " + base64.b64encode(b"alice:secret").decode()}


def needs_no_scrolling(browser):
    return browser.execute_script("return [...document.querySelectorAll('.scroll')].every((box) => box.scrollWidth <= box.clientWidth)")


def refresh(browser):
    browser.execute_script("dispatchEvent(new Event('exporter-changed'))")


def follow_by_keyboard(browser, words):
    """Tabs to the first link or button that begins with these words, and presses Enter."""
    main_text(browser, words)
    browser.execute_script("document.querySelector('main').focus()")
    for _ in range(200):
        ActionChains(browser).send_keys(Keys.TAB).perform()
        if browser.switch_to.active_element.text.startswith(words):
            return press(browser, Keys.ENTER)
    raise AssertionError(f"no key reaches {words}")


@contextmanager
def in_zone(browser, zone):
    browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": zone})
    try:
        yield
    finally:
        browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": ""})


@BOTH_WIDTHS
def test_an_untidy_dump(browser, tmp_path):
    (tmp_path / "ibdiagnet2.db_csv").write_text(untidy().text())
    with Daemon(QUIET, f"--fabric.dump={tmp_path}") as daemon:
        names = visit(browser, daemon.port, selector=".node bdi")
        report = daemon.json("/api/v1/findings")
        assert len(set(names)) == 14 and max(map(len, names)) < 10 and (report["checked"]["switches"], report["checked"]["hca_ports"]) == (9, 193)
        assert sorted(found[0] for found in brief(report["findings"])) == ["firmware_differs", "link_errors", "rail_mismatch"]
        visit(browser, daemon.port, "search?q=Aggregation")
        main_text(browser, "No name, GUID")
        visit(browser, daemon.port, "rails", ".rail")
        assert needs_no_scrolling(browser) and len(texts(browser, ".rail.warning")) == 3
        for cell in [link.get_attribute("href") for link in browser.find_elements(By.CSS_SELECTOR, ".rail.warning")[:2]]:
            browser.get(cell)
            main_text(browser, "Optics and bit errors")
            eventually(lambda: texts(browser, ".ends.warning") and ["crossed with" in text for text in texts(browser, ".finding")] == [True])
        follow_by_keyboard(browser, "Quantum-2")
        labels = eventually(lambda: texts(browser, ".port"))
        assert len(labels) == 64 and labels[63].startswith("32/2") and texts(browser, "td[data-label=Label]")[2] == "2/1"
        assert needs_no_scrolling(browser) or browser.execute_script("return innerWidth") == 390


@BOTH_WIDTHS
def test_a_bounce_is_marked_counted_and_shown_at_its_job(browser, fabric, tmp_path):
    flags = [f"--state.directory={tmp_path}/state", "--collector.slurm", fake_squeue(tmp_path, "echo '7|ann|node[00005,00009]|train'"), "--findings.ignore=link_flapping"]
    with Daemon(QUIET, *flags, fabric=fabric) as daemon:
        daemon.scrape_until(lambda samples: samples.select("infiniband_job_port_info"))
        fabric.set_counters(switch_id(1), 2, LinkDownedCounter=3)
        eventually(lambda: daemon.scrape() and daemon.json("/api/v1/links?sort=downs&worst=1")["links"][0]["downs"] == 3)
        visit(browser, daemon.port)
        eventually(lambda: texts(browser, "td[data-label=Link-downs]") == ["3"])
        assert visit(browser, daemon.port, f"device/{switch_guid(1)}", "td .badge.info") == ["● up, bounced"]
        visit(browser, daemon.port, "jobs?id=7")
        assert "leaf0001/2" in main_text(browser, "Its links that went down")
        visit(browser, daemon.port, "links?since=30d&sort=downs")
        follow_by_keyboard(browser, "leaf0001 port 2")
        main_text(browser, "It went down and came back")
        assert texts(browser, "nav[aria-label=Period] [aria-current]") == ["30 days"]


def test_a_path_shows_every_finding_that_it_counts(browser, fabric):
    registers = Registers(fabric, At(fabric.lids()[switch_guid(1)]).temperature(110))
    with Daemon(QUIET, "--collector.hardware", fabric=fabric, env=registers.env) as daemon:
        [finding] = eventually(lambda: daemon.json("/api/v1/findings")["findings"])
        visit(browser, daemon.port, "path?from=node00004&to=node00009")
        assert main_text(browser, finding["summary"]) and texts(browser, ".facts .badge") == ["✕ 1 critical"]


@BOTH_WIDTHS
def test_a_slow_fade_shows_its_slope_and_a_ticket_has_its_values(browser, fabric, tmp_path):
    def faded(path, answer):
        if "api/v1/links" not in path:
            return answer
        body = json.loads(answer[2])
        [link] = body["links"]
        days = [{"time": datetime.utcfromtimestamp(time.time() - 86400 * ago).isoformat() + "Z", "hours": 24, "receive_dbm_last": link["receive_dbm_last"] + 0.2 * ago} for ago in range(6, 0, -1)]
        link["history"] = days
        return (*answer[:2], json.dumps(body).encode())

    env = Registers(fabric, At().module(b"MT2001FT00107"), At().chip()).env
    with Daemon("--collector.cable", "--collector.hardware", f"--state.directory={tmp_path}", fabric=fabric, env=env) as daemon, proxy(daemon.port, faded) as port:
        eventually(lambda: not daemon.json("/api/v1/cables")["note"] and daemon.json("/api/v1/cables")["cables"][0]["ends"][0]["firmware"])
        visit(browser, port, f"cable/{switch_guid(1)}/2")
        main_text(browser, "Firmware of its device")
        charts(browser, 1)
        low, high, unit = browser.execute_script("const {y} = Chart.getChart(document.querySelector('canvas')).scales; return [y.min, y.max, y.options.title.text]")
        assert high - low <= 3 and unit == "dBm" and len(texts(browser, "details td[data-label='Light, dBm']")) == 6
        browser.get("about:blank")


@BOTH_WIDTHS
def test_a_replaced_cable_is_found_and_the_inventory_has_each_once(browser, fabric, tmp_path):
    lids = fabric.lids()
    here = At(lids[switch_guid(1)], 2)
    registers = Registers(fabric, here.module(b"MT2001FT00107"))
    sysfs = write_tree(tmp_path / "sys", adapter("mlx5_0", {"lid": hex(lids[hca_guid(0)]), "gids/0": hca_gid(0)}))
    with Daemon(sysfs, "--collector.cable", "--collector.cable.interval=1s", f"--state.directory={tmp_path}/state", fabric=fabric, env=registers.env) as daemon:
        eventually(lambda: daemon.scrape() and daemon.json("/api/v1/links?match=leaf0001/2")["links"][0].get("history"))
        eventually(lambda: daemon.json("/api/v1/places?match=ft00107").get("serial_numbers"))
        registers.set(here.module(b"MT2001FT00999"))
        fabric.console(f'Unlink "{switch_id(2)}"[5]')
        eventually(lambda: daemon.scrape() and {"cable_changed", "link_down"} <= {event["type"] for event in events_of(daemon)})
        for part, cells in ("00999", ["MT2001FT00999", "At leaf0001 port 2"]), ("ft00107", ["MT2001FT00107", "Was at leaf0001 port 2"]):
            visit(browser, daemon.port, f"search?q={part}")
            eventually(lambda: [text.split(" to ")[0] for text in texts(browser, "td")] == cells)
        follow_by_keyboard(browser, "MT2001FT00107")
        assert "MT2001FT00107" in main_text(browser, "Worst links")
        visit(browser, daemon.port, "cables")
        main_text(browser, "31 cables that are up, and 1 down")
        path = browser.find_elements(By.LINK_TEXT, "Download as CSV")[1].get_attribute("href").split(str(daemon.port))[1]
        speeds = [row["speed"] for row in csv.DictReader(io.StringIO(daemon.get(path)[1].decode()))]
        assert (len(speeds), speeds.count("down")) == (32, 1)


@BOTH_WIDTHS
def test_an_error_on_another_host_is_that_hosts_and_in_view(browser, tmp_path):
    with Daemon("--no-collector.switch", write_tree(tmp_path, adapter("mlx5_0", {"state": "1: DOWN", "counters/port_xmit_data": 10**9}))) as daemon:
        visit(browser, daemon.port, "explain")
        browser.find_element(By.NAME, "log").send_keys("gpu77:1:2 [0] transport/net_ib.cc:100 NCCL WARN NET/IB : mlx5_0:1 Got async event : port error")
        follow_by_keyboard(browser, "Explain")
        assert "This host's" not in main_text(browser, "gpu77 mlx5_0") and is_in_view(browser, ".verdict h2")


@pytest.fixture
def admin(browser, fabric, tmp_path):
    (tmp_path / "web.yml").write_text(json.dumps({"basic_auth_users": {"alice": bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()}}))
    with Daemon(QUIET, f"--web.config.file={tmp_path}/web.yml", "--web.enable-admin-api", f"--state.directory={tmp_path}/state", fabric=fabric) as daemon:
        daemon.get("/metrics", ALICE)
        browser.get(f"http://alice:secret@127.0.0.1:{daemon.port}/#/silences")
        main_text(browser, "Nothing is silenced")
        yield daemon


def go(browser, view):
    browser.execute_script("location.hash = arguments[0]", f"#/{view}")


@BOTH_WIDTHS
def test_silences_are_listed_and_a_wide_one_ends_only_after_a_question(browser, fabric, admin):
    browser.find_element(By.NAME, "match").send_keys("leaf*", Keys.TAB, Keys.TAB, "https://tickets.example/" + "x" * 90, Keys.ENTER)
    main_text(browser, "It is silenced.")
    assert (texts(browser, "td[data-label=Places]"), texts(browser, "td[data-label=Findings]"), len(texts(browser, "td[data-label=Id]")[0])) == (["leaf*"], ["0"], 8)
    for leaf in 1, 2:
        fabric.set_counters(switch_id(leaf), 2, SymbolErrorCounter=500)
    admin.get("/metrics", ALICE)
    refresh(browser)
    eventually(lambda: texts(browser, HEADLINE) == ["✓ Healthy, but for 2 silenced"])
    go(browser, f"cable/{switch_guid(1)}/2")
    main_text(browser, "(leaf*)")
    follow_by_keyboard(browser, "End")
    main_text(browser, "This ends the whole silence of leaf*, which hides 2 findings")
    press(browser, Keys.ENTER)
    eventually(lambda: not texts(browser, ".question"))
    assert len(json.loads(admin.get("/api/v1/silences", ALICE)[1])["silences"]) == 1
    click_button(browser, "End")
    click_button(browser, "Yes")
    eventually(lambda: texts(browser, HEADLINE) == ["▲ 2 warnings"])


@BOTH_WIDTHS
def test_a_finding_without_a_place_is_silenced_from_its_row_until_that_expires(browser, fabric, admin):
    fabric.stop_subnet_manager()
    eventually(lambda: b'check="sm_missing"' in admin.get("/metrics", ALICE)[1].split(b"infiniband_finding_info", 1)[-1].split(b"infiniband_findings")[0])
    go(browser, "findings")
    eventually(lambda: refresh(browser) or texts(browser, ".finding"))
    follow_by_keyboard(browser, "Silence")
    eventually(lambda: [field.get_attribute("value") for field in browser.find_elements(By.CSS_SELECTOR, "main input")] == ["", "sm_missing", "", "1d"])
    browser.find_element(By.NAME, "comment").send_keys("upgrade", Keys.ENTER)
    main_text(browser, "It is silenced.")
    assert texts(browser, "td[data-label=Places]") == ["every place"]
    assert run("silence", f"--end={texts(browser, 'td[data-label=Id]')[0]}", next(flag for flag in admin.process.args if "state.directory" in flag)).returncode == 0
    refresh(browser)
    assert "It is silenced" not in main_text(browser, "Nothing is silenced")


@BOTH_WIDTHS
def test_a_vanished_switch_is_forgotten_after_a_question(browser, fabric, admin):
    fabric.console(f'Unlink "{switch_id(5)}"')
    eventually(lambda: admin.get("/metrics", ALICE) and b"vanished" in admin.get("/api/v1/topology", ALICE)[1])
    refresh(browser)
    go(browser, f"device/{switch_guid(5)}")
    main_text(browser, "lost")
    follow_by_keyboard(browser, "Forget")
    main_text(browser, "Forget spine0001?")
    press(browser, Keys.SHIFT + Keys.TAB, Keys.ENTER)
    main_text(browser, f"no longer expects {switch_guid(5)}")


def test_without_the_admin_routes_the_page_has_the_command_that_ends_a_silence(browser, fabric, tmp_path):
    with Daemon(f"--state.directory={tmp_path}", fabric=fabric) as daemon:
        daemon.scrape()
        eventually(lambda: run("silence", "leaf0002", "--comment=maintenance", f"--state.directory={tmp_path}").returncode == 0)
        eventually(lambda: daemon.json("/api/v1/silences")["silences"])
        [command] = visit(browser, daemon.port, f"device/{switch_guid(2)}", ".prose pre")
        subprocess.run(command.replace("infiniband_exporter", BINARY, 1), shell=True, check=True)
        eventually(lambda: not daemon.json("/api/v1/silences")["silences"])


def moment_after_typing(browser, text):
    field = eventually(lambda: browser.find_elements(By.NAME, "since"))[0]
    field.clear()
    before = browser.current_url
    field.send_keys(text, Keys.ENTER)
    since = eventually(lambda: browser.current_url != before and re.search(r"since=[^&]*Z|02-30", browser.current_url) and parse_qs(browser.current_url.partition("?")[2])["since"][0])
    eventually(lambda: texts(browser, "main form") and "Loading" not in texts(browser, "main")[0])
    return since


@BOTH_WIDTHS
def test_times_as_people_type_them_also_when_the_clocks_change(browser, tmp_path):
    with Daemon("--no-collector.switch", write_tree(tmp_path, adapter("mlx5_0"))) as daemon, in_zone(browser, "Europe/Berlin"):
        visit(browser, daemon.port, "timeline")
        for text, hours in ("12h", 12), ("1w", 168):
            before = time.time()
            assert before - 1 <= datetime.fromisoformat(moment_after_typing(browser, text)).timestamp() + hours * 3600 <= time.time() + 1
        typed = {"2025/12/31 00:00": "2025-12-30T23:00:00.000Z", "2025-3-30 1:59": "2025-03-30T00:59:00.000Z", "2025-03-30 03:00": "2025-03-30T01:00:00.000Z"}
        assert {text: moment_after_typing(browser, text) for text in typed} == typed

        # The second 02:30 of the night in which summer time ends stays the second when the form is sent again.
        go(browser, "timeline?since=2025-10-26T01:30:00.000Z")
        eventually(lambda: browser.execute_script("return document.querySelector('[name=since]').value") == "2025-10-26 02:30:00")
        browser.find_element(By.NAME, "match").send_keys("mlx5_0", Keys.ENTER)
        eventually(lambda: "match=mlx5_0" in browser.current_url and "2025-10-26T01%3A30" in browser.current_url)
        moment_after_typing(browser, "2026-02-30")
        main_text(browser, "no day of the calendar")
        assert all("status of 400" in entry["message"] for entry in browser.get_log("browser"))


@BOTH_WIDTHS
def test_a_long_timeline_has_its_gaps_in_place_and_no_dead_switch_in_a_fold(browser, tmp_path):
    flags = ["--no-collector.switch", write_tree(tmp_path / "sys", adapter("mlx5_0")), f"--state.directory={tmp_path}/state"]
    with Daemon(*flags) as daemon:
        daemon.scrape()
    now = int(time.time() * 1000)
    events = [(now - 7_200_000 - number, "link_bounced", "", f"flood {number}") for number in range(10_050, 0, -1)]
    events += [(now - 3_600_000, "finding_raised", check, f"{check} at {number}") for number, check in enumerate(["link_down"] * 6 + ["device_unresponsive"] + ["link_down"] * 6)]
    with closing(sqlite3.connect(tmp_path / "state/state.db")) as database, database:
        columns = "time_ms, type, check_name, summary, scope, guid, name, peer_guid, peer, device, netdev"
        database.executemany(f"INSERT INTO events ({columns}) SELECT ?, ?, ?, ?, scope, '', '', '', '', '', '' FROM events LIMIT 1", events)
    with Daemon(*flags) as daemon:
        visit(browser, daemon.port, "timeline", "td")
        rows = texts(browser, "td[data-label=What]")
        assert "device_unresponsive at 6" in rows and any(row.startswith("12 events since") for row in rows) and any(row.startswith("Nobody was watching from") for row in rows)
        assert re.match(r"9,9\d\d events since", next(row for row in rows if "flood" in row))
        follow_by_keyboard(browser, "Older events")
        main_text(browser, "The first: flood 10050")


@BOTH_WIDTHS
def test_a_host_with_six_adapters_begins_with_a_table_and_gives_true_reasons(browser, tmp_path):
    host = RoceHost(tmp_path, 5)
    bond = under("class/net", {"bond0/bonding/mode": "active-backup 1", "bond0/bonding/slaves": "eth8 eth9", "eth8/bonding_slave/mii_status": "up", "eth8/bonding_slave/state": "active", "eth9/bonding_slave/mii_status": "up", "eth9/bonding_slave/state": "backup"})
    write_tree(host.node.root, roce_adapter("mlx5_bond_0", "bond0") | bond)
    with Daemon(*host.flags, env=host.env) as daemon:
        assert len(visit(browser, daemon.port, "host", "td[data-label=Adapter]")) == 6 and browser.execute_script("return document.body.scrollHeight") < 1500
        follow_by_keyboard(browser, "mlx5_bond_0")
        assert "eth8✓ carries trafficeth9? up, idle" in main_text(browser, "Bond bond0, active-backup")
        visit(browser, daemon.port, "findings")
        assert not re.search("no active RoCE port|half a minute", main_text(browser, "Checks that did not run"))


def test_the_focus_survives_a_refresh_that_moves_its_link(browser, fabric):
    with Daemon(QUIET, fabric=fabric) as daemon:
        daemon.scrape()
        fabric.set_counters(switch_id(3), 2, SymbolErrorCounter=500)
        daemon.scrape()
        visit(browser, daemon.port, f"device/{switch_guid(3)}", ".finding")
        for number, selector in enumerate([".finding a", "td a", ".port"]):
            href = browser.execute_script("const link = document.querySelector(arguments[0]); link.focus(); return link.href", selector)
            fabric.set_counters(switch_id(3), (1, 3, 4)[number], SymbolErrorCounter=500)
            daemon.scrape()
            refresh(browser)
            eventually(lambda: len(texts(browser, ".finding")) == number + 2)
            assert browser.switch_to.active_element.get_attribute("href") == href


def test_each_link_of_an_alert_opens_a_view(browser, fabric, tmp_path):
    values = {"guid": switch_guid(1), "port": "2", "check": "link_errors"}
    annotations = [rule.get("annotations", {}) for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
    plain = {url.split("#/")[1] for entry in annotations for name, url in entry.items() if name.endswith("_url") and "{{-" not in url}
    views = {re.sub(r"{{[^}]*\$labels\.(\w+)[^}$]*}}", lambda label: values[label[1]], view) for view in plain}
    # Those that a template chooses, as promtool has worked them out.
    chosen = set(re.findall(r"page_url: \S+#/(\S*)", RULES.with_name("rules_test.yml").read_text()))
    views |= {re.sub(r"0x\d\b", switch_guid(1), view) for view in chosen}
    assert len(views) > 12
    with Daemon(write_tree(tmp_path / "sys", adapter("mlx5_0")), f"--state.directory={tmp_path}/state", fabric=fabric) as daemon:
        daemon.scrape()
        for view in sorted(views):
            browser.get("about:blank")
            visit(browser, daemon.port, view)
            assert not re.search("No such|Unknown device|has no|Which device", main_text(browser, "")[:80]) and not texts(browser, "[role=alert]"), view
