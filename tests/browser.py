"""A real Chromium."""

import os
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.servers.programs import program

PATIENCE = 120_000
expect.set_options(timeout=PATIENCE)


@contextmanager
def chromium(site):
    """Yields a page. At the end, no script has failed and nothing was asked of another host than `site`."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=["--no-proxy-server"])
        yield _watched(browser, site, faults := [])
        assert not faults, faults


def _watched(browser, site, faults):
    page = browser.new_context(viewport={"width": 1280, "height": 720}).new_page()
    page.set_default_timeout(PATIENCE)
    # A script on FAB's login page fails.
    page.on("pageerror", lambda error: "/auth/" in f"{page.url} {error.stack}" or faults.append(error))
    page.on("dialog", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda one: one.url.startswith((site, "data:", "blob:")) or faults.append(one.url))
    page.of_another_person = lambda: _watched(browser, site, faults)
    return page


def ready(desk):
    """`desk` is the page, or its frame."""
    expect(desk.locator("body")).to_have_attribute("aria-busy", "false")


def press(page, desk, *keys):
    """Each key once the desk has dealt with the last."""
    for key in keys:
        ready(desk)
        page.keyboard.press(key)
    ready(desk)


def photograph(page, name):
    """Only for a person to look at, in the folder that SCREENSHOTS names."""
    for scheme in ("dark", "light") if "SCREENSHOTS" in os.environ else ():
        page.emulate_media(color_scheme=scheme)
        page.wait_for_timeout(400)
        page.screenshot(path=Path(os.environ["SCREENSHOTS"]) / f"{name}-{scheme}.png", full_page=True)
    if "SCREENSHOTS" in os.environ:
        size = page.viewport_size
        page.set_viewport_size({"width": 768, "height": 1024})
        page.screenshot(path=Path(os.environ["SCREENSHOTS"]) / f"{name}-tablet.png", full_page=True)
        page.set_viewport_size(size)
