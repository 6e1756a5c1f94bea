"""Texts as points, and each one's nearest neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.methods.logistic import Axes
from urc2_tasks.methods.neighbour_search import Neighbours, search

NEIGHBOURS = 10
MANY, NARROW = 50_000, 128
"""Of more texts than this, only so many main directions are kept."""
SAMPLE, BLOCK = 20_000, 20_000


@dataclass(frozen=True)
class Space:
    points: np.ndarray
    """Each field's part side by side. Their squared distance is about 2 - 2 cosine."""
    fields: int
    off_centre: Floats
    """The squared distance of each from their centre, before any direction is left out."""

    @classmethod
    def of(cls, vectors: Sequence[np.ndarray], rows: Ints) -> Self:
        width = min(one.shape[1] for one in vectors)
        width = min(width, NARROW // len(vectors)) if len(rows) > MANY else width
        points, off_centre = np.empty((len(rows), width * len(vectors)), np.float32), np.zeros(len(rows))
        for part, whole in zip(np.hsplit(points, len(vectors)), vectors, strict=True):
            sample = _unit(whole[rows[:: len(rows) // SAMPLE + 1]])
            axes, centre = Axes.of(sample), sample.mean(axis=0)
            for block in (slice(start, start + BLOCK) for start in range(0, len(rows), BLOCK)):
                turned = (_unit(whole[rows[block]]) - centre) @ axes.directions
                part[block] = turned[:, -width:] / len(vectors) ** 0.5
                off_centre[block] += np.square(turned).sum(axis=1)
        return cls(points, len(vectors), off_centre)

    @cached_property
    def neighbours(self) -> Neighbours:
        """Without the point itself."""
        rows, distances = search(self.points, self.points, NEIGHBOURS + 1)
        others = np.argsort(rows == np.arange(len(rows))[:, None], axis=1, kind="stable")[:, :NEIGHBOURS]
        return Neighbours(np.take_along_axis(rows, others, 1), np.take_along_axis(distances, others, 1))


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = np.asarray(vectors, np.float32)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9))
