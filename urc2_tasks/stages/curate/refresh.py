"""Retraining the teachers on the curated labels and weights, and scoring with them again."""

import logging

import pandas as pd

from urc2_tasks.core.job import Job
from urc2_tasks.core.workspace import Run
from urc2_tasks.stages.curate.decide import settle
from urc2_tasks.stages.curate.decisions import curated
from urc2_tasks.stages.snapshot import load_snapshot, start
from urc2_tasks.teachers.resolve import ResolvedModels
from urc2_tasks.teachers.score import Scoring, plan_scoring
from urc2_tasks.teachers.spec import Ensemble
from urc2_tasks.teachers.train import can_train, plan_training, training_jobs

log = logging.getLogger(__name__)


def decide(run: Run) -> list[Job]:
    decisions = settle(run)
    return training_jobs(run, run.freeze("teachers-refreshed", lambda: _refreshed(run, decisions), Ensemble))


def plan_rescores(run: Run) -> list[Job]:
    """A refresh that diverged or collapsed leaves the earlier version in its place."""
    teachers = run.frozen("teachers-before", Ensemble).teachers
    for name, refreshed in run.frozen("teachers-refreshed", Ensemble).teachers.items():
        if problem := refreshed.problem(run.store):
            log.warning("The refreshed %s is not promoted: %s", name, problem)
        else:
            teachers[name] = refreshed
    return list(
        run.freeze("scores-after", lambda: plan_scoring(run, Ensemble(teachers=teachers)), Scoring).jobs
    )


def _refreshed(run: Run, decisions: pd.DataFrame) -> Ensemble:
    members = [member for member in run.frozen("sources", ResolvedModels).members if member.trainable]
    if (due := start(run).refresh) == "later":
        log.info(
            "The teachers are retrained every %g hours, and it is not time yet.",
            run.settings.refresh.every_hours,
        )
    if not members or not run.settings.refresh.enabled or due != "now":
        return Ensemble(teachers={})
    rows = curated(load_snapshot(run), decisions)
    if not can_train(rows):
        log.warning("The teachers are not refreshed: that needs labelled examples in both train and dev.")
        return Ensemble(teachers={})
    return Ensemble(teachers=plan_training(run, members, rows))
