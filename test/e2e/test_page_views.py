"""The page's views for crashes, links, rails, answers and time, and what each shows when its data is missing or refused."""

import base64
import json
import subprocess
from datetime import datetime, timedelta, timezone
from urllib.parse import parse_qs

import bcrypt
import pytest
from rig import BINARY
from rig.browser import charts, click, click_button, main_text, press, texts, visit
from rig.dumps import pod
from rig.ethernet import RoceHost, qsfp28
from rig.exporter import Daemon, eventually, run
from rig.findings import QUIET
from rig.registers import At, Registers
from rig.sysfs import adapter, write_tree
from rig.topologies import hca_guid, rail_pod, switch_guid, switch_id
from rig.web import proxy
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

HEADLINE = "#status h1"
CABLE = f"cable/{switch_guid(1)}/2"


def assert_only_refusals(browser, status):
    messages = [entry["message"] for entry in browser.get_log("browser")]
    assert messages and all(f"status of {status}" in message for message in messages)


def plant_errors(fabric, daemon, headers=None):
    daemon.get("/metrics", headers)
    fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=500)
    daemon.get("/metrics", headers)


def test_views_without_their_data_say_what_they_need(browser, fabric):
    with Daemon(fabric=fabric) as daemon:
        for view, words in {
            "links": "For a record of each link, start the exporter with --state.directory",
            CABLE: "For its light, errors and link-downs over time, start the exporter with --state.directory",
            "rails": "No host has two adapters",
            "timeline": "Nobody was watching from ",
        }.items():
            visit(browser, daemon.port, view)
            main_text(browser, words)
        visit(browser, daemon.port, "timeline?match=leaf0001/99")
        assert "Nothing happened" not in main_text(browser, "99") and texts(browser, "[role=alert]")
        assert_only_refusals(browser, 400)


def test_a_log_that_is_empty_too_long_or_not_about_the_network(browser, tmp_path):
    (tmp_path / "long.out").write_text("step 1\n" * 700_000)
    (tmp_path / "other.out").write_text("<img src=x> ZeroDivisionError\n")
    with Daemon("--no-collector.switch", write_tree(tmp_path / "sys", adapter("mlx5_0"))) as daemon:
        visit(browser, daemon.port, "explain")
        click_button(browser, "Explain")
        main_text(browser, "Paste the job's output")
        for name, words in ("long.out", "4 MiB at most"), ("other.out", "It was not the network"):
            browser.find_element(By.NAME, "file").send_keys(str(tmp_path / name))
            click_button(browser, "Explain")
            main_text(browser, words)
        browser.find_element(By.NAME, "at").send_keys("teatime", Keys.ENTER)
        assert "teatime" in eventually(lambda: texts(browser, "[role=alert]"))[0]
        assert_only_refusals(browser, 400)


@pytest.mark.parametrize("browser", [1280, 390], indirect=True)
def test_an_operator_silences_a_cable_ends_that_and_forgets_its_past(browser, fabric, tmp_path):
    (tmp_path / "web.yml").write_text(json.dumps({"basic_auth_users": {"alice": bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()}}))
    with Daemon(f"--web.config.file={tmp_path}/web.yml", "--web.enable-admin-api", f"--state.directory={tmp_path}/state", fabric=fabric) as daemon:
        plant_errors(fabric, daemon, {"Authorization": "Basic " + base64.b64encode(b"alice:secret").decode()})
        browser.get(f"http://alice:secret@127.0.0.1:{daemon.port}/#/{CABLE}")
        click_button(browser, "Silence")
        main_text(browser, "a silence needs a comment")
        assert_only_refusals(browser, 400)
        browser.find_element(By.NAME, "comment").send_keys("RMA <b>7</b>", Keys.ENTER)
        assert ": RMA <b>7</b>" in main_text(browser, "Silenced by alice until ") and eventually(lambda: texts(browser, HEADLINE) == ["✓ Healthy, but for 1 silenced"])
        click_button(browser, "End")
        eventually(lambda: texts(browser, HEADLINE) == ["▲ 1 warning"])
        click_button(browser, "Forget")
        click_button(browser, "Yes")
        main_text(browser, "alice said to forget leaf0001/2")
        eventually(lambda: not texts(browser, ".finding"))


def test_what_the_page_gives_to_copy_works(browser, fabric, tmp_path):
    with Daemon(QUIET, f"--state.directory={tmp_path}/it's here", fabric=fabric) as daemon:
        plant_errors(fabric, daemon)
        silence, forget = visit(browser, daemon.port, CABLE, "pre")
        for command, kept in (silence, "silenced"), (forget, None):
            subprocess.run(command.replace("infiniband_exporter", BINARY, 1), shell=True, check=True)
            eventually(lambda: [name for name in ("findings", "silenced") if daemon.json("/api/v1/findings")[name]] == ([kept] if kept else []))
    with Daemon(fabric=fabric) as daemon:
        (tmp_path / "copied.yml").write_text(visit(browser, daemon.port, CABLE, "pre")[0])
    fabric.set_counters(switch_id(1), 2, SymbolErrorCounter=65535)
    assert "being repaired): counter_saturated leaf0001/2" in run("check", "--interval=0", f"--findings.silences={tmp_path}/copied.yml", fabric=fabric).stdout


