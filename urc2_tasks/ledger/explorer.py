"""Finding a dataset's examples by their labels, issues and words. A page reads little more than it shows."""

import json
import re
from collections.abc import Sequence
from functools import reduce
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import BaseModel, BeforeValidator, Field, StringConstraints
from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    Select,
    Text,
    case,
    cast,
    column,
    func,
    literal_column,
    select,
    table,
)

from urc2_tasks.errors import InputError
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import read_among, read_frame
from urc2_tasks.ledger.db.texts import selected
from urc2_tasks.ledger.results.issues import SETTLED, last_audit
from urc2_tasks.ledger.review.team import STORABLE
from urc2_tasks.task import JOINER

BETWEEN_WORDS = r"[\x01-\x2f\x3a-\x40\x5b-\x60\x7b-\x7f\u00a0-\u00bf\u2000-\u206f]+"
UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\uac00-\ud7af]")
"""Scripts in which a word is no run of letters. They are searched with no index."""
SEEDS = 200
"""The matches whose neighbours count as texts of like meaning."""
_ISSUES = table(
    "standing_issues",
    *map(column, ["event_id", "example_id", "issue", "score", "label", "suggested_label", "detail"]),
)
_LABELS, _CONTENTS = t.labels.c, t.contents.c

Typed = Annotated[str, StringConstraints(max_length=500, pattern=STORABLE)]
_EMPTY_IS_ZERO = BeforeValidator(lambda typed: typed or 0)


class Wanted(BaseModel):
    """An example must meet every condition. An empty one is none."""

    words: Typed = ""
    similar: bool = False
    label: Typed = ""
    has: Typed = ""
    lacks: Typed = ""
    doubted: Typed = ""
    """A class that the label has, that it lacks, and on which label and suggestion differ."""
    suggestion: Typed = ""
    issue: Typed = ""
    score: Annotated[float, Field(ge=0, le=1), _EMPTY_IS_ZERO] = 0
    round: Typed = ""
    lane: Typed = ""
    column: Typed = ""
    value: Typed = ""
    like: Annotated[int, Field(ge=0, lt=2**63), _EMPTY_IS_ZERO] = 0
    order: Literal["", "delivery", "score", "label", "suggestion", "round", "lane", "column"] = ""

    @property
    def finding(self) -> str:
        """The issue that the examples must have. Only a doubtful label has a suggestion."""
        return self.issue or "label" * bool(
            self.suggestion or self.doubted or self.score or self.order in ("score", "suggestion")
        )


def matches(
    connection: Connection,
    dataset: Dataset,
    wanted: Wanted,
    most: int,
    skipped: int = 0,
    among: Sequence[int] | None = None,
) -> list[int]:
    query, found = _filtered(connection, dataset, wanted), t.issues.c
    if among is not None:
        query = query.where(_LABELS.example_id.in_(among))
    by_score = found.score.desc(), found.example_id.desc()
    if wanted.finding and wanted.order in ("", "score"):
        query = query.order_by(*by_score)
    elif wanted.order == "suggestion":
        query = query.order_by(_class_name(dataset, found.suggested_class_id), *by_score)
    elif wanted.order == "column":
        query = query.order_by(_cell(connection, wanted.column), _LABELS.example_id)
    else:
        first = [_LABELS[wanted.order].nulls_last()] if wanted.order in ("label", "round", "lane") else []
        query = query.order_by(*first, _LABELS.example_id)
    return list(connection.scalars(query.offset(skipped).limit(most)))


def details(connection: Connection, dataset: Dataset, example_ids: Sequence[int]) -> pd.DataFrame:
    """In that order, of those that are the dataset's."""
    query = select(t.labels, *selected([*dataset.task.text_columns, "extra"])).where(
        _LABELS.dataset == dataset.name
    )
    query = query.join(t.contents, _CONTENTS.id == _LABELS.content_id)
    found = read_among(connection, query, _LABELS.example_id, example_ids).astype({"example_id": int})
    rows = pd.DataFrame({"example_id": list(dict.fromkeys(example_ids))}, dtype=int).merge(found)
    return rows.assign(trusted=(rows["split"] != "train") & ~rows["held_out"].astype(bool))


