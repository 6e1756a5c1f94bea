"""Class probabilities from a fine-tuned or frozen teacher, in the fastest precision that matches fp32."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import torch
from scipy.special import expit, softmax

from urc2_tasks.config import Precision, ScoringSettings
from urc2_tasks.errors import Urc2Error
from urc2_tasks.models.device import DTYPES, MAX_DRIFT, MEAN_DRIFT, native_low_precisions
from urc2_tasks.models.int8 import CLOSE_CALL, MOST_CLOSE_CALLS
from urc2_tasks.models.teacher.classifier import Classifier
from urc2_tasks.models.teacher.data import Texts
from urc2_tasks.models.teacher.tokenize import Tokens, batches_within
from urc2_tasks.task import Progress

BLOCK_ROWS = 4096
INT8_LEAST_ROWS = 4000
"""With fewer, fitting int8 and checking it would cost much of what it saves."""
INT8_LEAST_WIDTH = 768
"""A narrower model spends less of its time in the products, and more in rounding their inputs."""
FITTED_ROWS, FITTED_TOKENS = 48, 6144
"""The most of a sample to which int8 is fitted. It is checked on the rest."""
INT8_TOKENS = 1024
"""In a batch. int8 makes more passes over its activations, which should stay in the processor's cache."""

ScoringPrecision = Precision | Literal["int8"]
Scored = tuple[np.ndarray, list[Tokens], np.ndarray]
"""Some rows' numbers, tokens and logits."""


def choose_precision(
    classifier: Classifier, sample: Texts, settings: ScoringSettings, total: int = 0
) -> ScoringPrecision:
    """Candidates are tried in the device's fixed order and never timed, so the answer is repeatable.

    `total` is the number of rows that are to be scored.
    """
    if settings.precision != "auto":
        return "fp32" if settings.precision == "int8" and not classifier.takes_int8 else settings.precision
    # fp16 first: it is as fast as bf16, and rounds an eighth as much.
    candidates = sorted(native_low_precisions(classifier.device), reverse=True)
    tries_int8 = total >= INT8_LEAST_ROWS and len(sample[0]) > FITTED_ROWS and _suits_int8(classifier)
    if not (candidates or tries_int8) or not len(sample[0]):
        return "fp32"
    rows = classifier.encoder.encode(sample)
    exact = predict(classifier, rows, "fp32", settings.token_budget)
    for candidate in candidates:
        logits = predict(_cast(classifier, candidate), rows, candidate, settings.token_budget)
        if _matches(logits, exact, settings, classifier.multi_label):
            return candidate
    return "int8" if tries_int8 and _int8_matches(classifier, rows, exact, settings) else "fp32"


def score(
    classifier: Classifier,
    head: tuple[int, ...],
    texts: Texts,
    precision: ScoringPrecision,
    budget: int,
    progress: Progress,
    sample: Texts = (),
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's probabilities in the task's class order, and whether a part of it was not read.

    int8 is fitted to the `sample` that it was chosen on, or else to the first texts.
    """
    total, done = len(texts[0]), 0
    probabilities, truncated = np.empty((total, len(head)), np.float32), np.zeros(total, bool)
    if precision != "int8":
        scored = _in_floats(classifier, texts, precision, budget)
    elif total and classifier.takes_int8:
        scored = _in_int8(classifier, head, texts, budget, sample if sample and len(sample[0]) else texts)
    else:  # Shards can run on unlike machines.
        scored = _in_floats(classifier, texts, "fp32", budget)
    for positions, rows, logits in scored:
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


def _in_floats(classifier: Classifier, texts: Texts, precision: Precision, budget: int) -> Iterator[Scored]:
    quick = _cast(classifier, precision)
    for start, block in _blocks(classifier, texts):
        for batch in batches_within(block, budget):
            logits = _logits(quick, rows := [block[row] for row in batch], precision)
            if not np.isfinite(logits).all():
                # A text unlike any in the checked sample can still overflow.
                logits = _logits(classifier, rows, "fp32")
            yield start + batch, rows, logits


def _in_int8(
    classifier: Classifier, head: tuple[int, ...], texts: Texts, budget: int, sample: Texts
) -> Iterator[Scored]:
    first = classifier.encoder.encode([column[:FITTED_ROWS] for column in sample])
    quick = classifier.quantised(_fitted(first))
    for start, block in _blocks(classifier, texts):
        again: list[int] = []
        for batch, logits in _int8_batches(quick, block, budget):
            is_close = _close_calls(logits[:, head], classifier.multi_label)
            again += batch[is_close].tolist()
            yield start + batch[~is_close], [block[row] for row in batch[~is_close]], logits[~is_close]
        for batch in batches_within([block[row] for row in again], budget):
            positions = np.array(again)[batch]
            rows = [block[row] for row in positions]
            yield start + positions, rows, _logits(classifier, rows, "fp32")


def _int8_batches(
    quick: Classifier, rows: Sequence[Tokens], budget: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """No padding: it moves attention's last bits, and rounding would then tie a score to its batch."""
    for batch in batches_within(rows, min(budget, INT8_TOKENS), pads=False):
        yield batch, _logits(quick, [rows[row] for row in batch], "fp32")


def _suits_int8(classifier: Classifier) -> bool:
    """DeBERTa gains about a tenth, and a rare row moves further than a sample would show."""
    config = classifier.model.config
    if not classifier.takes_int8 or config.model_type == "deberta-v2":
        return False
    return bool(config.hidden_size >= INT8_LEAST_WIDTH)


def _fitted(rows: Sequence[Tokens]) -> Sequence[Tokens]:
    within = np.cumsum([len(row) for row in rows[:FITTED_ROWS]]) <= FITTED_TOKENS
    return rows[: max(1, int(within.sum()))]


def _close_calls(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    """They include the rows whose logits are not numbers."""
    gaps = np.abs(logits) if multi_label else np.diff(np.sort(logits, axis=1)[:, -2:], axis=1)
    return np.asarray((gaps < CLOSE_CALL).any(axis=1) | ~np.isfinite(logits).all(axis=1))


def _int8_matches(
    classifier: Classifier, rows: Sequence[Tokens], exact: np.ndarray, settings: ScoringSettings
) -> bool:
    """With its close calls put right, as in scoring, and on the rows that it was not fitted to."""
    if _close_calls(exact, classifier.multi_label).mean() > MOST_CLOSE_CALLS:
        return False
    fitted = _fitted(rows)
    quick, rows, exact = classifier.quantised(fitted), rows[len(fitted) :], exact[len(fitted) :]
    logits = np.empty_like(exact)
    for batch, found in _int8_batches(quick, rows, settings.token_budget):
        logits[batch] = found
    is_close = _close_calls(logits, classifier.multi_label)
    logits[is_close] = exact[is_close]
    return bool(is_close.mean() <= MOST_CLOSE_CALLS) and _matches(
        logits, exact, settings, classifier.multi_label
    )


def _blocks(classifier: Classifier, texts: Texts) -> Iterator[tuple[int, list[Tokens]]]:
    """Each block and its first row's number. It is tokenised while the model reads the one before."""

    def block(start: int) -> list[Tokens]:
        return classifier.encoder.encode([column[start : start + BLOCK_ROWS] for column in texts])

    with ThreadPoolExecutor(1) as tokeniser:
        ahead = tokeniser.submit(block, 0)
        for start in range(0, len(texts[0]), BLOCK_ROWS):
            rows, ahead = ahead.result(), tokeniser.submit(block, start + BLOCK_ROWS)
            yield start, rows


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
