from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from urc2_tasks.methods.aggregation.guessing import seem_to_guess
from urc2_tasks.methods.certificate import betting
from urc2_tasks.methods.certificate.betting import Draws, Interval, interval
from urc2_tasks.methods.certificate.plan import Plan, cheapest_split, votes_to_certify
from urc2_tasks.methods.certificate.sample import Sample, after_edits
from urc2_tasks.methods.certificate.sampling import DOUBTS, counts_of, draw_chances, draw_order, levels_of

NONE = np.nan


def drawn(doubt, wrong, size, seed, planned=None):
    levels = levels_of(doubt)
    order = draw_order(levels, np.random.default_rng(seed))[:size]
    horizons = np.full((size, 1), planned or size)
    return Draws(counts_of(levels), levels[order], wrong[order].astype(float), horizons, np.ones(1))


def population(size=2000, sharpness=0.1):
    random = np.random.default_rng(0)
    doubt = random.beta(sharpness, 5 * sharpness, size)
    return doubt, random.random(size) < doubt


@given(st.lists(st.tuples(st.integers(0, 20), st.booleans()), min_size=2, max_size=5), st.floats(0.2, 0.9))
@settings(max_examples=15)
def test_no_bound_fails_more_often_than_its_risk_over_every_possible_sample(labels, risk):
    """Exactly, by going through every order of drawing, with a risk so large that bets are won."""
    levels, wrong = (np.array(one) for one in zip(*labels, strict=True))
    size, failed, mean = len(labels) - 1, 0.0, 0.0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(betting, "RISK", risk)
        for order in map(list, permutations(range(len(labels)))):
            chance, first = draw_chances(levels[order]).prod(), order[:size]
            draws = Draws(
                counts_of(levels), levels[first], wrong[first] * 1.0, np.full((size, 1), size), np.ones(1)
            )
            game = betting._Game(draws, draws.overturned, DOUBTS)
            failed += chance * (game.upper_bound() < wrong.sum())
            mean += chance * game._estimates
    assert failed <= risk + 1e-9
    assert mean == pytest.approx(wrong.sum())


def test_labels_are_drawn_with_the_stated_chances():
    levels, random = np.array([0, 5, 14, 20]), np.random.default_rng(0)
    firsts = np.bincount([draw_order(levels, random)[0] for _ in range(5000)]) / 5000
    stated = [draw_chances(np.roll(levels, -n))[0] for n in range(4)]
    assert firsts == pytest.approx(stated, abs=0.02)
    assert stated[2] > 1.5 * stated[0]


def test_the_interval_holds_when_the_models_are_sure_and_wrong():
    doubt, wrong = population(600)
    found = [interval(drawn(1 - doubt, wrong, 60, seed)) for seed in range(100)]
    assert np.mean([one.low <= wrong.sum() <= one.high for one in found]) >= 0.94
    assert np.mean([one.value for one in found]) == pytest.approx(wrong.sum(), rel=0.15)


def test_it_is_as_narrow_as_the_exact_interval_and_good_models_narrow_it():
    doubt, wrong = population()
    rate = wrong.mean()
    exact = np.ptp(stats.binomtest(round(200 * rate), 200).proportion_ci()) * len(wrong)
    blind, good = (
        np.mean([np.ptp(interval(drawn(one, wrong, 200, seed))[1:]) for seed in range(6)])
        for one in (np.full(len(wrong), 0.1), doubt)
    )
    assert blind < 1.03 * exact
    assert good < 0.8 * exact


def test_a_census_is_exact_and_no_draw_says_nothing():
    doubt, wrong = population(50)
    assert interval(drawn(doubt, wrong, 50, 0)) == (wrong.sum(),) * 3
    assert interval(drawn(doubt, wrong, 0, 0))[1:] == (0, 50)


def test_a_draw_that_is_left_open_counts_against_each_end():
    doubt, wrong = population()
    whole, gappy = drawn(doubt, wrong, 200, 0), drawn(doubt, wrong, 200, 0)
    gappy.overturned[::5] = NONE
    (_, low, high), (_, lower, higher) = interval(whole), interval(gappy)
    assert lower < low
    assert higher > high + 0.1 * len(wrong)


@pytest.mark.parametrize(
    ("votes", "if_more_can_come", "if_not"),
    [
        ([NONE, NONE, NONE], NONE, NONE),
        ([0, NONE, NONE], 0, 0),
        ([0, 1, 1], 0, 0),
        ([1, NONE, NONE], NONE, 1),
        ([1, 1, NONE], 1, 1),
        ([1, 0, NONE], NONE, 0),
        ([1, 0, 1], 1, 1),
        ([1, 0, 0], 0, 0),
    ],
)
def test_a_label_is_overturned_by_most_of_its_votes(votes, if_more_can_come, if_not):
    zeros = np.zeros(2, dtype=int)
    sample = Sample(
        zeros, Plan.for_width(9), zeros, np.array([votes] * 2, float), np.array([True, False]), zeros
    )
    np.testing.assert_array_equal(sample.overturned, [if_more_can_come, if_not])


def test_edits_move_the_interval_by_their_verdicts_or_else_widen_it():
    found = Interval(20, 10, 30)
    assert after_edits(found, 100, np.array([1, 1, 0.0]), np.zeros(3)) == (18, 8, 28)
    assert after_edits(found, 100, np.array([NONE]), np.array([NONE])) == (20, 9, 31)


@given(st.integers(0, 10_000), st.floats(1, 1e5))
def test_a_plan_ends_with_its_budget_and_stakes_no_more_than_it_has(budget, needed):
    plan = Plan.for_target(budget, needed)
    assert plan.votes[-1] == budget
    assert list(plan.votes) == sorted(plan.votes)
    assert sum(plan.capital) == pytest.approx(1)


def test_votes_fix_labels_only_while_that_is_cheaper_than_a_larger_sample():
    savings = np.append(np.full(400, 0.9), np.zeros(9600))
    assert cheapest_split(400, savings, 0, 0.3, 10_000).fixing == 0
    split = cheapest_split(400, savings, 0, 0.02, 10_000)
    assert 250 < split.fixing <= 400
    assert split.certifying == pytest.approx(votes_to_certify((400 - 0.9 * split.fixing) / 1e4, 0.02, 10_000))
    assert cheapest_split(400, savings, 0.05, 0.02, 10_000).fixing > 6000


def test_guessing_takes_evidence_and_someone_who_does_better():
    right, checks = np.array([19, 5, 0, 14]), np.array([20, 20, 1, 20])
    assert seem_to_guess(right, checks, classes=4).tolist() == [False, True, False, False]
    assert not seem_to_guess(np.array([45, 45]), np.array([100, 100]), classes=4).any()
