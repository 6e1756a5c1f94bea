"""How usual each text's words and spellings are among the other texts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from urc2_tasks.methods.arrays import Floats

WORD = r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\d_\u0e00-\u0eff\u3040-\u9fff]+"
"""Letters, or one sign of a script that puts no spaces between words."""
RARE_WORD, RARE_SPELLING = 1 / 200, 1 / 2000
"""Shares of the texts."""


@dataclass(frozen=True)
class Words:
    has: sparse.csr_array
    """(texts, words)."""
    names: np.ndarray

    @classmethod
    def of(cls, texts: "pd.Series[str]") -> Self:
        counter = CountVectorizer(token_pattern=WORD, binary=True, dtype=np.float32)
        has = counter.fit_transform([*texts.tolist(), "a"])[:-1]  # It refuses texts that are all empty.
        return cls(sparse.csr_array(has), counter.get_feature_names_out())

    @cached_property
    def counts(self) -> Floats:
        return np.asarray(self.has.sum(axis=1))

    @cached_property
    def rare_words(self) -> Floats:
        is_rare = self._texts_with <= max(2, RARE_WORD * self.has.shape[0])
        return np.asarray(self.has @ is_rare.astype(float) / np.maximum(self.counts, 1))

    @cached_property
    def rare_spellings(self) -> Floats:
        """The share of a text's runs of three letters that hardly another text has."""
        runs = CountVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32).fit_transform(
            self.names
        )
        is_rare = runs.T @ self._texts_with <= max(2, RARE_SPELLING * self.has.shape[0])
        rare, every = (self.has @ (runs @ one) for one in (is_rare, np.ones(len(is_rare))))
        return np.asarray(rare / np.maximum(every, 1))

    @cached_property
    def _texts_with(self) -> Floats:
        return np.asarray(self.has.sum(axis=0))
