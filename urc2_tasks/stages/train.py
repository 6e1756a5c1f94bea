"""Training a teacher from its base checkpoint, before its first scores or as a refresh."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from urc2_tasks.artifacts import Facts, Store
from urc2_tasks.errors import InputError
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.rows import LabelledRows
from urc2_tasks.stages.checkpoints import Checkpoints
from urc2_tasks.stages.job import Job, Track
from urc2_tasks.stages.shipping import at_hand
from urc2_tasks.stages.sources import Member
from urc2_tasks.stages.teacher import Ensemble, Teacher, Training
from urc2_tasks.stages.workspace import Run


class TrainJob(Job):
    teacher: Teacher
    training: Training
    checkpoint_minutes: float = 10

    def execute(self, store: Store, track: Track) -> None:
        checkpoints = Checkpoints(store, self.teacher.checkpoints, self.checkpoint_minutes)
        with at_hand(store, self.teacher.base) as base:
            store.make(self.output, partial(self._train, store, track, base, checkpoints))
        checkpoints.clear()

    def _train(
        self, store: Store, track: Track, base: Checkpoint, checkpoints: Checkpoints, folder: Path
    ) -> Facts:
        training, classes = self.training, self.task.classes
        train, dev = (self._rows(store.table(key)) for key in (training.rows, training.dev))
        progress = track(self.title)
        if self.teacher.kind == "embedding":
            from urc2_tasks.models.linear import train_linear

            result = train_linear(
                base, classes, train, dev, folder, device=training.device, progress=progress
            )
        else:
            from urc2_tasks.models.training import train_teacher

            result = train_teacher(
                *(base, self.teacher.head, classes, train, dev, folder),
                settings=training.recipe,
                max_length=training.max_length,
                device=training.device,
                seed=training.seed,
                progress=progress,
                checkpoints=checkpoints,
            )
        return result.model_dump(mode="json")

    def _rows(self, table: pd.DataFrame) -> LabelledRows:
        return LabelledRows(self.texts(table), table["label"].to_numpy(), table["weight"].to_numpy())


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
    columns = ["revision_id", "text_a", "text_b", "label", "weight"]
    train, dev = (
        run.store.put_table(f"{run.dataset.name}/training", rows.loc[usable(rows, split), columns])
        for split in ("train", "dev")
    )
    settings, planned = run.settings, {}
    for member in members:
        rate = member.learning_rate or settings.training.learning_rate
        training = Training(
            rows=train,
            dev=dev,
            recipe=settings.training.model_copy(update={"learning_rate": rate}),
            max_length=settings.max_length,
            device=settings.device,
            seed=settings.seed,
        )
        planned[member.name] = member.base.with_training(training)
    return planned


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
        for name, teacher in ensemble.teachers.items()
        if teacher.training
    ]
