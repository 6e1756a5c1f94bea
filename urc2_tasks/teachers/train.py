"""Planning the training of teachers, and the job that does it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import Facts, Store
from urc2_tasks.core.job import Job, Track
from urc2_tasks.core.workspace import Run
from urc2_tasks.errors import InputError
from urc2_tasks.models.teacher.data import LabelledRows
from urc2_tasks.permissions import share_tree
from urc2_tasks.teachers.resolve import Member
from urc2_tasks.teachers.spec import Ensemble, Teacher, Training, TrainRequest

FEW = 5
"""A class with fewer training examples is too small to learn."""


class TrainJob(Job):
    teacher: Teacher
    training: Training
    checkpoint_minutes: float = 10

    @property
    def needs_models(self) -> bool:
        return self.teacher.needs_torch

    def execute(self, store: Store, track: Track) -> None:
        super().execute(store, track)
        store.remove(self.teacher.checkpoints)

    def fill(self, store: Store, track: Track, folder: Path) -> Facts:
        train, dev = (self._rows(store.table(key)) for key in (self.training.rows, self.training.dev))
        request = store, self.task, self.training, train, dev, folder, track(self.title)
        result = self.teacher.train(TrainRequest(*request, self.checkpoint_minutes))
        share_tree(folder)
        return result.model_dump(mode="json")

    def _rows(self, table: pd.DataFrame) -> LabelledRows:
        labels, targets, task = table["label"].to_numpy(), None, self.task
        if "soft_label" in table or task.is_multi_label:
            targets = task.indicators(labels)
        if "soft_label" in table and targets is not None:
            soft = table["soft_label"].notna().to_numpy()
            targets[soft] = table.loc[soft, "soft_label"].tolist()
        return LabelledRows(
            self.texts(table), labels, table["weight"].to_numpy(), targets, task.is_multi_label
        )


def usable(rows: pd.DataFrame, split: str) -> "pd.Series[bool]":
    """Rows to train, measure or publish on: not unlabelled, dropped or leaked."""
    return (rows["split"] == split) & (rows["weight"] > 0) & ~rows["leaked"]


def can_train(rows: pd.DataFrame) -> bool:
    return bool(usable(rows, "train").any() and usable(rows, "dev").any())


def plan_training(run: Run, members: Sequence[Member], rows: pd.DataFrame) -> dict[str, Teacher]:
    """The versions that training these members on these labels and weights will give."""
    if not can_train(rows):
        raise InputError(
            f"{run.dataset.name} needs labelled train and dev examples to train {members[0].name}."
        )
    return trained_versions(run, members, rows)


def trained_versions(run: Run, members: Sequence[Member], rows: pd.DataFrame) -> dict[str, Teacher]:
    prefix = "-".join([f"{run.dataset.name}/training", *run.dataset.generation])
    train, dev = (run.store.put_table(prefix, table) for table in _tables(run, rows))
    settings, planned, size = run.settings, {}, int(usable(rows, "train").sum())
    for member in members:
        rate = member.learning_rate or settings.training.learning_rate
        changes = {"learning_rate": rate, "epochs": member.base.epochs(settings, size)}
        training = Training(
            rows=train,
            dev=dev,
            recipe=settings.training.model_copy(update=changes),
            max_length=settings.max_length,
            device=settings.device,
            seed=settings.seed,
        )
        planned[member.name] = member.base.with_training(training)
    return planned


def _tables(run: Run, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    columns = ["revision_id", *run.dataset.task.stored_columns, "label", "weight"]
    train, dev = (rows.loc[usable(rows, split), columns] for split in ("train", "dev"))
    if not run.settings.policy.has_belief:
        return train, dev
    soft = rows.loc[usable(rows, "train"), "soft_label"]
    if soft.notna().any():
        train = train.assign(soft_label=soft.map(lambda one: list(map(float, one)) if np.ndim(one) else None))
    # Holding out makes new revisions, which must not keep a real run from using what its dry run trained.
    return train, dev.drop(columns="revision_id")


def training_jobs(run: Run, ensemble: Ensemble) -> list[Job]:
    return [
        TrainJob(
            title=f"Train {name}",
            output=teacher.artifact,
            task=run.dataset.task,
            teacher=teacher,
            training=teacher.training,
            checkpoint_minutes=run.settings.checkpoint_minutes,
        )
        for name, teacher in ensemble.models().items()
        if teacher.training
    ]
