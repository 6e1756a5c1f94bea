"""The last step: in one transaction, the run's decisions, teachers and release become current."""

import logging
from typing import Any

import pandas as pd

from urc2_tasks.ledger import datasets, queue, results, runs, teachers
from urc2_tasks.ledger.database import Connection
from urc2_tasks.ledger.results import Release
from urc2_tasks.stages.findings import record_findings
from urc2_tasks.stages.prune import prune
from urc2_tasks.stages.release import move_latest, write_release
from urc2_tasks.stages.score import Scoring
from urc2_tasks.stages.sources import Sources
from urc2_tasks.stages.teacher import Ensemble, Teacher
from urc2_tasks.stages.workspace import Run

log = logging.getLogger(__name__)


def publish(run: Run) -> Release:
    if run.record.state != "published":
        run.require_active()
        _commit(run)
    move_latest(run.ledger, run.store, run.dataset)
    if keep := run.settings.refresh.keep_runs:
        try:
            prune(run.ledger, run.store, run.dataset, keep)
        except OSError as error:
            log.warning("The run is published, but pruning failed: %s", error)
    with run.ledger.read() as connection:
        release = results.release_of(connection, run.dataset, run.id)
    log.info("Run %d is published.", run.id)
    return release


def stop_reason(run: runs.RunRecord, metrics: pd.DataFrame) -> str | None:
    """Why the chain ends with this run (URC² §4.2.3), or None while it still improves."""
    loop = run.settings.loop
    ensemble = metrics[metrics["subject"] == "ensemble"]
    values = ensemble.set_index(["phase", "split", "calibrated", "metric"])["value"].to_dict()

    def fall(*measure: object) -> float:
        before, after = values.get(("before", *measure)), values.get(("after", *measure))
        return 0.0 if before is None or after is None else float(before - after)

    if run.unanswered:
        return "review_timed_out"
    ece, high_e = fall("dev", True, "ent_ece"), fall("train", False, "high_e_share")
    if ece <= loop.ece_tolerance and high_e <= loop.high_e_tolerance:
        return "plateau"
    return "max_iterations" if run.iteration >= loop.max_iterations else None


def _commit(run: Run) -> None:
    decisions = run.store.table(run.key("decisions"))
    metrics = run.store.table(run.key("calibration"), "metrics")
    manifest = write_release(run, decisions)
    with run.writing() as connection:
        record = runs.get(connection, run.id)
        event_id = datasets.add_event(connection, run.dataset, "publish", run.id)
        results.add_decisions(connection, run.dataset, run.id, event_id, decisions)
        _record_teachers(connection, run, event_id)
        release = Release(
            run_id=run.id,
            event_id=event_id,
            artifact=manifest.key,
            temperature=manifest.facts["temperature"],
            stop_reason=stop_reason(record, metrics),
        )
        results.add_release(connection, release, manifest.facts["validation"], metrics)
        record_findings(connection, run)
        queue.settle(connection, run.dataset, record)
        runs.end(connection, run.id, "published")


def _record_teachers(connection: Connection, run: Run, event_id: int) -> None:
    before, after = (run.frozen(f"scores-{phase}", Scoring).teachers for phase in ("before", "after"))
    refreshed = run.frozen("teachers-refreshed", Ensemble).teachers
    for member in run.frozen("sources", Sources).members:
        name = member.name
        for phase, teacher in [("before", before[name]), ("after", after[name])]:
            teachers.add_to_run(connection, run.id, phase, name, _version(connection, run, teacher))
        current = teachers.promoted_spec(connection, run.dataset, member.lineage)
        for teacher in dict.fromkeys([refreshed.get(name, after[name]), after[name]]):
            if teacher.training and (current is None or teacher != Teacher.model_validate(current)):
                version_id = _version(connection, run, teacher)
                problem = teacher.problem(run.store)
                teachers.promote(
                    connection,
                    event_id,
                    member.lineage,
                    version_id,
                    promoted=not problem,
                    reason=problem or "trained",
                )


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
