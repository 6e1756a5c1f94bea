"""Drawing labels one by one without replacement, the doubtful ones a little more often."""

import numpy as np
from scipy.stats import rankdata

from urc2_tasks.methods.arrays import Floats, Ints

DOUBTS = np.linspace(0, 1, 21) ** 2
"""Doubt is rounded to these levels, so that any number of labels is summed up by a count for each."""
LEAST, MOST = 0.03, 0.95
"""The chances of an overturn that the sampling allows for, however sure the models are."""
UNSEEN, AT_THE_TOP, STEEPNESS = 0.01, 0.2, 8
"""Errors that the models miss lie mostly among the labels that rank highest in doubt, however small."""

_chances = LEAST + (MOST - LEAST) * DOUBTS
WEIGHTS: Floats = np.sqrt(_chances * (1 - _chances) / (1 + _chances))
"""Neyman's allocation: by the outcome's spread, over the root of its cost in votes."""


def levels_of(doubt: Floats) -> Ints:
    """For all the labels that a sample is drawn from."""
    unseen = UNSEEN + AT_THE_TOP * ((rankdata(doubt) - 0.5) / max(len(doubt), 1)) ** STEEPNESS
    chances = unseen + (1 - unseen) * np.clip(doubt, 0, 1)
    return np.asarray(np.rint(np.sqrt(chances) * (len(DOUBTS) - 1)), dtype=np.int64)


def counts_of(levels: Ints) -> Ints:
    return np.bincount(levels, minlength=len(DOUBTS))


def draw_order(levels: Ints, random: np.random.Generator) -> Ints:
    """Each next label is drawn from those that are left, in proportion to its level's weight."""
    return np.argsort(random.exponential(size=len(levels)) / WEIGHTS[levels])


def draw_chances(levels: Ints) -> Floats:
    """For all the labels in the order drawn, the chance that each had at its draw."""
    return np.asarray(WEIGHTS[levels] / WEIGHTS[levels][::-1].cumsum()[::-1])
