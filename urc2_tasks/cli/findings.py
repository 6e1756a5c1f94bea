"""A run's findings in plain words."""

from collections.abc import Iterator, Sequence
from typing import Any

from urc2_tasks.cli.output import say, show_table
from urc2_tasks.ledger import views
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results.certificates import Certificate
from urc2_tasks.report import certificates
from urc2_tasks.report.checks import Checks
from urc2_tasks.report.issues import title
from urc2_tasks.report.words import NOT_CERTIFIED, counted, trial, wrong_in_rounds


def describe_findings(connection: Connection, dataset: str, run_id: int) -> Iterator[str]:
    row: Any
    for row in views.view(connection, "gate_evidence", run_id=run_id).sort_values("kind").to_dict("records"):
        if row["for_edit"] or row["kind"] != "dev":
            yield trial(row)
    if held := views.counts(connection, "proposals", ["state"], run_id=run_id, state="open")[
        "examples"
    ].sum():
        yield (
            f"For lack of evidence, the gate holds back {counted(held, 'edit')}: "
            f"see the view `proposals`, or `urc2 accept {dataset}`."
        )
    yield from wrong_in_rounds(views.view(connection, "error_estimates", run_id=run_id))
    yield from _issues(connection, dataset)


def _issues(connection: Connection, dataset: str) -> Iterator[str]:
    found = views.counts(connection, "example_issues", ["issue"], dataset=dataset)
    if len(found):
        sizes = ", ".join(f"{title(issue).lower()} ({size:,})" for issue, size in found.to_numpy())
        yield f"The audit lists {sizes}. See the view `example_issues`, or Examples at the desk."


def show_certificates(found: Sequence[Certificate], checks: Checks, dataset: str) -> None:
    for one in found:
        say("\n".join(certificates.statement(one)))
        if rows := certificates.table(one):
            show_table(certificates.HEADER, rows)
    if not found:
        say(f"{NOT_CERTIFIED} To get one: urc2 certify {dataset}")
    for line in (*checks.lines(), *checks.warnings()):
        say(line)
