"""A day's work from the browser alone, which is the same under Airflow and under `urc2 desk`."""

import json
import re

import pandas as pd
from playwright.sync_api import expect

from tests import toy
from tests.browser import photograph, press, ready
from tests.servers.programs import eventually

HEADINGS = {"id": "Ticket no", "text": "What they wrote", "label": "Verdict", "split": "Part"}
SLOW = 600_000
"""Milliseconds for whatever takes a DAG run."""
NAME, FILE = "day", "<b>week 1 & co.csv"


class Day:
    """`desk` is the address of the desk, and `inputs` the place of the toy teachers' files."""

    def __init__(self, desk, folder, inputs, admin, lead, reviewers):
        self.desk, self.at, self.folder, self.inputs = desk, f"{desk}/datasets/{NAME}", folder, inputs
        self.admin, self.page, self.reviewers = admin, lead, reviewers

    def follow(self, link, page=None):
        with (page := page or self.page).expect_navigation():
            page.get_by_role("link", name=link, exact=True).first.press("Enter")

    def confirm(self, button, page=None):
        with (page := page or self.page).expect_navigation():
            page.get_by_role("button", name=button, exact=True).press("Enter")

    def says(self, words, place="#state"):
        expect(self.page.locator(place)).to_contain_text(words, timeout=SLOW)

    def act(self, link, preview, button, **fields):
        self.follow(link)
        for title, value in fields.items():
            self.page.get_by_label(re.compile(f"^{title}")).fill(value)
        if fields:
            self.confirm(self.page.locator("#choices button").inner_text())
        self.says(preview, "#outcome")
        photograph(self.page, f"act-{link.split()[0].lower()}")
        self.confirm(button)

    def upload(self):
        page, file = self.admin, self.folder / FILE
        pd.read_csv(toy.write(self.folder / "day") / "rows.csv").rename(columns=HEADINGS).to_csv(
            file, index=False
        )
        page.goto(f"{self.desk}/")
        photograph(page, "home-first")
        page.get_by_label("Its name").fill(NAME)
        self.confirm("Choose its first file", page)
        photograph(page, "upload")
        page.get_by_label("File").set_input_files(file)
        self.confirm("Upload and check", page)
        expect(page.locator("h1")).to_have_text(FILE)
        expect(page.locator("#rows")).to_contain_text("a red dog called hard0")
        expect(page.locator("#refusal")).to_contain_text("Name it with “Text”")
        photograph(page, "file-refused")
        for title, role in [("Text", "text"), ("Label", "label"), ("Id", "id"), ("Split column", "split")]:
            page.get_by_role("combobox", name=title, exact=True).select_option(HEADINGS[role])
        page.get_by_text("More choices").press("Enter")
        page.get_by_label(re.compile("^Classes")).fill(",".join(toy.CLASSES))
        self.confirm("Check again", page)
        expect(page.locator("#outcome")).to_contain_text("It adds 38 examples: 20 to train")
        photograph(page, "file")
        self.confirm("Add the round", page)
        expect(page.locator("#rounds")).to_contain_text(FILE, timeout=SLOW)
        photograph(page, "dataset-new")

    def configure(self):
        page = self.admin
        self.follow("Settings", page)
        teachers = ", ".join(f'{{posteriors = ["{self.inputs}/{name}.csv"]}}' for name in "ab")
        more = [
            f"teachers=[{teachers}]",
            "routing.policy=paper",
            "audit.enabled=false",
            "report.enabled=false",
        ]
        page.get_by_label("Other settings").fill("\n".join(more))
        page.get_by_label("Votes for a run").fill("many")
        expect(page.locator("[id='fault-review.budget']")).to_contain_text("integer")
        photograph(page, "settings")
        page.get_by_label("Votes for a run").fill(str(toy.BUDGET))
        expect(page.locator("[id='fault-review.budget']")).to_be_empty()
        page.get_by_label("Changes without approval").fill("0")
        self.confirm("Save", page)
        expect(page.get_by_label("Votes for a run")).to_have_value(str(toy.BUDGET))

    def curate(self):
        self.page.goto(f"{self.desk}/")
        self.follow(NAME)
        self.act("Dry run", "changes no label", "Start the dry run")
        self.says("It would ask for 4 votes", "#actions")
        dry = int(self.page.locator("#runs tbody th").inner_text().split()[0])
        cancelled, self.run = dry + 1, dry + 2
        self.act("Start a run", "at most 3 votes", "Start the run", Most="3")
        self.says(f"Run {cancelled} is waiting for votes")
        self.act("Cancel the run", f"Run {cancelled} ends", "Cancel it")
        self.says(f"Run {cancelled} was cancelled")
        self.act("Start a run", "at most 4 votes", "Start the run")
        self.says(f"Run {self.run} is waiting for votes")
        photograph(self.page, "dataset-review")
        for page in self.reviewers:
            page.goto(f"{self.desk}/")
            self.follow("Review", page)
            press(page, page, "3")
        self.act("Close the review", "goes on with the votes", "Close it")
        self.says(f"Run {self.run} is waiting for approval")
        self.page.goto(f"{self.desk}/")
        photograph(self.page, "home")
        self.act("See the changes", f"{len(self.reviewers)} red → blue", "Approve")
        self.says(f"Latest release, from run {self.run}")

    def certify(self):
        self.act("Certify", "at most 10 votes", "Draw the sample", Most="10")
        self.says(f"Run {self.run + 1} is waiting for votes")
        self.act("Change classes", "queued until that ends", "Change them", Class="green", New="lime")
        self.says("is queued until the active run ends")
        for page in self.reviewers:
            page.goto(self.at)
        eventually(self.answer_truly, "the certificate", SLOW / 1000)
        self.says("lime", "h1 + p")
        photograph(self.page, "dataset")

    def answer_truly(self):
        """Whether the run has published."""
        for page in self.reviewers:
            ready(page)
            if page.locator("#card").is_visible():
                press(page, page, str(toy.CLASSES.index(page.locator(".text").inner_text().split()[1]) + 1))
        return self.page.locator(".release").inner_text().count("overturned")

    def download(self):
        def fetched(link):
            with self.page.expect_download() as download:
                self.page.get_by_role("link", name=link).press("Enter")
            return download.value.path()

        train = pd.read_csv(fetched(f"train of run {self.run} as CSV"), index_col="id")
        assert (train.loc[toy.AMBIGUOUS, "label"] == "blue").sum() == len(self.reviewers)
        assert (
            pd.read_parquet(fetched(f"train of run {self.run} as Parquet"))["label"].tolist()
            == train["label"].tolist()
        )
        assert json.loads(fetched("Checksums").read_text())["certificate"]["examples"] == len(train)
        self.follow(f"Report of run {self.run}")
        photograph(self.page, "report")
        self.follow("Dataset")

    def take_back(self):
        self.act(f"Undo run {self.run}", f"Undoing run {self.run} of day takes back", "Undo it")
        self.says("undone", "#runs")
        self.act("Erase examples", "Erases 1 example for good: easy1", "Erase them for good", Their="easy1")
        self.says("Removed it from", "#actions")
