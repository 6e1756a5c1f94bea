import numpy as np
import pytest
from hypothesis import given
from scipy import stats

from tests.methods.strategies import ensembles
from urc2_tasks.methods.uncertainty import decompose


@given(ensembles())
def test_epistemic_is_the_mean_divergence_from_the_ensemble(teachers):
    measured = decompose(teachers)
    divergence = stats.entropy(teachers, teachers.mean(axis=0), axis=-1).mean(axis=0)
    np.testing.assert_allclose(measured.epistemic, divergence, atol=1e-9)
    np.testing.assert_allclose(measured.total, measured.aleatoric + measured.epistemic, atol=1e-9)
    assert ((measured.share >= 0) & (measured.share <= 1)).all()


@given(ensembles())
def test_the_order_of_teachers_and_classes_does_not_count(teachers):
    np.testing.assert_allclose(
        decompose(teachers[::-1, :, ::-1]).epistemic, decompose(teachers).epistemic, atol=1e-9
    )


@pytest.mark.parametrize(
    ("first", "second", "aleatoric", "share"),
    [([1, 0], [0, 1], 0, 1), ([0.5, 0.5], [0.5, 0.5], np.log(2), 0), ([1, 0], [1, 0], 0, 0)],
)
def test_the_extremes(first, second, aleatoric, share):
    measured = decompose(np.array([[first], [second]], dtype=float))
    assert (measured.aleatoric[0], measured.share[0]) == pytest.approx((aleatoric, share))


def test_a_missing_score_spoils_only_its_own_example():
    measured = decompose(np.array([[[0.5, 0.5], [0.5, 0.5]], [[np.nan, np.nan], [0.5, 0.5]]]))
    assert np.isnan(measured.total).tolist() == [True, False]
