"""The demonstration, and the page's views and the manual's tasks on it."""

import csv
import io
import os
import re
from pathlib import Path

import pytest
from rig.browser import charts, click, click_button, main_text, press, texts, visit
from rig.demo import running_demo
from rig.exporter import eventually, get
from rig.topologies import switch_guid
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

BOTH_WIDTHS = pytest.mark.parametrize("browser", [1280, 390], indirect=True)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with running_demo(tmp_path_factory.mktemp("demo")) as running:
        yield running


# The words by which the overview shows each planted fault, and the advice that goes with it.
IN_SIGHT = {
    "runs at 1x EDR": "Reseat the cable",
    "ports wait behind it": "Repair a slow link",
    "leaf0005 port 11": "Clean and reseat",
    "leaf0001 port 14": "Plug the cable in",
    "gpu8": "Swap or move the cable",
    "leaf0006 port 12": "Replace the cable",
    "node00003 mlx5_0": "Clean and reseat",
    "leaf0007 port 4": "Silence or forget",
    "leaf0004 port 2": "RMA 8812",
}


@pytest.mark.parametrize("theme", ["light", "dark"])
@BOTH_WIDTHS
def test_each_planted_fault_is_on_the_overview_and_a_click_from_what_to_do(browser, demo, theme):
    visit(browser, demo.port)
    if browser.execute_script("return document.documentElement.dataset.theme") != theme:
        browser.find_element(By.ID, "theme").click()
    for words, advice in IN_SIGHT.items():
        main_text(browser, "Links that went down")
        click(browser, words)
        eventually(lambda: texts(browser, ".ends"))
        main_text(browser, advice)
        browser.back()


@BOTH_WIDTHS
def test_a_pasted_log_leads_to_the_cable(browser, demo):
    visit(browser, demo.port)
    browser.find_element(By.LINK_TEXT, "Explain a crash").click()
    log = (demo.home / "slurm-4713.out").read_text()
    eventually(lambda: browser.find_elements(By.NAME, "log"))[0].click()
    browser.execute_cdp_cmd("Input.insertText", {"text": log})
    click_button(browser, "Explain")
    assert "status=12" in main_text(browser, "It was the network") and "node" not in browser.current_url
    click(browser, "leaf0007 port 4")
    assert eventually(lambda: texts(browser, ".ends > a")) == ["leaf0007 port 4", "node00059 mlx5_0 port 1"]
    browser.back()
    main_text(browser, "It was the network")


@BOTH_WIDTHS
def test_the_worst_links_are_sorted_paged_and_lead_to_their_charts(browser, demo):
    def first_link():
        return "".join(texts(browser, "tbody tr:first-child .summary"))

    assert visit(browser, demo.port, "links", "tbody .summary")[0].startswith("leaf0006 port 12")  # Its light is past its limit.
    for order, worst in ("link-downs", "leaf0007 port 4"), ("errors", "leaf0005 port 11"), ("light", "leaf0006 port 12"):
        eventually(lambda: browser.find_elements(By.LINK_TEXT, order))[0].click()
        eventually(lambda: first_link().startswith(worst))
    assert len(texts(browser, "tbody tr")) == 25 and charts(browser, 25)
    click(browser, "Next")
    main_text(browser, "26 to 50 of ")
    click(browser, "Previous")
    click(browser, "leaf0006 port 12")
    main_text(browser, "limit -13.3 dBm")
    light = charts(browser, 1)[0]
    assert light["Weakest lane"][-1][1] < light["The module's limit"][0][1] < -13
    visit(browser, demo.port, f"cable/{switch_guid(7)}/4")
    main_text(browser, "Link-downs: ")
    assert sum(downs for _, downs in charts(browser, 2)[-1]["Link-downs"]) >= 1


