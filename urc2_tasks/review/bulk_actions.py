"""A lead's change to many examples at once: its preview, the change, and its undo."""

from typing import Any

from urc2_tasks.artifacts import table_fingerprint
from urc2_tasks.changes.base import Change, Plan, commit
from urc2_tasks.changes.relabel import Relabel
from urc2_tasks.changes.reopen import Reopen
from urc2_tasks.changes.undo import Undo
from urc2_tasks.errors import InputError
from urc2_tasks.ledger import explorer
from urc2_tasks.review.access import Membership
from urc2_tasks.review.messages import BulkAction, Outcome
from urc2_tasks.task import DROP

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
    done = commit(
        membership.ledger,
        membership.dataset.name,
        change,
        actor=membership.login,
        note=action.note,
        seen=plan,
    )
    return Outcome(text="\n".join(done.lines), event=done.event_id)


def undo(membership: Membership, event_id: int) -> Outcome:
    done = commit(membership.ledger, membership.dataset.name, Undo(event_id=event_id), actor=membership.login)
    return Outcome(text="\n".join(done.lines), event=done.event_id)


def _planned(membership: Membership, action: BulkAction) -> tuple[Change, Plan, list[str]]:
    """With a line on the examples that the action does not fit."""
    dataset = membership.dataset
    with membership.ledger.read() as connection:
        ids = (
            explorer.matches(connection, dataset, action.wanted, MOST + 1)
            if action.wanted
            else action.examples
        )
        if len(ids) > MOST:
            raise InputError(
                f"One change takes at most {MOST:,} examples. Narrow it, or use `urc2 relabel --file`."
            )
        rows = explorer.details(connection, dataset, ids)
        found = (
            explorer.issues_of(connection, dataset, ids)
            .query("issue == 'label' and score >= 0.5")
            .set_index("example_id")
        )
        suggested = rows["example_id"].map(found["suggested_label"])
        answers: dict[str, Any] = {
            "relabel": action.label,
            "accept": suggested,
            "confirm": rows["label"],
            "drop": DROP,
            "review": "",
        }
        rows = rows.assign(answer=answers[action.action], comment="")
        if (fit := rows[~rows["trusted"] & rows["answer"].notna()]).empty:
            raise InputError(
                "That fits none of these examples. They are trusted, or have no such label or suggestion."
            )
        change: Change = Relabel(fit[["id", "answer", "comment"]], membership.login)
        change = Reopen(fit["id"].tolist()) if action.action == "review" else change
        left_out = f"Left out, as trusted or with no such label or suggestion: {len(rows) - len(fit):,}."
        return change, change.plan(connection, dataset), [left_out] * (len(fit) < len(rows))
