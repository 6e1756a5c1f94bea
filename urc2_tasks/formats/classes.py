"""From the labels that users type to a task's classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import pandas as pd

from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.field_names import field_names
from urc2_tasks.formats.io.cells import UNSTORABLE, WHOLE_LABEL, composed, mark_unstorable, quoted, tidy_label
from urc2_tasks.formats.io.table import MAX_CLASSES, MAX_NAME
from urc2_tasks.formats.labels.cells import EMPTY_SET
from urc2_tasks.formats.labels.values import refuse_stray_negative, single_classes
from urc2_tasks.presets import PRESETS, TEXT_ROLES
from urc2_tasks.task import ACTIONS, JOINER, Members, Task, fold

_ACTIONS = {action.replace("-", ""): action for action in ACTIONS}


def find_class(task: Task, label: str) -> int | None:
    position = task.class_index(composed(label))
    return task.class_index(tidy_label(label)) if position is None else position


def find_members(task: Task, label: str) -> Members | None:
    """The classes that a label names. Only in a multi-label task can they be several, or none."""
    if (position := find_class(task, label)) is not None:
        return (position,)
    if not task.is_multi_label:
        return None
    if label == EMPTY_SET or fold(tidy_label(label)) == fold(task.no_labels):
        return ()
    parts = (part.strip() for part in label.replace(task.separator, JOINER).split(JOINER))
    return task.members_of(JOINER.join(map(tidy_label, parts)))


def find_label(task: Task, label: str) -> int | None:
    """The position in `task.labels`."""
    return task.label_of(find_members(task, label))


def with_labels(task: Task, labels: Iterable[str | None]) -> Task:
    """With a position for each set of classes among these."""
    if not task.is_multi_label:
        return task
    return task.with_sets(find_members(task, label) for label in dict.fromkeys(labels) if label)


def moved_labels(labels: "pd.Series[int]", task: Task, other: Task) -> "pd.Series[int]":
    """The positions that the same sets have in a later or an earlier form of the task. Gaps stay."""
    if task.sets == other.sets[: len(task.sets)]:
        return labels
    places = {n: other.label_of(members) for n, members in enumerate(task.members)}
    return labels.map(places | {-1: -1}).astype(labels.dtype)


def find_action(label: str) -> str | None:
    return _ACTIONS.get(re.sub("[-_ |]", "", fold(label)))


def is_unlabelled(fields: Sequence[str], label: str) -> bool:
    """Markers such as -1 mean no label only beside a preset's fields. Elsewhere they may be classes."""
    return not label or any(
        fold(tidy_label(label)) in preset.unlabelled
        for preset in PRESETS.values()
        if preset.task.fields == fields
    )


def list_classes(task: Task) -> str:
    return some(task.classes, len(task.classes))


def check_labels(task: Task, labels: Sequence[str]) -> None:
    if labels and {find_class(task, label) for label in labels} != set(range(len(task.classes))):
        raise InputError(
            f"--labels {some(labels, len(labels), ',')} differs from the dataset's classes, "
            f"{list_classes(task)}. Leave --labels out, or ingest into a new dataset."
        )
    if task.kind == "ordinal" and any(find_class(task, label) != n for n, label in enumerate(labels)):
        raise InputError(
            f"--labels has another order than the dataset's, {list_classes(task)}. Leave it out."
        )


def check_markers(task: Task, missing: Sequence[str]) -> None:
    for marker in missing:
        if (position := find_class(task, marker.strip())) is not None:
            raise InputError(
                f"--missing {marker}: that is the class {quoted(task.classes[position])}. Leave it out."
            )


def declared_task(texts: Sequence[str], labels: Sequence[str], *, presets: bool = True) -> Task:
    """The task of a first ingest with `--labels`. `texts` names the text columns."""
    names = [" ".join(composed(label).split()) for label in labels]
    if len(names) < 2 or not all(names) or len(set(map(fold, names))) < len(names):
        raise InputError(
            f"--labels {some(labels, len(labels), ',')} must name at least two classes, each once, "
            "as in --labels spam,ham."
        )
    for preset in PRESETS.values() if presets else ():
        if len(texts) == len(preset.task.fields) and preset.is_declared_by(names):
            return preset.task
    return _generic(_fields(texts), names, "--labels")


def inferred_task(
    texts: Sequence[str],
    seen: Counter[str],
    listed: Sequence[str],
    where: str,
    *,
    as_typed: bool = False,
    presets: bool = True,
) -> Task:
    """The task of a first ingest, from the labels `seen` in rows and those `listed` in metadata."""
    counts = Counter(dict.fromkeys(map(tidy_label, listed), 0))
    for label, count in seen.items():
        counts[tidy_label(label)] += count
    is_checked = not as_typed and not listed
    counts = single_classes(counts, where) if is_checked else counts
    preset = next(
        (preset for preset in PRESETS.values() if presets and preset.is_seen_in(texts, counts)), None
    )
    fields = preset.task.fields if preset else _fields(texts)
    commonest_last = sorted(counts, key=lambda label: (counts[label], label))
    spellings = {fold(label): label for label in commonest_last if not is_unlabelled(fields, label)}
    order = dict.fromkeys([*(fold(tidy_label(label)) for label in listed), *_sorted(spellings)])
    names = [spellings[name] for name in order if name in spellings]
    if len(names) < 2:
        found = f"only the class {quoted(names[0])}" if names else "no labels"
        raise InputError(f"{where}: found {found}. Name all of the classes with --labels a,b,c.")
    if preset:
        return preset.task
    if not as_typed:
        _refuse_lookalikes(names, where)
    if is_checked:
        refuse_stray_negative(names, where)
    return _generic(fields, names, where)


def _refuse_lookalikes(names: Sequence[str], where: str) -> None:
    firsts: dict[str, str] = {}
    for name in names:
        first = firsts.setdefault(fold(unicodedata.normalize("NFKC", name)).rstrip(".,;") or name, name)
        if first != name:
            raise InputError(
                f"{where}: the labels {quoted(first)} and {quoted(name)} look like one class. "
                "List the real classes with --labels a,b,c; rows with other labels are then named by line."
            )


def _sorted(names: Iterable[str]) -> list[str]:
    return sorted(
        names, key=lambda name: (0, float(name), name) if WHOLE_LABEL.fullmatch(name) else (1, 0, name)
    )


def _fields(texts: Sequence[str]) -> tuple[str, ...]:
    if len(texts) > len(TEXT_ROLES):
        return field_names(texts)
    folded = tuple(map(fold, texts))
    return folded if any(p.task.fields == folded for p in PRESETS.values()) else TEXT_ROLES[: len(texts)]


def class_fault(name: str) -> str | None:
    """Why no class can have this name."""
    if "\0" in mark_unstorable(name):
        return f"the label {UNSTORABLE}"
    if len(name) > MAX_NAME:
        return f"the label is longer than {MAX_NAME} characters"
    if action := find_action(name):
        return f"a class cannot be named {quoted(name)}, as reviewers type that for the vote {action}"
    return None


def _generic(fields: tuple[str, ...], names: Sequence[str], where: str) -> Task:
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"{where}: {len(names):,} classes are more than the limit of {MAX_CLASSES:,}. "
            "Check that the right column is the label (--column label=NAME)."
        )
    for name in names:
        if fault := class_fault(name):
            raise InputError(f"{where}: {fault}. Rename it.")
    return Task(fields=fields, classes=tuple(names))
