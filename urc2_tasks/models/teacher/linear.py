"""A teacher that trains in seconds: logistic regression on frozen sentence embeddings, cross-fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from urc2_tasks.methods.arrays import Ints, Mask
from urc2_tasks.methods.logistic import Axes, Bags, fit_head, ordinal_ties
from urc2_tasks.models.teacher.data import (
    LabelledRows,
    Texts,
    TrainingResult,
    collapse,
    log_chances,
    require_rows,
)
from urc2_tasks.models.teacher.folds import FOLDS, Folds
from urc2_tasks.models.teacher.preference import answer_features, both_orders, fold_texts, mirrored, swapped
from urc2_tasks.models.teacher.windows import whole_text
from urc2_tasks.task import Kind, Progress

FILE_NAME = "linear.npz"
C_VALUES = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)
"""Inverse strengths of the L2 penalty, tried in order until dev NLL has twice failed to improve."""
C_WITHOUT_DEV = 10.0
PATIENCE = 2
BLOCK_ROWS = 8192

Embed = Callable[[Sequence[str]], Sequence[np.ndarray] | np.ndarray]
"""For each text its vector, or a row for each of its windows."""


@dataclass(frozen=True)
class Windows:
    """A row of values for each window of some examples, and how many windows each has."""

    values: np.ndarray
    sizes: Ints

    @property
    def bags(self) -> Bags | None:
        return Bags(self.sizes) if len(self.values) > len(self.sizes) else None

    def only(self, rows: Mask) -> "Windows":
        return self if rows.all() else Windows(self.values[np.repeat(rows, self.sizes)], self.sizes[rows])

    def stretched(self, sizes: Ints) -> np.ndarray:
        """The values, repeated to give each example this many windows."""
        if (sizes == self.sizes).all():
            return self.values
        owners = np.repeat(np.arange(len(sizes)), sizes)
        places = np.arange(len(owners)) - (np.cumsum(sizes) - sizes)[owners]
        starts = np.cumsum(self.sizes) - self.sizes
        return np.asarray(self.values[starts[owners] + places * self.sizes[owners] // sizes[owners]])

    def logits(self, head: np.ndarray) -> np.ndarray:
        logits = self.values @ head[:, :-1].T + head[:, -1]
        return np.asarray(self.bags.pool(logits.T)[0].T if self.bags else logits)


def train_linear(
    embed: Embed,
    classes: Sequence[str],
    train: LabelledRows,
    dev: LabelledRows,
    folder: Path,
    *,
    progress: Progress,
    kind: Kind = "single_label",
) -> TrainingResult:
    """A step of the result is one value of C."""
    is_preference, multi_label = kind == "preference", train.multi_label
    train, dev = both_orders(train.counted()) if is_preference else train.counted(), dev.counted()
    require_rows(train)
    texts = [[*first, *second] for first, second in zip(train.texts, dev.texts, strict=True)]
    every, trains = (
        _features(texts, _embed(embed, texts), is_preference),
        np.arange(len(texts[0])) < len(train),
    )
    features, dev_features = every.only(trains), every.only(~trains)
    del every
    mass, axes = class_mass(train, len(classes)), Axes.of(features.values)
    ties = ordinal_ties(len(classes)) if kind == "ordinal" else None

    def fit(c: float, rows: Mask) -> np.ndarray:
        read, totals = features.only(rows), train.weights[rows] if multi_label else None
        return fit_head(read.values, mass[rows], c, axes, totals, ties=ties, bags=read.bags)

    history, best, whole = _search(partial(fit, rows=np.ones(len(train), bool)), dev_features, dev)
    firsts, dev_firsts = (fold_texts(rows.texts, is_preference) for rows in (train, dev))
    folds = Folds.of(firsts, dev_firsts, lambda some: np.array([*map(whole_text, _embed(embed, [some])[0])]))
    numbers, fitted = folds.heads(firsts), []
    for left_out in range(FOLDS):
        progress(left_out, FOLDS)
        # Not started from the head of all rows, which would carry over the fold's own labels.
        fitted.append(fit(history[best]["c"], numbers != left_out))
    progress(FOLDS, FOLDS)
    heads = np.stack([*fitted, whole])
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(
        folder / FILE_NAME, heads=heads, multi_label=multi_label, preference=is_preference, **vars(folds)
    )
    log_probabilities = log_chances(_cross_fitted(heads, folds.heads(dev_firsts), dev_features), multi_label)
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
        multi_label, is_preference = (bool(saved.get(name, False)) for name in ("multi_label", "preference"))
        heads = saved["heads"]
        numbers = Folds.load(saved).heads(fold_texts(texts, is_preference), by_fold=by_fold)

    def chances(columns: Texts, vectors: list[list[np.ndarray]], block: slice) -> np.ndarray:
        features = _features([one[block] for one in columns], [one[block] for one in vectors], is_preference)
        return np.asarray(np.exp(log_chances(_cross_fitted(heads, numbers[block], features), multi_label)))

    vectors = _embed(embed, texts)
    probabilities = np.empty((len(numbers), heads.shape[1]), np.float32)
    size = max(1, BLOCK_ROWS // max(map(len, chain(*vectors)), default=1))
    for start in range(0, len(numbers), size):
        block = slice(start, start + size)
        found = chances(texts, vectors, block)
        if is_preference:
            found = (found + mirrored(chances(swapped(texts), swapped(vectors), block))) / 2
        probabilities[block] = found
    return probabilities


def _embed(embed: Embed, texts: Texts) -> list[list[np.ndarray]]:
    """By field and example, a row for each window."""
    found, count = [one.reshape(-1, one.shape[-1]) for one in embed([*chain(*texts)])], len(texts[0])
    return [found[field * count : (field + 1) * count] for field in range(len(texts))]


def _features(texts: Texts, vectors: list[list[np.ndarray]], is_preference: bool) -> Windows:
    """The fields of an example move through their windows side by side."""
    fields = [Windows(np.concatenate(column), np.array([*map(len, column)])) for column in vectors]
    sizes = np.max([field.sizes for field in fields], axis=0)
    aligned = [field.stretched(sizes) for field in fields]
    if not is_preference:
        return Windows(features_of(aligned), sizes)
    *context, u, v = aligned
    cosines = [2 * (one * other).sum(axis=1) for one, other in [(u, v), *((one, u - v) for one in context)]]
    form = np.repeat(answer_features(texts), sizes, axis=0)
    return Windows(np.column_stack([u - v, (u + v) / 2, *cosines, form]), sizes)


def class_mass(train: LabelledRows, classes: int) -> np.ndarray:
    """Each row's weight, shared out over the classes."""
    targets = np.eye(classes)[train.labels] if train.targets is None else train.targets
    mass: np.ndarray = targets * train.weights[:, None]
    return mass


