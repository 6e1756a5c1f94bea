"""Rounds of examples: read, validated and accounted for row by row."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import concat
from typing import Any, Self

import pandas as pd

from urc2_tasks.config.validation import Expectation
from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.annotations.annotators import FILE_ADVICE, merge_annotators
from urc2_tasks.formats.annotations.other_columns import check_label_column
from urc2_tasks.formats.annotations.rejections import (
    MTURK_MARKS,
    give_the_other_class,
    leave_out_rejected_labels,
)
from urc2_tasks.formats.classes import check_labels, check_markers, moved_labels, with_labels
from urc2_tasks.formats.columns import as_earlier, find_layout, is_own_export, known_names, parse_roles
from urc2_tasks.formats.examples import as_examples, without_repeats
from urc2_tasks.formats.infer_task import Source, first_task
from urc2_tasks.formats.io.cells import as_json, quoted
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.io.write import write_csv
from urc2_tasks.formats.label_studio.convert import as_round
from urc2_tasks.formats.label_studio.read import open_export
from urc2_tasks.formats.labels.cells import (
    SetSyntax,
    flatten_labels,
    join_class_columns,
    unprint_lists,
)
from urc2_tasks.formats.labels.values import advice_on, advice_on_lists, declared
from urc2_tasks.formats.read import ReadOptions, read_table
from urc2_tasks.formats.splits import splits_by_name
from urc2_tasks.formats.suite import Result, run_suite
from urc2_tasks.formats.task_kinds import check_kind, shuffle_chosen
from urc2_tasks.formats.tools import RESPONDENT, spread_responses, with_usual_roles
from urc2_tasks.formats.validation import UNIQUE, check_round, shared_columns, summarise
from urc2_tasks.formats.vote_counts import labels_in_votes
from urc2_tasks.task import SPLITS, Members, Task, text_columns_among

_KEPT = ("status", "voter")
"""Roles that a later file's column has again, whatever its texts are called."""


@dataclass(frozen=True)
class Context:
    """What is known of the dataset that a round is for."""

    task: Task | None = None
    """With none this is a first ingest, which infers it."""
    layouts: Sequence[Mapping[str, str]] = ()
    """The columns of its deliveries so far, by role."""
    suite: Sequence[Expectation] = ()
    trained_on: Sequence[str] = ()
    names_give_splits: bool = False
    """For these two, see `splits_by_name`."""
    as_it_is: bool = False
    """For an audit: empty texts and repeated rows stay, and a row with no id is named by its line."""


@dataclass(frozen=True)
class Delivery:
    """What one table holds."""

    table: Table
    """Without its rows. Those that are refused are among the broken."""
    rows: pd.DataFrame
    """line, key, split, the task's stored columns, label (its position, or -1) and extra (a JSON object)."""
    votes: pd.DataFrame
    """key, label and votes: how many of the votes that came with a row went to a class."""
    validation: dict[str, Any]
    """What was checked, under `columns` which column had which role, and the size in `bytes`."""
    repeats: int
    """How many rows were dropped because they repeat an earlier one entirely."""

    @property
    def record(self) -> dict[str, Any]:
        about = {"file_name": self.table.name, "sha256": self.table.sha256, "refused": len(self.table.broken)}
        return about | {"validation": self.validation}

    def moved(self, task: Task, other: Task) -> Self:
        """With the positions that its sets of classes have in the other task."""
        rows, votes = (
            one.assign(label=moved_labels(one["label"], task, other)) for one in (self.rows, self.votes)
        )
        return replace(self, rows=rows, votes=votes) if task.is_multi_label else self


def sets_in(deliveries: Sequence[Delivery], task: Task) -> list[Members]:
    used = {
        label for one in deliveries for frame in (one.rows, one.votes) for label in frame["label"].unique()
    }
    return [task.members[label] for label in sorted(used) if label >= 0]


def read_tables(sources: Sequence[object], context: Context, options: ReadOptions) -> list[Table]:
    names = known_names(parse_roles(options.columns, context.task))
    names += context.task.fields if context.task else ()
    names += [name for columns in context.layouts for name in columns.values()]
    return [read_table(source, names, options, MTURK_MARKS) for source in sources]


