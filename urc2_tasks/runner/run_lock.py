"""Taking and releasing the run lock, by which one run at a time holds a dataset."""

import logging
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psutil

from urc2_tasks.artifacts import CODE_VERSION
from urc2_tasks.config import Settings
from urc2_tasks.core.workspace import Run, Workspace
from urc2_tasks.errors import InputError, RunEndedError, cause_of, some
from urc2_tasks.ledger import changes, examples, runs, schedule, undos
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import curations, labellings
from urc2_tasks.ledger.review import queue
from urc2_tasks.ledger.runs import Kind, Runner, RunRecord, State
from urc2_tasks.teachers.resolve import ResolvedModels, pin_sources

log = logging.getLogger(__name__)

NOTE_LENGTH = 1000
SILENCE = timedelta(minutes=15)
"""A command-line run on another machine is an orphan after this long without a heartbeat."""


class RunRequest:
    """A run that is ready to start. Making one finds bad settings and models, and writes no history."""

    def __init__(
        self, workspace: Workspace, dataset: Dataset, basis: Settings | Run, kind: Kind = "curate"
    ) -> None:
        """`basis` is the settings of a new chain, or the published run whose chain goes on."""
        self.workspace, self.dataset, self.kind = workspace, dataset, kind
        self.follows = basis.record if isinstance(basis, Run) else None
        if isinstance(basis, Run):
            _check_continues(basis, dataset)
            self.settings, self.sources = basis.settings, basis.frozen("sources", ResolvedModels)
        else:
            self.settings = basis
            check(workspace, dataset, basis, kind)
            self.sources = pin_sources(
                workspace.store, dataset, basis, ship=workspace.ships_models, kind=kind
            )

    def done_already(self, asked_at: datetime) -> RunRecord | None:
        """The run that has published this very work since it was asked for, as after a double click."""
        with self.workspace.ledger.read() as connection:
            start = schedule.latest_start(connection, self.dataset, kind=self.kind)
            if start is None or self.follows:
                return None
            run = runs.get(connection, start.run_id)
            delivery = schedule.latest_delivery(connection, self.dataset)
            late_vote = schedule.latest_unused_vote(connection, self.dataset, self.kind)
            labelled = labellings.latest_change(connection, self.dataset) if self.kind == "curate" else None
            changed = changes.latest(connection, self.dataset)
        is_current = not late_vote and all(
            one.id <= start.event_id for one in (delivery, labelled, changed) if one
        )
        return run if is_current and run.heartbeat_at > asked_at and run.settings == self.settings else None

    def acquire(self, runner: Runner, owner: str) -> Run | None:
        """The started run, or None while another holds the dataset. An owner that asks again gets its own."""
        with self.workspace.ledger.write() as connection:
            if self.follows and not runs.lock_dataset(connection, self.dataset):
                _check_not_undone(connection, self.follows.id)
            record = runs.start(
                connection,
                self.dataset,
                self.settings,
                runner=runner,
                owner=owner,
                code_version=CODE_VERSION,
                follows=self.follows,
                kind=self.kind,
            ) or runs.active(connection, self.dataset.name)
        if record is None or record.owner != owner:
            return None
        run = self.workspace.run(record.id)
        run.freeze("sources", lambda: self.sources, ResolvedModels)
        passes = f"pass {record.iteration} of at most {run.settings.loop.max_iterations}"
        work = {"label": "labelling from seeds", "certify": "certifying"}.get(self.kind, passes)
        log.info("Run %d of %s: profile %s, %s", run.id, record.dataset, run.settings.profile, work)
        if not self.follows:
            _tell_of_spent_votes(run)
        return run


def check(workspace: Workspace, dataset: Dataset, settings: Settings, kind: Kind) -> None:
    """Refuse a new chain that does not fit the dataset. It looks at no model."""
    if dataset.task.is_multi_label and (kind == "label" or not settings.policy.has_belief):
        what = "Labelling from seeds" if kind == "label" else "The paper's policy"
        raise InputError(f"{what} gives each example one class, and {dataset.name} is multi-label.")
    if kind == "label":
        _check_labelling(workspace, dataset, settings)
    elif kind == "certify":
        _check_certifying(workspace, dataset, settings)
    elif settings.review.target_error and not settings.policy.has_belief:
        raise InputError("The paper's policy takes no review.target_error. `urc2 certify` works after it.")


def adopt(workspace: Workspace, record: RunRecord) -> Run | None:
    """Take over a run whose process was killed. Of two commands that try at once, one gets it."""
    with suppress(RunEndedError), runs.writing(workspace.ledger, record.id) as connection:
        if (now := runs.get(connection, record.id)).owner != record.owner or now.state != "running":
            return None
        runs.update(connection, record.id, owner=this_process())
    run = workspace.run(record.id)
    if run.record.owner != this_process():
        return None
    log.info("Run %d of %s was cut off, and goes on.", run.id, record.dataset)
    return run


