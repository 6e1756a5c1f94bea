"""The last step: in one transaction, the run's decisions, teachers and release become current."""

import logging
from dataclasses import replace
from typing import Any

import pandas as pd

from urc2_tasks.changes.erase import finish_erasures_after
from urc2_tasks.core.releases import move_latest, release_key
from urc2_tasks.core.reports import report_after_publishing
from urc2_tasks.core.workspace import Run
from urc2_tasks.errors import Urc2Error
from urc2_tasks.ledger import corrections, datasets, erasures, runs
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import curations, eval_sets, teachers
from urc2_tasks.ledger.results.curations import Release
from urc2_tasks.ledger.review import queue
from urc2_tasks.stages.certificate.bounds import record_certificate
from urc2_tasks.stages.curate.calibrate import Calibration
from urc2_tasks.stages.curate.context import SPACE
from urc2_tasks.stages.curate.decide import load_decisions
from urc2_tasks.stages.curate.decisions import curated
from urc2_tasks.stages.curate.error_estimates import record_findings
from urc2_tasks.stages.curate.issues import findings_after, record_issues
from urc2_tasks.stages.curate.new_class import reopen_likely_members
from urc2_tasks.stages.curate.policies import policy_of
from urc2_tasks.stages.curate.policies.target import may_try_again
from urc2_tasks.stages.curate.release import write_release
from urc2_tasks.stages.curate.vote_analyses import complete_analyses, record_analyses
from urc2_tasks.stages.prune import prune, prune_history
from urc2_tasks.stages.snapshot import load_snapshot, start
from urc2_tasks.teachers.calibrators import ENSEMBLE
from urc2_tasks.teachers.promotion import PromotionResult
from urc2_tasks.teachers.resolve import ResolvedModels
from urc2_tasks.teachers.score import Scoring
from urc2_tasks.teachers.spec import Ensemble, Teacher
from urc2_tasks.teachers.train import usable

log = logging.getLogger(__name__)


def before_and_after(run: Run) -> tuple[dict[str, Teacher], dict[str, Teacher]]:
    before, after = (run.frozen(f"scores-{phase}", Scoring).teachers for phase in ("before", "after"))
    verdicts = run.frozen("calibration", Calibration).verdicts
    return before, after | {name: before[name] for name, verdict in verdicts.items() if not verdict.promoted}


def record_teachers(connection: Connection, run: Run, event_id: int) -> None:
    before, after = before_and_after(run)
    refreshed = run.frozen("teachers-refreshed", Ensemble).teachers
    verdicts = run.frozen("calibration", Calibration).verdicts
    for member in run.frozen("sources", ResolvedModels).members:
        name = member.name
        for phase, teacher in [("before", before[name]), ("after", after[name])]:
            teachers.add_to_run(connection, run.id, phase, name, _version(connection, run, teacher))
        current = teachers.promoted_spec(connection, run.dataset, member.lineage)
        for teacher in dict.fromkeys([refreshed.get(name, after[name]), after[name]]):
            if teacher.training and (current is None or teacher != Teacher.model_validate(current)):
                compared = verdicts.get(name) if teacher == refreshed.get(name) else None
                problem = teacher.problem(run.store)
                verdict = compared or PromotionResult(promoted=problem is None, reason=problem or "trained")
                version_id = _version(connection, run, teacher)
                teachers.promote(connection, event_id, member.lineage, version_id, **verdict.model_dump())


def _version(connection: Connection, run: Run, teacher: Teacher) -> int:
    lineage: dict[str, Any] = {}
    if (training := teacher.training) and (result := teacher.result(run.store)):
        lineage = {
            "parent_id": _version(connection, run, teacher.with_training(None)),
            "training_set_id": teachers.add_training_set(
                connection, run.dataset, training.rows, lambda: run.store.table(training.rows)
            ),
            "training_result": result.model_dump(mode="json"),
        }
    return teachers.add_version(
        *(connection, run.dataset, teacher.fingerprint),
        kind=teacher.kind,
        source=teacher.base.source,
        source_revision=teacher.base.digest,
        spec=teacher.model_dump(mode="json"),
        **lineage,
    )


