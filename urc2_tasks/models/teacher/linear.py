"""A teacher that trains in seconds: logistic regression on frozen sentence embeddings, cross-fitted."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from urc2_tasks.methods.logistic import Axes, fit_head
from urc2_tasks.models.teacher.data import (
    LabelledRows,
    Texts,
    TrainingResult,
    collapse,
    log_chances,
    require_rows,
)
from urc2_tasks.models.teacher.folds import FOLDS, Folds
from urc2_tasks.task import Progress

FILE_NAME = "linear.npz"
C_VALUES = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)
"""Inverse strengths of the L2 penalty, tried in order until dev NLL has twice failed to improve."""
C_WITHOUT_DEV = 10.0
PATIENCE = 2
BLOCK_ROWS = 8192

Embed = Callable[[Sequence[str]], np.ndarray]


def train_linear(
    embed: Embed,
    classes: Sequence[str],
    train: LabelledRows,
    dev: LabelledRows,
    folder: Path,
    *,
    progress: Progress,
) -> TrainingResult:
    """A step of the result is one value of C."""
    train, dev = train.counted(), dev.counted()
    require_rows(train)
    texts = [[*first, *second] for first, second in zip(train.texts, dev.texts, strict=True)]
    features, dev_features = np.split(features_of(_embed(embed, texts)), [len(train)])
    mass, axes = class_mass(train, len(classes)), Axes.of(features)
    multi_label = train.multi_label

    def fit(c: float, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return fit_head(features[rows], mass[rows], c, axes, train.weights[rows] if multi_label else None)

    history, best, whole = _search(fit, dev_features, dev)
    folds = Folds.of(train.texts[0], dev.texts[0], embed)
    numbers, fitted = folds.heads(train.texts[0]), []
    for left_out in range(FOLDS):
        progress(left_out, FOLDS)
        # Not started from the head of all rows, which would carry over the fold's own labels.
        fitted.append(fit(history[best]["c"], numbers != left_out))
    progress(FOLDS, FOLDS)
    heads = np.stack([*fitted, whole])
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / FILE_NAME, heads=heads, multi_label=multi_label, **vars(folds))
    log_probabilities = log_chances(
        _cross_fitted(heads, folds.heads(dev.texts[0]), dev_features), multi_label
    )
    return TrainingResult(
        steps=len(history),
        best_step=best + 1,
        dev_nll=dev.nll(log_probabilities) if len(dev) else None,
        history=history,
        precision="fp32",
        stopped_early=bool(len(dev)) and len(history) < len(C_VALUES),
        problem=collapse(dev, log_probabilities, classes),
    )


def score_linear(embed: Embed, folder: Path, texts: Texts, *, by_fold: bool = False) -> np.ndarray:
    with np.load(folder / FILE_NAME, allow_pickle=False) as saved:
        heads, numbers = saved["heads"], Folds.load(saved).heads(texts[0], by_fold=by_fold)
        multi_label = bool(saved.get("multi_label", False))
    vectors = _embed(embed, texts)
    probabilities = np.empty((len(numbers), heads.shape[1]), np.float32)
    for start in range(0, len(numbers), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        features = features_of([column[block] for column in vectors])
        probabilities[block] = np.exp(
            log_chances(_cross_fitted(heads, numbers[block], features), multi_label)
        )
    return probabilities


def _embed(embed: Embed, texts: Texts) -> list[np.ndarray]:
    return np.split(embed([text for column in texts for text in column]), len(texts))


def class_mass(train: LabelledRows, classes: int) -> np.ndarray:
    """Each row's weight, shared out over the classes."""
    targets = np.eye(classes)[train.labels] if train.targets is None else train.targets
    mass: np.ndarray = targets * train.weights[:, None]
    return mass


def features_of(vectors: list[np.ndarray]) -> np.ndarray:
    if len(vectors) == 1:
        return vectors[0]
    u, v = vectors
    # The product of two unit vectors is tiny; rescaled, it feels the same penalty as the other parts.
    return np.hstack([u, v, np.abs(u - v), u * v * u.shape[1] ** 0.5])


def _search(
    fit: Callable[[float], np.ndarray], dev_features: np.ndarray, dev: LabelledRows
) -> tuple[list[dict[str, int | float]], int, np.ndarray]:
    """Every value of C that was tried, the position of the best, and its head."""
    if not len(dev):
        return [{"step": 1, "c": C_WITHOUT_DEV}], 0, fit(C_WITHOUT_DEV)
    history: list[dict[str, int | float]] = []
    heads, best = [], 0
    for position, c in enumerate(C_VALUES):
        heads.append(fit(c))
        nll = dev.nll(log_chances(_apply(heads[-1], dev_features), dev.multi_label))
        history.append({"step": position + 1, "c": c, "dev_nll": nll})
        if history[-1]["dev_nll"] < history[best]["dev_nll"]:
            best = position
        if position - best >= PATIENCE:
            break
    return history, best, heads[best]


def _apply(head: np.ndarray, features: np.ndarray) -> np.ndarray:
    return np.asarray(features @ head[:, :-1].T + head[:, -1])


def _cross_fitted(heads: np.ndarray, numbers: np.ndarray, features: np.ndarray) -> np.ndarray:
    logits = np.empty((len(features), heads.shape[1]))
    for number, head in enumerate(heads):
        logits[numbers == number] = _apply(head, features[numbers == number])
    return logits
