"""Ending the review and freezing the run's decisions. They become current when the run publishes."""

import logging
from pathlib import Path

import pandas as pd

from urc2_tasks.artifacts import save_table
from urc2_tasks.core.workspace import Run
from urc2_tasks.stages.curate.policies import policy_of
from urc2_tasks.stages.review import end_review
from urc2_tasks.stages.review_state import ReviewState

log = logging.getLogger(__name__)


def settle(run: Run) -> pd.DataFrame:
    end_review(run)
    run.store.make(run.key("decisions"), lambda folder: _save(run, folder))
    return load_decisions(run)


def load_decisions(run: Run) -> pd.DataFrame:
    decisions = run.store.table(run.key("decisions"))
    return decisions[~decisions["example_id"].isin(run.erased())]


def _save(run: Run, folder: Path) -> None:
    for name, table in policy_of(run).conclude(ReviewState.of(run)).items():
        save_table(folder, table, name)
