"""Class probabilities from a fine-tuned or frozen teacher, in the fastest precision that matches fp32."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from scipy.special import expit, softmax

from urc2_tasks.config import Precision, ScoringSettings
from urc2_tasks.errors import Urc2Error
from urc2_tasks.models.device import DTYPES, native_low_precisions
from urc2_tasks.models.teacher.classifier import Classifier
from urc2_tasks.models.teacher.data import Texts
from urc2_tasks.models.teacher.tokenize import Tokens, batches_within
from urc2_tasks.task import Progress

BLOCK_ROWS = 4096
MEAN_DRIFT, MAX_DRIFT = 0.01, 0.1
"""How far a low precision may move a row's most changed probability: on average, and at worst."""


def choose_precision(classifier: Classifier, sample: Texts, settings: ScoringSettings) -> Precision:
    """Candidates are tried in the device's fixed order and never timed, so the answer is repeatable."""
    if settings.precision != "auto":
        return settings.precision
    # fp16 first: it is as fast as bf16, and rounds an eighth as much.
    candidates = sorted(native_low_precisions(classifier.device), reverse=True)
    if not candidates or not len(sample[0]):
        return "fp32"
    rows = classifier.encoder.encode(sample)
    exact = predict(classifier, rows, "fp32", settings.token_budget)
    for candidate in candidates:
        logits = predict(_cast(classifier, candidate), rows, candidate, settings.token_budget)
        if _matches(logits, exact, settings, classifier.multi_label):
            return candidate
    return "fp32"


def score(
    classifier: Classifier,
    head: tuple[int, ...],
    texts: Texts,
    precision: Precision,
    budget: int,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's probabilities in the task's class order, and whether a part of it was not read."""
    quick, total, done = _cast(classifier, precision), len(texts[0]), 0
    probabilities, truncated = np.empty((total, len(head)), np.float32), np.zeros(total, bool)
    for positions, rows in _batches(classifier, texts, budget):
        logits = _logits(quick, rows, precision)
        if not np.isfinite(logits).all():
            # A text unlike any in the checked sample can still overflow.
            logits = _logits(classifier, rows, "fp32")
        if not np.isfinite(logits).all():
            raise Urc2Error(
                f"{classifier.checkpoint.source} gives scores that are not numbers, even in fp32."
            )
        probabilities[positions] = _chances(logits[:, head], classifier.multi_label)
        truncated[positions] = [row.truncated for row in rows]
        done += len(rows)
        progress(done, total)
    return probabilities, truncated


def predict(classifier: Classifier, rows: Sequence[Tokens], precision: Precision, budget: int) -> np.ndarray:
    """The logits of rows that are already tokenised."""
    logits = np.empty((len(rows), classifier.model.config.num_labels))
    for batch in batches_within(rows, budget):
        logits[batch] = _logits(classifier, [rows[row] for row in batch], precision)
    return logits


def _batches(classifier: Classifier, texts: Texts, budget: int) -> Iterator[tuple[np.ndarray, list[Tokens]]]:
    """Each block is tokenised while the model reads the one before."""

    def block(start: int) -> list[Tokens]:
        return classifier.encoder.encode([column[start : start + BLOCK_ROWS] for column in texts])

    with ThreadPoolExecutor(1) as tokeniser:
        ahead = tokeniser.submit(block, 0)
        for start in range(0, len(texts[0]), BLOCK_ROWS):
            rows, ahead = ahead.result(), tokeniser.submit(block, start + BLOCK_ROWS)
            for batch in batches_within(rows, budget):
                yield start + batch, [rows[row] for row in batch]


def _cast(classifier: Classifier, precision: Precision) -> Classifier:
    """bf16 is too coarse for the sums between layers, so it is left to autocast."""
    return classifier.halved() if precision == "fp16" else classifier


def _logits(classifier: Classifier, rows: Sequence[Tokens], precision: Precision) -> np.ndarray:
    if classifier.model.training:
        classifier.model.eval()
    mixed = classifier.model.dtype != DTYPES[precision]
    autocast = torch.autocast(classifier.device.type, DTYPES[precision], enabled=mixed)
    with torch.no_grad(), autocast:
        pieces = classifier.room.in_pieces(rows, classifier.logits, cost=max(1, *map(len, rows)))
        return torch.cat(pieces).cpu().double().numpy()


def _chances(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    return np.asarray(expit(logits) if multi_label else softmax(logits, axis=1))


def _matches(
    logits: np.ndarray, exact: np.ndarray, settings: ScoringSettings, multi_label: bool = False
) -> bool:
    if not (np.isfinite(logits).all() and np.isfinite(exact).all()):
        return False
    agreement = np.mean(
        (logits > 0) == (exact > 0) if multi_label else logits.argmax(axis=1) == exact.argmax(axis=1)
    )
    drift = np.abs(_chances(logits, multi_label) - _chances(exact, multi_label)).max(axis=1)
    return bool(
        agreement >= settings.min_agreement and drift.mean() <= MEAN_DRIFT and drift.max() <= MAX_DRIFT
    )
