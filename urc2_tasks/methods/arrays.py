"""The arrays that the maths passes around, and the layout in which it is quickest on them."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def by_class(values: Floats) -> Floats:
    """The same values with each class's side by side in memory, where NumPy reduces short rows far faster."""
    return np.ascontiguousarray(values.swapaxes(-1, -2)).swapaxes(-1, -2)


def rows_of(values: Floats, rows: Ints) -> Floats:
    """`values[rows]`, held by class."""
    return values.T.take(rows, axis=1).T


def sums_by(groups: Ints, values: Floats, count: int) -> Floats:
    """The sum of each group's rows, held by class."""
    return np.stack([np.bincount(groups, column, count) for column in values.T], dtype=float).T


def normalised(logits: Floats) -> tuple[Floats, Floats]:
    """Softmax and log-sum-exp by row, held by class."""
    columns = np.ascontiguousarray(logits.T)
    highest = columns.max(axis=0)
    odds = np.exp(columns - highest)
    totals = odds.sum(axis=0)
    odds /= totals
    return odds.T, highest + np.log(totals)
