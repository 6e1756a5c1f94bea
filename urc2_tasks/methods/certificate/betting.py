"""Confidence bounds on a total, by betting against each value that it could have.

Each draw gives an unbiased estimate of the total, in which the models' doubt is only a control variate (Des
Raj's estimator). A bet against the true total is therefore fair, and by Ville's inequality a capital of 1
ever grows to 1 / RISK with a chance of at most RISK: whatever the models say, and whenever sampling stops.

The stakes decide only the width. Each is the hedge of a prize that pays if the estimate ends beyond a normal
bound at some planned size of the sample, so that at this size the interval is nearly the normal one.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.methods.certificate.sampling import DOUBTS, WEIGHTS

CONFIDENCE = 0.95
RISK = (1 - CONFIDENCE) / 2
"""Of each end."""
RATES = np.sin(np.linspace(0, np.pi / 2, 1001)) ** 2
"""The rates that are bet against. An end of the interval is rounded outwards to one of them."""
PRIZE = 1.2
"""As a multiple of what it takes to win, so that a sure thing wins before the planned size."""
MOST_STAKED = 0.99
LIKE_THE_MODELS = 8.0
"""How many draws it takes to outweigh the models' own doubt as a forecast."""


class Interval(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Draws:
    """A sample in the order drawn, from labels of which `counts` are at each level of doubt."""

    counts: Ints
    levels: Ints
    overturned: Floats
    """1 or 0, or NaN where that is not known. Each end of the interval then takes the worse for it."""
    horizons: Floats
    """(draws, plans): the sizes that the sample was expected to reach, as known before each draw."""
    capital: Floats
    """The share that is staked on each plan."""


def interval(draws: Draws) -> Interval:
    """Of the number of labels that would be overturned."""
    size, unknown = int(draws.counts.sum()), np.isnan(draws.overturned)
    high = _Game(draws, np.where(unknown, 1, draws.overturned), DOUBTS).upper_bound()
    low = size - _Game(draws, np.where(unknown, 1, 1 - draws.overturned), 1 - DOUBTS).upper_bound()
    known = replace(draws, levels=draws.levels[~unknown])
    value = _Game(known, draws.overturned[~unknown], DOUBTS).estimate()
    # The ends cross only if one of them is wrong.
    low, high = min(low, high), max(low, high)
    return Interval(float(np.clip(value, low, high)), low, high)


@dataclass(frozen=True)
class _Game:
    """Arrays have a row for each draw, and hold what was known before it."""

    draws: Draws
    outcomes: Floats
    prior: Floats
    """The models' chance of the outcome 1, at each level."""

    def estimate(self) -> float:
        if not len(self.outcomes):
            return float(self.draws.counts @ self.prior)
        left, forecast = self._left[-1] - self._drawn[-1], self._forecasts[-1]
        # The last forecast's errors on the sample, each standing for as many labels as its chance implies.
        stands_for = 1 / WEIGHTS[self.draws.levels]
        missed = np.average(self.outcomes - forecast[self.draws.levels], weights=stands_for)
        return float(self.outcomes.sum() + left @ forecast + left.sum() * missed)

    def upper_bound(self) -> float:
        size, count = int(self.draws.counts.sum()), len(self.outcomes)
        totals = np.unique(np.ceil(RATES * size))
        open_ = np.flatnonzero(totals <= size - count + self.outcomes.sum())
        wealth = np.repeat(self.draws.capital[:, None], len(open_), axis=1)
        for turn in range(count):
            wealth *= 1 + self._stakes(turn, totals[open_], wealth) * (totals[open_] - self._estimates[turn])
            if (won := wealth.sum(axis=0) >= 1 / RISK).any():
                open_, wealth = open_[~won], wealth[:, ~won]
        # A win against one total also counts against the totals up to the next.
        beyond = np.append(totals, size + 1)[open_.max(initial=-1) + 1]
        return float(np.clip(beyond - 1, self.outcomes.sum(), size - count + self.outcomes.sum()))

    def _stakes(self, turn: int, totals: Floats, wealth: Floats) -> Floats:
        """(plans, totals)."""
        left, usual = self._sizes[turn], self._rates[turn]
        to_come = np.clip(self.draws.horizons[turn] - turn, 0, left)[:, None]
        rate = (usual + np.clip((totals - self._found[turn]) / left, 0, 1)) / 2
        variance = self._variances[turn] * rate * (1 - rate) / (usual * (1 - usual))
        # Later draws tell more, as fewer labels are left.
        spread = np.sqrt(variance * np.maximum(to_come, 1) * left / (left - to_come + 1))
        chance = np.clip(wealth * RISK / PRIZE, 1e-9, 1 - 1e-9)
        hedge = np.exp(-np.square(ndtri(chance)) / 2) / np.sqrt(2 * np.pi) / chance
        affordable = MOST_STAKED / np.maximum(self._largest[turn] - totals, 1e-9)
        return np.asarray(np.minimum(hedge / spread, affordable) * (to_come > 0))

    @cached_property
    def _drawn(self) -> Floats:
        return np.asarray(np.eye(len(DOUBTS))[self.draws.levels])

    @cached_property
    def _left(self) -> Floats:
        return self.draws.counts - _before(self._drawn)

    @cached_property
    def _sizes(self) -> Floats:
        return np.asarray(self._left.sum(axis=1))

    @cached_property
    def _found(self) -> Floats:
        return _before(self.outcomes)

    @cached_property
    def _forecasts(self) -> Floats:
        """For each level, by a straight line through the outcomes so far, which starts at the models' own."""
        x, y = self.prior[self.draws.levels], self.outcomes
        anchors = np.array([0.1, 0.9])
        imagined = LIKE_THE_MODELS / len(anchors)
        n, sx, sxx, sy, sxy = (
            _before(seen) + imagined * (anchors**power).sum()
            for seen, power in [(np.ones_like(x), 0), (x, 1), (x * x, 2), (y, 1), (x * y, 2)]
        )
        slope = np.maximum((sxy - sx * sy / n) / (sxx - sx * sx / n), 0)
        line = (sy / n)[:, None] + slope[:, None] * (self.prior - (sx / n)[:, None])
        return np.asarray(np.clip(line, (0.5 / n)[:, None], 1 - (0.5 / n)[:, None]))

    @cached_property
    def _expected(self) -> Floats:
        """Among the labels that are left."""
        return np.asarray((self._left * self._forecasts).sum(axis=1))

    @cached_property
    def _rates(self) -> Floats:
        return self._expected / self._sizes

    @cached_property
    def _stands_for(self) -> Floats:
        """One over the chance of drawing a given label of each level."""
        return np.asarray(np.outer(self._left @ WEIGHTS, 1 / WEIGHTS))

    @cached_property
    def _estimates(self) -> Floats:
        at = np.arange(len(self.outcomes)), self.draws.levels
        return self._found + self._expected + (self.outcomes - self._forecasts[at]) * self._stands_for[at]

    @cached_property
    def _largest(self) -> Floats:
        """That each draw's estimate could be."""
        surprise = (1 - self._forecasts) * self._stands_for * (self._left > 0)
        return np.asarray(self._found + self._expected + surprise.max(axis=1))

    @cached_property
    def _variances(self) -> Floats:
        return np.asarray(
            (self._left * self._stands_for * self._forecasts * (1 - self._forecasts)).sum(axis=1)
        )


def _before(values: Floats) -> Floats:
    return np.asarray(values.cumsum(axis=0) - values)
