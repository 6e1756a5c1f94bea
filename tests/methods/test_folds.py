import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from urc2_tasks.methods.folds import assign_folds

LABELS = st.lists(st.integers(-1, 4), min_size=1, max_size=60).map(np.array)


@given(LABELS, st.integers(2, 6), st.integers(0, 99))
def test_groups_stay_whole_and_those_trained_on_are_dealt_evenly(labels, folds, seed):
    groups = np.unique(np.random.default_rng(seed).integers(20, size=len(labels)), return_inverse=True)[1]
    numbers = assign_folds(groups, labels, folds, seed)
    assert len(set(zip(groups, numbers, strict=True))) == groups.max() + 1
    assert np.ptp([len(set(groups[(numbers == fold) & (labels >= 0)])) for fold in range(folds)]) <= 1
    np.testing.assert_array_equal(assign_folds(groups[::-1], labels[::-1], folds, seed)[::-1], numbers)


@given(LABELS, st.integers(2, 6), st.integers(0, 99))
def test_single_rows_spread_each_class_evenly(labels, folds, seed):
    numbers = assign_folds(np.arange(len(labels)), labels, folds, seed)
    for label in set(labels):
        assert np.ptp(np.bincount(numbers[labels == label], minlength=folds)) <= 1
