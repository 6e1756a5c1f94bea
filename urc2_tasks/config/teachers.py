"""The settings of the teachers: what they are, and how they train, score and are calibrated."""

from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from urc2_tasks.config.base import NonNegative, Positive, Precision, Section, Share


class TeacherSettings(Section):
    """Beside these keys it has that of its kind, which `profiles` checks against the kinds that there are."""

    model_config = ConfigDict(extra="allow")

    name: str = ""
    """The teacher's name in reports and views. By default, the last part of its model's or file's name."""
    revision: str | None = None
    """A hub branch, tag or commit."""
    trainable: bool = True
    """`false` freezes the model, so that it is never retrained."""
    labels: dict[str, str] = {}
    """The class of each of the model's outputs, if they have names such as `LABEL_0`: `{ LABEL_0 =
    "entailment", … }`."""
    learning_rate: Positive | None = None
    """This teacher's learning rate, in place of `training.learning_rate`."""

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
    """The number of passes over the training examples."""
    batch_size: PositiveInt = 32
    """The number of examples in one optimiser step."""
    micro_batch_size: PositiveInt = 8
    """The number of examples in one forward pass. It is halved if the GPU runs out of memory."""
    learning_rate: Positive = 1e-5
    """The peak learning rate. It rises linearly during the warm-up, and then decays along a cosine."""
    weight_decay: NonNegative = 0.05
    """AdamW's weight decay."""
    beta2: Annotated[float, Field(ge=0, lt=1)] = 0.98
    """AdamW's decay rate for the second moment."""
    epsilon: Positive = 1e-8
    """AdamW's epsilon."""
    max_grad_norm: Positive = 1.0
    """Gradients are clipped to this norm."""
    label_smoothing: Share = 0.05
    """The share of each label's probability that is spread over all classes."""
    warmup_share: Share = 0.06
    """The share of the steps that the warm-up takes."""
    precision: Precision | Literal["auto"] = "auto"
    """The number format for training. On a CPU, `fp16` means `fp32`."""
    gradient_checkpointing: bool = True
    """Recompute activations in the backward pass, which saves memory and costs time."""
    freeze_embeddings_steps: NonNegativeInt = 300
    """The embeddings are not trained during this many first steps."""
    evaluations_per_epoch: PositiveInt = 2
    """How often in an epoch the model is measured on dev."""
    patience: PositiveInt = 2
    """Training stops after this many evaluations with no better negative log-likelihood (NLL) on dev."""


class ScoringSettings(Section):
    token_budget: PositiveInt = 4096
    """The number of tokens in one batch."""
    precision: Precision | Literal["int8", "auto"] = "auto"
    """The number format for scoring. `auto` takes the first of `fp16`, `bf16` and `int8` that the hardware
    has and that [matches `fp32`](teachers.md#precision) on 256 texts, or else `fp32`. A format that you name
    is not checked."""
    min_agreement: Share = 0.995
    """The share of those texts on which the predicted class must match."""
    shard_size: PositiveInt = 50_000
    """The number of examples in one scoring job."""


class RefreshSettings(Section):
    enabled: bool = True
    """Whether a run retrains the teachers on the corrected labels."""
    every_hours: NonNegative = 0
    """The least time between one chain's retraining and the next chain's."""
    keep_runs: PositiveInt | None = None
    """If set, each run [prunes](maintenance.md#pruning) after it publishes, and keeps the teachers of this
    many runs."""
    prune_history: bool = False
    """With `keep_runs`, also remove what `urc2 prune --history` does."""


class LoopSettings(Section):
    max_iterations: PositiveInt = 3
    """The most runs in a chain."""
    ece_tolerance: NonNegative = 0.005
    """Under the `paper` policy, the fall in entropy-based calibration error (Ent-ECE) on dev that counts as
    progress."""
    nll_tolerance: NonNegative = 0.005
    """Under the `belief` policy, the fall in negative log-likelihood (NLL) on dev that counts as progress."""
    high_e_tolerance: NonNegative = 0.005
    """Under either policy, the fall in the share of examples with high epistemic uncertainty that counts as
    progress."""
    high_e: NonNegative = 0.15
    """The epistemic uncertainty, in nats, above which an example counts as high."""


class CalibrationSettings(Section):
    method: Literal["auto", "mean", "temperature", "histogram", "pool"] = "auto"
    """How the teachers' probabilities are [combined and calibrated](teachers.md#calibration). `auto` is
    `pool` under the `belief` policy, and `temperature` under `paper`."""
