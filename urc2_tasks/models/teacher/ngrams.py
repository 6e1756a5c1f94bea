"""A teacher for any language or script: ridge regression on TF-IDF character n-grams, cross-fitted.

N-grams are hashed, so that the saved model holds no piece of any text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from urc2_tasks.methods.calibration.stacking import Term, fit_weights
from urc2_tasks.methods.logistic import fit_platt, trends
from urc2_tasks.models.teacher.data import (
    LabelledRows,
    Texts,
    TrainingResult,
    collapse,
    log_chances,
    require_rows,
)
from urc2_tasks.models.teacher.folds import FOLDS, Folds
from urc2_tasks.models.teacher.linear import BLOCK_ROWS, class_mass
from urc2_tasks.models.teacher.preference import answer_features, both_orders, fold_texts, mirrored, swapped
from urc2_tasks.task import Kind, Progress

FILE_NAME = "ngrams.npz"
LENGTHS, BUCKETS = (2, 5), 2**20
MOST_COLUMNS, FEWEST_COLUMNS, MOST_WEIGHTS = 50_000, 4000, 2**21
"""The commonest n-grams are kept, and fewer of them when there are many classes."""
PENALTY, STEPS = 1.0, 15
USUAL_SCALE = 4
"""What turns the regression's outputs into logits, until it is fitted."""
SAMPLE = 10_000


