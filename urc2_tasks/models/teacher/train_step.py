"""One optimiser step of the paper's training recipe (appendix C.4), and the order in which rows are seen."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from torch import nn

from urc2_tasks.config import Precision, TrainingSettings
from urc2_tasks.models.device import BatchSizeLimit, native_low_precisions
from urc2_tasks.models.teacher.classifier import Classifier
from urc2_tasks.models.teacher.data import LabelledRows

POOLED_BATCHES = 8
"""Rows are grouped by length within this many batches: most padding goes, and the order stays random."""


def training_precision(settings: TrainingSettings, device: torch.device) -> Precision:
    if settings.precision == "auto":
        return next(iter(native_low_precisions(device)), "fp32")
    # fp16 gradients underflow without loss scaling, which accelerate has only on a GPU.
    return "fp32" if settings.precision == "fp16" and device.type == "cpu" else settings.precision


def learning_rate(step: int, steps: int, settings: TrainingSettings) -> float:
    """Linear warm-up, then cosine decay. Steps count from 1, and neither end wastes one at a rate of 0."""
    warmup = math.ceil(settings.warmup_share * steps)
    if step <= warmup:
        return settings.learning_rate * step / warmup
    return settings.learning_rate * (1 + math.cos(math.pi * (step - warmup - 1) / (steps - warmup))) / 2


def shuffled_batches(lengths: np.ndarray, settings: TrainingSettings, seed: int) -> Iterator[np.ndarray]:
    """Row numbers for every step of every epoch, longest first within a batch."""
    random, size = np.random.default_rng(seed), settings.batch_size
    for _ in range(settings.epochs):
        pools = _split(random.permutation(len(lengths)), size * POOLED_BATCHES)
        batches = _split(
            np.concatenate([pool[np.argsort(-lengths[pool], kind="stable")] for pool in pools]), size
        )
        yield from (batches[position] for position in random.permutation(len(batches)))


@contextmanager
def accelerated(device: torch.device, precision: Precision) -> Iterator[Any]:
    # accelerate remembers the first device and precision for the whole process, and has no public reset.
    AcceleratorState._reset_state(reset_partial_state=True)
    try:
        yield Accelerator(
            cpu=device.type == "cpu",
            mixed_precision="no" if precision == "fp32" else precision,
            gradient_accumulation_steps=1,
        )
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


@contextmanager
def repeatable(device: torch.device, seed: int) -> Iterator[None]:
    """Seed torch and ask a GPU for deterministic kernels; put both back afterwards."""
    on_gpu = device.type == "cuda"
    deterministic = torch.get_deterministic_debug_mode()
    # That mode would also fill each new tensor, at one more kernel apiece.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
            torch.set_deterministic_debug_mode(deterministic or "warn")
        try:
            yield
        finally:
            torch.set_deterministic_debug_mode(deterministic)


class Recipe:
    def __init__(
        self, classifier: Classifier, train: LabelledRows, settings: TrainingSettings, accelerator: Any
    ) -> None:
        self.classifier, self.settings, self.accelerator = classifier, settings, accelerator
        self._room = BatchSizeLimit(settings.micro_batch_size)
        self.rows = classifier.encoder.encode(train.texts)
        self.steps_per_epoch = math.ceil(len(train) / settings.batch_size)
        self.steps = settings.epochs * self.steps_per_epoch
        targets = train.labels if train.targets is None else train.targets.astype(np.float32)
        self._targets = torch.tensor(targets, device=classifier.device)
        # Scaled over the whole set, not per batch, so a light row is light whichever rows it is batched with.
        self._weights = torch.tensor(train.weights / train.weights.mean()).to(
            classifier.device, torch.float32
        )
        classifier.check_gradients()
        if settings.gradient_checkpointing and classifier.model.supports_gradient_checkpointing:
            classifier.recompute_activations()
        if classifier.device.type == "cuda":
            # The fused attention kernels sum their gradients in no fixed order.
            classifier.model.set_attn_implementation("eager")
        classifier.model, self._optimizer = accelerator.prepare(
            classifier.model, _adamw(classifier.model, settings)
        )

    def step(self, step: int, batch: np.ndarray) -> float:
        """Learn from one batch and return its loss. A loss that is not finite changes nothing."""
        model = self.classifier.model.train()
        for part in model.modules():
            if isinstance(part, nn.Embedding):
                # Without a gradient, AdamW keeps no state for a table and does not decay it.
                part.requires_grad_(step > self.settings.freeze_embeddings_steps)
        loss = self.accumulate(batch)
        if math.isfinite(loss):
            self.accelerator.clip_grad_norm_(model.parameters(), self.settings.max_grad_norm)
            for group in self._optimizer.param_groups:
                group["lr"] = learning_rate(step, self.steps, self.settings)
            self._optimizer.step()
        self._optimizer.zero_grad()
        return loss

    def accumulate(self, batch: np.ndarray) -> float:
        """Add up the gradient of the batch's weighted cross-entropy, a micro-batch at a time."""

        def learn(rows: Sequence[int]) -> torch.Tensor:
            part = list(rows)
            with self.accelerator.autocast():
                logits = self.classifier.logits([self.rows[row] for row in part])
            loss = (self._losses(logits, self._targets[part]) * self._weights[part]).sum() / len(batch)
            self.accelerator.backward(loss)
            return loss.detach()

        parts = self._room.in_pieces(batch.tolist(), learn, undo=self._optimizer.zero_grad)
        return torch.stack(parts).sum().item()

    def _losses(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        if self.classifier.multi_label:
            # Not smoothed, which would put a floor under the chance of every rare class.
            return nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(
                dim=1
            )
        smoothing = self.settings.label_smoothing
        return nn.functional.cross_entropy(logits, targets, label_smoothing=smoothing, reduction="none")

    def state(self) -> dict[str, Any]:
        """Everything that the next step depends on."""
        on_gpu, scaler = self.classifier.device.type == "cuda", self.accelerator.scaler
        return {
            "model": self.classifier.model.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "scaler": scaler and scaler.state_dict(),
            "random": torch.get_rng_state(),
            "gpu_random": torch.cuda.get_rng_state() if on_gpu else None,
            "micro_batch_size": self._room.limit,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.classifier.model.load_state_dict(state["model"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._room.limit = state["micro_batch_size"]
        torch.set_rng_state(state["random"])
        # A retry may land on other hardware.
        if state["scaler"] and self.accelerator.scaler:
            self.accelerator.scaler.load_state_dict(state["scaler"])
        if state["gpu_random"] is not None and self.classifier.device.type == "cuda":
            torch.cuda.set_rng_state(state["gpu_random"])


def _split(rows: np.ndarray, size: int) -> Sequence[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _adamw(model: nn.Module, settings: TrainingSettings) -> torch.optim.AdamW:
    matrices = [parameter for parameter in model.parameters() if parameter.ndim > 1]
    biases_and_norms = [parameter for parameter in model.parameters() if parameter.ndim <= 1]
    groups: list[dict[str, Any]] = [{"params": matrices}, {"params": biases_and_norms, "weight_decay": 0.0}]
    return torch.optim.AdamW(
        groups,
        betas=(0.9, settings.beta2),
        eps=settings.epsilon,
        weight_decay=settings.weight_decay,
        fused=True,
    )
