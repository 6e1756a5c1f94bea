from dataclasses import replace

import numpy as np
import pytest

from tests.methods.simulated import cast, simulate, slipped


def test_a_voter_who_confuses_two_classes_is_believed_on_the_others():
    world, asked = simulate(800, classes=4, errors=0.3, skill=1), np.arange(400)
    swapped = np.array([1, 0, 2, 3])[world.truth[asked]]
    votes = world.vote(asked[:200]) + cast(asked, swapped, 1)
    judgement = replace(world.judge(), votes=votes)
    alone = asked[200:]
    assert judgement.reliability.habits is not None
    assert np.mean(judgement.decisions.belief[alone].argmax(axis=1) == world.truth[alone]) > 0.9


@pytest.mark.parametrize("classes", [2, 3, 20])
def test_voters_who_slip_at_random_have_no_habit(classes):
    world, asked = simulate(classes=classes), np.arange(300)
    votes = world.vote(asked, 0.85) + world.vote(asked[:100], 0.6, voter=1)
    assert replace(world.judge(), votes=votes).reliability.habits is None


@pytest.mark.parametrize("towards", [0, 1], ids=["the common class", "the rare class"])
@pytest.mark.parametrize("dev", [0, 500])
@pytest.mark.parametrize("errors", [0.003, 0.02])
def test_votes_that_lean_to_one_class_do_not_break_a_one_sided_set(towards, dev, errors):
    left = given = 0
    for seed in range(3):
        world = simulate(2000, dev=dev, mix=[0.95, 0.05], errors=errors, skill=1.2, seed=seed)
        heard = np.zeros(2000, dtype=int)

        def answer(asked, world=world, heard=heard):
            honest = slipped(world.truth[asked], 0.03, 2, world.random)
            heard[asked] += 1
            return cast(
                asked, np.where(world.random.random(len(asked)) < 0.3, towards, honest), heard[asked] - 1
            )

        left, given = left + world.wrong(world.review(200, answer).labels), given + world.wrong(world.given)
    assert left <= given
