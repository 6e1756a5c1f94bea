"""Putting a published run's numbers into the ledger, and its report among the artifacts."""

import logging

from urc2_tasks.errors import InputError
from urc2_tasks.ledger import analyses, datasets, results, thinning
from urc2_tasks.ledger.database import Connection
from urc2_tasks.stages.analyses import as_table
from urc2_tasks.stages.calibrate import plan_calibration
from urc2_tasks.stages.vote_analyses import vote_analyses
from urc2_tasks.stages.worker import log_progress
from urc2_tasks.stages.workspace import Run, Workspace

log = logging.getLogger(__name__)


def report_name(run: Run) -> str:
    return f"{run.dataset.name}/reports/run-{run.folder}.html"


def published_run(workspace: Workspace, name: str, run_id: int | None) -> Run:
    dataset = workspace.dataset(name)
    with workspace.ledger.read() as connection:
        if run_id is not None:
            results.published_at(connection, dataset, run_id)
            return workspace.run(run_id)
        published = analyses.published(connection, dataset)
    if not published:
        raise InputError(f"{name} has no published run, so no report yet: urc2 run {name}")
    return workspace.run(published[0].run_id)


def report_after_publishing(run: Run) -> None:
    """The labels are safe by now, so trouble here is told and fails nothing."""
    try:
        if run.settings.report.enabled and not run.store.exists(report_name(run)):
            write_report(run)
    except Exception as error:
        again = f"urc2 report {run.dataset.name} {run.id}"
        log.warning("The run is published, but its report failed (%r). To try again: %s", error, again)


def write_report(run: Run) -> str:
    from urc2_tasks.report.page import render

    if run.record.kind == "curate" and _can_be_completed(run):
        _complete(run)
    html = render(run.ledger, run.dataset, run.id)
    run.store.write(report_name(run), html)
    return html


def record_analyses(connection: Connection, run: Run, key: str) -> None:
    """A run that calibrated under schema 0004 has none there."""
    if "analyses.parquet" in run.store.get(key).files:
        analyses.add(connection, run.id, run.store.table(key, "analyses"), run.store.table(key, "intervals"))


def _can_be_completed(run: Run) -> bool:
    """That takes the run's artifacts, and votes on the same classes."""
    with run.ledger.read() as connection:
        now = datasets.get(connection, run.dataset.name)
        return now.class_ids == run.dataset.class_ids and run.id not in thinning.pruned(connection, now)


def _complete(run: Run) -> None:
    with run.ledger.read() as connection:
        known = analyses.kinds(connection, run.id)
    if "class_size" not in known:
        job = plan_calibration(run)[0].model_copy(update={"output": run.key("analyses")})
        job.execute(run.store, log_progress)
        with run.ledger.write() as connection:
            record_analyses(connection, run, job.output)
    if "votes_per_example" not in known:
        found = as_table(vote_analyses(run))
        with run.ledger.write() as connection:
            analyses.add(connection, run.id, found)
