"""`true` for a cross-fitted linear model on character n-grams. It needs no download and no torch."""

from collections.abc import Iterator
from itertools import chain
from typing import Self

import numpy as np

from urc2_tasks.artifacts import Store
from urc2_tasks.config import TeacherSettings
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.teacher.data import Texts, TrainingResult
from urc2_tasks.teachers.spec import Pin, ScoreRequest, Teacher, TrainRequest

WIDTH = 256
SECONDS_TO_READ, SECONDS_TO_FIT = 1e-6, 5e-7
"""For a character, and for a character and a class."""


class NgramTeacher(Teacher):
    setting = bool
    has_own_folds = True
    has_vectors = True

    @classmethod
    def resolve(cls, entry: TeacherSettings, dataset: Dataset, store: Store, pin: Pin, encoding: str) -> Self:
        return cls(
            dataset=dataset.name, kind=entry.kind, base=Checkpoint(source="character n-grams", digest="1")
        )

    def train(self, request: TrainRequest) -> TrainingResult:
        from urc2_tasks.models.teacher.ngrams import train_ngrams

        classes, folder = request.task.classes, request.folder
        return train_ngrams(
            classes, request.train, request.dev, folder, progress=request.progress, kind=request.task.kind
        )

    def score(self, request: ScoreRequest) -> tuple[Floats, bool]:
        from urc2_tasks.models.teacher.ngrams import score_ngrams

        with request.store.folder(self.artifact) as folder:
            probabilities = score_ngrams(folder, request.texts, by_fold=request.by_fold)
        request.progress(len(probabilities), len(probabilities))
        return probabilities, False

    def vectors(self, store: Store, texts: Texts) -> Iterator[np.ndarray]:
        from urc2_tasks.models.teacher.ngrams import latent_vectors

        return (latent_vectors(column, WIDTH) for column in texts)

    def training_seconds(self, run: Run, texts: Texts) -> float:
        return _size(texts) * (2 * SECONDS_TO_READ + SECONDS_TO_FIT * len(run.dataset.task.classes))

    def scoring_seconds(self, run: Run, texts: Texts, *, again: bool) -> float:
        return _size(texts) * SECONDS_TO_READ


def _size(texts: Texts) -> int:
    return sum(map(len, chain(*texts)))