@BOTH_WIDTHS
def test_the_rails_show_the_crossed_and_the_missing_cable(browser, demo):
    assert visit(browser, demo.port, "rails", "tbody td:first-child") == ["gpu2", "gpu8", "gpu1", *(f"gpu{number}" for number in range(3, 8))]
    assert texts(browser, ".rail.warning") == ["leaf0005▲ crossed", "leaf0004▲ crossed"] and texts(browser, ".rail.unknown") == ["leaf0004missing, silenced"]
    browser.find_element(By.CSS_SELECTOR, ".rail.warning").click()
    main_text(browser, "Silence or forget")
    assert texts(browser, ".ends > a")[1] == "gpu8 mlx5_0 port 1"


def test_search_finds_a_serial_number_an_unplugged_host_and_a_port(browser, demo):
    for query, first, words in [
        ("mt2001ft00107", "leaf0006 port 12", "▲ up"),
        ("gpu2 mlx5_0", "leaf0004 port 2", "down, silenced"),
        ("leaf0003/1", "leaf0003 port 1", "✓ up"),
        ("leaf0003/99", None, "leaf0003 has no port 99."),
        ("laef0003", None, "Did you mean leaf0003"),
    ]:
        visit(browser, demo.port, f"search?q={query}")
        main_text(browser, f"“{query}”")
        main_text(browser, words)
        assert texts(browser, "td a")[:1] == ([first] if first else [])


@BOTH_WIDTHS
def test_a_finding_leads_to_all_about_its_cable(browser, demo):
    visit(browser, demo.port, "findings")
    click(browser, "leaf0006 port 12")
    text = main_text(browser, "outside its limits")
    assert texts(browser, ".ends > a") == ["leaf0006 port 12", "spine0003 port 13"] and len(texts(browser, ".module")) == 2
    assert len(texts(browser, ".track i.warning")) == 1 and re.search(r"MT2001FT\d{5}", text) and "Bit errors before FEC6e-7" in text
    assert "finding_raised" in text and "Gb/s" in text
    silence, forget = texts(browser, "pre")
    assert silence.startswith(f"infiniband_exporter silence leaf0006/12 --state.directory={demo.home}/state") and " forget leaf0006/12 " in forget
    click_button(browser, "Copy")
    assert browser.execute_script("return String(getSelection())").strip() == silence


@BOTH_WIDTHS
def test_the_timeline_is_filtered_by_place_and_time(browser, demo):
    assert {"exporter_started", "link_bounced"} <= set(visit(browser, demo.port, "timeline", "td code"))
    browser.find_element(By.NAME, "match").send_keys("leaf0007/4", Keys.ENTER)
    eventually(lambda: set(texts(browser, "td code")) == {"link_bounced"})
    browser.find_element(By.NAME, "until").send_keys("2020-01-01 3:00", Keys.ENTER)
    main_text(browser, "Nothing is known of that time.")
    browser.back()
    click(browser, "leaf0007/4")
    assert "link_bounced" in main_text(browser, "Silence or forget")


@BOTH_WIDTHS
def test_a_path_is_drawn_hop_by_hop(browser, demo):
    visit(browser, demo.port, "path")
    browser.find_element(By.NAME, "from").send_keys("node00009", Keys.TAB, "NODE00030", Keys.ENTER)
    main_text(browser, "answers in")
    stops = texts(browser, ".pair .card:first-child .stop")
    assert stops[:2] + stops[3:] == ["node00009 mlx5_0", "leaf0001", "leaf0003", "node00030 mlx5_0"]
    *earlier, last = texts(browser, ".pair .card:first-child .hop")
    assert "bottleneck" in last and "1x EDR" in last and "waits" in earlier[-1] and "bottleneck" not in "".join(earlier)


@BOTH_WIDTHS
def test_a_job_is_found_and_shown_on_the_map(browser, demo):
    assert visit(browser, demo.port, "jobs", "td:first-child")[0] == "4711"
    browser.find_element(By.ID, "search").send_keys("4711", Keys.ENTER)
    assert "runs at 1x EDR" in main_text(browser, "Its 24 adapters, at 3 switches")
    assert texts(browser, ".node.marked bdi") == ["leaf0001", "leaf0002", "leaf0003"]
    click(browser, "runs at 1x EDR")
    main_text(browser, "At their own hosts or switches4711")


