"""Labels that come as lists, as objects or in a column for each class, brought to one text in one cell."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

from urc2_tasks.formats.io.cells import as_text, fold_name, printed_value, quoted, tidy_label
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.presets import LABELS
from urc2_tasks.task import JOINER, Task

EMPTY_SET = "[]"
SEVERAL_CLASSES = "names several classes"
_TICKS = dict.fromkeys(("1", "true", "yes", "y", "x"), True) | dict.fromkeys(("0", "false", "no", "n"), False)


class UnreadableError(Exception):
    """Its message is the cause."""


@dataclass(frozen=True)
class SetSyntax:
    """How a file writes a set of classes."""

    separator: str
    no_labels: frozenset[str]
    """Folded."""

    @classmethod
    def of(cls, task: Task | None, options: ReadOptions) -> Self | None:
        """None where an example has one class. A later file may be written otherwise than the first."""
        if not (task.is_multi_label if task else options.multi_label):
            return None
        words = filter(None, [options.no_labels, task.no_labels if task else None])
        separator = options.multi_label or (task.separator if task else JOINER)
        return cls(separator, frozenset(fold_name(tidy_label(word)) for word in words))

    def joined(self, cell: object) -> str:
        """The classes with `JOINER` between them, `EMPTY_SET`, or nothing for no label."""
        if isinstance(cell, str) and cell.lstrip().startswith(("[", "{", "(")):
            if (value := printed_value(cell.strip())) is not None:
                cell = value
            elif cell.startswith("[") and cell.endswith("]") and not self._is_empty(cell):
                cell = cell[1:-1].replace(",", JOINER)
        if (text := as_text(cell)) is None:
            names = _names_in(cell)
            if mixed := [name for name in names if JOINER in name or self.separator in name]:
                raise UnreadableError(f"the class {quoted(mixed[0])} holds a separator")
        elif not text or self._is_empty(text):
            return text and EMPTY_SET
        elif not (names := list(filter(str.strip, text.replace(self.separator, JOINER).split(JOINER)))):
            raise UnreadableError(f"the label {quoted(text)} names no class")
        classes = [name.strip() for name in names if not self._is_empty(name.strip())]
        if 0 < len(classes) < len(names):
            raise UnreadableError(f"the label {quoted(JOINER.join(names))} says both none and some classes")
        return JOINER.join(classes) or EMPTY_SET

    def _is_empty(self, name: str) -> bool:
        return fold_name(tidy_label(name)) in self.no_labels


def _names_in(cell: object) -> list[str]:
    """A list holds names. An object, such as spaCy's `cats`, has 0 or 1 for each."""
    if isinstance(cell, list) and cell and all(isinstance(pair, tuple) and len(pair) == 2 for pair in cell):
        cell = dict(cell)  # A map in Parquet.
    if isinstance(cell, dict):
        cell = [name for name, value in cell.items() if _is_ticked(name, value)]
    names = list(map(as_text, cell)) if isinstance(cell, list) else [None]
    if None in names:
        raise UnreadableError("the label holds lists or objects, not names of classes")
    return list(dict.fromkeys(filter(None, names)))


def _is_ticked(name: object, value: object) -> bool:
    text = as_text(value)
    if text is None or (ticked := _TICKS.get(fold_name(tidy_label(text or "0")))) is None:
        shown = "a list or an object" if text is None else quoted(text)
        raise UnreadableError(f"the label has {shown} for {quoted(name)}, not 0 or 1")
    return ticked


def one_class(cell: object) -> str:
    """Several are joined, for the caller to refuse."""
    return JOINER.join(_names_in(cell)) if (text := as_text(cell)) is None else text


def majority(votes: Sequence[str], *, are_sets: bool) -> str:
    """The commonest vote, or nothing in a tie. Of sets, the classes that are in at least half of them."""
    chosen = [
        vote.split(JOINER) if are_sets else [vote] for vote in votes if vote != EMPTY_SET or not are_sets
    ]
    spelling = {fold_name(name): name for names in chosen for name in names}
    top = Counter(spelling[its] for names in chosen for its in set(map(fold_name, names))).most_common()
    if are_sets and votes:
        return JOINER.join(sorted(name for name, count in top if 2 * count >= len(votes))) or EMPTY_SET
    return top[0][0] if len(top) == 1 or (top and top[0][1] > top[1][1]) else ""


def unprint_lists(table: Table, column: str | None, task: Task | None) -> None:
    """Where every label is a list that was saved as text, such as ['spam'], and no class is named so."""
    labels = set(table.labels(column)) - {"", None}
    if column is None or not all(str(label).startswith(("[", "{")) for label in labels):
        return
    lists = {label: printed_value(label or "") for label in labels}
    if None not in lists.values() and not any(task and task.members_of(str(one)) for one in labels):
        for row, label in zip(table.rows, table.labels(column), strict=True):
            row[column] = lists.get(label, row.get(column))


def flatten_labels(table: Table, column: str | None, syntax: SetSyntax | None) -> None:
    """Rows whose label cannot be read become broken."""
    if column is None:
        return
    read, faults = syntax.joined if syntax else one_class, {}
    read_text, declared = cache(read), dict.fromkeys(table.class_names.get(column, ()))
    for n, row in enumerate(table.rows):
        cell = row.get(column)
        try:
            if isinstance(cell, list | dict):
                label = read(cell)
                if not syntax and len(names := _names_in(cell)) > 1:
                    raise UnreadableError(f"the label {quoted(', '.join(names))} {SEVERAL_CLASSES}")
                declared |= dict.fromkeys(map(str, cell)) if isinstance(cell, dict) else {}
                row[column] = "" if cell == {} else label
            elif syntax and not table.is_marker(text := as_text(cell) or ""):
                row[column] = read_text(text)
        except UnreadableError as fault:
            faults[n] = str(fault)
    table.set_aside(faults)
    if declared:
        table.class_names[column] = list(declared)


def join_class_columns(
    table: Table, chosen: Mapping[str, str], classes: Sequence[str], syntax: SetSyntax | None
) -> Mapping[str, str]:
    """One column takes the place of those with 0 or 1 for each class. The roles then name it.

    They are the ones in `--column label=A,B,C` or, in a file with no label, those named after the classes.
    """
    typed = chosen.get("label")
    if typed is None:
        is_open = not table.find(*LABELS) and not chosen.keys() & {"votes", "counts"}
        names = classes if is_open else ()
    else:
        names = () if table.find(typed) else [name.strip() for name in typed.split(",")]
    columns = list(dict.fromkeys(filter(None, map(table.find, names))))
    if len(columns) < max(len(names), 2):
        return chosen
    if typed is None and not syntax and not set(columns) <= set(tick_columns(table)):
        return chosen  # They may hold counts or probabilities.
    label = ",".join(columns)
    for row in table.rows:
        cells = {column: row.pop(column, None) for column in columns}
        texts = list(map(as_text, cells.values()))
        is_blank = set(texts) == {""} or any(table.is_marker(text or "") for text in texts)
        row[label] = None if is_blank else cells
    table.set_columns([*(column for column in table.columns if column not in columns), label])
    table.class_names[label] = columns
    return {**chosen, "label": label}


def tick_columns(table: Table) -> list[str]:
    """Those that hold nothing but 0 and 1, or the like."""
    samples = {column: set(map(tidy_label, table.sample(column))) for column in table.columns}
    return [column for column, its in samples.items() if its - table.markers <= _TICKS.keys()]