def test_a_forecast_runs_from_the_light_to_its_limit(browser, fabric, tmp_path):
    """The simulation has the weeks of readings that a forecast takes. Here a proxy adds its result to the answer."""

    def with_forecast(path, answer):
        return (*answer[:2], answer[2].replace(b'"days_to_limit":null', b'"days_to_limit":12'))

    env = Registers(fabric, At().module(b"MT2001FT00107")).env
    with Daemon("--collector.cable", f"--state.directory={tmp_path}", fabric=fabric, env=env) as daemon, proxy(daemon.port, with_forecast) as port:
        eventually(lambda: not daemon.json("/api/v1/cables")["note"])
        visit(browser, port, f"links?since=30d&match={switch_guid(1)}/2")  # As from the alert.
        main_text(browser, "reached in about 12 days")
        light = charts(browser, 2)[-1]
        start, end = light["Forecast"]
        assert start == light["Weakest lane"][-1] and end == pytest.approx(light["The module's limit"][1]) and end[0] - start[0] == 12 * 86_400_000
        browser.get("about:blank")


def test_a_dump_is_marked_and_its_rails_show_a_missing_adapter(browser, tmp_path):
    (tmp_path / "pod").write_text(rail_pod(moved={(7, 0): None, (5, 2): 3, (5, 3): 2}))
    with Daemon(f"--fabric.dump={tmp_path}/pod") as daemon:
        assert visit(browser, daemon.port, "rails", "tbody td:first-child")[:3] == ["gpu005", "gpu007", "gpu001"]
        assert texts(browser, ".rail.warning") == ["leaf3▲ crossed", "leaf2▲ crossed", "no adapter▲ missing"]
    (tmp_path / "ibdiagnet2.db_csv").write_text(pod().text())
    with Daemon(f"--fabric.dump={tmp_path}") as daemon:
        [text] = visit(browser, daemon.port, selector="main:has(.map)")
        assert "This is a dump, not the live fabric" in texts(browser, ".dump")[0] and browser.title.startswith("Dump · Healthy")
        assert "next comes" not in text and "24 hours" not in text
        visit(browser, daemon.port, "links")
        main_text(browser, "A dump is one moment")


@pytest.mark.parametrize("browser", [1280, 390], indirect=True)
def test_a_roce_port_has_its_optics_and_its_switch(browser, tmp_path):
    host = RoceHost(tmp_path, 3, slot=7)
    host.plug(2, qsfp28("MT007FT00002", received=(900, 30, 920, 930)))
    host.hear(1, None)
    with Daemon(*host.flags, env=host.env) as daemon:
        eventually(lambda: daemon.json("/api/v1/findings")["findings"] and daemon.json("/api/v1/findings")["conclusive"])
        assert visit(browser, daemon.port, "host", "h2") == ["mlx5_2", "mlx5_0", "mlx5_1"]
        text = main_text(browser, "Switchleaf2Its portswp7")
        assert "MT007FT00002" in text and "SwitchNone was heard" in text and texts(browser, ".lanes .warning") == ["lane 1 -15.2 dBm"]
        visit(browser, daemon.port, "cables")
        main_text(browser, "leaf2 swp7")
    with Daemon(*(flag for flag in host.flags if flag not in ("--collector.cable", "--collector.lldp")), env=host.env) as daemon:
        visit(browser, daemon.port, "host")
        assert "--collector.cable" in main_text(browser, "For the switch behind each port, start the exporter with --collector.lldp")


def test_a_silenced_port_is_not_red_and_a_down_port_has_no_rate(browser, tmp_path):
    files = adapter("mlx5_0") | adapter("mlx5_1", {"state": "1: DOWN", "phys_state": "2: Polling", "counters/port_xmit_data": 10**9, "counters/port_xmit_packets": 10**7})
    (tmp_path / "silences").write_text("- match: mlx5_1\n  comment: RMA 9\n")
    with Daemon("--no-collector.switch", write_tree(tmp_path / "sys", files), f"--findings.silences={tmp_path}/silences") as daemon:
        assert visit(browser, daemon.port, "host", "td .badge") == ["✓ active", "? down, Polling, silenced"]
        assert len(texts(browser, "td[data-label=Rate]")) == 1 and "Silenced: RMA 9" in main_text(browser, "mlx5_1")


