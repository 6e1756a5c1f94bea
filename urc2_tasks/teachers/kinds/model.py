"""A Hugging Face classifier, by its hub name or folder. It trains a new head if none fits the classes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np

from urc2_tasks.artifacts import Facts, Store
from urc2_tasks.config import Settings, TeacherSettings
from urc2_tasks.core.model_store import local_copy
from urc2_tasks.core.throughput import expected_seconds, model_config, timed, tokens
from urc2_tasks.core.workspace import Run
from urc2_tasks.errors import InputError
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.methods.arrays import Floats, Mask
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.kept import kept
from urc2_tasks.models.teacher.data import Texts, TrainingResult
from urc2_tasks.models.teacher.heads import match_head
from urc2_tasks.models.teacher.preference import both_orders, in_both_orders, mirrored
from urc2_tasks.task import Task
from urc2_tasks.teachers.spec import Pin, ScoreRequest, Teacher, TrainRequest

MULTI_LABEL = "multi_label_classification"


class FineTunedTeacher(Teacher):
    needs_torch = True
    has_prior_knowledge = True
    scores_version = ("windows",)

    @classmethod
    def resolve(cls, entry: TeacherSettings, dataset: Dataset, store: Store, pin: Pin, encoding: str) -> Self:
        base = pin(entry.source, entry.revision)
        head = match_head(base, dataset.task, entry.labels)
        if head is not None and dataset.task.is_multi_label:
            # Many multi-label models do not say that they are, so `labels` may vouch for one.
            problem = model_config(store, base).get("problem_type")
            if problem != MULTI_LABEL and not entry.labels:
                head = None
            elif problem not in (MULTI_LABEL, None):
                raise InputError(
                    f"The task is multi-label, and the head of {base.source} is for {problem}. "
                    "Remove `labels`, and it gets a new head."
                )
        return cls(dataset=dataset.name, kind=entry.kind, base=base, head=head)

    def train(self, request: TrainRequest) -> TrainingResult:
        from urc2_tasks.models.teacher.train import Checkpoints, train_teacher

        store, training = request.store, request.training
        train, dev = request.train, request.dev
        if request.task.kind == "preference":
            train, dev = both_orders(train), both_orders(dev)
        size = tokens(train.texts, training.max_length) * training.recipe.epochs
        with (
            local_copy(store, self.base) as base,
            timed(store, "train", self.base, training.device, size, request.progress) as progress,
        ):
            return train_teacher(
                *(base, self.head, request.task.classes, train, dev, request.folder),
                settings=training.recipe,
                max_length=training.max_length,
                device=training.device,
                seed=training.seed,
                progress=progress,
                checkpoints=Checkpoints(store, self.checkpoints, request.checkpoint_minutes),
            )

    def score(self, request: ScoreRequest) -> tuple[Floats, Mask]:
        from urc2_tasks.models.device import memory_advice, pick_device
        from urc2_tasks.models.teacher.classifier import Classifier
        from urc2_tasks.models.teacher.score import choose_precision, score

        store, settings, key, task = request.store, request.settings, request.precision_key, request.task
        texts = in_both_orders(request.texts) if task.kind == "preference" else request.texts

        def load() -> tuple[Classifier, tuple[int, ...]]:
            device, window = pick_device(request.device), request.max_length
            with self._weights(store, len(task.classes)) as (checkpoint, head):
                return Classifier(checkpoint, window, device, multi_label=task.is_multi_label), head

        with memory_advice(self.base):
            classifier, head = kept((self.fingerprint, request.max_length, request.device), load)

            def choose(*_: object) -> Facts:
                total = request.total or len(request.texts[0])
                return {"precision": choose_precision(classifier, request.sample(), settings, total)}

            precision = (store.make(key, choose).facts if key else choose())["precision"]
            sample = request.sample() if precision == "int8" else ()
            size = 0 if request.is_prediction else tokens(texts, request.max_length)
            with timed(store, "score", self.base, request.device, size, request.progress) as progress:
                chances, cut = score(
                    classifier, head, texts, precision, settings.token_budget, progress, sample
                )
        if task.kind != "preference":
            return chances, cut
        given, other = np.split(chances, 2)
        return (given + mirrored(other)) / 2, np.logical_or(*np.split(cut, 2))

    def epochs(self, settings: Settings, rows: int) -> int:
        """A new output layer learns little in the few steps that the usual epochs give a small round."""
        if self.head is not None or not rows:
            return settings.training.epochs
        steps_per_epoch = math.ceil(rows / settings.training.batch_size)
        return max(settings.training.epochs, math.ceil(settings.new_head_steps / steps_per_epoch))

    def training_seconds(self, run: Run, texts: Texts) -> float:
        size = tokens(texts, run.settings.max_length) * self.epochs(run.settings, len(texts[0]))
        size *= _orders(run)
        # The backward pass costs two forward ones, and checkpointing a third.
        return expected_seconds(
            run, "train", self.base, size, 3 + run.settings.training.gradient_checkpointing
        )

    def scoring_seconds(self, run: Run, texts: Texts, *, again: bool) -> float:
        return expected_seconds(
            run, "score", self.base, tokens(texts, run.settings.max_length) * _orders(run)
        )

    def check(self, store: Store, task: Task, settings: Settings, *, trains: bool) -> None:
        from urc2_tasks.models.teacher.train import try_teacher

        with local_copy(store, self.base) as base:
            try_teacher(base, task, settings, trains=trains)

    @contextmanager
    def _weights(self, store: Store, classes: int) -> Iterator[tuple[Checkpoint, tuple[int, ...]]]:
        """Those to score with, and their output for each class."""
        if self.training is None and self.head is not None:
            with local_copy(store, self.base) as base:
                yield base, self.head
        else:
            with store.folder(self.artifact) as folder:
                yield Checkpoint(source=str(folder), digest=self.fingerprint), tuple(range(classes))


def _orders(run: Run) -> int:
    return 2 if run.dataset.task.kind == "preference" else 1
