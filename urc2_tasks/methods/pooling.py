"""A learned pool of teachers: a weighted product of their probabilities, with a bias for each class."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from urc2_tasks.methods.arrays import Floats, Ints

LEAST = 1e-6
"""A probability file may round to 0, and one teacher must not veto a class."""
FOLDS = 5


@dataclass(frozen=True)
class Pool:
    weights: Floats
    """One for each teacher, and a last one for their mean, so that temperature scaling is a special case."""
    bias: Floats

    def apply(self, teachers: Floats) -> Floats:
        """`teachers` is (teachers, examples, classes)."""
        return np.asarray(softmax(np.tensordot(self.weights, _features(teachers), 1) + self.bias, axis=1))


def fit_pool(teachers: Floats, labels: Ints) -> Pool:
    """The most probable pool under unit normal priors around the plain mean, which no rows at all give."""
    features, classes = _features(teachers), teachers.shape[2]
    size, truth = len(features), np.eye(classes)[labels]
    centre = np.concatenate([np.eye(size)[-1], np.zeros(classes)])
    # Biases get the spread of a class's share in a sample of one example a class.
    precision = np.concatenate([np.ones(size), np.full(classes, classes)])

    def loss(values: Floats) -> tuple[float, Floats]:
        logs = log_softmax(np.tensordot(values[:size], features, 1) + values[size:], axis=1)
        residual, pull = np.exp(logs) - truth, precision * (values - centre)
        gradient = np.concatenate([np.tensordot(features, residual), residual.sum(axis=0)])
        return pull @ (values - centre) / 2 - (logs * truth).sum(), gradient + pull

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
    with_mean: Floats = np.concatenate([teachers, teachers.mean(axis=0, keepdims=True)])
    return np.log(np.maximum(with_mean, LEAST))
