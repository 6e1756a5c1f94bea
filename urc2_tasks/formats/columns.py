"""Which of a round's columns hold the id, the texts, the label, the split and the votes."""

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count, takewhile

from urc2_tasks.errors import InputError
from urc2_tasks.formats.field_names import field_name
from urc2_tasks.formats.io.chat import as_chat
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.labels.cells import SetSyntax
from urc2_tasks.presets import (
    ANSWER_PAIRS,
    BY_FILE,
    BY_NAME,
    BY_POSITION,
    CONTEXTS,
    IDS,
    KNOWN,
    LABELS,
    LISTED,
    PAIRS,
    PRESETS,
    PROMPTS,
    SINGLES,
    SPLITS,
    TEXT_ROLES,
    WINNERS,
)
from urc2_tasks.task import Task, fold, text_columns_for

_NUMBERED = 5
"""Fewer columns such as label1 and label2 are as likely the levels of a taxonomy."""
_OWN_EXPORTS = ({"original_label", "decided_by"}, {"confidence", "fits_no_class"}, {"soft_label", "weight"})


def text_roles(fields: int) -> list[str]:
    return [*TEXT_ROLES, *text_columns_for(fields)[2:]][:fields]


def texts_among(roles: Mapping[str, object]) -> list[str]:
    """Those of the roles that are texts, in their order."""
    texts = [role for role in roles if role in TEXT_ROLES or re.fullmatch("text_[0-9]+", role)]
    return sorted(texts, key=lambda role: TEXT_ROLES.index(role) if role in TEXT_ROLES else int(role[5:]))


def flatten_chats(table: Table, columns: Sequence[str]) -> None:
    for column in columns:
        for row in table.rows:
            if (text := as_chat(row.get(column))) is not None:
                row[column] = text


def is_own_export(table: Table) -> bool:
    """Its labels are the dataset's, whatever the user's columns beside them once said."""
    return any(names.issubset(table.columns) for names in _OWN_EXPORTS)


@dataclass(frozen=True)
class VoteColumns:
    names: tuple[str, ...] = ()
    are_counts: bool = False
    """Whether numbers count votes. Otherwise a number that names a class is one vote for it."""
    syntax: SetSyntax | None = None
    """Where each vote is a set."""


@dataclass(frozen=True)
class ColumnMapping:
    key: str | None
    texts: tuple[str, ...]
    label: str | None
    split: str | None
    votes: VoteColumns
    """These stay among the user's own columns too."""
    status: str | None = None
    """Likewise. It is None unless the user chose it, and empty for none."""
    voter: str | None = None
    """Likewise, or `BY_FILE`. With one, each row is a vote."""

    @property
    def used(self) -> set[str]:
        return set(self.roles.values())

    @property
    def read(self) -> list[str]:
        return [*self.used, *self.votes.names]

    @property
    def roles(self) -> dict[str, str]:
        """The `--column` choices that give this layout, but for the votes."""
        texts = dict(zip(text_roles(len(self.texts)), self.texts, strict=True))
        roles = {"id": self.key, **texts, "label": self.label, "split": self.split}
        return {role: name for role, name in roles.items() if name is not None}

    @property
    def columns(self) -> dict[str, Sequence[str]]:
        """All that are read, by role."""
        votes = "counts" if self.votes.are_counts else "votes"
        return {**{role: [name] for role, name in self.roles.items()}, votes: self.votes.names}


def parse_roles(columns: Mapping[str, str], task: Task | None) -> dict[str, str]:
    """`--column` choices, with the names of text fields turned into `text`, `text_pair`, `text_3`, …"""
    roles = {
        role: role
        for role in ("id", "label", "split", *TEXT_ROLES, "texts", "votes", "counts", "voter", "status")
    }
    for fields in [task.fields] if task else [preset.task.fields for preset in PRESETS.values()]:
        roles |= zip(fields, text_roles(len(fields)), strict=True)
    chosen: dict[str, str] = {}
    for typed, name in columns.items():
        role = roles.get(fold(typed))
        if role is None:
            raise InputError(f"--column {typed}={name}: no such role. Use one of {', '.join(roles)}.")
        if role in chosen:
            raise InputError(f"--column {typed}={name}: that text already has a column. Name it once.")
        chosen[role] = name.strip()
    if (listed := chosen.pop("texts", None)) is None:
        return chosen
    names = [name.strip() for name in listed.split(",")]
    if texts_among(chosen) or not all(names):
        raise InputError(f"{flag('texts', listed)} must name every text, and no other --column may name one.")
    if task and len(names) != len(task.fields):
        raise InputError(
            f"{flag('texts', listed)} names {len(names)}, but the dataset's texts are "
            f"{', '.join(task.fields)}. Name a column for each, in that order."
        )
    return chosen | {"text_pair": ""} | dict(zip(text_roles(len(names)), names, strict=True))


