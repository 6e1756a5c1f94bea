"""Measure every example, give it one lane and one reason, and ask for the votes."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import save_table
from urc2_tasks.errors import InputError, some
from urc2_tasks.ledger import queue, results
from urc2_tasks.methods.arrays import Floats, Mask
from urc2_tasks.methods.routing import Reason, lanes, route_paper, top
from urc2_tasks.methods.uncertainty import Uncertainty, decompose
from urc2_tasks.stages.adjudicate import adjudication_jobs
from urc2_tasks.stages.differences import record_differences
from urc2_tasks.stages.job import Job
from urc2_tasks.stages.score import Scoring
from urc2_tasks.stages.snapshot import load_snapshot
from urc2_tasks.stages.workspace import Run

log = logging.getLogger(__name__)

NOT_RUN = "not_run"
VOTER_ACCURACY = 1.0
"""The paper takes one vote per example and trusts it."""


def route(run: Run) -> list[Job]:
    run.store.make(run.key("routing"), lambda folder: _save(run, folder))
    routing, wanted = (run.store.table(run.key("routing"), name) for name in ("rows", "requests"))
    routed = load_routed(run)
    with run.writing() as connection:
        if not results.is_routed(connection, run.id):
            results.add_routings(connection, run.id, routing)
            wanted["belief"] = [belief.tolist() for belief in wanted["belief"]]
            record_differences(connection, run, routed)
            queue.ask(connection, run.dataset, run.id, wanted, VOTER_ACCURACY)
    sizes = routing["lane"].value_counts()
    log.info(
        "Of %d examples, %d go to the LLM and %d to people.", len(routing), sizes.get("llm", 0), len(wanted)
    )
    if cut := routing["truncated"].sum():
        log.warning("%d examples were longer than a teacher's window, and were cut to fit.", cut)
    return adjudication_jobs(run, routed)


def load_routed(run: Run) -> pd.DataFrame:
    """The snapshot, with each example's lane, reason and uncertainty."""
    routing = run.store.table(run.key("routing")).drop(columns="revision_id")
    return load_snapshot(run).merge(routing, on="example_id", validate="1:1")


def _save(run: Run, folder: Path) -> None:
    rows = load_snapshot(run)
    scoring = run.frozen("scores-before", Scoring)
    teachers, truncated = scoring.load(run.store, rows, len(run.dataset.task.classes))
    _name_missing(rows, list(scoring.teachers), np.isnan(teachers[..., 0]))
    measured = decompose(teachers)
    reasons = _reasons(run, rows, teachers, measured)
    routing = rows[["example_id", "revision_id"]].assign(
        lane=lanes(reasons),
        reason=reasons,
        total=measured.total,
        aleatoric=measured.aleatoric,
        epistemic=measured.epistemic,
        epistemic_share=measured.share,
        support=measured.mean[np.arange(len(rows)), rows["label"]],
        truncated=truncated,
    )
    save_table(folder, routing)
    human = (routing["lane"] == "human").to_numpy()
    wanted = routing.loc[human, ["example_id", "reason"]].assign(
        belief=list(measured.mean[human]),
        priority=measured.aleatoric[human],
        votes_wanted=1,
        sampling_chance=1.0,
    )
    save_table(folder, wanted, "requests")


def _reasons(run: Run, rows: pd.DataFrame, teachers: Floats, measured: Uncertainty) -> np.ndarray:
    with run.ledger.read() as connection:
        if results.is_routed(connection, run.id):  # A repair must not route again by today's queue.
            recorded = results.reasons(connection, run.id).set_index("example_id")["reason"]
            return rows["example_id"].map(recorded).to_numpy(object)
        entries = queue.entries(connection, run.dataset)
        budget = queue.budget_left(connection, run.record.chain_id)
        asked = queue.asked_in_chain(connection, run.record.chain_id)
    state = rows["example_id"].map(entries.set_index("example_id")["state"])
    reasons = np.full(len(rows), "", dtype=object)

    def give(reason: Reason, where: "Mask | pd.Series[bool]") -> None:
        """The first reason that an example is given stands."""
        reasons[np.asarray(where) & (reasons == "")] = reason.value

    give(Reason.LEAKED, rows["leaked"])
    give(Reason.UNSCORED, np.isnan(measured.total))
    give(Reason.UNLABELLED, rows["label"] < 0)
    give(Reason.TRUSTED_SPLIT, rows["trusted"])
    give(Reason.CARRIED_OVER, state == "answered")
    give(Reason.ALREADY_CURATED, rows["decided_by"] != "source")
    give(Reason.NO_ANSWER, rows["example_id"].isin(asked) & (state != "open"))
    for reason, wants in [
        (Reason.CARRIED_OVER, state == "open"),
        (Reason.CONFLICTING_LABELS, rows["conflict"]),
    ]:
        chosen = top(measured.aleatoric, wants.to_numpy() & (reasons == ""), budget)
        reasons[chosen] = reason.value
        give(Reason.OVER_BUDGET, wants)
        budget -= len(chosen)
    if run.settings.routing.scope == "new":
        give(Reason.EARLIER_ROUND, _before_this_chain(run, rows["last_reason"]))

    settings, eligible = run.settings, reasons == ""
    routed = route_paper(
        *(teachers, measured, eligible),
        share_cut=settings.routing.epistemic_share,
        min_margin=settings.routing.margin,
        llm_limit=0 if settings.llm.backend == "none" else settings.llm.max_examples,
        budget=budget,
    )
    return np.where(eligible, routed, reasons)


def _before_this_chain(run: Run, last_reason: "pd.Series[str]") -> "pd.Series[bool]":
    if run.record.iteration > 1:
        return last_reason == Reason.EARLIER_ROUND
    return ~last_reason.isin([NOT_RUN, Reason.UNSCORED])


def _name_missing(rows: pd.DataFrame, names: list[str], missing: Mask) -> None:
    for name, lacks in zip(names, missing, strict=True):
        if lacks.all():
            raise InputError(
                f"The teacher {name} has a score for no example. A probability file must use the "
                f"dataset's ids, such as {rows['id'].iloc[0]!r}."
            )
        if lacks.any():
            ids = rows.loc[lacks, "id"]
            log.warning(
                "The teacher %s has no score for %d examples: %s", name, len(ids), some(ids, len(ids))
            )
