"""Logistic regression with an L2 penalty, on weighted soft labels: multinomial, or for each class alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.fft import dct
from scipy.optimize import minimize
from scipy.special import expit, logit

PRIOR_WEIGHT = 0.1
"""A light row for each class at the centre of the data lets a class, or a whole fold, have no examples."""
TOLERANCE = 1e-6
"""The relative fall in the loss at which a fit ends, a little above float32's rounding."""
MAX_ITERATIONS = 500
SHARPNESS = 4.0
"""Of the pooling over windows. One window in eight counts with its logit, less about a half."""
SLOPE_SPREAD = 3.0
"""How far a class's slope in Platt scaling is expected to lie from that of all classes."""


@dataclass(frozen=True)
class Axes:
    """The principal axes of the features, which depend on no label.

    Embeddings vary far more along some than along others, and L-BFGS crawls unless they are evened out.
    """

    directions: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> Self:
        centred = features - features.mean(axis=0)
        variances, directions = np.linalg.eigh(centred.T @ centred / len(features))
        return cls(directions, np.maximum(variances, 0))


@dataclass(frozen=True)
class Bags:
    """Multiple-instance learning: an example is a run of windows, and each class is judged by its best ones.

    The pooling is a log-mean-exp: near the mean of small logits, and near the maximum of large ones.
    """

    sizes: np.ndarray

    def pool(self, logits: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """From a column per window to one per example, and the function that takes a gradient back."""
        starts = np.cumsum(self.sizes) - self.sizes
        peaks = np.maximum.reduceat(logits, starts, axis=1)
        odds = np.exp(SHARPNESS * (logits - self._spread(peaks)))
        totals = np.add.reduceat(odds, starts, axis=1)
        pooled = peaks + np.log(totals / self.sizes, dtype=logits.dtype) / SHARPNESS
        return pooled, lambda gradient: odds * self._spread(gradient / totals)

    def _spread(self, columns: np.ndarray) -> np.ndarray:
        return np.repeat(columns, self.sizes, axis=1)


def fit_head(
    features: np.ndarray,
    mass: np.ndarray,
    c: float,
    axes: Axes,
    totals: np.ndarray | None = None,
    *,
    ties: np.ndarray | None = None,
    bags: Bags | None = None,
) -> np.ndarray:
    """A row of coefficients per class, with the intercept last. `mass` shares out each row's weight.

    With `totals`, the rows' weights, each class is a regression of its own, on its `mass` against the rest.
    With `ties`, a symmetric matrix, the coefficients are that times those that are penalised.
    With `bags`, a row has several rows of `features`.
    """
    classes, centre = mass.shape[1], features.sum(axis=0) / max(1, len(features))
    centred, targets = features - centre, np.ascontiguousarray(mass.T, np.float32)
    weights = targets.sum(axis=0)
    curvature = float(weights.sum()) / classes + PRIOR_WEIGHT
    entropy, outcomes = _cross_entropy, classes
    if totals is not None:
        weights, entropy, outcomes = totals.astype(np.float32), _binary_cross_entropy, 2
        curvature = min(curvature, float(weights.sum()) / 4 + PRIOR_WEIGHT)
    basis = (axes.directions / np.sqrt(curvature * axes.variances + 1 / c)).astype(np.float32)

    def unpack(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scaled = values.reshape(classes, -1).astype(np.float32)
        return scaled[:, :-1] @ basis.T, scaled[:, -1:] / curvature**0.5

    def tied(rows: np.ndarray) -> np.ndarray:
        return rows if ties is None else ties.astype(rows.dtype) @ rows

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients, intercepts = unpack(values)
        logits = tied(coefficients) @ centred.T
        logits, back = bags.pool(logits) if bags else (logits, lambda gradient: gradient)
        fit, residuals = entropy(logits + intercepts, targets, weights)
        prior, pull = entropy(intercepts, np.full_like(intercepts, PRIOR_WEIGHT), PRIOR_WEIGHT * outcomes)
        gradient = [
            (tied(back(residuals) @ centred) + coefficients / c) @ basis,
            (residuals.sum(axis=1, keepdims=True) + pull) / curvature**0.5,
        ]
        penalty = np.square(coefficients).sum(dtype=np.float64) / (2 * c)
        return fit + prior + penalty, np.hstack(gradient, dtype=np.float64).ravel()

    start = np.zeros(classes * (len(centre) + 1))
    best = minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"ftol": TOLERANCE, "maxiter": MAX_ITERATIONS}
    )
    coefficients, intercepts = (part.astype(np.float64) for part in unpack(best.x))
    return np.column_stack([tied(coefficients), intercepts[:, 0] - tied(coefficients) @ centre])


def trends(classes: int) -> np.ndarray:
    """Orthonormal rows over ordered classes: a constant, a slope, and then ever shorter waves."""
    return np.asarray(dct(np.eye(classes), norm="ortho", axis=0))


def ordinal_ties(classes: int) -> np.ndarray:
    """The shorter a wave, the more it is penalised, so a label also teaches about the classes near it."""
    waves = trends(classes)
    return np.asarray(waves.T / np.maximum(np.arange(classes), 1) @ waves)


def fit_platt(
    outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, usual: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's slope and intercept that turn outputs into log odds (Platt, 1999).

    A rare class stays near the slope that all share, and that near the `usual` one. None is negative.
    """
    classes, mass = targets.shape[1], targets.T * weights

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, intercepts, shared = values[:classes], values[classes:-1], values[-1]
        logits = slopes[:, None] * outputs.T + intercepts[:, None]
        fit, residuals = _binary_cross_entropy(logits, mass, weights)
        prior, pull = _binary_cross_entropy(intercepts, np.full(classes, PRIOR_WEIGHT), 2 * PRIOR_WEIGHT)
        gaps = np.append(slopes - shared, shared - usual) / SLOPE_SPREAD
        gradient = [
            (residuals * outputs.T).sum(axis=1) + gaps[:-1] / SLOPE_SPREAD,
            residuals.sum(axis=1) + pull,
            [(gaps[-1] - gaps[:-1].sum()) / SLOPE_SPREAD],
        ]
        return fit + prior + gaps @ gaps / 2, np.concatenate(gradient)

    rates = (mass.sum(axis=1) + PRIOR_WEIGHT) / (weights.sum() + 2 * PRIOR_WEIGHT)
    start = np.concatenate([np.full(classes, usual), logit(rates), [usual]])
    bounds = [(0, np.inf)] * classes + [(-np.inf, np.inf)] * (classes + 1)
    best = minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": MAX_ITERATIONS}
    ).x
    return best[:classes], best[classes:-1]


def _binary_cross_entropy(
    logits: np.ndarray, targets: np.ndarray, weights: np.ndarray | float
) -> tuple[float, np.ndarray]:
    losses = weights * np.logaddexp(0, logits) - targets * logits
    return float(losses.sum(dtype=np.float64)), expit(logits) * weights - targets


def _cross_entropy(
    logits: np.ndarray, targets: np.ndarray, weights: np.ndarray | float
) -> tuple[float, np.ndarray]:
    """The loss and its gradient, for logits with a column per example."""
    logits = logits - logits.max(axis=0)
    odds = np.exp(logits)
    totals = odds.sum(axis=0)
    losses = weights * np.log(totals) - np.einsum("ij,ij->j", targets, logits)
    return float(losses.sum(dtype=np.float64)), odds * (weights / totals) - targets
