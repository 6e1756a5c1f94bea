"""python -m manual.pictures: takes the tutorial's pictures again. It needs Chromium, and the `dev` extra."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import FloatRect, Page, expect, sync_playwright

from manual.pages import DOCS

URC2 = Path(sys.executable).with_name("urc2")
RUN = ("run", "tickets", "--set", "review.budget=60")
WAITING = 3
WIDTH = 1100
FEWEST_WORDS = 6
"""The queue begins with junk, which would make a poor picture."""


def _top(height: int) -> FloatRect:
    return {"x": 0, "y": 0, "width": WIDTH, "height": height}


def urc2(*arguments: str, code: int = 0) -> str:
    done = subprocess.run([URC2, *arguments], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != code:
        raise RuntimeError(f"urc2 {arguments[0]} ended with code {done.returncode}.")
    return done.stdout.strip()


def take_pictures(page: Page) -> None:
    urc2("sample")
    urc2("audit", "tickets.csv", "test.csv")
    page.goto(Path("tickets-audit.html").resolve().as_uri())
    page.get_by_role("link", name="Doubtful labels").click()
    page.screenshot(path=DOCS / "audit.png", clip=_top(440))
    urc2("ingest", "tickets", "tickets.csv", "dev.csv", "test.csv")
    urc2(*RUN, "--dry-run")
    urc2(*RUN, code=WAITING)
    _take_the_desk(page)
    urc2(*RUN, "--replay-votes", "votes.csv")
    page.goto(Path(urc2("report", "tickets", "2")).as_uri())
    page.screenshot(path=DOCS / "report.png", clip=_top(550))


def _take_the_desk(page: Page) -> None:
    command: list[str | Path] = [URC2, "desk", "--port", "0", "--voter", "reviewer"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as desk:
        try:
            lines = desk.stdout or ()
            address = next(found[0] for line in lines if (found := re.search(r"http://[\d.:]+", line)))
            page.goto(f"{address}/enter?key={Path('home/desk.key').read_text().strip()}")
            page.goto(f"{address}/datasets/tickets")
            expect(page.locator("body")).to_have_attribute("aria-busy", "false")
            page.wait_for_timeout(1000)  # The desk takes no vote on a text that has only just appeared.
            while len(page.locator(".text").inner_text().split()) < FEWEST_WORDS:
                page.keyboard.press("d")
                page.wait_for_timeout(2000)
            page.screenshot(path=DOCS / "desk.png", clip=_top(575))
        finally:
            desk.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.chdir(folder)
        for name in [name for name in os.environ if name.startswith("URC2_")]:
            del os.environ[name]
        os.environ |= {"URC2_HOME": f"{folder}/home", "PYTHONUNBUFFERED": "1", "COLUMNS": "400"}
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        take_pictures(browser.new_page(viewport={"width": WIDTH, "height": 720}))
