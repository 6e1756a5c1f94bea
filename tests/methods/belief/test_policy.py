from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.methods.simulated import cast, simulate
from urc2_tasks.methods.aggregation.votes import SKIP
from urc2_tasks.methods.belief.acquisition import next_wave
from urc2_tasks.methods.belief.gate import Group


@given(st.integers(0, 1000), st.integers(2, 5), st.floats(0, 0.4))
@settings(max_examples=15)
def test_without_votes_or_dev_no_label_changes(seed, classes, errors):
    world = simulate(200, dev=0, classes=classes, errors=errors, seed=seed)
    judgement = world.judge()
    assert (judgement.labels == world.given).all()
    assert set(judgement.held_for[judgement.proposals]) <= {"no_evidence"}


def test_dev_alone_lets_good_edits_through():
    world = simulate()
    assert world.wrong(world.judge().labels) < 0.4 * world.wrong(world.given)


def test_an_easier_dev_set_vouches_for_nothing():
    judgement = simulate(skill=1.5, dev_skill=3).judge()
    assert judgement.proposals.sum() > 20
    assert not judgement.machine_edits.any()


def test_an_audit_that_passes_frees_the_other_edits():
    world = simulate(2000, dev=0)
    judgement = world.review(60)
    assert judgement.by_audit[Group()].passes
    assert world.wrong(judgement.labels) < 0.5 * world.wrong(world.given)


def test_voters_who_back_the_labels_stop_the_edits_that_dev_allowed():
    world = simulate(2000)
    assert world.judge().machine_edits.any()
    judgement = world.review(60, lambda asked: cast(asked, world.given[asked]))
    assert (judgement.labels == world.given).all()


def test_edits_that_would_collapse_a_class_are_held():
    world = simulate(2000, dev=0, mix=[0.48, 0.48, 0.04], errors=0.25, skill=2.5)
    rare, guarded, free = world.given == 2, world.review(60), world.review(60, max_class_loss=1)
    assert (free.labels == 2).sum() < rare.sum() / 2
    assert not guarded.machine_edits[rare].any()
    assert set(guarded.held_for[guarded.vouched & rare]) == {"class_collapse"}
    assert guarded.machine_edits[~rare].any()


def test_a_class_that_errors_have_swollen_shrinks_to_its_share_of_dev():
    world = simulate(2000, dev=1000, mix=[0.48, 0.48, 0.04], errors=0.25, skill=2.5)
    assert (world.given == 2).sum() > 3 * (world.truth == 2).sum()
    assert (world.judge().labels == 2).sum() == pytest.approx((world.truth == 2).sum(), rel=0.3)


def test_a_group_of_edits_passes_on_its_own_evidence():
    worlds = (simulate(2000, errors=0.15, skill=1.1, seed=seed) for seed in range(30))
    world, judgement = next(
        (world, judgement)
        for world in worlds
        if (judgement := world.judge()).machine_edits.any() and not judgement.by_dev[Group()].passes
    )
    assert judgement.machine_edits.sum() < judgement.proposals.sum()
    assert world.wrong(judgement.labels) < world.wrong(world.given) - judgement.machine_edits.sum() / 3


@pytest.mark.parametrize("dev", [0, 1000])
@pytest.mark.parametrize("budget", [0, 100])
def test_clean_labels_at_99_to_1_keep_their_rare_class(dev, budget):
    world = simulate(3000, dev=dev, mix=[0.99, 0.01], errors=0, skill=1.2)
    assert (world.review(budget).labels[world.truth == 1] == 1).all()


def test_examples_that_are_not_editable_are_neither_asked_about_nor_changed():
    world = simulate()
    editable, nobody = np.arange(600) % 2 == 0, np.zeros(600, dtype=bool)
    judgement = replace(world.judge(), editable=editable, votes=world.vote(np.arange(100)))
    assert set(editable[judgement.labels != world.given]) == {True}
    assert set(editable[next_wave(judgement, 1, 300, nobody, ~nobody, 0).examples]) == {True}


@given(st.integers(0, 100), st.integers(0, 150), st.integers(1, 4), st.integers(1, 5), st.integers(0, 40))
@settings(max_examples=20)
def test_a_review_keeps_to_its_limits(seed, budget, max_votes, waves, audit):
    world, asked = simulate(80, dev=0, errors=0.3, seed=seed), []

    def answer(examples):
        asked.append(examples)
        return world.vote(examples, accuracy=0.7)

    votes = world.review(budget, answer, max_votes=max_votes, waves=waves, audit=audit).votes
    assert min(budget, 1) <= len(votes) <= budget
    assert np.bincount(votes.example, minlength=1).max() <= max_votes
    assert len(asked) <= waves
    assert all(len(set(wave)) == len(wave) for wave in asked)


def test_urgent_examples_are_asked_about_however_sure_their_labels():
    judgement = simulate().judge()
    urgent = judgement.doubt <= np.sort(judgement.doubt)[2]
    assert urgent[next_wave(judgement, 1, 60, np.zeros(600, dtype=bool), urgent, 0).examples].sum() == 3


def test_skipped_examples_are_not_asked_about_again():
    world = simulate(dev=0)
    judgement = world.review(60, lambda asked: cast(asked, SKIP))
    assert len(set(judgement.votes.example)) == len(judgement.votes) > 0
    assert (judgement.labels == world.given).all()


def test_a_review_of_clean_labels_stops_early():
    world = simulate(errors=0, skill=3)
    judgement = world.review(600)
    assert len(judgement.votes) < 200
    assert world.wrong(judgement.labels) == 0
