"""A published run's report, among the artifacts."""

import logging
from collections.abc import Callable

from urc2_tasks.core.workspace import Run, Workspace
from urc2_tasks.errors import InputError
from urc2_tasks.ledger.results import analyses, curations

log = logging.getLogger(__name__)


def report_name(run: Run) -> str:
    return f"{run.dataset.name}/reports/run-{run.folder}.html"


def published_run(workspace: Workspace, name: str, run_id: int | None) -> Run:
    dataset = workspace.dataset(name)
    with workspace.ledger.read() as connection:
        if run_id is not None:
            curations.published_at(connection, dataset, run_id)
            return workspace.run(run_id)
        published = analyses.published(connection, dataset)
    if not published:
        raise InputError(f"{name} has no published run, so no report yet: urc2 run {name}")
    return workspace.run(published[0].run_id)


def report_after_publishing(
    run: Run, analyse: Callable[[Run], None] = lambda run: None, *, again: bool = False
) -> None:
    """The labels are safe by now, so trouble here is told and fails nothing."""
    try:
        if again or (run.settings.report.enabled and not run.store.exists(report_name(run))):
            analyse(run)
            write_report(run)
    except Exception as error:
        command = f"urc2 report {run.dataset.name} {run.id}"
        log.warning("The run is published, but its report failed (%r). To try again: %s", error, command)


def write_report(run: Run) -> str:
    from urc2_tasks.report.page import render

    html = render(run.ledger, run.dataset, run.id)
    run.store.write(report_name(run), html)
    return html
