"""Label Studio's JSON, JSON-MIN and CSV exports, brought to one shape: a row for each annotation."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

from urc2_tasks.errors import some
from urc2_tasks.formats.classes import find_members
from urc2_tasks.formats.columns import find_role
from urc2_tasks.formats.io.cells import as_json, as_text, quoted
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.label_studio.write import CHOICE, COMMENT, OUR_ID, unshield
from urc2_tasks.formats.labels.cells import SetSyntax, UnreadableError
from urc2_tasks.presets import IDS, LABELS, SPLITS
from urc2_tasks.task import JOINER, Task, fold

ANNOTATOR, ANNOTATION = "annotator", "annotation_id"
BOOKKEEPING = (ANNOTATOR, ANNOTATION, "created_at", "updated_at", "lead_time", "agreement", "history")
"""The columns that Label Studio adds to a flat export."""
SEVERAL = "the annotation has several choices or regions, where one class is needed"
_PARTS = {
    "choices": "choices",
    "taxonomy": "taxonomy",
    "textarea": "text",
    "rating": "rating",
    "number": "number",
}
"""For each type of control that is read, the key of its value."""

Row = dict[str, object]


@dataclass(frozen=True)
class Export:
    table: Table
    """A task that has no annotation has one row too."""
    controls: Sequence[str] | None = None
    """Those of the tags Choices and Taxonomy. JSON-MIN and CSV do not tell them from a task's data."""
    text_areas: Sequence[str] = (COMMENT,)

    def id_column(self, roles: Mapping[str, str]) -> str | None:
        """`id` comes last, as it may be Label Studio's own number for the task."""
        return find_role(self.table, roles, "id", (OUR_ID, *IDS[1:], "id"))

    def control(
        self, roles: Mapping[str, str], taken: Sequence[str | None], is_answer: Callable[[str], bool] | None
    ) -> str | None:
        """The column with the answers: the one named, the only one, or the only one that holds classes."""
        table = self.table
        if "label" in roles:
            return find_role(table, roles, "label", LABELS)
        others = {*BOOKKEEPING, *taken, *self.text_areas, *map(table.find, (*IDS, *SPLITS))}
        found = [c for c in table.columns if c not in others] if self.controls is None else self.controls
        if CHOICE in found and OUR_ID in table.columns:
            # Answers that stand only under another name mean that our control was renamed midway.
            without = [row for row in table.rows if row.get(ANNOTATION) and not row.get(CHOICE)]
            if not any(row.get(column) for row in without for column in found):
                return CHOICE
        if len(found) > 1 and is_answer:
            found = [c for c in found if any(map(is_answer, filter(None, set(table.texts(c)))))] or found
        if len(found) > 1:
            raise table.error(
                f"the answers could be in any of {some(map(quoted, found), len(found))}. "
                "Choose one with --column label=NAME."
            )
        if not found and any(table.texts(table.find(ANNOTATION))):
            raise table.missing("Choices control", "Name the answers with --column label=NAME.")
        return next(iter(found), None)

    def standing(self, control: str | None, task_of: Callable[[Row], object]) -> list[tuple[int, Row]]:
        """The answered rows with their lines. Of one person's answers to a task, the latest stands."""
        latest: dict[object, tuple[int, Row]] = {}
        rows = zip(self.table.lines, self.table.rows, strict=True)
        for number, (line, row) in enumerate(sorted(rows, key=lambda pair: _moment(pair[1]))):
            if control and row.get(control) not in (None, ""):
                latest[task_of(row), annotator_of(row) or number] = line, row
        return sorted(latest.values(), key=lambda pair: (pair[0], _moment(pair[1])))

    def comment_of(self, row: Row) -> str:
        values = (_unpacked(row.get(column), "text") for column in self.text_areas)
        parts = chain.from_iterable(value if isinstance(value, list) else [value] for value in values)
        return "\n".join(filter(None, map(as_text, parts)))


def open_export(table: Table) -> Export | None:
    """None if the file is not from Label Studio."""
    columns = set(table.columns)
    if columns & {"annotations", "completions"} and any(isinstance(r.get("data"), dict) for r in table.rows):
        export = _flatten(table)
    elif {"result", "task"} <= columns and any(_task_in(row).get("data") for row in table.rows):
        table.rows = [{**_task_in(row), "annotations": [row]} for row in table.rows]
        export = _flatten(table)
    elif {ANNOTATOR, ANNOTATION} <= (plain := set(map(_plain, columns))) and plain & {"lead_time", OUR_ID}:
        export = Export(_respelled(table))
    elif columns == {"data"} and all(isinstance(row.get("data"), dict) for row in table.rows):
        raise table.error("holds tasks for Label Studio, but no answers. Use its export instead.")
    else:
        return None
    if OUR_ID in export.table.columns:
        for row in export.table.rows:
            row |= {name: unshield(value) for name, value in row.items() if isinstance(value, str)}
    return export


def _task_in(annotation: Row) -> Mapping[str, object]:
    """A target storage holds annotations, each with its task."""
    return task if isinstance(task := annotation.get("task"), dict) else {}


def class_test(task: Task | None, labels: Sequence[str] = ()) -> Callable[[str], bool] | None:
    """None while the classes are not known."""
    if task:
        return lambda text: find_members(task, text) is not None
    return (lambda text: fold(text) in map(fold, labels)) if labels else None


