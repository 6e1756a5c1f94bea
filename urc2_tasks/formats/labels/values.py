"""Labels that are probably no class: a list of classes, a measurement, or a marker for no label."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.io.cells import quoted, tidy_label
from urc2_tasks.formats.io.table import Table
from urc2_tasks.task import JOINER, Task, fold

AS_TYPED = "as-typed"
"""The value of `--labels` that makes each distinct label a class, whatever it looks like."""
OR_AS_TYPED = f"If each really is a class, pass --labels {AS_TYPED}"
MARKERS = {
    *("-1", "-", "?", ".", "na", "n/a", "<na>", "nan", "null", "\\n", "abstain", "unlabelled", "unlabeled"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?"),
}
WEAK_MARKERS = {"none", "missing", "hidden", "tbd"}
"""These are as often the name of a class."""
SEPARATORS, WEAK_SEPARATORS = ",;|#", "/+& "
MANY_NUMBERS = 20

_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]+)?|\.[0-9]+)([eE][+-]?[0-9]+)?%?")
_WHOLE = re.compile(r"[+-]?[0-9]+")
_PRINTED_LIST = re.compile(r"""\[\s*(['"{0-9].*)?\]|[({]\s*['"].*[)}]""")


def declared(labels: Sequence[str]) -> tuple[Sequence[str], bool]:
    """The classes that `--labels` names, and whether it takes the labels as they are typed instead."""
    return ((), True) if list(map(fold, labels)) == [AS_TYPED] else (labels, False)


def single_classes(counts: Counter[str], where: str) -> Counter[str]:
    """With the parts in the place of labels that list several classes. Other non-classes are refused."""
    labels = [label for label in counts if label]
    _refuse_printed_lists(labels, where)
    _refuse_measurements(labels, where)
    for separator in SEPARATORS:
        if _lists_classes(counts, separator):
            parts: Counter[str] = Counter()
            for label, count in counts.items():
                parts.update(dict.fromkeys(_parts(label, separator), count))
            counts = parts
    return counts


def _refuse_printed_lists(labels: Sequence[str], where: str) -> None:
    lists = list(filter(_PRINTED_LIST.fullmatch, labels))
    if 2 * len(lists) > len(labels):
        raise InputError(
            f"{where}: labels such as {quoted(lists[0])} are lists. If an example can have several classes, "
            f"pass --multi-label '|'. If not, write one class in each cell. {OR_AS_TYPED}."
        )


def _refuse_measurements(labels: Sequence[str], where: str) -> None:
    numbers = list(filter(_NUMBER.fullmatch, labels))
    fractions = [number for number in numbers if not _WHOLE.fullmatch(number)]
    if fractions and 2 * len(numbers) > len(labels):
        raise InputError(
            f"{where}: labels such as {quoted(fractions[0])} look like continuous values, and would make "
            f"{len(labels):,} classes. Round or bin them, or choose another column with --column label=NAME. "
            f"{OR_AS_TYPED}."
        )


def _parts(label: str, separator: str) -> list[str]:
    return [tidy_label(part.strip()) for part in label.split(separator) if part.strip()]


def _lists_classes(labels: Iterable[str], separator: str) -> bool:
    """In a list, the parts also come alone or change places. In a path such as billing|refund they do not."""
    lists = [parts for label in labels if (parts := _parts(fold(label), separator))]
    places = defaultdict(set)
    for parts in lists:
        for place, part in enumerate(parts):
            places[part].add(place if len(parts) > 1 else -1)
    free = {part for part, its in places.items() if len(its) > 1}
    return any(len(free.intersection(parts)) > 1 for parts in lists)


def names_several(task: Task, label: str, separators: str = SEPARATORS) -> bool:
    splits = (_parts(label, separator) for separator in separators)
    return any(len(parts) > 1 and None not in map(task.class_index, parts) for parts in splits)


def markers_among(classes: Collection[str], markers: Collection[str] = MARKERS) -> list[str]:
    """A sign is a class beside its opposite alone."""
    names = set(map(fold, classes))
    signs = {"-"} if "+" in names else {"-1"} if names <= {"-1", "1", "+1"} else set()
    return [name for name in classes if fold(name) in markers and fold(name) not in signs]


def ambiguous_marker(marker: str, where: object, sign: str) -> InputError:
    return InputError(
        f"{where}: {quoted(marker)} may stand for no label, as {sign}. If it does, pass {_flag(marker)}. "
        f"If it is a class, pass --labels {AS_TYPED}."
    )


def refuse_stray_negative(classes: Sequence[str], where: str) -> None:
    """-1 is a class on the scale from -1 to 1, but hardly beside 0, 1 and 2."""
    if all(map(_WHOLE.fullmatch, classes)):
        negative = [name for name in classes if name.startswith("-")]
        if len(negative) == 1 and any(name.lstrip("+-") not in ("0", "1") for name in classes):
            raise ambiguous_marker(negative[0], where, "it is the only negative number")


def doubts(task: Task) -> Iterator[str]:
    """What to tell of inferred classes that may be meant as they are."""
    classes = task.classes
    for marker in markers_among(classes, MARKERS | WEAK_MARKERS):
        yield f"{quoted(marker)} is taken as a class. If it means no label, start again with {_flag(marker)}."
    numbers = list(filter(_NUMBER.fullmatch, classes))
    if task.kind != "ordinal" and (len(numbers) > MANY_NUMBERS or 0 < 2 * len(numbers) < len(classes)):
        yield f"Numbers that are taken as classes, with no order: {some(numbers, len(numbers))}."
    if len(numbers) < len(classes) <= 2 * len(numbers):
        words = [quoted(name) for name in classes if name not in numbers]
        yield f"Classes that are not numbers, as the others are: {some(words, len(words))}."
    lists = [
        quoted(name)
        for name in classes
        if _PRINTED_LIST.fullmatch(name)
        or names_several(task, name, WEAK_SEPARATORS)
        or any(
            sum(task.class_index(part) is not None for part in _parts(name, mark))
            for mark in SEPARATORS
            if mark in name
        )
    ]
    if lists:
        yield f"Labels that look like lists, and are each taken as one class: {some(lists, len(lists))}."


def advice_on(task: Task, labels: Iterable[str | None], *, inferred: bool) -> str:
    """For a refusal: what to do about those of the labels that are not classes."""
    unknown = [tidy_label(label) for label in dict.fromkeys(labels) if label]
    unknown = [label for label in unknown if task.members_of(label) is None]
    markers = [label for label in unknown if fold(label) in MARKERS | WEAK_MARKERS and not task.preset]
    advice = "".join(
        f" If {quoted(marker)} stands for no label, pass {_flag(marker)}." for marker in markers[:1]
    )
    for mark in [mark for mark in SEPARATORS if any(names_several(task, one, mark) for one in unknown)][:1]:
        advice += _several(task, mark, inferred=inferred) + f" {OR_AS_TYPED}." * inferred
    return advice


def advice_on_lists(table: Table, task: Task | None) -> str:
    """Where rows are broken for having several classes, or several choices."""
    has_several = any(re.search("(names|has) several", cause) for _, cause in table.broken)
    return _several(None, JOINER, inferred=task is None) * has_several


def _several(task: Task | None, separator: str, *, inferred: bool) -> str:
    flag = f"--multi-label {shlex.quote(separator)}"
    if task and task.is_multi_label:
        return f" If {separator!r} stands between classes here, pass {flag}."
    return f" If an example can have several classes, {'pass' if inferred else 'a new dataset needs'} {flag}."


def _flag(marker: str) -> str:
    return f"--missing {shlex.quote(marker)}"
