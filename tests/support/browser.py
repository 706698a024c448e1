"""A real, headless Chromium that notes every console error and every request."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
QUIET += ["--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@contextmanager
def opened(browser, path, fragment="", **settings):
    """The page of a file. On leaving, it must have logged nothing and asked only for itself."""
    # A new context takes seconds, so pages share one unless they need settings of their own.
    if settings or not browser.contexts:
        browser.new_context(offline=True, **settings)
    page, noise = browser.contexts[-1 if settings else 0].new_page(), []
    page.set_default_timeout(60_000)
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(str(error)))
    page.on("request", lambda it: it.url.startswith(path.as_uri()) or noise.append(it.url))
    page.goto(path.as_uri() + fragment)
    yield page
    (page.context if settings else page).close()
    assert noise == []
