"""How often each named voter is right, and how far voters agree.

The model is Dawid and Skene's (1979), shrunk so that it needs few votes. It is first fitted with one accuracy
for each voter, which starts from the team's, and then with a confusion matrix for each.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import betaincinv, logit, softmax

from urc2_tasks.methods.aggregation.confusions import with_confusions
from urc2_tasks.methods.aggregation.habits import Habit, find_habits
from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import Floats, Ints

USUAL, MOST_TRUSTED = 0.8, 0.9
"""The team's accuracy before any vote, and the most that a voter is credited with for being in it."""
LIKE_TEAM = 5.0
"""How many votes it takes to outweigh the team's accuracy."""
LIKE_ANY = 3.0
"""Imagined examples of each class, so that one example cannot vouch for itself."""
MISLED = 0.05
"""The first fit gives the steadier accuracies, unless voters who lean moved its class shares by this much."""
SWEEPS, SETTLED = 100, 1e-3
JOINTLY = 500
"""The intervals of this many of the busiest voters allow for the doubt about each other."""
TAILS = (0.025, 0.975)


@dataclass(frozen=True)
class Voters:
    posterior: Floats
    """(examples, classes)."""
    accuracy: Floats
    """The chance that each voter names the true class, on examples like those that they voted on."""
    low: Floats
    high: Floats
    checked: Ints
    """How many of each voter's votes something else bears on. With none, the figures are the prior's."""
    habits: list[Habit]


@dataclass(frozen=True)
class Agreement:
    examples: int
    """With at least two votes."""
    pairwise: float | None
    """The share of the pairs of votes on one example that agree."""
    alpha: float | None
    """Krippendorff's, for nominal classes."""


def agreement(tally: Ints) -> Agreement:
    counts = tally[tally.sum(axis=1) >= 2].astype(float)
    if not len(counts):
        return Agreement(0, None, None)
    votes, by_class = counts.sum(axis=1), counts.sum(axis=0)
    differing = votes**2 - (counts**2).sum(axis=1)
    by_chance = (votes.sum() ** 2 - by_class @ by_class) / (votes.sum() - 1)
    alpha = float(1 - (differing / (votes - 1)).sum() / by_chance) if by_chance else None
    return Agreement(len(counts), float(1 - differing.sum() / (votes @ (votes - 1))), alpha)


def fit_voters(cast: Votes, examples: int, classes: int) -> Voters:
    """A lone vote tests nobody."""
    voters, votes = int(cast.voter.max(initial=-1)) + 1, cast.naming_classes()
    checked = np.flatnonzero(np.bincount(votes.example, minlength=examples) >= 2)
    tested = votes.among(checked)
    labellers = _SparseVotes(tested, len(checked), voters, classes)
    skill = labellers.settle(softmax(labellers.tally.toarray() * np.log(4 * classes), axis=1))
    plain = _SparseVotes(votes, examples, voters, classes).belief(skill)
    posterior = with_confusions(votes, plain, skill.team)
    moved = np.abs(labellers.skill(posterior[checked]).mix - skill.mix).sum() / 2
    belief = (posterior if moved > MISLED else plain)[checked]
    accuracy = labellers.skill(belief).accuracy
    worth = labellers.worth(belief, accuracy)
    low, high = (betaincinv(worth * accuracy, worth * (1 - accuracy), tail).astype(float) for tail in TAILS)
    return Voters(posterior, accuracy, low, high, labellers.cast, find_habits(tested, posterior[checked]))


@dataclass(frozen=True)
class _Skill:
    team: float
    accuracy: Floats
    mix: Floats


class _SparseVotes:
    """Votes as sparse matrices, so that nothing has the size of votes × classes or examples × voters."""

    def __init__(self, votes: Votes, examples: int, voters: int, classes: int) -> None:
        self._votes, self._voters, self._classes = votes, voters, classes
        self.cast, ones = np.bincount(votes.voter, minlength=voters), np.ones(len(votes))
        self.tally = sparse.csr_array((ones, (votes.example, votes.answer)), shape=(examples, classes))

    def settle(self, belief: Floats) -> _Skill:
        """Expectation-maximisation."""
        for _ in range(SWEEPS):
            skill = self.skill(belief)
            belief, before = self.belief(skill), belief
            if np.abs(belief - before).max(initial=0) < SETTLED:
                break
        return skill

    def skill(self, belief: Floats) -> _Skill:
        votes, classes = self._votes, self._classes
        right = np.bincount(votes.voter, belief[votes.example, votes.answer], self._voters)
        weight = 1 / (self.cast + LIKE_TEAM)
        team = min(float((USUAL + weight @ right) / (1 + weight @ self.cast)), MOST_TRUSTED)
        mix = (belief.sum(axis=0) + LIKE_ANY) / (len(belief) + LIKE_ANY * classes)
        return _Skill(team, (right + LIKE_TEAM * team) * weight, mix)

    def belief(self, skill: _Skill) -> Floats:
        votes, logs = self._votes, np.tile(np.log(skill.mix), (self.tally.shape[0], 1))
        odds = logit(skill.accuracy) + np.log(self._classes - 1)
        np.add.at(logs, (votes.example, votes.answer), odds[votes.voter])
        return np.asarray(softmax(logs, axis=1))

    def worth(self, belief: Floats, accuracy: Floats) -> Floats:
        """How many votes on known truths would tell as much of each voter, by Louis's (1982) information.

        Two voters who only meet each other are worth little, as either may be the one who errs.
        """
        votes, each = self._votes, accuracy * (1 - accuracy)
        right, complete = belief[votes.example, votes.answer], (self.cast + LIKE_TEAM) * each
        information = complete - np.bincount(votes.voter, right * (1 - right), self._voters)
        variance = 1 / np.maximum(information, LIKE_TEAM * each)
        busiest = np.argsort(-self.cast, kind="stable")[:JOINTLY]

        def products(values: Floats, rows: Ints) -> Floats:
            shape = (int(rows.max(initial=0)) + 1, self._voters)
            matrix = sparse.csc_array((values, (rows, votes.voter)), shape=shape)[:, busiest]
            return np.asarray((matrix.T @ matrix).toarray())

        same_answer = np.unique(votes.example * self._classes + votes.answer, return_inverse=True)[1]
        missing = products(np.sqrt(right), same_answer) - products(right, votes.example)
        prior = LIKE_TEAM * each[busiest]
        gains, axes = np.linalg.eigh((np.diag(complete[busiest]) - missing) / np.sqrt(np.outer(prior, prior)))
        variance[busiest] = axes**2 @ (1 / np.maximum(gains, 1)) / prior
        return np.asarray(1 / (variance * each))