def publish(run: Run) -> Release:
    if run.record.state != "published":
        run.require_active()
        while not _commit(run):
            log.info("An example has just been erased, so the release is written again.")
    finish_erasures_after(run)
    run.store.remove(run.key(SPACE))
    move_latest(run.ledger, run.store, run.dataset)
    report_after_publishing(run, complete_analyses)
    if keep := run.settings.refresh.keep_runs:
        try:
            prune(run.ledger, run.store, run.dataset, keep)
            if run.settings.refresh.prune_history:
                prune_history(run.ledger, run.store, run.dataset, keep)
        except OSError as error:
            log.warning("The run is published, but pruning failed: %s", error)
    with run.ledger.read() as connection:
        release = curations.release_of(connection, run.dataset, run.id)
    log.info("Run %d is published.", run.id)
    return release


def stop_reason(
    run: Run, metrics: pd.DataFrame, *, promoted: bool, met: bool | None, budget: int
) -> str | None:
    """Why the chain ends with this run (URC² §4.2.3), or None while it still improves."""
    loop = run.settings.loop
    values = metrics.set_index(["phase", "subject", "split", "calibrated", "metric"])["value"].to_dict()

    def fall(*measure: object) -> float:
        before, after = values.get(("before", *measure)), values.get(("after", *measure))
        return 0.0 if before is None or after is None else float(before - after)

    if met:
        return "target_met"
    if run.record.review_closed_by:
        return "review_closed"
    if run.record.unanswered:
        return "review_timed_out"
    if met is not None:
        return None if may_try_again(run, budget) else "target_missed"
    calmer = fall(ENSEMBLE, "train", False, "high_e_share") > loop.high_e_tolerance
    if not policy_of(run).improves(fall, calmer=calmer, promoted=promoted):
        return "plateau"
    return "max_iterations" if run.record.iteration >= loop.max_iterations else None


def _commit(run: Run) -> bool:
    """False if an example was erased while the release was being written."""
    erased, decisions, began = run.erased(), load_decisions(run), start(run).event_id
    metrics = run.store.table(run.key("calibration"), "metrics")
    calibration = run.frozen("calibration", Calibration)
    before, after = before_and_after(run)
    found = findings_after(run, decisions)
    try:
        manifest = write_release(run, decisions)
    except Urc2Error:
        if run.erased() == erased:
            raise
        return False  # It met a text that had just been emptied.
    given = load_snapshot(run, texts=False)
    with run.writing() as connection:
        datasets.lock_history(connection, run.dataset.name)
        if erasures.ids(connection, run.dataset) != erased:
            run.store.remove(release_key(run))
            return False
        record = runs.get(connection, run.id)
        event_id = datasets.add_event(connection, run.dataset, "publish", run.id)
        corrected = corrections.since(connection, run.dataset, began)
        made = decisions[~decisions["example_id"].isin(corrected)]
        curations.add_decisions(connection, run.dataset, run.id, event_id, made)
        if found is not None:
            record_issues(connection, run, event_id, found)
        record_teachers(connection, run, event_id)
        met = (
            record_certificate(connection, run, event_id, run.id)
            if run.settings.review.target_error
            else None
        )
        left = queue.budget_left(connection, record.chain_id)
        release = Release(
            run_id=run.id,
            event_id=event_id,
            artifact=manifest.key,
            temperature=calibration.temperature,
            stop_reason=stop_reason(
                replace(run, record=record), metrics, promoted=after != before, met=met, budget=left
            ),
            calibrator=calibration.calibrator.method,
        )
        curations.add_release(connection, release, manifest.facts["validation"], metrics)
        record_findings(connection, run)
        record_analyses(connection, run, run.key("calibration"))
        queue.settle(connection, run.dataset, record)
        runs.end(connection, run.id, "published")
        for phase, rows in [("before", given), ("after", curated(given, decisions))]:
            rows = rows[usable(rows, "dev") | usable(rows, "test")]
            eval_sets.add_to_run(
                connection, run.dataset, run.id, phase, rows.assign(verified=rows.get("verified", False))
            )
        reopen_likely_members(connection, run)
    for name, verdict in calibration.verdicts.items():
        log.info(
            "The refreshed %s is %spromoted: %s.", name, "" if verdict.promoted else "not ", verdict.reason
        )
    return True
