"""The belief on classes that have an order."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from scipy.special import softmax

from tests.methods.simulated import RULES, cast
from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.belief.acquisition import play_out
from urc2_tasks.methods.belief.evidence import build_evidence
from urc2_tasks.methods.belief.ordinal import OrdinalDecisions, nearness, towards_neighbours
from urc2_tasks.methods.belief.policy import Judgement

SCALE = np.arange(5)


@settings(max_examples=50)
@given(st.integers(0, 10**6), st.sampled_from([1.0, 2.0, 5.0]))
def test_the_favoured_class_has_the_least_expected_cost(seed, caution):
    random = np.random.default_rng(seed)
    belief, labels = random.dirichlet(np.full(5, 0.5), 20), random.integers(5, size=20)
    favoured = OrdinalDecisions(belief, labels, Votes(), replace(RULES, caution=caution)).favoured
    for chances, label, chosen in zip(belief, labels, favoured, strict=True):
        path = np.arange(label, chosen, 1 if chosen > label else -1)
        for here in path:
            ahead = chances[(SCALE - here) * (chosen - label) > 0].sum()
            assert ahead > caution * (1 - ahead)
        for step in [np.sign(chosen - label)] if len(path) else [-1, 1]:
            ahead = chances[(SCALE - chosen) * step > 0].sum()
            assert ahead <= caution * (1 - ahead)


def test_a_label_moves_towards_a_vote_and_never_past_it():
    belief = np.array([[0, 0, 0.8, 0.1, 0.1], [0, 0, 0, 0, 1.0], [0, 0, 0, 0, 1.0]])
    made = OrdinalDecisions(belief, np.array([0, 0, 1]), cast([0, 1, 2], [4, 1, 0]), RULES)
    assert made.labels.tolist() == [2, 1, 1]
    assert made.outcomes[:2].tolist() == ["relabelled"] * 2


def test_errors_move_to_the_neighbours_and_keep_their_share():
    moved = towards_neighbours(0.5 * np.eye(5) + 0.1, nearness(5))
    assert (moved.sum(axis=1), np.diag(moved)) == (pytest.approx(1), pytest.approx(0.6))
    assert (np.diff(moved[0]) < 0).all()


def judged(near, random):
    def rated(truth, spread):
        return np.clip(np.rint(truth + random.normal(0, spread, len(truth))), 0, 4).astype(int)

    truth, everyone = random.integers(5, size=800), np.ones(800, dtype=bool)
    teachers = softmax(-np.square(SCALE - (truth + random.normal(0, 0.8, 800))[:, None]) / 2, axis=1)[None]
    known = build_evidence(teachers, rated(truth, 0.8), teachers[:, :0], truth[:0], 0, near)
    start = Judgement(known, RULES, everyone)
    return play_out(start, 160, lambda rows: cast(rows, rated(truth[rows], 0.6)), ~everyone, 0), truth


def test_knowing_the_order_leaves_labels_nearer_the_truth():
    (plain, truth), (ordered, _) = (judged(near, np.random.default_rng(0)) for near in (None, nearness(5)))
    before, without, after = (
        np.abs(one - truth).sum() for one in (plain.given, plain.labels, ordered.labels)
    )
    assert after < min(0.85 * before, without)
    at = ordered.fit._values + 0.1
    slopes = optimize.approx_fprime(at, lambda values: ordered.fit._loss(values)[0], 1e-6)
    assert ordered.fit._loss(at)[1] == pytest.approx(slopes, abs=1e-2)
