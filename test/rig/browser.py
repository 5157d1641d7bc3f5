"""Headless Chromium, for the status page."""

from __future__ import annotations

import os
import shutil
from typing import Any

from selenium import webdriver
from selenium.webdriver.chrome.service import Service


def start_browser(width: int = 1360, height: int = 1000) -> Any:
    options: Any = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or "chromium"
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--no-first-run"]
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in ["--headless", "--disable-gpu", "--disable-dev-shm-usage", f"--window-size={width},{height}", *quiet, *as_root]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver") or "chromedriver"), options=options)


def texts(browser: Any, selector: str) -> list[str]:
    """Read in one step, since a refresh can replace the elements at any time."""
    return list(browser.execute_script("return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)", selector))