@BOTH_WIDTHS
def test_the_work_list_and_the_inventory_with_their_downloads(browser, demo):
    assert {"plug", "reseat", "replace"} <= set(visit(browser, demo.port, "cables", "td strong"))
    browser.find_element(By.NAME, "match").send_keys("leaf0006", Keys.ENTER)
    main_text(browser, "16 cables that are up")
    work, cables = (link.get_attribute("href").split(str(demo.port))[1] for link in browser.find_elements(By.LINK_TEXT, "Download as CSV"))
    [step], rows = (list(csv.DictReader(io.StringIO(get(demo.port, path)[1].decode()))) for path in (work, cables))
    assert (step["action"], step["at"], len(rows)) == ("replace", "leaf0006", 16) and step["serial_number"] in {row["from_serial_number"] for row in rows}


def test_back_shows_the_earlier_path_and_a_suggestion_can_be_clicked(browser, demo):
    def fields():
        return browser.execute_script("return [...document.querySelectorAll('main input')].map((input) => input.value)")

    visit(browser, demo.port, "path?from=node00001&to=node00002")
    browser.find_element(By.NAME, "to").send_keys(Keys.BACKSPACE, "9", Keys.ENTER)
    main_text(browser, "node00009 mlx5_0 to node00001")
    browser.back()
    eventually(lambda: fields() == ["node00001", "node00002"])
    click(browser, "Swap")
    eventually(lambda: fields() == ["node00002", "node00001"])
    visit(browser, demo.port, "path?from=node00001&to=ndoe00030")
    click(browser, "node00030")
    main_text(browser, "bottleneck")
    assert all("status of 400" in entry["message"] for entry in browser.get_log("browser"))


def test_a_job_has_its_own_faults_first_and_commands_are_filled_in(browser, demo):
    exposures = [text.split(" · ")[1] for text in visit(browser, demo.port, "jobs?id=4711", ".finding:has(.badge.warning) small")]
    assert exposures == sorted(exposures) and {"direct", "path"} == set(exposures)
    assert f"ibportstate -G {switch_guid(3)} 7 reset" in texts(browser, "main code")
    visit(browser, demo.port, "jobs?id=9999")
    main_text(browser, "Not running.")
    click(browser, "See what happened to it")
    main_text(browser, "no such job is known")
    assert all("status of 400" in entry["message"] for entry in browser.get_log("browser"))


def test_the_inventory_is_sorted_by_light_and_marks_what_is_past_its_limit(browser, demo):
    visit(browser, demo.port, "cables")
    eventually(lambda: browser.find_elements(By.LINK_TEXT, "light"))[0].click()
    eventually(lambda: texts(browser, "td[data-label=From]")[:1] == ["leaf0006 port 12"])
    assert len(texts(browser, "td[data-label='Weakest light'] .badge.warning")) == 1


def test_a_switch_shows_its_health(browser, demo):
    visit(browser, demo.port, f"device/{switch_guid(2)}")
    assert "Temperature53.5 °C, limit 105Fans✓ OK" in main_text(browser, "MQM8790-HS2F")


@pytest.mark.skipif(os.path.exists("/sys/class/infiniband"), reason="scripts/run might use this host's own fabric")
def test_scripts_run(browser, tmp_path):
    with running_demo(tmp_path, by_script=True) as demo:
        assert "SIMULATED" in (tmp_path / "log").read_text() and len(visit(browser, demo.port, selector=".node")) == 12
        press(browser, "/")
        assert browser.switch_to.active_element.get_attribute("id") == "search"
        children = Path(f"/proc/{demo.process.pid}/task/{demo.process.pid}/children").read_text().split()
        Path(tmp_path / f"sys-{children[-1]}/unknown-to-the-simulator").touch()
    assert demo.process.returncode == 0 and len(children) == 3
    assert not any(os.path.exists(f"/proc/{child}") for child in children)
    assert not demo.home.exists() and os.listdir(tmp_path) == ["log"]
