"""The weights of several tables of logits, fitted to what is known of some examples' classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from urc2_tasks.methods.arrays import Floats, Ints, normalised


class Term(NamedTuple):
    table: Floats
    mean: float
    spread: float
    """Of its weight's normal prior."""
    least: float = -np.inf


def fit_weights(terms: Sequence[Term], rows: Ints, offset: Floats | float, likelihood: Floats) -> Floats:
    """The most probable. `offset`, and the `likelihood` of what was seen under each class, are for `rows`."""
    mean, spread = np.array([(term.mean, term.spread) for term in terms]).T
    if not len(rows):
        return np.asarray(mean)
    tables, seen = np.array([term.table[rows].T for term in terms]), np.ascontiguousarray(likelihood.T)

    def loss(distance: Floats) -> tuple[float, Floats]:
        chances = normalised(np.tensordot(mean + distance * spread, tables, 1).T + offset)[0].T
        joint = chances * seen + 1e-12
        totals = joint.sum(axis=0)
        slopes = np.tensordot(tables, joint / totals - chances)
        return distance @ distance / 2 - np.log(totals).sum(), distance - slopes * spread

    bounds = [((term.least - term.mean) / term.spread, np.inf) for term in terms]
    best = minimize(loss, np.zeros(len(terms)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return np.asarray(mean + best * spread)


def weighted(terms: Sequence[Term], weights: Floats) -> Floats:
    return np.asarray(sum(weight * term.table for term, weight in zip(terms, weights, strict=True)))
