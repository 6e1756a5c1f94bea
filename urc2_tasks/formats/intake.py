"""The task that a delivery's files belong to: inferred on a first ingest, checked on later ones."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.cells import as_text
from urc2_tasks.formats.classes import class_fault, declared_task, find_action, find_class, inferred_task
from urc2_tasks.formats.columns import Layout
from urc2_tasks.formats.table import Problem, Table
from urc2_tasks.formats.tallies import labels_in_votes
from urc2_tasks.presets import PRESETS
from urc2_tasks.task import Task, fold


class Source(NamedTuple):
    table: Table
    layout: Layout


def first_task(sources: Sequence[Source], labels: Sequence[str], roles: Mapping[str, str]) -> Task:
    texts = _text_names(sources, roles)
    if labels:
        return declared_task(texts, labels)
    voted = [labels_in_votes(table, layout.votes) for table, layout in sources if layout.label is None]
    seen = sum(voted, Counter[str]())
    if not seen and all(layout.label is None for _, layout in sources):
        advice = "Name it with --column label=NAME or, if there is none, the classes with --labels a,b,c."
        raise sources[0].table.missing("label column", advice)
    uncounted = [_count_labels(source, seen) for source in sources]
    listed = [name for table, layout in sources for name in table.class_names.get(layout.label or "", ())]
    try:
        return inferred_task(texts, seen, listed, some((table.path for table, _ in sources), len(sources)))
    except InputError as error:
        # The missing classes may be in rows that could not be read, so those are named first.
        for (table, _), problems in zip(sources, uncounted, strict=True):
            table.refuse(problems, str(error))
        raise


def _text_names(sources: Sequence[Source], roles: Mapping[str, str]) -> tuple[str, ...]:
    first = sources[0]
    for table, layout in sources:
        if len(layout.texts) != len(first.layout.texts):
            raise InputError(
                f"{table.path} has the texts {', '.join(layout.texts)}, but {first.table.path} has "
                f"{', '.join(first.layout.texts)}. Ingest single texts and pairs into separate datasets."
            )
    for preset in PRESETS.values():
        if len(first.layout.texts) == len(preset.task.fields) and any(
            fold(role) in preset.task.fields for role in roles
        ):
            return preset.task.fields
    return first.layout.texts


def _count_labels(source: Source, seen: Counter[str]) -> list[Problem]:
    """Add a file's labels to `seen`, except those of rows that will be refused, which are returned."""
    table, layout = source
    fault_of = cache(class_fault)
    uncounted = []
    for line, row, label in zip(table.lines, table.rows, table.texts(layout.label), strict=True):
        if label is None:
            uncounted.append((line, "the label is a list or an object, not one class"))
        elif fault := fault_of(label):
            if find_action(label):
                table.refuse([(line, fault)], "Rename the class, or list the others with --labels.")
            uncounted.append((line, fault))
        elif empty := [column for column in layout.texts if not as_text(row.get(column))]:
            uncounted.append((line, f"the {empty[0]} is empty or not text"))
        else:
            seen[label] += 1
    return uncounted


def check_unlabelled(source: Source, task: Task) -> None:
    """Refuse to take a file as unlabelled when its labels are only under an unknown heading."""
    table, layout = source
    sample, explained = table.rows[:1000], layout.used.union(layout.votes.names)
    for column in dict.fromkeys(name for row in sample[:10] for name in row if name not in explained):
        values = {text for row in sample if (text := as_text(row.get(column)))}
        if values and 2 * sum(find_class(task, value) is not None for value in values) > len(values):
            raise table.missing(
                f"label column, though {column!r} holds class names",
                f"Pass --column label={column}, or --column label= to ingest the examples unlabelled.",
            )
