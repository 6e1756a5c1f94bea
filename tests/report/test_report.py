import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from tests import crowd, toy
from tests.browser import chromium, photograph
from tests.review.people import Desk

REPORTED = ("--set", "report.enabled=true")
HOSTILE = "<script>alert(1)</script> $\\frac$ {{ 7*7 }} 猫"
ALWAYS = {"reliability", "risk_coverage", "plane", "rounds", "confusion_matrix"}


def figures(html):
    """Each figure's words."""
    found = re.findall(r'<figure id="(\w+)"><img src="data:image/svg\+xml;base64,([^"]+)"', html)
    return {name: " ".join(ElementTree.fromstring(b64decode(svg)).itertext()) for name, svg in found}


def curated(urc2, classes, budget):
    """Three votes come with each of a hundred examples, and a tenth of the training labels are wrong."""
    random, size = np.random.default_rng(0), 900
    names = np.array([HOSTILE, *(f"class {n}" for n in range(1, classes))])
    truth, ids = np.arange(size) % classes, [f"x{n}" for n in range(size)]
    splits = np.repeat(["train", "dev", "test"], [500, 200, 200])
    given = (truth + ((random.random(size) < 0.1) & (splits == "train"))) % classes
    rows = pd.DataFrame({"id": ids, "text": [f"{HOSTILE} {key}" for key in ids], "label": names[given]})
    said = names[(truth[:, None] + (random.random((size, 3)) < 0.15)) % classes].tolist()
    rows.assign(split=splits, votes=[its * (n < 100) for n, its in enumerate(said)]).to_json(
        "r.jsonl", orient="records", lines=True
    )
    for name in "ab":
        scores = softmax(5 * np.eye(classes)[truth] + random.normal(0, 1.5, (size, classes)), axis=1)
        pd.DataFrame(scores, columns=names).assign(id=ids).to_csv(f"{name}.csv", index=False)
    pd.DataFrame({"id": ids, "voter": HOSTILE, "label": names[truth]}).to_csv("votes.csv", index=False)
    urc2("ingest", "many", "r.jsonl", "--round", HOSTILE, "--column", "votes=votes")
    settings = [
        'teachers=[{posteriors="a.csv"}, {posteriors="b.csv"}]',
        f"review.budget={budget}",
        "review.waves=2",
    ]
    urc2(
        "run", "many", "--config", "cpu", "--replay-votes", "votes.csv", *(f"--set={one}" for one in settings)
    )


@pytest.mark.parametrize(("classes", "votes"), [(2, "two_sides"), (77, "confusions")])
def test_it_opens_offline_with_any_classes_and_users_text_stays_text(urc2, home, classes, votes):
    curated(urc2, classes, budget=40)
    [file] = home.glob("artifacts/many/reports/*.html")
    drawn = figures(file.read_text())
    assert set(drawn) == ALWAYS | {"flows", "votes_per_example", "reviewers", votes}
    assert HOSTILE[:28] in drawn["reviewers"]
    with chromium(file.as_uri()) as page:
        page.context.set_offline(True)
        page.goto(file.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 300)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth && !document.scripts.length")
        assert page.locator("#first-screen").evaluate(
            "box => box.getBoundingClientRect().bottom <= innerHeight"
        )
        edits = urc2.sql("SELECT relabelled FROM run_summary")["relabelled"].item()
        assert f"{edits} labels changed" in page.inner_text("#changed")
        assert page.inner_text("#edits").count(HOSTILE) >= 12
        photograph(page, f"report-{classes}")


def test_its_numbers_are_the_ledgers_and_the_desk_serves_it_to_leads(workspace, urc2, tmp_path):
    rows = crowd.load(urc2)
    assert ".html" in urc2("report", "crowd", "--out", "crowd.csv", code=2).err
    assert "no report yet" in urc2("report", "crowd", code=2).err
    file = re.search(r"Report: (.+)", urc2(*crowd.REPLAY, *REPORTED).out)[1]
    html = (tmp_path / file).read_text()

    dev = rows[rows["split"] == "dev"]
    scores = pd.read_csv("crowd-a.csv", index_col="id").loc[dev.index, sorted(toy.CLASSES)]
    nll = urc2.sql("SELECT * FROM run_metrics WHERE metric = 'nll' AND split = 'dev' AND NOT calibrated")
    nll = nll.set_index(["subject", "phase"]).loc["crowd-a", "before"]
    assert nll["low"] < nll["value"] == pytest.approx(log_loss(dev["label"], scores))
    assert f"{nll['value']:.3f}<small>{nll['low']:.3f} to {nll['high']:.3f}" in html
    analyses = urc2.sql("SELECT * FROM run_analyses").set_index("analysis")
    (fixed, broken), removed = crowd.fixed_and_broken(urc2, rows), analyses.loc["wrong_removed"]
    assert (removed["x"], removed["value"]) == pytest.approx((1, fixed - broken), rel=0.25)
    assert "fewer wrong labels" in html
    assert analyses.loc["quadrant"].groupby(["phase", "item"])["value"].sum().tolist() == pytest.approx(
        [1] * 6
    )
    assert (
        analyses.loc["mi_change", "examples"].iloc[0]
        == (urc2.labels("crowd")["label"] != rows["label"].sort_index()).sum()
    )

    desk = Desk(workspace, "crowd")
    lead, reviewer = desk.person("lee", "lead"), desk.person("ann")
    assert 'href="/datasets/crowd/reports/1"' in lead.get("reports").text
    served = lead.get("reports/1").text
    assert ('href="../overview"' in served, 'href="../act/certify"' in served) == (True, True)
    assert ("urc2 certify" in served, "urc2 certify" in html) == (False, True)
    advice = r'<nav class="top".*?</nav>|What to do next.*?</ul>|Drawn at random\. [AF].*?</p>'
    advice += r"| The matrix of doubtful .*?\."
    unlinked = re.sub(r'<a href="\.\./[^"]*">([^<]*)</a>', r"\1", served)
    served, stored = (re.sub(advice, "", one, flags=re.DOTALL).split() for one in (unlinked, html))
    assert served == stored
    assert lead.client.get(f"{lead.at}/reports/2").status_code == 404
    assert reviewer.client.get(f"{lead.at}/reports/1").status_code == 403

    urc2("undo", "crowd", 1, "--note", "<b>why</b>")
    urc2("report", "crowd", 1, "--out", "again.html")
    again = (tmp_path / "again.html").read_text()
    assert "and 60 votes. “&lt;b&gt;why&lt;/b&gt;”" in again
    assert (figures(again), "60 votes</p>" in again) == (figures(html), True)
    assert "withdrawn" in lead.get("reports").text


def test_a_run_from_before_there_were_analyses_gets_them_and_a_failed_report_fails_no_run(
    urc2, tmp_path, monkeypatch
):
    urc2("ingest", "toy", toy.write(tmp_path) / "rows.csv")
    with monkeypatch.context() as earlier:
        earlier.setattr("urc2_tasks.stages.curate.publish.record_analyses", lambda *_: None)
        earlier.setattr("urc2_tasks.stages.curate.publish.complete_analyses", lambda run: 1 / 0)
        told = urc2("run", "toy", "--config", "settings.toml", "--set", "review.budget=0", *REPORTED).err
    assert "urc2 report toy 1" in told
    assert urc2.sql("SELECT * FROM run_analyses").empty
    html = (tmp_path / urc2("report", "toy").out.strip()).read_text()
    assert "No label changed" in html
    assert set(figures(html)) == ALWAYS
    assert urc2.sql("SELECT * FROM run_metrics WHERE split = 'test' AND metric = 'nll'")["low"].notna().all()
