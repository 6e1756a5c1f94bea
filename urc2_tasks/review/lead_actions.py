"""A lead's moves. Each stays on the record under the lead's name."""

from typing import Any

import pandas as pd

from urc2_tasks.changes.base import commit
from urc2_tasks.changes.relabel import Relabel
from urc2_tasks.errors import InputError
from urc2_tasks.ledger import runs
from urc2_tasks.ledger.db.database import Ledger
from urc2_tasks.ledger.review import queue, team
from urc2_tasks.review import example_page
from urc2_tasks.review.access import Membership
from urc2_tasks.review.messages import Answer, Member, SettingsForm
from urc2_tasks.task import SKIP


def rule(membership: Membership, example_id: int, ruling: Answer) -> None:
    """It stands over votes and models at once. Only a later ruling changes it."""
    dataset, login = membership.dataset, membership.login
    with membership.ledger.read() as connection:
        state = example_page.state_of(connection, dataset, example_id)
        ruling.check_shown(state.revision_id)
        if ruling.parsed(dataset.task)[0] == SKIP or not example_page.can_be_ruled(state):
            raise InputError(
                "A ruling is a class, keep-hard or drop, on an example outside the trusted splits."
            )
        answers = pd.DataFrame([{"id": state.id, "answer": ruling.answer, "comment": ruling.comment}])
        seen = (change := Relabel(answers, login)).plan(connection, dataset)
    commit(membership.ledger, dataset.name, change, actor=login, seen=seen)


def active_run(ledger: Ledger, dataset: str, run_id: int) -> runs.RunRecord:
    with ledger.read() as connection:
        run = runs.active(connection, dataset)
    if run is None or run.id != run_id:
        raise InputError(f"Run {run_id} is not the active run of this dataset.")
    return run


def close_review(membership: Membership, run_id: int) -> None:
    active_run(membership.ledger, membership.name, run_id)
    with runs.writing(membership.ledger, run_id) as connection:
        run = runs.get(connection, run_id)
        if run.review_closed_by:
            return
        if run.vote_cutoff is not None or run.settings.dry_run:
            raise InputError(f"Run {run_id} has no open review.")
        runs.close_review(connection, run_id, membership.login)


def settings(membership: Membership) -> SettingsForm:
    with membership.ledger.read() as connection:
        kept = team.settings_of(connection, membership.dataset)
        version, _ = team.last_saved(connection, membership.dataset)
    return SettingsForm(**kept.model_dump(), based_on=version)


def keep_settings(membership: Membership, form: SettingsForm) -> None:
    chosen = team.DeskSettings(**form.model_dump())
    with membership.ledger.write() as connection:
        queue.lock_queue(connection, membership.dataset)
        version, actor = team.last_saved(connection, membership.dataset)
        if (
            form.based_on not in (None, version)
            and team.settings_of(connection, membership.dataset) != chosen
        ):
            raise InputError(
                f"Not saved: {actor} has saved these settings meanwhile. Reload the page to see theirs. "
                "The fields that you changed keep your text."
            )
        team.keep_settings(connection, membership.dataset, chosen, membership.login)


def members(membership: Membership) -> list[Any]:
    with membership.ledger.read() as connection:
        return team.members(connection, membership.dataset)


def set_role(membership: Membership, member: Member) -> None:
    with membership.ledger.write() as connection:
        team.set_role(connection, membership.dataset, member.login, member.role, membership.login)
