"""Trusted examples, mixed into a wave unmarked, which measure the reviewers against the truth."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from urc2_tasks.core.workspace import Run
from urc2_tasks.methods.routing import Reason
from urc2_tasks.stages.review_state import ReviewBatch, ReviewState

RECHECKED = 1 / 3
"""Of a wave's checks, the most that put one reviewer's mistake to another."""


def with_checks(
    run: Run,
    rows: pd.DataFrame,
    review: ReviewState,
    plan: Callable[[ReviewState], ReviewBatch],
    *,
    anyone: bool,
) -> ReviewBatch:
    """The wave that `plan` makes of the budget less the checks' share, with checks from these `rows`."""
    share, trusted = run.settings.review.check_share, rows[rows["trusted"] & (rows["weight"] > 0)]
    trusted = trusted[trusted["split"] == "dev"] if (trusted["split"] == "dev").any() else trusted
    voted = trusted["example_id"].isin(review.votes["example_id"])
    fresh = trusted[~voted & ~trusted["example_id"].isin(review.asked["example_id"])]
    most = min(int(share * review.budget), len(fresh))
    wave = plan(replace(review, budget=review.budget - most))
    if not (count := min(round(len(wave.requests) * share / (1 - share)), most)):
        return wave
    random = np.random.default_rng([run.settings.seed, review.waves, len(review.votes)])
    again = _missed(trusted, review, anyone).head(int(RECHECKED * count))
    fresh = fresh.iloc[random.permutation(len(fresh))]
    # Classes take turns, so that always naming the commonest does not pass for skill.
    turns = fresh.groupby("label").cumcount() + fresh["label"].map(
        trusted.loc[voted, "label"].value_counts()
    ).fillna(0)
    fresh = fresh.iloc[np.argsort(turns.to_numpy(), kind="stable")[: count - len(again)]]
    chosen = pd.concat([again.assign(reason=Reason.RECHECK.value), fresh.assign(reason=Reason.CHECK.value)])
    classes = len(run.dataset.class_ids)
    requests = chosen[["example_id", "reason"]].assign(
        votes_wanted=review.answers(chosen["example_id"]) + 1,
        belief=list(np.full((count, classes), 1 / classes)),
        priority=random.choice(wave.requests["priority"].to_numpy(float), count) + 1e-9,
    )
    return wave + ReviewBatch.of(requests)


def _missed(trusted: pd.DataFrame, review: ReviewState, anyone: bool) -> pd.DataFrame:
    """The checks that one reviewer has answered, wrongly, and that another could."""
    cast = review.votes[review.votes["example_id"].isin(review.checked) & (review.votes["label"] >= 0)]
    said = cast.drop_duplicates("example_id", keep=False).set_index("example_id")["label"]
    ids = trusted["example_id"]
    barred = ids.isin(review.unheard()) | (ids.isin(review.exhausted()) & (not anyone))
    return trusted[ids.isin(said.index) & (ids.map(said) != trusted["label"]) & ~barred]
