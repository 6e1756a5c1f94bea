import numpy as np
import pytest

from tests.methods.simulated import RULES, cast
from urc2_tasks.methods.aggregation.votes import DROP, KEEP_HARD, SKIP
from urc2_tasks.methods.belief.decision_rule import Decisions


@pytest.mark.parametrize(
    ("belief", "answers", "label", "outcome", "room"),
    [
        ([0.9, 0.05, 0.05], [0], 0, "confirmed", 3),
        ([0.9, 0.05, 0.05], [1], 0, "outweighed", 3),
        ([0.1, 0.8, 0.1], [1], 1, "relabelled", 3),
        ([0.4, 0.6, 0.0], [1], 0, "unsettled", 3),
        ([0.1, 0.8, 0.1], [2], 0, "unsettled", 3),
        ([0.5, 0.5, 0.0], [0, 1, 0, 1], 0, "kept_hard", 0),
        ([0.1, 0.8, 0.1], [1, KEEP_HARD], 0, "kept_hard", 0),
        ([0.1, 0.8, 0.1], [DROP], 0, "dropped", 0),
        ([0.1, 0.8, 0.1], [1, 1, DROP], 1, "relabelled", 1),
    ],
)
def test_what_becomes_of_a_label(belief, answers, label, outcome, room):
    rulings = Decisions(np.array([belief]), np.array([0]), cast(0, answers), RULES)
    assert (rulings.labels[0], rulings.outcomes[0], rulings.room[0]) == (label, outcome, room)


def test_a_skip_is_no_answer():
    rulings = Decisions(np.array([[0.01, 0.99]]), np.array([0]), cast(0, [SKIP]), RULES)
    assert not rulings.answered[0]
    assert rulings.labels[0] == 0


def value_of(doubt, room):
    belief, labels = np.array([[1 - doubt, doubt]]), np.array([0])
    rulings = Decisions(belief, labels, cast([], []), RULES)
    return rulings.vote_value(labels, np.full((1, 2), 0.5), 0.9, np.array([room]))[0]


def test_a_vote_is_worth_its_fixes_less_its_breaks_times_the_caution():
    assert value_of(0.6, 1) == pytest.approx(0.6 * 0.9 - 2 * 0.4 * 0.1)
    assert value_of(0.6, 0) == 0


def test_where_one_vote_cannot_change_a_label_two_are_still_worth_asking_for():
    assert value_of(0.1, 1) == 0
    assert value_of(0.1, 2) == pytest.approx((0.1 * 0.81 - 2 * 0.9 * 0.01) / (1 + 0.1 * 0.9 + 0.9 * 0.1))
