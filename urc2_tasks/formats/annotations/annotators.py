"""A round with a row, or a file, for each annotator becomes one with a row for each example."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from urc2_tasks.formats.classes import find_members, is_unlabelled, list_classes
from urc2_tasks.formats.columns import VoteColumns, flag
from urc2_tasks.formats.infer_task import Source
from urc2_tasks.formats.io.cells import as_json, fold_name, quoted
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.labels.cells import EMPTY_SET, majority
from urc2_tasks.presets import BY_FILE, LISTED, VOTER_NAMES
from urc2_tasks.task import Task

FILE_ADVICE = f"If each file is one annotator's, pass {flag('voter', BY_FILE)} to take them as votes"

Place = tuple[int, int]
"""The positions of a file, and of a row in it."""


def merge_annotators(sources: Sequence[Source], task: Task) -> list[Source]:
    """An example's label is that of most of its rows, and each row is a vote. It changes the tables."""
    voters = {n: names for n, source in enumerate(sources) if (names := _voters(source))}
    examples: dict[object, list[Place]] = defaultdict(list)
    for n in voters:
        for row, key in enumerate(_keys(sources[n])):
            examples[key].append((n, row))
    labels = {n: sources[n].table.labels(sources[n].layout.label) for n in voters}
    merged = {n: sources[n].table.reshaped([*sources[n].table.columns, LISTED]) for n in voters}
    members_of = cache(lambda label: find_members(task, label))
    ties: Counter[int] = Counter()
    for places in examples.values():
        votes: dict[object, tuple[str, str]] = {}
        for n, row in places:
            table, label, name = sources[n].table, labels[n][row] or "", voters[n][row]
            if (members := members_of(label) if label else None) is not None:
                vote = task.name_of(members) if members else EMPTY_SET
                if votes.setdefault(fold_name(name) or (n, row), (name, vote))[1] != vote:
                    cause = f"{name} gave another answer for this example before; keep one"
                    merged[n].add_broken(table.lines[row], cause, as_json(table.rows[row]))
            elif not is_unlabelled(task.fields, label):
                cause = f"the label {quoted(label)} is not one of the classes ({list_classes(task)})"
                merged[n].add_broken(table.lines[row], cause, as_json(table.rows[row]))
        (n, row), cast = places[0], [vote for _, vote in votes.values()]
        (table, layout), rows = sources[n], [sources[n].table.rows[row] for n, row in places]
        shared = {
            column: cell
            for column, cell in rows[0].items()
            if column in layout.used or all(other.get(column) == cell for other in rows)
        }
        shared[layout.label or ""] = label = majority(cast, are_sets=task.is_multi_label)
        shared[LISTED] = [task.no_labels if vote == EMPTY_SET else vote for vote in cast]
        shared[_voter_column(sources[n]) or "annotator"] = [name for name, _ in votes.values()]
        merged[n].add(table.lines[row], shared)
        ties[n] += bool(cast) and not label
    return [_noted(one, merged[n], ties[n]) if n in merged else one for n, one in enumerate(sources)]


def _noted(source: Source, table: Table, ties: int) -> Source:
    column = _voter_column(source)
    whose = f"a vote by its {quoted(column)}" if column else "a vote by this file's annotator"
    tied = f" Tied, and so unlabelled: {ties:,}." * bool(ties)
    table.notes.append(f"Each of the {len(source.table.rows):,} rows is {whose}; the majority labels.{tied}")
    votes = VoteColumns((LISTED,), syntax=source.layout.votes.syntax)
    return Source(table.with_columns_of_rows(), replace(source.layout, votes=votes))


def _keys(source: Source) -> list[tuple[str | None, ...]]:
    """Rows that share an id but not their texts stay apart, for validation to refuse."""
    table, layout = source
    keys = table.texts(layout.key)
    # Beside an id, letter case and spacing make no other text.
    texts = (table.texts(column) for column in (layout.split, *layout.texts))
    alike = ([text and fold_name(text) for text in its] if all(keys) else its for its in texts)
    return list(zip(keys, *alike, strict=True))


def _voter_column(source: Source) -> str | None:
    table, layout = source
    if layout.voter is not None:
        return layout.voter if layout.voter in table.columns else None
    return next((one for one in map(table.find, VOTER_NAMES) if one and one not in layout.used), None)


def _voters(source: Source) -> list[str]:
    """Of each row, or none if the rows are no votes.

    A column that the user did not name may only say who labelled the row. Then examples seldom repeat.
    """
    table, layout = source
    if layout.voter and (layout.label is None or layout.votes.names):
        raise table.error("a row for each annotator needs a label column, and no other column of votes.")
    if (column := _voter_column(source)) is None:
        return [table.origin] * len(table.rows) if layout.voter else []
    names = [name or "" for name in table.texts(column)]
    if layout.voter is None:
        if layout.label is None or layout.votes.names:
            return []
        if layout.key and len(set(table.texts(layout.key))) == len(table.rows):
            return []
        keys = _keys(source)
        votes, examples = len(set(zip(keys, names, strict=True))), len(set(keys))
        if votes <= examples * (1 if layout.key else 1.5):
            return []
    return names
