"""With no Airflow, the process in which the desk has one thing done. Its order comes as JSON on its input."""

import logging
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from typing import Any

from pydantic import BaseModel

from urc2_tasks import home
from urc2_tasks.changes.base import Change, perform
from urc2_tasks.changes.erase import Erase
from urc2_tasks.changes.replace import Withdraw
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets import pending_files
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.errors import DatasetHeldError, InputError, Urc2Error
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.permissions import let_group_write
from urc2_tasks.runner import actions, forms, local, run_lock, unfinished
from urc2_tasks.runner.pipeline import PIPELINES
from urc2_tasks.stages.curate import approval

log = logging.getLogger("urc2_tasks.runner.background")

RESUME = "resume"


class Order(BaseModel):
    kind: str
    """A DAG's name without `urc2_`, or `RESUME`."""
    form: dict[str, Any]
    """As that DAG takes it."""
    token: str = ""
    actor: str = ""

    @property
    def dataset(self) -> str:
        return str(self.form["dataset"])


def to_change(kind: str, values: Mapping[str, Any], inbox: Callable[[], Inbox]) -> Change:
    form = forms.Form(values, {})
    if kind == "erase":
        return Erase(form.needed("ids"), inbox())
    if kind == "correct":
        return Withdraw(form.needed("round"))
    return {"undo": forms.undo, "classes": forms.classes}[kind](form)


def take_file(workspace: Workspace, inbox: Inbox, form: Mapping[str, Any], actor: str) -> list[str]:
    options = ReadOptions(**form["options"] or {})
    done = pending_files.take(workspace, inbox, form["dataset"], form["file"], options, form["round"], actor)
    return list(done.summary())


def carry_out(workspace: Workspace, order: Order) -> None:
    if order.kind == RESUME:
        return _resume(workspace, order.form["run"], order.form["for_a_command"])
    while True:
        with actions.recorded(
            workspace.ledger, order.token, order.dataset, order.kind, order.actor
        ) as record:
            try:
                return _attempt(workspace, order, record)
            except DatasetHeldError:
                record.waits()
        while run_lock.holder(workspace, order.dataset):
            time.sleep(1)
            run_lock.sweep(workspace, order.dataset)


def _attempt(workspace: Workspace, order: Order, record: actions.Record) -> None:
    name, form, inbox = order.dataset, order.form, Inbox(home.private_archives(home.inbox()))
    if order.kind == "upload":
        record.done(take_file(workspace, inbox, form, order.actor))
    elif order.kind == "approve":
        approval.grant(approval.waiting_run(workspace, name, form["run"]), order.actor)
        record.done([f"Run {form['run']} is approved."])
    elif pipeline := next((one for one in PIPELINES.values() if one.kind == order.kind), None):
        settings = forms.run_settings(workspace, form, None)
        run_lock.sweep(workspace, name)
        request = run_lock.RunRequest(workspace, workspace.dataset(name), settings, pipeline.kind)
        if (run := request.acquire("cli", run_lock.this_process())) is None:
            raise InputError("Another run began meanwhile, so this one was not started.")
        record.started(run.id)
        if preview := local.drive(pipeline, workspace, name, settings, held=run).preview:
            record.done(preview.lines)
    else:
        run_lock.sweep(workspace, name)
        change = to_change(order.kind, form, lambda: inbox)
        record.done(
            perform(workspace, name, change, actor=order.actor, note=form.get("note") or "").own_lines
        )


def _resume(workspace: Workspace, run_id: int, for_a_command: bool) -> None:
    run = workspace.run(run_id)
    if run.record.state == "waiting" and run_lock.is_gone(run.record.owner, run.record.heartbeat_at):
        with unfinished.for_a_command(run) if for_a_command else nullcontext():
            run = run_lock.pick_up(workspace, run_id)
            local.drive(PIPELINES[run.record.kind], workspace, run.dataset.name, run.settings, held=run)


def main() -> int:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("urc2_tasks").setLevel(logging.INFO)
    let_group_write()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job would ignore it.
    try:
        with suppress(KeyboardInterrupt):
            carry_out(Workspace.open(), Order.model_validate_json(sys.stdin.read()))
    except Urc2Error as error:
        log.error("%s", error)
        return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main())
