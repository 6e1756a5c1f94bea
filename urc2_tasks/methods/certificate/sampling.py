"""Drawing labels one by one without replacement, the doubtful ones a little more often."""

import numpy as np

from urc2_tasks.methods.arrays import Floats, Ints

DOUBTS = np.linspace(0, 1, 21) ** 2
"""Doubt is rounded to these levels, so that any number of labels is summed up by a count for each."""
UNSEEN = 0.05
"""The chance of an overturn that is allowed for where the models have no doubt."""

_chances = UNSEEN + (1 - 2 * UNSEEN) * DOUBTS
WEIGHTS: Floats = np.sqrt(_chances * (1 - _chances) / (1 + _chances))
"""Neyman's allocation: by the outcome's spread, over the root of its cost in votes."""


def levels_of(doubt: Floats) -> Ints:
    return np.rint(np.sqrt(np.clip(doubt, 0, 1)) * (len(DOUBTS) - 1)).astype(np.int64)


def counts_of(levels: Ints) -> Ints:
    return np.bincount(levels, minlength=len(DOUBTS))


def draw_order(levels: Ints, random: np.random.Generator) -> Ints:
    """Each next label is drawn from those that are left, in proportion to its level's weight."""
    return np.argsort(random.exponential(size=len(levels)) / WEIGHTS[levels])


def draw_chances(levels: Ints) -> Floats:
    """For all the labels in the order drawn, the chance that each had at its draw."""
    return np.asarray(WEIGHTS[levels] / WEIGHTS[levels][::-1].cumsum()[::-1])
