"""What a belief and the votes make of each label."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from urc2_tasks.methods.aggregation.votes import DROP, KEEP_HARD, SKIP, Votes
from urc2_tasks.methods.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Rules:
    """What the user wants. Each is a setting of the same name."""

    caution: float
    max_class_loss: float
    llm_trial: int
    max_votes: int
    waves: int
    audit: int
    random_share: float
    min_gain: float

    @classmethod
    def among(cls, settings: Mapping[str, Any]) -> Self:
        return cls(**{name: settings[name] for name in cls.__annotations__})


@dataclass(frozen=True)
class Decisions:
    belief: Floats
    given: Ints
    votes: Votes
    rules: Rules

    @cached_property
    def stakes(self) -> Floats:
        """Breaking a label costs `caution` times what fixing one gains."""
        stakes = self.belief.copy()
        stakes[self._rows, self.given] *= self.rules.caution
        return stakes

    @cached_property
    def favoured(self) -> Ints:
        return np.asarray(self.stakes.argmax(axis=1))

    @cached_property
    def answered(self) -> Mask:
        return np.isin(self._rows, self.votes.example[self.votes.answer != SKIP])

    @cached_property
    def tally(self) -> Ints:
        return self.votes.tally(*self.belief.shape)

    @cached_property
    def dropped(self) -> Mask:
        return np.asarray(self._count(DROP) > self._count(KEEP_HARD) + self._named)

    @cached_property
    def set_aside(self) -> Mask:
        """Where at least half of the answers are keep-hard or drop."""
        aside: Mask = self._count(DROP) + self._count(KEEP_HARD) >= self._named
        return self.answered & aside

    @cached_property
    def labels(self) -> Ints:
        """A label changes only to a class that a voter named."""
        named = self.tally[self._rows, self.favoured] > 0
        return np.where(named & ~self.set_aside, self.favoured, self.given)

    @cached_property
    def split(self) -> Mask:
        """Where the label is not `caution` times as likely as every other class."""
        rivals = self.belief.copy()
        rivals[self._rows, self.labels] = 0
        return np.asarray(self.belief[self._rows, self.labels] < self.rules.caution * rivals.max(axis=1))

    @cached_property
    def room(self) -> Ints:
        """How many more votes each example may get."""
        cast = np.bincount(self.votes.example, minlength=len(self.given))
        return np.where(self.set_aside, 0, np.maximum(self.rules.max_votes - cast, 0))

    @cached_property
    def outcomes(self) -> np.ndarray:
        """Of the answered examples. An `unsettled` one ran out of budget, so a later chain may ask again."""
        backed, changed = self._backed, self.labels != self.given
        cases = {
            "dropped": self.dropped,
            "relabelled": changed & backed,
            "kept_hard": ~changed & (self.set_aside | (self.split & (self.room == 0))),
            "unsettled": ~changed & self.split,
            "confirmed": backed,
        }
        first = np.select(list(cases.values()), list(range(len(cases))), len(cases))
        return np.array([*cases, "outweighed"], dtype=object).take(first)

    def distance(self, labels: Ints, others: Ints) -> Ints:
        return np.asarray(labels != others, dtype=np.int64)

    def doubt(self, labels: Ints) -> Floats:
        """The belief that each of these is wrong."""
        return against(self.belief, labels)[0]

    def suggestions(self, labels: Ints) -> Ints:
        """The likeliest label but these, or -1."""
        return against(self.belief, labels)[1]

    @property
    def sureness(self) -> Floats:
        """By how much the favoured label leads the given one."""
        return np.asarray(self.belief[self._rows, self.favoured] - self.belief[self._rows, self.given])

    def vote_value(self, standing: Ints, bias: Floats, accuracy: float, room: Ints) -> Floats:
        """The best gain per vote of asking up to `room` times, for as long as the votes name one other class.

        `standing` is the label that an example has without them. Looking only one vote ahead would find
        nothing to gain wherever it takes two to change a label.
        """
        rows, slips = self._rows, bias.copy()
        slips[rows, standing] = 0
        slips *= (1 - accuracy) / slips.sum(axis=1, keepdims=True)
        right, stakes = self.belief[rows, standing], self.stakes
        value, cost = np.zeros(len(rows)), np.ones(len(rows))
        for votes in range(1, int(room.max(initial=0)) + 1):
            gain = np.maximum(stakes * accuracy**votes - stakes[rows, standing, None] * slips**votes, 0)
            gain[rows, standing] = 0
            value = np.where(votes <= room, np.maximum(value, gain.sum(axis=1) / cost), value)
            cost += (1 - right) * accuracy**votes + right * (slips**votes).sum(axis=1)
        return value

    @cached_property
    def _backed(self) -> Mask:
        """Where the label is a commonest answer."""
        return np.asarray(self.tally[self._rows, self.labels] == self.tally.max(axis=1))

    @cached_property
    def _named(self) -> Ints:
        """How many answers on each example give it a label."""
        return np.bincount(self.votes.naming_classes().example, minlength=len(self.given))

    @property
    def _rows(self) -> Ints:
        return np.arange(len(self.given))

    def _count(self, answer: int) -> Ints:
        return np.bincount(self.votes.example[self.votes.answer == answer], minlength=len(self.given))


def against(belief: Floats, labels: Ints) -> tuple[Floats, Ints]:
    """The doubt on each label, and the likeliest other class."""
    is_label = labels[:, None] == np.arange(belief.shape[1])
    return 1 - (belief * is_label).sum(axis=1), np.where(is_label, -1, belief).argmax(axis=1)
