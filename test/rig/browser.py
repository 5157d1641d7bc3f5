"""Headless browsers, for the status page."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.firefox.service import Service as FirefoxService

from . import ROOT
from .exporter import eventually


def start_browser(width: int = 1360, height: int = 1000) -> Any:
    options: Any = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or "chromium"
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--no-first-run"]
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in ["--headless", "--disable-gpu", "--disable-dev-shm-usage", f"--window-size={width},{height}", *quiet, *as_root]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver") or "chromedriver"), options=options)


def start_firefox(profile: Path | None = None) -> Any:
    """From conda-forge's packages. It presents the profile's client certificate without asking."""
    fetch = subprocess.run(["bash", "-c", f"source {ROOT}/scripts/common.sh && from_conda firefox firefox geckodriver"], check=False, capture_output=True, text=True)
    if "this needs micromamba" in fetch.stderr:
        pytest.skip("there is no micromamba, mamba or conda to fetch Firefox's driver with")
    assert fetch.returncode == 0, fetch.stderr
    prefix = fetch.stdout.strip()
    options: Any = webdriver.FirefoxOptions()
    options.set_preference("security.default_personal_cert", "Select Automatically")
    for argument in ("-profile", str(profile)) if profile else ():
        options.add_argument(argument)
    options.binary_location = f"{prefix}/bin/FirefoxApp/firefox"
    options.add_argument("--headless")
    return webdriver.Firefox(service=FirefoxService(f"{prefix}/bin/geckodriver", log_path=os.devnull), options=options)


def set_width(browser: Any, width: int, height: int = 800) -> None:
    """A window cannot be as narrow as a phone."""
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})


def texts(browser: Any, selector: str) -> list[str]:
    """Read in one step, since a refresh can replace the elements at any time."""
    return list(browser.execute_script("return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)", selector))


def visit(browser: Any, port: int, view: str = "", selector: str = "main .card") -> list[str]:
    browser.get(f"http://127.0.0.1:{port}/#/{view}")
    return eventually(lambda: texts(browser, selector))


def click(browser: Any, words: str) -> None:
    """The first link in the view that has these words."""
    script = "return [...document.querySelectorAll('main a')].find((link) => link.textContent.includes(arguments[0]))"
    eventually(lambda: bool(browser.execute_script(script, words)))
    browser.execute_script(script, words).click()


def click_button(browser: Any, words: str) -> None:
    script = "return [...document.querySelectorAll('main button')].find((button) => button.textContent.startsWith(arguments[0]))"
    eventually(lambda: bool(browser.execute_script(script, words)))
    browser.execute_script(script, words).click()


def main_text(browser: Any, wanted: str) -> str:
    """The view's text, once it is loaded and has these words."""
    try:
        eventually(lambda: wanted in texts(browser, "main")[0] and "Loading" not in texts(browser, "main")[0])
    except AssertionError as error:
        raise AssertionError(f"{wanted!r} is not in {texts(browser, 'main')[0][:3000]!r}") from error
    assert fits_the_width(browser)
    return texts(browser, "main")[0]


def charts(browser: Any, count: int) -> list[dict[str, Any]]:
    """The points of each series of each chart, once that many are drawn."""
    script = """return [...document.querySelectorAll('canvas')].flatMap((canvas) => window.Chart?.getChart(canvas) ?? [])
        .map(({data}) => Object.fromEntries(data.datasets.map((set) => [set.label, set.data.map(({x, y}) => [x, y])])))"""
    def drawn() -> list[dict[str, Any]] | None:
        found = list(browser.execute_script(script))
        return found if len(found) >= count else None

    return eventually(drawn)


def press(browser: Any, *keys: str) -> None:
    for key in keys:
        browser.switch_to.active_element.send_keys(key)


def is_in_view(browser: Any, selector: str) -> bool:
    script = "const box = document.querySelector(arguments[0]).getBoundingClientRect(); return box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight && box.right <= innerWidth"
    return bool(browser.execute_script(script, selector))


def fits_the_width(browser: Any) -> bool:
    return bool(browser.execute_script("return document.documentElement.scrollWidth <= innerWidth"))
