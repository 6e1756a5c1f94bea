"""Giving a frame's rows their ids."""

from typing import Any

import pandas as pd

from urc2_tasks.errors import InputError
from urc2_tasks.formats.io.cells import as_text, fold_name
from urc2_tasks.presets import IDS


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
