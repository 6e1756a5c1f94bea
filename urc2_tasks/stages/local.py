"""`urc2 run`: a chain of runs in this process."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from urc2_tasks.config import Settings
from urc2_tasks.errors import InputError, RunEndedError
from urc2_tasks.formats.votes import read_votes
from urc2_tasks.ledger import runs
from urc2_tasks.ledger.results import Release
from urc2_tasks.stages import review, turn, worker
from urc2_tasks.stages.job import Track
from urc2_tasks.stages.order import AFTER_REVIEW, BEFORE_REVIEW, Step
from urc2_tasks.stages.publish import publish
from urc2_tasks.stages.workspace import Run, Workspace
from urc2_tasks.task import Progress

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    published: list[Release] = field(default_factory=list)
    waiting: runs.RunRecord | None = None
    """The run that waits for reviewers, when that is why the chain stopped here."""


def curate(
    workspace: Workspace,
    name: str,
    settings: Settings,
    replay: Path | None,
    track: Track = worker.log_progress,
) -> Outcome:
    """Start a chain, or resume the one that waits for review, and go on until it ends or must wait."""
    if replay:
        read_votes(replay, workspace.dataset(name).task)
    outcome = Outcome()
    basis: Settings | Run = settings
    while True:
        run = _await_turn(workspace, name, basis)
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


def _drive(workspace: Workspace, run: Run, replay: Path | None, track: Track) -> Release | None:
    if run.record.state == "running":
        with _holding(workspace, run, track) as watched:
            _do(workspace, run.id, BEFORE_REVIEW, watched)
            review.begin(run, replay)
    else:
        review.begin(run, replay)
    if not review.is_over(run.ledger, run.id) or not _claim(run):
        return None
    with _holding(workspace, run, track) as watched:
        _do(workspace, run.id, AFTER_REVIEW, watched)
        return publish(workspace.run(run.id))


def _claim(run: Run) -> bool:
    """Of two commands that resume a run at once, one gets it."""
    with run.writing() as connection:
        record = runs.get(connection, run.id)
        if record.state == "running" and record.owner != turn.this_process():
            return False
        runs.update(connection, run.id, state="running", owner=turn.this_process())
    return True


def _do(workspace: Workspace, run_id: int, steps: Sequence[Step], track: Track) -> None:
    for step in steps:
        for job in step.jobs(workspace.run(run_id)):
            worker.execute(job, workspace.store, track)


@contextmanager
def _holding(workspace: Workspace, run: Run, track: Track) -> Iterator[Track]:
    """Keep up the heartbeat, stop the work if the run is cancelled, and free the dataset on any failure."""
    done = threading.Event()
    ended: list[RunEndedError] = []

    def beat() -> None:
        while not ended and not done.wait(turn.HEARTBEAT.total_seconds()):
            try:
                run.check_in()
            except RunEndedError as error:
                ended.append(error)

    def watched(title: str) -> Progress:
        progress = track(title)

        def report(finished: int, total: int) -> None:
            if ended:
                raise ended[0]
            progress(finished, total)

        return report

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield watched
    except KeyboardInterrupt:
        turn.release(workspace, run.id, "cancelled", "interrupted")
        raise
    except Exception as error:
        turn.release_after(workspace, run.id, error)
        raise
    finally:
        done.set()
