"""`urc2 run`: a chain of runs in this process."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from urc2_tasks.config import Settings
from urc2_tasks.errors import InputError, RunEndedError
from urc2_tasks.ledger import runs
from urc2_tasks.ledger.results import Release
from urc2_tasks.stages import approval, dry_run, review, turn, worker
from urc2_tasks.stages.job import Track
from urc2_tasks.stages.order import AFTER_REVIEW, BEFORE_REVIEW, STEPS, Step
from urc2_tasks.stages.publish import publish
from urc2_tasks.stages.repair import Repairer
from urc2_tasks.stages.workspace import Run, Workspace
from urc2_tasks.task import Progress

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    published: list[Release] = field(default_factory=list)
    waiting: runs.RunRecord | None = None
    """The run that waits for reviewers or an approval, when that is why the chain stopped here."""
    preview: dry_run.Preview | None = None


def curate(
    workspace: Workspace,
    name: str,
    settings: Settings,
    replay: str | Path | None,
    track: Track = worker.log_progress,
) -> Outcome:
    """Start a chain, or resume the one that waits for review, and go on until it ends or must wait."""
    if replay:
        review.recorded_votes(workspace.store, workspace.dataset(name), replay)
    outcome = Outcome()
    basis: Settings | Run = settings
    while True:
        run = _await_turn(workspace, name, basis)
        if settings.dry_run:
            return Outcome(preview=_drive_dry(workspace, run, replay, track))
        release = _drive(workspace, run, replay, track) if run.record.runner == "cli" else None
        if release is None:
            outcome.waiting = workspace.run(run.id).record
            return outcome
        outcome.published.append(release)
        if release.stop_reason:
            return outcome
        basis = workspace.run(run.id)


def _await_turn(workspace: Workspace, name: str, basis: Settings | Run) -> Run:
    """A new run of this process, or the run that is waiting for reviewers."""
    application, told = None, False
    while True:
        held = turn.holder(workspace, name)
        if held and held.state == "waiting":
            if isinstance(basis, Settings) and basis.dry_run:
                raise InputError(
                    f"Run {held.id} holds {name} while it waits. Finish or cancel it before a dry run."
                )
            if isinstance(basis, Settings) and held.runner == "cli" and held.settings != basis:
                log.warning(
                    "Run %d keeps the settings that it began with; `urc2 cancel` starts afresh.", held.id
                )
            return workspace.run(held.id)
        application = application or turn.Application(workspace, workspace.dataset(name), basis)
        if application.sources.needs_torch and find_spec("torch") is None:
            raise InputError(worker.NO_MODELS)
        turn.sweep(workspace, name)
        if run := application.take_turn("cli", turn.this_process()):
            return run
        if held and not told:
            log.info("Run %d holds %s; waiting for it to end. `urc2 cancel %s` ends it.", held.id, name, name)
            told = True
        time.sleep(1)


def _drive(workspace: Workspace, run: Run, replay: str | Path | None, track: Track) -> Release | None:
    begin = partial(review.begin, run, replay)
    if run.record.state == "running":
        with _holding(workspace, run, track) as repairer:
            _do(repairer, BEFORE_REVIEW)
            waits = repairer.after(BEFORE_REVIEW, begin)
    else:
        waits = _repairer(workspace, run, track).after(BEFORE_REVIEW, begin)
    if waits or approval.is_pending(run.ledger, run.id) or not _claim(run):
        return None
    with _holding(workspace, run, track) as repairer:
        if repairer.after(BEFORE_REVIEW, lambda: approval.begin(run)):
            return None
        _do(repairer, AFTER_REVIEW)
        return repairer.after(STEPS, lambda: publish(workspace.run(run.id)))


def _drive_dry(workspace: Workspace, run: Run, replay: str | Path | None, track: Track) -> dry_run.Preview:
    with _holding(workspace, run, track) as repairer:
        _do(repairer, BEFORE_REVIEW)
        return repairer.after(BEFORE_REVIEW, lambda: dry_run.finish(run, replay))


def _claim(run: Run) -> bool:
    """Of two commands that resume a run at once, one gets it."""
    with run.writing() as connection:
        record = runs.get(connection, run.id)
        if record.state == "running" and record.owner != turn.this_process():
            return False
        runs.update(connection, run.id, state="running", owner=turn.this_process())
    return True


def _do(repairer: Repairer, steps: Sequence[Step]) -> None:
    def work(step: Step) -> None:
        for job in step.jobs(repairer.workspace.run(repairer.run_id)):
            repairer.execute(job)

    for step in steps:
        repairer.after(STEPS[: STEPS.index(step) + 1], partial(work, step))


def _repairer(workspace: Workspace, run: Run, track: Track) -> Repairer:
    return Repairer(workspace, run.id, partial(worker.execute, store=workspace.store, track=track))


@contextmanager
def _holding(workspace: Workspace, run: Run, track: Track) -> Iterator[Repairer]:
    """Keep up the heartbeat, stop the work if the run is cancelled, and free the dataset on any failure."""
    ended: list[RunEndedError] = []

    def watched(title: str) -> Progress:
        progress = track(title)

        def report(finished: int, total: int) -> None:
            if ended:
                raise ended[0]
            progress(finished, total)

        return report

    try:
        with run.heartbeat(ended.append):
            yield _repairer(workspace, run, watched)
    except KeyboardInterrupt:
        turn.release(workspace, run.id, "cancelled", "interrupted")
        raise
    except Exception as error:
        turn.release_after(workspace, run.id, error)
        raise
