"""How the given labels err, as far as their disagreement with the teachers shows it.

This takes labels and teachers to err independently. Where both stumble on the same examples it finds too few
errors, so it is only the starting point that votes then correct.
"""

from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from urc2_tasks.methods.arrays import MANY_CLASSES, Floats, Ints, by_class, normalised, rows_of
from urc2_tasks.methods.belief.ordinal import towards_neighbours

CONCENTRATIONS = (1.0, 4.0, 16.0, 64.0, 256.0, 1e9)
"""How many errors of a class it takes to outweigh the overall pattern. The likeliest is used."""
SAMPLE, SAMPLE_PER_CLASS = 10_000, 200
"""In a round more than twice as large, it is chosen on a sample of this size."""
SWEEPS = 12
SETTLED = 0.002
"""The share by which the count of errors still moves in a sweep."""


@dataclass(frozen=True)
class Noise:
    sharpness: float
    """The power that turns the pool's probabilities into those of the true class."""
    confusion: Floats
    """The chance of each given label (columns) for each true class (rows)."""
    likelihood: Floats
    """For each example and true class, the chance of its label, judged from the other examples."""


def class_mix(given: Ints, classes: int) -> Floats:
    return (np.bincount(given, minlength=classes) + 1) / (len(given) + classes)


def has_settled(errors: float, before: float, classes: int) -> bool:
    """Only with many classes does a sweep cost enough to stop early."""
    return classes > MANY_CLASSES and abs(errors - before) < SETTLED * (errors + 1)


def fit_noise(logits: Floats, given: Ints, *, calibrated: bool, nearness: Floats | None = None) -> Noise:
    """`calibrated` says that the logits were fitted to trusted labels, not to the given ones."""
    mix = class_mix(given, logits.shape[1])
    rate, sharpness = _overall(by_class(logits), given, mix, calibrated)
    whole = _Labels(normalised(sharpness * logits)[0], given, mix, nearness)
    sample, size = whole, max(SAMPLE, SAMPLE_PER_CLASS * len(mix))
    if len(given) > 2 * size:
        rows = np.random.default_rng(0).choice(len(given), size, replace=False)
        sample = _Labels(whole.prior[rows], given[rows], mix, nearness)

    def likeliest(start: float, refit: bool) -> _Fit:
        best = max(
            (sample.fit(start, weight, refit) for weight in CONCENTRATIONS), key=attrgetter("evidence")
        )
        return best if sample is whole else whole.fit(start, best.concentration, refit)

    fixed, free = likeliest(rate, refit=False), likeliest(0.5, refit=True)
    # Errors that go to a similar class look nothing like blind draws, so the overall rate can miss most of
    # them. But a refitted rate loses errors that the teachers share, so it must pass Schwarz's criterion.
    chosen = free if free.evidence - fixed.evidence > np.log(len(given) + 1) / 2 else fixed
    return Noise(sharpness, chosen.confusion, whole.in_order(chosen))


def _overall(logits: Floats, given: Ints, mix: Floats, calibrated: bool) -> tuple[float, float]:
    """The rate at which a label is a blind draw from the class mix, which spares rare classes."""
    of_label, by_chance = logits[np.arange(len(given)), given], mix[given]

    @lru_cache(maxsize=1)
    def sharpened(power: float) -> tuple[Floats, Floats]:
        prior, totals = normalised(power * logits)
        return np.exp(power * of_label - totals), of_label - (prior * logits).sum(axis=1)

    def loss(values: Floats) -> tuple[float, Floats]:
        rate, (chance, slope) = expit(values[0]), sharpened(values[1])
        seen, blind = (1 - rate) * chance, rate * by_chance
        informed = seen / (seen + blind)
        # One imagined label of each kind keeps the rate off 0 and 1.
        value = np.log(seen + blind).sum() + np.log(rate * (1 - rate)) - (values[1] - 1) ** 2 / 2
        gradient = [(1 - informed - rate).sum() + 1 - 2 * rate, informed @ slope - (values[1] - 1)]
        return -value, -np.array(gradient)

    bounds = [(-15.0, 15.0), (1.0, 1.0 if calibrated else 10.0)]
    best = minimize(loss, np.array([-2.0, 1.0]), jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(expit(best[0])), float(best[1])


class _Fit(NamedTuple):
    concentration: float
    evidence: float
    confusion: Floats
    likelihoods: list[Floats]
    """For the examples of each given label, (true classes, examples)."""


class _Labels:
    """Examples grouped by their given label."""

    def __init__(self, prior: Floats, given: Ints, mix: Floats, nearness: Floats | None) -> None:
        self.prior, self._mix, self._nearness = prior, mix, nearness
        self._groups = [np.flatnonzero(given == label) for label in range(len(mix))]
        self._priors = [rows_of(prior, rows).T for rows in self._groups]

    def fit(self, rate: float, weight: float, refit: bool) -> _Fit:
        """Where each class's errors go. An example's own share is left out, so it cannot vouch for itself."""
        mix, classes = self._mix, len(self._mix)
        expected = towards_neighbours(
            weight * (1 - np.eye(classes)) * mix / (1 - mix)[:, None], self._nearness
        )
        counts, owns = np.zeros((classes, classes)), [np.zeros_like(prior) for prior in self._priors]
        for _ in range(SWEEPS if classes > 2 else 1):
            wrong, seen, totals = rate * (1 - mix), counts + expected, counts.sum(axis=1) + weight
            likelihoods, chances, before = [], [], counts.sum()
            for label, (prior, own) in enumerate(zip(self._priors, owns, strict=True)):
                likelihood = seen[:, label, None] - own
                likelihood /= np.subtract(totals[:, None], own, out=own)
                likelihood *= wrong[:, None]
                likelihood[label] = 1 - wrong[label]
                chances.append(np.multiply(prior, likelihood, out=own).sum(axis=0))
                own /= chances[-1]
                own[label] = 0
                counts[:, label] = own.sum(axis=1)
                likelihoods.append(likelihood)
            rate = min((counts.sum() + 1) / (len(self.prior) * (1 - mix @ mix) + 2), 1.0) if refit else rate
            if has_settled(counts.sum(), before, classes):
                break
        shares = (counts + expected) / (counts.sum(axis=1, keepdims=True) + weight)
        evidence = float(np.log(np.concatenate(chances)).sum())
        return _Fit(weight, evidence, np.diag(1 - wrong) + wrong[:, None] * shares, likelihoods)

    def in_order(self, fit: _Fit) -> Floats:
        return rows_of(np.hstack(fit.likelihoods).T, np.argsort(np.concatenate(self._groups), kind="stable"))
