"""Frames on their way in and out: their ids, how they are read, and their labels."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypedDict

import pandas as pd
from pydantic import ValidationError

from urc2_tasks.errors import InputError, did_you_mean
from urc2_tasks.formats.io.cells import as_text, fold_name
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.readers.frame import frame_path
from urc2_tasks.presets import IDS
from urc2_tasks.task import ACTIONS, JOINER, NO_LABEL, Task

Probabilities = pd.DataFrame | Sequence[pd.DataFrame]
LABEL_COLUMNS = ("label", "original_label", "previous_label", "proposed_label", "suggested_label")


class Reading(TypedDict, total=False):
    """How the examples are read. Each is the flag of `urc2 ingest` with that name."""

    classes: Sequence[object] | None
    """As `--labels`."""
    columns: Mapping[str, str | Sequence[str]]
    """Such as `{"text": "review"}` or `{"texts": ["prompt", "a", "b"]}`."""
    missing: Sequence[object]
    """What stands for no label, such as `[-1]`."""
    multi_label: bool | str
    """True for labels that are lists, or else the separator between a label's classes."""
    no_labels: str
    ordinal: bool
    preference: bool


def read_options(reading: Reading, key: str | None = None, **more: Any) -> ReadOptions:
    """`key` names the id column."""
    for name in reading.keys() - Reading.__annotations__.keys():
        raise TypeError(f"There is no argument {name!r}.{did_you_mean(name, Reading.__annotations__)}")
    columns = {
        role: ",".join(map(str, name)) if isinstance(name, list | tuple) else str(name)
        for role, name in (reading.get("columns") or {}).items()
    }
    separator = reading.get("multi_label")
    try:
        return ReadOptions(
            labels=_texts(reading.get("classes")),
            columns=columns | ({"id": key} if key else {}),
            missing=_texts(reading.get("missing")),
            multi_label=JOINER if separator is True else separator or None,
            no_labels=reading.get("no_labels"),
            ordinal=reading.get("ordinal", False),
            preference=reading.get("preference"),
            **more,
        )
    except ValidationError as error:
        raise InputError("; ".join(f"{one['loc'][0]}: {one['msg']}" for one in error.errors())) from None


def _texts(values: Any) -> tuple[str, ...]:
    if values is None:
        return ()
    return tuple(as_text(one) or "" for one in ([values] if pd.api.types.is_scalar(values) else values))


def prepared(examples: pd.DataFrame, reading: Reading) -> tuple[pd.DataFrame, "pd.Series[Any]", ReadOptions]:
    """The examples with an id column, that column, and the options."""
    rows, key = with_ids(examples, read_options(reading).columns.get("id"))
    if key not in rows:
        raise InputError(f"examples: found no column {key!r} for the id.")
    return rows, rows[key], read_options(reading, key)


@contextmanager
def probability_paths(probabilities: Probabilities, ids: "pd.Series[Any]") -> Iterator[list[Path]]:
    """One for each teacher. They stand for the frames until the block ends."""
    teachers = [probabilities] if isinstance(probabilities, pd.DataFrame) else probabilities
    with ExitStack() as frames:
        yield [
            frames.enter_context(frame_path(matched(one, ids), f"probabilities-{n}"))
            for n, one in enumerate(teachers)
        ]


def matched(scores: pd.DataFrame, ids: "pd.Series[Any]") -> pd.DataFrame:
    """With an id column. `ids` has the examples' index."""
    if not isinstance(scores, pd.DataFrame):
        raise InputError(
            "Probabilities need their classes' names: pd.DataFrame(array, examples.index, model.classes_)."
        )
    named = {fold_name(str(name)) for name in [*scores.columns, scores.index.name]}
    if str(ids.name) in scores.columns or not named.isdisjoint(map(fold_name, IDS)):
        return with_ids(scores.rename(columns={ids.name: "id"}))[0]
    if scores.index.equals(ids.index):
        return scores.assign(id=ids.to_numpy())
    if ids.index.is_unique and scores.index.isin(ids.index).all():
        theirs, own = ids.loc[scores.index].map(as_text), scores.index.map(as_text)
        if own.isin(ids.map(as_text)).all() and (theirs.to_numpy() != own).any():
            raise InputError("The probabilities' index could mean ids or rows. Give them an id column.")
        return scores.assign(id=theirs.to_numpy())
    return with_ids(scores)[0]


def with_ids(frame: pd.DataFrame, named: str | None = None) -> tuple[pd.DataFrame, str]:
    frame = frame.rename(columns=str)
    names = {fold_name(name): name for name in frame.columns}
    for wanted in [named] if named else IDS:
        if fold_name(wanted) in names:
            return frame, names[fold_name(wanted)]
    if named:
        return frame, named
    if not frame.index.is_unique:
        raise InputError("The index repeats a value, so it gives no ids. Use reset_index(drop=True).")
    return frame.assign(id=pd.Series([as_text(value) for value in frame.index], frame.index)), "id"


def with_lists(frame: pd.DataFrame, task: Task) -> pd.DataFrame:
    return as_lists(frame, task.no_labels) if task.is_multi_label else frame


def as_lists(frame: pd.DataFrame, no_labels: str) -> pd.DataFrame:
    """Each label of a multi-label task as the sorted list of its classes. No label is None."""
    others: dict[str, object] = {NO_LABEL: None} | {f"({one})": f"({one})" for one in ACTIONS}

    def listed(label: object) -> object:
        if not isinstance(label, str):
            return label if pd.api.types.is_list_like(label) else None
        return [] if label == no_labels else others.get(label, label.split(JOINER))

    names = [name for name in LABEL_COLUMNS if name in frame]
    return frame.assign(
        **{name: pd.Series(list(map(listed, frame[name])), frame.index, object) for name in names}
    )
