"""A labelling's review: a varied first batch, then the least sure. Each wave learns from the last."""

import logging
import math
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import curations
from urc2_tasks.ledger.review import queue
from urc2_tasks.methods.arrays import Ints, Mask
from urc2_tasks.methods.few_shot.acquisition import least_sure, varied
from urc2_tasks.methods.routing import Reason
from urc2_tasks.stages.label.ask_llm import llm_calls
from urc2_tasks.stages.label.assign import Labels
from urc2_tasks.stages.label.model_selection import Labellers, LabellingInputs
from urc2_tasks.stages.label.seeds import truncated_ids
from urc2_tasks.stages.review import Planner
from urc2_tasks.stages.review_state import ReviewBatch, ReviewState

log = logging.getLogger(__name__)

FIRST_BATCH_PER_CLASS = 3
OUTLIER_SHARE = 0.2
"""Of a wave, the most that goes to examples that fit no class."""


class LabelPlanner(Planner):
    def __init__(self, run: Run) -> None:
        self.run, self.inputs = run, LabellingInputs(run)

    @property
    def rows(self) -> pd.DataFrame:
        return self.inputs.rows

    def review(self, replay: str | Path | None) -> bool:
        run, calls = self.run, llm_calls(self.run)
        with run.writing() as connection:
            curations.add_llm_calls(connection, run.dataset, run.id, calls)
        return super().review(replay)

    def next_wave(self, review: ReviewState, *, anyone: bool) -> ReviewBatch:
        return ReviewBatch.of(_requests(self.inputs, review))

    def ask(self, connection: Connection, number: int, wave: ReviewBatch) -> None:
        if len(wave.requests):
            add_routings(connection, self.run, wave.requests)
            queue.ask(connection, self.run.dataset, wave.requests, run_id=self.run.id, wave=number)


def _requests(inputs: LabellingInputs, review: ReviewState) -> pd.DataFrame:
    """The next requests, the most useful first."""
    settings = inputs.run.settings.label
    waves = review.most_waves(settings.waves, inputs.run.settings.review)
    # The queue is everyone's, so it cannot ask for one person's view.
    if settings.person or not review.budget or review.waves >= waves:
        return pd.DataFrame()
    labellers = Labellers(inputs, review)
    probabilities = Labels(labellers).machine[0]
    free = labellers.unknown & ~labellers.rows["example_id"].isin(review.asked["example_id"]).to_numpy()
    with inputs.run.ledger.read() as connection:
        standing = queue.standing_requests(connection, inputs.run.dataset)["example_id"]
    free &= ~labellers.rows["example_id"].isin(standing).to_numpy()
    free[free] = ~labellers.rows.loc[free, "twin"].duplicated()
    size = math.ceil(review.budget / (waves - review.waves))
    if labellers.seeds.teaches.any():
        picks = _most_useful(labellers, probabilities, free, size)
    else:
        size = min(review.budget, max(size, FIRST_BATCH_PER_CLASS * labellers.classes))
        picks = dict.fromkeys(varied(inputs.space.plain, free, size).tolist(), Reason.FIRST_BATCH.value)
    rows = labellers.rows.loc[list(picks), ["example_id"]]
    return rows.assign(
        reason=list(picks.values()),
        votes_wanted=review.answers(rows["example_id"]) + 1,
        belief=probabilities[rows.index].astype(float).tolist(),
        priority=1 - np.arange(len(rows)) / size,
    )


def add_routings(connection: Connection, run: Run, rows: pd.DataFrame) -> None:
    """A labelling routes only the examples that it puts to people, or hears them on."""
    truncated = rows["example_id"].isin(truncated_ids(run))
    curations.add_routings(connection, run.id, rows.assign(lane="human", truncated=truncated))


def _most_useful(labellers: Labellers, probabilities: np.ndarray, free: Mask, size: int) -> dict[int, str]:
    confidence, special = probabilities.max(axis=1), math.ceil(OUTLIER_SHARE * size)
    unseeded: Ints = np.flatnonzero(labellers.seeds.sizes == 0) if free.any() else np.zeros(0, np.int64)
    likeliest = np.where(free[:, None], probabilities[:, unseeded], -1).argmax(axis=0)
    picks = dict.fromkeys(likeliest[: size // 2].tolist(), Reason.NO_SEED.value)
    for reason, among, most in [
        (Reason.FITS_NO_CLASS, labellers.outliers, special),
        (Reason.LEAST_SURE, confidence < labellers.settings.sure, size),
    ]:
        among = among & free & ~labellers.rows.index.isin(list(picks))
        rows = least_sure(labellers.inputs.space, confidence, among, min(most, size - len(picks)))
        picks |= dict.fromkeys(rows.tolist(), reason.value)
    return picks
