"""Reliability diagrams and selective prediction (URC² figures 2, 3 and 7)."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.calibration import bins_of
from urc2_tasks.methods.resampling import DRAWS, resamples


class Bin(NamedTuple):
    confidence: float
    accuracy: float
    low: float
    high: float
    examples: int


def reliability(confidence: Floats, correct: Mask) -> list[Bin]:
    """The bins that hold an example, with Wilson's 95% interval of their accuracy."""
    bins, found = bins_of(confidence), []
    for within in (bins == number for number in np.unique(bins)):
        right, size = int(correct[within].sum()), int(within.sum())
        low, high = binomtest(right, size).proportion_ci(method="wilson")
        found.append(Bin(float(confidence[within].mean()), right / size, float(low), float(high), size))
    return found


def risks(confidence: Floats, correct: Mask) -> Floats:
    """The error rate among the 1, 2, … most confident. Equally confident ones count as in a random order."""
    groups = _ties(confidence)
    return _risks(np.bincount(groups), np.bincount(groups, ~correct))


def excess_aurc(confidence: Floats, correct: Mask) -> float:
    """The mean risk over all coverages, less that of a ranking which puts every error last."""
    groups = _ties(confidence)
    return _excess(np.bincount(groups), np.bincount(groups, ~correct))


def resampled_excess_aurc(confidence: Floats, correct: Mask, seed: int, draws: int = DRAWS) -> Floats:
    groups = _ties(confidence)
    return np.array(
        [
            _excess(np.bincount(groups, counts).astype(int), np.bincount(groups, counts * ~correct))
            for some in resamples(len(correct), seed, draws)
            for counts in some
        ]
    )


def _ties(confidence: Floats) -> Ints:
    return np.asarray(np.unique(-confidence, return_inverse=True)[1])


def _risks(sizes: Ints, errors: Floats | Ints) -> Floats:
    each = np.repeat(errors / np.maximum(sizes, 1), sizes)
    return np.asarray(each.cumsum() / np.arange(1, len(each) + 1))


def _excess(sizes: Ints, errors: Floats | Ints) -> float:
    size, wrong = int(sizes.sum()), round(errors.sum())
    best = np.arange(1, wrong + 1) / np.arange(size - wrong + 1, size + 1)
    return float(_risks(sizes, errors).mean() - best.sum() / size)
