"""Tables that users take away."""

import csv
import io
import json
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import accumulate, chain, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import numpy as np
import pandas as pd

from urc2_tasks.errors import InputError
from urc2_tasks.formats.io.cells import as_json, guard
from urc2_tasks.formats.io.table import CELL_CHARACTERS, SHEET_COLUMNS, SHEET_ROWS
from urc2_tasks.task import JOINER, Task, fold

if TYPE_CHECKING:
    import pyarrow as pa

SEPARATORS = {".csv": ",", ".tsv": "\t"}
TYPED_BY_ROWS, TYPED_BY_BYTES = 10_000, 10 << 20
LABEL_COLUMNS = ("label", "original_label", "suggested_label")
_CHUNK = 50_000
_INSTEAD = "Use .parquet, .jsonl or .csv."


class Choices(NamedTuple):
    """What a workbook offers in a column's drop-down."""

    column: str
    values: Sequence[str]
    warns: bool = True
    """Of anything else that is typed."""


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in (*SEPARATORS, ".parquet", ".jsonl", ".xlsx"):
        raise InputError(f"{path}: unknown format. End the name in .parquet, .csv, .tsv, .xlsx or .jsonl.")
    _require_folder(path)


def write_table(
    path: Path,
    rows: pd.DataFrame,
    encoding: str = "utf-8",
    choices: Choices | None = None,
    task: Task | None = None,
) -> None:
    """With its `task`, sets of classes are lists in the formats that have those, and names elsewhere."""
    check_destination(path)
    suffix = path.suffix.lower()
    if task:
        rows = (
            with_label_lists(rows, task)
            if suffix in (".parquet", ".jsonl")
            else _with_label_names(rows, task)
        )
    with replacing(path) as draft:
        if suffix == ".parquet":
            rows.to_parquet(draft, index=False, schema=schema_of(rows, task) if task else None)
        elif suffix == ".xlsx":
            _write_workbook(draft, rows, choices)
        else:
            with draft.open("w", encoding=encoding, newline="") as stream:
                if suffix in SEPARATORS:
                    write_csv(stream, list(rows.columns), plain_rows(rows), SEPARATORS[suffix])
                else:
                    stream.writelines(_json_lines(rows))


def csv_blocks(parts: Iterable[pd.DataFrame], task: Task) -> Iterator[bytes]:
    """One file, of tables with the same columns."""
    for number, part in enumerate(parts):
        rows = plain_rows(_with_label_names(part, task))
        write_csv(text := io.StringIO(), next(rows) if number else list(part.columns), rows)
        yield text.getvalue().encode()


def with_label_lists(rows: pd.DataFrame, task: Task) -> pd.DataFrame:
    """In a multi-label task, each of `LABEL_COLUMNS` holds the sorted list of its classes, or None."""

    @cache
    def listed(name: str) -> list[str]:
        return [] if name == task.no_labels else name.split(JOINER)

    lists = {
        column: pd.Series(
            [
                listed(one) if isinstance(one, str) else one if isinstance(one, list) else None
                for one in rows[column]
            ],
            rows.index,
            object,
        )
        for column in LABEL_COLUMNS
        if task.is_multi_label and column in rows
    }
    return rows.assign(**lists)


def _with_label_names(rows: pd.DataFrame, task: Task) -> pd.DataFrame:
    def named(label: object) -> object:
        return JOINER.join(sorted(label)) or task.no_labels if isinstance(label, list) else label

    columns = [column for column in LABEL_COLUMNS if task.is_multi_label and column in rows]
    return rows.assign(**{column: rows[column].map(named) for column in columns})


def schema_of(rows: pd.DataFrame, task: Task) -> "pa.Schema":
    """After `with_label_lists`. A column of empty lists is one of lists of texts too."""
    import pyarrow as pa

    schema = pa.Schema.from_pandas(rows, preserve_index=False)
    for column in (one for one in LABEL_COLUMNS if task.is_multi_label and one in rows):
        schema = schema.set(schema.get_field_index(column), pa.field(column, pa.list_(pa.string())))
    return schema


def _write_workbook(path: Path, rows: pd.DataFrame, choices: Choices | None) -> None:
    """Text is written as text, never as a formula."""
    from xlsxwriter import Workbook

    if len(rows) >= SHEET_ROWS or len(rows.columns) > SHEET_COLUMNS:
        most = f"{SHEET_ROWS - 1:,} rows and {SHEET_COLUMNS:,} columns"
        raise InputError(f"A spreadsheet holds {most} at most. {_INSTEAD}")
    with (
        path.open("wb") as file,
        Workbook(file, {"constant_memory": True, "nan_inf_to_errors": True}) as book,
    ):
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(chain([list(rows.columns)], plain_rows(rows))):
            for place, value in enumerate(map(flat, row)):
                # A spreadsheet keeps 15 digits of a number.
                value = str(value) if isinstance(value, int) and abs(value) >= 10**15 else value
                if isinstance(value, str) and len(value) > CELL_CHARACTERS:
                    most = f"{CELL_CHARACTERS:,} characters"
                    where = f"row {number + 1:,}, {rows.columns[place]}"
                    raise InputError(f"A cell holds {most}, and {where} has more. {_INSTEAD}")
                (sheet.write_string if isinstance(value, str) else sheet.write)(number, place, value)
        if choices and len(rows):
            _add_drop_down(book, sheet, list(rows.columns).index(choices.column), len(rows), choices)


