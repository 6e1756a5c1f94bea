"""What a dataset's latest run is doing, or how it ended."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from urc2_tasks.ledger.datasets import Dataset, latest_event
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import certificates, labellings
from urc2_tasks.ledger.review import approvals, desk, queue
from urc2_tasks.ledger.runs import RunRecord
from urc2_tasks.report.certificates import statement
from urc2_tasks.report.words import counted
from urc2_tasks.runner.pipeline import PIPELINES

SILENCE = timedelta(minutes=1)
"""A command checks in every few seconds while it works."""
STEPS = {
    "snapshot": "training the teachers",
    "plan_scores": "scoring the examples",
    "route": "judging the labels",
    "plan_questions": "choosing what to ask",
    "decide": "retraining the teachers",
    "plan_rescores": "scoring the examples again",
    "plan_calibration": "calibrating and publishing",
    "gather": "embedding the texts",
    "plan_trial": "trying the labellers",
}


@dataclass(frozen=True)
class RunState:
    title: str
    detail: str
    resume: str = ""
    """What to type, where no desk and no Airflow goes on with the run."""
    until: datetime | None = None
    needs_approval: bool = False
    takes_votes: bool = False
    """If not, a vote counts in the next run."""
    is_current: bool = False
    """Whether it has published, and the dataset's labels hold its result."""


def is_asking(run: RunRecord) -> bool:
    """Whether the run would still wait for a vote."""
    return _takes_votes(run) and not run.is_overdue


def describe(connection: Connection, dataset: Dataset, run: RunRecord | None, *, to_a_lead: bool) -> RunState:
    if run is None:
        return RunState("No run yet", "Examples appear at the desk when a run asks for votes.")
    if run.state == "published":
        return _published(connection, dataset, run, to_a_lead)
    if run.state == "running":
        state = _running(run)
    elif run.state == "waiting":
        state = (_reviewing if run.vote_cutoff is None else _approving)(connection, run)
    else:
        title = f"Run {run.id} {'failed' if run.state == 'failed' else 'was cancelled'}"
        # The note can quote an example or its label.
        cause = f" The cause: {run.note}" if run.note and to_a_lead else ""
        state = RunState(title, f"It changed no label, and its votes are kept for the next run.{cause}")
    return replace(state, takes_votes=_takes_votes(run))


def steps_done(run: RunRecord) -> tuple[int, int, str]:
    """Of an active run: how many, out of how many, and what it is doing."""
    pipeline = PIPELINES[run.kind]
    names = [step.name for step in pipeline.before_review]
    if not run.settings.dry_run:
        names += ["review", *(step.name for step in pipeline.after_review)]
    now = "review" if run.state == "waiting" else run.step
    if now not in names:
        return 0, len(names), "starting"
    waits = "waiting for votes" if run.vote_cutoff is None else "waiting for approval"
    return names.index(now), len(names), STEPS.get(now, waits)


def _takes_votes(run: RunRecord) -> bool:
    return run.is_active and run.vote_cutoff is None and not run.settings.dry_run


def _running(run: RunRecord) -> RunState:
    if run.runner == "cli" and datetime.now(UTC) - run.heartbeat_at > SILENCE:
        detail = f"If its command has ended, run {_command(run)} again, or cancel it."
        return RunState(f"Run {run.id} seems to have stopped", detail)
    if run.settings.dry_run:
        return RunState(f"Run {run.id} is a dry run", "It asks for no votes, and changes no label.")
    if run.vote_cutoff is not None:
        detail = f"{_closing(run)}Run {run.id} is going on with the votes. Thank you."
        return RunState("The review is over", detail)
    work = "labelling from the seeds" if run.kind == "label" else "weighing the evidence"
    detail = _closing(run).strip() or "If it needs votes, examples will appear at the desk."
    return RunState(f"Run {run.id} is {work}", detail)


def _reviewing(connection: Connection, run: RunRecord) -> RunState:
    missing, wave = queue.open_count(connection, run.id), queue.last_wave(connection, run.id)[0]
    if run.is_overdue:
        fails = missing and not run.review_closed_by and run.settings.review.on_timeout == "fail"
        then = "will fail for the votes that are missing" if fails else "goes on with the votes that it has"
        detail = f"{_closing(run) or 'Its time ran out. '}Run {run.id} {then}."
        return RunState("The review is over", detail, "" if fails else _resume(run))
    if missing:
        detail = f"Wave {wave} of its review is open."
        return RunState(f"Run {run.id} is waiting for votes", detail, until=run.review_deadline)
    return RunState(
        "This wave is done", f"Run {run.id} weighs the votes, and may ask for more.", _resume(run)
    )


def _approving(connection: Connection, run: RunRecord) -> RunState:
    approval = approvals.latest(connection, run.id)
    if approval and approval.state == "granted":
        return RunState(f"Run {run.id} is approved", f"{approval.actor} approved its changes.", _resume(run))
    if run.is_overdue:
        detail = "It will change no label, and its votes are kept."
        return RunState(f"Nobody approved run {run.id} in time", detail)
    many = f"{approval.changes:,} of a round's {approval.examples:,}" if approval else "many"
    return RunState(
        f"Run {run.id} is waiting for approval",
        f"Its review is over. It would change {many} labels, so a lead must agree.",
        until=run.review_deadline,
        needs_approval=True,
    )


def _published(connection: Connection, dataset: Dataset, run: RunRecord, to_a_lead: bool) -> RunState:
    undone = desk.undone_runs(connection, dataset).get(run.id)
    title, is_current = f"Run {run.id} is published", True
    if undone == "whole":
        title, detail = f"Run {run.id} was undone", "Its decisions and its votes were taken back."
    elif undone:
        title, detail = f"Run {run.id} was partly undone", "One lane's or one reviewer's part was taken back."
    elif run.kind == "certify":
        detail = "It changed no label."
    elif run.kind == "label":
        labelling = labellings.get(connection, dataset, run.id)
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
        if run.iteration > 1:
            together = desk.relabelled_in_chain(connection, run.chain_id)
            detail += f" That was pass {run.iteration}, and all its passes relabelled {together:,}."
    found = certificates.standing(connection, dataset, run.id) if to_a_lead and not undone else None
    if found and certificates.has_same_labels(connection, dataset, run.id, latest_event(connection, dataset)):
        detail = " ".join([detail, *statement(found)])
    return RunState(title, _closing(run) + detail, is_current=is_current)


def _closing(run: RunRecord) -> str:
    return f"{run.review_closed_by} closed the review. " if run.review_closed_by else ""


def _resume(run: RunRecord) -> str:
    return f"If its command has ended, run {_command(run)} again." * (run.runner == "cli")


def _command(run: RunRecord) -> str:
    return f"“urc2 {PIPELINES[run.kind].command} {run.dataset}”"
