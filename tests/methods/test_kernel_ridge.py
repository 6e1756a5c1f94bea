import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import kernel_ridge as reference

from urc2_tasks.methods import kernel_ridge
from urc2_tasks.methods.kernel_ridge import NOISE, SHARPNESS, Features, KernelRidge


def sample(seed, size=60):
    random = np.random.default_rng(seed)
    vectors = random.standard_normal((size, 6))
    return Features.of([vectors], 1), np.tanh(vectors[:, :2]) + 0.1 * random.standard_normal((size, 2))


@given(st.integers(0, 1000), st.integers(2, 40))
@settings(max_examples=15)
def test_it_is_scikit_learns_and_a_training_row_is_predicted_without_itself(seed, trained):
    features, targets = sample(seed)
    rows, vectors = np.arange(trained), features.values.astype(float)
    model = reference.KernelRidge(alpha=NOISE, kernel="rbf", gamma=SHARPNESS / 2)
    found = KernelRidge(features, rows, targets[rows]).predict(targets[rows])
    whole = model.fit(vectors[rows], targets[rows]).predict(vectors[trained:])
    assert found[trained:] == pytest.approx(whole, abs=0.01)
    assert found[0] == pytest.approx(
        model.fit(vectors[1:trained], targets[1:trained]).predict(vectors[:1])[0], abs=0.01
    )


def test_with_more_rows_than_landmarks_all_of_them_teach_and_none_vouches_for_itself(monkeypatch):
    features, targets = sample(0, 500)
    rows = np.arange(400)
    exact = KernelRidge(features, rows, targets[rows]).predict(targets[rows])
    monkeypatch.setattr(kernel_ridge, "LANDMARKS", 100)
    model, changed = KernelRidge(features, rows, targets[rows]), targets[rows].copy()
    changed[7] += 5
    assert np.abs(model.predict(targets[rows]) - exact).mean() < 0.03
    assert model.predict(changed)[7] == pytest.approx(model.predict(targets[rows])[7], abs=1e-6)
    assert np.diag(model.covariance(np.arange(400, 500))).min() > 0


@pytest.mark.parametrize("landmarks", [30, 2000])
def test_a_row_of_a_set_apart_is_predicted_without_its_copy(monkeypatch, landmarks):
    monkeypatch.setattr(kernel_ridge, "LANDMARKS", landmarks)
    features, targets = sample(0, 100)
    features.values[99], rows, changed = features.values[98], np.arange(50, 100), targets[50:].copy()
    changed[-1] += 5
    model = KernelRidge(features, rows, targets[rows], apart=40)
    assert model.predict(changed)[98] == pytest.approx(model.predict(targets[rows])[98], abs=1e-5)


def test_a_large_round_keeps_the_main_directions_and_an_unknown_text_stays_blank(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "MOST_CELLS", 1000)
    monkeypatch.setattr(kernel_ridge, "FEWEST_WIDTH", 4)
    vectors = np.random.default_rng(0).standard_normal((500, 8)) * [0.01, 5, 0.01, 5, 0.01, 0.01, 0.01, 0.01]
    vectors[3] = 0
    features, kept = Features.of([vectors, vectors], 2), Features.of([vectors[:, [1, 3]]], 1).values
    assert features.widths == (2, 2)
    assert not features.values[3].any()
    first = features.values[:20, :2].astype(float)
    assert first @ first.T == pytest.approx(kept[:20].astype(float) @ kept[:20].T, abs=0.02)
