"""Rounds whose truth is known, with calibrated teachers who err independently of the labels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.belief.acquisition import play_out
from urc2_tasks.methods.belief.decision_rule import Rules
from urc2_tasks.methods.belief.evidence import EvidenceSet, build_evidence
from urc2_tasks.methods.belief.policy import Judgement
from urc2_tasks.methods.kernel_ridge import Features

RULES = Rules(
    caution=2,
    max_class_loss=0.5,
    llm_trial=200,
    max_votes=4,
    waves=6,
    audit=50,
    random_share=0.05,
    min_gain=0.002,
)


def cast(examples, answers, voters=0):
    return Votes(*(part.astype(np.int64) for part in np.broadcast_arrays(examples, voters, answers)))


def slipped(truth, rate, classes, random):
    return (truth + (random.random(len(truth)) < rate) * random.integers(1, classes, len(truth))) % classes


def scores(truth, mix, skill, random, teachers=2):
    seen = skill * np.eye(len(mix))[truth] + random.standard_normal((teachers, len(truth), len(mix)))
    return softmax(skill * seen + np.log(mix), axis=2)


@dataclass
class Simulated:
    evidence: EvidenceSet
    truth: np.ndarray
    random: np.random.Generator

    @property
    def given(self):
        return self.evidence.examples.given

    def wrong(self, labels):
        return int((labels != self.truth).sum())

    def judge(self, **rules):
        return Judgement(self.evidence, replace(RULES, **rules), np.ones(len(self.truth), dtype=bool))

    def vote(self, examples, accuracy=0.9, voter=0):
        answers = slipped(self.truth[examples], 1 - accuracy, len(self.evidence.mix), self.random)
        return cast(examples, answers, voter)

    def review(self, budget, answer=None, **rules):
        calm = np.zeros(len(self.truth), dtype=bool)
        return play_out(self.judge(**rules), budget, answer or self.vote, calm, 0)


def simulate(examples=600, *, dev=300, classes=3, mix=None, errors=0.15, skill=2.0, dev_skill=None, seed=0):
    random, mix = np.random.default_rng(seed), np.array(mix or [1 / classes] * classes)
    truth, trusted = random.choice(len(mix), examples, p=mix), random.choice(len(mix), dev, p=mix)
    case = build_evidence(
        scores(truth, mix, skill, random),
        slipped(truth, errors, len(mix), random),
        scores(trusted, mix, dev_skill or skill, random),
        trusted,
        seed,
    )
    return Simulated(case, truth, random)


def by_region(examples=1500, *, dev=150, regions=30, misled=0.25, seed=0):
    """Texts lie in regions of one class each. The labeller takes whole regions for another class, and the
    teachers, who learnt from its labels, do the same."""
    random, mix = np.random.default_rng(seed), np.full(3, 1 / 3)
    region = random.integers(regions, size=examples + dev)
    truth = region % 3
    usual = (truth + (region < misled * regions)) % 3
    teachers, given = scores(usual, mix, 2.0, random), slipped(usual, 0.03, 3, random)[:examples]
    vectors = random.standard_normal((regions, 24))[region] + 0.6 * random.standard_normal((len(region), 24))
    known = build_evidence(teachers[:, :examples], given, teachers[:, examples:], truth[examples:], seed)
    views = [vectors, random.standard_normal(vectors.shape)]
    return Simulated(replace(known, features=Features.of(views, 2)), truth[:examples], random)


def with_sources(world, **answer):
    """Each function gives a source's answers from the true classes. -1 is no answer."""
    known, sure = world.evidence, np.vstack([np.eye(len(world.evidence.mix)), world.evidence.mix * np.nan])
    examples, trusted = known.examples, known.trusted
    for name, of in answer.items():
        answers = sure[of(np.append(world.truth, trusted.given))]
        examples = examples.with_source(name, answers[: len(examples)])
        trusted = trusted.with_source(name, answers[len(examples) :])
    return replace(world, evidence=replace(known, examples=examples, trusted=trusted))