def issues_of(connection: Connection, dataset: Dataset, example_ids: Sequence[int]) -> pd.DataFrame:
    query = select(_ISSUES).where(_ISSUES.c.event_id == (last_audit(connection, dataset) or 0))
    return read_among(connection, query, _ISSUES.c.example_id, example_ids)


def issue_counts(connection: Connection, dataset: Dataset) -> pd.DataFrame:
    """By issue, label and suggestion."""
    keys = _ISSUES.c["issue", "label", "suggested_label"]
    query = select(*keys, func.count().label("examples")).group_by(*keys)
    return read_frame(connection, query.where(_ISSUES.c.event_id == (last_audit(connection, dataset) or 0)))


def column_names(connection: Connection, dataset: Dataset, rounds: Sequence[str]) -> list[str]:
    """The user's, by the first example of each round."""
    first = select(_LABELS.content_id).where(
        _LABELS.dataset == dataset.name, _LABELS.round == t.rounds.c.name
    )
    first = first.order_by(_LABELS.example_id).limit(1).correlate(t.rounds)
    query = (
        select(_CONTENTS.extra)
        .select_from(t.rounds)
        .join(t.contents, _CONTENTS.id == first.scalar_subquery())
    )
    extras = connection.scalars(query.where(t.rounds.c.dataset_id == dataset.id, t.rounds.c.name.in_(rounds)))
    return sorted({name for extra in extras for name in json.loads(extra)})


def _filtered(connection: Connection, dataset: Dataset, wanted: Wanted) -> Select[tuple[int]]:
    query = select(_LABELS.example_id).where(_LABELS.dataset == dataset.name)
    query = query.where(
        *(_LABELS[name] == value for name in ("label", "round", "lane") if (value := getattr(wanted, name)))
    )
    if wanted.has:
        query = query.where(_has_class(_LABELS.label, dataset, wanted.has))
    if wanted.lacks:
        query = query.where(~_has_class(_LABELS.label, dataset, wanted.lacks))
    if wanted.finding:
        query = _with_finding(connection, dataset, query, wanted)
    if wanted.like:
        query = query.where(_LABELS.example_id.in_(_with_neighbours(connection, dataset, [wanted.like])))
    only_sorts = wanted.order == "column" and not wanted.value
    of_contents = (
        _has_cell(connection, wanted.column, wanted.value) if wanted.column and not only_sorts else []
    )
    if has_words := _has_words(connection, dataset, wanted.words):
        if wanted.similar:
            seeds = matches(connection, dataset, Wanted(words=wanted.words), SEEDS)
            query = query.where(_LABELS.example_id.in_(_with_neighbours(connection, dataset, seeds)))
        else:
            of_contents += has_words
    if of_contents or wanted.order == "column":
        same = (_CONTENTS.example_id == _LABELS.example_id) & _mostly(_CONTENTS.id == _LABELS.content_id)
        query = query.join(t.contents, same).where(*of_contents)
    return query


def _with_finding(
    connection: Connection, dataset: Dataset, query: Select[tuple[int]], wanted: Wanted
) -> Select[tuple[int]]:
    """As in the view `standing_issues`, but so that the index gives the order."""
    found = t.issues.c
    query = query.join(t.issues, found.example_id == _LABELS.example_id).where(
        found.event_id == (last_audit(connection, dataset) or 0),
        found.issue == wanted.finding,
        _mostly(found.content_id == _LABELS.content_id),
        found.score >= wanted.score,
    )
    judged, suggested = (_class_name(dataset, one) for one in (found.class_id, found.suggested_class_id))
    if wanted.finding == "label":
        query = query.where(
            _mostly(judged == _LABELS.label), suggested != _LABELS.label, _LABELS.decided_by.not_in(SETTLED)
        )
    if wanted.doubted:
        given, other = (_has_class(one, dataset, wanted.doubted) for one in (_LABELS.label, suggested))
        query = query.where((given & ~other) | (~given & other))
    if wanted.suggestion:
        theirs = [class_id for class_id, name in _names(dataset).items() if name == wanted.suggestion]
        query = query.where(found.suggested_class_id.in_(theirs))
    return query


