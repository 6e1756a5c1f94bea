"""How many labels are wrong, from truths drawn as the evidence allows.

Two things that votes cannot show get a free factor on the odds of an error: voters may as a group lean to or
from the given labels, and errors that the teachers share are rarely voted on. A trusted dev set narrows both,
as it shows how many mistakes the teachers make in all.
"""

from dataclasses import replace

import numpy as np
from scipy import stats
from scipy.special import softmax

from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import MANY_CLASSES, Floats, Ints, Mask, sample_classes
from urc2_tasks.methods.belief.decision_rule import Decisions
from urc2_tasks.methods.belief.evidence import Evidence
from urc2_tasks.methods.belief.model import Reliability
from urc2_tasks.methods.belief.policy import Judgement
from urc2_tasks.methods.belief.shortlist import Shortlist
from urc2_tasks.methods.routing import top

CANDIDATES, TRUTHS = 600, 300
SAMPLE = 3000
"""Examples on which a candidate is compared with dev."""
SPREADS = np.array([0.35, 0.7])
"""Of the two factors' logarithms: the first is within 2 either way, and the second within 4, at 95%."""
LOW = 0.01
"""The quantile of the draws that is given as the least number of wrong labels."""
MORE_VOTES, WAVES = 100, 4
FACTORS = np.linspace(-4, 4, 41)
"""Logarithms of a factor on a group's odds of an error."""
GROUP_SPREADS = (0.1, 0.25, 0.5, 1.0, 1.5)
"""How much groups may differ. The groups themselves show which it is."""


class PosteriorSamples:
    """Equally likely settings of everything that is unknown."""

    def __init__(self, judgement: Judgement, seed: int) -> None:
        self._judgement, self.random = judgement, np.random.default_rng(seed)
        self._all = _worlds(judgement, judgement.evidence.examples, judgement.votes)
        reliabilities, logs = judgement.fit.draws(CANDIDATES, self.random)
        candidates = list(zip(reliabilities, self.random.normal(0, SPREADS, (CANDIDATES, 2)), strict=True))
        if judgement.dev_is_alike:
            logs += self._fit_with_dev(candidates)
        self._chosen = [candidates[n] for n in self.random.choice(CANDIDATES, TRUTHS, p=softmax(logs))]
        self.reliabilities = [reliability for reliability, _ in self._chosen]

    def __len__(self) -> int:
        return len(self._chosen)

    def draw(self, number: int) -> tuple[Reliability, Ints]:
        """The reliabilities, and a true class for every example."""
        reliability, factors = self._chosen[number]
        return reliability, self._all.truth(reliability, factors, self.random)

    def _fit_with_dev(self, candidates: list[tuple[Reliability, Floats]]) -> Floats:
        examples, trusted = self._judgement.evidence.examples, self._judgement.evidence.trusted
        rows = np.sort(self.random.permutation(len(examples))[:SAMPLE])
        worlds = _worlds(self._judgement, examples[rows], self._judgement.votes.among(rows))
        accuracy = [worlds.teachers_right(*candidate) / len(rows) for candidate in candidates]
        right = (trusted.teachers.argmax(axis=1) == trusted.given).sum()
        return np.asarray(stats.binom.logpmf(right, len(trusted), accuracy))


def at_least(values: Floats) -> tuple[float, float]:
    """The median, and the low end. A high end would miss errors that labels, models and voters share."""
    middle, low = np.quantile(values, [0.5, LOW])
    return float(middle), float(low)


class _Worlds:
    """The truth of some examples under a setting of the weights and of the two factors."""

    def __init__(self, evidence: Evidence, votes: Votes) -> None:
        self._evidence, self._votes = evidence, votes
        self._rows, self._picks = np.arange(len(evidence)), evidence.teachers.argmax(axis=1)
        self._unseen: Mask = self._picks == evidence.given
        self._unseen[votes.example] = False

    def truth(self, reliability: Reliability, factors: Floats, random: np.random.Generator) -> Ints:
        return sample_classes(self._belief(reliability, factors), random)

    def teachers_right(self, reliability: Reliability, factors: Floats) -> float:
        """The expected count."""
        return float(self._belief(reliability, factors)[self._rows, self._picks].sum())

    def _belief(self, reliability: Reliability, factors: Floats) -> Floats:
        belief = reliability.belief(self._evidence, self._votes)
        return _leaning(belief, self._evidence.given, factors[0] + factors[1] * self._unseen)


class _ShortlistedWorlds:
    """The same, with only the voted examples weighed in full."""

    def __init__(self, evidence: Evidence, votes: Votes, fitted: Reliability) -> None:
        self._is_voted, voted = np.isin(np.arange(len(evidence)), votes.example), np.unique(votes.example)
        self._voted, others = _Worlds(evidence[voted], votes.among(voted)), evidence[~self._is_voted]
        self._list = Shortlist(others, fitted)
        self._picks = (self._list.classes == others.teachers.argmax(axis=1)[:, None]).argmax(axis=1)

    def truth(self, reliability: Reliability, factors: Floats, random: np.random.Generator) -> Ints:
        truth = np.empty(len(self._is_voted), dtype=np.int64)
        truth[self._is_voted] = self._voted.truth(reliability, factors, random)
        truth[~self._is_voted] = self._list.named(
            sample_classes(self._belief(reliability, factors), random), random
        )
        return truth

    def teachers_right(self, reliability: Reliability, factors: Floats) -> float:
        unvoted = self._belief(reliability, factors)[np.arange(len(self._picks)), self._picks].sum()
        return float(unvoted + self._voted.teachers_right(reliability, factors))

    def _belief(self, reliability: Reliability, factors: Floats) -> Floats:
        return _leaning(self._list.belief(reliability), 0, factors[0] + factors[1] * (self._picks == 0))