def known_names(chosen: Mapping[str, str]) -> list[str]:
    """The names by which a header is told from a title."""
    usual = (name for name in chain(KNOWN, *ANSWER_PAIRS) if name != "rejected")  # It is often a cell.
    return [*usual, *(name for typed in chosen.values() for name in (typed, *typed.split(",")) if name)]


def flag(role: str, name: str) -> str:
    return f"--column {shlex.quote(f'{role}={name}')}"


def find_role(table: Table, chosen: Mapping[str, str], role: str, usual: tuple[str, ...]) -> str | None:
    return _named(table, role, chosen[role]) if role in chosen else table.find(*usual)


def find_layout(
    table: Table, task: Task | None, chosen: Mapping[str, str], *, with_split: bool
) -> ColumnMapping:
    """A text that is a list of chat messages becomes plain text in the table."""
    by_file = fold(chosen.get("voter", "")) == BY_FILE and not table.find(BY_FILE)
    apart = ("votes", "counts", *["voter"] * by_file)
    named = {role: _named(table, role, name) for role, name in chosen.items() if role not in apart}
    taken = [column for column in named.values() if column is not None]
    if len(set(taken)) < len(taken):
        raise InputError("--column gives one column two roles. Name a different column for each.")

    def pick(role: str, names: tuple[str, ...]) -> str | None:
        return named[role] if role in named else _free(table, named, *names)

    texts = _find_texts(table, task, named)
    flatten_chats(table, texts)
    named |= dict(zip(text_roles(len(texts)), texts, strict=True))
    has_answers = tuple(map(fold, texts[-2:])) in ANSWER_PAIRS
    return ColumnMapping(
        key=pick("id", IDS),
        texts=texts,
        label=pick("label", LABELS + WINNERS * has_answers),
        split=pick("split", SPLITS) if with_split else None,
        votes=find_vote_columns(table, chosen),
        status=named["status"] or "" if "status" in named else None,
        voter=BY_FILE if by_file else named["voter"] or "" if "voter" in named else None,
    )


def as_earlier(
    table: Table, task: Task, chosen: Mapping[str, str], earlier: Sequence[Mapping[str, str]]
) -> Mapping[str, str]:
    """Where no text has a usual heading, `earlier` layouts that fit add the roles that are still open."""
    if (len(task.fields) < 3 or is_own_export(table)) and find_texts(table, task, chosen):
        return chosen
    roles = dict(chosen)
    for layout in earlier:
        texts = [layout[role] for role in texts_among(layout)]
        if all(map(table.find, texts)) and not all(fold(name) in SINGLES for name in texts):
            taken = {None, *map(table.find, roles.values())}
            roles = {role: name for role, name in layout.items() if table.find(name) not in taken} | roles
    return roles


def find_texts(table: Table, task: Task, chosen: Mapping[str, str]) -> tuple[str, ...]:
    """The task's text columns, in a file that need not have them."""
    named = {role: _named(table, role, chosen[role]) for role in texts_among(chosen)}
    try:
        return _find_texts(table, task, named)
    except InputError:
        if any(named.values()):
            raise
        return ()


def find_vote_columns(table: Table, chosen: Mapping[str, str]) -> VoteColumns:
    """`chosen` holds the `--column` choices by role."""
    if chosen.get("votes") and chosen.get("counts"):
        raise InputError("--column names both votes and counts. Keep one of them.")
    for role in ("votes", "counts"):
        if typed := chosen.get(role):
            names = all_named(table, role, typed)
            return VoteColumns(names, role == "counts" or fold(names[0]) == BY_POSITION)
    if "votes" in chosen or "counts" in chosen:
        return VoteColumns()
    if column := table.find(LISTED, BY_NAME, *(name.replace("_", " ") for name in (LISTED, BY_NAME))):
        return VoteColumns((column,))
    column = table.find(BY_POSITION)
    if column and any(text is None or text.startswith("[") for text in table.texts(column)):
        return VoteColumns((column,), are_counts=True)
    numbered = tuple(filter(None, takewhile(bool, (table.find(f"label{n}") for n in count(1)))))
    return VoteColumns(numbered if len(numbered) >= _NUMBERED else ())


