"""The votes that a row brings along, as counts per class."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

from urc2_tasks.formats.classes import find_class, find_label, is_unlabelled, list_classes
from urc2_tasks.formats.columns import VoteColumns
from urc2_tasks.formats.io.cells import as_text, printed_value, quoted
from urc2_tasks.formats.io.table import MAX_VOTES, Problem, Table
from urc2_tasks.formats.labels.cells import SetSyntax, UnreadableError
from urc2_tasks.task import Task

Tally = dict[int, int]
"""Votes by the position of their class. No count is zero."""

_SEPARATOR = re.compile(r"[,;|\n]")
_WHOLE = re.compile(r"([0-9]{1,18})(?:\.0*)?")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.000")


def labels_in_votes(table: Table, columns: VoteColumns) -> Counter[str]:
    """The labels as they are typed, for a file whose classes are not known yet."""
    seen: Counter[str] = Counter()
    for row in table.rows:
        with suppress(UnreadableError):
            votes = _votes(row, columns, None)
            if isinstance(votes, dict) or not columns.are_counts:
                seen.update(_by_label(votes, table))
    return seen


def count_votes(
    table: Table, columns: VoteColumns, task: Task, labels: Sequence[str] = ()
) -> tuple[list[Tally], list[Problem]]:
    """A tally for each row, empty where it has no votes or a problem.

    `labels`, from `--labels`, give the order of counts that come as a bare list.
    """
    if not columns.names:
        return [{}] * len(table.rows), []
    if columns.syntax and columns.are_counts:
        raise table.error(
            "counts of votes do not say which classes a voter chose together. Name the column of each "
            "voter, or one of lists, with --column votes=A,B,C, or pass --column votes= to leave them out."
        )
    position_of = cache(lambda label: find_label(task, label))
    numbers_are_classes = any(map(_WHOLE.fullmatch, (*task.classes, *task.aliases)))
    tallies: list[Tally] = []
    problems = []
    for line, row in zip(table.lines, table.rows, strict=True):
        tally: Counter[int] = Counter()
        try:
            votes = _votes(row, columns, task)
            if isinstance(votes, list) and votes:
                in_one_cell = len(columns.names) == 1 and len(votes) > 1 and not columns.syntax
                if columns.are_counts or (in_one_cell and not numbers_are_classes and _are_numbers(votes)):
                    votes = _by_position(votes, _order(table, columns, task, labels))
            for label, number in _by_label(votes, table).items():
                if (position := position_of(label)) is not None:
                    tally[position] += number
                elif number and not is_unlabelled(task.fields, label):
                    raise UnreadableError(_unknown(label, columns, task))
        except UnreadableError as fault:
            problems.append((line, str(fault)))
            tally.clear()
        tallies.append(dict(+tally))
    return tallies, problems


def parse_count(typed: str) -> int | None:
    """None unless it is a whole number of votes within the limit."""
    whole = None if _THOUSANDS.fullmatch(typed) else _WHOLE.fullmatch(typed)
    return int(whole[1]) if whole and int(whole[1]) <= MAX_VOTES else None


def count_fault(typed: str) -> str:
    """Why `parse_count` gives None."""
    if _THOUSANDS.fullmatch(typed):
        return f"could be {typed[:-4]} or {typed.replace('.', '')}; write it without the point"
    return f"is not a whole number from 0 to {MAX_VOTES:,}"


def _unknown(label: str, columns: VoteColumns, task: Task) -> str:
    cause = f"the vote {quoted(label)} is not one of the classes ({list_classes(task)})"
    if _WHOLE.fullmatch(label):
        return f"{cause}; for counts per class, pass --column counts={','.join(columns.names)}"
    return cause


def _votes(
    row: Mapping[str, object], columns: VoteColumns, task: Task | None
) -> list[object] | dict[str, object]:
    cells = [row.get(name) for name in columns.names]
    if columns.syntax:
        return _sets(cells, columns.syntax)
    if len(cells) != 1:
        return dict(zip(columns.names, cells, strict=True)) if columns.are_counts else cells
    cell = _parse(cells[0].strip(), task) if isinstance(cells[0], str) else cells[0]
    if isinstance(cell, list) and cell and all(isinstance(pair, tuple) and len(pair) == 2 for pair in cell):
        cell = {as_text(label) or "": number for label, number in cell}  # A map in Parquet.
    if isinstance(cell, list | dict):
        return cell
    return [cell] if as_text(cell) else []


def _sets(cells: list[object], syntax: SetSyntax) -> list[object]:
    """One column holds a list of votes, and each of several columns holds one."""
    if len(cells) == 1:
        cell = printed_value(cells[0].strip()) if isinstance(cells[0], str) else cells[0]
        cells = cell if isinstance(cell, list) else cells
    return list(map(syntax.joined, cells))


def _parse(text: str, task: Task | None) -> object:
    """A list or a mapping as JSON, pandas or NumPy writes it into a cell, or as people type one."""
    if not text or (task and find_class(task, text) is not None):
        return text
    if text.startswith("Counter(") and text.endswith(")"):
        text = text[len("Counter(") : -1] or "{}"
    if not text.startswith(("[", "{")):
        return _typed(text)
    if (value := printed_value(text)) is not None:
        return value
    if text.endswith({"[": "]", "{": "}"}[text[0]]) and not re.search("""['"]""", text):
        return _typed(text[1:-1])
    raise UnreadableError(f'the votes {quoted(text)} are neither a list such as ["a", "b"] nor {{"a": 2}}')


def _typed(text: str) -> list[str] | dict[str, str]:
    parts = [part.strip() for part in _SEPARATOR.split(text)]
    pairs = [part.rpartition(":") for part in parts if part]
    counted = {
        label.strip(): number for label, _, number in pairs if label and _WHOLE.fullmatch(number.strip())
    }
    return counted if len(counted) == len(pairs) else parts


def _are_numbers(votes: Sequence[object]) -> bool:
    return all(_WHOLE.fullmatch(as_text(vote) or "") for vote in votes)


def _order(table: Table, columns: VoteColumns, task: Task, labels: Sequence[str]) -> Sequence[str]:
    if labels or task.preset or _are_numbers(task.classes):
        return labels or task.classes
    raise table.error(
        f"the counts in {quoted(columns.names[0])} do not name their classes. "
        "List the classes in the same order with --labels a,b,c."
    )


def _by_position(counts: Sequence[object], order: Sequence[str]) -> dict[str, object]:
    if len(counts) != len(order):
        raise UnreadableError(f"has {len(counts)} counts of votes for {len(order)} classes")
    return dict(zip(order, counts, strict=True))


def _by_label(votes: list[object] | dict[str, object], table: Table) -> Counter[str]:
    pairs = votes.items() if isinstance(votes, dict) else ((vote, 1) for vote in votes)
    counts: Counter[str] = Counter()
    for vote, number in pairs:
        label, typed = (
            as_text(vote[0] if isinstance(vote, list) and len(vote) == 1 else vote),
            as_text(number),
        )
        if label is None or typed is None:
            raise UnreadableError("a vote is a list or an object, not one class")
        if table.is_marker(label) or (isinstance(votes, dict) and table.is_marker(typed)):
            continue
        if (count := parse_count(typed or "0")) is None:
            raise UnreadableError(f"{quoted(typed)} votes for {quoted(label)} {count_fault(typed)}")
        if label:
            counts[label] += count
    return counts
