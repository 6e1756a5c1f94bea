"""A certification's first step: freeze the examples, and the teachers if their doubt is not known yet."""

import logging

import numpy as np
import pandas as pd

from urc2_tasks.core.job import Job
from urc2_tasks.core.workspace import Run
from urc2_tasks.errors import InputError
from urc2_tasks.ledger.review import queue
from urc2_tasks.stages.certificate.doubt import in_use, known_doubt
from urc2_tasks.stages.curate.start import judging_ensemble
from urc2_tasks.stages.snapshot import load_snapshot, save_snapshot
from urc2_tasks.teachers.resolve import ResolvedModels
from urc2_tasks.teachers.spec import Ensemble
from urc2_tasks.teachers.train import training_jobs

log = logging.getLogger(__name__)

MOSTLY = 0.9
"""Where curations have judged this share of the labels, no teacher is run again."""


def snapshot(run: Run) -> list[Job]:
    save_snapshot(run)
    return training_jobs(run, run.freeze("teachers-before", lambda: _ensemble(run), Ensemble))


def population(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    only = run.settings.certify.round
    return in_use(rows if only is None else rows[rows["round"] == only])


def _ensemble(run: Run) -> Ensemble:
    rows = population(run, load_snapshot(run, texts=False))
    if rows.empty:
        raise InputError(
            f"{run.dataset.name} has no labels to certify there. Dev and test are taken as true."
        )
    with run.ledger.read() as connection:
        standing = queue.standing_requests(connection, run.dataset).query("state == 'open'")
    if waiting := standing["example_id"].isin(rows["example_id"]).sum():
        raise InputError(
            f"{waiting:,} of these labels wait for the votes that a reopening or a verification asked for. "
            "Certify once they have those, or take the requests back with `urc2 undo --event`."
        )
    if (
        not run.frozen("sources", ResolvedModels).members
        or np.isfinite(known_doubt(run, rows)).mean() >= MOSTLY
    ):
        return Ensemble(teachers={})
    log.info(
        "The teachers judge the labels first, which narrows the interval. certify.teachers=false skips that."
    )
    return judging_ensemble(run)
