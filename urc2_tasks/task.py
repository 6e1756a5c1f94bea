"""What a dataset's examples look like: its text fields and its classes."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from urc2_tasks.errors import some

if TYPE_CHECKING:
    import numpy as np

Progress = Callable[[int, int], None]
"""Told how many units of a long job are done, and how many there are."""

TEXT_COLUMNS = ("text_a", "text_b")
"""Where tables inside the product keep the texts, whatever their names. Then come text_3, text_4, …"""
_TEXT_COLUMN = re.compile(r"text_(a|b|[0-9]+)")

Kind = Literal["single_label", "ordinal", "preference", "multi_label"]
Members = tuple[int, ...]
"""A set of classes, by their positions in rising order."""
JOINER = "|"

SPLITS = ("train", "dev", "test")
KEEP_HARD, DROP, SKIP = "keep-hard", "drop", "skip"
ACTIONS = (KEEP_HARD, DROP, SKIP)
"""The votes that name no class."""
PEOPLE = ("human", "replay")
"""The values of `decided_by` that stand for votes."""
AFTER_VOTES = ("outweighed", "unsettled", "kept_hard")
"""The outcomes with which the models or a rule can have the last word on an example that has votes."""
NO_LABEL = "(no label)"
"""Shown in the place of a class."""


def fold(spelling: str) -> str:
    """The form in which names and texts are compared: letter case and spacing do not count."""
    return " ".join(spelling.split()).casefold()


def text_columns_for(fields: int) -> list[str]:
    return [*TEXT_COLUMNS, *(f"text_{n}" for n in range(3, fields + 1))][:fields]


def text_columns_among(columns: Iterable[str]) -> list[str]:
    """Of a table inside the product, in their order."""
    return text_columns_for(sum(1 for name in columns if _TEXT_COLUMN.fullmatch(name)))


class Task(BaseModel):
    """A label is a position in `labels`, or -1. Only a multi-label task has more labels than classes."""

    model_config = ConfigDict(frozen=True)

    fields: tuple[str, ...]
    """The names of the text fields. In a preference the last two are the answers."""
    classes: tuple[str, ...]
    """Probability arrays have their columns in this order. Ordinal classes are in theirs.

    In a preference the first two say that the first answer is better, and that the second is.
    In a multi-label task each column is the chance of one class, and a row need not add up to 1.
    """
    aliases: dict[str, str] = {}
    """Other folded spellings, each with the class it stands for."""
    preset: str | None = None
    kind: Kind = "single_label"
    sets: tuple[Members, ...] = ()
    """In a multi-label task: the empty set, and then each set of several classes that is in use so far."""
    separator: str = JOINER
    """What users may put between the classes of a set, beside `JOINER`."""
    no_labels: str = "none"
    """The name of the empty set."""

    @property
    def is_multi_label(self) -> bool:
        return self.kind == "multi_label"

    @property
    def text_columns(self) -> list[str]:
        return text_columns_for(len(self.fields))

    @property
    def stored_columns(self) -> list[str]:
        """Tables have an empty text_b for a single text."""
        return text_columns_for(max(len(self.fields), 2))

    @property
    def field_names(self) -> dict[str, str]:
        """The user's name for each text column."""
        return dict(zip(self.text_columns, self.fields, strict=True))

    @property
    def summary(self) -> str:
        noun = CLASSES[self.kind]
        return f"Text: {', '.join(self.fields)}. {noun}: {some(self.classes, len(self.classes))}."

    def class_index(self, spelling: str) -> int | None:
        return self._positions.get(fold(spelling))

    def mirrored(self, label: int) -> int:
        """In a preference, the label with the two answers swapped."""
        return 1 - label if label in (0, 1) else label

    @cached_property
    def members(self) -> tuple[Members, ...]:
        """Of each label."""
        return (*((position,) for position in range(len(self.classes))), *self.sets)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(self.name_of, self.members))

    def name_of(self, members: Members) -> str:
        return JOINER.join(sorted(self.classes[one] for one in members)) or self.no_labels

    def members_of(self, spelling: str) -> Members | None:
        """The classes that a typed label names, in use as a set or not. None if one of them is unknown."""
        if (position := self.class_index(spelling)) is not None:
            return (position,)
        if not self.is_multi_label:
            return None
        if fold(spelling) == fold(self.no_labels):
            return ()
        parts = filter(str.strip, spelling.replace(self.separator, JOINER).split(JOINER))
        found = [self.class_index(part) for part in parts]
        return None if not found or None in found else tuple(sorted({one or 0 for one in found}))

    def label_of(self, members: Members | None) -> int | None:
        """None for a set that is not in use."""
        return self._labels.get(members)

    def with_sets(self, sets: Iterable[Members | None]) -> Self:
        """With those of them that are new at the end. The ledger may give these other positions."""
        new = [one for one in dict.fromkeys(sets) if one is not None and one not in self._labels]
        return type(self)(**self.model_dump() | {"sets": (*self.sets, *new)}) if new else self

    def indicators(self, labels: Any) -> "np.ndarray":
        """(labels, classes): 1 for each class that a label has, and 0 elsewhere and for no label."""
        import numpy as np

        distinct, places = np.unique(np.asarray(labels, dtype=int), return_inverse=True)
        table = np.zeros((len(distinct), len(self.classes)))
        for row, label in zip(table, distinct.tolist(), strict=True):
            row[list(self.members[label]) if label >= 0 else []] = 1
        return np.asarray(table[places])

    @cached_property
    def _positions(self) -> dict[str, int]:
        aliases = {alias: self.classes.index(name) for alias, name in self.aliases.items()}
        return aliases | {fold(name): position for position, name in enumerate(self.classes)}

    @cached_property
    def _labels(self) -> dict[Members | None, int]:
        return {members: position for position, members in enumerate(self.members)}


CLASSES = {
    "single_label": "Classes",
    "ordinal": "Classes, in order",
    "preference": "A preference between the last two",
    "multi_label": "Any number of the classes",
}
