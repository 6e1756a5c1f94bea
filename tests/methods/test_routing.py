from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.methods.strategies import ensembles
from urc2_tasks.methods.routing import confident_disagreement, lanes, route_paper
from urc2_tasks.methods.uncertainty import decompose


def gap(probabilities):
    first, second = sorted(probabilities, reverse=True)[:2]
    return first - second


def by_the_paper(teachers, eligible, llm_limit, budget):
    """§4.2.1, an example at a time."""
    measured = decompose(teachers)
    pool, rest = [], []
    for row in np.flatnonzero(eligible):
        sure = [scores.argmax() for scores in teachers[:, row] if gap(scores) >= 0.2]
        if measured.share[row] <= 0.35:
            rest.append(row)
        elif any(one != other for one, other in combinations(sure, 2)):
            pool.append(row)
    pool.sort(key=lambda row: gap(measured.mean[row]) - measured.total[row])
    rest.sort(key=lambda row: -measured.aleatoric[row])
    return set(pool[:llm_limit]), set(rest[:budget])


@given(ensembles(), st.integers(0, 10), st.integers(0, 10), st.integers(2, 5))
def test_the_lanes_are_the_papers(teachers, llm_limit, budget, every):
    eligible = np.arange(teachers.shape[1]) % every > 0
    reasons = route_paper(
        teachers,
        decompose(teachers),
        eligible,
        share_cut=0.35,
        min_margin=0.2,
        llm_limit=llm_limit,
        budget=budget,
    )
    routed = tuple(set(np.flatnonzero(lanes(reasons) == lane)) for lane in ("llm", "human"))
    assert routed == by_the_paper(teachers, eligible, llm_limit, budget)


@pytest.mark.parametrize(
    ("teachers", "expected"),
    [
        ([[0.6, 0.4], [0.4, 0.6]], True),
        ([[0.9, 0.1], [0.45, 0.55]], False),
        ([[0.9, 0.1], [0.8, 0.2]], False),
        ([[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]], True),
        ([[0.9, 0.1]], False),
    ],
)
def test_two_teachers_must_each_be_confident(teachers, expected):
    assert confident_disagreement(np.array(teachers)[:, None], 0.2).tolist() == [expected]
