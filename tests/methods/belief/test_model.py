from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

from tests.methods.simulated import cast, scores, simulate, slipped
from tests.methods.strategies import ensembles
from urc2_tasks.methods.aggregation.votes import DROP, KEEP_HARD, SKIP
from urc2_tasks.methods.belief.error_estimate import PosteriorSamples
from urc2_tasks.methods.belief.evidence import build_evidence
from urc2_tasks.methods.belief.model import LABEL, PRIORS, VOTERS, Reliability, ReliabilityFit
from urc2_tasks.methods.belief.teaching import teach

seeds = st.integers(0, 2**32 - 1)


def arbitrary(teachers, seed, order=None):
    """A case and votes that follow no model, with the classes renumbered by `order`."""
    random, (_, examples, classes) = np.random.default_rng(seed), teachers.shape
    order = np.arange(classes) if order is None else order
    columns, labels = order.argsort(), order[random.integers(classes, size=(2, examples))]
    case = build_evidence(teachers[..., columns], labels[0], teachers[..., columns], labels[1], 0)
    llm = random.dirichlet(np.ones(classes), examples)[:, columns]
    llm[::3] = np.nan
    case = replace(
        case, examples=case.examples.with_source("llm", llm), trusted=case.trusted.with_source("llm", llm)
    )
    answers = random.choice([*order, KEEP_HARD, DROP, SKIP], 25)
    votes = cast(random.integers(examples, size=25), answers, random.integers(3, size=25))
    case = teach(case, votes, np.arange(examples))
    return case, votes, ReliabilityFit(case.examples, case.mix, votes)


@given(ensembles(), seeds)
@settings(max_examples=15)
def test_the_gradient_is_the_slope_of_the_loss(teachers, seed):
    _, _, measurement = arbitrary(teachers, seed)
    point = np.append(list(measurement.best.weights.values()), measurement.best.attention)
    point += np.random.default_rng(seed).normal(0, 0.3, len(point))
    steps = 1e-5 * np.eye(len(point))
    slopes = [
        (measurement._loss(point + step)[0] - measurement._loss(point - step)[0]) / 2e-5 for step in steps
    ]
    assert measurement._loss(point)[1] == pytest.approx(slopes, rel=1e-4, abs=1e-5)


@given(ensembles(), seeds)
@settings(max_examples=15)
def test_beliefs_are_distributions_whatever_the_order_of_the_classes(teachers, seed):
    order = np.random.default_rng(seed).permutation(teachers.shape[2])
    plain, renumbered = (
        measurement.best.belief(case.examples, votes)
        for case, votes, measurement in (arbitrary(teachers, seed), arbitrary(teachers, seed, order))
    )
    assert plain.sum(axis=1) == pytest.approx(1)
    assert (plain > 0).all()
    assert renumbered[:, order] == pytest.approx(plain, abs=0.01)


@given(ensembles(), seeds)
@settings(max_examples=20)
def test_enough_agreeing_votes_win_against_any_evidence(teachers, seed):
    random, examples = np.random.default_rng(seed), teachers.shape[1]
    labels = teachers[0].argmax(axis=1)
    case = build_evidence(teachers, labels, teachers, labels, 0)
    weights = {name: mean + spread * random.uniform(-1, 1) for name, (mean, spread) in PRIORS.items()}
    weights[VOTERS] = PRIORS[VOTERS][0]
    reliability = Reliability(weights, np.array([3.0]), case.mix)
    least = reliability.before_votes(case.examples).argmin(axis=1)
    votes = cast(np.repeat(np.arange(examples), 8), np.repeat(least, 8))
    assert (reliability.belief(case.examples, votes).argmax(axis=1) == least).all()


def test_infallible_voters_who_disagree_leave_a_belief():
    case, weights = simulate(5).evidence, {name: mean for name, (mean, _) in PRIORS.items()}
    weights[VOTERS] = 50
    belief = Reliability(weights, np.array([50.0]), case.mix).belief(case.examples, cast(0, [0, 1]))
    assert belief[0, :2].sum() == pytest.approx(1)


def test_answers_that_name_no_class_leave_the_belief_alone():
    start = simulate(50).judge()
    after = replace(start, votes=cast([0, 1, 2], [KEEP_HARD, DROP, SKIP]))
    assert after.decisions.belief == pytest.approx(start.decisions.belief, abs=1e-3)


@pytest.mark.parametrize("accuracy", [0.7, 0.95])
def test_the_voters_accuracy_is_measured(accuracy):
    world = simulate()
    measured = replace(world.judge(), votes=world.vote(np.tile(np.arange(300), 3), accuracy)).reliability
    attention = expit(measured.attention[0])
    assert attention * measured.accuracy + (1 - attention) / 3 == pytest.approx(accuracy, abs=0.04)


def test_a_voters_interval_holds_the_accuracy_that_the_belief_gives_them():
    world, asked, truths = simulate(), np.arange(150), [0.95, 0.8, 0.55, 1 / 3]
    votes = reduce(add, (world.vote(asked, accuracy, voter) for voter, accuracy in enumerate(truths)))
    judgement = replace(world.judge(), votes=votes + world.vote(asked[:2], voter=4))
    drawn = PosteriorSamples(judgement, 0).reliabilities
    value, low, high = judgement.fit.voter_accuracies(drawn, world.random).T
    attention = expit(judgement.reliability.attention)
    assert value == pytest.approx(attention * judgement.reliability.accuracy + (1 - attention) / 3)
    assert ((low[:4] - 0.02 < truths) & (truths < high[:4] + 0.02)).all()
    assert (high - low)[:4].max() < 0.2 < (high - low)[4]


def test_a_voter_who_answers_at_random_is_found_inattentive():
    world, asked = simulate(), np.arange(80)
    votes = world.vote(asked) + world.vote(asked, voter=1) + world.vote(asked, accuracy=1 / 3, voter=2)
    attention = expit(replace(world.judge(), votes=votes).reliability.attention)
    assert attention[2] < 0.35
    assert attention[:2].min() > 0.85


@pytest.mark.parametrize(("kind", "weight"), [("random", 0), ("constant", 0), ("calibrated", 1)])
def test_the_llm_gets_the_weight_that_it_earns_on_dev(kind, weight):
    world = simulate(dev=600, skill=1)
    truth, mix = world.evidence.trusted.given, np.full(3, 1 / 3)
    answers = {
        "random": np.eye(3)[slipped(truth, 2 / 3, 3, world.random)],
        "constant": np.eye(3)[0 * truth],
        "calibrated": scores(truth, mix, 1.5, world.random)[0],
    }
    silent = world.evidence.examples.with_source("llm", np.full((len(world.truth), 3), np.nan))
    world.evidence = replace(
        world.evidence, examples=silent, trusted=world.evidence.trusted.with_source("llm", answers[kind])
    )
    measured = world.judge().evidence.weights["llm"]
    assert measured == pytest.approx(weight, abs=0.25 if weight else 0.05)


def test_the_draws_spread_less_as_votes_come_in():
    world, spreads = simulate(), []
    for count in (10, 600):
        measurement = replace(world.judge(), votes=world.vote(np.arange(count))).fit
        drawn, logs = measurement.draws(150, world.random)
        spreads.append(np.cov([one.weights[LABEL] for one in drawn], aweights=softmax(logs)) ** 0.5)
    assert spreads[1] < spreads[0] / 2
