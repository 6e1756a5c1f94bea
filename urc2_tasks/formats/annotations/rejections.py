"""Columns in which a review has rejected a row's label or vote."""

import re
from collections.abc import Collection, Mapping, Sequence

from urc2_tasks.formats.classes import find_class
from urc2_tasks.formats.columns import ColumnMapping, find_role, flag, is_own_export
from urc2_tasks.formats.io.cells import as_text, quoted
from urc2_tasks.formats.io.table import Table
from urc2_tasks.task import Task, fold

REJECTED_LABEL = "rejected_label"
"""The user's column in which a round keeps such a label."""
MTURK_MARKS = ("approve", "reject")
"""Mechanical Turk writes no cells for these last two columns."""

_PRODIGY = {"accept", "reject", "ignore"}
_REJECTING = {
    *("reject", "rejected", "ignore", "ignored", "discard", "discarded", "declined", "denied", "invalid"),
    *("incorrect", "wrong", "fail", "failed", "cancelled", "canceled", "deleted", "skipped"),
}
_OTHER_STATES = {
    *("accept", "accepted", "approve", "approved", "submitted", "pending", "valid", "validated", "verified"),
    *("correct", "pass", "passed", "ok", "reviewed", "unreviewed", "in review", "completed", "done", "draft"),
}
_TRUE, _FALSE = {"true", "yes", "y", "1", "x"}, {"false", "no", "n", "0"}
_STATUS = re.compile(r"status|state$|review|verdict|approv|accept|reject|validat|check|^q[ac]|q[ac]$")
_TRUE_REJECTS = re.compile(r"(is|was|label)?(reject(ed)?|discard(ed)?|cancell?ed|tainted|invalid|excluded?)")
_FALSE_REJECTS = re.compile(r"(is|was|label)?(approved|accepted|valid)|(is)?labelcorrect|q[ac]pass(ed)?")


def rejected_rows(table: Table, chosen: Mapping[str, str], used: Collection[str | None]) -> dict[int, str]:
    """By a row's position, the column that rejects it. One that may be about something else is refused."""
    if "status" in chosen:
        named = find_role(table, chosen, "status", ())
        found = dict.fromkeys(_rejected_by(table, named), named) if named else {}
        if named and not found:
            table.notes.append(f"No row is rejected in {quoted(named)}.")
        return _noted(table, found, "label")
    free = {_bare(column): column for column in table.columns if column not in used}
    if (answer := free.get("answer")) and _values(table, answer) <= _PRODIGY:
        return _noted(table, dict.fromkeys(_rejected_by(table, answer), answer), "label")
    if status := free.get("assignmentstatus"):
        found = {n: free["reject"] for n, mark in enumerate(table.texts(free.get("reject"))) if mark}
        return _noted(table, found | dict.fromkeys(_rejected_by(table, status), status), "assignment")
    for column in free.values():
        _question(table, column)
    return {}


def _question(table: Table, column: str) -> None:
    name = _bare(column)
    is_flag = _TRUE_REJECTS.fullmatch(name) or _FALSE_REJECTS.fullmatch(name)
    is_named = is_flag or _STATUS.search(name)
    if not is_named and _REJECTING.isdisjoint(table.sample(column)):
        return
    values = _values(table, column)
    is_review = values <= (_REJECTING | _OTHER_STATES | (_TRUE | _FALSE if is_flag else set()))
    if not (is_review or (is_named and values & {"reject", "rejected"})):
        return
    if rows := _rejected_by(table, column):
        value, line = table.texts(column)[rows[0]], table.lines[rows[0]]
        sign = f"{quoted(column)} is {quoted(value)} on {table.unit} {line}"
        advice = f"If it rejects labels, pass {flag('status', column)} to leave those out."
        if is_named and is_review:
            raise table.error(f"{sign}. {advice} If not, pass --column status= to keep them.")
        table.notes.append(f"{sign}, and that label is kept. {advice}")


def _rejected_by(table: Table, column: str) -> list[int]:
    words = _REJECTING | (_TRUE if _TRUE_REJECTS.fullmatch(_bare(column)) else _FALSE)
    return [n for n, cell in enumerate(table.texts(column)) if fold(cell or "") in words]


def _noted(table: Table, found: dict[int, str], noun: str) -> dict[int, str]:
    if found:
        columns = " and ".join(map(quoted, dict.fromkeys(found.values())))
        table.notes.append(
            f"{len(found):,} rejected {noun}{'s' * (len(found) > 1)} left out, going by {columns}."
        )
    return found


def leave_out_rejected_labels(table: Table, layout: ColumnMapping) -> list[int]:
    """They move to the user's columns. If all rows ask about one class, it returns those that deny it."""
    if layout.label is None or (layout.status is None and is_own_export(table)):
        return []
    rejected = rejected_rows(table, {} if layout.status is None else {"status": layout.status}, layout.read)
    labels = table.labels(layout.label) if rejected else []
    for row in map(table.rows.__getitem__, rejected):
        row[REJECTED_LABEL], row[layout.label] = row.get(layout.label), None
    if rejected and REJECTED_LABEL not in table.columns:
        table.columns.append(REJECTED_LABEL)
    answers = {n: as_text(table.rows[n].get(by)) for n, by in rejected.items() if _bare(by) == "answer"}
    denied = [n for n, answer in answers.items() if labels[n] and fold(answer or "") == "reject"]
    return denied if len({*labels} - {""}) == 1 else []


def give_the_other_class(table: Table, layout: ColumnMapping, task: Task, denied: Sequence[int]) -> None:
    """Where every row asks about one of two classes, a no is the other."""
    asked = find_class(task, as_text(table.rows[denied[0]][REJECTED_LABEL]) or "") if denied else None
    if asked is not None and len(task.classes) == 2:
        for n in denied:
            table.rows[n][layout.label or ""] = task.classes[1 - asked]
        counted = f"the {len(denied):,} rejects count as {quoted(task.classes[1 - asked])}"
        table.notes.append(f"Every row asks about the same class, so {counted}.")


def _values(table: Table, column: str) -> set[str]:
    return {fold(cell) for cell in set(table.texts(column)) if cell}


def _bare(column: str) -> str:
    return re.sub(r"[\W_]", "", fold(column))
