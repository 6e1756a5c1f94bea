"""Recognising erased examples and quotations of them, by hashes alone.

The texts leave the ledger first, so whatever finishes an erasure that was cut off has only these.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain, permutations, product
from typing import Any, NamedTuple, Self
from unicodedata import category

import pandas as pd
from pydantic import BaseModel

from urc2_tasks.core.text_hashes import text_hash
from urc2_tasks.formats.io.chat import as_chat
from urc2_tasks.formats.splits import SPLIT_WORDS
from urc2_tasks.ledger import datasets, erasures
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.presets import KNOWN
from urc2_tasks.task import ACTIONS, Task, fold

ERASED = "[erased]"
_MARKS = "".join(one for one in map(chr, range(0x300, 0x2000)) if category(one).startswith("M"))
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Scripts that put no space between words. There, any four characters in a row count as one."""
WORD = re.compile(rf"(?=([{UNSPACED}]{{4}}))|((?:(?![{UNSPACED}])[\w{_MARKS}])+)")
OF_FILES = (ERASED, *KNOWN, *SPLIT_WORDS, *ACTIONS, "true false null json answer reason think")
"""Words that files and LLMs' replies have of their own, whatever the examples say."""
SHORTEST_WORD, SHORTEST_QUOTE, SHORTEST_ROW = 4, 10, 20
START = 3
"""The characters of a text that are kept in the clear, to find the places where it could begin."""
LONGEST_CELLS = 6
"""Of a row, those that may be two or three texts in any order. More are looked for side by side."""

_hashed = lru_cache(maxsize=1 << 17)(text_hash)


class Quote(NamedTuple):
    start: str
    length: int
    digest: str


class Traces(BaseModel):
    ids: set[str] = set()
    twins: set[str] = set()
    sizes: set[int] = set()
    """How many texts an example has. These three last, and the others go when the erasure is finished."""
    quotes: set[Quote] = set()
    """Of the folded texts that no other example has."""
    words: set[str] = set()
    """Of the words that no other example has, which give a partial quotation away."""
    mirrored: set[str] = set()
    """The twins of those whose texts another example has in another order."""
    embedded: set[str] = set()
    """The keys under which embeddings are cached."""

    @classmethod
    def of(cls, contents: pd.DataFrame, others: Iterable[Sequence[str]], task: Task) -> Self:
        """Both have the texts, and then the user's columns as JSON."""
        rows = set(map(tuple, contents[task.stored_columns].to_numpy().tolist()))
        texts, extras = set(chain(*rows)) - {""}, list(map(json.loads, contents["extra"]))
        words = _words([texts, extras]) - _words(
            [OF_FILES, task.fields, task.classes, *map(list, [task.aliases, *extras])]
        )
        mirrored, orders = set[str](), defaultdict(list)
        for row in rows:
            orders[tuple(sorted(row))].append(text_hash(*map(fold, row)))
        for *its, extra in others if texts else ():
            mirrored.update(orders.get(tuple(sorted(its)), ()))
            words -= _words([its, json.loads(extra)])
            texts -= set(its)
        return cls(
            quotes={
                Quote(text[:START], len(text), text_hash(text))
                for text in set(map(fold, texts)) - set(map(fold, task.classes))
            },
            words={text_hash(word) for word in words if len(word) >= SHORTEST_WORD},
            mirrored=mirrored,
            embedded={text_hash(*parts) for parts in (*zip(texts), *rows)},
        )

    def __or__(self, other: Self) -> Self:
        return type(self)(**{name: mine | getattr(other, name) for name, mine in self._fields.items()})

    @cached_property
    def whole_texts(self) -> Self:
        """For what does not belong to the dataset, where its rare words may be common ones."""
        return type(self)(**self._fields | {"words": set()})

    def apart_from(self, headings: Sequence[str]) -> Self:
        return type(self)(**self._fields | {"words": self.words - set(map(_hashed, _words(headings)))})

    def is_row(self, row: object) -> bool:
        """Whether a row of a user's file is an erased example. A short text may be any cell by chance."""
        cells = sorted({fold(cell) for cell in _strings(row)}, key=len, reverse=True)
        has_id = not self.ids.isdisjoint(_strings(row))
        longest = cells[:LONGEST_CELLS]
        further = product(longest, repeat=3) if max(self.sizes, default=0) > 2 else ()
        typed = [fold(cell) for cell in _strings(row)]
        in_order = (typed[n : n + size] for size in self.sizes if size > 3 for n in range(len(typed)))
        candidates = [*((cell, "") for cell in cells), *permutations(longest, 2), *further, *in_order]
        twins = self.twins if has_id or not self.mirrored else self.twins - self.mirrored
        return (has_id and self.are_in(row)) or any(
            text_hash(*texts) in twins
            for texts in candidates
            if has_id or cells[0] in texts or sum(map(len, texts)) >= SHORTEST_ROW
        )

    def are_in(self, value: object) -> bool:
        """In any text within the value."""
        return any(
            any(self._quoted(fold(text)))
            or (self.words and any(_hashed(word) in self.words for word in _words(text)))
            for text in _strings(value)
        )

    def without(self, value: Any) -> Any:
        """Someone else's text, row or list, with only the quotations and those words struck out."""
        if isinstance(value, dict):
            return {name: self.without(part) for name, part in value.items()}
        if not isinstance(value, Iterable):
            return ERASED if self.are_in(value) else value
        if not isinstance(value, str):
            return [self.without(part) for part in value]
        if not self.are_in(value):
            return value
        places, kept, position = _places(value), [], 0
        words = (span for word, span in _spans(fold(value)) if _hashed(word) in self.words)
        for start, end in sorted([*self._quoted(fold(value)), *words]):
            kept += [value[position : places[start]], ERASED * (places[start] >= position)]
            position = max(position, places[end - 1] + 1)
        return "".join([*kept, value[position:]])

    @property
    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).model_fields}

    def _quoted(self, folded: str) -> Iterator[tuple[int, int]]:
        for start, length, digest in self.quotes:
            place = folded.find(start) if length >= SHORTEST_QUOTE or length == len(folded) else -1
            while 0 <= place <= len(folded) - length:
                if text_hash(folded[place : place + length]) == digest:
                    yield place, place + length
                place = folded.find(start, place + 1)


def lasting_traces(connection: Connection, dataset: Dataset | None = None) -> Traces:
    """Those by which a later copy of an erased row is known. By default of every dataset."""
    known = erasures.known(connection, dataset)
    whose = [dataset] if dataset else [datasets.get(connection, name) for name in datasets.names(connection)]
    sizes = {len(one.task.fields) for one in whose}
    return Traces(ids=set(known["key"]), twins=set(known["twin"]), sizes=sizes)


def _places(text: str) -> list[int]:
    """Where each character of the folded text stands in the text."""
    places = []
    for word in re.finditer(r"\S+", text):
        places += [n for n in range(*word.span()) for _ in text[n].casefold()]
        places.append(word.end())
    return places


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str | list | dict) and (chat := as_chat(value)) is not None:
        yield chat
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, Iterable):
        for part in value:
            yield from _strings(part)
    elif isinstance(value, int):
        yield str(value)


def _words(value: object) -> set[str]:
    return {word for text in _strings(value) for word, _ in _spans(text.casefold())}


def _spans(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    return ((word[word.lastindex or 0], word.span(word.lastindex or 0)) for word in WORD.finditer(text))
