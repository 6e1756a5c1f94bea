"""An action's page, and carrying the action out once its preview is confirmed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field

from urc2_tasks.errors import InputError
from urc2_tasks.ledger import actions, examples
from urc2_tasks.ledger.review import votes
from urc2_tasks.ledger.review.team import STORABLE
from urc2_tasks.review.manage.access import Manager
from urc2_tasks.review.manage.actions import ACTIONS, Action, Preview, Stop
from urc2_tasks.review.messages import MAX_COMMENT
from urc2_tasks.runner.background import Order

Token = Annotated[str, Field(pattern="^[0-9a-f]{12}$")]
"""Each page has its own, so that a form which is sent twice counts once."""


class Confirmation(BaseModel):
    """With the fields that were previewed."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, str]

    token: Token
    seen: str
    note: Annotated[str, Field(max_length=MAX_COMMENT, pattern=STORABLE)] = ""


@dataclass
class ActionPage:
    action: type[Action]
    typed: Mapping[str, str]
    preview: Preview | None = None
    refusal: str = ""
    rounds: list[str] = field(default_factory=list)
    voters: list[str] = field(default_factory=list)


def look(manager: Manager, name: str, typed: Mapping[str, str]) -> ActionPage:
    page = ActionPage(_named(name), typed)
    if dataset := manager.dataset:
        with manager.ledger.read() as connection:
            page.rounds = sorted(examples.round_names(connection, dataset))
            page.voters = votes.voter_names(connection, dataset)
    needed = [name for name, one in page.action.model_fields.items() if one.is_required()]
    if all(name in typed for name in needed):
        try:
            page.preview = page.action.of(typed).preview(manager)
        except InputError as error:
            page.refusal = str(error)
    return page


async def confirm(request: Request, manager: Manager, name: str, sent: Confirmation) -> None:
    action, scheduler = _named(name).of(sent.model_extra or {}), manager.host.scheduler
    if await manager.do(is_known, action.dag, sent.token):
        return
    if (await manager.do(action.preview)).seen != sent.seen:
        raise InputError("The dataset has changed since this preview, so nothing was done. Reload the page.")
    if isinstance(action, Stop):
        if work := await manager.do(action.stops):
            await scheduler.allow_cancel(request, work)
        await manager.do(action.perform)
        return
    form = action.form(manager) | ({"note": sent.note} if action.takes_a_note and sent.note else {})
    await scheduler.submit(request, order(manager, action.dag, form, sent.token))


def order(manager: Manager, dag: str, form: dict[str, object], token: str) -> Order:
    """The rest of its token names the DAG run."""
    whole = f"urc2_{dag}/desk__{manager.name.replace('.', '_')}__{token}"
    return Order(kind=dag, form=form, token=whole, actor=manager.caller.login)


def is_known(manager: Manager, dag: str, token: str) -> bool:
    with manager.ledger.read() as connection:
        return actions.find(connection, order(manager, dag, {}, token).token) is not None


def _named(name: str) -> type[Action]:
    if name not in ACTIONS:
        raise HTTPException(404, "There is no such action.")
    return ACTIONS[name]
