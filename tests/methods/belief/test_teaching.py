from dataclasses import replace

import numpy as np
import pytest

from tests.methods.simulated import by_region, scores, simulate, slipped, with_sources
from urc2_tasks.methods.belief.acquisition import next_wave
from urc2_tasks.methods.belief.evidence import GROUPS, build_evidence
from urc2_tasks.methods.belief.llm_value import llm_gains
from urc2_tasks.methods.kernel_ridge import Features


def test_dev_alone_mends_errors_that_the_teachers_share():
    world = by_region(seed=1)
    blind = replace(world, evidence=replace(world.evidence, features=None))
    assert world.wrong(world.judge().labels) < 0.3 * world.wrong(world.given)
    assert blind.wrong(blind.judge().labels) > 0.8 * world.wrong(world.given)


def test_votes_mend_their_neighbours():
    world = by_region(dev=0)
    judgement = world.review(200)
    assert world.wrong(world.given) - world.wrong(judgement.labels) > len(judgement.votes)
    assert judgement.evidence.learner.shares[0] > 0.9


def test_a_wave_is_spread_over_the_regions_that_it_can_teach_about():
    world, nobody = by_region(dev=30), np.zeros(1500, dtype=bool)
    taught = world.judge(random_share=0, audit=0)
    alone = replace(taught)
    alone.__dict__["evidence"] = replace(taught.evidence, learner=None)

    def likeness(judgement):
        vectors = world.evidence.features.values[
            next_wave(judgement, 1, 180, nobody, nobody, 0).examples, :24
        ]
        return np.mean(vectors.astype(float) @ vectors.T > 0.5)

    assert likeness(taught) < likeness(alone)


@pytest.mark.parametrize(("dev", "budget"), [(0, 30), (0, 150), (150, 0), (150, 150)])
def test_right_labels_are_left_alone(dev, budget):
    world = by_region(dev=dev, misled=0)
    known = world.evidence
    clean = replace(world, evidence=replace(known, examples=replace(known.examples, given=world.truth)))
    clean.evidence.examples.label[:] = np.log(0.97 * np.eye(3)[world.truth] + 0.01)
    assert clean.wrong(clean.review(budget).labels) <= 3


@pytest.mark.parametrize("jitter", [0, 0.5])
def test_dev_texts_from_one_template_do_not_vouch_for_each_other(jitter):
    random, mix = np.random.default_rng(0), np.full(2, 0.5)
    truth, copies = random.integers(2, size=2300), np.append(np.arange(2300), np.arange(2000, 2300))
    teachers, given = scores(truth, mix, 0.8, random)[:, copies], slipped(truth[:2000], 0.05, 2, random)
    known = build_evidence(teachers[:, :2000], given, teachers[:, 2000:], truth[copies[2000:]], 0)
    vectors = random.standard_normal((2300, 64))[copies] + jitter * random.standard_normal((2600, 64))
    world = replace(
        simulate(), evidence=replace(known, features=Features.of([vectors], 1)), truth=truth[:2000]
    )
    assert world.wrong(world.judge().labels) <= world.wrong(given)


def vendors(wrong_labels):
    random, mix = np.random.default_rng(0), np.full(3, 1 / 3)
    truth, trusted, vendor = random.integers(3, size=3000), random.integers(3, size=600), np.arange(3000) % 4
    given = np.where(vendor == 0, wrong_labels(truth, random), slipped(truth, 0.02, 3, random))
    known = build_evidence(
        scores(truth, mix, 1.2, random), given, scores(trusted, mix, 1.2, random), trusted, 0
    )
    return replace(simulate(), evidence=known, truth=truth), vendor


@pytest.mark.parametrize(
    "wrong_labels",
    [lambda truth, random: slipped(truth, 0.4, 3, random), lambda truth, random: np.minimum(truth, 1)],
    ids=["careless", "merges two classes"],
)
def test_a_column_shows_whose_labels_go_wrong(wrong_labels):
    world, vendor = vendors(wrong_labels)
    told = replace(world, evidence=replace(world.evidence, columns=(vendor,)))
    without, with_it = (one.wrong(one.judge().decisions.favoured) for one in (world, told))
    assert with_it < 0.85 * without


def test_dev_vouches_for_no_edit_that_needs_a_column():
    world, vendor = vendors(lambda truth, random: slipped(truth, 0.6, 3, random))
    told = replace(world, evidence=replace(world.evidence, columns=(vendor,))).judge()
    assert told.machine_edits.any()
    assert not (told.machine_edits & ~world.judge().machine_edits).any()


def test_a_column_that_says_nothing_of_who_labelled_is_ignored():
    world = simulate(2000)
    for column in (world.given, world.truth, world.random.integers(40, size=2000)):
        told = replace(world, evidence=replace(world.evidence, columns=(column,)))
        assert GROUPS not in told.judge().evidence.examples.sources


def test_copies_of_a_source_count_as_one():
    world = simulate(1500, dev=0, skill=1)
    answers = slipped(world.truth, 0.2, 3, world.random)
    one, three = (
        with_sources(world, **dict.fromkeys(names, lambda truth: answers)).judge().evidence.weights
        for names in ("a", "abc")
    )
    assert sum(three.values()) == pytest.approx(one["a"], rel=0.15)


def test_a_sources_errors_are_known_by_class():
    world = simulate(2000, skill=1)
    # It calls most of class 1 class 0, so only its answer 2 is sure.
    rule = with_sources(
        world, rule=lambda truth: truth * ((truth != 1) | (world.random.random(len(truth)) < 0.2))
    )
    said = rule.evidence.examples.sources["rule"].argmax(axis=1)
    table = rule.judge().evidence.examples.sources["rule"]
    assert np.mean(table[said == 0, 0] - table[said == 0, 1]) < 1
    assert np.mean(table[said == 2, 2] - table[said == 2, 1]) > 3


def test_dev_does_not_vouch_for_a_source_that_it_never_met():
    world = simulate(2000, errors=0, skill=0.7)
    teachers = world.evidence.examples.teachers.argmax(axis=1)
    echo = with_sources(world, echo=lambda truth: np.append(teachers, np.full(len(truth) - 2000, -1)))
    assert echo.wrong(echo.judge().labels) == 0


@pytest.mark.parametrize("dev", [0, 300])
def test_an_llm_is_worth_more_the_better_it_is_and_nothing_at_random(dev):
    world = simulate(1500, dev=dev, errors=0.08)

    def gains(errors):
        def trial(truth):
            tried = (np.arange(len(truth)) < 200) | (np.arange(len(truth)) >= 1500)
            return np.where(tried, slipped(truth, errors, 3, world.random), -1)

        return llm_gains(with_sources(world, llm=trial).judge(llm_trial=dev), "llm")

    flawless, poor = (gains(errors)[0] for errors in (0, 0.4))
    assert (flawless > 0.001).mean() > 0.9
    # Without dev, a poor LLM cannot be told from poor labels.
    assert not dev or ((poor > 0.001).mean() < 0.5 and poor.sum() < 0.6 * flawless.sum())
    assert gains(2 / 3) is None
