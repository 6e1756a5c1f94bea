"""Beliefs under many settings of the weights, for a task with too many classes to weigh them all each time.

An example keeps its likeliest classes. The rest count as one, whose chance is exact at the fitted weights and
right to first order near them.
"""

import numpy as np

from urc2_tasks.methods.arrays import Floats, Ints, by_class, normalised, sample_classes
from urc2_tasks.methods.belief.evidence import Evidence
from urc2_tasks.methods.belief.model import LABEL, UNSEEN, Reliability, weighted_sum

KEPT = 24


class Shortlist:
    """For examples without votes. Column 0 is the given label, and the last is all that are left out."""

    def __init__(self, evidence: Evidence, fitted: Reliability) -> None:
        rows = np.arange(len(evidence))[:, None]
        logits = weighted_sum(fitted.weights, evidence.sources, evidence.label)
        rank = logits.copy()
        rank[rows[:, 0], evidence.teachers.argmax(axis=1)] = np.finfo(float).max
        rank[rows[:, 0], evidence.given] = np.inf
        self.classes: Ints = np.argpartition(-rank, [0, KEPT], axis=1)[:, :KEPT]
        logits[rows, self.classes] = -np.inf
        self._rest, total = normalised(logits)
        means = {name: np.einsum("ij,ij->i", self._rest, one) for name, one in evidence.sources.items()}

        def narrowed(table: Floats, rest: Floats) -> Floats:
            return by_class(np.column_stack([table[rows, self.classes], rest]))

        self._sources = {name: narrowed(one, means[name]) for name, one in evidence.sources.items()}
        self._label = narrowed(evidence.label, total - sum(fitted.weights[n] * means[n] for n in means))
        kept = fitted.mix[self.classes]
        self._unseen = by_class(UNSEEN * np.column_stack([kept, 1 - kept.sum(axis=1)]))

    def belief(self, reliability: Reliability) -> Floats:
        logits = weighted_sum(reliability.weights, self._sources, self._label)
        logits[:, 0] += reliability.weights[LABEL]
        return (1 - UNSEEN) * normalised(logits)[0] + self._unseen

    def named(self, columns: Ints, random: np.random.Generator) -> Ints:
        """The class in each example's column. For the last column it is drawn."""
        classes = self.classes[np.arange(len(columns)), np.minimum(columns, KEPT - 1)]
        classes[columns == KEPT] = sample_classes(self._rest[columns == KEPT], random)
        return np.asarray(classes)
