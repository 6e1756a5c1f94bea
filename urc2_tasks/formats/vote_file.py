"""A file of votes or counts that belongs to no dataset, so its classes and examples are its own."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, combinations, repeat

import numpy as np
import pandas as pd

from urc2_tasks.errors import InputError
from urc2_tasks.formats.annotations.other_columns import check_other_labels
from urc2_tasks.formats.annotations.rejections import rejected_rows
from urc2_tasks.formats.classes import (
    check_markers,
    declared_task,
    find_action,
    find_class,
    inferred_task,
    is_unlabelled,
    with_labels,
)
from urc2_tasks.formats.columns import VoteColumns, all_named, find_role, find_vote_columns, flag, known_names
from urc2_tasks.formats.io.cells import quoted, text_fault
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.label_studio.convert import as_vote_table
from urc2_tasks.formats.label_studio.read import open_export
from urc2_tasks.formats.labels.cells import SetSyntax, flatten_labels, join_class_columns
from urc2_tasks.formats.labels.values import advice_on, ambiguous_marker, declared, doubts, markers_among
from urc2_tasks.formats.read import NO_OPTIONS, ReadOptions, read_table
from urc2_tasks.formats.review_sheet import ANSWERS, HINT, OPTIONAL, Answer, cast_votes
from urc2_tasks.formats.task_kinds import as_multi_label, check_kind, classes_in_sets, stands_for_none
from urc2_tasks.formats.tools import RESPONDENT, spread_responses, with_usual_roles
from urc2_tasks.formats.vote_counts import count_fault, count_votes, labels_in_votes, parse_count
from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import Ints
from urc2_tasks.presets import IDS, LABELS, PRESETS, TEXT_ROLES, VOTER_NAMES
from urc2_tasks.task import SKIP, Task, fold

ROLES = ("id", "voter", "label", "count", "votes", "counts", "voters", "status")
KEYS = (*IDS, "task", "item", "task_id", "item_id", "example_id")
NAMES = VOTER_NAMES
VOTES = tuple(dict.fromkeys((*ANSWERS, *LABELS)))
COUNTS = ("count", "counts", "votes")
TOTALS = ("total", "totals", "grand total", "sum", "all")
"""What a spreadsheet or a pivot table calls a last row that adds up the others."""
INDEXES = ("column_1", "Unnamed: 0", "__index_level_0__")
MOST_CLASSES = 1000
"""The mixture has a parameter for each pair of them."""
ADVICE = "Correct the rows and try again."

_MOST_COLUMNS = 100
_LISTED = re.compile(r"[\[{]|[^0-9.][,;|]")

Roles = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class VoteTable:
    ids: list[str]
    classes: tuple[str, ...]
    tally: Ints
    voters: list[str] = field(default_factory=list)
    votes: Votes = field(default_factory=Votes)
    """Empty, like `voters`, unless the file names them."""
    set_aside: int = 0
    """Answers that name no class, such as skip."""
    notes: Sequence[str] = ()
    by_class: Sequence["VoteTable"] = ()
    """Where a vote is a set: for each class, the votes for no and for yes."""
    task: Task | None = None


def read_vote_table(source: object, options: ReadOptions = NO_OPTIONS) -> VoteTable:
    chosen = {fold(role): name.strip() for role, name in options.columns.items()}
    if unknown := [role for role in chosen if role not in ROLES]:
        raise InputError(f"--column {unknown[0]}: no such role. Use one of {', '.join(ROLES)}.")
    check_kind(None, options)
    labels, syntax = declared(options.labels)[0], SetSyntax.of(None, options)
    names = [*known_names(chosen), *KEYS, *NAMES, *VOTES, *COUNTS, *labels]
    table = read_table(source, names, options, OPTIONAL)
    if export := open_export(table):
        table = as_vote_table(export, chosen, labels, syntax)
        roles: Roles = {role: (role,) for role in ("id", "voter", "label")}
    else:
        roles = _find_roles(table, _with_usual(table, chosen, labels, syntax), labels)
        _describe(table, roles, chosen)
        flatten_labels(table, roles.get("label", [None])[0], syntax)
        for column in roles.get("voters", ()):
            flatten_labels(table, column, syntax)
    read = _by_example if "votes" in roles or "counts" in roles else _by_vote
    voted, task = read(table, roles, options)
    check_markers(task, options.missing)
    if not voted.tally.any():
        raise table.error("holds no vote for a class.")
    if "label" in roles and "label" not in chosen and not export:
        check_other_labels(table, roles["label"][0], [*chain(*roles.values())], task, ANSWERS)
    if "count" in roles and "count" not in chosen and _is_unanimous(voted.tally):
        [count] = roles["count"]
        raise table.error(
            f"no example has two labels, so {quoted(count)} may count its voters, and not "
            "the votes for its label. Name the columns that count each class with --column counts=A,B. "
            f"If the votes are unanimous, pass {flag('count', count)}."
        )
    return replace(voted, notes=table.notes, task=task)


def _with_usual(
    table: Table, chosen: Mapping[str, str], labels: Sequence[str], syntax: SetSyntax | None
) -> Mapping[str, str]:
    """Beside a voter's name, the columns that are named after classes hold one vote, and no counts."""
    is_named = "label" in chosen or find_role(table, chosen, "voter", NAMES)
    usual = (
        join_class_columns(table, chosen, labels, syntax) if is_named and not chosen.get("voters") else chosen
    )
    usual = with_usual_roles(table, usual, labels, with_texts=False)
    if spread_responses(table, find_role(table, usual, "label", VOTES)):
        usual["voter"] = RESPONDENT
    return usual


