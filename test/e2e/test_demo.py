"""The demonstration, and the page's views and the manual's tasks on it."""

import csv
import io
import os
import re
import subprocess
from pathlib import Path

import pytest
from rig import ROOT
from rig.browser import click, fits_the_width, press, texts, visit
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


def main_text(browser, wanted):
    eventually(lambda: wanted in texts(browser, "main")[0] and "Loading" not in texts(browser, "main")[0])
    assert fits_the_width(browser)
    return texts(browser, "main")[0]


@BOTH_WIDTHS
def test_a_finding_leads_to_all_about_its_cable(browser, demo):
    visit(browser, demo.port, "findings")
    click(browser, "leaf0006 port 12")
    text = main_text(browser, "outside its limits")
    assert texts(browser, ".ends > a") == ["leaf0006 port 12", "spine0003 port 13"] and len(texts(browser, ".module")) == 2
    assert len(texts(browser, ".track i.warning")) == 1 and re.search(r"MT2001FT\d{5}", text) and "Bit errors before FEC6e-7" in text
    assert "finding_raised" in text and "Gb/s" in text
    [entry] = texts(browser, "pre")
    assert entry.startswith("- match: leaf0006/12\n  until: ")
    (demo.home / "copied.yml").write_text(entry)
    assert subprocess.run([demo.home / "infiniband_exporter", "check", "--interval=0", "--findings.silences=copied.yml"], capture_output=True).stderr == b""
    browser.find_element(By.XPATH, "//button[.='Copy']").click()
    assert browser.execute_script("return String(getSelection())").strip() == entry.strip()


@BOTH_WIDTHS
def test_the_timeline_is_filtered_by_place_and_time(browser, demo):
    assert {"exporter_started", "link_bounced"} <= set(visit(browser, demo.port, "timeline", "td code"))
    browser.find_element(By.NAME, "match").send_keys("leaf0007/4", Keys.ENTER)
    eventually(lambda: set(texts(browser, "td code")) == {"link_bounced"})
    browser.find_element(By.NAME, "until").send_keys("2020-01-01 3:00", Keys.ENTER)
    main_text(browser, "Nothing happened in that time.")
    browser.back()
    click(browser, "leaf0007/4")
    assert "link_bounced" in main_text(browser, "Silence it")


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


def test_a_switch_shows_its_health(browser, demo):
    visit(browser, demo.port, f"device/{switch_guid(2)}")
    assert "Temperature53.5 °C, limit 105Fans✓ OK" in main_text(browser, "MQM8790-HS2F")


def without_figures(line):
    return re.sub(r"\s+", " ", re.sub(r"[\d.:-]+(m[\d]+s|[smh]|M/s)?", "0", line)).strip()


def test_the_commands_of_the_tasks_page_print_what_it_shows(demo):
    """Figures and times may differ, and a line that ends in ... is cut short."""
    commands = re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", (ROOT / "docs/tasks.md").read_text(), re.M)
    assert len(commands) >= 7
    for command, shown in commands:
        env = {"PATH": f"{demo.home}:{os.environ['PATH']}"}
        result = subprocess.run(command.replace(":9315", f":{demo.port}"), shell=True, env=env, cwd=demo.home, capture_output=True, text=True)
        assert result.returncode in (0, 1) and not result.stderr, (command, result.stderr)
        printed = [without_figures(line) for line in result.stdout.splitlines()]
        for line in shown.splitlines():
            assert any(each.startswith(without_figures(line.removesuffix("..."))) for each in printed) or not line, (command, line, result.stdout)


@pytest.mark.skipif(os.path.exists("/sys/class/infiniband"), reason="scripts/run might use this host's own fabric")
def test_scripts_run(browser, tmp_path):
    with running_demo(tmp_path, by_script=True) as demo:
        assert "SIMULATED" in (tmp_path / "log").read_text() and len(visit(browser, demo.port, selector=".node")) == 12
        press(browser, "/")
        assert browser.switch_to.active_element.get_attribute("id") == "search"
        children = Path(f"/proc/{demo.process.pid}/task/{demo.process.pid}/children").read_text().split()
    assert demo.process.returncode == 0 and len(children) == 3
    assert not any(os.path.exists(f"/proc/{child}") for child in children)
    assert not demo.home.exists() and os.listdir(tmp_path) == ["log"]
