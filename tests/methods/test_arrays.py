import numpy as np
import pytest

from urc2_tasks.methods.arrays import by_class, sums_by, sums_of_others


@pytest.mark.parametrize("classes", [3, 50])
def test_the_other_classes_are_not_lost_beside_a_certain_one(classes):
    values = np.random.default_rng(0).random((4, classes))
    values[0] = [1, *[1e-100] * (classes - 1)]
    expected = [[np.delete(row, n).sum() for n in range(classes)] for row in values]
    np.testing.assert_allclose(sums_of_others(by_class(values)), expected)


@pytest.mark.parametrize("classes", [3, 50])
def test_sums_by_group_keep_an_empty_group(classes):
    values = np.random.default_rng(0).random((3, classes))
    expected = [values[1], np.zeros(classes), values[0] + values[2], np.zeros(classes)]
    np.testing.assert_allclose(sums_by(np.array([2, 0, 2]), values, 4), expected)