def choice_of(value: object, syntax: SetSyntax | None = None) -> str:
    """Several are a set where there is a syntax for those, and unreadable elsewhere."""
    value = _only(_unpacked(value, "choices"))
    if isinstance(value, dict):
        value = _only(_answers_in(value, next((part for part in _PARTS.values() if part in value), "")))
    if syntax:
        return syntax.joined([value] if isinstance(value, str) and JOINER not in value else value)
    if (text := as_text(value)) is None:
        raise UnreadableError(SEVERAL)
    return text


def _only(value: object) -> object:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _answers_in(value: Mapping[str, Any], part: str) -> list[object]:
    """A taxonomy's answer is the path to a node."""
    given = value.get(part, value)
    given = given if isinstance(given, list) else [given]
    is_path = part == "taxonomy" and all(isinstance(one, list) for one in given)
    return [" / ".join(map(str, path)) for path in given] if is_path else given


def annotator_of(row: Row) -> str:
    return as_text(row.get(ANNOTATOR)) or ""


def was_edited(row: Row) -> bool:
    """The two times of a new annotation differ by microseconds."""
    with suppress(ValueError, TypeError):
        made, saved = (
            datetime.fromisoformat(as_text(row.get(at)) or "") for at in ("created_at", "updated_at")
        )
        return saved - made >= timedelta(seconds=1)
    return False


def _plain(column: str) -> str:
    name = fold(column).replace(" ", "_")
    return name if name in (*BOOKKEEPING, OUR_ID, "id", CHOICE, COMMENT) else column


def _respelled(table: Table) -> Table:
    """A flat export may have been through a spreadsheet. Its task numbers must still not pass for ids."""
    names = {column: _plain(column) for column in table.columns if _plain(column) not in table.columns}
    table.columns = [names.get(column, column) for column in table.columns]
    table.rows = [{names.get(column, column): value for column, value in row.items()} for row in table.rows]
    return table


def _unpacked(value: object, part: str) -> object:
    """A flat export gives all but a single answer as an object, in CSV as its JSON."""
    if isinstance(value, str) and value.startswith((f'{{"{part}":', '[{"', '["')):
        with suppress(ValueError, RecursionError):
            packed = json.loads(value)
            # One answer is never put in a list, so that is the answer's own text.
            value = value if value.startswith('["') and len(packed) == 1 else packed
    return value.get(part, value) if isinstance(value, dict) else value


def _moment(row: Row) -> tuple[str, str]:
    return as_text(row.get("updated_at")) or "", (as_text(row.get(ANNOTATION)) or "").zfill(20)


def _flatten(tasks: Table) -> Export:
    table = tasks.reshaped([])
    kinds: dict[str, object] = {}
    read, rejected = [], 0
    for line, task in zip(tasks.lines, tasks.rows, strict=True):
        try:
            read.append((line, _data(task), _annotations(task, kinds)))
            annotations: Any = task.get("annotations") or ()
            rejected += sum(map(_is_rejected, annotations))
        except (AttributeError, KeyError, TypeError):
            table.add_broken(
                line, "not a task with data and annotations as Label Studio exports it", as_json(task)
            )
    for line, data, annotations in read:
        # Label Studio's own CSV export renames such fields in the same way.
        data = {
            f"_data_{k}" if kinds.get(k) in _PARTS or k in BOOKKEEPING else k: value
            for k, value in data.items()
        }
        for annotation in annotations or [{}]:
            table.add(line, data | annotation)
    if rejected:
        table.notes.append(f"Annotations that a reviewer rejected, which are left out: {rejected:,}.")
    if unread := [quoted(name) for name, kind in kinds.items() if kind not in _PARTS]:
        table.notes.append(f"Controls that give no class, and are not read: {some(unread, len(unread))}.")
    return Export(
        table.with_columns_of_rows(),
        controls=[name for name, kind in kinds.items() if kind in ("choices", "taxonomy")],
        text_areas=[name for name, kind in kinds.items() if kind == "textarea"],
    )


def _data(task: Mapping[str, Any]) -> Row:
    """The task's number stands in for an id only where its data has none."""
    data = {**task["data"]}
    return data if any(fold(name) in (OUR_ID, *IDS) for name in data) else {"id": task.get("id")} | data


def _is_rejected(annotation: Mapping[str, Any]) -> bool:
    return annotation.get("last_action") == "rejected"


def _annotations(task: Mapping[str, Any], kinds: dict[str, object]) -> list[Row]:
    """Those not cancelled or rejected. The type of each control that they use is added to `kinds`."""
    rows = []
    for annotation in task.get("annotations") or task.get("completions") or ():
        if annotation.get("was_cancelled") or annotation.get("skipped") or _is_rejected(annotation):
            continue
        answers: dict[str, list[object]] = defaultdict(list)
        for result in annotation.get("result") or ():
            if part := _PARTS.get(result.get("type")):
                kinds[str(result["from_name"])] = result["type"]
                answers[str(result["from_name"])] += _answers_in({part: result["value"][part]}, part)
            elif "from_name" in result:
                kinds.setdefault(str(result["from_name"]), str(result.get("type")))
        who = annotation.get("completed_by")
        rows.append(
            {name: given[0] if len(given) == 1 else given for name, given in answers.items() if given}
            | {
                ANNOTATOR: (who.get("email") or who.get("id")) if isinstance(who, dict) else who,
                ANNOTATION: annotation.get("id"),
                "created_at": annotation.get("created_at"),
                "updated_at": annotation.get("updated_at") or annotation.get("created_at"),
            }
        )
    return rows
