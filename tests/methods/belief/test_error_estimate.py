from dataclasses import replace

import numpy as np
import pytest

from tests.methods.simulated import cast, simulate
from urc2_tasks.methods.aggregation.votes import SKIP
from urc2_tasks.methods.arrays import sample_classes
from urc2_tasks.methods.belief.acquisition import play_out
from urc2_tasks.methods.belief.error_estimate import (
    MORE_VOTES,
    Outlook,
    PosteriorSamples,
    at_least,
)
from urc2_tasks.methods.belief.shortlist import KEPT, Shortlist


@pytest.fixture
def few_worlds(monkeypatch):
    monkeypatch.setattr("urc2_tasks.methods.belief.error_estimate.CANDIDATES", 20)
    monkeypatch.setattr("urc2_tasks.methods.belief.error_estimate.TRUTHS", 3)


def test_classes_are_drawn_as_often_as_they_are_likely():
    drawn = sample_classes(np.tile([0.2, 0, 0.8], (5000, 1)), np.random.default_rng(0))
    assert np.bincount(drawn) / 5000 == pytest.approx([0.2, 0, 0.8], abs=0.02)


@pytest.mark.parametrize("errors", [0.03, 0.25])
def test_the_least_number_of_wrong_labels_holds_and_is_close(errors):
    world = simulate(1000, errors=errors)
    worlds = PosteriorSamples(world.review(100), 0)
    middle, low = at_least([(worlds.draw(n)[1] != world.given).sum() for n in range(len(worlds))])
    assert low <= world.wrong(world.given) < low + 80
    assert low < middle


def test_the_outlook_foresees_what_more_votes_save():
    world = simulate(2000, dev=0, skill=1.2, errors=0.25)
    now = world.review(200, audit=0)
    worlds, outlook = PosteriorSamples(now, 0), Outlook(now)
    foreseen = np.mean([outlook.saved(*worlds.draw(n), worlds.random) for n in range(30)])
    later = play_out(now, MORE_VOTES, world.vote, np.zeros(2000, dtype=bool), 1)
    assert foreseen == pytest.approx(world.wrong(now.labels) - world.wrong(later.labels), rel=0.3)


@pytest.mark.usefixtures("few_worlds")
@pytest.mark.parametrize(("examples", "classes"), [(0, 3), (1, 2), (2, 77), (30, 2)])
@pytest.mark.parametrize("dev", [0, 1, 20])
@pytest.mark.parametrize("votes", ["none", "skips", "true"])
def test_tiny_rounds_of_right_labels_are_judged_and_left_alone(examples, classes, dev, votes):
    world = simulate(examples, dev=dev, classes=classes, errors=0)

    def answer(asked):
        return cast(asked, SKIP if votes == "skips" else world.truth[asked])

    judgement = world.review(0 if votes == "none" else 5, answer)
    worlds = PosteriorSamples(judgement, 0)
    reliability, truth = worlds.draw(0)
    assert (judgement.labels == world.given).all()
    assert judgement.decisions.outcomes.shape == truth.shape == (examples,)
    assert abs(Outlook(judgement).saved(reliability, truth, worlds.random)) <= examples


def test_a_shortlist_of_classes_keeps_the_belief_near_the_fitted_weights():
    world = simulate(300, dev=150, classes=120, skill=3.0)
    judgement = world.judge()
    evidence, fitted = judgement.evidence.examples, judgement.reliability
    shortlist, rows = Shortlist(evidence, fitted), np.arange(300)[:, None]
    assert (shortlist.classes[:, 0] == world.given).all()
    moved = replace(fitted, weights={name: weight + 0.2 for name, weight in fitted.weights.items()})
    for reliability, tolerance in [(fitted, 1e-9), (moved, 0.005)]:
        whole, short = reliability.before_votes(evidence), shortlist.belief(reliability)
        assert short[:, :-1] == pytest.approx(whole[rows, shortlist.classes], abs=tolerance)
    left_out = shortlist.named(np.full(300, KEPT), world.random)
    assert (left_out[:, None] != shortlist.classes).all()


def test_many_classes_get_the_estimate_that_weighing_them_all_gives(monkeypatch):
    world = simulate(200, dev=100, classes=100, skill=3.0)
    judgement = replace(world.judge(), votes=world.vote(np.arange(10)))

    def wrong():
        worlds = PosteriorSamples(judgement, 0)
        return np.mean([world.given != worlds.draw(n)[1] for n in range(len(worlds))], axis=0)

    short = wrong()
    monkeypatch.setattr("urc2_tasks.methods.belief.error_estimate.MANY_CLASSES", 100)
    whole = wrong()
    assert short.sum() == pytest.approx(whole.sum(), rel=0.05)
    assert np.abs(short - whole).max() < 0.2
