"""The last step of a certification: its certificate enters the ledger, and the release that it speaks for."""

import logging
from dataclasses import dataclass
from pathlib import Path

from urc2_tasks.artifacts import save_table
from urc2_tasks.changes.erase import finish_erasures_after
from urc2_tasks.core.releases import move_latest
from urc2_tasks.core.reports import report_after_publishing, report_name
from urc2_tasks.core.workspace import Run, Workspace
from urc2_tasks.ledger import datasets, runs
from urc2_tasks.ledger.results import certificates, curations
from urc2_tasks.ledger.review import queue
from urc2_tasks.stages.certificate.bounds import record_certificate
from urc2_tasks.stages.certify.review import Certifier
from urc2_tasks.stages.certify.start import population
from urc2_tasks.stages.curate.context import SPACE
from urc2_tasks.stages.review import end_review
from urc2_tasks.stages.review_state import ReviewState
from urc2_tasks.stages.snapshot import start

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Preview:
    lines: list[str]


def preview(certifier: Certifier, _replay: str | Path | None) -> Preview:
    run, size = certifier.run, len(population(certifier.run, certifier.rows))
    asks = f"It would sample from {size:,} labels, with at most {run.settings.certify.votes:,} votes."
    return Preview([f"Run {run.id} is a dry run, and changed nothing.", asks])


def publish(run: Run) -> None:
    if run.record.state != "published":
        end_review(run)
        run.store.make(run.key("decisions"), lambda folder: _save(run, folder))
        _commit(run)
        log.info("Run %d has recorded its certificate.", run.id)
    finish_erasures_after(run)
    run.store.remove(run.key(SPACE))
    move_latest(run.ledger, run.store, run.dataset)
    report_after_publishing(run)
    with run.ledger.read() as connection:
        found = certificates.of_run(connection, run.dataset, run.id)
    if found and found.release_run_id:
        released = Workspace(run.ledger, run.store).run(found.release_run_id)
        if run.store.exists(report_name(released)):
            report_after_publishing(released, again=True)


def _save(run: Run, folder: Path) -> None:
    for name, table in Certifier(run).bounds(ReviewState.of(run)).tables().items():
        save_table(folder, table, name)


def _commit(run: Run) -> None:
    dataset, began, only = run.dataset, start(run).event_id, run.settings.certify.round
    with run.writing() as connection:
        event_id = datasets.add_event(connection, dataset, "certify", run.id)
        release = curations.latest_release(connection, dataset, held_too=True) if only is None else None
        same = release and certificates.has_same_labels(connection, dataset, release.run_id, began)
        record_certificate(connection, run, event_id, release.run_id if release and same else None, only)
        queue.settle(connection, dataset, runs.get(connection, run.id))
        runs.end(connection, run.id, "published")
