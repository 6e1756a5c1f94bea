"""The settings of a run. Defaults are the paper's wherever it states one; docs/settings.md explains each."""

from typing import Annotated, Any, Final, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from urc2_tasks.config.base import POLICIES, Device, NonNegative, PolicyTraits, Precision, Section, Share
from urc2_tasks.config.llm import MAIN_LLM, Anchor, LlmSettings
from urc2_tasks.config.poll import PollSettings
from urc2_tasks.config.sources import MEASURES, SourceSettings
from urc2_tasks.config.teachers import (
    CalibrationSettings,
    LoopSettings,
    RefreshSettings,
    ScoringSettings,
    TeacherSettings,
    TrainingSettings,
)
from urc2_tasks.config.validation import ValidationSettings
from urc2_tasks.errors import InputError

FORMAT: Final = 1

__all__ = ["Anchor", "Device", "LlmSettings", "Precision"]
__all__ += ["CalibrationSettings", "ScoringSettings", "TeacherSettings", "TrainingSettings"]


class RoutingSettings(Section):
    policy: Literal["belief", "paper"] = "belief"
    scope: Literal["all", "new"] = "all"
    epistemic_share: Share = 0.35
    margin: Share = 0.20
    caution: Annotated[float, Field(ge=1)] = 2
    max_class_loss: Share = 0.5
    llm_trial: NonNegativeInt = 200


class ReviewSettings(Section):
    budget: NonNegativeInt = 500
    max_votes: Annotated[int, Field(ge=1, le=25)] = 4
    waves: PositiveInt = 6
    file_waves: PositiveInt = 2
    check_share: Annotated[float, Field(ge=0, le=0.5)] = 0.05
    target_error: Annotated[float, Field(gt=0, lt=1)] | None = None
    on_missed_target: Literal["mark", "hold"] = "mark"
    audit: NonNegativeInt = 50
    llm_audit: NonNegativeInt = 0
    random_share: Annotated[float, Field(ge=0, le=0.5)] = 0.05
    min_gain: NonNegative = 0.002
    keep_hard_weight: Share = 0.3
    overdue_hours: NonNegative = 24
    timeout_hours: NonNegative = 72
    on_timeout: Literal["publish", "fail"] = "publish"


class AuditSettings(Section):
    enabled: bool = True
    exclude: tuple[
        Literal["duplicate", "near_duplicate", "leak", "junk", "outlier", "personal_data"], ...
    ] = ()


class CertifySettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    votes: Annotated[int, Field(ge=10)] = 400
    round: str | None = None
    teachers: bool = True


class LabelSettings(Section):
    method: Literal["best", "paper"] = "best"
    encoders: Annotated[tuple[str, ...], Field(min_length=1)] = (
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
    )
    person: str | None = None
    adopt: bool = False
    on_arrival: bool = False
    budget: NonNegativeInt = 150
    waves: PositiveInt = 3
    sure: Share = 0.9
    group_size: Annotated[int, Field(ge=1, le=100)] = 10
    shortlist: Annotated[int, Field(ge=2)] = 5
    llm_trial: NonNegativeInt = 200
    cai_sample: NonNegativeInt = 100
    low_cai: NonNegative = 1.0
    top_k: PositiveInt = 5
    neighbours: PositiveInt = 3
    reference_share: Annotated[float, Field(gt=0, le=1)] = 0.2


class ApprovalSettings(Section):
    max_share: Share = 0.25
    timeout_hours: NonNegative = 72


class ReportSettings(Section):
    enabled: bool = True


class IntakeSettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    labels: tuple[str, ...] = ()
    columns: dict[str, str] = {}
    skip_bad: bool = False
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()
    no_header: bool | None = None
    multi_label: str | None = None
    """The separator between a label's classes."""
    no_labels: str | None = None
    ordinal: bool = False
    preference: bool | None = None

    @field_validator("missing", mode="before")
    @classmethod
    def _one_or_several(cls, markers: object) -> object:
        return (markers,) if isinstance(markers, str | int | float) else markers

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"{encoding!r} is no text encoding. Name one such as cp1252 or utf-16."
            ) from None
        return encoding


class Settings(Section):
    format: Literal[1] = FORMAT
    profile: str
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    device: Device = "auto"
    max_length: Annotated[int, Field(ge=8)] = 256
    dev_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    checkpoint_minutes: NonNegative = 10
    folds: Annotated[int, Field(ge=2, le=20)] = 3
    new_head_steps: NonNegativeInt = 0
    dry_run: bool = False
    teachers: Annotated[tuple[TeacherSettings, ...], Field(min_length=1)]
    training: TrainingSettings = TrainingSettings()
    scoring: ScoringSettings = ScoringSettings()
    routing: RoutingSettings = RoutingSettings()
    llm: LlmSettings = LlmSettings()
    sources: tuple[SourceSettings, ...] = Field((), exclude_if=lambda entries: not entries)
    review: ReviewSettings = ReviewSettings()
    approval: ApprovalSettings = ApprovalSettings()
    refresh: RefreshSettings = RefreshSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    loop: LoopSettings = LoopSettings()
    report: ReportSettings = ReportSettings()
    label: LabelSettings = LabelSettings()
    audit: AuditSettings = AuditSettings()
    certify: CertifySettings = CertifySettings()
    intake: IntakeSettings = IntakeSettings()
    poll: PollSettings = Field(PollSettings(), exclude_if=PollSettings().__eq__)
    validation: ValidationSettings = Field(ValidationSettings(), exclude_if=ValidationSettings().__eq__)

    @property
    def policy(self) -> PolicyTraits:
        return POLICIES[self.routing.policy]

    def budget(self, kind: str) -> int:
        """In votes, of a chain of runs of this kind."""
        return {"label": self.label.budget, "certify": self.certify.votes}.get(kind, self.review.budget)

    @property
    def llms(self) -> dict[str, LlmSettings]:
        """By name, [llm] and then those of [[sources]]. Any of them may be off."""
        return {MAIN_LLM: self.llm} | {entry.name: entry.llm for entry in self.sources if entry.llm}

    @field_validator("sources")
    @classmethod
    def _have_their_own_names(
        cls, entries: tuple[SourceSettings, ...], info: ValidationInfo
    ) -> tuple[SourceSettings, ...]:
        taken = {*MEASURES, *(teacher.title.casefold() for teacher in info.data.get("teachers", ()))}
        for entry in entries:
            if entry.name.casefold() in taken:
                raise ValueError(
                    f"the name {entry.name!r} is taken by a source, a teacher or a measure; give another"
                )
            taken.add(entry.name.casefold())
        return entries

    @model_validator(mode="before")
    @classmethod
    def _is_readable(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(found := values.get("format"), int) and found > FORMAT:
            raise InputError(f"The settings have format {found}, newer than {FORMAT}. Upgrade urc2.")
        return values

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        titles = [
            "ensemble",
            "ensemble_pooled",
            "ensemble_binned",
            *(teacher.title for teacher in self.teachers),
        ]
        for title in titles:
            if titles.count(title) > 1:
                raise ValueError(f"the teacher name {title!r} is taken; give each teacher its own `name`")
        return self