def all_named(table: Table, role: str, typed: str) -> tuple[str, ...]:
    names = [typed] if table.find(typed) else typed.split(",")
    return tuple(dict.fromkeys(filter(None, (_named(table, role, name.strip()) for name in names))))


def _named(table: Table, role: str, name: str) -> str | None:
    """The column that the user chose. An empty name says that no column has this role."""
    if not name:
        return None
    column = name if name in table.columns else table.find(name)
    if column is None:
        how = "texts=A,B,C" if role.startswith("text_") and role not in TEXT_ROLES else f"{role}=NAME"
        raise table.missing(f"column {name!r}", f"Name one of them with --column {how}.")
    return column


def _free(table: Table, named: Mapping[str, str | None], *names: str) -> str | None:
    found = (table.find(name) for name in names)
    return next((column for column in found if column is not None and column not in named.values()), None)


def _find_texts(table: Table, task: Task | None, named: Mapping[str, str | None]) -> tuple[str, ...]:
    wanted = len(task.fields) if task else None
    if task and len(task.fields) > 2:
        return _find_fields(table, task, named)
    if "text_3" in named:
        return tuple(filter(None, map(named.get, texts_among(named))))
    pair = None if wanted == 1 and "text" in named and "text_pair" not in named else _find_pair(table, named)
    if pair and wanted == 1:
        raise table.error(
            f"has a pair of texts, {pair[0]} and {pair[1]}, but the dataset has one text. "
            "Choose one with --column text=NAME, or ingest the file into another dataset."
        )
    if pair:
        return pair
    single = named.get("text") or _free(table, named, *SINGLES)
    if single and wanted != 2 and not named.get("text_pair"):
        return (single,)
    answers = () if texts_among(named) else _find_answers(table, named)
    if answers and (task is None or (task.kind == "preference" and len(answers) == wanted)):
        return answers
    if task is None:
        advice = "Name it with --column text=NAME, or several with texts=A,B,C. Likewise for label and id."
        may_lack_header = table.has_header_row and not table.find(*IDS, *LABELS)
        raise table.missing(
            "text column", advice + " If those are a row, pass --no-header." * may_lack_header
        )
    flags = " ".join(f"--column {field}=NAME" for field in task.fields)
    raise table.missing(f"column for {' and '.join(task.fields)}", f"Pass {flags}.")


def _find_fields(table: Table, task: Task, named: Mapping[str, str | None]) -> tuple[str, ...]:
    """More than two texts, which are named after the headings that they first had."""
    headings = defaultdict(list)
    for column in (column for column in table.columns if column not in named.values()):
        headings[field_name(column)].append(column)
    found = [
        named.get(role)
        or _free(table, named, field)
        or (its[0] if len(its := headings[field]) == 1 else None)
        for role, field in zip(text_roles(len(task.fields)), task.fields, strict=True)
    ]
    if not (lacking := [field for field, column in zip(task.fields, found, strict=True) if not column]):
        return tuple(filter(None, found))
    if all(map(table.find, task.text_columns)) and not texts_among(named):
        return tuple(filter(None, map(table.find, task.text_columns)))
    answers = _find_answers(table, named) if task.kind == "preference" and not texts_among(named) else ()
    if len(answers) == len(task.fields):
        return answers
    advice = f"Name the columns for {', '.join(task.fields)}, in that order, with --column texts=A,B,C."
    raise table.missing(f"column for {' and '.join(lacking)}", advice)


def _find_answers(table: Table, named: Mapping[str, str | None]) -> tuple[str, ...]:
    """Two answers, after what they answer."""
    for pair in ANSWER_PAIRS:
        if all(answers := [_free(table, named, name) for name in pair]):
            asked = [_free(table, named, *PROMPTS), _free(table, named, *CONTEXTS)]
            return tuple(filter(None, [*asked, *answers]))
    return ()


def _find_pair(table: Table, named: Mapping[str, str | None]) -> tuple[str, str] | None:
    for usual_first, usual_second in PAIRS:
        first = named.get("text") or _free(table, named, usual_first)
        second = named["text_pair"] if "text_pair" in named else _free(table, named, usual_second)
        if first and second:
            return first, second
    return None
