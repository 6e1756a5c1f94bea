"""Nearest neighbours among very many vectors: scikit-learn's exact search, within cells of its k-means."""

from typing import NamedTuple

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.neighbors import NearestNeighbors

from urc2_tasks.methods.arrays import Ints

EXACT_PAIRS = 15_000**2
CELL, PROBES = 1000, 3
"""Beyond that, a query is compared with the vectors of its few nearest cells, which have about this many."""


class Neighbours(NamedTuple):
    """For each query, the nearest first. Where fewer were found, the row is -1 and the distance infinite."""

    rows: Ints
    distances: np.ndarray


def search(queries: np.ndarray, pool: np.ndarray, count: int) -> Neighbours:
    """By Euclidean distance."""
    found = Neighbours(np.full((len(queries), count), -1), np.full((len(queries), count), np.inf, np.float32))
    if len(queries) * len(pool) <= EXACT_PAIRS or len(pool) < 2 * PROBES * CELL:
        _improve(found, queries, np.arange(len(queries)), pool, np.arange(len(pool)))
        return found
    cells = len(pool) // CELL
    sample = pool[np.random.default_rng(0).choice(len(pool), 40 * cells, replace=False)]
    centres = MiniBatchKMeans(cells, init="random", max_iter=10, random_state=0).fit(sample).cluster_centers_
    index = NearestNeighbors(n_neighbors=PROBES, algorithm="brute").fit(centres)
    probed = index.kneighbors(queries, return_distance=False)
    homes = probed[:, 0] if pool is queries else index.kneighbors(pool, 1, return_distance=False)[:, 0]
    for asking, members in zip(_by_cell(probed.ravel(), cells), _by_cell(homes, cells), strict=True):
        _improve(found, queries, asking // PROBES, pool, members)
    return found


def _by_cell(cells: Ints, count: int) -> list[Ints]:
    return np.split(np.argsort(cells, kind="stable"), np.bincount(cells, minlength=count).cumsum()[:-1])


def _improve(found: Neighbours, queries: np.ndarray, asking: Ints, pool: np.ndarray, members: Ints) -> None:
    count = found.rows.shape[1]
    if not len(asking) or not len(members):
        return
    index = NearestNeighbors(n_neighbors=min(count, len(members)), algorithm="brute").fit(pool[members])
    distances, places = index.kneighbors(queries[asking])
    distances = np.hstack([found.distances[asking], distances])
    rows = np.hstack([found.rows[asking], members[places]])
    best = np.argsort(distances, axis=1, kind="stable")[:, :count]
    found.rows[asking], found.distances[asking] = (
        np.take_along_axis(one, best, 1) for one in (rows, distances)
    )
