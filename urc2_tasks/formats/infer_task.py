"""The task that a delivery's files belong to: inferred on a first ingest, checked on later ones."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from urc2_tasks.errors import InputError, some
from urc2_tasks.formats import task_kinds
from urc2_tasks.formats.classes import class_fault, declared_task, find_action, find_class, inferred_task
from urc2_tasks.formats.columns import ColumnMapping, flag, is_own_export
from urc2_tasks.formats.io.cells import as_text, fold_name, tidy_label
from urc2_tasks.formats.io.table import Problem, Table
from urc2_tasks.formats.labels.cells import tick_columns
from urc2_tasks.formats.labels.values import (
    advice_on_lists,
    ambiguous_marker,
    declared,
    doubts,
    markers_among,
)
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.vote_counts import labels_in_votes
from urc2_tasks.presets import ANSWER_PAIRS, PRESETS
from urc2_tasks.task import JOINER, Kind, Task, fold

_SCALE = 21
"""So many numbers can be the steps of a scale, fractions or not."""


class Source(NamedTuple):
    table: Table
    layout: ColumnMapping


def first_task(sources: Sequence[Source], options: ReadOptions) -> Task:
    texts, (labels, as_typed) = _text_names(sources, options.columns), declared(options.labels)
    as_typed = as_typed or all(is_own_export(table) for table, _ in sources)
    kind = task_kinds.asked_kind(options)
    may_prefer = len(texts) > 1 and options.preference is not False and kind in (None, "preference")
    answers = sources[0].layout.texts[-2:]
    if labels:
        order = task_kinds.preference_order(labels, answers) if may_prefer else None
        declared_task(texts, labels)
        labels = [one for one in order or labels if fold_name(one) != fold_name(options.no_labels or "")]
        task = declared_task(texts, labels, presets=kind is None)
        return _of_kind(task, "preference" if order else kind, options, is_ordered=True)
    voted = [labels_in_votes(table, layout.votes) for table, layout in sources if layout.label is None]
    seen = sum(voted, Counter[str]())
    if not seen and all(layout.label is None for _, layout in sources):
        advice = "Name it with --column label=NAME or, if there is none, the classes with --labels a,b,c."
        if len(ticks := list(filter(sources[0].table.sample, tick_columns(sources[0].table)))) > 1:
            advice += f" For a column of 0 and 1 for each class, pass {flag('label', ','.join(ticks[:50]))}."
        raise sources[0].table.missing("label column", advice)
    uncounted = [_count_labels(source, seen) for source in sources]
    listed = [
        name
        for table, layout in sources
        for name in table.class_names.get(layout.label or "", ())
        if not table.is_marker(name)
    ]
    where = some((table.origin for table, _ in sources), len(sources))
    named = {tidy_label(label) for label in (*listed, *seen) if label}
    if may_prefer and (order := task_kinds.preference_order(named, answers)):
        if kind is None and sources[0].layout.label != task_kinds.WINNER:
            sources[-1].table.notes.append("The labels name the better text; --no-preference says otherwise.")
        return task_kinds.as_preference(declared_task(texts, order, presets=False), is_ordered=True)
    classes = seen
    if kind == "multi_label":
        classes = task_kinds.classes_in_sets(seen)
        listed = [name for name in listed if fold_name(name) != fold_name(options.no_labels or "")]
    is_scale = kind == "ordinal" and len(named) <= _SCALE and any("." in one or "," in one for one in named)
    try:
        task = inferred_task(texts, classes, listed, where, as_typed=as_typed or is_scale, presets=not kind)
    except InputError as error:
        # The missing classes may be in rows that could not be read, so those are named first.
        for (table, _), problems in zip(sources, uncounted, strict=True):
            table.refuse(problems, advice_on_lists(table, None).strip() or str(error))
        raise
    task, notes = _of_kind(task, kind, options, is_ordered=False), sources[-1].table.notes
    if may_prefer and not kind and tuple(map(fold, answers)) in ANSWER_PAIRS:
        notes.append(
            "The labels are taken as plain classes. If they say which answer is better, start again with "
            "--preference --labels FIRST,SECOND and any label for a tie."
        )
    if not as_typed:
        _refuse_withheld_labels(sources, task)
        of_none = list(task_kinds.stands_for_none(task, seen)) if kind == "multi_label" else []
        notes += task_kinds.uneven_steps(task) if kind == "ordinal" else ()
        notes += of_none or doubts(task)
    return task


def _of_kind(task: Task, kind: Kind | None, options: ReadOptions, *, is_ordered: bool) -> Task:
    match kind:
        case "multi_label":
            return task_kinds.as_multi_label(task, options)
        case "ordinal":
            return task_kinds.as_ordinal(task, is_declared=is_ordered)
        case "preference":
            return task_kinds.as_preference(task, is_ordered=is_ordered)
    return task


def _refuse_withheld_labels(sources: Sequence[Source], task: Task) -> None:
    """A public test set has one marker throughout, where the other splits have the classes."""
    for marker in markers_among(task.classes):
        parts: dict[tuple[str, str | None], set[int | None]] = defaultdict(set)
        for table, layout in sources:
            for split, label in set(zip(table.texts(layout.split), table.labels(layout.label), strict=True)):
                parts[table.origin, split].add(find_class(task, label or ""))
        position = task.class_index(marker)
        if any(len(its - {None}) > 1 and position not in its for its in parts.values()):
            for (path, split), its in parts.items():
                if its == {position}:
                    sign = f"every row of the {'split' if split else 'file'} has it"
                    raise ambiguous_marker(marker, path, sign)


def _text_names(sources: Sequence[Source], roles: Mapping[str, str]) -> tuple[str, ...]:
    first = sources[0]
    for table, layout in sources:
        if len(layout.texts) != len(first.layout.texts):
            raise InputError(
                f"{table.origin} has the texts {', '.join(layout.texts)}, but {first.table.origin} has "
                f"{', '.join(first.layout.texts)}. Ingest single texts and pairs into separate datasets."
            )
    for preset in PRESETS.values():
        if len(first.layout.texts) == len(preset.task.fields) and any(
            fold(role) in preset.task.fields for role in roles
        ):
            return preset.task.fields
    if first.layout.label == task_kinds.WINNER:
        return (*first.layout.texts[:-2], "response_a", "response_b")
    return first.layout.texts


def _count_labels(source: Source, seen: Counter[str]) -> list[Problem]:
    """Add a file's labels to `seen`, except those of rows that will be refused, which are returned."""
    table, layout = source

    @cache
    def fault_of(label: str) -> str | None:
        return next(
            filter(None, map(class_fault, label.split(JOINER) if layout.votes.syntax else [label])), None
        )

    uncounted, needed = [], layout.texts[: 1 if len(layout.texts) > 2 else 2]
    for line, row, label in zip(table.lines, table.rows, table.labels(layout.label), strict=True):
        if label is None:
            uncounted.append((line, "the label is a list or an object, not one class"))
        elif fault := fault_of(label):
            if find_action(label):
                table.refuse([(line, fault)], "Rename the class, or list the others with --labels.")
            uncounted.append((line, fault))
        elif empty := [column for column in needed if not as_text(row.get(column))]:
            uncounted.append((line, f"the {empty[0]} is empty or not text"))
        else:
            seen[label] += 1
    return uncounted
