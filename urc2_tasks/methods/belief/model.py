"""One probability over classes for each example, from every source weighted by its measured reliability.

    belief(y) ∝ teachers(y)^a · P(given | y) · exp(c·[y = given]) · ∏ source(y)^d · ∏ P(vote | y)

An attentive voter names the true class with log-odds h. Otherwise the vote goes to a class that the teachers
favour (by e) or that the label names (by f), since what misleads one reader misleads the next. Each voter is
attentive for a share of their votes, and answers at random or by habit in the rest. All of these are fitted
to the votes, which are asked for by what is already known, so the likelihood needs no sampling weights.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import Floats, normalised, rows_of, sums_by, sums_of_others
from urc2_tasks.methods.belief.evidence import REGION, TEACHERS, Evidence
from urc2_tasks.methods.belief.habits import Habits, find_habits

LABEL, VOTERS, TEACHERS_BIAS, LABEL_BIAS = "label", "voters", "teachers_lure", "label_lure"
"""The names of c, h, e and f."""
PRIORS = {
    TEACHERS: (1.0, 0.25),
    LABEL: (0.0, 3.0),
    REGION: (1.0, 0.5),
    VOTERS: (2.0, 1.0),
    TEACHERS_BIAS: (0.5, 0.25),
    LABEL_BIAS: (1.0, 1.0),
}
"""The mean and spread of each weight's normal prior, which take teachers and labels as they appear."""
MEASURED = (1.0, 0.25)
"""That of any other table, which comes with the weight that it has earned so far."""
ATTENTION, ATTENTION_SPREAD = 3.0, 2.0
"""The prior of a voter's attention, in log-odds."""
UNSEEN = 1e-3
"""The belief that is kept for an error which no source hints at, so that enough votes always win."""
STEP = 1e-5
"""Of the finite differences that give the posterior's curvature."""
DRAWS, TAILS = 400, (0.025, 0.975)
"""Of a voter's interval."""


@dataclass(frozen=True)
class Reliability:
    weights: Mapping[str, float]
    attention: Floats
    """Each voter's, in log-odds."""
    mix: Floats
    habits: Habits | None = None
    nearness: Floats | None = None

    @property
    def accuracy(self) -> float:
        """Of an attentive voter, on examples like those that were asked about."""
        return float(expit(self.weights[VOTERS]))

    def before_votes(self, evidence: Evidence) -> Floats:
        return (1 - UNSEEN) * _sourced(self.weights, evidence) + UNSEEN * self.mix

    def belief(self, evidence: Evidence, votes: Votes) -> Floats:
        votes, belief = votes.naming_classes(), self.before_votes(evidence)
        voted, rows = np.unique(votes.example, return_inverse=True)
        each = _Votes(self, evidence[voted], replace(votes, example=rows))
        belief[voted] = normalised(np.log(belief[voted]) + each.logs())[0]
        return belief

    def guesses(self, votes: Votes) -> Floats | float:
        """The chance of each vote under each true class, from a voter who is not attentive."""
        return self.habits.chances(votes) if self.habits else 1 / len(self.mix)

    def bias(self, evidence: Evidence) -> Floats:
        """Where a voter's slips go."""
        by_teachers, by_label = self.weights[TEACHERS_BIAS], self.weights[LABEL_BIAS]
        logits = by_teachers * evidence.teachers + (1 - by_teachers) * np.log(self.mix)
        logits[np.arange(len(evidence)), evidence.given] += by_label
        # A line search may try a lure under which every other class rounds to 0.
        return np.maximum(normalised(logits)[0], 1e-100)


