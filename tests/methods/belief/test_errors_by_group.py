import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from urc2_tasks.methods.belief.error_estimate import wrong_by_group


@given(st.integers(0, 2**32 - 1), st.integers(1, 6))
def test_the_groups_share_out_the_total(seed, count):
    random = np.random.default_rng(seed)
    chances, groups = random.beta(0.3, 3, 60 * count), np.arange(60 * count) % count
    totals = random.binomial(1, chances, (50, len(chances))).sum(axis=1).astype(float)
    value, low = wrong_by_group(chances, groups, totals, 0).T
    assert np.isclose(value.sum(), np.median(totals))
    assert ((low >= 0) & (low <= value) & (value <= 60)).all()


def test_a_bad_group_is_not_flattered_by_the_common_rate():
    random, groups = np.random.default_rng(0), np.arange(6000) % 3
    wrong = random.random(6000) < np.array([0.02, 0.02, 0.3])[groups]
    odds = np.exp(2 * random.normal(2 * wrong) - 2) * wrong.mean() / (1 - wrong.mean())
    chances, truth = odds / (1 + odds), np.bincount(groups, wrong)
    value = wrong_by_group(chances, groups, np.full(100, float(wrong.sum())), 0)[:, 0]
    assert np.abs(value - truth).max() < np.abs(np.bincount(groups, chances) - truth).max() / 3
