"""The arrays that the maths passes around, and the layout in which it is quickest on them."""

from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
FEW_CLASSES = 32
"""Up to so many, work that grows with their square is still the quickest."""
MANY_CLASSES = 96
"""Above so many, fits take short cuts that change their results a little."""
BLOCK = 100_000
"""Examples at a time, where the working arrays of all would take many times the result's memory."""


def blocks(size: int) -> list[slice]:
    return [slice(start, start + BLOCK) for start in range(0, max(size, 1), BLOCK)]


def by_class(values: Floats) -> Floats:
    """The same values with each class's side by side in memory, where NumPy reduces short rows far faster."""
    return np.ascontiguousarray(values.swapaxes(-1, -2)).swapaxes(-1, -2)


def rows_of(values: Floats, rows: Ints) -> Floats:
    """`values[rows]`, held by class."""
    return values.T.take(rows, axis=1).T


def sums_by(groups: Ints, values: Floats, count: int) -> Floats:
    """The sum of each group's rows, held by class."""
    classes = values.shape[1]
    if classes > FEW_CLASSES:
        cells = (np.arange(classes)[:, None] * count + groups).ravel()
        return np.bincount(cells, values.T.ravel(), classes * count).astype(float).reshape(classes, count).T
    return np.stack([np.bincount(groups, column, count) for column in values.T], dtype=float).T


def normalised(logits: Floats) -> tuple[Floats, Floats]:
    """Softmax and log-sum-exp by row, held by class."""
    columns = np.ascontiguousarray(logits.T)
    highest = columns.max(axis=0)
    odds = np.exp(columns - highest)
    totals = odds.sum(axis=0)
    odds /= totals
    return odds.T, highest + np.log(totals)


def sums_of_others(values: Floats) -> Floats:
    """Each row's sum without each of its values. Subtracting would lose the rest beside a value near 1."""
    columns = values.T
    if len(columns) <= FEW_CLASSES:
        return np.asarray((1 - np.eye(len(columns))) @ columns).T
    rows, largest, rest = np.arange(len(values)), values.argmax(axis=1), values.copy(order="K")
    rest[rows, largest] = 0
    small = rest.sum(axis=1)
    others = (small + values[rows, largest])[:, None] - rest
    others[rows, largest] = small
    return np.asarray(others)


def sample_classes(probabilities: Floats, random: np.random.Generator) -> Ints:
    columns = probabilities.T
    edges = columns.cumsum(axis=0) if len(columns) > FEW_CLASSES else np.array(list(accumulate(columns)))
    return np.asarray((random.random(len(probabilities)) * edges[-1] > edges).sum(axis=0))
