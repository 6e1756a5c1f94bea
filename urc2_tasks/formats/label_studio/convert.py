"""A Label Studio export as a round, labelled as most of its annotations are, or as a table of votes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

from urc2_tasks.errors import InputError
from urc2_tasks.formats.classes import find_action
from urc2_tasks.formats.columns import VoteColumns, find_layout, find_texts, flag, text_roles
from urc2_tasks.formats.infer_task import Source
from urc2_tasks.formats.io.cells import as_json, as_text, quoted
from urc2_tasks.formats.io.table import Problem, Table
from urc2_tasks.formats.label_studio.read import (
    ANNOTATION,
    ANNOTATOR,
    BOOKKEEPING,
    Export,
    Row,
    annotator_of,
    choice_of,
    class_test,
    was_edited,
)
from urc2_tasks.formats.label_studio.write import OUR_ID, is_address
from urc2_tasks.formats.labels.cells import SetSyntax, UnreadableError, majority
from urc2_tasks.formats.read import NO_OPTIONS
from urc2_tasks.formats.task_kinds import classes_in_sets
from urc2_tasks.presets import PAIRS, SINGLES
from urc2_tasks.task import Task, fold

LABEL, VOTES = "label_studio_label", "label_studio_votes"
NUMBERED = "Label Studio user {}"
IS_FIRST_ANSWER = "is_first_answer"


def as_round(
    export: Export,
    task: Task | None,
    roles: Mapping[str, str],
    labels: Sequence[str],
    syntax: SetSyntax | None,
    *,
    with_split: bool,
) -> Source:
    flat = export.table
    if roles.get("voter"):
        raise InputError("--column voter: a Label Studio export names its annotators itself. Leave it out.")
    texts_only = {**roles, "voter": "", "id": export.id_column(roles) or "", "label": ""}
    layout = find_layout(flat, task, texts_only, with_split=with_split)
    control = export.control(roles, layout.read, class_test(task, labels))
    _check_texts(flat, layout.texts, roles)
    flat.note_columns({**layout.columns, "label": [control]}, BOOKKEEPING)

    def task_of(row: Row) -> object:
        return tuple(as_text(row.get(column)) for column in (layout.key, *layout.texts) if column)

    tasks: dict[object, list[tuple[int, Row]]] = defaultdict(list)
    for line, row in zip(flat.lines, flat.rows, strict=True):
        tasks[task_of(row)].append((line, row))
    if syntax and control and OUR_ID not in flat.columns:
        _none_where_nothing_is_chosen(flat, control)
    answers = defaultdict(list)
    faults: dict[object, Problem] = {}
    for line, row in export.standing(control, task_of):
        try:
            answers[task_of(row)].append(choice_of(row[control or ""], syntax))
        except UnreadableError as fault:
            faults.setdefault(task_of(row), (line, str(fault)))

    kept = [column for column in flat.columns if column not in (*BOOKKEEPING, control)]
    table = flat.reshaped([*kept, LABEL])
    seen: Counter[str] = Counter()
    for key, rows in tasks.items():
        line, first = rows[0]
        if key in faults:
            table.add_broken(*faults[key], as_json(first))
            continue
        votes = sorted(
            choice
            for choice in answers[key]
            if choice and not find_action(choice) and not flat.is_marker(choice)
        )
        seen.update(classes_in_sets(Counter(votes)) if syntax else votes)
        shared = {c: first[c] for c in kept if c in first and all(row.get(c) == first[c] for _, row in rows)}
        # The first row's spelling stands where only spaces tell two apart.
        row = shared | {column: first.get(column) for column in (layout.key, *layout.texts) if column}
        table.add(
            line,
            row
            | {LABEL: majority(votes, are_sets=bool(syntax))}
            | ({VOTES: votes} if len(votes) > 1 else {}),
        )
    table.class_names[LABEL] = sorted(seen, key=fold)
    if any(VOTES in row for row in table.rows):
        table.columns.append(VOTES)
        layout = (
            layout if roles.keys() & {"votes", "counts"} else replace(layout, votes=VoteColumns((VOTES,)))
        )
    return Source(table, replace(layout, label=LABEL))


def _check_texts(flat: Table, texts: Sequence[str], roles: Mapping[str, str]) -> None:
    """Label Studio shows the content of an uploaded or stored file, and exports only its address."""
    for role, column in zip(
        text_roles(len(texts)), texts if OUR_ID not in flat.columns else (), strict=False
    ):
        cells = zip(flat.lines, flat.texts(column), strict=True)
        links = {line: text for line, text in cells if text and is_address(text)}
        if 2 * len(links) > len(set(flat.lines)) or any(link.startswith("/data/") for link in links.values()):
            found = f"{quoted(column)} holds links, not texts, as on {flat.unit} {min(links)}"
            if role not in roles:
                raise flat.error(
                    f"{found}. Put each file's content in the place of its link. "
                    f"If the links are the texts, pass {flag(role, column)}."
                )
            flat.notes.append(f"{found}.")


def _none_where_nothing_is_chosen(flat: Table, control: str) -> None:
    blank = [row for row in flat.rows if as_text(row.get(ANNOTATION)) and row.get(control) in (None, "")]
    for row in blank:
        row[control] = []
    if blank:
        flat.notes.append(f"Annotations with no choice, which count as none of the classes: {len(blank):,}.")


def as_votes(export: Export, task: Task, roles: Mapping[str, str], voter: str | None) -> Table:
    """The columns id, voter, label and comment, and the texts that the annotator saw, if they are known."""
    flat, key = export.table, export.id_column(roles)
    if roles.get("status"):
        raise InputError("--column status: a Label Studio export has no such role. Use id, label or a text.")
    texts = find_texts(flat, task, roles)
    if key is None or (key == "id" and not texts and "id" not in roles):
        raise flat.missing(
            f"{OUR_ID}, nor texts by which to tell our ids from Label Studio's task numbers",
            f"Name the ids with --column id=NAME, or the texts with --column {task.fields[0]}=NAME.",
        )
    control = export.control(roles, [key, *texts], class_test(task))
    seen = dict(zip(task.text_columns, texts, strict=False))
    return _answers(export, key, control, seen, voter, SetSyntax.of(task, NO_OPTIONS))


def as_vote_table(
    export: Export, roles: Mapping[str, str], labels: Sequence[str], syntax: SetSyntax | None
) -> Table:
    """The same columns where there is no dataset, so that a task's number will do as its id."""
    flat, key = export.table, export.id_column(roles)
    if unused := roles.keys() - {"id", "label"}:
        raise InputError(f"--column {min(unused)}: a Label Studio export has no such role. Use id or label.")
    if key is None:
        raise flat.missing("id column", "Name it with --column id=NAME.")
    usual = dict.fromkeys(map(flat.find, chain(SINGLES, *PAIRS)))
    texts = [column for column in usual if column and column not in (export.controls or ())]
    control = export.control(roles, [key, *texts], class_test(None, labels))
    seen = {f"text{n}": column for n, column in enumerate(texts) if column != control}
    if syntax and control and OUR_ID not in flat.columns:
        _none_where_nothing_is_chosen(flat, control)
    table = _answers(export, key, control, seen, None, syntax)
    firsts: dict[str | None, tuple[int, list[str | None]]] = {}
    for line, name, *its in zip(table.lines, *map(table.texts, ("id", *seen)), strict=True):
        if name and (first := firsts.setdefault(name, (line, its)))[1] != its:
            cause = f"the id {quoted(name)} is also on {table.unit} {first[0]}, with another text"
            table.broken.append((line, f"{cause}; name other ids with --column id=NAME"))
    return table


