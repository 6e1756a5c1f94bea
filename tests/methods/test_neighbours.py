import tracemalloc

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from urc2_tasks.methods.neighbours import nearest

small = st.integers(0, 12)


@settings(derandomize=True, deadline=None)
@given(seed=st.integers(0, 999), asked=small, known=small, k=small, block_cells=st.integers(1, 60))
def test_any_block_size_matches_a_full_stable_sort(seed, asked, known, k, block_cells):
    # Unit vectors of ±0.5 have exact products, and many ties.
    vectors = np.random.default_rng(seed).choice([-0.5, 0.5], size=(asked + known, 4))
    queries, pool = vectors[:asked], vectors[asked:]
    expected = np.argsort(-(queries @ pool.T), axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(nearest(queries, pool, k, block_cells=block_cells), expected)


def test_memory_stays_far_below_all_pairs():
    vectors = np.random.default_rng(0).normal(size=(2000, 8))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    tracemalloc.start()
    try:
        rows = nearest(vectors, vectors, 1, block_cells=50_000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert rows[:, 0].tolist() == list(range(2000))
    assert peak < 2000 * 2000 * 8 / 10