def read_round(tables: list[Table], context: Context, options: ReadOptions) -> tuple[Task, list[Delivery]]:
    """It changes the tables. The task has a position for every set of classes in them."""
    if not tables:
        raise InputError("No file was given. Name at least one.")
    if options.split not in (None, *SPLITS):
        raise InputError(f"--split {options.split}: no such split. Use one of {', '.join(SPLITS)}.")
    check_kind(context.task, options)
    sources = [_open(table, context, options) for table in tables]
    splits = {} if options.split else _default_splits(sources, context)
    denied = [leave_out_rejected_labels(*source) for source in sources]
    task, labels = context.task or first_task(sources, options), declared(options.labels)[0]
    check_labels(task, [one for one in labels if one != options.no_labels] if context.task else ())
    check_markers(task, options.missing)
    for n, (table, layout) in enumerate(sources):
        if "label" not in parse_roles(options.columns, context.task):
            check_label_column(table, layout, task, context.layouts)
        give_the_other_class(table, layout, task, denied[n])
    sources, parts = merge_annotators(sources, task), []
    for n, (table, layout) in enumerate(sources):
        if task.is_multi_label:
            task = with_labels(task, [*table.labels(layout.label), *labels_in_votes(table, layout.votes)])
        split = options.split or splits.get(n, "train")
        parts.append(as_examples(table, layout, task, split, labels).assign(file=n))
    # The tables are validated as one, so that an id is unique across all of them.
    rows = _by_lines(pd.concat(parts), tables) if context.as_it_is else without_repeats(pd.concat(parts))
    del parts
    checks = _check(rows, sources, task, context.as_it_is)
    own = _check_suite(rows, task, context.suite, options.skip_bad)
    deliveries = [_delivery(one, rows[rows["file"] == n], task, checks, own) for n, one in enumerate(sources)]
    _accept(sources, rows, task, own, options.skip_bad, inferred=not (context.task or labels))
    return task, deliveries


def _open(table: Table, context: Context, options: ReadOptions) -> Source:
    task, earlier, with_split = context.task, context.layouts, options.split is None
    kept = {role: one[role] for one in reversed(earlier) for role in _KEPT if table.find(one.get(role, ""))}
    roles: Mapping[str, str] = ({} if is_own_export(table) else kept) | parse_roles(options.columns, task)
    labels, syntax = declared(options.labels)[0], SetSyntax.of(task, options)
    if export := open_export(table):
        table, layout = as_round(export, task, roles, labels, syntax, with_split=with_split)
    else:
        roles = join_class_columns(table, roles, classes := task.classes if task else labels, syntax)
        roles = as_earlier(table, task, roles, earlier) if task else roles
        roles = roles if is_own_export(table) else with_usual_roles(table, roles, classes)
        layout = find_layout(table, task, roles, with_split=with_split)
        table.note_columns(layout.columns)
        if spread_responses(table, layout.label):
            layout = replace(layout, voter=RESPONDENT)
        if "label" not in roles and (task or not (options.preference is False or syntax or options.ordinal)):
            layout = shuffle_chosen(table, layout, task)
    layout = replace(layout, votes=replace(layout.votes, syntax=syntax))
    if not declared(options.labels)[1] and not any(label.startswith(("[", "{")) for label in labels):
        unprint_lists(table, layout.label, task)
    flatten_labels(table, layout.label, syntax)
    if not table.rows:
        table.refuse(
            [],
            "No row could be read, so nothing was ingested. Correct the rows." + advice_on_lists(table, task),
        )
        raise table.error("has a header but no rows. Export it again.")
    return Source(table, layout)


def _default_splits(sources: Sequence[Source], context: Context) -> dict[int, str]:
    """For the files that have no column for it."""
    lacking = {n: table for n, (table, layout) in enumerate(sources) if not any(table.texts(layout.split))}
    is_first, always = context.task is None and len(lacking) == len(sources), context.names_give_splits
    found = splits_by_name(list(lacking.values()), context.trained_on, is_first=is_first, always=always)
    return dict(zip(lacking, found, strict=True))


def _by_lines(rows: pd.DataFrame, tables: Sequence[Table]) -> pd.DataFrame:
    rows = rows.reset_index(drop=True)
    starts = rows["file"].map(lambda n: f"{tables[n].name}:" * (len(tables) > 1)).astype("str")
    return rows.assign(key=rows["key"].where(rows["has_id"], starts + rows["line"].astype("str")))


def _check(rows: pd.DataFrame, sources: Sequence[Source], task: Task, as_it_is: bool) -> list[Result]:
    """Each row's `cause` becomes the first check that it fails."""
    checks = list(check_round(rows, task, as_it_is))
    for one, _, failing, _ in reversed(checks):
        values = rows.loc[failing, one.kwargs["column"]]
        causes = [str(one.description).replace("<value>", quoted(value)) for value in values]
        endings = _clashes(rows.loc[failing], sources) if one.type == UNIQUE else [""] * len(causes)
        rows.loc[failing, "cause"] = list(map(concat, causes, endings))
    return checks


def _check_suite(rows: pd.DataFrame, task: Task, suite: Sequence[Expectation], aside: bool) -> list[Result]:
    """Likewise, for the rows that have no cause yet."""
    if not suite or (sound := rows[rows["cause"] == ""]).empty:
        return []
    sound = shared_columns(sound.rename(columns={"key": "id", **task.field_names}), task)
    own = run_suite(sound, suite, set_aside=aside)
    for result in (one for one in reversed(own) if one.blocks):
        rows.loc[result.rows, "cause"] = f"fails {result.title}"
    return own