def _is_unanimous(tally: Ints) -> bool:
    return len(tally) > 1 and bool(np.count_nonzero(tally, axis=1).max() == 1)


def _find_roles(table: Table, chosen: Mapping[str, str], labels: Sequence[str]) -> Roles:
    """The columns to read. Their roles tell the file's shape."""
    key = find_role(table, chosen, "id", KEYS)
    example_key = key if key or "id" in chosen else _saved_index(table)
    by_example = {"id": (example_key,)} if example_key else {}
    if chosen.get("voters"):
        return by_example | {"voters": all_named(table, "voters", chosen["voters"])}
    voter, label = find_role(table, chosen, "voter", NAMES), find_role(table, chosen, "label", VOTES)
    listed = find_vote_columns(table, chosen)
    listed = listed if listed.names else _plain_lists(table)
    asked_for = chosen.get("votes") or chosen.get("counts")
    if listed.names and (asked_for or not (label and (voter or "label" in chosen))):
        return by_example | {"counts" if listed.are_counts else "votes": listed.names}
    if label is None:
        return by_example | {"counts": _class_columns(table, example_key, labels)}
    count = find_role(table, chosen, "count", () if voter else COUNTS)
    is_open = not (voter or "label" in chosen or "count" in chosen)
    if is_open and (counts := _class_counts(table, example_key, label, count, labels)):
        return by_example | {"counts": counts}
    if key is None:
        raise table.missing("id column", "Name it with --column id=NAME.")
    if count and voter:
        raise table.error("a named voter has one vote on an example. Leave out --column count.")
    found = {"id": key, "voter": voter, "label": label, "count": count}
    return {role: (column,) for role, column in found.items() if column}


def _class_counts(
    table: Table, key: str | None, label: str, count: str | None, labels: Sequence[str]
) -> tuple[str, ...]:
    """The columns that count each class's votes, if the file has such beside its label."""
    if key and len(set(table.texts(key))) < len(table.rows):
        return ()
    if named := _named_after(table, labels):
        return named
    if count and (parts := _adding_up_to(table, count, key, label)):
        return parts
    if named := _named_after(table, sorted(set(filter(None, table.texts(label))))):
        raise table.error(
            f"the votes could be the one in {quoted(label)}, or be counted in the columns "
            f"that are named after classes. Pass {flag('label', label)}, or name all of those "
            f"with {flag('counts', ','.join(named))}."
        )
    return ()


def _named_after(table: Table, classes: Sequence[str]) -> tuple[str, ...]:
    columns = tuple(filter(None, map(table.find, classes)))
    return columns if len(columns) == len(classes) > 1 and all(_counts(table, one) for one in columns) else ()


def _adding_up_to(table: Table, count: str, *others: str | None) -> tuple[str, ...]:
    """Neighbouring columns whose sum is the count on every row."""
    totals, free = _counts(table, count), [one for one in table.columns if one not in (count, *others)]
    numbers = {column: its for column in free[:_MOST_COLUMNS] if (its := _counts(table, column))}
    if not totals or not numbers:
        return ()
    sums = np.cumsum([[0] * len(totals), *numbers.values()], axis=0)
    runs = (
        (start, end)
        for start, end in combinations(range(len(sums)), 2)
        if end - start > 1 and (sums[end] - sums[start] == totals).all()
    )
    start, end = max(runs, key=lambda run: run[1] - run[0], default=(0, 0))
    return tuple(numbers)[start:end]


