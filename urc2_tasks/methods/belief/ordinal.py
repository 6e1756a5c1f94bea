"""Classes in an order: errors go mostly to a neighbour, and a label costs its distance from the truth."""

from functools import cached_property

import numpy as np

from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.belief.decision_rule import Decisions

DECAY = 6.0
"""In nats, how much rarer an error across the whole scale is taken to be than one that goes nowhere."""


def nearness(classes: int) -> Floats:
    """How readily each class is mistaken for each other, from 1 for a neighbour."""
    steps = _steps(classes)
    return np.asarray(np.exp(-DECAY * (steps - 1) / (classes - 1)) * (steps > 0))


def towards_neighbours(errors: Floats, near: Floats | None) -> Floats:
    """A table of true classes and answers, with each row's errors moved to the near classes."""
    if near is None:
        return errors
    right, moved = np.diag(np.diag(errors)), errors * near
    return np.asarray(
        right + moved * ((errors - right).sum(axis=1) / moved.sum(axis=1).clip(1e-300))[:, None]
    )


def _steps(classes: int) -> Ints:
    return np.asarray(np.abs(np.subtract.outer(np.arange(classes), np.arange(classes))))


class OrdinalDecisions(Decisions):
    """A step away from the truth costs `caution` times what a step towards it gains."""

    @cached_property
    def favoured(self) -> Ints:
        gains = self._gains(self.belief)
        return np.where(gains.max(axis=1) > 0, gains.argmax(axis=1), self.given)

    @cached_property
    def labels(self) -> Ints:
        """A label moves no further than to a class that a voter named."""
        named, low, high = self.votes.naming_classes(), self.given.copy(), self.given.copy()
        np.minimum.at(low, named.example, named.answer)
        np.maximum.at(high, named.example, named.answer)
        return np.where(self.set_aside, self.given, np.clip(self.favoured, low, high))

    @property
    def sureness(self) -> Floats:
        return np.asarray(self._gains(self.belief).max(axis=1))

    def distance(self, labels: Ints, others: Ints) -> Ints:
        return np.asarray(np.abs(labels - others))

    def vote_value(self, standing: Ints, bias: Floats, accuracy: float, room: Ints) -> Floats:
        """In steps."""
        classes = self.belief.shape[1]
        near, value, cost = nearness(classes), np.zeros(len(room)), np.ones(len(room))
        others, rows = bias @ near, self._rows
        for votes in range(1, int(room.max(initial=0)) + 1):
            saved, goes_on = np.zeros((2, len(room)))
            for answer in range(classes):
                chance = (1 - accuracy) * bias[:, answer, None] * near[answer] / others
                chance[:, answer] = accuracy
                gains = self._gains(joint := self.belief * chance**votes)
                chosen = np.clip(
                    gains.argmax(axis=1), *np.sort([self.given, np.full_like(room, answer)], axis=0)
                )
                saved += np.maximum(gains[rows, chosen] - gains[rows, standing], 0)
                goes_on += joint.sum(axis=1) * (standing != answer)
            value = np.where(votes <= room, np.maximum(value, saved / cost), value)
            cost += goes_on
        return value

    @cached_property
    def _backed(self) -> Mask:
        """A step towards a vote follows it too."""
        return np.asarray(super()._backed | (self.labels != self.given))

    def _gains(self, belief: Floats) -> Floats:
        """Of moving from the given label to each class. Each step crosses one border between classes."""
        below = belief.cumsum(axis=1)[:, :-1]
        above, caution = belief.sum(axis=1, keepdims=True) - below, self.rules.caution
        is_up = np.arange(below.shape[1]) >= self.given[:, None]
        heights = np.where(is_up, above - caution * below, caution * above - below).cumsum(axis=1)
        heights = np.column_stack([np.zeros(len(belief)), heights])
        return np.asarray(heights - heights[self._rows, self.given, None])
