"""Voters' reliabilities and their agreement."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.crowds import CROWDS, Crowd, equal, even, swapping
from tests.methods.simulated import cast, slipped
from urc2_tasks.methods.aggregation.dawid_skene import Agreement, agreement, fit_voters
from urc2_tasks.methods.aggregation.votes import SKIP, Votes


def crowd(accuracy, each, examples=300, classes=3, seed=0):
    random = np.random.default_rng(seed)
    truth, example = random.integers(classes, size=examples), np.repeat(np.arange(examples), each)
    voter = random.random((examples, len(accuracy))).argsort(axis=1)[:, :each].ravel()
    return truth, cast(
        example, slipped(truth[example], 1 - np.array(accuracy)[voter], classes, random), voter
    )


@pytest.mark.parametrize(("classes", "each"), [(2, 3), (3, 2), (77, 2)])
def test_intervals_hold_the_true_accuracies(classes, each):
    accuracy = np.linspace(0.55, 0.95, 6)
    fits = [fit_voters(crowd(accuracy, each, 300, classes, n)[1], 300, classes) for n in range(12)]
    assert np.mean([(fit.low < accuracy) & (accuracy < fit.high) for fit in fits]) > 0.85
    assert np.mean([fit.high - fit.low for fit in fits]) < 0.3


def test_one_careful_voter_outweighs_careless_ones():
    truth, votes = crowd([0.97, 0.9, 0.4, 0.35, 0.35], 5, 500)
    assert np.mean(fit_voters(votes, 500, 3).posterior.argmax(axis=1) == truth) > 0.93
    assert np.mean(votes.tally(500, 3).argmax(axis=1) == truth) < 0.85


def right(simulated, seed):
    """The share of right labels, and that of the majority's."""
    (truth, votes), shape = simulated.draw(seed), (simulated.examples, len(simulated.mix))
    found = fit_voters(votes, *shape).posterior, votes.tally(*shape)
    return np.array([np.mean(one.argmax(axis=1) == truth) for one in found])


@pytest.mark.parametrize(
    ("name", "lead"),
    [
        ("4 classes", 0.05),
        ("4 classes, few busy voters of 150", 0.04),
        ("10 classes, each voter leans to one", 0.06),
        ("A class of 2% among 4", 0.015),
        ("A class of 5%, all lean away from it", -0.003),
        ("99.5% in one class, all lean to it", -0.002),
        ("99.5% in one class, all lean away", 0.05),
    ],
)
def test_each_voters_own_confusions_are_allowed_for(name, lead):
    ours, majority = np.mean([right(CROWDS[name], seed) for seed in (100, 101, 102)], axis=0)
    assert ours - majority > lead


@pytest.mark.parametrize("seed", [1000, 1004])
def test_voters_who_lean_do_not_put_every_example_in_one_class_or_the_other(seed):
    """One accuracy for each voter does so on these."""
    truth, votes = CROWDS["2 classes, each voter leans to one"].draw(seed)
    fit = fit_voters(votes, len(truth), 2)
    assert np.mean(fit.posterior.argmax(axis=1) == truth) > 0.85
    shown = np.bincount(votes.voter, votes.answer == truth[votes.example]) / np.bincount(votes.voter)
    np.testing.assert_allclose(fit.accuracy, shown, atol=0.08)


def test_a_swap_is_found_and_undone_among_many_classes():
    truth, votes = Crowd((0.1, 0.1, *[0.8 / 198] * 198), swapping, voters=4).draw(100)
    lone = cast(np.array([1000]), 0)
    fit = fit_voters(votes + lone, 1001, 200)
    assert {one[:3] for one in fit.habits} == {(0, 0, 1), (0, 1, 0)}
    assert fit.posterior[1000].argmax() == 1
    assert np.mean(fit.posterior[:1000].argmax(axis=1) == truth) > 0.85


@pytest.mark.parametrize("classes", [2, 4])
def test_carelessness_is_no_habit(classes):
    careless = Crowd(equal(classes), even, each=4, accuracy=(0.5, 0.98))
    assert not any(fit_voters(careless.draw(seed)[1], 1000, classes).habits for seed in range(100, 104))


def test_two_voters_cannot_show_which_of_them_errs():
    fit = fit_voters(crowd([0.98, 0.75], 2, 3000, classes=2)[1], 3000, 2)
    assert (fit.high - fit.low > 0.2).all()
    assert fit.low[0] < fit.high[1]


def test_lone_votes_test_no_voter():
    votes = crowd([0.95, 0.4], 1)[1]
    blind = fit_voters(votes, 300, 3)
    assert not blind.checked.any()
    assert blind.accuracy[0] == blind.accuracy[1]
    assert (blind.posterior.argmax(axis=1) == votes.answer).all()


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3), st.integers(SKIP, 2)), max_size=20),
)
def test_any_votes_give_probabilities_and_intervals(cast):
    votes = Votes(*np.array(cast, dtype=np.int64).reshape(-1, 3).T)
    fit = fit_voters(votes, 6, 3)
    np.testing.assert_allclose(fit.posterior.sum(axis=1), 1)
    assert len(fit.accuracy) == max((voter + 1 for _, voter, _ in cast), default=0)
    assert ((fit.low >= 0) & (fit.low < fit.accuracy) & (fit.accuracy < fit.high) & (fit.high <= 1)).all()


@settings(max_examples=40)
@given(arrays(np.int64, (4, 3), elements=st.integers(0, 3)))
def test_agreement_is_that_of_the_pairs_counted_one_by_one(tally):
    units = [np.repeat(np.arange(3), counts) for counts in tally if counts.sum() > 1]
    same = [[a == b for a, b in permutations(unit, 2)] for unit in units]
    found = agreement(tally)
    if not units:
        assert found == Agreement(0, None, None)
        return
    assert (found.examples, found.pairwise) == (len(units), pytest.approx(np.concatenate(same).mean()))
    by_chance = np.mean([a != b for a, b in permutations(np.concatenate(units), 2)])
    observed = 1 - np.average([np.mean(one) for one in same], weights=[len(unit) for unit in units])
    assert found.alpha == (pytest.approx(1 - observed / by_chance) if by_chance else None)
