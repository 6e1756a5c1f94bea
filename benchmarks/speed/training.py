"""Training a teacher, beside `transformers.Trainer`, on the same rows, batch size and epochs.

The time runs from the end of the first step to the end of the last evaluation on dev.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import transformers

from benchmarks.speed.measure import Cost, measured, show, show_peer
from benchmarks.speed.subjects import SHAPES, Subjects
from benchmarks.training import read_splits
from urc2_tasks.config import TrainingSettings
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.teacher.data import LabelledRows
from urc2_tasks.models.teacher.heads import match_head
from urc2_tasks.models.teacher.train import train_teacher
from urc2_tasks.presets import NLI

RANDOM_TRAIN, RANDOM_DEV = 1920, 256


def training(subjects: Subjects) -> None:
    """A real model learns SICK, which it has not seen. A random one gets one epoch of ANLI."""
    for name in subjects.teachers if subjects.paper_sizes else subjects.teachers[:1]:
        settings = subjects.settings.training
        if name in SHAPES:
            train = subjects.anli(subjects.some(RANDOM_TRAIN, 2 * settings.batch_size))
            dev = subjects.anli(subjects.some(RANDOM_DEV), start=RANDOM_TRAIN)
            # Most steps of a real training come after the embeddings are thawed.
            once = {"epochs": 1, "evaluations_per_epoch": 1, "freeze_embeddings_steps": 0}
            settings = settings.model_copy(update=once)
        else:
            train, dev, _ = read_splits(subjects.data / "sick/SICK.txt", subjects.settings.seed)
        rows = len(train) * settings.epochs
        print(f"Training on {len(train):,} pairs × {settings.epochs}, {settings.batch_size} a step: {name}")
        with subjects.model(name) as checkpoint:
            head = match_head(checkpoint, NLI.task, {}) or (0, 1, 2)
            ours, note = _ours(subjects, checkpoint, head, train, dev, settings)
            show("URC²", ours, f"{(rows - settings.batch_size) / ours.seconds:,.1f} pairs/s; {note}")
            peer, note = _trainer(subjects, checkpoint, head, train, dev, settings)
            show_peer("transformers.Trainer", peer, ours, note)


def _ours(
    subjects: Subjects,
    checkpoint: Checkpoint,
    head: tuple[int, ...],
    train: LabelledRows,
    dev: LabelledRows,
    settings: TrainingSettings,
) -> tuple[Cost, str]:
    times: list[float] = []
    with tempfile.TemporaryDirectory() as folder, measured() as cost:
        result = train_teacher(
            *(checkpoint, head, NLI.task.classes, train, dev, Path(folder)),
            settings=settings,
            max_length=subjects.settings.max_length,
            device=subjects.device,
            seed=subjects.settings.seed,
            progress=lambda done, total: times.append(time.perf_counter()),
        )
    return replace(cost, seconds=times[-1] - times[0]), f"{result.precision}; dev NLL {result.dev_nll:.3f}"


class _Clock(transformers.TrainerCallback):
    began = 0.0

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.began = self.began or time.perf_counter()


def _trainer(
    subjects: Subjects,
    checkpoint: Checkpoint,
    head: tuple[int, ...],
    train: LabelledRows,
    dev: LabelledRows,
    settings: TrainingSettings,
) -> tuple[Cost, str]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.source, revision=checkpoint.revision)

    def examples(rows: LabelledRows) -> Any:
        return [
            {**tokenizer(*pair, truncation=True, max_length=subjects.settings.max_length), "label": head[y]}
            for *pair, y in zip(*rows.texts, rows.labels, strict=True)
        ]

    with tempfile.TemporaryDirectory() as folder, measured() as cost:
        trainer = transformers.Trainer(
            transformers.AutoModelForSequenceClassification.from_pretrained(
                checkpoint.source, revision=checkpoint.revision, dtype="float32"
            ),
            transformers.TrainingArguments(
                folder,
                per_device_train_batch_size=settings.batch_size,
                num_train_epochs=settings.epochs,
                use_cpu=subjects.target.type == "cpu",
                save_strategy="no",
                disable_tqdm=True,
            ),
            train_dataset=examples(train),
            eval_dataset=examples(dev),
            processing_class=tokenizer,
            callbacks=[clock := _Clock()],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        nll = trainer.evaluate()["eval_loss"]
        seconds = time.perf_counter() - clock.began
    return replace(cost, seconds=seconds), f"dev NLL {nll:.3f}"