def _names(dataset: Dataset) -> dict[int, str]:
    return {one: dataset.task.labels[slot] for one, slot in dataset.slots.items() if slot is not None}


def _class_name(dataset: Dataset, class_id: ColumnElement[int]) -> ColumnElement[str]:
    if dataset.task.is_multi_label:  # Its sets may be thousands.
        return select(t.classes.c.shown).where(t.classes.c.id == class_id).scalar_subquery()
    return case(_names(dataset), value=class_id)


def _has_class(label: ColumnElement[str], dataset: Dataset, spelling: str) -> ColumnElement[bool]:
    """NULL where there is no label."""
    name = dataset.task.labels[dataset.slot_of(spelling)]
    return (JOINER + label + JOINER).contains(JOINER + name + JOINER, autoescape=True)


def _mostly(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """One that the others nearly imply. Written plainly, PostgreSQL would expect it to leave hardly a row."""
    return case((condition, 1), else_=0) != 0


def _with_neighbours(connection: Connection, dataset: Dataset, example_ids: list[int]) -> list[int]:
    query = select(t.neighbours.c.nearest).filter_by(dataset_id=dataset.id)
    near = connection.scalars(query.where(t.neighbours.c.example_id.in_(example_ids)))
    return [*example_ids, *(one for ids in near for one in ids)]


def _words(text: str) -> list[str]:
    return re.sub(BETWEEN_WORDS, " ", text).split()


def _has_words(connection: Connection, dataset: Dataset, typed: str) -> list[ColumnElement[bool]]:
    """Whole words, in any order and letter case."""
    if typed.strip() and not _words(typed):
        raise InputError("A search is by words, and passes over punctuation. Type a word or a number.")
    text = reduce(lambda first, second: first + " " + second, selected(dataset.task.text_columns))
    spaced = [word for word in _words(typed) if not UNSPACED.search(word)]
    found = [text.contains(word, autoescape=True) for word in _words(typed) if word not in spaced]
    if connection.dialect.name == "postgresql":
        sign, found = BETWEEN_WORDS.removesuffix("+"), found + _by_the_index(spaced)
        return found + [_mostly(text.regexp_match(f"(?i)(^|{sign}){word}($|{sign})")) for word in spaced]
    letter = "[^" + BETWEEN_WORDS[1:-1]
    return found + [text.regexp_match(f"(?i)(?<!{letter}){word}(?!{letter})") for word in spaced]


def _by_the_index(words: Sequence[str]) -> list[ColumnElement[bool]]:
    """It holds the words of the texts and of the user's columns."""
    indexed: ColumnElement[Any] = literal_column(
        "to_tsvector('simple', regexp_replace(left(text_a, 50000) || ' ' || left(text_b, 50000) || ' ' || "
        r"regexp_replace(left(coalesce(further_texts #>> '{}', ''), 50000), '\\[nrt]', ' ', 'g') || ' ' || "
        f"left(extra, 50000), '{BETWEEN_WORDS}', ' ', 'g'))"
    )
    sought = func.plainto_tsquery(literal_column("'simple'"), " ".join(words))
    return [indexed.bool_op("@@")(sought)] * any(word.isalnum() for word in words)


def _has_cell(connection: Connection, name: str, value: str) -> list[ColumnElement[bool]]:
    is_it, is_plain = _cell(connection, name) == value, json.dumps(value, ensure_ascii=False)[1:-1] == value
    if connection.dialect.name == "postgresql" and is_plain and (indexed := _by_the_index(_words(value))):
        return [_mostly(is_it), *indexed]
    return [is_it]


def _cell(connection: Connection, name: str) -> ColumnElement[str]:
    if connection.dialect.name == "postgresql":
        return func.coalesce(cast(_CONTENTS.extra, JSON)[name].as_string(), "")
    cells = func.json_each(_CONTENTS.extra).table_valued("key", "value", "type")
    shown = case((cells.c.type.in_(["true", "false"]), cells.c.type), else_=cast(cells.c.value, Text))
    return func.coalesce(select(shown).where(cells.c.key == name).scalar_subquery(), "")
