"""Fine-tune a teacher on weighted labels, keeping the weights with the lowest dev NLL."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from urc2_tasks.artifacts import Store
from urc2_tasks.config import Device, Precision, Settings, TrainingSettings
from urc2_tasks.errors import DamagedError
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.device import pick_device
from urc2_tasks.models.teacher.classifier import Classifier, loaded
from urc2_tasks.models.teacher.data import (
    TRIAL_TEXTS,
    LabelledRows,
    TrainingResult,
    collapse,
    log_chances,
    require_rows,
)
from urc2_tasks.models.teacher.score import predict
from urc2_tasks.models.teacher.train_step import (
    Recipe,
    accelerated,
    repeatable,
    shuffled_batches,
    training_precision,
)
from urc2_tasks.task import Progress, Task

log = logging.getLogger(__name__)

FILE = "state.pt"


class Checkpoints:
    """Keeps the state of a training, so that one which is cut off ends as if it had not been."""

    def __init__(self, store: Store, prefix: str, minutes: float) -> None:
        self._store, self._prefix, self._seconds = store, prefix, minutes * 60
        self._saved_at = time.monotonic()

    def resume(self, load: Callable[[Path], None]) -> None:
        for key in reversed(self._store.finished_under(self._prefix)):
            try:
                with self._store.folder(key) as folder:
                    load(folder / FILE)
            except DamagedError as error:
                log.warning("%s", error)
            else:
                log.info("Resuming after step %d.", int(key.rpartition("/")[2]))
                return

    def offer(self, step: int, save: Callable[[Path], None]) -> None:
        if time.monotonic() - self._saved_at < self._seconds:
            return
        newest = f"{self._prefix}/{step:09}"
        self._store.make(newest, lambda folder: save(folder / FILE))
        for key in self._store.finished_under(self._prefix):
            if key < newest:
                self._store.remove(key)
        self._saved_at = time.monotonic()


def train_teacher(
    checkpoint: Checkpoint,
    head: tuple[int, ...] | None,
    classes: Sequence[str],
    train: LabelledRows,
    dev: LabelledRows,
    folder: Path,
    *,
    settings: TrainingSettings,
    max_length: int,
    device: Device,
    seed: int,
    progress: Progress,
    checkpoints: Checkpoints | None = None,
) -> TrainingResult:
    """Save a model whose outputs are `classes`, in order. `head=None` starts from a new output layer."""
    # Training sees the classes sorted by name, so neither the task's order nor the model's changes a bit.
    names = sorted(classes)
    ranks = [names.index(name) for name in classes]
    train, dev = (_renumbered(rows.counted(), ranks) for rows in (train, dev))
    require_rows(train)
    target, new_outputs = pick_device(device), len(names) if head is None else None
    precision = training_precision(settings, target)
    with (
        repeatable(target, seed),
        accelerated(target, precision) as accelerator,
        loaded(checkpoint, max_length, device, new_outputs, multi_label=train.multi_label) as classifier,
    ):
        outputs = range(len(names)) if head is None else [head[classes.index(name)] for name in names]
        classifier.select_outputs(outputs, names)
        if head is None and train.multi_label and train.targets is not None:
            classifier.start_from((train.weights @ train.targets + 0.5) / (train.weights.sum() + 1))
        best = _BestWeights(classifier, dev, names, settings, precision)
        result = _Fit(Recipe(classifier, train, settings, accelerator), best).run(seed, progress, checkpoints)
        classifier.model = accelerator.unwrap_model(classifier.model, keep_fp32_wrapper=False)
    classifier.select_outputs(ranks, classes)
    classifier.save(folder)
    return result


def try_teacher(checkpoint: Checkpoint, task: Task, settings: Settings, *, trains: bool) -> None:
    """One made-up example, to see that the model loads, answers and can learn."""
    new_outputs, device = None if checkpoint.outputs else len(task.classes), pick_device(settings.device)
    texts = [[text] for text in islice(cycle(TRIAL_TEXTS), len(task.fields))]
    row = LabelledRows(texts, np.zeros(1, int), np.ones(1))
    with (
        repeatable(device, settings.seed),
        loaded(checkpoint, settings.max_length, settings.device, new_outputs) as classifier,
    ):
        predict(classifier, classifier.encoder.encode(row.texts), "fp32", 1)
        if trains:
            with accelerated(device, training_precision(settings.training, device)) as accelerator:
                Recipe(classifier, row, settings.training, accelerator).step(1, np.arange(1))


class _BestWeights:
    """The weights with the lowest dev NLL so far, or the latest when there is no dev set.

    The starting weights are no candidate. They are kept only so that a run that diverges saves finite ones.
    """

    STATE = ("_weights", "step", "misses", "nll", "collapse")

    def __init__(
        self,
        classifier: Classifier,
        dev: LabelledRows,
        classes: Sequence[str],
        settings: TrainingSettings,
        precision: Precision,
    ) -> None:
        self._classifier, self._dev, self._classes = classifier, dev, classes
        self._rows = classifier.encoder.encode(dev.texts)
        self._token_budget = settings.micro_batch_size * classifier.encoder.limit
        self._weights = [weight.detach().to("cpu", copy=True) for weight in classifier.model.parameters()]
        self.precision = precision
        self.step = self.misses = 0
        self.nll: float | None = None
        self.collapse: str | None = None

    def consider(self, step: int) -> dict[str, float]:
        """Evaluate the present weights. Raises FloatingPointError if they have diverged."""
        logits = predict(self._classifier, self._rows, self.precision, self._token_budget)
        finite = all(weight.isfinite().all() for weight in self._classifier.model.parameters())
        if not (finite and np.isfinite(logits).all()):
            raise FloatingPointError
        if not len(self._dev):
            self._keep(step)
            return {}
        log_probabilities = log_chances(logits, self._dev.multi_label)
        nll = self._dev.nll(log_probabilities)
        self.misses += 1
        if self.nll is None or nll < self.nll:
            self._keep(step)
            self.nll, self.collapse = nll, collapse(self._dev, log_probabilities, self._classes)
        return {"dev_nll": nll, "dev_accuracy": self._dev.accuracy(logits)}

    @torch.no_grad()
    def restore(self) -> None:
        for kept, weight in zip(self._weights, self._classifier.model.parameters(), strict=True):
            weight.copy_(kept)

    @torch.no_grad()
    def _keep(self, step: int) -> None:
        self.step, self.misses = step, 0
        for kept, weight in zip(self._weights, self._classifier.model.parameters(), strict=True):
            kept.copy_(weight)


class _Fit:
    def __init__(self, recipe: Recipe, best: _BestWeights) -> None:
        self.recipe, self.best = recipe, best
        self.step = 0
        self.history: list[dict[str, int | float]] = []
        self.losses: list[float] = []

    def run(self, seed: int, progress: Progress, checkpoints: Checkpoints | None) -> TrainingResult:
        recipe, best, divergence = self.recipe, self.best, None
        batches = shuffled_batches(np.array([len(row) for row in recipe.rows]), recipe.settings, seed)
        if checkpoints:
            checkpoints.resume(self._load)
        try:
            for batch in islice(batches, self.step, None):
                self._learn(batch)
                progress(self.step, recipe.steps)
                if best.misses >= recipe.settings.patience:
                    break
                if checkpoints:
                    checkpoints.offer(self.step, self._save)
        except FloatingPointError:
            divergence = (
                f"Training diverged to NaN at step {self.step:,} of {recipe.steps:,}, in {best.precision}. "
                "Lower the learning rate, or train in a higher precision."
            )
        best.restore()
        return TrainingResult(
            steps=self.step,
            best_step=best.step,
            dev_nll=best.nll,
            history=self.history,
            precision=best.precision,
            stopped_early=self.step < recipe.steps,
            problem=divergence or best.collapse,
        )

    def _learn(self, batch: np.ndarray) -> None:
        self.step += 1
        self.losses.append(self.recipe.step(self.step, batch))
        if not math.isfinite(self.losses[-1]):
            raise FloatingPointError
        if _evaluation_is_due(
            self.step, self.recipe.steps_per_epoch, self.recipe.settings.evaluations_per_epoch
        ):
            trained = {"step": self.step, "train_loss": float(np.mean(self.losses))}
            self.history.append(trained | self.best.consider(self.step))
            self.losses.clear()

    def _save(self, path: Path) -> None:
        best = {name: getattr(self.best, name) for name in self.best.STATE}
        with path.open("wb") as file:
            try:
                torch.save([self.step, self.history, self.losses, self.recipe.state(), best], file)
            except RuntimeError as error:  # torch hides a full disk behind "unexpected pos".
                raise error.__context__ or error from None

    def _load(self, path: Path) -> None:
        saved: list[Any] = torch.load(path, map_location="cpu", weights_only=True)
        self.step, self.history, self.losses, recipe, best = saved
        self.recipe.restore(recipe)
        vars(self.best).update(best)


def _evaluation_is_due(step: int, steps_per_epoch: int, per_epoch: int) -> bool:
    """Evenly spaced, and always at the end of an epoch."""
    return step * per_epoch // steps_per_epoch > (step - 1) * per_epoch // steps_per_epoch


def _renumbered(rows: LabelledRows, ranks: Sequence[int]) -> LabelledRows:
    targets = None if rows.targets is None else rows.targets[:, np.argsort(ranks)]
    labels = rows.labels if rows.multi_label else np.array(ranks, np.int64)[rows.labels]
    return replace(rows, labels=labels, targets=targets)
