"""Other columns than the one that was read, which may hold the labels too."""

import re
from collections.abc import Collection, Mapping, Sequence

from urc2_tasks.errors import some
from urc2_tasks.formats.annotations.rejections import REJECTED_LABEL
from urc2_tasks.formats.classes import find_members
from urc2_tasks.formats.columns import ColumnMapping, flag, is_own_export
from urc2_tasks.formats.io.cells import fold_name, quoted
from urc2_tasks.formats.io.table import Table
from urc2_tasks.presets import LABELS
from urc2_tasks.task import Task

_CORRECTION = re.compile(
    r"(correct(ed)?|final|fixed|new|reviewed|revised|adjudicated)[ _-]?(label|class|category)"
    r"|(label|class|category)[ _-]?(corrected|final|fixed|new|reviewed|revised|adjudicated)|correction"
)


def check_label_column(
    table: Table, layout: ColumnMapping, task: Task, earlier: Sequence[Mapping[str, str]]
) -> None:
    """For a round whose label column the user did not name. `earlier` holds the dataset's layouts."""
    if layout.label is None:
        _check_unlabelled(table, layout.read, task)
    elif not is_own_export(table):
        alike = (one for one in earlier if table.find(one.get("text", "")) == layout.texts[0])
        last = [one["label"] for one in alike if table.find(one.get("label", ""))][:1]
        check_other_labels(table, layout.label, [*layout.read, REJECTED_LABEL], task, last)


def check_other_labels(
    table: Table, label: str, used: Collection[str | None], task: Task, rivals: Collection[str] = ()
) -> None:
    """Note columns that give other classes than `label`. One of the `rivals`, or a correction, is refused."""
    others, rivals = [], {*filter(None, map(table.find, rivals))}
    for column in (column for column in table.columns if column not in used):
        name = fold_name(column)
        is_rival = column in rivals or _CORRECTION.fullmatch(name)
        values = set(table.texts(column)) - {""} if is_rival else table.sample(column)
        is_numbering = len(values) == len(table.rows) and all(str(value).isdigit() for value in values)
        has_classes = _are_classes(values, task) and bool(is_rival or not is_numbering)
        if (has_classes or name in LABELS) and (line := _first_difference(table, label, column, task)):
            if is_rival and has_classes:
                either = f"in {quoted(label)} or in {quoted(column)}, which differ on {table.unit} {line}"
                advice = f"Remove one, or pass {flag('label', label)} or {flag('label', column)}."
                raise table.error(f"the labels could be {either}. {advice}")
            others.append(column)
    if others:
        names = some(map(quoted, others), len(others))
        table.notes.append(
            f"Other labels may be in {names}. To read those instead, pass {flag('label', others[0])}."
        )


def _check_unlabelled(table: Table, used: Collection[str], task: Task) -> None:
    """Refuse to take a file as unlabelled when its labels are only under an unknown heading."""
    leave = "--column label= to ingest the examples unlabelled."
    for column in (column for column in table.columns if column not in used):
        if _are_classes(table.sample(column), task):
            raise table.missing(
                f"label column, though {column!r} holds class names",
                f"Pass {flag('label', column)}, or {leave}",
            )
        nested = [
            cell for row in table.some_rows if isinstance(cell := row.get(column), list | dict) and cell
        ]
        if 2 * sum(_names_a_class(cell, task) for cell in nested) > len(nested):
            raise table.missing(
                f"label column, though {column!r} holds class names in lists or objects",
                f"Pass {flag('label', column)}, or {leave}",
            )


def _are_classes(values: Collection[str | None], task: Task) -> bool:
    return 2 * sum(find_members(task, value or "") is not None for value in values) > len(values)


def _names_a_class(value: object, task: Task) -> bool:
    if isinstance(value, list | dict):
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        return any(_names_a_class(part, task) for part in parts)
    return isinstance(value, str) and len(value) > 1 and find_members(task, value) is not None


def _first_difference(table: Table, label: str, other: str, task: Task) -> int | None:
    pairs = zip(table.texts(label), table.texts(other), strict=True)
    alike = set()
    for line, pair in zip(table.lines, pairs, strict=True):
        if pair[1] and pair[0] != pair[1] and pair not in alike:
            if (its := find_members(task, pair[1])) is None or its != find_members(task, pair[0] or ""):
                return line
            alike.add(pair)
    return None
