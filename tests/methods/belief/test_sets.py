"""The belief on multi-label examples."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from scipy.special import expit, logit

from tests.methods.simulated import RULES, cast
from urc2_tasks.core.label_sets import TaskSets
from urc2_tasks.methods.belief import cell_model
from urc2_tasks.methods.belief.acquisition import play_out
from urc2_tasks.methods.belief.cell_model import CellModel, Marks, Predictor
from urc2_tasks.methods.belief.set_policy import SetJudgement, build_set_evidence
from urc2_tasks.methods.belief.set_rule import SetDecisions
from urc2_tasks.task import Task

SHARES = np.array([0.4, 0.2, 0.1, 0.03])


def new_sets():
    return TaskSets(Task(fields=("text",), classes=tuple("abcd"), kind="multi_label", sets=((),)))


def reviewed(noise, voters, budget, skill=2.0, size=600):
    """Wrong cells before and after. `noise` and `voters` are the chances to miss a class and to add one."""
    random, sets = np.random.default_rng(0), new_sets()
    truth = random.random((size, len(SHARES))) < SHARES

    def marked(rows, errors):
        return truth[rows] ^ (random.random(truth[rows].shape) < np.where(truth[rows], *errors))

    teachers = expit(
        skill * (skill * (truth - 0.5) + random.standard_normal((1, *truth.shape))) + logit(SHARES)
    )
    labels, everyone = sets.labels(marked(slice(None), noise)), np.ones(size, dtype=bool)
    start = SetJudgement(build_set_evidence(teachers, labels, ~everyone, sets), RULES, everyone, sets=sets)

    def answer(rows):
        return cast(rows, sets.labels(marked(rows, voters)), random.integers(3, size=len(rows)))

    end = play_out(start, budget, answer, ~everyone, 0)
    return [(sets.cells(one) != truth).sum() for one in (labels, end.labels)]


@pytest.mark.parametrize("noise", [(0.4, 0.0), (0.0, 0.08), (0.1, 0.03)], ids=["misses", "adds", "both"])
def test_votes_on_a_fifth_remove_a_third_of_the_wrong_cells(noise):
    before, after = reviewed(noise, (0.05, 0.01), 120)
    assert after < 2 / 3 * before


@pytest.mark.parametrize(("voters", "skill"), [((0.05, 0.01), 0.0), ((0.3, 0.05), 2.0)])
def test_flawless_labels_come_through_useless_teachers_and_careless_voters(voters, skill):
    assert reviewed((0, 0), voters, 120, skill)[1] <= 3


def test_the_gradient_is_that_of_the_loss(monkeypatch):
    def checked(loss, start, **options):
        at = random.normal(0, 0.5, len(start))
        assert loss(at)[1] == pytest.approx(optimize.approx_fprime(at, lambda x: loss(x)[0], 1e-6), abs=1e-3)
        return optimize.minimize(loss, start, **options)

    random = np.random.default_rng(0)
    monkeypatch.setattr(cell_model, "minimize", checked)
    votes = Marks(
        random.integers(12, size=9), random.integers(3, size=9), 1.0 * (random.random((9, 2)) < 0.4)
    )
    kinds = {"label": Marks.of_one(np.arange(10), random.random((10, 2))), "voters": votes}
    truth = np.vstack([np.full((10, 2), np.nan), np.eye(2)])
    model = CellModel.fit([Predictor(random.standard_normal((12, 2)), 1, 1)], kinds, truth)
    assert (np.diff(model.borders) > 0).all()


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(0, 30))
def test_a_cell_changes_only_to_what_a_voter_said_and_only_where_the_belief_is_sure(seed, count):
    random, sets = np.random.default_rng(seed), new_sets()
    had, said, belief = random.random((10, 4)) < 0.4, random.random((count, 4)) < 0.4, random.random((10, 4))
    votes = cast(random.integers(10, size=count), sets.labels(said))
    made = SetDecisions(belief, sets.labels(had), votes, RULES, sets)
    for row, column in np.argwhere(sets.cells(made.labels) != had):
        assert (said[votes.example == row, column] != had[row, column]).any()
        assert abs(belief[row, column] - had[row, column]) > 2 / 3
    assert (replace(made, belief=1.0 * had).favoured == made.given).all()
    assert (made.suggestions(made.given) != made.given).all()