def test_a_clock_time_becomes_a_moment_that_holds_in_another_zone(browser, fabric):
    def moments():
        query = parse_qs(browser.current_url.partition("?")[2])
        return [datetime.fromisoformat(query[name][0]) for name in ("since", "until") if query.get(name, [""])[0].endswith("Z")]

    # A zone in which it is now just past six in the morning.
    hours = (6 - datetime.now(timezone.utc).hour + 11) % 24 - 11
    with Daemon(fabric=fabric) as daemon:
        try:
            browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": f"Etc/GMT{-hours:+d}"})
            visit(browser, daemon.port, "timeline")
            browser.find_element(By.NAME, "since").send_keys("22:00", Keys.TAB, "8:00", Keys.ENTER)
            since, until = eventually(moments)
            assert until - since == timedelta(hours=10) and (since + timedelta(hours=hours)).hour == 22
            main_text(browser, "exporter_started")
        finally:
            browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": ""})
        browser.refresh()
        main_text(browser, "exporter_started")
        assert moments() == [since, until]


def test_a_flood_folds_and_a_cable_shows_that_its_switch_vanished(browser, fabric):
    with Daemon(fabric=fabric) as daemon:
        daemon.scrape()
        for leaf in 1, 2, 3:
            for port in range(1, 5):
                fabric.set_counters(switch_id(leaf), port, LinkDownedCounter=1)
        daemon.scrape()
        fabric.console(f'Unlink "{switch_id(2)}"')
        eventually(lambda: daemon.scrape() and daemon.json("/api/v1/events?type=device_vanished")["events"])
        visit(browser, daemon.port, "timeline")
        click(browser, "link_bounced")
        eventually(lambda: texts(browser, "td code") == ["link_bounced"])
        assert texts(browser, "summary")[0].startswith("12 events since ")
        browser.find_element(By.TAG_NAME, "summary").click()
        click(browser, "leaf0002/3")
        main_text(browser, "device_vanished")


def test_the_focus_stays_with_its_row_and_the_exact_lid_comes_first(browser, fabric):
    with Daemon(fabric=fabric) as daemon:
        daemon.scrape()
        fabric.set_counters(switch_id(1), 2, "PortCountersExtended", PortXmitData=10**7)
        daemon.scrape()
        visit(browser, daemon.port, selector=".pair td a")
        browser.execute_script("document.querySelector('.pair td a').focus()")
        fabric.set_counters(switch_id(1), 2, "PortCountersExtended", PortXmitData=2 * 10**7)
        fabric.set_counters(switch_id(3), 1, "PortCountersExtended", PortXmitData=10**13)
        daemon.scrape()
        browser.execute_script("dispatchEvent(new Event('exporter-changed'))")
        eventually(lambda: texts(browser, ".pair td a")[0] == "leaf0003 port 1")
        assert browser.switch_to.active_element.text == "leaf0001 port 2"
        lids = fabric.lids()
        host = next(number for number in range(16) if number != lids[hca_guid(number)] < 16)
        press(browser, "/", str(lids[hca_guid(host)]), Keys.ENTER)
        eventually(lambda: browser.current_url.endswith(f"device/{hca_guid(host)}"))


def test_a_hidden_tab_is_paused_and_a_proxys_error_is_no_refusal(browser, fabric):
    failing = []
    with Daemon(fabric=fabric) as daemon, proxy(daemon.port, lambda path, answer: (502, "text/html", b"<h1>Bad Gateway</h1>") if failing else answer) as port:
        visit(browser, port, "findings")
        hide = "Object.defineProperty(document, 'hidden', {value: arguments[0], configurable: true}); document.dispatchEvent(new Event('visibilitychange'))"
        browser.execute_script(hide + "; const now = Date.now; Date.now = () => now() + 60000", True)
        eventually(lambda: texts(browser, HEADLINE) == ["? Paused while this tab is hidden"])
        failing.append(True)
        press(browser, "/", "nothing")
        main_text(browser, "The exporter does not answer.")
        browser.execute_script(hide + "; dispatchEvent(new Event('exporter-changed'))", False)
        eventually(lambda: texts(browser, HEADLINE) == ["✕ Stale: the exporter does not answer"])
        assert "Gateway" not in texts(browser, "body")[0]
        browser.get("about:blank")
        assert_only_refusals(browser, 502)


def test_the_runbook_names_the_limit_in_force(browser, fabric):
    with Daemon("--findings.ber=1e-9", "--findings.retransmissions=5", fabric=fabric) as daemon:
        visit(browser, daemon.port, "runbook/link_ber")
        main_text(browser, "This exporter runs with --findings.ber=1e-09.")
        assert "NDR with PLR" in texts(browser, "td")
        visit(browser, daemon.port, "runbook/roce_retransmitting")
        assert "100" not in main_text(browser, "The limit is 5 (--findings.retransmissions)")
        visit(browser, daemon.port, "runbook/rail_missing")
        click(browser, "the groups of leaves")
        main_text(browser, "Runbook: rail_mismatch")
