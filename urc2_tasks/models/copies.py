"""Near copies: texts that are neighbours as points, and that a few edits turn into each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from rapidfuzz import distance, process, utils
from scipy import sparse

from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.methods.neighbour_search import Neighbours
from urc2_tasks.models.space import Space

ALIKE = 0.9
BY_MEANING = 0.2
"""The cosine's part in a likeness. The rest is the share of their characters that two texts have in order."""
FARTHEST = 1.0
"""A distance beyond which two texts are not compared."""
CANDIDATES, LONGEST, BLOCK = 5, 2000, 100_000
LARGEST_GROUP = 0.05
"""A share of the texts. Near copies that are more than this come from a template, and are split up."""


@dataclass(frozen=True)
class Copies:
    fields: Sequence["pd.Series[str]"]
    space: Space

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Each pair both ways."""
        found = self.among(np.arange(len(self.space.points)), self.space.neighbours)
        mirrored = found.rename(columns={"one": "other", "other": "one"})
        return pd.concat([found, mirrored]).drop_duplicates(["one", "other"])

    @cached_property
    def groups(self) -> Ints:
        """Those that a chain of near copies joins."""
        size, pairs = len(self.space.points), self.pairs
        graph = sparse.coo_array((np.ones(len(pairs)), (pairs["one"], pairs["other"])), shape=(size, size))
        groups = sparse.csgraph.connected_components(graph, directed=False)[1]
        too_large = np.bincount(groups)[groups] > max(2, LARGEST_GROUP * size)
        return np.unique(np.where(too_large, size + np.arange(size), groups), return_inverse=True)[1]

    def among(self, texts: Ints, neighbours: Neighbours) -> pd.DataFrame:
        """`one`, `other` and `score`, for the neighbours of these texts that are near copies of them."""
        places = np.nonzero(neighbours.distances[:, :CANDIDATES] < FARTHEST)
        one, other = texts[places[0]], neighbours.rows[places]
        scores = np.zeros(len(one))
        for block in (slice(start, start + BLOCK) for start in range(0, len(one), BLOCK)):
            scores[block] = (1 - BY_MEANING) * self._spelt_alike(one[block], other[block])
        scores += BY_MEANING * (1 - np.square(neighbours.distances[places]) / 2)
        found = pd.DataFrame({"one": one, "other": other, "score": np.minimum(scores, 0.999)})
        return found[found["score"] >= ALIKE]

    def _spelt_alike(self, one: Ints, other: Ints) -> Floats:
        """In the field in which they differ most. Letter case and punctuation do not count."""
        found = [
            process.cpdist(
                *([_plain(text) for text in texts.iloc[rows].tolist()] for rows in (one, other)),
                scorer=distance.Indel.normalized_similarity,
            )
            for texts in self.fields
        ]
        return np.asarray(np.min(found, axis=0))


def copy_groups(texts: Sequence[str], vectors: np.ndarray) -> Ints:
    """Of distinct texts, which have these vectors."""
    return Copies([pd.Series(texts, dtype="str")], Space.of([vectors], np.arange(len(texts)))).groups


def _plain(text: str) -> str:
    ends = text if len(text) <= LONGEST else text[: LONGEST // 2] + text[-LONGEST // 2 :]
    return " ".join(utils.default_process(ends).split()) or ends
