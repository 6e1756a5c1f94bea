"""One made-up example through a teacher, to see that it loads and answers."""

import torch

from urc2_tasks.config import Settings
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.classifier import Classifier
from urc2_tasks.models.device import pick_device
from urc2_tasks.models.embedding import embed
from urc2_tasks.models.questions import TRIAL_TEXTS
from urc2_tasks.task import Task


def try_teacher(checkpoint: Checkpoint, task: Task, settings: Settings, *, embeds: bool) -> None:
    if embeds:
        embed(checkpoint, TRIAL_TEXTS, device=settings.device, progress=lambda done, total: None)
        return
    new_outputs = None if checkpoint.outputs else len(task.classes)
    classifier = Classifier(checkpoint, settings.max_length, pick_device(settings.device), new_outputs)
    with torch.no_grad():
        classifier.logits(classifier.encoder.encode([[text] for text in TRIAL_TEXTS[: len(task.fields)]]))
