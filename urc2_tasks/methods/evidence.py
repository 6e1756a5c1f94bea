"""What is known about each example before anyone votes, and the votes."""

from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np

from urc2_tasks.methods.arrays import Floats, Ints, Mask, by_class
from urc2_tasks.methods.noise import class_mix, fit_noise
from urc2_tasks.methods.pooling import LEAST, fit_pool, pooled_out_of_fold

LLM_LEAST = 1e-3
"""An LLM's near-certainty says no more than this."""
KEEP_HARD, DROP, SKIP = -1, -2, -3
"""Answers that name no class."""


@dataclass(frozen=True)
class Evidence:
    """Each source's log-probabilities, (examples, classes)."""

    given: Ints
    teachers: Floats
    label: Floats
    """Of the given label and any votes that came with it, were each class the true one."""
    llm: Floats
    """Zero where the LLM was not asked."""

    def __len__(self) -> int:
        return len(self.given)

    def __getitem__(self, rows: Ints | Mask) -> Self:
        sources = (by_class(source[rows]) for source in (self.teachers, self.label, self.llm))
        return type(self)(self.given[rows], *sources)

    def with_llm(self, probabilities: Floats) -> Self:
        """NaN stands for no answer."""
        logs = np.log(np.maximum(probabilities, LLM_LEAST))
        return replace(self, llm=np.nan_to_num(logs - logs.mean(axis=1, keepdims=True)))


@dataclass(frozen=True)
class Case:
    """The examples under judgement, beside the trusted ones, whose given labels are the truth."""

    examples: Evidence
    trusted: Evidence
    mix: Floats


def _none() -> Ints:
    return np.zeros(0, dtype=np.int64)


@dataclass(frozen=True)
class Ballots:
    """In the order in which they were cast."""

    example: Ints = field(default_factory=_none)
    voter: Ints = field(default_factory=_none)
    """Numbered from 0."""
    answer: Ints = field(default_factory=_none)

    def __len__(self) -> int:
        return len(self.answer)

    def __add__(self, later: Self) -> Self:
        return type(self)(*(np.append(getattr(self, p.name), getattr(later, p.name)) for p in fields(self)))

    def naming_classes(self) -> Self:
        named = self.answer >= 0
        return type(self)(self.example[named], self.voter[named], self.answer[named])

    def among(self, examples: Ints) -> Self:
        """The votes on these examples, which are sorted, renumbered by their position there."""
        kept = np.isin(self.example, examples)
        return type(self)(np.searchsorted(examples, self.example[kept]), self.voter[kept], self.answer[kept])

    def tally(self, examples: int, classes: int) -> Ints:
        named = self.naming_classes()
        cells = np.bincount(named.example * classes + named.answer, minlength=examples * classes)
        return cells.reshape(examples, classes)


def build_case(teachers: Floats, given: Ints, dev_teachers: Floats, dev_labels: Ints, seed: int) -> Case:
    """Teachers are (teachers, examples, classes), out of sample. Without dev, `given` fits the pool."""
    calibrated, teachers = len(dev_labels) > 0, by_class(teachers)
    pool = fit_pool(*((dev_teachers, dev_labels) if calibrated else (teachers, given)))
    logits = log_of(pool.apply(teachers))
    noise = fit_noise(logits, given, calibrated=calibrated)
    dev = log_of(pooled_out_of_fold(dev_teachers, dev_labels, seed))
    return Case(
        Evidence(given, noise.sharpness * logits, np.log(noise.likelihood), np.zeros_like(logits)),
        Evidence(dev_labels, dev, np.log(noise.confusion.T[dev_labels]), np.zeros_like(dev)),
        class_mix(given, teachers.shape[2]),
    )


def log_of(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, LEAST))