def _add_drop_down(book: Any, sheet: Any, place: int, rows: int, choices: Choices) -> None:
    """The list is on a hidden sheet, as one in the rule itself holds 255 characters and no comma."""
    values, listed = choices.values, book.add_worksheet("choices")
    listed.hide()
    for number, value in enumerate(values):
        listed.write_string(number, 0, value)
    rule = {"validate": "list", "source": f"=choices!$A$1:$A${len(values)}", "error_type": "warning"}
    sheet.data_validation(1, place, rows, place, rule | {"show_error": choices.warns})
    sheet.set_column(place, place, 24, book.add_format({"num_format": "@"}))  # So that 01 stays 01.


def write_export(path: Path, rows: pd.DataFrame, task: Task | None = None) -> None:
    """Hugging Face `datasets` types each column by the start of a text file, and fails on a value in one that
    was empty there. So a row with such a column's first value changes places with a row at the start."""
    suffix, order = path.suffix.lower(), np.arange(len(rows))
    start = TYPED_BY_ROWS if suffix in SEPARATORS else len(rows)
    if suffix == ".jsonl":
        lines = _json_lines(with_label_lists(rows, task) if task else rows)
        sizes = accumulate(len(line.encode()) for line in lines)
        start = sum(1 for _ in takewhile(lambda size: size <= TYPED_BY_BYTES, sizes))
    filled = rows.notna().to_numpy()
    firsts = np.unique(filled.argmax(axis=0)) if len(rows) else order
    late = firsts[firsts >= start]
    places = np.setdiff1d(order[:start], firsts)[: len(late)]
    order[places], order[late[: len(places)]] = late[: len(places)], places
    write_table(path, rows.iloc[order] if len(late) else rows, task=task)


def _json_lines(rows: pd.DataFrame) -> Iterator[str]:
    names = list(rows.columns)
    return (as_json(dict(zip(names, row, strict=True))) + "\n" for row in plain_rows(rows))


def write_csv(
    stream: TextIO, header: Sequence[object], rows: Iterable[Sequence[object]], separator: str = ","
) -> None:
    # The writer quotes only the line ends that it writes itself, so it gets both and each row keeps one.
    line = io.StringIO()
    writer = csv.writer(line, delimiter=separator, lineterminator="\r\n")
    for row in chain([header], rows):
        writer.writerow(map(_cell, row))
        stream.write(line.getvalue()[:-2] + "\n")
        line.seek(0)
        line.truncate()


def _cell(value: object) -> object:
    return guard(value) if isinstance(value, str) else flat(value)


def flat(value: object) -> object:
    return as_json(value) if isinstance(value, list | tuple | dict | np.ndarray) else value


def plain_rows(rows: pd.DataFrame) -> Iterator[Sequence[object]]:
    """Rows of plain values, with None for every kind of gap."""
    for start in range(0, len(rows), _CHUNK):
        chunk = rows.iloc[start : start + _CHUNK]
        yield from np.where(chunk.isna(), np.array(None), chunk.astype(object)).tolist()


def _require_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist. Create it, or choose another.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft beside `path` that takes its place once it is whole."""
    _require_folder(path)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written: {error.strerror or error}. Choose another place."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()


def with_user_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Replace `extra` by the user's own columns. One named like a column of ours becomes user_<name>."""
    extras: list[dict[str, Any]] = list(map(cache(json.loads), rows["extra"].fillna("{}").tolist()))
    rows = rows.drop(columns="extra")
    theirs = dict.fromkeys(chain.from_iterable(extras))
    ours = {fold(name) for name in rows.columns}
    taken = ours | {fold(name) for name in theirs}
    columns = {}
    for name in theirs:
        heading = name
        if fold(name) in ours:
            while fold(heading) in taken:
                heading = f"user_{heading}"
            taken.add(fold(heading))
        columns[heading] = _typed([extra.get(name) for extra in extras], rows.index)
    return pd.concat([rows, pd.DataFrame(columns, index=rows.index)], axis=1)


def _typed(values: list[Any], index: "pd.Index[Any]") -> "pd.Series[Any]":
    """A column of one type, as Parquet needs. What has no one type becomes text, nested values as JSON."""
    present = [value for value in values if value is not None]
    dtype = _dtype(present)
    if (
        dtype is None
        and all(isinstance(v, list) for v in present)
        and _dtype([*chain.from_iterable(present)])
    ):
        dtype = "object"
    if dtype is None:
        values = [value if value is None or isinstance(value, str) else as_json(value) for value in values]
    return pd.Series(values, index=index, dtype=dtype or "str")


def _dtype(values: list[Any]) -> str | None:
    kinds = set(map(type, values))
    largest = max((abs(value) for value in values if type(value) is int), default=0)
    if kinds <= {str}:
        return "str"
    if kinds == {bool}:
        return "boolean"
    if kinds == {int} and largest < 2**63:
        return "Int64"
    return "float64" if kinds <= {int, float} and largest <= 2**53 else None