class ReliabilityFit:
    """The posterior of the reliabilities."""

    def __init__(self, evidence: Evidence, mix: Floats, votes: Votes, nearness: Floats | None = None) -> None:
        votes, voters = votes.naming_classes(), int(votes.voter.max(initial=-1)) + 1
        voted, rows = np.unique(votes.example, return_inverse=True)
        self._evidence, self._votes = evidence[voted], replace(votes, example=rows)
        self._mix, self._nearness = mix, nearness
        self.names = [*evidence.sources, LABEL, VOTERS, TEACHERS_BIAS, LABEL_BIAS]
        priors = [PRIORS.get(name, MEASURED) for name in self.names]
        self._centre, self._spread = np.array(priors + [(ATTENTION, ATTENTION_SPREAD)] * voters).T
        self._habits: Habits | None = None
        self._values = self._likeliest()
        for _ in range(2):  # At first the weights have explained some of the habits away.
            best = self._reliability(self._values)
            if (habits := find_habits(self._votes, *self._each_alone(best), best.attention)) is None:
                break
            self._habits = habits
            self._values = self._likeliest()
        self.best = self._reliability(self._values)

    def draws(self, count: int, random: np.random.Generator) -> tuple[list[Reliability], Floats]:
        """An importance sample of the weights, and the logarithms of its importance."""
        size = len(self.names)
        best, spread = self._values[:size], self._spread[:size]

        def loss(weights: Floats) -> tuple[float, Floats]:
            return self._loss(np.append(weights, self.best.attention))

        slopes = np.array([loss(best + step)[1] for step in STEP * np.eye(size)])
        curvature = (slopes - loss(best)[1])[:, :size] / STEP
        sharpness, axes = np.linalg.eigh((curvature + curvature.T) / 2 * np.outer(spread, spread))
        steps = random.standard_normal((count, size))
        # A little wider than the Laplace approximation, as the posterior is skewed.
        drawn = best + 1.2 * (steps / np.sqrt(np.maximum(sharpness, 1))) @ axes.T * spread
        logs = np.array([-loss(one)[0] if one[self.names.index(VOTERS)] >= 0 else -np.inf for one in drawn])
        found = [self._reliability(np.append(one, self.best.attention)) for one in drawn]
        return found, logs + (steps**2).sum(axis=1) / 2

    def resampled(self, random: np.random.Generator, count: int = 100) -> list[Reliability]:
        drawn, logs = self.draws(count, random)
        return [drawn[n] for n in random.choice(count, count, p=softmax(logs))]

    def voter_accuracies(self, drawn: list[Reliability], random: np.random.Generator) -> Floats:
        """(voters, 3): the chance that each names the true class, as the belief takes it, and its interval.

        `drawn` are equally likely weights. Attention is drawn for each voter, given the other votes.
        """
        best, votes, classes = self.best, self._votes, len(self._mix)
        others, careful = self._each_alone(best)
        guessed = (others * best.guesses(votes)).sum(axis=1)
        lucky = np.full(len(best.attention), 1 / classes)
        if best.habits:
            lucky = best.habits.accuracies(len(lucky), self._mix)
        grid = np.linspace(-4, 3, 71)
        heeds = expit(ATTENTION + ATTENTION_SPREAD * grid)
        chances = np.outer((others * careful).sum(axis=1), heeds) + np.outer(guessed, 1 - heeds)
        posterior = softmax(sums_by(votes.voter, np.log(chances), len(best.attention)) - grid**2 / 2, axis=1)
        shares = np.array([random.choice(heeds, DRAWS, p=its) for its in posterior]).reshape(-1, DRAWS)
        attentive = random.choice([one.accuracy for one in drawn], DRAWS)
        low, high = np.quantile(lucky[:, None] + shares * (attentive - lucky[:, None]), TAILS, axis=1)
        value = lucky + expit(best.attention) * (best.accuracy - lucky)
        return np.column_stack([value, np.minimum(low, value), np.maximum(high, value)])

    def _each_alone(self, reliability: Reliability) -> tuple[Floats, Floats]:
        """For each vote, the belief without it, and its chance from an attentive voter."""
        each, belief = (
            _Votes(reliability, self._evidence, self._votes),
            reliability.belief(self._evidence, self._votes),
        )
        return normalised(np.log(belief[self._votes.example] / each.likelihood + 1e-300))[0], each.careful

    def _likeliest(self) -> Floats:
        # The true class is the one that most people name. Otherwise bad labels and bad voters look alike.
        bounds = [(-np.inf, np.inf)] * len(self._centre)
        bounds[self.names.index(VOTERS)] = (0.0, np.inf)
        sceptical = self._centre.copy()
        sceptical[self.names.index(LABEL)] -= 2 * PRIORS[LABEL][1]

        def loss(scaled: Floats) -> tuple[float, Floats]:
            value, gradient = self._loss(scaled * self._spread)
            return value, gradient * self._spread

        fits = [
            minimize(
                loss, start / self._spread, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxcor": 40}
            )
            for start in (self._centre, sceptical)
        ]
        return np.asarray(min(fits, key=lambda fit: fit.fun).x * self._spread)

    def _reliability(self, values: Floats) -> Reliability:
        weights = dict(zip(self.names, values, strict=False))
        return Reliability(weights, values[len(self.names) :], self._mix, self._habits, self._nearness)

    def _loss(self, values: Floats) -> tuple[float, Floats]:
        value, slopes, by_attention = _vote_likelihood(self._reliability(values), self._evidence, self._votes)
        distance = (values - self._centre) / self._spread
        gradient = np.append([slopes[name] for name in self.names], by_attention)
        return distance @ distance / 2 - value, distance / self._spread - gradient


