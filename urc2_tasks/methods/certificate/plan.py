"""How a budget of votes is spread over a sample's stages, and between fixing labels and certifying them."""

from typing import NamedTuple, Self

import numpy as np

from urc2_tasks.methods.arrays import Floats

TO_WIN, FOR_LUCK = 2.4, 0.84
"""In standard errors: what a bound lies above its estimate, and what leaves four chances in five."""
LEAST_STAGE = 20


class Plan(NamedTuple):
    votes: tuple[int, ...]
    """How many the sample may have taken by the end of each stage."""
    capital: tuple[float, ...]
    """The share of the stakes that aims at the narrowest interval there."""

    @classmethod
    def for_width(cls, budget: int) -> Self:
        """The first stage shows what a draw costs, so that the second can use the budget up."""
        return cls((budget * 2 // 5, budget), (0.1, 0.9)) if budget >= LEAST_STAGE else cls((budget,), (1.0,))

    @classmethod
    def for_target(cls, budget: int, needed: float) -> Self:
        """Stages that double, around the votes that are thought to be needed."""
        ends = [end for times in (0.5, 1, 2) if LEAST_STAGE <= (end := round(times * needed)) < 0.7 * budget]
        if not ends:
            return cls.for_width(budget)
        weights = np.minimum([*ends, budget], 1.5 * needed) ** 2
        return cls((*ends, budget), tuple((weights / weights.sum()).tolist()))


def votes_to_certify(rate: Floats | float, target: float, size: int) -> Floats:
    """About how many it takes to show that this rate is under the target. Infinite where it is not."""
    spread = TO_WIN * np.sqrt(target * (1 - target)) + FOR_LUCK * np.sqrt(rate * (1 - np.minimum(rate, 1)))
    draws = np.square(spread / np.maximum(target - rate, 1e-9))
    return np.where(rate < target, (1.1 + rate) * draws / (1 + draws / size), np.inf)


class Split(NamedTuple):
    fixing: int
    certifying: float

    @property
    def votes(self) -> float:
        return self.fixing + self.certifying


def cheapest_split(wrong: float, savings: Floats, unseen: float, target: float, size: int) -> Split:
    """Of `size` labels the models expect so many to be `wrong`, and a vote on each to save so many.

    A further share is wrong `unseen`, which votes find only by chance.
    """
    saved = np.append(0, -np.sort(-savings)).cumsum()
    fixing = np.arange(len(saved))
    rates = np.maximum(wrong - saved, 0) / size + unseen * np.maximum(1 - fixing / size, 0)
    certifying = votes_to_certify(rates, target, size)
    best = int(np.argmin(fixing + certifying))
    return Split(best, float(certifying[best]))
