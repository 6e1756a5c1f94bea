"""Whole runs on labels that a keyword rule made, in a script that no English encoder reads."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from urc2_tasks.datasets.settings import settings_for

CLASSES = np.array(["bank", "sport", "travel"])
LETTERS = list("ابتثجحخدذرزسشصضطظعغفقكلمنهوي")
RUN = ("run", "rules", "--config", "rules.toml")
SETTINGS = 'profile = "cpu"\nteachers = [{ngrams = true}]\napproval.max_share = 1\nloop.max_iterations = 1\n'


def load(urc2, dev):
    """Each text has one of 18 keywords. The rule has 4 of them under the wrong class."""
    random = np.random.default_rng(0)
    words, keyword = (
        ["".join(random.choice(LETTERS, 6)) for _ in range(80)],
        random.integers(18, size=500 + dev),
    )
    rows = pd.DataFrame(
        {
            "id": [f"r{n}" for n in range(len(keyword))],
            "text": [
                " ".join([words[one], words[one + 18], *random.choice(words[36:], 3)]) for one in keyword
            ],
            "split": np.repeat(["train", "dev"], [500, dev]),
            "truth": CLASSES[keyword % 3],
        }
    )
    rows["label"] = rows["truth"].where(rows["split"] == "dev", CLASSES[(keyword + (keyword < 4)) % 3])
    rows.drop(columns="truth").to_csv("rules.csv", index=False)
    voted = rows[["id"]].assign(label=rows["truth"])
    pd.concat(voted.assign(voter=name) for name in ("ann", "bo")).to_csv("votes.csv", index=False)
    Path("rules.toml").write_text(SETTINGS + "report.enabled = false\n")
    urc2("ingest", "rules", "rules.csv")
    return rows.set_index("id")


def wrong(labels, rows):
    return (labels.loc[rows.index, "label"] != rows["truth"]).sum()


@pytest.mark.parametrize(("dev", "budget"), [(150, 0), (30, 60)])
def test_errors_that_the_teachers_have_learnt_are_mended(urc2, home, dev, budget):
    rows = load(urc2, dev)
    urc2(*RUN, "--replay-votes", "votes.csv", "--set", f"review.budget={budget}")
    assert wrong(rows, rows) > 90
    assert wrong(urc2.labels("rules"), rows) < 0.25 * wrong(rows, rows)
    assert not list(home.glob("artifacts/rules/runs/*/space"))


def test_an_erasure_takes_the_vectors_of_a_waiting_run_which_then_goes_on(urc2, home):
    load(urc2, 30)
    urc2(*RUN, "--set", "review.budget=20", code=3)
    [before] = home.glob("artifacts/rules/runs/*/space/*/features.npz")
    urc2("erase", "rules", "r0", "--yes")
    assert not before.exists()
    urc2(*RUN, "--set", "review.budget=20", "--replay-votes", "votes.csv")
    assert urc2.sql("SELECT state FROM run_summary")["state"].tolist() == ["published"]


def test_texts_that_are_not_english_get_a_multilingual_encoder(urc2, workspace):
    load(urc2, 0)
    Path("english.csv").write_text("text,label\nWhere is my card?,card\nHow do I pay for it?,payment\n")
    urc2("ingest", "english", "english.csv")
    for profile in ("cpu", "gpu"):
        other, english = (
            " ".join(teacher.title for teacher in settings_for(workspace, name, profile).teachers)
            for name in ("rules", "english")
        )
        assert "multilingual" in other
        assert "multilingual" not in english
    assert [one.title for one in settings_for(workspace, "rules", "rules.toml").teachers] == ["ngrams"]
