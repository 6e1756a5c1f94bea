"""Files of another labeller's answers by example id."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.classes import find_members, is_unlabelled, list_classes
from urc2_tasks.formats.io.cells import quoted, text_fault
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.labels.cells import SetSyntax, flatten_labels, join_class_columns
from urc2_tasks.formats.read import NO_OPTIONS, ReadOptions, read_table
from urc2_tasks.presets import IDS, LABELS
from urc2_tasks.task import Members, Task

log = logging.getLogger(__name__)

PREDICTIONS = ("prediction", "predicted", "predicted_label", "predicted label", "answer")
CONFIDENCES = ("confidence", "probability")
LAYOUT = "A source's file has the columns id and label, and may have confidence."
ADVICE = "Correct the rows. An empty label, or one that intake.missing lists, stands for no answer."


class _Answer(NamedTuple):
    id: str
    members: Members
    confidence: float
    place: str


def read_source_labels(paths: Sequence[Path], task: Task, options: ReadOptions = NO_OPTIONS) -> pd.DataFrame:
    """Each id that has an answer, once: its class's position, and a confidence that is 1 for a bare label.

    In a multi-label task `label` is the name of the set, which need not have a position.
    """
    firsts: dict[str, _Answer] = {}
    clashes = []
    for path in paths:
        table = read_table(path, [*IDS, *LABELS, *PREDICTIONS, *CONFIDENCES], options, CONFIDENCES)
        for answer in _answers(table, task, SetSyntax.of(task, options)):
            first = firsts.setdefault(answer.id, answer)
            if first.members != answer.members or not math.isclose(first.confidence, answer.confidence):
                clashes.append(
                    f"{answer.place}: the id {quoted(answer.id)} has another answer in {first.place}"
                )
    if clashes:
        raise InputError(f"{some(clashes, len(clashes), chr(10))}\nKeep one answer for each id.")
    if not firsts:
        raise InputError(f"{some(paths, len(paths))}: no row has a label. {LAYOUT}")
    rows = pd.DataFrame(list(firsts.values())).drop(columns="place")
    labels = rows["members"].map(task.name_of if task.is_multi_label else task.label_of)
    return rows.assign(members=labels).rename(columns={"members": "label"})


def _answers(table: Table, task: Task, syntax: SetSyntax | None) -> Iterator[_Answer]:
    keys, labels, confidences = _find_columns(table, task, syntax)
    flatten_labels(table, labels, syntax)
    class_of, problems = cache(lambda label: find_members(task, label)), []
    cells = table.lines, table.texts(keys), table.labels(labels), table.labels(confidences)
    for line, key, label, typed in zip(*cells, strict=True):
        if label is not None and is_unlabelled(task.fields, label):
            continue
        if fault := text_fault(key, "id") or text_fault(label, "label"):
            problems.append((line, fault))
        elif (members := class_of(label)) is None:
            problems.append((line, f"the label {quoted(label)} is not one of {list_classes(task)}"))
        elif not 0 <= (confidence := _confidence(typed)) <= 1:
            problems.append((line, f"the confidence {quoted(typed)} is not from 0 to 1, or from 0% to 100%"))
        else:
            yield _Answer(str(key), members, confidence, f"{table.origin}, {table.unit} {line}")
    table.refuse(problems, ADVICE)


def _find_columns(table: Table, task: Task, syntax: SetSyntax | None) -> tuple[str, str, str | None]:
    key, label, predicted = table.find(*IDS), table.find(*LABELS), table.find(*PREDICTIONS)
    label = label or (None if predicted else join_class_columns(table, {}, task.classes, syntax).get("label"))
    if label and predicted:
        raise table.error(f"either of {label!r} and {predicted!r} may hold the source's answers. Keep one.")
    if key is None or (label := label or predicted) is None:
        raise table.missing(f"{'label' if key else 'id'} column", LAYOUT)
    confidence = table.find(*CONFIDENCES)
    table.note_columns({"id": [key], "label": [label], "confidence": [confidence]})
    log.info("%s", " ".join(table.notes))
    return key, label, confidence


def _confidence(typed: str | None) -> float:
    """None has thousands, so a comma can only be a decimal one."""
    if not typed:
        return math.nan if typed is None else 1.0
    try:
        return float(typed.removesuffix("%").replace(",", ".")) / (100 if typed.endswith("%") else 1)
    except ValueError:
        return math.nan
