"""Whether a new dataset is ordinal, a preference or multi-label, and what that asks of its classes."""

import hashlib
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.classes import class_fault, find_class
from urc2_tasks.formats.columns import ColumnMapping
from urc2_tasks.formats.io.cells import as_text, composed, fold_name, quoted, tidy_label
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.labels.cells import EMPTY_SET
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.presets import CHOSEN
from urc2_tasks.task import JOINER, Kind, Task, fold

WINNER = "chosen_answer"
"""The column that a file of chosen and rejected answers gets."""
SIDES = ("first", "second")

_KINDS = {
    "single_label": "has one class for each example, in no order",
    "ordinal": "has ordinal classes",
    "preference": "is a preference",
    "multi_label": "is multi-label",
}
_NOUN = "(?:winner )?(?:(?:model|response|answer|output|option|text|completion|assistant) ?)?"
_SIDE = re.compile(rf"{_NOUN}(first|second|left|right|a|b|(?<=[a-z ])[12])(?: (?:is )?(?:better|wins))?")
_OPPOSITE = {"first": "second", "left": "right", "a": "b", "1": "2"}
_TIE = re.compile(
    r"(winner )?(tied?|draw|equal(ly)?|same|both|neither|none|no preference|unsure)( ?\w+){0,2}"
)
_NO_CLASS = re.compile(r"none|nothing|neither|empty|neutral|n/?a|-|no[ _-]?(label|class|emotion|tag|topic)s?")


def asked_kind(options: ReadOptions) -> Kind | None:
    flags: dict[Kind, object] = {
        "multi_label": options.multi_label is not None,
        "ordinal": options.ordinal,
        "preference": options.preference,
    }
    kinds = [kind for kind, is_given in flags.items() if is_given]
    if len(kinds) > 1:
        raise InputError(f"{' and '.join(map(_flag, kinds))} exclude each other. Pass one of them.")
    if options.multi_label == "":
        raise InputError("--multi-label needs what stands between the classes, as in --multi-label '|'.")
    return next(iter(kinds), None)


def _flag(kind: str) -> str:
    return "--" + kind.replace("_", "-")


def check_kind(task: Task | None, options: ReadOptions) -> None:
    """Of the flags, against each other and against the dataset."""
    asked = asked_kind(options)
    kind = task.kind if task else asked
    if task and (asked not in (None, kind) or (options.preference is False and kind == "preference")):
        raise InputError(
            f"{_flag(asked or 'no-preference')}: the dataset {_KINDS[task.kind]}, and that cannot change. "
            "Leave it out, or ingest into a new dataset."
        )
    if (word := options.no_labels) is None:
        return
    if kind != "multi_label":
        raise InputError("--no-labels goes with --multi-label. For an unlabelled example, pass --missing.")
    fault = class_fault(word) if word.strip() else "an empty cell is an unlabelled example"
    if JOINER in word or (task and find_class(task, word.strip()) is not None):
        fault = f"that is a class, or holds {JOINER}"
    if fold_name(word) in map(fold_name, options.missing):
        fault = "--missing names it too"
    if fault:
        raise InputError(f"--no-labels {shlex.quote(word)}: {fault}. Choose another word.")


def classes_in_sets(labels: Counter[str]) -> Counter[str]:
    classes: Counter[str] = Counter()
    for label, count in labels.items():
        classes.update(dict.fromkeys(label.split(JOINER) if label != EMPTY_SET else (), count))
    return classes


def as_multi_label(task: Task, options: ReadOptions) -> Task:
    separator = options.multi_label or JOINER
    if mixed := [name for name in task.classes if JOINER in name or separator in name or name == EMPTY_SET]:
        raise InputError(
            f"The class {quoted(mixed[0])} holds a separator, {separator!r} or {JOINER!r}. Rename it."
        )
    spare = (word for word in ("none", "(none)", EMPTY_SET) if task.class_index(word) is None)
    word = tidy_label(options.no_labels.strip()) if options.no_labels else next(spare)
    about = {"kind": "multi_label", "sets": [()], "separator": separator, "no_labels": word}
    return Task.model_validate(task.model_dump() | about)


