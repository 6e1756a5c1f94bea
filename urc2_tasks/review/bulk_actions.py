"""A lead's change to many examples at once: its preview, the change, and its undo."""

import logging
from typing import Any

import pandas as pd

from urc2_tasks.artifacts import table_fingerprint
from urc2_tasks.changes.base import Change, Plan, commit
from urc2_tasks.changes.relabel import Relabel
from urc2_tasks.changes.reopen import Reopen
from urc2_tasks.changes.undo import Undo
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.errors import InputError, Urc2Error
from urc2_tasks.ledger import explorer
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.review import search
from urc2_tasks.review.access import Membership
from urc2_tasks.review.messages import BulkAction, Outcome
from urc2_tasks.task import DROP

log = logging.getLogger(__name__)

MOST = 20_000


def preview(membership: Membership, action: BulkAction) -> Outcome:
    _, plan, left_out = _planned(membership, action)
    return Outcome(
        text="\n".join([*plan.lines, *left_out]), seen=table_fingerprint(plan.rows) if plan.write else None
    )


def apply(membership: Membership, action: BulkAction) -> Outcome:
    change, plan, _ = _planned(membership, action)
    if plan.write and action.seen != table_fingerprint(plan.rows):
        raise InputError("These examples have changed since the preview, so nothing was done. Preview again.")
    return _carry_out(membership, change, action.note, plan)


def undo(membership: Membership, event_id: int) -> Outcome:
    return _carry_out(membership, Undo(event_id=event_id))


def _carry_out(membership: Membership, change: Change, note: str = "", seen: Plan | None = None) -> Outcome:
    ledger, dataset = membership.ledger, membership.dataset
    done = commit(ledger, dataset.name, change, actor=membership.login, note=note, seen=seen)
    try:
        more = change.finish(Workspace(ledger, membership.host.store()), dataset)
    except (Urc2Error, OSError) as error:
        log.warning("The desk cannot bring the releases of %s up to date: %s", dataset.name, error)
        more = ["The releases are out of reach from here. The next run brings their certificates up to date."]
    return Outcome(text="\n".join([*done.lines, *more]), event=done.event_id)


def _planned(membership: Membership, action: BulkAction) -> tuple[Change, Plan, list[str]]:
    """With a line on the examples that the action does not fit."""
    dataset = membership.dataset
    ids = search.find(membership, action.wanted, MOST + 1).example_ids if action.wanted else action.examples
    if len(ids) > MOST:
        raise InputError(
            f"One change takes at most {MOST:,} examples. Narrow it, or use `urc2 relabel --file`."
        )
    with membership.ledger.read() as connection:
        rows = explorer.details(connection, dataset, ids)
        found = explorer.issues_of(connection, dataset, ids if action.action == "accept" else [])
        likely = found[(found["issue"] == "label") & (found["score"] >= 0.5)].set_index("example_id")
        suggested = rows["example_id"].map(likely["suggested_label"])
        answers: dict[str, Any] = {
            "relabel": action.label,
            "accept": suggested,
            "confirm": rows["label"],
            "drop": DROP,
            "review": "",
        }
        answer = answers[action.action] if action.action in answers else _edited(rows, dataset, action)
        rows = rows.assign(answer=answer, comment="")
        if (fit := rows[~rows["trusted"] & rows["answer"].notna()]).empty:
            raise InputError(
                "That fits none of these examples. They are trusted, or have no such label or suggestion."
            )
        change: Change = Relabel(fit[["id", "answer", "comment"]], membership.login)
        change = Reopen(fit["id"].tolist()) if action.action == "review" else change
        left_out = f"Left out, as trusted or with no such label or suggestion: {len(rows) - len(fit):,}."
        return change, change.plan(connection, dataset), [left_out] * (len(fit) < len(rows))


def _edited(rows: pd.DataFrame, dataset: Dataset, action: BulkAction) -> "pd.Series[str]":
    """Each label with one class added or removed. Missing where that changes nothing or undoes a drop."""
    task = dataset.task
    if not task.is_multi_label or (chosen := task.class_index(action.label)) is None:
        raise InputError("Only a class of a multi-label dataset can be added or removed.")
    sets = {label: set(task.members_of(label) or ()) for label in rows["label"].dropna().unique()}
    names = {
        label: task.name_of(tuple(members ^ {chosen}))
        for label, members in sets.items()
        if (chosen in members) == (action.action == "remove")
    }
    return rows["label"].map(names).where(rows["weight"] > 0)
