"""Measure every example and give it one reason, then plan each LLM's trial and its questions."""

import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import save_table
from urc2_tasks.core.job import Job
from urc2_tasks.core.workspace import Run
from urc2_tasks.errors import InputError, some
from urc2_tasks.methods.arrays import Floats, Mask
from urc2_tasks.methods.routing import Reason
from urc2_tasks.methods.uncertainty import decompose
from urc2_tasks.report.words import counted, llm_trial
from urc2_tasks.stages.curate.evidence import load_routed
from urc2_tasks.stages.curate.issues import audit_texts
from urc2_tasks.stages.curate.llm.job import adjudication_jobs
from urc2_tasks.stages.curate.llm.run_llm import QUESTIONS, TRIAL, Plan, RunLlm, llms_of
from urc2_tasks.stages.curate.policies import policy_of
from urc2_tasks.stages.curate.policies.exclusions import Exclusions, recorded_reasons
from urc2_tasks.stages.curate.time_estimate import announce_llm
from urc2_tasks.stages.snapshot import load_snapshot
from urc2_tasks.teachers.score import Scoring, judging_scores

log = logging.getLogger(__name__)

FOR_ROUTING = ["example_id", "revision_id", "round", "split", "twin", "original_label", "trusted", "leaked"]


def route(run: Run) -> list[Job]:
    save_routing(run)
    audit_texts(run)
    routing = run.store.table(run.key("routing"), columns=["reason", "truncated"])
    if cut := routing["truncated"].sum():
        log.warning("A teacher read only a part of %s, too long for its windows.", counted(cut, "example"))
    if seen := (routing["reason"] == Reason.IN_SAMPLE).sum():
        log.warning("%d labels are not judged, because a teacher has trained on their texts.", seen)
    return _llm_jobs(run, TRIAL, policy_of(run).plan_trial)


def plan_questions(run: Run) -> list[Job]:
    return _llm_jobs(run, QUESTIONS, policy_of(run).plan_questions)


def save_routing(run: Run) -> None:
    run.store.make(run.key("routing"), lambda folder: _save(run, folder))


def _llm_jobs(run: Run, stage: str, choose: Callable[[RunLlm], Plan]) -> list[Job]:
    run.check_in()  # A run that has ended meanwhile must spend nothing.
    jobs, routed = [], cache(partial(load_routed, run))
    for llm in llms_of(run):
        plan = llm.freeze_plan(stage, partial(choose, llm))
        if plan.example_ids:
            announce_llm(llm, stage, routed())
            jobs += adjudication_jobs(llm, stage, routed())
        elif stage == QUESTIONS and run.settings.policy.has_belief:
            log.info("%s", llm_trial(llm.name, plan.why_not or "kept", len(llm.plan(TRIAL).example_ids), 0))
    return jobs


def _save(run: Run, folder: Path) -> None:
    rows, teachers, routing, mean = _with_reasons(run)
    policy_of(run).route(folder, rows, routing, teachers)
    human = (routing["lane"] == "human").to_numpy()
    save_table(folder, routing)
    save_table(folder, routing.loc[human, ["example_id"]].assign(belief=list(mean[human])), "beliefs")


def _with_reasons(run: Run) -> tuple[pd.DataFrame, Floats, pd.DataFrame, Floats]:
    """What routing needs of the snapshot, the teachers' scores, the routing so far, and the mean score."""
    rows = load_snapshot(run, texts=False)
    teachers, truncated, out_of_sample = judging_scores(run, rows)
    _name_missing(rows, list(run.frozen("scores-before", Scoring).teachers), np.isnan(teachers[..., 0]))
    task = run.dataset.task
    measured, cells = decompose(teachers, multi_label=task.is_multi_label), task.indicators(rows["label"])
    support = (
        np.abs(1 - cells - measured.mean).min(axis=1)
        if task.is_multi_label
        else (cells * measured.mean).sum(axis=1)
    )
    out_of_sample &= ~np.isnan(measured.total)
    policy, reasons = policy_of(run), recorded_reasons(run, rows)
    if reasons is None:
        first = Exclusions(run, rows, measured.aleatoric, out_of_sample)
        policy.give_reasons(first, teachers, measured)
        reasons = first.reasons
    routing = rows[["example_id", "revision_id"]].assign(
        lane="none",
        reason=reasons,
        total=measured.total,
        aleatoric=measured.aleatoric,
        epistemic=measured.epistemic,
        epistemic_share=measured.share,
        support=support,
        truncated=truncated,
        out_of_sample=out_of_sample,
        doubt=np.nan,
    )
    return rows[FOR_ROUTING].copy(), teachers, routing, measured.mean


def _name_missing(rows: pd.DataFrame, names: list[str], missing: Mask) -> None:
    for name, lacks in zip(names, missing, strict=True):
        if lacks.all():
            raise InputError(
                f"The teacher {name} has a score for no example. A probability file must use the "
                f"dataset's ids, such as {rows['id'].iloc[0]!r}."
            )
        if len(ids := rows.loc[lacks & ~rows["erased"], "id"]):
            log.warning(
                "The teacher %s has no score for %s: %s",
                name,
                counted(len(ids), "example"),
                some(ids, len(ids)),
            )
