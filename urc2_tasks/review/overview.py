"""A lead's view of the review: the queue, the reviewers and their disputes."""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil
from typing import Any

import pandas as pd

from urc2_tasks.ledger import runs, views
from urc2_tasks.ledger.review import desk, leases, votes
from urc2_tasks.methods.aggregation.dawid_skene import Agreement, agreement
from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.report.checks import Checks
from urc2_tasks.review import progress
from urc2_tasks.review.access import Membership
from urc2_tasks.review.messages import Progress
from urc2_tasks.status.runs import is_asking

PER_PART = 25
ACTIVITY = 15


@dataclass(frozen=True)
class Overview:
    progress: Progress
    run: runs.RunRecord | None
    has_had_votes: bool
    held: list[Any]
    agreement: Agreement
    reviewers: list[dict[Any, Any]]
    """Rows of `reviewer_quality`."""
    disputed: list[tuple[Any, list[Any]]]
    """One part of them, each with its standing votes."""
    disputes: int
    part: int
    activity: list[Any]
    checks: Checks

    @property
    def can_close(self) -> bool:
        return bool(self.run and is_asking(self.run))

    @property
    def parts(self) -> int:
        return ceil(self.disputes / PER_PART)


def look(membership: Membership, part: int) -> Overview:
    dataset, cast_on = membership.dataset, defaultdict(list)
    with membership.ledger.read() as connection:
        run, held = desk.latest_run(connection, dataset), leases.held(connection, dataset)
        has_had_votes = desk.has_had_votes(connection, dataset)
        cast = votes.standing(connection, dataset, None).query("label >= 0")
        reviewers = views.view(connection, "reviewer_quality", dataset=dataset.name).sort_values("voter")
        disputed, disputes = desk.disputed(connection, dataset, (part - 1) * PER_PART, PER_PART)
        for vote in reversed(desk.trail(connection, dataset, [row.example_id for row in disputed])):
            if vote.stands and vote.source != desk.UNDO:
                cast_on[vote.example_id].append(vote)
        activity = desk.trail(connection, dataset, None, ACTIVITY)
        checks = Checks.read(connection, dataset)
    cast = cast[cast["example_id"].duplicated(keep=False)]
    (rows, example_ids), (labels, named) = pd.factorize(cast["example_id"]), pd.factorize(cast["label"])
    tally = Votes(rows, rows, labels).tally(len(example_ids), len(named))
    measured = reviewers.astype(object).where(reviewers.notna(), None).to_dict("records")
    return Overview(
        *(progress.of_membership(membership), run, has_had_votes, held, agreement(tally), measured),
        *([(row, cast_on[row.example_id]) for row in disputed], disputes, part, activity, checks),
    )
