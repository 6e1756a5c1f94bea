"""Driving runs from this process, for the command line and the Python API."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

from urc2_tasks.config import Settings
from urc2_tasks.core.job import NO_MODELS, Track, log_progress
from urc2_tasks.core.workspace import Run, Workspace
from urc2_tasks.errors import DamagedError, InputError, RunEndedError
from urc2_tasks.ledger import datasets, runs
from urc2_tasks.ledger.results.curations import Release
from urc2_tasks.models.kept import keeping_models
from urc2_tasks.runner import run_lock, unfinished, worker
from urc2_tasks.runner.pipeline import CERTIFY, CURATE, LABEL, PIPELINES, Pipeline, Step
from urc2_tasks.runner.repair import Repairer
from urc2_tasks.stages import review
from urc2_tasks.stages.curate import approval
from urc2_tasks.task import Progress

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    run: runs.RunRecord
    """The last: published, waiting for people, or a dry run."""
    published: list[Release] = field(default_factory=list)
    preview: Any = None

    @property
    def waiting(self) -> runs.RunRecord | None:
        return None if self.run.is_complete else self.run


def drive(
    pipeline: Pipeline,
    workspace: Workspace,
    name: str,
    settings: Settings,
    replay: str | Path | None = None,
    track: Track = log_progress,
    killed_after: Run | None = None,
    *,
    wait: bool = True,
    held: Run | None = None,
) -> Outcome:
    """Start a chain, or resume the one that waits or was killed, and go on until it ends or must wait.

    Without `wait`, a run publishes at once and leaves its requests open. It begins with `held`, if given.
    """
    if replay:
        review.recorded_votes(workspace.store, workspace.dataset(name), replay, settings.intake.encoding)
    at_once = settings.model_copy(update={"label": settings.label.model_copy(update={"waves": 1})})
    if not wait and ((now := run_lock.holder(workspace, name)) is None or now.settings == at_once):
        settings = at_once
    published: list[Release] = []
    basis: Settings | Run = settings
    if killed_after:
        release = pipeline.publish(killed_after)
        if unfinished.finishes(killed_after, settings):
            published, basis = [release] if release else [], killed_after
            if not release or release.stop_reason:
                return Outcome(killed_after.record, published)
    while True:
        run, held, release = held or await_lock(workspace, name, basis, pipeline.kind), None, None
        if settings.dry_run:
            with with_heartbeat(workspace, run, track) as repairer:
                run_steps(repairer, pipeline, steps := pipeline.before_review)
                preview = repairer.after(steps, partial(pipeline.preview, run, replay))
            return Outcome(workspace.run(run.id).record, preview=preview)
        if run.record.runner == "cli":
            release = _drive_one(pipeline, workspace, run, replay, track, wait)
        published += [release] if release else []
        basis = workspace.run(run.id)
        if not release or release.stop_reason:
            return Outcome(basis.record, published)


curate, label, certify = (partial(drive, pipeline) for pipeline in (CURATE, LABEL, CERTIFY))


def widen_for_file(workspace: Workspace, name: str) -> None:
    """Before the queue is exported. Where the run's artifacts are out of reach, its wave stays as it is."""
    held = run_lock.holder(workspace, name)
    if held and held.state == "waiting" and held.vote_cutoff is None and not held.is_overdue:
        with suppress(DamagedError, RunEndedError, PermissionError):
            PIPELINES[held.kind].widen_for_file(workspace.run(held.id))


def _drive_one(
    pipeline: Pipeline, workspace: Workspace, run: Run, replay: str | Path | None, track: Track, wait: bool
) -> Release | None:
    before, ask = pipeline.before_review, partial(pipeline.review, run, replay)
    if run.record.state == "running":
        with with_heartbeat(workspace, run, track) as repairer:
            run_steps(repairer, pipeline, before)
            waits = repairer.after(before, ask)
    else:
        waits = _repairer(workspace, run, track).after(before, ask)
    if (waits and wait) or approval.is_pending(run.ledger, run.id) or not claim(run):
        return None
    with with_heartbeat(workspace, run, track) as repairer:
        if waits:
            with run.writing() as connection:
                runs.close_review(connection, run.id, datasets.current_user())
        if repairer.after(before, partial(pipeline.waits_for_approval, run)):
            return None
        run_steps(repairer, pipeline, pipeline.after_review)
        return repairer.after(pipeline.steps, lambda: pipeline.publish(workspace.run(run.id)))