def _answers(
    export: Export,
    key: str,
    control: str | None,
    seen: Mapping[str, str],
    voter: str | None,
    syntax: SetSyntax | None,
) -> Table:
    """`seen` holds the export's text columns, by the names that they get."""
    flat, texts = export.table, seen.values()

    def task_of(row: Mapping[str, object]) -> object:
        return tuple(as_text(row.get(column)) for column in (key, *texts))

    standing = export.standing(control, task_of)
    attempts = Counter((task_of(row), annotator_of(row)) for row in flat.rows)
    comments = [column for column in export.text_areas if column in flat.columns]
    roles: dict[str, Sequence[str | None]] = {
        "id": [key],
        "voter": [ANNOTATOR],
        "label": [control],
        "comment": comments,
    }
    flat.note_columns(roles, [*BOOKKEEPING, *texts])
    names = _names({annotator_of(row) for _, row in standing}, voter, flat)
    table = flat.reshaped(["id", "voter", "label", "comment", *seen])
    for line, row in standing:
        try:
            choice = choice_of(row[control or ""], syntax)
        except UnreadableError as fault:
            table.broken.append((line, str(fault)))
            continue
        vote = {"id": row.get(key), "voter": names[annotator_of(row)], "label": choice}
        is_first = attempts[task_of(row), annotator_of(row)] == 1 and not was_edited(row)
        vote[IS_FIRST_ANSWER] = is_first and annotator_of(row).isdigit() and not voter
        table.add(line, vote | {"comment": export.comment_of(row)} | {a: row.get(b) for a, b in seen.items()})
    return table


def _names(annotators: set[str], voter: str | None, table: Table) -> dict[str, str]:
    """Most exports know a person only by a number. `voter` names the one, or has {} for the number."""
    numbers = sorted(filter(str.isdigit, annotators))
    if voter and "{}" not in voter and len(numbers) > 1:
        raise table.error(
            f"holds the answers of {len(numbers)} people, and --voter names one. "
            "Leave it out, or put {} where each one's number goes, as in --voter 'north {}'."
        )
    return {name: name for name in annotators} | {n: (voter or NUMBERED).replace("{}", n) for n in numbers}
