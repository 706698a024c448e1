"""Takes the README's picture from the page that `ace view` makes. Needs Chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    file = Path(folder, "page.html")
    ace = [Path(sys.executable).with_name("ace"), "--ledger", Path(folder, "ledger.db")]
    subprocess.run([*ace, "sweep", "examples/refund.py:Refund"], cwd=ROOT)
    subprocess.run([*ace, "view", "latest", "--out", file], check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1000, "height": 900}, offline=True)
    page.goto(f"{file.as_uri()}#case=at:Refund.run:await-asyncio-sleep")
    page.wait_for_selector(".case[open] .sentence")
    page.evaluate("document.activeElement.blur()")
    page.locator(".case[open]").evaluate("it => { it.style.padding = '8px 16px'; }")
    page.locator(".case[open]").screenshot(path=ROOT / "docs/sweep.png")
