"""The examples under audit, and what several detectors need to know of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from urc2_tasks.audit.languages import usual_languages
from urc2_tasks.audit.words import Words
from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.models.copies import Copies
from urc2_tasks.models.space import NARROW, Space
from urc2_tasks.models.teacher.ngrams import latent_vectors
from urc2_tasks.task import Task, fold


class Doubts(NamedTuple):
    doubt: Floats
    """The chance that each label is wrong. NaN where it was not judged."""
    suggested: Ints
    """The likeliest other label."""
    task: Task
    """With the sets of classes that are suggested."""


@dataclass(frozen=True)
class Corpus:
    task: Task
    rows: pd.DataFrame
    """id, split, trusted, the texts and label, which is -1 where there is none. Numbered from 0."""
    vectors: Sequence[np.ndarray] = ()
    """Embeddings of the rows: of each field, or of the whole. Without any, character n-grams stand in."""
    too_long: Mask | bool = False
    """The rows of which a model read only the start."""
    teachers: Sequence[np.ndarray] = ()
    """Out-of-sample probabilities, which take the place of the audit's own models."""
    settled: Mask | bool = False
    """The labels that people have decided. They teach, and get no finding."""
    columns: Mapping[str, "pd.Series[str]"] = field(default_factory=dict)
    """Those that put the rows into groups, such as their vendors."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def fields(self) -> list["pd.Series[str]"]:
        return [self.rows[name] for name in self.task.text_columns]

    @cached_property
    def twins(self) -> Ints:
        """Each row's distinct text, whatever its letter case and spacing. They are numbered as they come."""
        codes = np.zeros(len(self), dtype=np.int64)
        for texts in self.fields:
            codes = pd.factorize(codes * len(self) + pd.factorize(texts.map(fold))[0])[0]
        return codes

    @cached_property
    def firsts(self) -> Ints:
        """The first row of each distinct text. `words`, `space` and `copies` are of these."""
        return np.unique(self.twins, return_index=True)[1]

    @cached_property
    def distinct(self) -> list["pd.Series[str]"]:
        return [texts.iloc[self.firsts].reset_index(drop=True) for texts in self.fields]

    @cached_property
    def whole_texts(self) -> "pd.Series[str]":
        return reduce(lambda first, second: first + " " + second, self.distinct)

    @cached_property
    def languages(self) -> list[str]:
        return usual_languages(self.whole_texts)

    @cached_property
    def words(self) -> Words:
        return Words.of(self.whole_texts)

    @cached_property
    def space(self) -> Space:
        if self.vectors:
            return Space.of(self.vectors, self.firsts)
        vectors = [latent_vectors(texts.tolist(), NARROW) for texts in self.distinct]
        return Space.of(vectors, np.arange(len(self.firsts)))

    @cached_property
    def copies(self) -> Copies:
        return Copies(self.distinct, self.space)