def features_of(vectors: list[np.ndarray]) -> np.ndarray:
    """Each field's vector, and how the last relates to the mean of the others."""
    if len(vectors) == 1:
        return vectors[0]
    u, v = np.mean(vectors[:-1], axis=0), vectors[-1]
    # The product of two unit vectors is tiny; rescaled, it feels the same penalty as the other parts.
    return np.hstack([*vectors, np.abs(u - v), u * v * u.shape[1] ** 0.5])


def _search(
    fit: Callable[[float], np.ndarray], dev_features: Windows, dev: LabelledRows
) -> tuple[list[dict[str, int | float]], int, np.ndarray]:
    """Every value of C that was tried, the position of the best, and its head."""
    if not len(dev):
        return [{"step": 1, "c": C_WITHOUT_DEV}], 0, fit(C_WITHOUT_DEV)
    history: list[dict[str, int | float]] = []
    heads, best = [], 0
    for position, c in enumerate(C_VALUES):
        heads.append(fit(c))
        nll = dev.nll(log_chances(dev_features.logits(heads[-1]), dev.multi_label))
        history.append({"step": position + 1, "c": c, "dev_nll": nll})
        if history[-1]["dev_nll"] < history[best]["dev_nll"]:
            best = position
        if position - best >= PATIENCE:
            break
    return history, best, heads[best]


def _cross_fitted(heads: np.ndarray, numbers: np.ndarray, features: Windows) -> np.ndarray:
    logits = np.empty((len(numbers), heads.shape[1]))
    for number, head in enumerate(heads):
        logits[numbers == number] = features.only(numbers == number).logits(head)
    return logits
