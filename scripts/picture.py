"""Takes the README's picture from the page that `ace view` makes. Needs Chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

PIN, CASE = "history:openai-agents@0.21.0", "rejected-after-standing-approval"

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    file = Path(folder, "page.html")
    subprocess.run([Path(sys.executable).with_name("ace"), "view", PIN, "--out", file], check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    page.goto(f"{file.as_uri()}#case={CASE}")
    page.wait_for_selector(".timeline")
    page.evaluate("document.activeElement.blur()")
    page.locator(".case[open]").evaluate("it => { it.style.padding = '8px 16px'; }")
    page.locator(".case[open]").screenshot(path=Path(__file__).parents[1] / "docs/violation.png")