def _clashes(rows: pd.DataFrame, sources: Sequence[Source]) -> list[str]:
    """For each row that shares its id, where another such row is and how it differs."""
    records = rows.to_dict("records")
    by_key = defaultdict(list)
    for row in records:
        by_key[row["key"]].append(row)
    parts = dict.fromkeys(text_columns_among(rows.columns), "text") | {
        "label": "label",
        "split": "split",
        "extra": "value",
    }
    endings = []
    for row in records:
        other = next(other for other in by_key[row["key"]] if other is not row)
        table = sources[other["file"]].table
        file = "" if other["file"] == row["file"] else f" of {table.origin}"
        part = next((name for column, name in parts.items() if row[column] != other[column]), "value")
        endings.append(f" {table.unit} {other['line']}{file}, with another {part}")
    return endings


def _delivery(
    source: Source, rows: pd.DataFrame, task: Task, checks: Sequence[Result], own: Sequence[Result]
) -> Delivery:
    table, layout = source
    bad, good = rows[rows["cause"] != ""], rows[rows["cause"] == ""]
    causes = dict(zip(bad["line"].tolist(), bad["cause"], strict=True))
    for line, row in zip(table.lines, table.rows, strict=True):
        if line in causes:
            table.add_broken(line, causes[line], as_json(row))
    for result in (one for one in own if not one.success and not one.blocks):
        lines = rows.loc[rows.index.isin(result.rows), "line"]
        if len(lines) or result.rows.empty:
            where = f", {table.unit} {some(lines, len(lines))}" * bool(len(lines))
            table.notes.append(result.warning(table.name + where))
    good = good.assign(label=pd.Index(task.labels).get_indexer(pd.Index(good["label"])))
    voted = good.loc[good["tally"].astype(bool), ["key", "tally"]]
    votes = [(key, *pair) for key, tally in voted.itertuples(index=False) for pair in tally.items()]
    roles = layout.roles | {role: name for role in _KEPT if (name := getattr(layout, role))}
    kinds = {"key": "str", "label": "int64", "votes": "int64"}
    return Delivery(
        table=table.reshaped([]),
        rows=good[["line", "key", "split", *task.stored_columns, "label", "extra"]].reset_index(drop=True),
        votes=pd.DataFrame(votes, columns=list(kinds)).astype(kinds),
        validation=summarise(rows, checks, own) | {"columns": roles, "bytes": table.size},
        repeats=len(table.rows) - len(rows),
    )


def _accept(
    sources: list[Source], rows: pd.DataFrame, task: Task, own: list[Result], skip_bad: bool, inferred: bool
) -> None:
    faults = [table.describe(table.broken) for table, _ in sources if table.broken]
    origins = some((table.origin for table, _ in sources), len(sources))
    wholes = [f"{origins}: the round fails {one.title}" for one in own if one.blocks and one.rows.empty]
    usable = not wholes and bool((rows["cause"] == "").any())
    if usable and (skip_bad or not faults):
        return
    advice = "No row was taken. Correct the rows" + ", or pass --skip-bad to set them aside" * usable
    if any(one.blocks for one in own):
        advice += ". `urc2 configure` shows and changes the dataset's suite"
    if inferred and task.preset and any("not one of the classes" in fault for fault in faults):
        advice += ". If the classes are different ones, list them all with --labels a,b,c"
    clashes = [cause for table, _ in sources for _, cause in table.broken if cause.startswith("the id")]
    if any(cause.endswith("with another label") and " of " in cause for cause in clashes):
        advice += f". {FILE_ADVICE}"
    elif any(cause.endswith("with another label") for cause in clashes):
        advice += ". If a row is one annotator's vote, name their column with --column voter=NAME"
    if any(": the vote" in fault for fault in faults):
        advice += ". Passing --column votes= takes the rows without their votes"
    typed = (label for table, layout in sources for label in table.labels(layout.label))
    lists = max(advice_on_lists(table, None if inferred else task) for table, _ in sources)
    advice += f".{advice_on(task, typed, inferred=inferred) or lists}"
    raise InputError("\n".join([*faults, *wholes, advice]))


def refused_rows(table: Table) -> bytes:
    """The broken rows as CSV."""
    texts = {line: text.replace("\0", r"\u0000") for line, text in table.broken_text.items()}
    rows = [(line, cause, texts.get(line, "")) for line, cause in sorted(table.broken)]
    write_csv(text := io.StringIO(), [table.unit, "cause", "content"], rows)
    return text.getvalue().encode(errors="backslashreplace")
