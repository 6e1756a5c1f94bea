"""Teacher versions, what they were trained on, and which are current."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from sqlalchemy import Connection, exists, select

from urc2_tasks.ledger import tables as t
from urc2_tasks.ledger.database import insert_frame, insert_row
from urc2_tasks.ledger.datasets import Dataset


def add_training_set(
    connection: Connection, dataset: Dataset, artifact: str, load: Callable[[], pd.DataFrame]
) -> int:
    """Teachers that trained on the same rows share one set. `load` gives revision_id, label and weight."""
    identity = {"dataset_id": dataset.id, "artifact": artifact}
    if known := connection.scalar(select(t.training_sets.c.id).filter_by(**identity)):
        return int(known)
    set_id = insert_row(connection, t.training_sets, **identity)
    rows = load()
    rows["class_id"] = dataset.to_class_ids(rows["label"])
    insert_frame(connection, t.training_rows, rows, training_set_id=set_id)
    return set_id


def add_version(connection: Connection, dataset: Dataset, fingerprint: str, **columns: Any) -> int:
    identity = {"dataset_id": dataset.id, "fingerprint": fingerprint}
    known = connection.scalar(select(t.teacher_versions.c.id).filter_by(**identity))
    return int(known or insert_row(connection, t.teacher_versions, **identity, **columns))


def add_to_run(connection: Connection, run_id: int, phase: str, name: str, version_id: int) -> None:
    connection.execute(
        t.run_teachers.insert().values(run_id=run_id, phase=phase, name=name, teacher_version_id=version_id)
    )


def promote(
    connection: Connection, event_id: int, lineage: str, version_id: int, problem: str | None
) -> None:
    """Make a version the current one of its lineage or, given a problem, record why it is not."""
    insert_row(
        connection,
        t.promotions,
        event_id=event_id,
        lineage=lineage,
        teacher_version_id=version_id,
        promoted=problem is None,
        reason=problem or "trained",
    )


def promoted_spec(connection: Connection, dataset: Dataset, lineage: str) -> dict[str, Any] | None:
    query = (
        select(t.teacher_versions.c.spec)
        .join(t.promotions)
        .where(
            t.teacher_versions.c.dataset_id == dataset.id,
            t.promotions.c.lineage == lineage,
            t.promotions.c.promoted,
            ~exists().where(t.revocations.c.promotion_id == t.promotions.c.id),
        )
    )
    spec: dict[str, Any] | None = connection.scalar(query.order_by(t.promotions.c.id.desc()).limit(1))
    return spec


def specs_in_use(connection: Connection, dataset: Dataset, runs: int) -> list[dict[str, Any]]:
    """The current version of every lineage, and the versions that the latest published runs ended with."""
    latest = (
        select(t.runs.c.id).filter_by(dataset_id=dataset.id, state="published").order_by(t.runs.c.id.desc())
    )
    used = select(t.teacher_versions.c.spec).join(t.run_teachers)
    used = used.where(t.run_teachers.c.run_id.in_(latest.limit(runs)), t.run_teachers.c.phase == "after")
    lineages = select(t.promotions.c.lineage).join(t.teacher_versions).filter_by(dataset_id=dataset.id)
    current = [
        promoted_spec(connection, dataset, lineage)
        for lineage in connection.scalars(lineages.distinct()).all()
    ]
    return [*connection.scalars(used), *filter(None, current)]
