"""Teacher versions, what they were trained on, and which are current."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from sqlalchemy import Connection, case, exists, select

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import insert_frame, insert_row, read_frame
from urc2_tasks.ledger.db.tables import MEMBERS
from urc2_tasks.ledger.db.texts import selected
from urc2_tasks.ledger.results.certificates import is_held
from urc2_tasks.ledger.undos import is_withdrawn


def add_training_set(
    connection: Connection, dataset: Dataset, artifact: str, load: Callable[[], pd.DataFrame]
) -> int:
    """Teachers that trained on the same rows share one set, which stores what differs from the last.

    `load` gives revision_id, label and weight.
    """
    identity = {"dataset_id": dataset.id, "artifact": artifact}
    if known := connection.scalar(select(t.training_sets.c.id).filter_by(**identity)):
        return int(known)
    earlier = select(t.training_sets).filter_by(dataset_id=dataset.id).order_by(t.training_sets.c.id.desc())
    last, rows = connection.execute(earlier.limit(1)).first(), load()
    set_id = insert_row(connection, t.training_sets, **identity, first_id=last and (last.first_id or last.id))
    rows = rows[["revision_id", "weight"]].assign(class_id=dataset.to_class_ids(rows["label"]))
    if last:
        before = read_frame(connection, select(*MEMBERS.c[*rows.columns]).filter_by(training_set_id=last.id))
        both = rows.merge(before.astype(rows.dtypes), how="left", indicator=True)
        gone = before[~before["revision_id"].isin(rows["revision_id"])].assign(weight=0.0)
        rows = pd.concat([both[both["_merge"] == "left_only"], gone])
    insert_frame(connection, t.training_rows, rows, training_set_id=set_id)
    return set_id


def training_rows(connection: Connection, dataset: Dataset, artifact: str) -> pd.DataFrame:
    rows = MEMBERS
    query = (
        select(rows.c.revision_id, *selected(dataset.task.stored_columns), t.classes.c.slot.label("label"))
        .add_columns(case((t.contents.c.text_a == "", 0.0), else_=rows.c.weight).label("weight"))
        .select_from(rows.join(t.training_sets, t.training_sets.c.id == rows.c.training_set_id))
        .join(t.classes, t.classes.c.id == rows.c.class_id)
        .join(t.revisions, t.revisions.c.id == rows.c.revision_id)
        .join(t.contents, t.contents.c.id == t.revisions.c.content_id)
        .where(t.training_sets.c.dataset_id == dataset.id, t.training_sets.c.artifact == artifact)
    )
    return read_frame(connection, query.order_by(t.revisions.c.example_id))


def add_version(connection: Connection, dataset: Dataset, fingerprint: str, **columns: Any) -> int:
    identity = {"dataset_id": dataset.id, "fingerprint": fingerprint}
    known = connection.scalar(select(t.teacher_versions.c.id).filter_by(**identity))
    return int(known or insert_row(connection, t.teacher_versions, **identity, **columns))


def add_to_run(connection: Connection, run_id: int, phase: str, name: str, version_id: int) -> None:
    connection.execute(
        t.run_teachers.insert().values(run_id=run_id, phase=phase, name=name, teacher_version_id=version_id)
    )


def promote(
    connection: Connection, event_id: int, lineage: str, version_id: int, *, promoted: bool, reason: str
) -> None:
    """Make a version the current one of its lineage, or record why it is not."""
    which = {"event_id": event_id, "lineage": lineage, "teacher_version_id": version_id}
    insert_row(connection, t.promotions, **which, promoted=promoted, reason=reason)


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


def specs_after(connection: Connection, run_id: int) -> dict[str, dict[str, Any]]:
    """The versions that a published run ended with, by name."""
    query = select(t.run_teachers.c.name, t.teacher_versions.c.spec).join(t.teacher_versions)
    query = query.where(t.run_teachers.c.run_id == run_id, t.run_teachers.c.phase == "after")
    return {row.name: row.spec for row in connection.execute(query)}


def specs_in_use(connection: Connection, dataset: Dataset, runs: int) -> list[dict[str, Any]]:
    """The current version of every lineage, and the versions that the latest published runs ended with."""
    latest = (
        select(t.runs.c.id).filter_by(dataset_id=dataset.id, state="published").order_by(t.runs.c.id.desc())
    )
    latest = latest.where(t.runs.c.kind == "curate", ~is_withdrawn(t.runs.c.id), ~is_held(t.runs.c.id))
    used = select(t.teacher_versions.c.spec).join(t.run_teachers)
    used = used.where(t.run_teachers.c.run_id.in_(latest.limit(runs)), t.run_teachers.c.phase == "after")
    lineages = select(t.promotions.c.lineage).join(t.teacher_versions).filter_by(dataset_id=dataset.id)
    current = [
        promoted_spec(connection, dataset, lineage)
        for lineage in connection.scalars(lineages.distinct()).all()
    ]
    return [*connection.scalars(used), *filter(None, current)]
