"""A frozen sentence-transformers model, by its hub name or folder, under a cross-fitted linear head."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from urc2_tasks.artifacts import Store
from urc2_tasks.config import Settings
from urc2_tasks.core.model_store import local_copy
from urc2_tasks.core.throughput import (
    CHARACTERS_PER_TOKEN,
    NOMINAL,
    USUAL_WINDOW,
    encoder_tokens,
    expected_seconds,
    measured,
    record,
)
from urc2_tasks.core.workspace import Run
from urc2_tasks.methods.arrays import Floats, Mask
from urc2_tasks.models.teacher.data import TRIAL_TEXTS, Texts, TrainingResult
from urc2_tasks.models.teacher.windows import passages
from urc2_tasks.task import Task
from urc2_tasks.teachers.embedding_cache import EmbeddingCache
from urc2_tasks.teachers.spec import ScoreRequest, Teacher, TrainRequest

FIT_OPERATIONS = 2e6
"""For each row and class, over all the fits. They run on the CPU."""


class LinearTeacher(Teacher):
    needs_torch = True
    has_own_folds = True
    has_vectors = True
    scores_version = ("windows",)

    def train(self, request: TrainRequest) -> TrainingResult:
        from urc2_tasks.models.teacher.linear import train_linear

        train, dev, device, progress = request.train, request.dev, request.training.device, request.progress
        cache = EmbeddingCache(request.store, self.dataset, self.base, device, progress)
        cache.of([*chain(*train.texts, *dev.texts)])  # First, so that only the fit is timed.
        task = request.task
        began, size = time.monotonic(), _fit_size(train.texts, task)
        result = train_linear(
            cache.windows, task.classes, train, dev, request.folder, progress=progress, kind=task.kind
        )
        record(request.store, "fit", self.base, device, size, time.monotonic() - began)
        return result

    def score(self, request: ScoreRequest) -> tuple[Floats, Mask | bool]:
        from urc2_tasks.models.teacher.linear import score_linear

        store, texts, device, progress = request.store, request.texts, request.device, request.progress
        with store.folder(self.artifact) as head:
            if not request.is_prediction:
                cache = EmbeddingCache(store, self.dataset, self.base, device, progress)
                return score_linear(cache.windows, head, texts, by_fold=request.by_fold), cache.truncated(
                    texts
                )
            from urc2_tasks.models.embedding import embed_windows

            with local_copy(store, self.base) as base:
                return score_linear(
                    partial(embed_windows, base, device=device, progress=progress), head, texts
                ), False

    def vectors(self, store: Store, texts: Texts) -> Iterator[np.ndarray]:
        return map(EmbeddingCache(store, self.dataset, self.base, "cpu").stored, texts)

    def training_seconds(self, run: Run, texts: Texts) -> float:
        rate = measured(run.store, "fit", self.base, run.settings.device) or FIT_OPERATIONS / NOMINAL["cpu"]
        return rate * _fit_size(texts, run.dataset.task)

    def scoring_seconds(self, run: Run, texts: Texts, *, again: bool) -> float:
        """All its embedding, though its training job does most of that."""
        cache = EmbeddingCache(run.store, self.dataset, self.base, run.settings.device)
        return (
            0.0
            if again
            else expected_seconds(run, "embed", self.base, encoder_tokens(cache.missing([*chain(*texts)])))
        )

    def check(self, store: Store, task: Task, settings: Settings, *, trains: bool) -> None:
        from urc2_tasks.models.embedding import embed

        with local_copy(store, self.base) as base:
            embed(base, TRIAL_TEXTS, device=settings.device, progress=lambda done, total: None)


def _fit_size(texts: Texts, task: Task) -> float:
    """What the time of a fit grows with. A pair has four times the features of one text."""
    longest = (max(map(len, row)) // CHARACTERS_PER_TOKEN for row in zip(*texts, strict=True))
    windows = sum(len(passages(size, USUAL_WINDOW)[0]) if size > USUAL_WINDOW else 1 for size in longest)
    return windows * len(task.classes) * (len(texts) + 2 if len(texts) > 1 else 1)
