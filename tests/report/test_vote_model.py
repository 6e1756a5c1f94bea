"""`urc2 votes`, and the vote model's part in a run."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from benchmarks.crowds import CROWDS
from tests import crowd, toy
from tests.shared import public


def test_chaosnli_gives_the_papers_figures(urc2):
    lines = urc2("votes", public("chaosnli/chaosNLI_snli.jsonl"), "--draws", 0).out.splitlines()
    rows = [line.split() for line in lines if line.strip().startswith(("entailment", "neutral", "contra"))]
    fitted = np.array([row[1:] for row in rows[:3]], dtype=float)
    paper = [[0.315, 0.73, 0.24, 0.03], [0.447, 0.14, 0.79, 0.07], [0.238, 0.03, 0.31, 0.66]]
    np.testing.assert_allclose(fitted, paper, atol=0.01)
    np.testing.assert_allclose([float(row[1]) for row in rows[3:]], [42.03, 48.46, 70.13], atol=1)


def test_rte_is_within_half_a_point_of_dawid_and_skene(urc2):
    urc2("votes", public("rte/votes.csv"), "out.csv", "--draws", 0)
    both = pd.read_csv("out.csv").merge(pd.read_csv(public("rte/truth.csv")), on="id")
    assert (both["label_x"] == both["label_y"]).sum() >= (0.9275 - 0.005) * 800


def test_votes_writes_labels_voters_and_a_plot_with_no_ledger(urc2, home):
    rows = crowd.write()
    with Path("crowd-votes.csv").open("a") as file:
        file.write("=1+1,[red]ed\x1b,skip\nx0,[red]ed\x1b,red\n")
    options = "--plot", "plot.svg", "--voters", "voters.csv", "--draws", 2
    printed = urc2("votes", "crowd-votes.csv", "out.csv", *options).out
    assert "2,401 votes by 5 voters on 600 examples" in printed
    assert "[red]ed\\x1b" in printed
    assert "an example needs at least 3 votes" in printed
    labels = pd.read_csv("out.csv", index_col="id")
    assert list(labels) == ["label", *(f"p_{name}" for name in sorted(toy.CLASSES))]
    assert (labels.loc[rows.index, "label"] == rows["truth"]).mean() > 0.97
    assert labels.loc["'=1+1"].isna().all()
    voters = pd.read_csv("voters.csv", index_col="voter").loc[list(crowd.VOTERS)]
    np.testing.assert_allclose(voters["reliability"], 0.9, atol=0.04)
    assert voters["habit_class"].isna().all()
    assert "habit" not in printed
    assert ElementTree.parse("plot.svg").getroot().tag.endswith("}svg")
    assert not home.exists()


def test_a_voter_who_swaps_two_classes_is_named(urc2):
    votes = CROWDS["4 classes, one of 4 voters swaps two"].draw(100)[1]
    voters, classes = np.array(crowd.VOTERS), np.array(["cat", "dog", "eel", "fox"])
    rows = {"id": votes.example, "voter": voters[votes.voter], "label": classes[votes.answer]}
    pd.DataFrame(rows).to_csv("v.csv", index=False)
    printed = urc2("votes", "v.csv", "--voters", "voters.csv", "--draws", 0).out
    assert "ann has a habit of voting dog where the class is cat" in printed
    [ann] = pd.read_csv("voters.csv").dropna().itertuples()
    assert (ann.voter, {ann.habit_class, ann.habit_vote}) == ("ann", {"cat", "dog"})
    assert ann.others_rate < 0.2 < 0.5 < ann.habit_rate


def test_single_votes_on_many_classes_get_labels_and_no_advice(urc2):
    pd.DataFrame({"id": range(12), "label": [f"c{n}" for n in range(12)]}).to_csv("v.csv", index=False)
    assert "Single votes cannot show" in urc2("votes", "v.csv", "out.csv").out
    assert pd.read_csv("out.csv")["label"].equals(pd.read_csv("v.csv")["label"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["v.csv"], "would be overwritten"),
        (["out.csv", "--plot", "p.svg"], "the plot takes 3"),
        (["out.csv", "--plot", "p.png"], "FILE.svg"),
        (["out.csv", "--voters", "w.csv"], "names no voters"),
        (["out.csv", "--labels", "cat,cow"], "v.csv, line 3"),
    ],
)
def test_a_refusal_writes_nothing(urc2, options, message):
    Path("v.csv").write_text("id,label\na,cat\na,dog\n")
    assert message in urc2("votes", "v.csv", *options, code=2).err
    assert [path.name for path in Path().iterdir()] == ["v.csv"]


def test_delivered_votes_correct_labels_that_the_teachers_miss(urc2):
    rows = crowd.write(misled=0.4)
    votes = pd.read_csv("crowd-votes.csv").groupby("id")["label"].agg(",".join)
    rows.drop(columns="truth").assign(annotator_labels=votes).to_csv("crowd.csv")
    urc2("ingest", "crowd", "crowd.csv", "--labels", ",".join(toy.CLASSES))
    urc2(*crowd.RUN, "--set", "review.budget=0")
    fixed, broken = crowd.fixed_and_broken(urc2, rows)
    assert fixed > 0.8 * (rows["label"] != rows["truth"]).sum()
    assert broken < fixed / 8


def test_reviewer_quality_tells_a_careless_voter_from_a_careful_one(workspace, urc2):
    rows = crowd.load(urc2, train=150, dev=60).head(60)
    careless = np.random.default_rng(0).choice(toy.CLASSES, 60)
    for voter, labels in {"ann": rows["truth"], "bo": careless, "cy": ["skip"] * 60}.items():
        urc2(
            "review",
            "import",
            "crowd",
            toy.write_votes("v.csv", dict(zip(rows.index, labels, strict=True)), voter),
        )
    for _ in range(2):
        urc2(*crowd.RUN, "--set", "review.budget=0")
    ann, bo, cy = urc2.sql("SELECT * FROM reviewer_quality ORDER BY voter").itertuples()
    assert ann.votes == 60
    assert bo.reliability_low < bo.reliability < bo.reliability_high < ann.reliability_low < ann.reliability
    assert np.isnan(cy.reliability)
