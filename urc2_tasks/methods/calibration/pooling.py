"""A learned pool of teachers: a weighted product of their probabilities, with a bias for each class."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from urc2_tasks.methods.arrays import Floats, Ints, blocks, normalised

LEAST = 1e-6
"""A probability file may round to 0, and one teacher must not veto a class."""
FOLDS = 5
LEAST_SPREAD = 1 / 20**2
"""A prior lets a teacher be sharpened about as far as a temperature can."""


@dataclass(frozen=True)
class Pool:
    weights: Floats
    """One for each teacher, and a last one for their mean, so that temperature scaling is a special case."""
    bias: Floats

    def apply(self, teachers: Floats) -> Floats:
        """`teachers` is (teachers, examples, classes)."""
        features = (_features(teachers[:, some]) for some in blocks(teachers.shape[1]))
        logits = np.hstack([np.tensordot(self.weights, its, 1) for its in features])
        return normalised(logits.T + self.bias)[0]


def fit_pool(teachers: Floats, labels: Ints) -> Pool:
    """The most probable pool under normal priors around the plain mean, which no rows at all give."""
    features, classes = _features(teachers), teachers.shape[2]
    size, truth = len(features), np.eye(classes)[:, labels].copy()
    centre = np.concatenate([np.eye(size)[-1], np.zeros(classes)])
    # A weight's prior has unit variance, or more for a timid teacher, whose logits need a large weight.
    spread = features.var(axis=1).mean(axis=1) if len(labels) else np.ones(size)
    # Biases get the spread of a class's share in a sample of one example a class.
    precision = np.concatenate([spread.clip(LEAST_SPREAD, 1), np.full(classes, classes)])

    def loss(values: Floats) -> tuple[float, Floats]:
        logits = np.tensordot(values[:size], features, 1) + values[size:, None]
        pooled, totals = normalised(logits.T)
        residual, pull = pooled.T - truth, precision * (values - centre)
        gradient = np.concatenate([np.tensordot(features, residual), residual.sum(axis=1)])
        return pull @ (values - centre) / 2 + totals.sum() - np.vdot(logits, truth), gradient + pull

    bounds = [(0.0, np.inf)] * size + [(-np.inf, np.inf)] * classes
    best = minimize(loss, centre, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Pool(best[:size], best[size:])


def pooled_out_of_fold(teachers: Floats, labels: Ints, seed: int) -> Floats:
    """Each example's probabilities from a pool that was fitted without its fold."""
    folds = np.random.default_rng(seed).permutation(len(labels)) % FOLDS
    pooled = np.empty(teachers.shape[1:])
    for fold in range(FOLDS):
        out = folds == fold
        pooled[out] = fit_pool(teachers[:, ~out], labels[~out]).apply(teachers[:, out])
    return pooled


def _features(teachers: Floats) -> Floats:
    """(teachers and their mean, classes, examples)"""
    columns = np.ascontiguousarray(teachers.swapaxes(1, 2))
    with_mean: Floats = np.concatenate([columns, columns.mean(axis=0, keepdims=True)])
    return np.log(np.maximum(with_mean, LEAST, out=with_mean), out=with_mean)


def log_of(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, LEAST))


def as_binary(chances: Floats) -> Floats:
    """A multi-label table, (…, examples, classes), with each cell as a row of two classes."""
    cells = chances.reshape(*chances.shape[:-2], -1)
    return np.stack([1 - cells, cells], axis=-1)
