"""The folds of a teacher that cross-fits itself.

Rows whose first texts are the same or near copies share a fold, so that they never vouch for each other.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from urc2_tasks.methods.arrays import Ints
from urc2_tasks.models.copies import copy_groups
from urc2_tasks.task import fold

FOLDS = 5


@dataclass(frozen=True)
class Folds:
    seen: np.ndarray
    """The sorted keys of the texts that were trained on, and of their near copies in dev."""
    numbers: Ints

    @classmethod
    def of(cls, train: Sequence[str], dev: Sequence[str], vectors: Callable[[list[str]], np.ndarray]) -> Self:
        texts = [*train, *dev]
        keys, firsts = np.unique(_keys(texts), return_index=True)
        distinct = [texts[row] for row in firsts.tolist()]
        groups = copy_groups(distinct, vectors(distinct))
        numbers = (keys[np.unique(groups, return_index=True)[1]] % FOLDS).astype(np.int8)[groups]
        kept = np.isin(groups, groups[firsts < len(train)])
        return cls(keys[kept], numbers[kept])

    @classmethod
    def load(cls, saved: Mapping[str, np.ndarray]) -> Self:
        """A teacher of schema 0007 stored no numbers, as each text's key gave its fold."""
        return cls(saved["seen"], saved.get("numbers", saved["seen"] % FOLDS))

    def heads(self, first_texts: Sequence[str], *, by_fold: bool = False) -> Ints:
        """The head that scores each row: the one that left its fold out, or else the last, of all rows.

        With `by_fold` no row gets the last, so that unseen ones are scored no better.
        """
        keys = _keys(first_texts)
        places = np.minimum(np.searchsorted(self.seen, keys), len(self.seen) - 1)
        others = (keys % FOLDS).astype(int) if by_fold else FOLDS
        return np.where(self.seen[places] == keys, self.numbers[places].astype(int), others)


def _keys(texts: Sequence[str]) -> np.ndarray:
    digests = (hashlib.blake2b(fold(text).encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), dtype="<u8")