def await_lock(workspace: Workspace, name: str, basis: Settings | Run, kind: runs.Kind = "curate") -> Run:
    """A new run of this process, or the run that waits for reviewers or whose process was killed."""
    request, told = None, False
    while True:
        held = run_lock.holder(workspace, name)
        if held and (held.state == "waiting" or _was_killed(held, basis, kind)):
            _check_resumes(held, basis, kind)
            if held.state == "waiting":
                return run_lock.pick_up(workspace, held.id)
            if run := run_lock.adopt(workspace, held):
                return run
            continue
        request = request or run_lock.RunRequest(workspace, workspace.dataset(name), basis, kind)
        if request.sources.needs_torch and find_spec("torch") is None:
            raise InputError(NO_MODELS)
        run_lock.sweep(workspace, name)
        if run := request.acquire("cli", run_lock.this_process()):
            return run
        if held and not told:
            log.info("Run %d holds %s; waiting for it to end. `urc2 cancel %s` ends it.", held.id, name, name)
            told = True
        time.sleep(1)


def _was_killed(held: runs.RunRecord, basis: Settings | Run, kind: runs.Kind) -> bool:
    """And can go on. For other work it is swept aside."""
    is_dry = held.settings.dry_run or (isinstance(basis, Settings) and basis.dry_run)
    return held.runner == "cli" and held.kind == kind and not is_dry and run_lock.is_abandoned(held)


def _check_resumes(held: runs.RunRecord, basis: Settings | Run, kind: runs.Kind) -> None:
    name = held.dataset
    if held.kind != kind:
        resume = f"`urc2 {PIPELINES[held.kind].command} {name}`" if held.runner == "cli" else "Airflow"
        raise InputError(
            f"Run {held.id} holds {name} while it waits. {resume} goes on with it, and "
            f"`urc2 cancel {name}` ends it."
        )
    if isinstance(basis, Settings) and basis.dry_run:
        raise InputError(f"Run {held.id} holds {name} while it waits. Finish or cancel it before a dry run.")
    if isinstance(basis, Settings) and held.runner == "cli" and held.settings != basis:
        log.warning("Run %d keeps the settings that it began with; `urc2 cancel` ends it.", held.id)


def claim(run: Run) -> bool:
    """Of two commands that resume a run at once, one gets it."""
    with run.writing() as connection:
        record = runs.get(connection, run.id)
        if record.state == "running" and record.owner != run_lock.this_process():
            return False
        runs.update(connection, run.id, state="running", owner=run_lock.this_process())
    return True


def run_steps(repairer: Repairer, pipeline: Pipeline, steps: Sequence[Step]) -> None:
    def work(step: Step) -> None:
        jobs = step.jobs(repairer.workspace.run(repairer.run_id))
        for _, alike in groupby(jobs, lambda job: job.model_key):
            with keeping_models():
                for job in alike:
                    repairer.execute(job)

    for step in steps:
        repairer.after(pipeline.up_to(step.name), partial(work, step))


def _repairer(workspace: Workspace, run: Run, track: Track) -> Repairer:
    return Repairer(workspace, run.id, partial(worker.execute, store=workspace.store, track=track))


@contextmanager
def with_heartbeat(workspace: Workspace, run: Run, track: Track) -> Iterator[Repairer]:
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
            run_lock.freeze_sources(workspace, run)
            yield _repairer(workspace, run, watched)
    except KeyboardInterrupt:
        run_lock.release(workspace, run.id, "cancelled", "interrupted")
        raise
    except Exception as error:
        run_lock.release_after(workspace, run.id, error)
        raise
