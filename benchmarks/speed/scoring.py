"""Scoring ANLI pairs, beside `CrossEncoder.predict`. Tokenising counts, and loading the model does not."""

from typing import Any

import numpy as np
import torch
from sentence_transformers import CrossEncoder
from torch.nn.attention import sdpa_kernel

from benchmarks.speed.measure import Cost, show, show_peer
from benchmarks.speed.subjects import Subjects
from urc2_tasks.config import Precision
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.device import ATTENTION_KERNELS, DTYPES
from urc2_tasks.models.teacher.classifier import Classifier
from urc2_tasks.models.teacher.score import choose_precision, score

PAIRS = {"cpu": 512, "cuda": 10_000}
BATCH_SIZES = {"cpu": (4, 8, 16, 32), "cuda": (128, 256, 512)}
MATRIX = {"cpu": 2048, "cuda": 8192}
WARM_UP, CHECKED = 32, 256


def scoring(subjects: Subjects) -> None:
    for name in subjects.teachers:
        with subjects.model(name) as checkpoint:
            _compare(subjects, name, checkpoint)


def _compare(subjects: Subjects, name: str, checkpoint: Checkpoint) -> None:
    settings, target = subjects.settings, subjects.target
    texts = subjects.anli(subjects.some(PAIRS[target.type])).texts
    sample = subjects.anli(subjects.some(CHECKED) if subjects.small else CHECKED, start=-CHECKED).texts
    classifier = Classifier(checkpoint, settings.max_length, target)
    with subjects.measured() as check:
        precision = choose_precision(classifier, sample, settings.scoring, settings.scoring.shard_size)
    tokens, budget = sum(map(len, classifier.encoder.encode(texts))), settings.scoring.token_budget
    print(f"Scoring {len(texts[0]):,} pairs of {tokens / len(texts[0]):.0f} tokens: {name}, {precision}")
    show("Choosing the precision, once for a run", check)
    for some in ([column[:WARM_UP] for column in sample], texts):
        with subjects.measured() as ours:
            probabilities, _ = score(classifier, (0, 1, 2), some, precision, budget, lambda *_: None, sample)
    floats: Precision = "fp32" if precision == "int8" else precision
    share = _operations(classifier) * tokens / ours.seconds / _matmul_rate(subjects, floats)
    show("URC²", ours, f"{len(texts[0]) / ours.seconds:,.1f} pairs/s, {share:.0%} of {floats}'s matmul rate")
    del classifier

    pairs = list(zip(*texts, strict=True))
    peer = CrossEncoder(checkpoint.source, revision=checkpoint.revision, device=target.type).float()
    plain, exact = _predict(subjects, peer, pairs)
    agreement = np.mean(exact.argmax(axis=1) == probabilities.argmax(axis=1))
    drift = np.abs(exact - probabilities).max(axis=1)
    note = f"same argmax on {agreement:.2%}, drift {drift.mean():.2g}, at most {drift.max():.2g}"
    show_peer("CrossEncoder.predict", plain, ours, note)
    peer.to(DTYPES[floats])
    tuned = {size: _predict(subjects, peer, pairs, batch_size=size)[0] for size in BATCH_SIZES[target.type]}
    best = min(tuned, key=lambda size: tuned[size].seconds)
    show_peer(f"CrossEncoder.predict, {floats}, batches of {best}", tuned[best], ours)


@sdpa_kernel(ATTENTION_KERNELS)
def _predict(
    subjects: Subjects, peer: Any, pairs: list[tuple[str, ...]], **options: int
) -> tuple[Cost, np.ndarray]:
    peer.predict(pairs[: options.get("batch_size", WARM_UP)], **options)
    with subjects.measured() as cost:
        probabilities = peer.predict(pairs, apply_softmax=True, **options)
    return cost, probabilities


def _operations(classifier: Classifier) -> int:
    """For one token, in the linear layers that are run for every token."""
    layers = classifier.model.base_model.encoder.layer[:-1]
    return 2 * sum(weight.numel() for weight in layers.parameters() if weight.ndim == 2)


def _matmul_rate(subjects: Subjects, precision: Precision, repeats: int = 10) -> float:
    target = subjects.target
    size = subjects.some(MATRIX[target.type]) if subjects.small else MATRIX[target.type]
    matrix = torch.randn(size, size, device=target, dtype=DTYPES[precision])
    torch.mm(matrix, matrix)
    with subjects.measured() as cost:
        for _ in range(repeats):
            torch.mm(matrix, matrix)
    return repeats * 2 * size**3 / cost.seconds
