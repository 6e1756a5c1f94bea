"""Trusted examples in the queue, and what they show of the reviewers."""

import numpy as np
import pandas as pd
import pytest

from tests import crowd, toy
from tests.crowd import RUN
from tests.review.people import Desk
from urc2_tasks.methods.aggregation.guessing import seem_to_guess

MANY = ("--set=review.budget=300", "--set=review.check_share=0.3", "--set=report.enabled=true")


def replay(urc2, answers):
    votes = [labels.rename("label").reset_index().assign(voter=name) for name, labels in answers.items()]
    pd.concat(votes).sample(frac=1, random_state=0).to_csv("votes.csv", index=False)
    said = urc2(*RUN, *MANY, "--replay-votes", "votes.csv")
    return " ".join((said.out + said.err).split())


def test_checks_take_their_share_of_the_budget_and_change_no_trusted_label(urc2):
    rows = crowd.load(urc2, wrong=0.2)
    wrong_on_dev = rows["truth"].where(rows["split"] == "train", "red")
    replay(urc2, dict.fromkeys(["ann", "bo"], wrong_on_dev))
    votes = urc2.sql("SELECT id FROM vote_history")["id"]
    checks = urc2.sql("SELECT * FROM reviewer_checks")
    assert len(votes) <= 300
    assert len(checks) == (rows.loc[votes, "split"] == "dev").sum() == pytest.approx(0.3 * len(votes), abs=3)
    assert checks["correct"].astype(bool).tolist() == (rows.loc[checks["id"], "truth"] == "red").tolist()
    assert np.ptp(checks.drop_duplicates("id")["trusted_label"].value_counts()) <= 1
    dev = urc2.labels("crowd").query("split == 'dev'")
    assert dev["label"].to_dict() == rows.loc[dev.index, "truth"].to_dict()
    assert set(dev["decided_by"]) == {"source"}


def test_a_lead_is_told_who_guesses(workspace, urc2, home):
    rows = crowd.load(urc2, wrong=0.2)
    guesses = pd.Series(np.random.default_rng(0).choice(toy.CLASSES, len(rows)), rows.index)
    said = replay(urc2, {"ann": rows["truth"], "bo": rows["truth"], "cy": guesses})
    page = Desk(workspace, "crowd").person("lea", "lead").get("lead").text
    for text in (said, page, next(home.glob("artifacts/crowd/reports/*")).read_text()):
        assert "cy seems to be guessing" in text
        assert text.count("ann seems") == text.count("bo seems") == 0
    reliability = urc2.sql("SELECT voter, reliability FROM reviewer_quality").set_index("voter")[
        "reliability"
    ]
    assert reliability["cy"] < 0.55 < 0.85 < reliability["ann"]


def test_a_mistake_that_all_reviewers_make_is_shown(workspace, urc2, home):
    rows = crowd.load(urc2, wrong=0.2)
    replay(urc2, dict.fromkeys(["ann", "bo", "cy"], rows["truth"].replace("blue", "green")))
    assert "blue taken for green" in next(home.glob("artifacts/crowd/reports/*")).read_text()
    page = Desk(workspace, "crowd").person("lea", "lead").get("lead").text
    again = urc2.sql("SELECT id FROM reviewer_checks WHERE recheck")["id"]
    assert len(again) > 0
    assert all(f">{key}</a>" in page.partition("Mistakes that reviewers share")[2] for key in again)
    assert "guessing" not in page


def test_checks_and_samples_are_blind_at_a_desk_that_is_not(workspace, urc2):
    rows = crowd.load(urc2)
    desk = Desk(workspace, "crowd")
    desk.person("lea", "lead").post("settings", blind=False)
    ann = desk.person("ann")
    urc2("certify", "crowd", "--config", "crowd.toml", "--votes", 100, code=3)
    seen = []
    ann.claim()
    while ann.card:
        seen.append(ann.sees)
        assert not any(name in str(ann.card) for name in toy.CLASSES)
        ann.vote("red")
    assert set(rows.loc[seen, "split"]) == {"train", "dev"}


def test_without_trusted_examples_there_are_no_checks(urc2):
    crowd.load(urc2, dev=0)
    urc2(*crowd.REPLAY, "--set=review.check_share=0.3")
    assert len(urc2.sql("SELECT * FROM vote_history")) > 0
    assert urc2.sql("SELECT * FROM requests WHERE reason = 'check'").empty


@pytest.mark.parametrize(("classes", "checks"), [(2, 30), (3, 15), (20, 6)])
def test_guessers_are_mostly_named_and_fair_reviewers_hardly_ever(classes, checks):
    right = np.random.default_rng(0).binomial(checks, [1 / classes, 0.8, 0.85, 0.9], (1000, 4))
    named = np.mean([seem_to_guess(one, np.full(4, checks), classes) for one in right], axis=0)
    assert named[0] > 0.7
    assert named[1:].max() < 0.02
