"""What a belief on each class, and votes that are sets, make of a multi-label example's label."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from urc2_tasks.methods.arrays import Floats, Ints, Mask, sums_by
from urc2_tasks.methods.belief.decision_rule import Decisions

SUGGESTED_FROM = 0.3
"""Each set that is suggested must be numbered, so faint doubts get none."""


class LabelSets(Protocol):
    """Numbers the sets of classes."""

    def cells(self, labels: Ints) -> Mask: ...

    def labels(self, cells: Mask) -> Ints:
        """A set that has no number yet gets one."""


@dataclass(frozen=True)
class SetDecisions(Decisions):
    """Each cell is decided by itself. `belief` has the chance that each class applies."""

    sets: LabelSets

    @cached_property
    def flips(self) -> Mask:
        """The cells that the belief would change."""
        return np.asarray(self._gains > 0)

    @cached_property
    def favoured(self) -> Ints:
        return self._with(self.flips, self.given)

    @cached_property
    def labels(self) -> Ints:
        """A cell changes only to what a voter said of it."""
        named = self.votes.naming_classes()
        differs = self.sets.cells(named.answer) != self._given[named.example]
        disputed = sums_by(named.example, differs.astype(float), len(self.given)) > 0
        return self._with(self.flips & disputed & ~self.set_aside[:, None], self.given)

    @cached_property
    def split(self) -> Mask:
        return np.asarray(self.doubt(self.labels) > 1 / (1 + self.rules.caution))

    @property
    def sureness(self) -> Floats:
        return np.asarray(np.maximum(self._gains, 0).sum(axis=1))

    def distance(self, labels: Ints, others: Ints) -> Ints:
        return np.asarray((self.sets.cells(labels) != self.sets.cells(others)).sum(axis=1))

    def doubt(self, labels: Ints) -> Floats:
        """That of its most doubtful cell."""
        return np.asarray(self._wrong(labels).max(axis=1))

    def suggestions(self, labels: Ints) -> Ints:
        wrong = self._wrong(labels)
        most = wrong.max(axis=1, keepdims=True)
        flips = ((wrong > 0.5) | (wrong == most)) & (most >= SUGGESTED_FROM)
        return np.where(flips.any(axis=1), self._with(flips, labels), -1)

    def cell_value(self, standing: Ints, hits: Floats, false_alarms: Floats, room: Ints) -> Floats:
        """In cells: as `vote_value`, from a voter with these chances of marking each class."""
        has, caution = self.sets.cells(standing), self.rules.caution
        kept = has == self._given
        wrong = self._wrong(standing)
        wrong, right = wrong * np.where(kept, 1, caution), (1 - wrong) * np.where(kept, caution, 1)
        rightly, wrongly = np.where(has, 1 - false_alarms, hits), np.where(has, 1 - hits, false_alarms)
        value = np.zeros(len(standing))
        for votes in range(1, int(room.max(initial=0)) + 1):
            gain = np.maximum(wrong * rightly**votes - right * wrongly**votes, 0).sum(axis=1)
            value = np.where(votes <= room, np.maximum(value, gain / votes), value)
        return value

    @cached_property
    def _backed(self) -> Mask:
        """A change of some cells follows the voters who asked for those."""
        named = self.votes.naming_classes()
        agreed = np.bincount(named.example, named.answer == self.labels[named.example], len(self.given))
        return np.asarray((2 * agreed >= self._named) | (self.labels != self.given))

    @cached_property
    def _given(self) -> Mask:
        return self.sets.cells(self.given)

    @cached_property
    def _gains(self) -> Floats:
        wrong = self._wrong(self.given)
        return wrong - self.rules.caution * (1 - wrong)

    def _wrong(self, labels: Ints) -> Floats:
        return np.where(self.sets.cells(labels), 1 - self.belief, self.belief)

    def _with(self, flips: Mask, labels: Ints) -> Ints:
        rows, found = np.flatnonzero(flips.any(axis=1)), labels.copy()
        found[rows] = self.sets.labels(self.sets.cells(labels[rows]) ^ flips[rows])
        return found
