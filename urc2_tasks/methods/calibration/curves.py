"""Reliability diagrams and selective prediction, with bootstrap intervals (URC² §5)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.calibration.temperature import BINS, FLOOR, bins_of, confidences

DRAWS = 1000
CELLS = 2_000_000
"""Draws times examples that are held at once."""
METRICS = ("accuracy", "nll", "brier", "ent_ece", "maxp_ece")


def resamples(size: int, seed: int, draws: int = DRAWS) -> Iterator[Ints]:
    """How often each example (columns) is in each draw (rows), some draws at a time."""
    random, step = np.random.default_rng(seed), max(1, CELLS // size)
    for start in range(0, draws, step):
        picks = random.integers(size, size=(min(step, draws - start), size))
        picks += size * np.arange(len(picks))[:, None]
        yield np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)


def resampled_quality(forms: Sequence[Floats], labels: Ints, seed: int, draws: int = DRAWS) -> Floats:
    """(forms, METRICS, draws). All forms share the draws, so that their differences are paired."""
    terms = np.hstack([_terms(form, labels) for form in forms])
    sums = np.vstack([counts @ terms for counts in resamples(len(labels), seed, draws)])
    means = sums.reshape(draws, len(forms), -1) / len(labels)
    gaps = np.abs(means[..., 3:]).reshape(draws, len(forms), 2, BINS).sum(axis=3)
    return np.concatenate([means[..., :3], gaps], axis=2).transpose(1, 2, 0)


def limits(draws: Floats) -> Floats:
    """The 95% percentile interval, over the last axis."""
    return np.moveaxis(np.percentile(draws, [2.5, 97.5], axis=-1), 0, -1)


def _terms(probabilities: Floats, labels: Ints) -> Floats:
    """What each example adds to accuracy, NLL, Brier, and the gap of each bin of the two ECEs."""
    correct = probabilities.argmax(axis=1) == labels
    given = probabilities[np.arange(len(labels)), labels]
    brier = np.square(probabilities).sum(axis=1) - 2 * given + 1
    gaps = [
        np.eye(BINS)[bins_of(sure)] * (correct - sure)[:, None]
        for sure in confidences(probabilities).values()
    ]
    return np.column_stack([correct, -np.log(np.maximum(given, FLOOR)), brier, *gaps])


def wilson(hits: Ints | int, trials: Ints | int) -> tuple[Floats, Floats]:
    """The 95% interval of each share. SciPy's takes one at a time, and a run may need 30,000."""
    z = norm.ppf(0.975)
    middle, reach = hits + z**2 / 2, z * np.sqrt(hits * (trials - hits) / trials + z**2 / 4)
    low, high = ((middle + side * reach) / (trials + z**2) for side in (-1, 1))
    return np.where(hits == 0, 0, low), np.where(hits == trials, 1, high)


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
        low, high = wilson(right, size)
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