def pick_up(workspace: Workspace, run_id: int) -> Run:
    """A run that waits. If it is of the command line, no desk goes on with it while this process lives."""
    with suppress(RunEndedError), runs.writing(workspace.ledger, run_id) as connection:
        if ((now := runs.get(connection, run_id)).state, now.runner) == ("waiting", "cli"):
            runs.update(connection, run_id, owner=this_process())
    return workspace.run(run_id)


def freeze_sources(workspace: Workspace, run: Run) -> None:
    """For a run that was killed before it could. A later pass has those of the pass before."""

    def sources() -> ResolvedModels:
        if run.record.iteration > 1:
            with run.ledger.read() as connection:
                before = runs.pass_before(connection, run.record)
            return workspace.run(before).frozen("sources", ResolvedModels)
        ship, kind = workspace.ships_models, run.record.kind
        return pin_sources(run.store, run.dataset, run.settings, ship=ship, kind=kind)

    run.freeze("sources", sources, ResolvedModels)


def this_process() -> str:
    return process_name(os.getpid())


def process_name(pid: int) -> str:
    return f"{socket.gethostname()}:{pid}:{psutil.Process(pid).create_time():.0f}"


def holder(workspace: Workspace, dataset: str) -> RunRecord | None:
    with workspace.ledger.read() as connection:
        return runs.active(connection, dataset)


def release(workspace: Workspace, run_id: int, state: State, note: str) -> bool:
    with workspace.ledger.write() as connection:
        return runs.end(connection, run_id, state, note[:NOTE_LENGTH])


def release_after(workspace: Workspace, run_id: int, error: BaseException) -> None:
    release(workspace, run_id, "failed", cause_of(error))


def cancel(workspace: Workspace, dataset: str) -> RunRecord | None:
    """The run that was cancelled. Its requests and votes stay for the next one."""
    run = holder(workspace, workspace.dataset(dataset).name)
    return run if run and release(workspace, run.id, "cancelled", "cancelled with `urc2 cancel`") else None


def sweep(workspace: Workspace, dataset: str, dag_run_ended: Callable[[str], bool] | None = None) -> None:
    """Release the dataset from a run that nothing drives any more. Only Airflow can judge Airflow's runs."""
    run = holder(workspace, dataset)
    if run is None:
        return
    orphan = is_abandoned(run) if run.runner == "cli" else dag_run_ended and dag_run_ended(run.owner)
    if orphan and release(workspace, run.id, "failed", "orphaned: nothing was driving it"):
        log.warning("Run %d had been abandoned, and no longer holds %s.", run.id, dataset)


def is_abandoned(run: RunRecord) -> bool:
    """Of a run of the command line."""
    now = datetime.now(UTC)
    if run.state == "waiting":  # It has no process by design, and keeps the lock until its review is overdue.
        return run.review_deadline is not None and now > run.review_deadline + SILENCE
    return is_gone(run.owner, run.heartbeat_at)


def is_gone(owner: str, last_seen: datetime) -> bool:
    """Whether the process that `this_process` named has ended."""
    host, pid, started = owner.rsplit(":", 2)
    if host != socket.gethostname():
        return datetime.now(UTC) - last_seen > SILENCE
    try:
        process = psutil.Process(int(pid))
        return process.status() == psutil.STATUS_ZOMBIE or abs(process.create_time() - float(started)) > 5
    except psutil.NoSuchProcess:
        return True


def _tell_of_spent_votes(run: Run) -> None:
    whole = run.settings.budget(run.record.kind)
    with run.ledger.read() as connection:
        left = queue.budget_left(connection, run.record.chain_id)
    if left < whole:
        log.info("The run before it did not publish. Its votes count, and leave %d of %d.", left, whole)


def _check_labelling(workspace: Workspace, dataset: Dataset, settings: Settings) -> None:
    with workspace.ledger.read() as connection:
        if settings.label.person is not None:
            labellings.find_person(connection, dataset, settings.label.person)
        if not schedule.has_undelivered_labels(connection, dataset):
            raise InputError(
                f"Every training example of {dataset.name} came with a label, so there is nothing to label. "
                "Unlabelled examples count in the split train only: dev and test never get a machine's label."
            )


def _check_certifying(workspace: Workspace, dataset: Dataset, settings: Settings) -> None:
    with workspace.ledger.read() as connection:
        rounds, has_labels = (
            examples.round_names(connection, dataset),
            schedule.has_training_labels(connection, dataset),
        )
    if not has_labels:
        raise InputError(f"{dataset.name} has no training labels to certify. Dev and test are taken as true.")
    if (only := settings.certify.round) not in (None, *rounds):
        raise InputError(f"{dataset.name} has no round {only!r}. Its rounds are {some(rounds, len(rounds))}.")


def _check_not_undone(connection: Connection, run_id: int) -> None:
    if len(undos.of_run(connection, run_id)):
        raise InputError(f"Run {run_id} has been undone, so its chain ends there; start a new one.")


def _check_continues(run: Run, dataset: Dataset) -> None:
    with run.ledger.read() as connection:
        reason = curations.release_of(connection, dataset, run.id).stop_reason
    if reason:
        raise InputError(f"The chain of run {run.id} has ended ({reason}); start a new one.")
