"""Fine-tune a teacher on weighted labels, keeping the weights with the lowest dev NLL."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.special import log_softmax

from urc2_tasks.config import Device, Precision, TrainingSettings
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.classifier import Classifier, memory_advice
from urc2_tasks.models.device import pick_device
from urc2_tasks.models.recipe import Recipe, accelerated, repeatable, shuffled_batches, training_precision
from urc2_tasks.models.rows import LabelledRows, TrainingResult, collapse, require_rows
from urc2_tasks.models.scoring import predict
from urc2_tasks.task import Progress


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
) -> TrainingResult:
    """Save a model whose outputs are `classes`, in order. `head=None` starts from a new output layer."""
    # Training sees the classes sorted by name, so neither the task's order nor the model's changes a bit.
    names = sorted(classes)
    ranks = [names.index(name) for name in classes]
    train, dev = (_renumbered(rows.counted(), ranks) for rows in (train, dev))
    require_rows(train)
    target = pick_device(device)
    precision = training_precision(settings, target)
    with (
        repeatable(target, seed),
        accelerated(target, precision) as accelerator,
        memory_advice(checkpoint, "training.micro_batch_size"),
    ):
        classifier = Classifier(checkpoint, max_length, target, len(names) if head is None else None)
        outputs = range(len(names)) if head is None else [head[classes.index(name)] for name in names]
        classifier.select_outputs(outputs, names)
        best = _BestWeights(classifier, dev, names, settings, precision)
        result = _fit(Recipe(classifier, train, settings, accelerator), best, seed, progress)
        classifier.model = accelerator.unwrap_model(classifier.model, keep_fp32_wrapper=False)
    classifier.select_outputs(ranks, classes)
    classifier.save(folder)
    return result


class _BestWeights:
    """The weights with the lowest dev NLL so far, or the latest when there is no dev set.

    The starting weights are no candidate. They are kept only so that a run that diverges saves finite ones.
    """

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
        nll = self._dev.nll(log_softmax(logits, axis=1))
        self.misses += 1
        if self.nll is None or nll < self.nll:
            self._keep(step)
            self.nll, self.collapse = nll, collapse(self._dev, logits, self._classes)
        return {"dev_nll": nll, "dev_accuracy": float(np.mean(logits.argmax(axis=1) == self._dev.labels))}

    @torch.no_grad()
    def restore(self) -> None:
        for kept, weight in zip(self._weights, self._classifier.model.parameters(), strict=True):
            weight.copy_(kept)

    @torch.no_grad()
    def _keep(self, step: int) -> None:
        self.step, self.misses = step, 0
        for kept, weight in zip(self._weights, self._classifier.model.parameters(), strict=True):
            kept.copy_(weight)


def _fit(recipe: Recipe, best: _BestWeights, seed: int, progress: Progress) -> TrainingResult:
    settings, lengths = recipe.settings, np.array([len(row) for row in recipe.rows])
    history: list[dict[str, int | float]] = []
    losses: list[float] = []
    step, divergence = 0, None
    try:
        for step, batch in enumerate(shuffled_batches(lengths, settings, seed), start=1):
            losses.append(recipe.step(step, batch))
            if not math.isfinite(losses[-1]):
                raise FloatingPointError
            if _evaluation_is_due(step, recipe.steps_per_epoch, settings.evaluations_per_epoch):
                history.append({"step": step, "train_loss": float(np.mean(losses))} | best.consider(step))
                losses.clear()
            progress(step, recipe.steps)
            if best.misses >= settings.patience:
                break
    except FloatingPointError:
        divergence = (
            f"Training diverged to NaN at step {step:,} of {recipe.steps:,}, in {best.precision}. "
            "Lower the learning rate, or train in a higher precision."
        )
    best.restore()
    return TrainingResult(
        steps=step,
        best_step=best.step,
        dev_nll=best.nll,
        history=history,
        precision=best.precision,
        stopped_early=step < recipe.steps,
        problem=divergence or best.collapse,
    )


def _evaluation_is_due(step: int, steps_per_epoch: int, per_epoch: int) -> bool:
    """Evenly spaced, and always at the end of an epoch."""
    return step * per_epoch // steps_per_epoch > (step - 1) * per_epoch // steps_per_epoch


def _renumbered(rows: LabelledRows, ranks: Sequence[int]) -> LabelledRows:
    return replace(rows, labels=np.array(ranks, np.int64)[rows.labels])
