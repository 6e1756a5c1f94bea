"""A file of votes or counts that belongs to no dataset, so its classes and examples are its own."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from urc2_tasks.errors import InputError
from urc2_tasks.formats.cells import UNSTORABLE, composed, quoted
from urc2_tasks.formats.classes import (
    declared_task,
    find_action,
    find_class,
    inferred_task,
    is_unlabelled,
    list_classes,
)
from urc2_tasks.formats.columns import (
    IDS,
    LABELS,
    TEXT_ROLES,
    VoteColumns,
    find_role,
    find_vote_columns,
    known_names,
)
from urc2_tasks.formats.limits import MAX_VOTES
from urc2_tasks.formats.reader import read_table
from urc2_tasks.formats.source import UTF8
from urc2_tasks.formats.studio_exports import open_export
from urc2_tasks.formats.studio_votes import as_poll
from urc2_tasks.formats.table import Problem, Table
from urc2_tasks.formats.tallies import count_votes, labels_in_votes, parse_count
from urc2_tasks.formats.votes import ANSWERS, COMMENTS, HINT, VOTERS
from urc2_tasks.methods.arrays import Ints
from urc2_tasks.methods.evidence import Ballots
from urc2_tasks.presets import PRESETS
from urc2_tasks.task import Task, fold

ROLES = ("id", "voter", "label", "count", "votes", "counts", "voters")
KEYS = (*IDS, "task", "item", "task_id", "item_id", "example_id")
NAMES = (*VOTERS, "rater", *(f"{name}_id" for name in (*VOTERS, "rater")))
VOTES = tuple(dict.fromkeys((*ANSWERS, *LABELS)))
COUNTS = ("count", "counts", "votes")
TOTALS = ("total", "totals", "grand total", "sum", "all")
"""What a spreadsheet or a pivot table calls a last row that adds up the others."""
MOST_CLASSES = 1000
"""The mixture has a parameter for each pair of them."""
ADVICE = "Correct the rows and try again."

_LISTED = re.compile(r"[\[{]|[^0-9.][,;|]")


@dataclass(frozen=True)
class Poll:
    ids: list[str]
    classes: tuple[str, ...]
    tally: Ints
    voters: list[str] = field(default_factory=list)
    ballots: Ballots = field(default_factory=Ballots)
    """Empty, like `voters`, unless the file names them."""
    set_aside: int = 0
    """Answers that name no class, such as skip."""


class _Row(NamedTuple):
    """None stands for a cell that holds a list or an object."""

    line: int
    key: str | None
    voter: str | None
    label: str | None
    times: str | None = "1"


def read_poll(
    path: Path, labels: Sequence[str] = (), columns: Mapping[str, str] | None = None, encoding: str = UTF8
) -> Poll:
    """`labels` and `columns` are the choices of `--labels` and `--column`."""
    chosen = {fold(role): name.strip() for role, name in (columns or {}).items()}
    if unknown := [role for role in chosen if role not in ROLES]:
        raise InputError(f"--column {unknown[0]}: no such role. Use one of {', '.join(ROLES)}.")
    names = [*known_names(chosen), *KEYS, *NAMES, *VOTES, *COUNTS, *labels]
    table = read_table(path, names, optional=(*COMMENTS, HINT), encoding=encoding)
    if export := open_export(table):
        table, chosen = as_poll(export, chosen, labels), {}
    poll = _read(table, labels, chosen)
    if not poll.tally.any():
        raise InputError(f"{path}: holds no vote for a class.")
    return poll


def _read(table: Table, labels: Sequence[str], chosen: Mapping[str, str]) -> Poll:
    key = find_role(table, chosen, "id", KEYS)
    if chosen.get("voters"):
        rows = [
            _Row(line, name, voter, vote)
            for voter in find_vote_columns(table, {"votes": chosen["voters"]}).names
            for line, name, vote in zip(table.lines, _keys(table, key), table.texts(voter), strict=True)
        ]
        return _by_vote(table, sorted(rows, key=lambda row: row.line), labels, named=True)
    voter, label = find_role(table, chosen, "voter", NAMES), find_role(table, chosen, "label", VOTES)
    listed = find_vote_columns(table, chosen)
    listed = listed if listed.names else _plain_lists(table)
    asked_for = chosen.get("votes") or chosen.get("counts")
    if listed.names and (asked_for or not (label and (voter or "label" in chosen))):
        return _by_example(table, key, listed, labels)
    if label is None:
        return _by_example(table, key, _class_columns(table, key, labels), labels)
    if key is None:
        raise table.missing("id column", "Name it with --column id=NAME.")
    count = find_role(table, chosen, "count", () if voter else COUNTS)
    if count and voter:
        raise InputError(f"{table.path}: a named voter has one vote on an example. Leave out --column count.")
    cells = [table.texts(column) for column in (key, voter, label, *filter(None, [count]))]
    return _by_vote(table, [*map(_Row, table.lines, *cells)], labels, named=voter is not None)


def _plain_lists(table: Table) -> VoteColumns:
    """Under the same names, a column of numbers says how often the row's label was voted for."""
    column = table.find("votes", "counts")
    if column and any(text is None or _LISTED.search(text) for text in table.texts(column)):
        return VoteColumns((column,), are_counts=fold(column) == "counts")
    return VoteColumns()


def _class_columns(table: Table, key: str | None, labels: Sequence[str]) -> VoteColumns:
    if labels and all(map(table.find, labels)):
        return VoteColumns(tuple(filter(None, map(table.find, labels))), are_counts=True)
    others = ",".join([name for name in table.columns if name != key][:5])
    raise table.missing(
        "votes",
        f"Name a column for each class with --column counts={others}, one for each voter with "
        "--column voters=A,B, one of lists with --column votes=NAME, or one of single votes with "
        "--column label=NAME.",
    )


