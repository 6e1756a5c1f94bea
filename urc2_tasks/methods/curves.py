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
    _, groups, sizes = np.unique(-confidence, return_inverse=True, return_counts=True)
    each = np.repeat(np.bincount(groups, ~correct) / sizes, sizes)
    return np.asarray(each.cumsum() / np.arange(1, len(each) + 1))


def excess_aurc(confidence: Floats, correct: Mask) -> float:
    """The mean risk over all coverages, less that of a ranking which puts every error last."""
    return float(_excess(confidence, correct, np.ones((1, len(correct)), dtype=np.int64))[0])


def resampled_excess_aurc(confidence: Floats, correct: Mask, seed: int, draws: int = DRAWS) -> Floats:
    return np.concatenate(
        [_excess(confidence, correct, counts) for counts in resamples(len(correct), seed, draws)]
    )


def _excess(confidence: Floats, correct: Mask, counts: Ints) -> Floats:
    """For each row of `counts`. Over a run of ties, the sum of the risks is one of harmonic numbers."""
    size, order = len(correct), np.argsort(-confidence)
    starts = np.unique(-confidence[order], return_index=True)[1]
    sizes, errors = (np.add.reduceat(one[:, order], starts, axis=1) for one in (counts, counts * ~correct))
    harmonic = np.append(0, np.cumsum(1 / np.arange(1, size + 1)))
    covered, wrong = sizes.cumsum(axis=1), errors.cumsum(axis=1)
    surplus = wrong - covered * errors / np.maximum(sizes, 1)
    ranked = (surplus * (harmonic[covered] - harmonic[covered - sizes])).sum(axis=1)
    right = size - wrong[:, -1]
    return np.asarray((ranked + right * (harmonic[size] - harmonic[right])) / size)