def _counts(table: Table, column: str) -> list[int]:
    """Empty unless every cell is a count or blank, and some are counts."""
    cells = table.labels(column)
    counts = [None if cell is None else parse_count(cell or "0") for cell in cells]
    return [] if None in counts or not any(cells) else [count or 0 for count in counts]


def _saved_index(table: Table) -> str | None:
    """pandas and R save the index of a frame with no heading."""
    for column in (table.columns[0], table.columns[-1]):
        if column in INDEXES and all(cells := table.texts(column)) and len(set(cells)) == len(cells):
            return column
    return None


def _describe(table: Table, roles: Roles, chosen: Mapping[str, str]) -> None:
    """Say what is read, and leave out the rows that a review rejected."""
    read = {*chain(*roles.values())}
    table.note_columns(roles, [HINT])
    for role, name in chosen.items():
        if name and role not in (*roles, "status") and name not in read:
            table.notes.append(f"--column {role}={name} has no part in a file of this shape.")
    if "id" not in roles:
        table.notes.append("The rows are numbered from 1, as no column is the id (--column id=NAME).")
    rejected = rejected_rows(table, chosen, read)
    for row in map(table.rows.__getitem__, rejected):
        row |= dict.fromkeys(read - {*roles.get("id", ())})


def _plain_lists(table: Table) -> VoteColumns:
    """Under the same names, a column of numbers says how often the row's label was voted for."""
    column = table.find("votes", "counts")
    if column and any(text is None or _LISTED.search(text) for text in table.texts(column)):
        return VoteColumns((column,), are_counts=fold(column) == "counts")
    return VoteColumns()


def _class_columns(table: Table, key: str | None, labels: Sequence[str]) -> tuple[str, ...]:
    if labels and all(map(table.find, labels)):
        return tuple(filter(None, map(table.find, labels)))
    others = ",".join([name for name in table.columns if name != key][:5])
    raise table.missing(
        "votes",
        f"Name a column for each class with --column counts={others}, one for each voter with "
        "--column voters=A,B, one of lists with --column votes=NAME, or one of single votes with "
        "--column label=NAME.",
    )


def _cells(table: Table, roles: Roles, role: str) -> Sequence[str | None]:
    """Rows without ids are numbered from 1."""
    if role == "id" and role not in roles:
        return [str(n) for n in range(1, len(table.rows) + 1)]
    return table.texts(roles[role][0] if role in roles else None)


def _task(table: Table, seen: Counter[str], options: ReadOptions, *, has_gaps: bool) -> Task:
    """A preset's spellings apply only where all of its classes appear, as there is no text to tell it by.

    A file with a column for each voter `has_gaps`, which its writer may have filled with a marker.
    """
    seen = Counter({label: n for label, n in seen.items() if label and not find_action(label)})
    (labels, as_typed), is_plain = declared(options.labels), not options.multi_label
    if len(seen) < 2 and not labels:  # The broken rows may have the other classes.
        table.refuse([], ADVICE)
    fields = next((one.task.fields for one in PRESETS.values() if one.is_named_in(seen)), TEXT_ROLES[:1])
    if labels:
        task = declared_task(
            TEXT_ROLES, [one for one in labels if one != options.no_labels], presets=is_plain
        )
    else:
        classes = seen if is_plain else classes_in_sets(seen)
        task = inferred_task(fields, classes, (), table.origin, as_typed=as_typed, presets=is_plain)
    task = task if is_plain else with_labels(as_multi_label(task, options), seen)
    if len(task.classes) > MOST_CLASSES:
        raise table.error(
            f"{len(task.classes):,} classes are more than the limit of {MOST_CLASSES:,}. "
            "Check that the right column holds the votes (--column label=NAME)."
        )
    if not labels and not as_typed:
        if has_gaps and (markers := markers_among(task.classes)):
            raise ambiguous_marker(markers[0], table.origin, "a voter need not answer every example")
        table.notes += [*stands_for_none(task, seen)] * (not is_plain) or doubts(task)
    return task


