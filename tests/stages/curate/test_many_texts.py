"""A preference between two answers to a question: three texts, from the run to their erasure."""

from pathlib import Path

import pandas as pd

from tests import compared, tagged
from tests.erased import MARKER, SECRET, holders

FIELDS = ["question", "left", "right"]


def test_the_third_text_is_judged_released_found_and_erased(workspace, urc2, home):
    rows = compared.write()
    rows.loc["p0", "right"] = SECRET
    rows.drop(columns="truth").to_csv("compared.csv")
    Path("settings.toml").write_text(tagged.SETTINGS)
    urc2("ingest", "toy", "compared.csv", *compared.FLAGS)
    run = "--config=settings.toml", "--replay-votes=compared-votes.csv", "--set=review.budget=40"
    urc2("run", "toy", *run, "--set=report.enabled=true")
    wrong = urc2.labels()["label"][rows.index] != rows["truth"]
    assert wrong.sum() < (rows["label"] != rows["truth"]).sum() / 3

    release = pd.concat(map(pd.read_parquet, home.glob("artifacts/toy/releases/latest/*.parquet")))
    assert (
        release.set_index("id").loc[rows.index, FIELDS].to_numpy().tolist()
        == rows[FIELDS].to_numpy().tolist()
    )
    assert f"right: {SECRET}" in urc2("explain", "toy", "p0").out
    assert "Reopens 1 example" in urc2("reopen", "toy", f"--contains={MARKER}").out
    urc2("review", "export", "toy", "queue.csv")
    assert pd.read_csv("queue.csv")["right"].tolist() == [SECRET]

    urc2("erase", "toy", "p0", "--yes")
    assert holders(workspace, home) == []
    rows.drop(columns="truth").rename(index={"p0": "again"}).to_csv("again.csv")
    assert "because they were erased: 1" in urc2("ingest", "toy", "again.csv").out
