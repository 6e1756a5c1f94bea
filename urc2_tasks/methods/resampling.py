"""Bootstrap intervals for the measures of probability quality (URC² table 12)."""

from collections.abc import Iterator, Sequence

import numpy as np

from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.methods.calibration import BINS, FLOOR, bins_of, confidences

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