def stands_for_none(task: Task, labels: Collection[str]) -> Iterator[str]:
    """What to tell of a class that never comes with another, and is named like the empty set."""
    in_company = {fold_name(part) for label in labels if JOINER in label for part in label.split(JOINER)}
    for name in task.classes:
        if _NO_CLASS.fullmatch(fold(name)) and fold(name) not in in_company:
            flag = f"--no-labels {shlex.quote(name)}"
            yield f"{quoted(name)} is taken as a class. If it means none of them, start again with {flag}."


def as_ordinal(task: Task, *, is_declared: bool) -> Task:
    classes = task.classes
    if not is_declared:
        if words := [name for name in classes if not re.fullmatch(r"[+-]?[0-9]+([.,][0-9]+)?", name)]:
            raise InputError(
                f"--ordinal: {quoted(words[0])} is no number, so the order is not known. "
                f"If it stands for no label, pass --missing {shlex.quote(words[0])}. Or pass the classes "
                f"from lowest to highest, reordering this: --labels {shlex.quote(','.join(classes[:30]))}"
            )
        classes = tuple(sorted(classes, key=lambda name: float(name.replace(",", "."))))
    return Task(fields=task.fields, classes=classes, kind="ordinal")


def uneven_steps(task: Task) -> Iterator[str]:
    numbers = [float(name.replace(",", ".")) for name in task.classes]
    if len({round(high - low, 6) for low, high in pairwise(numbers)}) > 1:
        yield (
            f"The classes {some(task.classes, len(task.classes))} are taken as one step apart each. "
            "If the scale has more, start again and list them all with --labels."
        )


def preference_order(labels: Collection[str], answers: Sequence[str]) -> list[str] | None:
    """The classes, if the labels plainly say which of the answers with these headings is better."""
    names = list({_words(label): label for label in sorted(labels) if label}.values())
    headings = list(map(_words, answers))
    ties = [name for name in names if _TIE.fullmatch(_words(name)) and _words(name) not in headings]
    sides = {_words(name): name for name in names if name not in ties}
    if sides and sides.keys() <= set(headings) and not all(map(str.isdigit, sides)):
        return [*(sides.get(heading, typed) for heading, typed in zip(headings, answers, strict=True)), *ties]
    marks = {found[1]: name for words, name in sides.items() if (found := _SIDE.fullmatch(words))}
    for pair in _OPPOSITE.items():
        if len(marks) == len(sides) and (marks.keys() == set(pair) or list(sides) in ([pair[0]], [pair[1]])):
            # The label a means response_a, wherever that stands.
            is_swapped = all(
                re.search(rf"(\b|(?<=\D)(?=\d)){m}$", h) for m, h in zip(pair[::-1], headings, strict=True)
            )
            return [*(marks.get(mark, mark) for mark in (pair[::-1] if is_swapped else pair)), *ties]
    return None


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", fold(composed(name)))) or name


def as_preference(task: Task, *, is_ordered: bool) -> Task:
    if len(task.fields) < 2:
        raise InputError("--preference needs two answers. Name them last in --column texts=PROMPT,A,B.")
    if not is_ordered and task.classes != ("1", "2"):
        raise InputError(
            "--preference: the labels do not say which answer they stand for. Pass the first answer's, the "
            f"second's and then any tie, reordering this: --labels {shlex.quote(','.join(task.classes[:30]))}"
        )
    return Task(fields=task.fields, classes=task.classes, kind="preference")


def shuffle_chosen(table: Table, layout: ColumnMapping, task: Task | None) -> ColumnMapping:
    """A file of chosen and rejected answers gets labels, and an order that does not give them away.

    The order depends on the texts alone, so a pair that comes again, or reversed, is known as the same.
    """
    answers = layout.texts[-2:]
    if layout.label or sorted(map(fold, answers)) != list(CHOSEN) or (task and task.kind != "preference"):
        return layout
    sides, chosen = task.classes if task else SIDES, min(answers, key=fold)
    for row in table.rows:
        prompt = [as_text(row.get(column)) for column in layout.texts[:-2]]
        ranks = {
            one: hashlib.sha256(ascii([prompt, as_text(row.get(one))]).encode()).digest() for one in answers
        }
        order = sorted(answers, key=ranks.__getitem__)
        row |= dict(zip(answers, list(map(row.get, order)), strict=True))
        row[WINNER] = sides[order.index(chosen)]
    table.set_columns([*table.columns, WINNER])
    table.class_names[WINNER] = list(sides[:2])
    table.notes.append("The answers of each row are shuffled, and its label says where the chosen one is.")
    return replace(layout, label=WINNER)
