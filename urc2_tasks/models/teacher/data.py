"""What every kind of teacher trains on, and what it reports afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel
from scipy.special import log_expit, log_softmax

from urc2_tasks.config import Precision
from urc2_tasks.errors import InputError

Texts = Sequence[Sequence[str]]
"""Columns of texts, one for each field."""
TRIAL_TEXTS = ("A girl waters the tomatoes.", "A child is in a garden.")
LEAST_CHANCE = 1e-12
LEAST_SPREAD = 1e-4
"""A multi-label teacher whose chances differ by less between examples has learnt nothing."""


@dataclass(frozen=True)
class LabelledRows:
    texts: Texts
    labels: np.ndarray
    """Positions in the task's classes. With `multi_label` they are not used."""
    weights: np.ndarray
    targets: np.ndarray | None = None
    """A distribution over the classes for each row, to train on in place of its label."""
    multi_label: bool = False
    """If so there are always `targets`: each class's own chance, so that a row need not add up to 1."""

    def __len__(self) -> int:
        return len(self.labels)

    def counted(self) -> "LabelledRows":
        """Without the rows of weight 0, which must not even affect how the others are batched."""
        kept = np.flatnonzero(self.weights > 0)
        texts = [[column[row] for row in kept.tolist()] for column in self.texts]
        labels, weights = self.labels[kept].astype(np.int64), self.weights[kept].astype(np.float64)
        targets = None if self.targets is None else self.targets[kept]
        return replace(self, texts=texts, labels=labels, weights=weights, targets=targets)

    def nll(self, log_probabilities: np.ndarray) -> float:
        """With `multi_label`, the mean over all classes of all rows."""
        if self.multi_label and self.targets is not None:
            absent = np.log(np.maximum(-np.expm1(log_probabilities), LEAST_CHANCE))
            cells = self.targets * log_probabilities + (1 - self.targets) * absent
            return float(-np.average(cells.mean(axis=1), weights=self.weights))
        return float(-np.average(log_probabilities[np.arange(len(self)), self.labels], weights=self.weights))

    def accuracy(self, logits: np.ndarray) -> float:
        if self.multi_label and self.targets is not None:
            return float(np.mean((logits > 0) == (self.targets > 0.5)))
        return float(np.mean(logits.argmax(axis=1) == self.labels))


class TrainingResult(BaseModel):
    steps: int
    best_step: int
    """The step whose weights were saved; 0 when training diverged before any was evaluated."""
    dev_nll: float | None
    history: list[dict[str, int | float]]
    """One entry per evaluation."""
    precision: Precision
    """What was used, which is not always what was asked for."""
    stopped_early: bool
    problem: str | None = None
    """Why this teacher must not be promoted."""


def log_chances(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    return np.asarray(log_expit(logits) if multi_label else log_softmax(logits, axis=1))


def require_rows(train: LabelledRows) -> None:
    if not len(train):
        raise InputError(
            "There is nothing to train on: no training example has a label and a weight above 0."
        )


def collapse(dev: LabelledRows, log_probabilities: np.ndarray, classes: Sequence[str]) -> str | None:
    if dev.multi_label and dev.targets is not None:
        # That no class passes one half is usual when all are rare, and the chances still rank the examples.
        if len(np.unique(dev.targets, axis=0)) < 2 or np.ptp(log_probabilities, axis=0).max() > LEAST_SPREAD:
            return None
        return f"Training collapsed: the teacher gives the same chances on all {len(dev):,} dev examples."
    predicted, present = np.unique(log_probabilities.argmax(axis=1)), np.unique(dev.labels)
    if len(predicted) != 1 or len(present) < 2:
        return None
    return (
        f"Training collapsed to one class: the teacher answers {classes[predicted[0]]!r} on all "
        f"{len(dev):,} dev examples, which have {len(present)} classes."
    )
