"""The examples and teachers that a run works with, frozen as it starts."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd

from urc2_tasks.artifacts import save_table
from urc2_tasks.changes.verify import finish_if_complete
from urc2_tasks.core.text_hashes import with_flags
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger import datasets, examples, schedule
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import labellings, teachers
from urc2_tasks.ledger.schedule import Refresh, Start
from urc2_tasks.memory import give_back
from urc2_tasks.stages.holdout import adjust_holdout, as_if_adjusted
from urc2_tasks.task import text_columns_among
from urc2_tasks.teachers.resolve import Member, ResolvedModels
from urc2_tasks.teachers.spec import Teacher

log = logging.getLogger(__name__)

IDS = ["example_id", "revision_id"]
COLUMNS = [
    *(*IDS, "id", "round", "split", "held_out"),
    *("text_hash", "twin", "verified", "decided_in", "decided_at"),
    *("original_label", "label", "weight", "soft_label", "decided_by", "reason", "outcome", "run_id"),
]


def save_snapshot(run: Run) -> None:
    run.store.make(run.key("snapshot"), lambda folder: _save(run, folder))


def load_snapshot(run: Run, *, texts: bool = True) -> pd.DataFrame:
    """The examples as the run found them. Labels are class positions, -1 when unlabelled.

    Where no label was `delivered`, the `original_label` is the one that a labelling gave.
    In a verified set it is the verified one. An example that was `erased` since keeps its place, at weight 0.
    """
    # A snapshot of schema 0007 has the texts.
    rows = run.store.table(run.key("snapshot"), without=run.dataset.task.stored_columns)
    return with_erasures(with_texts(run, rows) if texts else rows, run.erased())


def with_erasures(rows: pd.DataFrame, erased: Sequence[int]) -> pd.DataFrame:
    rows["erased"] = rows["example_id"].isin(erased)
    if rows["erased"].any():
        rows.loc[rows["erased"], "weight"] = 0.0
        rows.loc[rows["erased"], text_columns_among(rows.columns)] = ""
    return rows


def with_texts(run: Run, rows: pd.DataFrame, only: "pd.Series[int] | None" = None) -> pd.DataFrame:
    """Adds the texts to rows of the snapshot, or `only` to the examples with these ids."""
    wanted = rows if only is None else rows.loc[rows["example_id"].isin(only), rows.columns.intersection(IDS)]
    if "revision_id" not in wanted:
        known = run.store.table(run.key("snapshot"), columns=IDS).set_index("example_id")["revision_id"]
        wanted = wanted.assign(revision_id=wanted["example_id"].map(known))
    texts = run.texts(wanted["revision_id"])
    if only is not None:
        texts = texts.set_axis(wanted["example_id"])
        texts = texts[~texts.index.duplicated()].reindex(rows["example_id"].to_numpy()).set_axis(rows.index)
    return pd.concat([rows, texts], axis=1)


def start(run: Run) -> Start:
    """Fix in the ledger, once, which state of the dataset the run works on and whether it retrains."""
    if run.settings.dry_run:
        return _unrecorded_start(run)
    with run.writing() as connection:
        while (known := schedule.start_of(connection, run.id)) is None:
            datasets.lock_history(connection, run.dataset.name)
            if run.record.kind == "curate":
                finish_if_complete(connection, run.dataset)
                adjust_holdout(connection, run)
            schedule.add_start(connection, run.dataset, run.id, _refresh(connection, run))
        return known


def _unrecorded_start(run: Run) -> Start:
    with run.ledger.read() as connection:
        return Start(
            run_id=run.id,
            event_id=datasets.latest_event(connection, run.dataset),
            refresh=_refresh(connection, run),
            settings_id=schedule.settings_id(connection, run.dataset.name),
            chain_id=run.record.chain_id,
            created_at=datetime.now(UTC),
        )


def _refresh(connection: Connection, run: Run) -> Refresh:
    settings, members = run.settings.refresh, run.frozen("sources", ResolvedModels).members
    if run.record.kind != "curate" or not settings.enabled or not any(member.trainable for member in members):
        return "never"
    last = schedule.latest_start(connection, run.dataset, standing=True, refresh="now")
    if last is None or last.chain_id == run.record.chain_id:
        return "now"
    return "now" if datetime.now(UTC) >= last.created_at + timedelta(hours=settings.every_hours) else "later"


def _save(run: Run, folder: Path) -> None:
    event_id = start(run).event_id
    if run.erased():  # These know the rows by their places, which an erasure since the start would shift.
        run.store.forget(run.key("routing"))
    with run.ledger.read() as connection:
        rows = examples.states(connection, run.dataset, COLUMNS, event_id).rename(
            columns={"reason": "last_reason", "run_id": "last_run"}
        )
        first = labellings.first_labels(connection, run.dataset, event_id)
        if run.record.kind == "certify" or (run.settings.dry_run and run.record.kind == "curate"):
            rows = as_if_adjusted(connection, run, rows, event_id)
    positions = {name: position for position, name in enumerate(run.use_sets().labels)}
    for name in ("original_label", "label"):
        rows[name] = rows[name].map(positions).fillna(-1).astype(int)
    rows["delivered"] = rows["original_label"] >= 0
    given = rows["example_id"].map(first).astype(float).fillna(rows["label"]).astype(int)
    given = rows["original_label"].where(rows["delivered"], given)
    rows["original_label"] = given.mask(rows["verified"], rows["label"])
    if run.dataset.class_versions:
        soft = zip(rows["soft_label"], rows["decided_in"].fillna(0), rows["decided_at"], strict=True)
        rows["soft_label"] = [one and run.dataset.shares(one, int(run_id), at) for one, run_id, at in soft]
    give_back(len(rows))
    save_table(folder, with_flags(rows.drop(columns=["decided_in", "decided_at"])))


def current_teacher(run: Run, member: Member) -> Teacher:
    with run.ledger.read() as connection:
        promoted = teachers.promoted_spec(connection, run.dataset, member.lineage)
    if not promoted or not member.trainable:
        return member.base
    teacher = Teacher.model_validate(promoted)
    if teacher.training is None:
        return teacher
    if not (run.store.find(teacher.artifact) or run.store.find(teacher.training.dev)):
        return member.base  # Pruned past training again.
    _keep_training_rows(run, teacher.training.rows)
    rows = load_snapshot(run, texts=False)
    # One that has learnt a verified set by heart would never be beaten on it.
    verified = rows[rows["verified"]] if "verified" in rows else rows[:0]
    return member.base if len(verified) and teacher.trained_on(run.store, verified).any() else teacher


def _keep_training_rows(run: Run, key: str) -> None:
    """They say which scores are out of sample, so the ledger's copy replaces them if the store loses them."""

    def restore(folder: Path) -> None:
        with run.ledger.read() as connection:
            save_table(folder, teachers.training_rows(connection, run.dataset, key))

    run.store.make(key, restore)
