"""Voters who take one particular class for another."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import betainc, expit, logit

from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import Floats, Ints

TIMES, POINTS = 2.0, 0.15
"""A habit is so many times as frequent as expected, and more frequent by so much."""
BY_CHANCE = 0.05
"""That any of a team's slips passes for a habit."""
FEWEST_VOTERS, FEWEST_TIMES = 3, 3
"""Of two voters, either may be the one who errs."""


class Habit(NamedTuple):
    voter: int
    truth: int
    answer: int
    times: float
    of: float
    """The voter's examples of that true class. Both counts are expected ones."""
    others: float
    """How often the other voters make this slip."""

    @property
    def rate(self) -> float:
        return self.times / self.of


def find_habits(votes: Votes, belief: Floats) -> list[Habit]:
    """Slips that neither the other voters nor the voter's carelessness explain, the commonest first."""
    if len(np.unique(votes.voter)) < FEWEST_VOTERS:
        return []
    shape, classes = (int(votes.voter.max()) + 1, belief.shape[1]), belief.shape[1]
    likely = sparse.csr_array(np.where(belief > 0.01, belief, 0))[votes.example].tocoo()
    cells, cell = np.unique(
        (votes.voter[likely.row] * classes + likely.col) * classes + votes.answer[likely.row],
        return_inverse=True,
    )
    times = np.bincount(cell, likely.data).astype(float)
    voter, truth, answer = np.unravel_index(cells, (*shape, classes))

    def total(keys: Ints, values: Floats) -> Floats:
        return np.bincount(keys, values).astype(float)[keys]

    row, wrong = np.unique(cells // classes, return_inverse=True)[1], times * (truth != answer)
    seen, errors = total(row, times), total(row, wrong)
    their_seen, their_errors = total(truth, times) - seen, total(truth, wrong) - errors
    their_slips = total(truth * classes + answer, times) - times
    own_seen, own_errors = total(voter, times), total(voter, wrong)
    careless = _share(own_errors - errors, own_seen - seen)
    usual = _share(wrong.sum() - own_errors - their_errors, times.sum() - own_seen - their_seen)
    harder = np.maximum(logit(_share(their_errors, their_seen)) - logit(usual), 0)
    this_way = np.maximum(their_slips / (their_errors + 1), 1 / (classes - 1))
    expected = np.maximum(_share(their_slips, their_seen), expit(logit(careless) + harder) * this_way)
    clear = (wrong >= FEWEST_TIMES) & (times >= seen * np.maximum(TIMES * expected, expected + POINTS))
    tail = betainc(times, seen - times + 1, expected)
    found = np.flatnonzero(clear & (tail < BY_CHANCE / ((row.max() + 1) * (classes - 1))))
    columns = voter, truth, answer, times, seen, their_slips / np.maximum(their_seen, 1)
    return [
        Habit(*(one[n].item() for one in columns)) for n in found[np.argsort(-times[found], kind="stable")]
    ]


def _share(times: Floats, of: Floats) -> Floats:
    """By Laplace's rule, so that it is never 0 or 1."""
    return (times + 1) / (of + 2)
