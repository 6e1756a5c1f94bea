"""The settings of the teachers: what they are, and how they train, score and are calibrated."""

from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from urc2_tasks.config.base import NonNegative, Positive, Precision, Section, Share


class TeacherSettings(Section):
    """Beside these keys it has that of its kind, which `profiles` checks against the kinds that there are."""

    model_config = ConfigDict(extra="allow")

    name: str = ""
    revision: str | None = None
    trainable: bool = True
    labels: dict[str, str] = {}
    learning_rate: Positive | None = None

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        given = {key: value for key, value in self if key not in TeacherSettings.model_fields}
        if sum(map(bool, given.values())) != 1:
            raise ValueError(f"give exactly one of {', '.join(given)}")
        if self.model_extra:  # An entry is the same whether or not it lists other kinds as empty.
            self.__pydantic_extra__ = {key: value for key, value in given.items() if value}
        return self

    @property
    def kind(self) -> str:
        return next(key for key, value in self if value and key not in TeacherSettings.model_fields)

    @property
    def source(self) -> Any:
        return getattr(self, self.kind)

    @property
    def title(self) -> str:
        match self.source:
            case str(model):
                return self.name or PurePath(model).name
            case [str(file), *_]:
                return self.name or PurePath(file).stem
        return self.name or self.kind


class TrainingSettings(Section):
    epochs: PositiveInt = 3
    batch_size: PositiveInt = 32
    micro_batch_size: PositiveInt = 8
    learning_rate: Positive = 1e-5
    weight_decay: NonNegative = 0.05
    beta2: Annotated[float, Field(ge=0, lt=1)] = 0.98
    epsilon: Positive = 1e-8
    max_grad_norm: Positive = 1.0
    label_smoothing: Share = 0.05
    warmup_share: Share = 0.06
    precision: Precision | Literal["auto"] = "auto"
    gradient_checkpointing: bool = True
    freeze_embeddings_steps: NonNegativeInt = 300
    evaluations_per_epoch: PositiveInt = 2
    patience: PositiveInt = 2


class ScoringSettings(Section):
    token_budget: PositiveInt = 4096
    precision: Precision | Literal["int8", "auto"] = "auto"
    min_agreement: Share = 0.995
    shard_size: PositiveInt = 50_000


class RefreshSettings(Section):
    enabled: bool = True
    every_hours: NonNegative = 0
    keep_runs: PositiveInt | None = None
    prune_history: bool = False


class LoopSettings(Section):
    max_iterations: PositiveInt = 3
    ece_tolerance: NonNegative = 0.005
    nll_tolerance: NonNegative = 0.005
    high_e_tolerance: NonNegative = 0.005
    high_e: NonNegative = 0.15


class CalibrationSettings(Section):
    method: Literal["auto", "mean", "temperature", "histogram", "pool"] = "auto"
