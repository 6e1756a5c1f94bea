"""A preference between the last two texts, which a teacher judges alike in either order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from urc2_tasks.models.teacher.data import LabelledRows, Texts

Column = TypeVar("Column")


def swapped(columns: Sequence[Column]) -> list[Column]:
    return [*columns[:-2], columns[-1], columns[-2]]


def mirrored(table: np.ndarray) -> np.ndarray:
    """Of a table with a column for each class."""
    return table[:, [1, 0, *range(2, table.shape[1])]]


def in_both_orders(texts: Texts) -> Texts:
    return [[*one, *other] for one, other in zip(texts, swapped(texts), strict=True)]


def both_orders(rows: LabelledRows) -> LabelledRows:
    """The rows, and then each with its answers swapped. The two share its weight."""
    return replace(
        rows,
        texts=in_both_orders(rows.texts),
        labels=np.append(rows.labels, np.where(rows.labels < 2, 1 - rows.labels, rows.labels)),
        weights=np.tile(rows.weights / 2, 2),
        targets=None if rows.targets is None else np.vstack([rows.targets, mirrored(rows.targets)]),
    )


def fold_texts(texts: Texts, is_preference: bool) -> Sequence[str]:
    """Those that decide each row's fold. Two answers with no prompt must get the same in either order."""
    return list(map(min, *texts)) if is_preference and len(texts) == 2 else texts[0]


def answer_features(texts: Texts) -> np.ndarray:
    """What embeddings and n-grams miss: how the answers differ in form, and how many words they share.

    Each is scaled to vary by about one.
    """
    rows = []
    for *context, first, second in zip(*texts, strict=True):
        asked, one, other = (text.casefold().split() for text in (" ".join(context), first, second))
        gaps = _form(first, one, set(asked)) - _form(second, other, set(asked))
        rows.append([*gaps, *np.abs(gaps), 2 * len({*one} & {*other}) / max(1, len({*one, *other}))])
    return np.array(rows, np.float32).reshape(len(rows), 11)


def _form(answer: str, words: list[str], asked: set[str]) -> np.ndarray:
    distinct = set(words)
    return np.array(
        [
            np.log1p(len(answer)) / 2,
            np.log1p(answer.count("\n")) / 2,
            2 * len(distinct) / max(1, len(words)),
            2 * len(distinct & asked) / max(1, len(distinct)),
            answer.rstrip().endswith(tuple(".!?。！？")),  # noqa: RUF001
        ]
    )
