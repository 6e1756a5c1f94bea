"""`Teacher`, the base class of every kind of teacher, and the values that are made of teachers."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, model_validator

from urc2_tasks.artifacts import Store, fingerprint
from urc2_tasks.config import Device, ScoringSettings, Settings, TeacherSettings, TrainingSettings
from urc2_tasks.core.text_hashes import places, with_hashes
from urc2_tasks.core.workspace import Run
from urc2_tasks.errors import InputError
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.methods.arrays import Floats, Mask
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.teacher.data import LabelledRows, Texts, TrainingResult
from urc2_tasks.registry import discover
from urc2_tasks.task import Progress, Task

ModelName = Annotated[str, "a hub name, or a folder that may be relative to the settings file"]
Files = Annotated[tuple[str, ...], "paths, which may be relative to the settings file"]
Pin = Callable[[str, str | None], Checkpoint]
"""Pins a model by its name and revision."""


class Training(BaseModel):
    model_config = ConfigDict(frozen=True)

    rows: str
    dev: str
    """Artifact keys, made from the rows' texts, labels and weights."""
    recipe: TrainingSettings
    max_length: int
    device: Device
    seed: int


@dataclass(frozen=True)
class TrainRequest:
    store: Store
    task: Task
    training: Training
    train: LabelledRows
    dev: LabelledRows
    folder: Path
    """Empty. What is saved here becomes the teacher's `artifact`."""
    progress: Progress
    checkpoint_minutes: float


@dataclass(frozen=True)
class ScoreRequest:
    store: Store
    task: Task
    texts: Texts
    settings: ScoringSettings
    max_length: int
    device: Device
    progress: Progress
    sample: Callable[[], Texts]
    """The texts on which to check a low precision."""
    precision_key: str | None = None
    """Where the shards of a run share that choice."""
    by_fold: bool = False
    """Whether a teacher with its own folds gives them even the texts that it never saw."""
    name: str = ""
    ids: Sequence[str] | None = None
    """In a prediction, the teacher's name and any ids that the rows have."""
    total: int = 0
    """The rows of all the shards, if there are shards."""

    @property
    def is_prediction(self) -> bool:
        """If so, nothing may be written to the store."""
        return self.precision_key is None