def _keys(table: Table, column: str | None) -> Sequence[str | None]:
    """Rows without ids are numbered from 1."""
    return table.texts(column) if column else [str(n) for n in range(1, len(table.rows) + 1)]


def _task(table: Table, seen: Counter[str], labels: Sequence[str]) -> Task:
    """A preset's spellings apply only where all of its classes appear, as there is no text to tell it by."""
    seen = Counter({label: n for label, n in seen.items() if label and not find_action(label)})
    if not seen and not labels:
        table.refuse([], ADVICE)
    presets = [
        preset.task.fields
        for preset in PRESETS.values()
        if {preset.task.class_index(label) for label in seen if not label.isdigit()}
        >= set(range(len(preset.task.classes)))
    ]
    if labels:
        task = declared_task(TEXT_ROLES, labels)
    else:
        task = inferred_task(presets[0] if presets else TEXT_ROLES[:1], seen, (), str(table.path))
    if len(task.classes) > MOST_CLASSES:
        raise InputError(
            f"{table.path}: {len(task.classes):,} classes are more than the limit of {MOST_CLASSES:,}. "
            "Check that the right column holds the votes (--column label=NAME)."
        )
    return task


def _by_example(table: Table, key: str | None, columns: VoteColumns, labels: Sequence[str]) -> Poll:
    headers = columns.names if columns.are_counts and len(columns.names) > 1 else ()
    task = _task(table, labels_in_votes(table, columns) + Counter(headers), labels)
    tallies, problems = count_votes(table, columns, task, labels)
    firsts: dict[str, int] = {}
    for line, name in zip(table.lines, _keys(table, key), strict=True):
        if fault := _name_fault(name, "id"):
            problems.append((line, fault))
        elif (first := firsts.setdefault(name or "", line)) != line:
            problems.append((line, f"the id {quoted(name)} is also on {table.unit} {first}; keep one"))
    table.refuse(problems, ADVICE)
    cells = ((row, *cell) for row, counts in enumerate(tallies) for cell in counts.items())
    ids, tally = list(firsts), _tally(cells, len(firsts), task)
    if ids and fold(ids[-1]) in TOTALS and (tally[-1] == tally[:-1].sum(axis=0)).all():
        ids, tally = ids[:-1], tally[:-1]
    return Poll(ids, task.classes, tally)


def _by_vote(table: Table, rows: list[_Row], labels: Sequence[str], *, named: bool) -> Poll:
    rows = [row for row in rows if row.label != ""]
    nested = "the vote is a list or an object; name a column of those with --column votes=NAME"
    if lines := [row.line for row in rows if row.label is None]:
        table.refuse([(line, nested) for line in lines], ADVICE)
    task = _task(table, Counter(row.label or "" for row in rows), labels)
    position_of = cache(lambda label: find_class(task, label))
    examples: dict[str, int] = {}
    voters: dict[str, tuple[int, str]] = {}
    firsts: dict[tuple[int, int], tuple[int, int | None]] = {}
    cast: list[tuple[int, int, int, int]] = []
    problems: list[Problem] = []
    set_aside = 0
    for row in rows:
        position = position_of(row.label or "")
        if fault := _fault(row, task, named=named, is_class=position is not None):
            problems.append((row.line, fault))
            continue
        example, name = examples.setdefault(row.key or "", len(examples)), composed(row.voter or "")
        voter, name = voters.setdefault(fold(name), (len(voters), " ".join(name.split())))
        times = int(float(row.times or 0))
        if position is None:
            set_aside += times
        elif not named or (example, voter) not in firsts:
            firsts[example, voter] = row.line, position
            cast.append((example, position, times, voter))
        elif (first := firsts[example, voter])[1] != position:
            cause = f"{name} gave another answer for the id {quoted(row.key)} on {table.unit} {first[0]}"
            problems.append((row.line, f"{cause}; keep one"))
    table.refuse(problems, ADVICE)
    tally = _tally((vote[:3] for vote in cast), len(examples), task)
    if not named:
        return Poll(list(examples), task.classes, tally, set_aside=set_aside)
    ballots = Ballots(*np.array(cast, dtype=np.int64).reshape(-1, 4).T[[0, 3, 1]])
    return Poll(
        list(examples), task.classes, tally, [name for _, name in voters.values()], ballots, set_aside
    )


def _fault(row: _Row, task: Task, *, named: bool, is_class: bool) -> str | None:
    if row.label and not (is_class or find_action(row.label) or is_unlabelled(task.fields, row.label)):
        return f"the vote {quoted(row.label)} is not one of the classes ({list_classes(task)})"
    if parse_count(row.times or "") is None:
        return f"the count {quoted(row.times)} is not a whole number from 0 to {MAX_VOTES:,}"
    return _name_fault(row.key, "id") or (_name_fault(row.voter, "voter") if named else None)


def _name_fault(name: str | None, role: str) -> str | None:
    if not name:
        return f"the {role} is {'a list or an object, not text' if name is None else 'empty'}"
    return f"the {role} {UNSTORABLE}" if "\0" in name else None


def _tally(cells: Iterable[tuple[int, int, int]], examples: int, task: Task) -> Ints:
    tally = np.zeros((examples, len(task.classes)), dtype=np.int64)
    example, label, votes = np.array(list(cells), dtype=np.int64).reshape(-1, 3).T
    np.add.at(tally, (example, label), votes)
    return tally
