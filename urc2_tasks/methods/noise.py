"""How the given labels err, as far as their disagreement with the teachers shows it.

This takes labels and teachers to err independently. Where both stumble on the same examples it finds too few
errors, so it is only the starting point that votes then correct.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from urc2_tasks.methods.arrays import Floats, Ints

CONCENTRATIONS = (1.0, 4.0, 16.0, 64.0, 256.0, 1e9)
"""How many errors of a class it takes to outweigh the overall pattern. The likeliest is used."""
SWEEPS = 12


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


def fit_noise(logits: Floats, given: Ints, *, calibrated: bool) -> Noise:
    """`calibrated` says that the logits were fitted to trusted labels, not to the given ones."""
    mix = class_mix(given, logits.shape[1])
    rate, sharpness = _overall(logits, given, mix, calibrated)
    prior = softmax(sharpness * logits, axis=1)

    def evidence(fit: tuple[Floats, Floats]) -> float:
        return float(np.log((prior * fit[1]).sum(axis=1)).sum())

    fixed, free = (
        max((_by_class(prior, given, mix, start, weight, refit) for weight in CONCENTRATIONS), key=evidence)
        for start, refit in [(rate, False), (0.5, True)]
    )
    # Errors that go to a similar class look nothing like blind draws, so the overall rate can miss most of
    # them. But a refitted rate loses errors that the teachers share, so it must pass Schwarz's criterion.
    confusion, likelihood = free if evidence(free) - evidence(fixed) > np.log(len(given) + 1) / 2 else fixed
    return Noise(sharpness, confusion, likelihood)


def _overall(logits: Floats, given: Ints, mix: Floats, calibrated: bool) -> tuple[float, float]:
    """The rate at which a label is a blind draw from the class mix, which spares rare classes."""
    rows = np.arange(len(given))

    def loss(values: Floats) -> tuple[float, Floats]:
        rate, prior = expit(values[0]), softmax(values[1] * logits, axis=1)
        seen, blind = (1 - rate) * prior[rows, given], rate * mix[given]
        informed = seen / (seen + blind)
        slope = logits[rows, given] - (prior * logits).sum(axis=1)
        # One imagined label of each kind keeps the rate off 0 and 1.
        value = np.log(seen + blind).sum() + np.log(rate * (1 - rate)) - (values[1] - 1) ** 2 / 2
        gradient = [(1 - informed - rate).sum() + 1 - 2 * rate, informed @ slope - (values[1] - 1)]
        return -value, -np.array(gradient)

    bounds = [(-15.0, 15.0), (1.0, 1.0 if calibrated else 10.0)]
    best = minimize(loss, np.array([-2.0, 1.0]), jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(expit(best[0])), float(best[1])


def _by_class(
    prior: Floats, given: Ints, mix: Floats, rate: float, weight: float, refit: bool
) -> tuple[Floats, Floats]:
    """Where each class's errors go. An example's own share is left out, so it cannot vouch for itself."""
    classes, rows = len(mix), np.arange(len(given))
    pattern = (1 - np.eye(classes)) * mix / (1 - mix)[:, None]
    counts, own = np.zeros((classes, classes)), np.zeros_like(prior)
    for _ in range(SWEEPS if classes > 2 else 1):
        wrong = rate * (1 - mix)
        totals = counts.sum(axis=1) + weight
        likelihood = wrong * ((counts + weight * pattern).T[given] - own) / (totals - own)
        likelihood[rows, given] = 1 - wrong[given]
        own = prior * likelihood
        own /= own.sum(axis=1, keepdims=True)
        own[rows, given] = 0
        counts = np.stack([np.bincount(given, column, classes) for column in own.T])
        rate = min((own.sum() + 1) / (len(given) * (1 - mix @ mix) + 2), 1.0) if refit else rate
    shares = (counts + weight * pattern) / (counts.sum(axis=1, keepdims=True) + weight)
    return np.diag(1 - wrong) + wrong[:, None] * shares, likelihood
