"""Exact nearest neighbours by cosine, in bounded memory."""

import numpy as np

BLOCK_CELLS = 2**24


def nearest(queries: np.ndarray, pool: np.ndarray, k: int, *, block_cells: int = BLOCK_CELLS) -> np.ndarray:
    """For each query, the rows of its `k` most similar pool vectors, the most similar first.

    Vectors have unit length. A tie goes to the earlier row, and a pool smaller than `k` is returned whole.
    About `block_cells` similarities are held at a time.
    """
    k = min(k, len(pool))
    rows = np.empty((len(queries), k), dtype=np.intp)
    if k == 0:
        return rows
    step = max(1, block_cells // len(pool))
    for start in range(0, len(queries), step):
        rows[start : start + step] = [_top(scores, k) for scores in queries[start : start + step] @ pool.T]
    return rows


def _top(scores: np.ndarray, k: int) -> np.ndarray:
    candidates = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    return candidates[np.argsort(-scores[candidates], kind="stable")[:k]]
