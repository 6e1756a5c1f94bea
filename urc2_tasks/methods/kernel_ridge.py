"""Kernel ridge regression on text features, with exact leave-one-out predictions for its training rows.

It is the mean of a Gaussian process, whose covariance also says what one more training row would teach.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.methods.logistic import Axes

SHARPNESS, NOISE = 1.5, 0.25
"""Of the Gaussian kernel on unit vectors, and the targets' variance beside the kernel's 1."""
LANDMARKS = 2000
"""With more training rows, the function is built on this many of them (Nyström's method)."""
TRIAL_ROWS = 800
NEAR, MOST_COPIES = 0.9, 100
LESSER_SHARES = (0.5, 0.0)
BLOCK = 4096
MOST_CELLS, FEWEST_WIDTH = 20_000_000, 256


@dataclass(frozen=True)
class Features:
    """Several views of each text side by side, such as two encoders'. Each is centred and of unit length."""

    values: np.ndarray
    widths: tuple[int, ...]

    @classmethod
    def of(cls, views: Iterable[np.ndarray], count: int) -> Self:
        """Of a large round, each of the `count` views keeps only its main directions."""
        kept = [_unit(_narrowed(view, max(FEWEST_WIDTH, MOST_CELLS // len(view)) // count)) for view in views]
        return cls(np.hstack(kept), tuple(view.shape[1] for view in kept))

    def scaled(self, rows: Ints | slice, shares: Floats) -> np.ndarray:
        return np.asarray(self.values[rows] * np.repeat(np.sqrt(shares), self.widths).astype(np.float32))


def _centred(vectors: np.ndarray) -> np.ndarray:
    """A row of zeros stands for a text that is not known, and stays so."""
    known = vectors.any(axis=1, keepdims=True)
    return np.asarray((vectors - vectors.sum(axis=0) / max(int(known.sum()), 1)) * known, np.float32)


def _narrowed(vectors: np.ndarray, width: int) -> np.ndarray:
    centred = _centred(vectors)
    if width >= centred.shape[1]:
        return centred
    return np.asarray(centred @ Axes.of(_spaced(centred, 10 * LANDMARKS)).directions[:, -width:])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6), np.float16)


class KernelRidge:
    def __init__(self, features: Features, rows: Ints, targets: Floats, apart: int = 0) -> None:
        """The views get the shares that predict these targets best.

        The last `apart` of the features and of `rows` are a set of their own, such as dev.
        """
        self._features, self._rows = features, rows
        self.shares = _best_shares(features, rows, targets)
        self._landmarks = features.scaled(_spaced(rows, LANDMARKS), self.shares)
        self._among = among = _kernel(self._landmarks @ self._landmarks.T).astype(float)
        identity, self._is_exact = np.eye(len(among)), len(rows) == len(among)
        if self._is_exact:
            self._solve = _inverse(among + NOISE * identity)
        else:
            self._between = self._to_landmarks(rows).astype(float)
            gram = self._between.T @ self._between + NOISE * (among + 1e-4 * identity)
            self._solve = _inverse(gram) @ self._between.T
        self._copies = [len(rows) - apart + group for group in self._near_copies(apart)]

    def predict(self, targets: Floats) -> Floats:
        """For every row of the features. A training row's prediction leaves out it and its near copies."""
        weights = self._solve @ targets
        size, single = len(self._features.values), weights.astype(np.float32)
        blocks = (self._to_landmarks(slice(start, start + BLOCK)) for start in range(0, size, BLOCK))
        predicted = np.concatenate([block @ single for block in blocks], dtype=float)
        if self._is_exact:
            residuals, own = weights, np.diag(self._solve)
        else:
            residuals = targets - self._between @ weights
            own = 1 - np.einsum("ij,ji->i", self._between, self._solve)
        errors = residuals / own[:, None]
        for group in self._copies:
            errors[group[0]] = np.linalg.solve(self._together(group), residuals[group])[0]
        predicted[self._rows] = targets - errors
        return predicted

    def _together(self, group: Ints) -> Floats:
        """What turns these training rows' errors, were they all left out, into their residuals."""
        if self._is_exact:
            return self._solve[np.ix_(group, group)]
        return np.asarray(np.eye(len(group)) - self._between[group] @ self._solve[:, group])

    def _near_copies(self, apart: int) -> Iterator[Ints]:
        """Each row of that set, followed by those that are nearer to it than the other rows come to the set.

        Texts from one template would otherwise vouch for each other, and the model would look flawless.
        """
        size = len(self._features.values) - apart
        if not apart or not size:
            return
        own = self._features.scaled(slice(size, None), self.shares)
        others = self._features.scaled(_spaced(np.arange(size), TRIAL_ROWS), self.shares)
        usual = min(np.quantile((others @ own.T).max(axis=1), NEAR), 0.97)
        for start in range(0, apart, TRIAL_ROWS):
            for row, cosines in enumerate(own[start : start + TRIAL_ROWS] @ own.T, start):
                cosines[row] = np.inf
                if len(near := np.flatnonzero(cosines > usual)) > 1:
                    yield near[np.argsort(-cosines[near], kind="stable")[:MOST_COPIES]]

    def covariance(self, rows: Ints) -> np.ndarray:
        """Of what is still unknown about these rows."""
        own, between = self._features.scaled(rows, self.shares), self._to_landmarks(rows)
        solve = self._solve if self._is_exact else _inverse(self._among + NOISE * np.eye(len(self._among)))
        return np.asarray(_kernel(own @ own.T) - between @ solve.astype(np.float32) @ between.T)

    def _to_landmarks(self, rows: Ints | slice) -> np.ndarray:
        return _kernel(self._features.scaled(rows, self.shares) @ self._landmarks.T)


def _kernel(cosines: np.ndarray) -> np.ndarray:
    cosines -= 1
    cosines *= SHARPNESS
    return np.asarray(np.exp(cosines, out=cosines))


def _inverse(matrix: Floats) -> Floats:
    return np.asarray(linalg.inv(matrix, assume_a="pos", check_finite=False))


def _spaced(values: np.ndarray, most: int) -> np.ndarray:
    return values.take(np.linspace(0, len(values) - 1, min(len(values), most)).astype(int), axis=0)


def _best_shares(features: Features, rows: Ints, targets: Floats) -> Floats:
    """From equal shares, each view in turn is halved or left out if that lowers the leave-one-out error."""
    rows, targets = _spaced(rows, TRIAL_ROWS), _spaced(targets, TRIAL_ROWS)
    views = np.split(features.values[rows].astype(np.float32), np.cumsum(features.widths)[:-1], axis=1)
    cosines = np.array([view @ view.T for view in views])

    def error(shares: Floats) -> float:
        kernel = _kernel(np.tensordot(shares / shares.sum(), cosines, 1))
        solve = _inverse(kernel + NOISE * np.eye(len(rows)))
        return float(np.square(solve @ (targets - targets.mean(axis=0)) / np.diag(solve)[:, None]).sum())

    best = np.ones(len(views))
    least = error(best) if len(views) > 1 else 0.0
    for view in range(len(views)):
        for share in LESSER_SHARES:
            tried = np.where(np.arange(len(best)) == view, share, best)
            if np.count_nonzero(best) < 2 or (found := error(tried)) >= least:
                break
            best, least = tried, found
    return np.asarray(best / best.sum())
