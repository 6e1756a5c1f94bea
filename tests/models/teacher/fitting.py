"""Training and scoring a tiny teacher on colours."""

from pathlib import Path

from tests.tiny_teachers import COLOURS, colour_rows
from urc2_tasks.config import TrainingSettings
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.models.teacher.classifier import loaded
from urc2_tasks.models.teacher.score import score
from urc2_tasks.models.teacher.train import train_teacher

TRAIN, DEV = colour_rows(24), colour_rows(30, seed=1)
QUICK = {
    "epochs": 1,
    "batch_size": 8,
    "learning_rate": 3e-3,
    "precision": "fp32",
    "freeze_embeddings_steps": 1,
}


def fit(base, folder, train=TRAIN, dev=DEV, head=None, classes=COLOURS, seed=0, device="cpu", **settings):
    hooks = {
        "progress": settings.pop("progress", lambda done, total: None),
        "checkpoints": settings.pop("checkpoints", None),
        "max_length": settings.pop("max_length", 64),
    }
    return train_teacher(
        resolve(str(base)),
        head,
        classes,
        train,
        dev,
        Path(folder),
        settings=TrainingSettings(**QUICK | settings),
        device=device,
        seed=seed,
        **hooks,
    )


def probabilities(folder, rows=DEV, max_length=64):
    checkpoint = resolve(str(folder))
    with loaded(checkpoint, max_length, "cpu", multi_label=rows.multi_label) as classifier:
        head = tuple(range(len(checkpoint.outputs)))
        return score(classifier, head, rows.texts, "fp32", 512, lambda done, total: None)[0]


def weights(folder):
    return (folder / "model.safetensors").read_bytes()
