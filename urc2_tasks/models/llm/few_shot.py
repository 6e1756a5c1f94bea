"""The worked examples that precede a question: anchors, then its nearest neighbours (URC², table 9)."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from urc2_tasks.config import Anchor, Device, LlmSettings
from urc2_tasks.methods.neighbours import nearest
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.llm.prompts import clean, swapped
from urc2_tasks.task import Progress, Task, fold

MAX_ANCHORS = 5
"""With more classes than this, only the commonest get an anchor from the pool."""


class _Example(NamedTuple):
    texts: tuple[str, ...]
    twin: object = None
    label: str = ""

    @property
    def marks(self) -> set[object]:
        """Duplicates share a mark. A configured anchor has no twin hash, so its text is a mark too."""
        return {self.twin, tuple(map(fold, self.texts))} - {None}


def choose_demonstrations(
    queries: pd.DataFrame,
    pool: pd.DataFrame,
    task: Task,
    settings: LlmSettings,
    retriever: Checkpoint,
    *,
    device: Device,
    progress: Progress,
    kept: Callable[[Sequence[str], Sequence[tuple[str, ...]]], np.ndarray] | None = None,
) -> list[list[Anchor]]:
    """Each query's shots: the anchors, then the neighbours from most to least similar.

    Both frames have the text columns and `twin`. The pool also has `label`, a position in `task.labels`, and
    `support`, the teachers' belief in that label. No shot duplicates the query or another shot.
    Rows that are `reviewed` by people come first as anchors, and fill the first half of the neighbours.
    `kept` stands in for the retriever, and is also told the examples' own texts.
    """
    pool, names = _by_name(pool, task.labels) if settings.reads_probabilities else (pool, task.labels)
    pool = pool.assign(reviewed=pool.get("reviewed", False))
    ranked = pool.sort_values(["reviewed", "support", "twin", "label"], ascending=[False, False, True, True])
    ranked = ranked.drop_duplicates("twin")
    asked = [_Example(*row) for row in zip(_texts(queries, task), queries["twin"], strict=True)]
    anchors = _anchor_choices(ranked, task, names, settings)
    neighbours: list[list[_Example]] = [[] for _ in asked]
    reviewed = neighbours
    if settings.demonstrations and asked and len(ranked):
        from urc2_tasks.models.embedding import embed

        known = _labelled(ranked, task, names)
        texts = [" [SEP] ".join(clean(example.texts, settings)) for example in asked + known]
        if kept:
            vectors = kept(texts, [example.texts for example in asked + known])
        else:
            vectors = embed(retriever, texts, device=device, progress=progress)
        # The query and each anchor can rule out one neighbour.
        wanted = settings.demonstrations + 1 + len(anchors)

        def among_first(count: int) -> list[list[_Example]]:
            found = nearest(vectors[: len(asked)], vectors[len(asked) :][:count], wanted)
            return [[known[row] for row in rows] for rows in found]

        if count := ranked["reviewed"].sum():
            reviewed = among_first(count)
        neighbours = among_first(len(known))
    return [
        _shots(_marks(query, task), anchors, first, near, settings.demonstrations)
        for query, first, near in zip(asked, reviewed, neighbours, strict=True)
    ]


def _by_name(pool: pd.DataFrame, labels: Sequence[str]) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """With the classes sorted, so that the order in which they were declared breaks no tie."""
    order = sorted(range(len(labels)), key=lambda position: fold(labels[position]))
    positions = {position: place for place, position in enumerate(order)}
    return pool.assign(label=pool["label"].map(positions)), tuple(labels[one] for one in order)


def _marks(query: _Example, task: Task) -> set[object]:
    """A preference with its answers the other way round is a duplicate too."""
    return query.marks | (_Example(swapped(query.texts)).marks if task.kind == "preference" else set())


def _texts(frame: pd.DataFrame, task: Task) -> Iterable[tuple[str, ...]]:
    return frame[task.text_columns].itertuples(index=False, name=None)


def _labelled(pool: pd.DataFrame, task: Task, names: Sequence[str]) -> list[_Example]:
    rows = zip(_texts(pool, task), pool["twin"], pool["label"], strict=True)
    return [_Example(texts, twin, names[label]) for texts, twin, label in rows]


def _anchor_choices(
    ranked: pd.DataFrame, task: Task, names: Sequence[str], settings: LlmSettings
) -> list[list[_Example]]:
    """For each anchor, the examples that can fill its place: a runner-up stands in for the query itself."""
    if settings.anchors:
        return [[_Example(anchor.texts, label=anchor.label)] for anchor in settings.anchors]
    commonest = ranked.groupby("label").size().nlargest(MAX_ANCHORS).index
    return [_labelled(ranked[ranked["label"] == label].head(2), task, names) for label in sorted(commonest)]


def _shots(
    seen: set[object],
    anchors: Sequence[Sequence[_Example]],
    reviewed: Sequence[_Example],
    neighbours: Sequence[_Example],
    count: int,
) -> list[Anchor]:
    chosen = [example for choices in anchors for example in _take_unseen(choices, 1, seen)]
    preferred = _take_unseen(reviewed, (count + 1) // 2, seen)
    chosen += preferred + _take_unseen(neighbours, count - len(preferred), seen)
    return [Anchor(texts=example.texts, label=example.label) for example in chosen]


def _take_unseen(examples: Iterable[_Example], count: int, seen: set[object]) -> list[_Example]:
    taken: list[_Example] = []
    for example in examples:
        if len(taken) < count and seen.isdisjoint(example.marks):
            seen |= example.marks
            taken.append(example)
    return taken
