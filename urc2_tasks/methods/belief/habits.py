"""What each voter answers when they are not attentive: a class that they lean to, or one that they confuse.

A voter's answers on one true class start from their answers on all, which start from the team's.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import Floats, Ints, sums_by

LIKE_SELF, LIKE_TEAM, LIKE_ANY = 3.0, 5.0, 3.0
"""How many such votes it takes to outweigh the voter's lean, the team's, and an even spread."""
SWEEPS = 30
FEWEST_VOTES = 20
CLEAR_GAIN = 3.0
"""In nats. Habits must predict the votes this much better than answers at random."""


@dataclass(frozen=True)
class Habits:
    keys: Ints
    """Each voter and answer that has occurred, as one sorted number."""
    counts: Floats
    """For each key and true class, the votes that were put down to habit. One is left out, so that no vote
    explains itself."""
    totals: Floats
    """(voters, true classes)."""
    leans: Floats
    """(voters, answers)."""

    @classmethod
    def of(cls, votes: Votes, shares: Floats) -> Self:
        """`shares` has the chance, for each vote and true class, that habit gave the vote."""
        voters, classes = votes.voter.max() + 1, shares.shape[1]
        keys, places = np.unique(votes.voter * classes + votes.answer, return_inverse=True)
        largest, answered = np.zeros((len(keys), classes)), np.zeros((voters, classes))
        np.maximum.at(largest, places, shares)
        others = np.maximum(sums_by(places, shares, len(keys)) - largest, 0)
        answered.flat[keys] = others.sum(axis=1)
        team = (answered.sum(axis=0) + LIKE_ANY / classes) / (answered.sum() + LIKE_ANY)
        leans = (answered + LIKE_TEAM * team) / (answered.sum(axis=1, keepdims=True) + LIKE_TEAM)
        return cls(keys, others, sums_by(keys // classes, others, voters), leans)

    def chances(self, votes: Votes) -> Floats:
        """Of each vote under each true class."""
        voters, classes = self.leans.shape
        known, keys = np.minimum(votes.voter, voters - 1), votes.voter * classes + votes.answer
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        counts = self.counts[places] * (self.keys[places] == keys)[:, None]
        found = (counts + LIKE_SELF * self.leans[known, votes.answer, None]) / (
            self.totals[known] + LIKE_SELF
        )
        return np.asarray(np.where((votes.voter < voters)[:, None], found, 1 / classes))

    def accuracies(self, voters: int, mix: Floats) -> Floats:
        """How often each voter's habit names the true class."""
        voter, answer = np.divmod(np.arange(voters * len(mix)), len(mix))
        right = [
            self.chances(Votes(voter[rows], voter[rows], answer[rows])).diagonal() @ mix
            for rows in np.split(np.arange(len(voter)), voters)
        ]
        return np.array(right)


def find_habits(votes: Votes, others: Floats, careful: Floats, attention: Floats) -> Habits | None:
    """For each vote, `others` is the belief without it, and `careful` its chance from an attentive voter."""
    if len(votes) < FEWEST_VOTES:
        return None
    classes, cast = others.shape[1], np.bincount(votes.voter)
    attentive, by_habit = np.einsum("ij,ij->i", others, careful), np.full_like(others, 1 / classes)
    heeds = expit(attention)[votes.voter]
    before = np.log(heeds * attentive + (1 - heeds) / classes).sum()
    heeds = np.full(len(votes), 0.5)
    for _ in range(SWEEPS):
        shares = (1 - heeds)[:, None] * others * by_habit
        shares /= (heeds * attentive + shares.sum(axis=1))[:, None]
        habits = Habits.of(votes, shares)
        by_habit, own = habits.chances(votes), shares.sum(axis=1)
        team = (own.sum() + 1) / (len(own) + 2)
        lapses = np.bincount(votes.voter, own)[votes.voter] - own
        heeds = 1 - (lapses + LIKE_TEAM * team) / (cast[votes.voter] - 1 + LIKE_TEAM)
    after = np.log(heeds * attentive + (1 - heeds) * np.einsum("ij,ij->i", others, by_habit)).sum()
    # Each count that habit explains is a parameter, as far as votes have gone into it.
    parameters = (habits.counts / (habits.counts + LIKE_SELF)).sum() / 2
    return habits if after - before > CLEAR_GAIN + parameters else None