def _by_example(table: Table, roles: Roles, options: ReadOptions) -> tuple[VoteTable, Task]:
    columns = VoteColumns(
        roles.get("votes") or roles["counts"], "counts" in roles, SetSyntax.of(None, options)
    )
    headers = columns.names if columns.are_counts and len(columns.names) > 1 else ()
    seen = labels_in_votes(table, columns) + Counter(name for name in headers if not table.is_marker(name))
    task = _task(table, seen, options, has_gaps=len(roles.get("votes", ())) > 1)
    tallies, problems = count_votes(table, columns, task, declared(options.labels)[0])
    firsts: dict[str, int] = {}
    for line, name in zip(table.lines, _cells(table, roles, "id"), strict=True):
        if fault := text_fault(name, "id"):
            problems.append((line, fault))
        elif (first := firsts.setdefault(name or "", line)) != line:
            problems.append((line, f"the id {quoted(name)} is also on {table.unit} {first}; keep one"))
    table.refuse(problems, ADVICE)
    if task.is_multi_label:
        cast = [(n, 0, *pair) for n, tally in enumerate(tallies) for pair in tally.items()]
        *parts, times = np.array(cast, dtype=np.int64).reshape(-1, 4).T
        return _of_sets(list(firsts), [], Votes(*parts), times, task), task
    ids, counts = list(firsts), pd.DataFrame(tallies).reindex(columns=range(len(task.classes)))
    tally = counts.fillna(0).to_numpy(np.int64)
    if ids and fold(ids[-1]) in TOTALS and (tally[-1] == tally[:-1].sum(axis=0)).all():
        ids, tally = ids[:-1], tally[:-1]
    return VoteTable(ids, task.classes, tally), task


def _of_sets(ids: list[str], voters: list[str], cast: Votes, times: Ints, task: Task) -> VoteTable:
    votes, times, aside = cast.naming_classes(), times[cast.answer >= 0], int(times[cast.answer < 0].sum())
    by_class = []
    for name, ticks in zip(task.classes, task.indicators(votes.answer).astype(np.int64).T, strict=True):
        its = replace(votes, answer=ticks)
        tally = its.tally(len(ids), 2, times)
        by_class.append(VoteTable(ids, (f"not {name}", name), tally, voters, its if voters else Votes()))
    tally = np.column_stack([one.tally[:, 1] for one in by_class])
    return VoteTable(ids, task.classes, tally, voters, set_aside=aside, by_class=by_class)


def _by_vote(table: Table, roles: Roles, options: ReadOptions) -> tuple[VoteTable, Task]:
    keys, named = _cells(table, roles, "id"), "voter" in roles or "voters" in roles
    columns: list[tuple[Iterable[str | None], str]] = [(repeat(one), one) for one in roles.get("voters", ())]
    columns = columns or [(_cells(table, roles, "voter"), roles["label"][0])]
    each = (map(Answer, table.lines, keys, voters, table.labels(column)) for voters, column in columns)
    rows = sorted((row for row in chain(*each) if row.label != ""), key=lambda row: row.line)
    nested = "the vote is a list or an object; name a column of those with --column votes=NAME"
    if lines := [row.line for row in rows if row.label is None]:
        table.refuse([(line, nested) for line in lines], ADVICE)
    seen = Counter(row.label or "" for row in rows)
    task = _task(table, seen, options, has_gaps="voters" in roles)
    counts = dict(zip(table.lines, _cells(table, roles, "count"), strict=True)) if "count" in roles else {}
    for line, typed in ((row.line, counts[row.line] or "") for row in rows if counts):
        if parse_count(typed) is None:
            table.broken.append((line, f"the count {quoted(typed)} {count_fault(typed)}"))
    blank = {label for label in seen if is_unlabelled(task.fields, label) and find_class(task, label) is None}
    answers = (row._replace(label=SKIP) if row.label in blank else row for row in rows)
    advice = ADVICE + advice_on(task, seen, inferred=not declared(options.labels)[0])
    votes = cast_votes(table, answers, task, advice, ["class"] * named)
    (example, ids), (voter, names) = pd.factorize(votes["key"]), pd.factorize(votes["voter"])
    cast = Votes(example, voter, votes["label"].to_numpy())
    times = np.array([parse_count(counts.get(line) or "1") for line in votes["line"]], dtype=np.int64)
    if task.is_multi_label:
        return _of_sets(list(ids), list(names) if named else [], cast, times, task), task
    tally = cast.tally(len(ids), len(task.classes), times)
    voted = VoteTable(list(ids), task.classes, tally, set_aside=int(times.sum() - tally.sum()))
    return replace(voted, voters=list(names), votes=cast.naming_classes()) if named else voted, task
