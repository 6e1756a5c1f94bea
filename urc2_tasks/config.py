"""The settings of a run. Defaults are the paper's wherever it states one; docs/settings.md explains each."""

from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["fp32", "bf16", "fp16"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TeacherSettings(Section):
    name: str = ""
    model: str | None = None
    embedding: str | None = None
    posteriors: tuple[str, ...] = ()
    revision: str | None = None
    trainable: bool = True
    labels: dict[str, str] = {}
    learning_rate: Positive | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(map(bool, (self.model, self.embedding, self.posteriors))) != 1:
            raise ValueError("give exactly one of model, embedding and posteriors")
        return self

    @property
    def title(self) -> str:
        return self.name or PurePath(self.model or self.embedding or PurePath(self.posteriors[0]).stem).name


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
    precision: Precision | Literal["auto"] = "auto"
    min_agreement: Share = 0.995
    shard_size: PositiveInt = 50_000


class RoutingSettings(Section):
    policy: Literal["paper"] = "paper"
    scope: Literal["all", "new"] = "all"
    epistemic_share: Share = 0.35
    margin: Share = 0.20


class Anchor(Section):
    texts: tuple[str, ...]
    label: str


class LlmSettings(Section):
    backend: Literal["transformers", "none"] = "transformers"
    model: str = "google/flan-t5-base"
    revision: str | None = None
    load_in_8bit: bool | Literal["auto"] = False
    precision: Precision | Literal["auto"] = "auto"
    max_examples: NonNegativeInt = 6000
    samples: PositiveInt = 3
    agreement: Annotated[float, Field(gt=0.5, le=1)] = 0.7
    temperature: Positive = 0.7
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.9
    max_prompt_tokens: PositiveInt | None = None
    max_new_tokens: PositiveInt = 256
    answer_format: Literal["json", "plain"] = "json"
    instruction: str = "Choose the class that fits the text best."
    answers: dict[str, str] = {}
    anchors: tuple[Anchor, ...] = ()
    demonstrations: NonNegativeInt = 6
    retriever: str = "sentence-transformers/all-mpnet-base-v2"
    ascii_only: bool = False
    max_characters: tuple[PositiveInt, ...] = ()
    chunk_size: PositiveInt = 32


class ReviewSettings(Section):
    budget: NonNegativeInt = 500
    keep_hard_weight: Share = 0.3
    overdue_hours: NonNegative = 24
    timeout_hours: NonNegative = 72
    on_timeout: Literal["publish", "fail"] = "publish"


class RefreshSettings(Section):
    enabled: bool = True
    every_hours: NonNegative = 0
    keep_runs: PositiveInt | None = None


class IntakeSettings(Section):
    labels: tuple[str, ...] = ()
    columns: dict[str, str] = {}
    skip_bad: bool = False


class LoopSettings(Section):
    max_iterations: PositiveInt = 3
    ece_tolerance: NonNegative = 0.005
    high_e_tolerance: NonNegative = 0.005
    high_e: NonNegative = 0.15


class Settings(Section):
    profile: str
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    device: Device = "auto"
    max_length: Annotated[int, Field(ge=8)] = 256
    dev_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    checkpoint_minutes: NonNegative = 10
    teachers: Annotated[tuple[TeacherSettings, ...], Field(min_length=1)]
    training: TrainingSettings = TrainingSettings()
    scoring: ScoringSettings = ScoringSettings()
    routing: RoutingSettings = RoutingSettings()
    llm: LlmSettings = LlmSettings()
    review: ReviewSettings = ReviewSettings()
    refresh: RefreshSettings = RefreshSettings()
    loop: LoopSettings = LoopSettings()
    intake: IntakeSettings = IntakeSettings()

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        titles = ["ensemble", *(teacher.title for teacher in self.teachers)]
        for title in titles:
            if titles.count(title) > 1:
                raise ValueError(f"the teacher name {title!r} is taken; give each teacher its own `name`")
        return self
