"""What a dataset's latest run is doing, or how it ended, in the words that every page uses."""

from datetime import UTC, datetime, timedelta

from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import certificates, labellings
from urc2_tasks.ledger.review import approvals, desk, queue
from urc2_tasks.ledger.runs import RunRecord
from urc2_tasks.report.certificates import statement
from urc2_tasks.report.words import counted
from urc2_tasks.review.access import Membership
from urc2_tasks.review.messages import RunStatus
from urc2_tasks.runner.pipeline import PIPELINES

SILENCE = timedelta(minutes=1)
"""A command checks in every few seconds while it works."""

Words = tuple[str, str]
"""A title, and the sentences under it."""


def is_asking(run: RunRecord) -> bool:
    """Whether the run would still wait for a vote."""
    return _takes_votes(run) and not run.is_overdue


def describe(connection: Connection, membership: Membership, run: RunRecord | None) -> RunStatus:
    if run is None:
        return RunStatus(title="No run yet", detail="Examples appear at the desk when a run asks for votes.")
    if run.state == "published":
        return _published(connection, membership, run)
    if run.state == "running":
        title, detail = _running(run)
    elif run.state == "waiting":
        title, detail = (_reviewing if run.vote_cutoff is None else _approving)(connection, run)
    else:
        title = f"Run {run.id} {'failed' if run.state == 'failed' else 'was cancelled'}"
        # The note can quote an example or its label.
        cause = f" The cause: {run.note}" if run.note and membership.role == "lead" else ""
        detail = f"It changed no label, and its votes are kept for the next run.{cause}"
    return RunStatus(title=title, detail=detail, takes_votes=_takes_votes(run))


def _takes_votes(run: RunRecord) -> bool:
    return run.is_active and run.vote_cutoff is None and not run.settings.dry_run


def _running(run: RunRecord) -> Words:
    if run.runner == "cli" and datetime.now(UTC) - run.heartbeat_at > SILENCE:
        return f"Run {run.id} seems to have stopped", f"If its command has ended, run {_command(run)} again."
    if run.settings.dry_run:
        return f"Run {run.id} is a dry run", "It asks for no votes, and changes no label."
    if run.vote_cutoff is not None:
        return "The review is over", f"{_closing(run)}Run {run.id} is going on with the votes. Thank you."
    work = "labelling from the seeds" if run.kind == "label" else "weighing the evidence"
    return f"Run {run.id} is {work}", _closing(run) or "If it needs votes, examples will appear at the desk."


def _reviewing(connection: Connection, run: RunRecord) -> Words:
    missing, wave = queue.open_count(connection, run.id), queue.last_wave(connection, run.id)[0]
    if run.is_overdue:
        ending = _closing(run) or "Its time ran out. "
        if missing and not run.review_closed_by and run.settings.review.on_timeout == "fail":
            return "The review is over", f"{ending}Run {run.id} will fail for the votes that are missing."
        return "The review is over", f"{ending}Run {run.id} goes on with the votes that it has.{_resume(run)}"
    if missing:
        return f"Run {run.id} is waiting for votes", f"Wave {wave} of its review is open."
    return "This wave is done", f"Run {run.id} weighs the votes, and may ask for more.{_resume(run)}"


def _approving(connection: Connection, run: RunRecord) -> Words:
    approval = approvals.latest(connection, run.id)
    if approval and approval.state == "granted":
        return f"Run {run.id} is approved", f"{approval.actor} approved its changes.{_resume(run)}"
    if run.is_overdue:
        return f"Nobody approved run {run.id} in time", "It will change no label, and its votes are kept."
    how = f"“urc2 approve {run.dataset}”" + " or the DAG urc2_approve" * (run.runner == "airflow")
    return (
        f"Run {run.id} is waiting for approval",
        f"Its review is over. It would change many labels, so an operator must agree: {how}.",
    )


def _published(connection: Connection, membership: Membership, run: RunRecord) -> RunStatus:
    leads, undone = membership.role == "lead", desk.undone_runs(connection, membership.dataset).get(run.id)
    title, is_current = f"Run {run.id} is published", True
    if undone == "whole":
        title, detail = f"Run {run.id} was undone", "Its decisions and its votes were taken back."
    elif undone:
        title, detail = f"Run {run.id} was partly undone", "One lane's or one reviewer's part was taken back."
    elif run.kind == "certify":
        detail = "It changed no label."
    elif run.kind == "label":
        labelling = labellings.get(connection, membership.dataset, run.id)
        detail = f"It labelled {counted(labelling.examples, 'example')}."
        if labelling.examples and not labelling.adopted:
            export = f"urc2 export {run.dataset} labels.csv --labelling {run.id}"
            detail, is_current = f"{detail} The dataset has not adopted these labels: “{export}”.", False
    else:
        made = desk.run_result(connection, run.id)
        detail = (
            f"{made.relabelled:,} relabelled, {made.down_weighted:,} down-weighted "
            f"and {made.dropped:,} dropped."
        )
    if not undone and leads and (found := certificates.standing(connection, membership.dataset, run.id)):
        detail = " ".join([detail, *statement(found)])
    return RunStatus(
        title=title,
        detail=_closing(run) + detail,
        report=run.id if leads else None,
        download=leads and is_current,
    )


def _closing(run: RunRecord) -> str:
    return f"{run.review_closed_by} closed the review. " if run.review_closed_by else ""


def _resume(run: RunRecord) -> str:
    return f" If its command has ended, run {_command(run)} again." * (run.runner == "cli")


def _command(run: RunRecord) -> str:
    return f"“urc2 {PIPELINES[run.kind].command} {run.dataset}”"
