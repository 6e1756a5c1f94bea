"""The review queue as a spreadsheet, and the votes that come back."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from urc2_tasks.errors import InputError
from urc2_tasks.formats.annotations.other_columns import check_other_labels
from urc2_tasks.formats.annotations.rejections import MTURK_MARKS, rejected_rows
from urc2_tasks.formats.classes import find_action, find_label, list_classes, moved_labels, with_labels
from urc2_tasks.formats.columns import find_role, parse_roles
from urc2_tasks.formats.io.cells import composed, quoted, text_fault
from urc2_tasks.formats.io.files import UTF8
from urc2_tasks.formats.io.table import MAX_NAME, MAX_TEXT, Table
from urc2_tasks.formats.io.write import SEPARATORS, Choices, write_table
from urc2_tasks.formats.label_studio.convert import as_votes
from urc2_tasks.formats.label_studio.read import open_export
from urc2_tasks.formats.label_studio.write import OUR_ID
from urc2_tasks.formats.labels.cells import SetSyntax, flatten_labels, join_class_columns, unprint_lists
from urc2_tasks.formats.labels.values import names_several
from urc2_tasks.formats.read import NO_OPTIONS, ReadOptions, read_table
from urc2_tasks.formats.tools import RESPONDENT, spread_responses, with_usual_roles
from urc2_tasks.presets import IDS, VOTER_NAMES, VOTERS
from urc2_tasks.task import ACTIONS, JOINER, Task, fold

log = logging.getLogger(__name__)

ANSWERS = ("label", "answer", "vote")
COMMENTS = ("comment", "comments")
HINT = "allowed_labels"
OPTIONAL = (*COMMENTS, HINT, *MTURK_MARKS)
_HINTED_CLASSES = 200
_NAMES = (OUR_ID, *IDS, *VOTERS, *ANSWERS, *COMMENTS)
_ROLES = ("id", "voter", "label", "comment")
_KINDS = {"line": "int64", "key": "str", "voter": "str", "answer": "str", "label": "int64", "comment": "str"}

_REWRITTEN_ID = re.compile(r"'*(0[0-9]+|[0-9]{12,}|[0-9]+[eE][+-]?[0-9]+|[0-9]+([.,:/-][0-9]+){1,2})")
"""Ids that a spreadsheet would save as another number or as a date: 007, 1e5, 1.10, 3-4."""


class Answer(NamedTuple):
    """A vote as it is typed. None stands for a cell that holds a list or an object."""

    line: int
    key: str | None
    voter: str | None
    label: str | None
    comment: str | None = ""


class VoteFile(NamedTuple):
    votes: pd.DataFrame
    """As `cast_votes` gives them."""
    table: Table
    seen: Sequence[tuple[int, str, list[str]]]
    """The line, id and texts of each answer that came with its texts."""
    may_be_renumbered: bool
    is_export: bool
    """Label Studio keeps texts as they were. A spreadsheet may not."""
    task: Task
    """It has a position for every set of classes in the votes. The ledger may give those others."""

    def votes_for(self, task: Task) -> pd.DataFrame:
        """With the positions of a task that has those sets, such as one from `datasets.with_sets`."""
        return self.votes.assign(label=moved_labels(self.votes["label"], self.task, task))


def read_votes(source: object, task: Task, voter: str | None = None, encoding: str = UTF8) -> pd.DataFrame:
    """A set of classes that `task` lacks is past its labels. `read_vote_file` tells which it is."""
    file = read_vote_file(source, task, voter, ReadOptions(encoding=encoding))
    log.info("%s", " ".join(file.table.notes))
    return file.votes


def read_vote_file(
    source: object, task: Task, voter: str | None = None, options: ReadOptions = NO_OPTIONS
) -> VoteFile:
    roles = parse_roles(options.columns, task)
    if unused := roles.keys() & {"split", "votes", "counts"}:
        raise InputError(
            f"--column {min(unused)}: a file of votes has no such role. Use id, voter, label or status."
        )
    table = read_table(source, [*_NAMES, *roles.values()], options, OPTIONAL)
    if export := open_export(table):
        table = as_votes(export, task, roles, voter)
    columns = _ROLES if export else _sheet_columns(table, task, voter, roles, SetSyntax.of(task, options))
    task = with_labels(task, table.labels(columns[2]))
    answers = [
        Answer(line, key and _restored(key), name if name != "" else voter or "", label, comment)
        for line, key, name, label, comment in zip(table.lines, *map(table.texts, columns), strict=True)
    ]
    given = [one for one in answers if one.label != ""]
    advice = "No vote was taken. Correct the rows and try again."
    advice += " --voter NAME stands in for an empty voter." * any(one.voter == "" for one in given)
    votes = cast_votes(table, given, task, advice, ("class", *ACTIONS))
    texts_seen = task.text_columns if export else task.fields
    shown = [table.texts(column) for column in texts_seen if column in table.columns]
    seen = [
        (one.line, one.key or "", [text or "" for text in texts])
        for one, *texts in zip(answers, *shown, strict=True)
        if one.label and texts and (all(texts[: 1 if texts[2:] else 2]) or not export)
    ]
    return VoteFile(votes, table, seen, bool(export and export.id_column(roles) == "id"), bool(export), task)


def _sheet_columns(
    table: Table, task: Task, voter: str | None, roles: Mapping[str, str], syntax: SetSyntax | None
) -> Sequence[str | None]:
    """By `_ROLES`. It empties the labels that a review rejected."""
    is_named = "label" in roles
    if not table.find(*(one for one in ANSWERS if one not in task.fields)) or is_named:
        roles = join_class_columns(table, roles, task.classes, syntax)
        roles = with_usual_roles(table, roles, task.classes, with_texts=False)
    key, label = find_role(table, roles, "id", (OUR_ID, *IDS)), find_role(table, roles, "label", ANSWERS)
    name = RESPONDENT if spread_responses(table, label) else find_role(table, roles, "voter", VOTER_NAMES)
    if key is None or label is None:
        raise table.missing(f"{'label' if key else 'id'} column", "A vote file has id, voter and label.")
    if name is None and not voter:
        raise table.missing("voter column", "Add one, or say whose votes these are with --voter NAME.")
    columns = (key, name, label, table.find(*COMMENTS))
    table.note_columns({role: [one] for role, one in zip(_ROLES, columns, strict=True)}, [HINT, *task.fields])
    used = [key, name, label, HINT, *task.fields]
    rejected = rejected_rows(table, roles, used)
    if not is_named:
        check_other_labels(table, label, used, task, ANSWERS)
    for n in rejected:
        table.rows[n][label] = None
    unprint_lists(table, label, task)
    flatten_labels(table, label, syntax)
    return columns


def _restored(key: str) -> str:
    return key[1:] if key.startswith("'") and _REWRITTEN_ID.fullmatch(key) else key


def cast_votes(
    table: Table, answers: Iterable[Answer], task: Task, advice: str, once: Collection[str]
) -> pd.DataFrame:
    """`answer` is "class", with its position in `label`, or an action. One bad answer refuses all.

    A voter gives an example one of the answers in `once`, however often. With none, voters need no names.
    """
    meaning_of = cache(lambda label: _meaning(task, label))
    votes: dict[object, list[Any]] = {}
    spellings: dict[str, str] = {}
    problems = []
    for number, typed in enumerate(answers):
        answer, label = meaning_of(typed.label or "")
        if fault := _fault(typed, answer, task, named=bool(once)):
            problems.append((typed.line, fault))
            continue
        name = " ".join(composed(typed.voter or "").split())
        name = spellings.setdefault(fold(name), name)
        vote = [typed.line, typed.key, name, answer, label, ""]
        first = votes.setdefault((typed.key, name) if answer in once else number, vote)
        line, *_, comment = first
        first[-1] = comment or typed.comment
        if first[3:5] != [answer, label]:
            cause = f"{name} gave another answer for the id {quoted(typed.key)} on {table.unit} {line}"
            problems.append((typed.line, f"{cause}; keep one"))
    table.refuse(problems, advice)
    return pd.DataFrame(list(votes.values()), columns=list(_KINDS)).astype(_KINDS)


def _meaning(task: Task, label: str) -> tuple[str, int]:
    position = find_label(task, label)
    return (find_action(label) or "", -1) if position is None else ("class", position)


def _fault(typed: Answer, answer: str, task: Task, *, named: bool) -> str | None:
    if typed.label is None or typed.comment is None:
        return "a cell holds a list or an object, not text"
    if not answer and names_several(task, typed.label) and task.is_multi_label:
        return f"the vote {quoted(typed.label)} needs {task.separator!r} between its classes"
    if not answer and names_several(task, typed.label):
        return f"the vote {quoted(typed.label)} names several classes"
    if not answer:
        known = f"the classes ({list_classes(task)}) or of {', '.join(_other_answers(task))}"
        return f"the vote {quoted(typed.label)} is not one of {known}"
    if len(typed.voter or "") > MAX_NAME or len(typed.comment) > MAX_TEXT:
        return f"the voter is longer than {MAX_NAME} characters, or the comment longer than {MAX_TEXT:,}"
    cells = {"id": typed.key, "voter": typed.voter if named else "-", "comment": typed.comment or "-"}
    return next(filter(None, map(text_fault, cells.values(), cells)), None)


def write_review_sheet(path: Path, queue: pd.DataFrame, task: Task, voter: str | None) -> None:
    """The sheet is blind: it shows no label. Its byte-order mark tells Excel that it is UTF-8."""
    if path.suffix.lower() not in (*SEPARATORS, ".xlsx"):
        raise InputError(
            f"{path}: end the name in .xlsx, .csv or .tsv for a spreadsheet, or in .json for Label Studio."
        )
    classes = task.classes if len(task.classes) <= _HINTED_CLASSES else ("the name of a class",)
    hint, others = " / ".join(classes), _other_answers(task)
    if task.is_multi_label:
        hint = f"any of {', '.join(classes)}, with {task.separator.strip() or JOINER} between them"
    elif task.kind == "preference":
        sides = [
            f"{name} (if {field} is better)" for name, field in zip(classes, task.fields[-2:], strict=False)
        ]
        hint = " / ".join((*sides, *classes[2:]))
    sheet = queue[["id", *task.fields]].assign(
        id=["'" + key if _is_at_risk(key, path) else key for key in map(str, queue["id"])],
        voter=voter or "",
        label="",
        comment="",
        **{HINT: " / ".join((hint, *others))},
    )
    write_table(path, sheet, "utf-8-sig", Choices("label", (*task.classes, *others), not task.is_multi_label))


def _other_answers(task: Task) -> tuple[str, ...]:
    return (task.no_labels, *ACTIONS) if task.is_multi_label else ACTIONS


def _is_at_risk(key: str, path: Path) -> bool:
    """A workbook keeps a text as it is, but reading takes an apostrophe off such an id in any format."""
    return bool(_REWRITTEN_ID.fullmatch(key)) and (path.suffix.lower() in SEPARATORS or key.startswith("'"))