class _Votes:
    """Each vote's chance under each true class, (votes, classes), with the parts of its derivatives."""

    def __init__(self, reliability: Reliability, evidence: Evidence, votes: Votes) -> None:
        self._evidence, self._votes, self._mix = evidence, votes, reliability.mix
        self.answers, self.classes = (np.arange(len(votes)), votes.answer), len(reliability.mix)
        self._tempted, near = reliability.bias(evidence), reliability.nearness
        self._elsewhere = sums_of_others if near is None else lambda values: (near @ values.T).T
        self._others = self._elsewhere(self._tempted)
        slip = (1 - reliability.accuracy) * self._tempted[votes.example, votes.answer]
        self.careful = slip[:, None] / rows_of(self._others, votes.example)
        if near is not None:
            self.careful *= near[votes.answer]
        self.careful[self.answers] = reliability.accuracy
        self.attention = expit(reliability.attention)[votes.voter]
        # A line search may try an attention and an accuracy that both round to 1.
        guessing = np.maximum(1 - self.attention, np.finfo(float).eps)
        self.guesses = reliability.guesses(votes)
        self.likelihood = self.attention[:, None] * self.careful + guessing[:, None] * self.guesses

    def logs(self) -> Floats:
        """Of all the votes on each example."""
        return sums_by(self._votes.example, np.log(self.likelihood), len(self._evidence))

    def by_bias(self, slips: Floats) -> Iterator[float]:
        """The derivatives by e and by f of the careful votes' log-chances, summed with these weights."""
        evidence, votes = self._evidence, self._votes
        each = slips.sum(axis=1)
        shares = sums_by(votes.example, slips, len(evidence)) / self._others
        usual = self._elsewhere(shares) * self._tempted
        pull = evidence.teachers - np.log(self._mix)
        yield each @ pull[votes.example, votes.answer] - (usual * pull).sum()
        to_label = votes.answer == evidence.given[votes.example]
        yield each @ to_label - usual[np.arange(len(evidence)), evidence.given].sum()


def weighted_sum(weights: Mapping[str, float], sources: Mapping[str, Floats], label: Floats) -> Floats:
    """The label's table, and each source's by its weight."""
    return sum((weights[name] * table for name, table in sources.items()), label)


def _sourced(weights: Mapping[str, float], evidence: Evidence) -> Floats:
    logits = weighted_sum(weights, evidence.sources, evidence.label)
    logits[np.arange(len(evidence)), evidence.given] += weights[LABEL]
    return normalised(logits)[0]


def _vote_likelihood(
    reliability: Reliability, evidence: Evidence, votes: Votes
) -> tuple[float, dict[str, float], Floats]:
    """The log-likelihood of the votes, and its slopes by each weight and by each voter's attention."""
    sourced = _sourced(reliability.weights, evidence)
    start = (1 - UNSEEN) * sourced + UNSEEN * reliability.mix
    each = _Votes(reliability, evidence, votes)
    belief, totals = normalised(np.log(start) + each.logs())
    explained = belief * (1 - UNSEEN) * sourced / start
    surprise = explained - explained.sum(axis=1, keepdims=True) * sourced
    per_vote = rows_of(belief, votes.example) * each.attention[:, None] / each.likelihood
    careful = per_vote * each.careful
    heed = (1 - each.attention) * (careful.sum(axis=1) - (per_vote * each.guesses).sum(axis=1))
    accuracy = careful[each.answers].sum() - reliability.accuracy * careful.sum()
    careful[each.answers] = 0
    slopes = {name: (surprise * table).sum() for name, table in evidence.sources.items()}
    slopes |= {LABEL: surprise[np.arange(len(evidence)), evidence.given].sum(), VOTERS: accuracy}
    slopes |= zip((TEACHERS_BIAS, LABEL_BIAS), each.by_bias(careful), strict=True)
    return (
        float(totals.sum()),
        slopes,
        np.bincount(votes.voter, heed, len(reliability.attention)).astype(float),
    )
