"""A sample under review: which of its labels are overturned, which need a vote, and how many to draw next.

A label stands if its first reviewer agrees. If not, a second is asked, and a third if those two differ.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.certificate.betting import Draws, Interval, interval
from urc2_tasks.methods.certificate.plan import LEAST_STAGE, Plan
from urc2_tasks.methods.certificate.sampling import DOUBTS, WEIGHTS, counts_of

MOST_VOTES = 3
ENOUGH = 20
"""Draws, for a class or a source to get an interval of its own."""
LIKE_THE_MODELS = 10
"""How many draws it takes to outweigh the models' forecast of what one costs."""


def verdicts(against: Floats) -> Floats:
    """By the votes so far, which are 1 if against the label and NaN if not cast. A tie leaves the label."""
    first, second, third = against.T
    return np.asarray(np.where((first == 1) & (second == 0), np.nan_to_num(third), first))


@dataclass(frozen=True)
class Sample:
    levels: Ints
    """Of all the labels, in the order in which they are drawn. The other arrays are of the draws so far."""
    plan: Plan
    stages: Ints
    against: Floats
    """(draws, MOST_VOTES)."""
    can_ask: Mask
    """Whether another vote could be had."""
    costs: Ints
    """In votes."""

    def __len__(self) -> int:
        return len(self.stages)

    @cached_property
    def wants_vote(self) -> Mask:
        first, second, third = self.against.T
        undecided = (first == 1) & (np.isnan(second) | ((second == 0) & np.isnan(third)))
        return np.asarray(self.can_ask & (np.isnan(first) | undecided))

    @cached_property
    def overturned(self) -> Floats:
        """NaN while that is open, and where nobody has answered."""
        return np.where(self.wants_vote, np.nan, verdicts(self.against))

    @property
    def next_stage(self) -> int:
        return int(self.stages.max(initial=-1)) + 1

    def next_draws(self, budget: int) -> int:
        """As many as the next stage can pay for, with their second and third votes."""
        if self.next_stage == len(self.plan.votes):
            return 0
        costs, owed = self.costs + self.wants_vote, int(self.wants_vote.sum())
        expected = 1.1 + np.average(DOUBTS, weights=counts_of(self.levels) * WEIGHTS + 1e-9)
        cost = (costs.sum() + LIKE_THE_MODELS * expected) / (len(self) + LIKE_THE_MODELS)
        votes = max(budget - 1.2 * owed, 0)
        if self.next_stage < len(self.plan.votes) - 1:
            votes = min(votes, max(self.plan.votes[self.next_stage] - costs.sum(), LEAST_STAGE / 2))
        else:  # Some are kept in reserve, as a draw that is left open counts against the labels.
            spread = np.sqrt((np.square(costs - cost).sum() + 1) / (len(self) + 4))
            votes -= 1.5 * spread * np.sqrt(votes / cost * (1 + votes / cost / (len(self) + LIKE_THE_MODELS)))
        return int(np.clip(votes / max(cost, 1), 0, len(self.levels) - len(self)))

    def interval(self, members: Mask) -> Interval:
        """How many of these labels would be overturned. Their draws are a sample of them like the whole."""
        counts, drawn = counts_of(self.levels[members]), np.flatnonzero(members[: len(self)])
        share = counts @ WEIGHTS / max(WEIGHTS[self.levels].sum(), 1e-9)
        ahead = self._horizons[drawn] - drawn[:, None]
        later = np.maximum(ahead - 1, 0) * share
        # To fall short of a planned size costs more than to pass it.
        later = np.maximum(later - np.sqrt(later * max(1 - share, 0)) / 2, 0)
        horizons = np.arange(len(drawn))[:, None] + (ahead > 0) * (1 + later)
        capital = np.array(self.plan.capital)
        return interval(Draws(counts, self.levels[drawn], self.overturned[drawn], horizons, capital))

    @cached_property
    def _horizons(self) -> Floats:
        """A stage's draws know where it and the earlier ones end, and expect later ones to be as planned."""
        votes, stage = np.maximum(self.plan.votes, 1), self.stages[:, None]
        ends = np.bincount(self.stages, minlength=len(votes)).cumsum()
        return np.where(np.arange(len(votes)) <= stage, ends, ends[stage] * votes / votes[stage])


def after_edits(found: Interval, size: int, leaving: Floats, entering: Floats) -> Interval:
    """For `size` labels, of which some have taken the place of others since the draw.

    Each that leaves or enters has its verdict, or NaN if it has none. That widens the interval by one.
    """
    known, rate = np.nansum(entering) - np.nansum(leaving), found.value / max(size, 1)
    gone, new = np.isnan(leaving).sum(), np.isnan(entering).sum()
    figures = found.value + known + rate * (new - gone), found.low + known - gone, found.high + known + new
    return Interval(*np.clip(figures, 0, size).tolist())