def _worlds(judgement: Judgement, evidence: Evidence, votes: Votes) -> _Worlds | _ShortlistedWorlds:
    if len(judgement.known.mix) > MANY_CLASSES:
        return _ShortlistedWorlds(evidence, votes, judgement.reliability)
    return _Worlds(evidence, votes)


def _leaning(belief: Floats, given: Ints | int, log_factors: Floats) -> Floats:
    belief[np.arange(len(belief)), given] *= np.exp(log_factors)
    return np.asarray(belief / belief.sum(axis=1, keepdims=True))


class Outlook:
    """The reliabilities and the gate stay as they are, though real votes would also inform them."""

    def __init__(self, judgement: Judgement) -> None:
        self._decisions, measured = judgement.decisions, judgement.reliability
        self._reliability = replace(measured, attention=np.append(measured.attention, np.inf))
        room = np.where(judgement.editable, judgement.decisions.room, 0)
        value = judgement.vote_value(judgement.labels, room)
        self._rows = np.sort(top(value + 1e-6 * judgement.doubt, room > 0, MORE_VOTES))
        self._evidence = judgement.evidence.examples[self._rows]
        self._bias = measured.bias(self._evidence)
        self._votes, self._labels = judgement.votes.among(self._rows), judgement.labels[self._rows]

    def saved(self, real: Reliability, truth: Ints, random: np.random.Generator) -> int:
        """How many fewer labels are wrong after the votes."""
        truth, votes = truth[self._rows], self._votes
        answers = real.bias(self._evidence) * (1 - np.eye(len(real.mix))[truth])
        answers *= (1 - real.accuracy) / answers.sum(axis=1, keepdims=True)
        answers[np.arange(len(truth)), truth] = real.accuracy
        for waves_left in range(WAVES, 0, -1):
            decisions, labels = self._rule(votes)
            room = np.minimum(decisions.room, waves_left)
            value = decisions.vote_value(labels, self._bias, self._reliability.accuracy, room)
            asked = top(value, room > 0, MORE_VOTES // WAVES)
            voter = np.full(len(asked), len(self._reliability.attention) - 1)
            votes += Votes(asked, voter, sample_classes(answers[asked], random))
        return int((self._labels != truth).sum() - (self._rule(votes)[1] != truth).sum())

    def _rule(self, votes: Votes) -> tuple[Decisions, Ints]:
        belief = self._reliability.belief(self._evidence, votes)
        decisions = replace(self._decisions, belief=belief, given=self._evidence.given, votes=votes)
        return decisions, np.where(decisions.answered, decisions.labels, self._labels)


def wrong_by_group(chances: Floats, groups: Ints, totals: Floats, seed: int) -> Floats:
    """(groups, 2): the expected count, and the least.

    `chances` that each label is wrong come from one error rate for all, which would flatter a bad group.
    So each group gets a factor on its odds. `totals` are draws of the count in all groups, which carry the
    model's doubt.
    """
    chances = np.clip(chances, 1e-4, 1 - 1e-4)
    random = np.random.default_rng(seed)
    sizes = np.bincount(groups)
    logs, counts, variances = np.empty((3, len(sizes), len(FACTORS)))
    for n, factor in enumerate(np.exp(FACTORS)):
        mass = factor * chances + 1 - chances
        shifted = factor * chances / mass
        logs[:, n] = np.bincount(groups, np.log(mass)) - sizes * np.log(1 + (factor - 1) * chances.mean())
        counts[:, n] = np.bincount(groups, shifted)
        variances[:, n] = np.bincount(groups, shifted * (1 - shifted))
    likelihood = softmax(logs, axis=1)
    priors = softmax(-np.square(FACTORS / np.array(GROUP_SPREADS)[:, None]) / 2, axis=1)
    evidence = np.maximum(likelihood @ priors.T, 1e-300)
    posterior = likelihood * ((softmax(np.log(evidence).sum(axis=0)) / evidence) @ priors)
    edges = posterior.cumsum(axis=1)
    picks = (random.random((len(sizes), len(totals), 1)) * edges[:, None, -1:] > edges[:, None]).sum(axis=2)
    mean, variance = (np.take_along_axis(one, picks, axis=1) for one in (counts, variances))
    expected = (posterior * counts).sum(axis=1) / posterior.sum(axis=1)
    # In each draw the groups add up to the whole, so that none can have more errors than that.
    draws = np.maximum(random.normal(mean, np.sqrt(variance)), 1e-9)
    low = np.quantile(draws * totals / draws.sum(axis=0), LOW, axis=1)
    value = np.minimum(expected / expected.sum() * np.median(totals), sizes)
    return np.column_stack([value, np.minimum(low, value)])
