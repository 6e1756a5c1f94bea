"""Teacher versions as values: everything that determines a teacher's scores, and nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pydantic import BaseModel, ConfigDict

from urc2_tasks.artifacts import Store, fingerprint
from urc2_tasks.config import Device, TrainingSettings
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.rows import TrainingResult
from urc2_tasks.stages.shipping import at_hand


class Training(BaseModel):
    model_config = ConfigDict(frozen=True)

    rows: str
    dev: str
    """Artifact keys, made from the rows' texts, labels and weights."""
    recipe: TrainingSettings
    max_length: int
    device: Device
    seed: int


class Teacher(BaseModel):
    model_config = ConfigDict(frozen=True)

    dataset: str
    kind: Literal["model", "embedding", "posteriors"]
    base: Checkpoint
    """For probability files, their paths, with the key of their stored table as the digest."""
    head: tuple[int, ...] | None = None
    """The base model's output for each class; None when it has no head for this task."""
    training: Training | None = None

    @property
    def fingerprint(self) -> str:
        return fingerprint(self)

    @property
    def artifact(self) -> str:
        return f"{self.dataset}/teachers/{self.fingerprint}"

    @property
    def checkpoints(self) -> str:
        return f"{self.dataset}/checkpoints/{self.fingerprint}"

    @property
    def can_score(self) -> bool:
        return self.kind == "posteriors" or self.head is not None or self.training is not None

    def with_training(self, training: Training | None) -> "Teacher":
        return self.model_copy(update={"training": training})

    def result(self, store: Store) -> TrainingResult | None:
        return TrainingResult.model_validate(store.get(self.artifact).facts) if self.training else None

    def problem(self, store: Store) -> str | None:
        result = self.result(store)
        return result.problem if result else None

    @contextmanager
    def classifier(self, store: Store, classes: int) -> Iterator[tuple[Checkpoint, tuple[int, ...]]]:
        """The weights to score with, and their output for each class."""
        if self.training is None and self.head is not None:
            with at_hand(store, self.base) as base:
                yield base, self.head
        else:
            with store.folder(self.artifact) as folder:
                yield Checkpoint(source=str(folder), digest=self.fingerprint), tuple(range(classes))


class Ensemble(BaseModel):
    teachers: dict[str, Teacher]
    """By name, in the order of the settings."""