class Teacher(BaseModel):
    """One version of a teacher: everything that determines its scores, and nothing else.

    A kind of teacher is a subclass in a module of `teachers/kinds/`, which is named after its settings key.
    """

    model_config = ConfigDict(frozen=True, polymorphic_serialization=True)

    setting: ClassVar[Any] = ModelName
    """The type of its key's value under [[teachers]]."""
    trains: ClassVar[bool] = True
    reads_texts: ClassVar[bool] = True
    """If not, it needs no job: `base.digest` is the key of a table of its scores by id."""
    needs_torch: ClassVar[bool] = False
    has_own_folds: ClassVar[bool] = False
    """Whether it scores the rows that it trained on out of sample. If not, a model is trained per fold."""
    has_vectors: ClassVar[bool] = False
    """Whether it places texts by their likeness, which lets a vote teach about the texts around it."""
    has_prior_knowledge: ClassVar[bool] = False
    """Whether it knows more of the classes than the dataset's labels tell, and so can help a labelling."""
    scores_version: ClassVar[tuple[str, ...]] = ()
    """A part of the key of its stored scores. Change it to have them made again."""

    dataset: str
    kind: str
    base: Checkpoint
    """What it starts from. The ledger shows the source and the digest."""
    head: tuple[int, ...] | None = None
    """The base model's output for each class; None when it has no head for this task."""
    training: Training | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _as_its_kind(cls, values: Any, validate: Callable[[Any], "Teacher"]) -> "Teacher":
        if cls is Teacher and isinstance(values, dict):
            return kind_named(values["kind"]).model_validate(values)
        return validate(values)

    @classmethod
    def resolve(cls, entry: TeacherSettings, dataset: Dataset, store: Store, pin: Pin, encoding: str) -> Self:
        """The untrained teacher that a [[teachers]] entry names."""
        return cls(dataset=dataset.name, kind=entry.kind, base=pin(entry.source, entry.revision))

    def train(self, request: TrainRequest) -> TrainingResult:
        raise NotImplementedError

    @abstractmethod
    def score(self, request: ScoreRequest) -> tuple[Floats, Mask | bool]:
        """Each row's probabilities in the order of the task's classes, and which rows were truncated."""

    def vectors(self, store: Store, texts: Texts) -> Iterator[np.ndarray]:
        """With `has_vectors`: an array for each field of texts that it has scored. It loads no torch."""
        raise NotImplementedError

    def epochs(self, settings: Settings, rows: int) -> int:
        return settings.training.epochs

    def training_seconds(self, run: Run, texts: Texts) -> float:
        return 0.0

    def scoring_seconds(self, run: Run, texts: Texts, *, again: bool) -> float:
        """`again` is for a fold or a refresh, when another version has scored these texts first."""
        return 0.0

    def check(self, store: Store, task: Task, settings: Settings, *, trains: bool) -> None:
        """For `urc2 doctor`: try it on a made-up example, and raise if it does not work."""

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
        return not self.trains or self.head is not None or self.training is not None

    def with_training(self, training: Training | None) -> "Teacher":
        return self.model_copy(update={"training": training})

    def result(self, store: Store) -> TrainingResult | None:
        return TrainingResult.model_validate(store.get(self.artifact).facts) if self.training else None

    def problem(self, store: Store) -> str | None:
        result = self.result(store)
        return result.problem if result else None

    def trained_on(self, store: Store, rows: pd.DataFrame) -> Mask:
        """The rows whose text, or a duplicate of it, is among the training rows."""
        if self.training is None:
            return np.zeros(len(rows), dtype=bool)
        trained = with_hashes(store.table(self.training.rows, without=["soft_label"]))
        return places(rows["twin"], trained["twin"]) >= 0

    def out_of_sample(self, store: Store, rows: pd.DataFrame) -> Mask:
        return np.ones(len(rows), dtype=bool) if self.has_own_folds else ~self.trained_on(store, rows)


@cache
def kinds() -> dict[str, type[Teacher]]:
    return {
        kind.__module__.rpartition(".")[2]: kind for kind in discover("urc2_tasks.teachers.kinds", Teacher)
    }


def kind_named(key: str) -> type[Teacher]:
    if key not in kinds():
        raise InputError(
            f"This installation has no teachers of the kind {key!r}. It has {', '.join(kinds())}."
        )
    return kinds()[key]


def probability_columns(classes: int) -> list[str]:
    return [f"p{position}" for position in range(classes)]


class Fold(BaseModel):
    """A model that stands in for a teacher on the rows that it was kept from."""

    teacher: Teacher
    rows: str
    """The key of a table of their text hashes."""

    def holds(self, store: Store, rows: pd.DataFrame) -> Mask:
        return places(rows["text_hash"], store.table(self.rows)["text_hash"]) >= 0


class Ensemble(BaseModel):
    teachers: dict[str, Teacher]
    """By name, in the order of the settings."""
    folds: dict[str, list[Fold]] = {}
    """For those teachers that cannot judge the round themselves."""

    def titled_folds(self) -> Iterator[tuple[str, str, Fold]]:
        """Each fold, after its teacher's name and a title for its jobs."""
        for name, folds in self.folds.items():
            for number, fold in enumerate(folds, 1):
                which = f"fold {number} of {len(folds)}" if len(folds) > 1 else "by fold"
                yield name, f"{name}, {which}", fold

    @property
    def reads_texts(self) -> bool:
        return any(teacher.reads_texts for teacher in self.teachers.values())

    def models(self) -> dict[str, Teacher]:
        """The teachers and the models of their folds, by title."""
        folds = {title: fold.teacher for _, title, fold in self.titled_folds()}
        return self.teachers | {
            title: one for title, one in folds.items() if one not in self.teachers.values()
        }
