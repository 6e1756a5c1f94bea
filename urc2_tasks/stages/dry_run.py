"""The end of a dry run: the review and the decisions, played out in memory."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from urc2_tasks.ledger import runs
from urc2_tasks.stages.asking import plan_wave
from urc2_tasks.stages.changes import Changes
from urc2_tasks.stages.decisions import make_decisions
from urc2_tasks.stages.docket import Docket
from urc2_tasks.stages.hearing import Hearing
from urc2_tasks.stages.review import recorded_votes
from urc2_tasks.stages.snapshot import with_texts
from urc2_tasks.stages.workspace import Run


@dataclass(frozen=True)
class Preview:
    changes: Changes
    lines: list[str]


def finish(run: Run, replay: str | Path | None) -> Preview:
    """Without recorded votes, it shows what the run would change if nobody voted."""
    docket, hearing = Docket(run), Hearing.of(run)
    budget, asking = hearing.budget, plan_wave(docket, hearing, anyone=True)
    if replay:
        ids = docket.routed[["id", "example_id"]].rename(columns={"id": "key"})
        recorded = recorded_votes(run.store, run.dataset, replay, run.settings.intake.encoding).merge(
            ids, on="key"
        )
        while len(asking.requests):
            hearing = hearing.after(asking, recorded)
            asking = plan_wave(docket, hearing, anyone=True)
        review = f"With {budget - hearing.budget:,} replayed votes:"
    else:
        hearing = hearing.after(asking, pd.DataFrame(columns=hearing.votes.columns))
        review = (
            f"It would ask for {len(asking.requests):,} votes at first, and {budget:,} at most. With none:"
        )
    judgement = docket.judge(hearing) if docket.has_case else None
    decisions = make_decisions(docket, hearing, judgement)
    changes = Changes.of(with_texts(run, docket.routed, decisions["example_id"]), decisions, run.dataset.task)
    lines = [f"Run {run.id} is a dry run, and changed nothing.", review, *changes.lines()]
    if judgement and (held := (judgement.proposals & ~judgement.machine_edits).sum()):
        lines.append(f"The gate would hold back {held:,} proposed edits.")
    if changes.share > run.settings.approval.max_share:
        lines.append("That is over approval.max_share, so the run would wait for approval.")
    with run.writing() as connection:
        runs.end(connection, run.id, "cancelled", runs.DRY_RUN)
    return Preview(changes, lines)
