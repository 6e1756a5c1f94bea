"""How far a review has come. It shows no label."""

from datetime import datetime
from itertools import pairwise
from statistics import median

from urc2_tasks.ledger import runs
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.review import desk, leases, queue, team, votes
from urc2_tasks.review.access import Membership
from urc2_tasks.review.messages import Phase, Progress, RunStatus
from urc2_tasks.status.runs import describe, is_asking

RECENT = 30
BREAK = 300
"""A longer gap between two votes, in seconds, was not spent on an example."""


def of_membership(membership: Membership) -> Progress:
    dataset = membership.dataset
    with membership.ledger.read() as connection:
        depth, run = desk.depth(connection, dataset), desk.latest_run(connection, dataset)
        voter_id = votes.find_voter(connection, dataset, membership.login) or 0
        held = sum(lease.voter_id != voter_id for lease in leases.held(connection, dataset))
        pace = _pace(desk.last_times(connection, voter_id, RECENT))
        asking = run if run and is_asking(run) else None
        budget = queue.budget_left(connection, asking.chain_id) if asking else 0
        return Progress(
            phase=_phase(run, depth["open"]),
            status=_status(connection, membership, run),
            edition=team.settings_of(connection, dataset).edition(dataset),
            open=depth["open"],
            answered=depth["answered"],
            held=held,
            for_others=leases.needing_another(connection, dataset, voter_id),
            later=max(0, budget - depth["open"]),
            seconds_left=None if pace is None else depth["open"] * pace / (1 + held),
            deadline=asking.review_deadline if asking else None,
        )


def _status(connection: Connection, membership: Membership, run: runs.RunRecord | None) -> RunStatus:
    leads = membership.role == "lead"
    state = describe(connection, membership.dataset, run, to_a_lead=leads)
    by_hand = state.resume if run and state.resume and not membership.host.scheduler.resumes(run) else ""
    return RunStatus(
        title=state.title,
        detail=f"{state.detail} {by_hand}".strip(),
        takes_votes=state.takes_votes,
        needs_approval=leads and state.needs_approval,
        report=run.id if run and leads and run.state == "published" else None,
        download=leads and state.is_current,
    )


def _phase(run: runs.RunRecord | None, waiting: int) -> Phase:
    if waiting:
        return "open"
    if run is None or not run.is_active:
        return "idle"
    return "resume" if (run.runner, run.state) == ("cli", "waiting") else "working"


def _pace(latest_first: list[datetime]) -> float | None:
    gaps = [
        gap for later, earlier in pairwise(latest_first) if (gap := (later - earlier).total_seconds()) < BREAK
    ]
    return median(gaps) if len(gaps) > 1 else None
