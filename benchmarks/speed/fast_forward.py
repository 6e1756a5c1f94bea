"""Our forward pass beside the library's, with the same weights, batches and precision.

The two take turns, batch by batch. On a CPU the time is the process's own, so that other work disturbs less.
"""

import time
from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np
import torch

from benchmarks.speed.subjects import Subjects
from benchmarks.training import read_splits
from urc2_tasks.config import Precision
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.device import native_low_precisions
from urc2_tasks.models.teacher.classifier import Classifier
from urc2_tasks.models.teacher.data import LabelledRows
from urc2_tasks.models.teacher.score import predict
from urc2_tasks.models.teacher.tokenize import batches_within
from urc2_tasks.models.teacher.train_step import Recipe, accelerated, shuffled_batches

PAIRS = {"cpu": 192, "cuda": 8192}
STEPS = {"cpu": 6, "cuda": 60}


def fast_forward(subjects: Subjects) -> None:
    count = subjects.some(PAIRS[subjects.target.type])
    sick = read_splits(subjects.data / "sick/SICK.txt", subjects.settings.seed)[0]
    precisions: list[Precision] = ["fp32", *native_low_precisions(subjects.target)[:1]]
    for name in subjects.teachers:
        print(f"Times as fast as the library's forward pass: {name}")
        with subjects.model(name) as checkpoint:
            for data, rows in [("ANLI", subjects.anli(count)), ("SICK", sick)]:
                for precision in precisions:
                    scoring, training = _gains(subjects, checkpoint, rows, precision)
                    print(
                        f"  {data}, {precision}: scoring {scoring:.2f}×, training {training:.2f}×", flush=True
                    )


def _gains(
    subjects: Subjects, checkpoint: Checkpoint, rows: LabelledRows, precision: Precision
) -> tuple[float, float]:
    settings, target = subjects.settings, subjects.target
    classifier, budget = Classifier(checkpoint, settings.max_length, target), settings.scoring.token_budget
    tokens = classifier.encoder.encode([column[: subjects.some(PAIRS[target.type])] for column in rows.texts])
    scoring = _gain(
        classifier,
        batches_within(tokens, budget),
        lambda batch: predict(classifier, [tokens[row] for row in batch], precision, budget),
    )
    with accelerated(target, precision) as accelerator:
        recipe = Recipe(classifier, rows, settings.training, accelerator)
        batches = shuffled_batches(np.array([len(row) for row in recipe.rows]), settings.training, 0)
        steps = islice(batches, subjects.some(STEPS[target.type]))
        training = _gain(classifier, steps, lambda batch: recipe.step(1, batch))
    return scoring, training


def _gain(
    classifier: Classifier, batches: Iterable[np.ndarray], work: Callable[[np.ndarray], object]
) -> float:
    """`work` waits for its result, so a GPU needs no other synchronising."""
    if not classifier.takes_shortcut:
        return torch.nan
    clock = time.process_time if classifier.device.type == "cpu" else time.perf_counter
    seconds = {False: 0.0, True: 0.0}
    for number, batch in enumerate(batches):
        if number == 0:
            work(batch)  # A warm-up.
        for classifier.takes_shortcut in (number % 2 == 0, number % 2 == 1):
            began = clock()
            work(batch)
            seconds[classifier.takes_shortcut] += clock() - began
    classifier.takes_shortcut = True
    return seconds[False] / seconds[True]
