"""Recording which teacher versions a run began and ended with, and which of them become current."""

from typing import Any

from urc2_tasks.ledger import teachers
from urc2_tasks.ledger.database import Connection
from urc2_tasks.stages.calibrate import Calibration
from urc2_tasks.stages.promotion import Verdict
from urc2_tasks.stages.score import Scoring
from urc2_tasks.stages.sources import Sources
from urc2_tasks.stages.teacher import Ensemble, Teacher
from urc2_tasks.stages.workspace import Run


def before_and_after(run: Run) -> tuple[dict[str, Teacher], dict[str, Teacher]]:
    before, after = (run.frozen(f"scores-{phase}", Scoring).teachers for phase in ("before", "after"))
    verdicts = run.frozen("calibration", Calibration).verdicts
    return before, after | {name: before[name] for name, verdict in verdicts.items() if not verdict.promoted}


def record_teachers(connection: Connection, run: Run, event_id: int) -> None:
    before, after = before_and_after(run)
    refreshed = run.frozen("teachers-refreshed", Ensemble).teachers
    verdicts = run.frozen("calibration", Calibration).verdicts
    for member in run.frozen("sources", Sources).members:
        name = member.name
        for phase, teacher in [("before", before[name]), ("after", after[name])]:
            teachers.add_to_run(connection, run.id, phase, name, _version(connection, run, teacher))
        current = teachers.promoted_spec(connection, run.dataset, member.lineage)
        for teacher in dict.fromkeys([refreshed.get(name, after[name]), after[name]]):
            if teacher.training and (current is None or teacher != Teacher.model_validate(current)):
                compared = verdicts.get(name) if teacher == refreshed.get(name) else None
                problem = teacher.problem(run.store)
                verdict = compared or Verdict(promoted=problem is None, reason=problem or "trained")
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