@dataclass(frozen=True)
class Vocabulary:
    columns: np.ndarray
    idf: np.ndarray

    @classmethod
    def of(cls, texts: Texts, most: int) -> Self:
        sample = [column[:: len(column) // (5 * SAMPLE) + 1] for column in texts]
        frequency = np.bincount(_counts(sample).indices, minlength=len(texts) * BUCKETS)
        # A first bucket that is always there keeps the matrix from being empty.
        shared = np.union1d(np.flatnonzero(frequency > 1), [0])
        columns = np.sort(shared[np.argsort(-frequency[shared], kind="stable")[:most]])
        return cls(columns, (1 + np.log((1 + len(sample[0])) / (1 + frequency[columns]))).astype(np.float32))

    @classmethod
    def for_classes(cls, texts: Texts, classes: int) -> Self:
        return cls.of(texts, int(np.clip(MOST_WEIGHTS // classes, FEWEST_COLUMNS, MOST_COLUMNS)))

    def features(self, texts: Texts) -> sparse.csr_array:
        starts = range(0, max(len(texts[0]), 1), BLOCK_ROWS)
        blocks = ([column[start : start + BLOCK_ROWS] for column in texts] for start in starts)
        counts = sparse.csr_array(sparse.vstack([_counts(block)[:, self.columns] for block in blocks]))
        counts.data = (1 + np.log(counts.data)) * self.idf[counts.indices]
        return sparse.csr_array(normalize(counts)) if counts.nnz else counts


def train_ngrams(
    classes: Sequence[str],
    train: LabelledRows,
    dev: LabelledRows,
    folder: Path,
    *,
    progress: Progress,
    kind: Kind = "single_label",
) -> TrainingResult:
    is_preference = kind == "preference"
    train, dev = train.counted(), dev.counted()
    require_rows(train)
    known = [[*chain(*train.texts[-2:])]] if is_preference else train.texts
    vocabulary, train = (
        Vocabulary.for_classes(known, len(classes)),
        both_orders(train) if is_preference else train,
    )
    firsts = fold_texts(train.texts, is_preference)
    folds = Folds.of(firsts, fold_texts(dev.texts, is_preference), latent_vectors)
    features, numbers = _features(vocabulary, train.texts, is_preference), folds.heads(firsts)
    mass = class_mass(train, len(classes)).astype(np.float32)
    heads = np.empty((FOLDS + 1, features.shape[1], len(classes)), np.float16)
    for left_out in range(FOLDS + 1):
        progress(left_out, FOLDS + 1)
        rows = numbers != left_out
        heads[left_out] = ridge(
            features[rows], mass[rows], train.weights[rows] if train.multi_label else None
        )
    progress(FOLDS + 1, FOLDS + 1)
    rows = np.arange(0, len(train), len(train) // SAMPLE + 1)
    outputs = _outputs(heads, numbers[rows], features[rows])
    targets = mass[rows] / train.weights[rows, None]
    if train.multi_label:
        scale, bias = fit_platt(outputs, targets, np.ones(len(rows)), 2 * USUAL_SCALE)
    else:
        prior = np.log((mass.sum(axis=0) + 0.1) / mass.sum())
        parts = _parts(len(classes), kind)
        terms = [Term(outputs @ part, USUAL_SCALE, 5, 0) for part in parts] or [
            Term(outputs, USUAL_SCALE, 5, 0)
        ]
        terms.append(Term(np.broadcast_to(prior, outputs.shape), 1, 0.5, 0))
        weights = fit_weights(terms, np.arange(len(rows)), 0.0, targets)
        scale, bias = np.tensordot(weights[:-1], parts, 1) if parts else weights[0], weights[-1] * prior
    flags = {"multi_label": int(train.multi_label), "preference": int(is_preference)}
    saved: dict[str, Any] = {"heads": heads, "scale": scale, "bias": bias} | flags | vars(folds)
    np.savez(folder / FILE_NAME, columns=vocabulary.columns, idf=vocabulary.idf, **saved)
    on_dev = _log_probabilities(folder, dev.texts, by_fold=False)
    nll = dev.nll(on_dev) if len(dev) else None
    return TrainingResult(
        steps=1,
        best_step=1,
        dev_nll=nll,
        history=[{"step": 1} | ({} if nll is None else {"dev_nll": nll})],
        precision="fp32",
        stopped_early=False,
        problem=collapse(dev, on_dev, classes),
    )


def score_ngrams(folder: Path, texts: Texts, *, by_fold: bool = False) -> np.ndarray:
    return np.asarray(np.exp(_log_probabilities(folder, texts, by_fold)), np.float32)


def latent_vectors(texts: Sequence[str], width: int = 32) -> np.ndarray:
    """The main directions of the n-grams (latent semantic analysis). They rest on no label."""
    vocabulary, step = Vocabulary.of([texts], MOST_COLUMNS), len(texts) // (2 * SAMPLE) + 1
    sample = vocabulary.features([texts[::step]])
    directions = randomized_svd(sample, min(width, *sample.shape), n_iter=2, random_state=0)[2]
    blocks = (vocabulary.features([texts[n : n + BLOCK_ROWS]]) for n in range(0, len(texts), BLOCK_ROWS))
    return np.vstack([block @ directions.T for block in ([sample] if step == 1 else blocks)])


def _features(vocabulary: Vocabulary, texts: Texts, is_preference: bool) -> sparse.csr_array:
    if not is_preference:
        return vocabulary.features(texts)
    first, second = (vocabulary.features([column]) for column in texts[-2:])
    blocks = [(first - second) / 2, sparse.csr_array(answer_features(texts))]
    return sparse.csr_array(sparse.hstack(blocks, format="csr"))


def _parts(classes: int, kind: Kind) -> list[np.ndarray]:
    """Projections of the outputs that each get a scale of their own, as some are far noisier than others."""
    if kind == "ordinal":
        return [waves.T @ waves for waves in np.split(trends(classes), [2, 3]) if len(waves)]
    if kind == "preference":
        sides = np.eye(classes)[0] - np.eye(classes)[1]
        return [np.outer(sides, sides) / 2, np.eye(classes) - np.outer(sides, sides) / 2]
    return []


def _counts(texts: Texts) -> sparse.csr_array:
    """Each word is cut into n-grams once, however often it occurs."""
    hasher = HashingVectorizer(
        analyzer="char_wb",
        ngram_range=LENGTHS,
        n_features=BUCKETS,
        alternate_sign=False,
        norm=None,
        dtype=np.float32,
    )
    fields = []
    for column in texts:
        words = CountVectorizer(analyzer=str.split, dtype=np.float32)
        counts = words.fit_transform([*column, "_"])[:-1]  # It refuses texts that are all empty.
        fields.append(counts @ hasher.transform(words.get_feature_names_out()))
    return sparse.csr_array(sparse.hstack(fields, format="csr"))


def ridge(features: sparse.csr_array, mass: np.ndarray, totals: np.ndarray | None = None) -> np.ndarray:
    """By conjugate gradients, for all classes at once. A row weighs `totals`, or else all its mass."""
    weights = (mass.sum(axis=1) if totals is None else totals.astype(mass.dtype))[:, None]
    residual = features.T @ (mass - weights * mass.sum(axis=0) / max(weights.sum(), 1e-9))
    head, direction, size = np.zeros_like(residual), residual.copy(), np.square(residual).sum(axis=0)
    for _ in range(STEPS):
        image = features.T @ (weights * (features @ direction)) + PENALTY * direction
        step = size / np.maximum((direction * image).sum(axis=0), 1e-20)
        head += step * direction
        residual -= step * image
        size, before = np.square(residual).sum(axis=0), size
        direction = residual + size / np.maximum(before, 1e-20) * direction
    return np.asarray(head)


def _outputs(heads: np.ndarray, numbers: np.ndarray, features: sparse.csr_array) -> np.ndarray:
    outputs = np.empty((len(numbers), heads.shape[2]))
    for number, head in enumerate(heads):
        outputs[numbers == number] = features[numbers == number] @ head.astype(np.float32)
    return outputs


def _log_probabilities(folder: Path, texts: Texts, by_fold: bool) -> np.ndarray:
    with np.load(folder / FILE_NAME, allow_pickle=False) as saved:
        is_preference, multi_label = (bool(saved.get(name, 0)) for name in ("preference", "multi_label"))
        numbers = Folds.load(saved).heads(fold_texts(texts, is_preference), by_fold=by_fold)
        vocabulary, heads = Vocabulary(saved["columns"], saved["idf"]), saved["heads"]
        scale, bias = saved["scale"], saved["bias"]

    def read(columns: Texts) -> np.ndarray:
        outputs = _outputs(heads, numbers, _features(vocabulary, columns, is_preference))
        return log_chances((outputs @ scale if scale.ndim == 2 else scale * outputs) + bias, multi_label)

    if is_preference:
        return np.asarray(np.logaddexp(read(texts), mirrored(read(swapped(texts)))) - np.log(2))
    return read(texts)
