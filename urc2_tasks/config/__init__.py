"""The settings of a run. Defaults are the paper's wherever it states one.

Each key's docstring is its entry in docs/settings.md, which `python -m manual` writes.
"""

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
    """The rule by which a run picks examples and decides their labels. `paper` is the published method;
    [Method](method.md) describes both."""
    scope: Literal["all", "new"] = "all"
    """Which examples a run looks at. `new` leaves out those that an earlier chain has seen. Scheduled runs
    use `new` unless you set this key."""
    epistemic_share: Share = 0.35
    """Teachers count as disagreeing on an example only if epistemic uncertainty is more than this share of
    its [total uncertainty](method.md#measure). `margin` is the second condition."""
    margin: Share = 0.20
    """Teachers count as disagreeing only if two of them pick different classes, each with this lead in
    probability over its second choice."""
    caution: Annotated[float, Field(ge=1)] = 2
    """How many fixed labels one broken label outweighs. A label changes only to a class that is this many
    times as likely."""
    max_class_loss: Share = 0.5
    """The largest share of a class that edits without a vote may remove from it, net of those that they add.
    A class that is larger than the dev set implies counts at that smaller size."""
    llm_trial: NonNegativeInt = 200
    """The size of [each LLM's trial](llm.md#which-examples-it-is-asked-about): up to this many dev examples,
    and as many from the round."""


class ReviewSettings(Section):
    budget: NonNegativeInt = 500
    """The most votes that one chain may ask for, including the gate's random sample and the checks."""
    max_votes: Annotated[int, Field(ge=1, le=25)] = 4
    """The most votes on one example."""
    waves: PositiveInt = 6
    """The number of waves in a run. The belief is fitted again after each, so fewer waves learn less from the
    same votes."""
    file_waves: PositiveInt = 2
    """The number of waves in a chain whose votes come [by file](reviewing.md#by-file)."""
    check_share: Annotated[float, Field(ge=0, le=0.5)] = 0.05
    """The share of the votes that goes to [checks](reviewing.md#trusted-examples): dev examples that measure
    the reviewers."""
    target_error: Annotated[float, Field(gt=0, lt=1)] | None = None
    """An error rate, such as 0.05, that a chain [tries to reach and then
    certifies](certificates.md#curate-to-a-target). `urc2 certify --target` sets it."""
    on_missed_target: Literal["mark", "hold"] = "mark"
    """What happens to a release that misses `target_error`. `mark` records the miss. `hold` also keeps the
    release from becoming `latest`."""
    audit: NonNegativeInt = 50
    """How many proposals [the gate](method.md#the-gate) draws at random for a vote, to test the rest. It
    takes at most three quarters of the budget."""
    llm_audit: NonNegativeInt = 0
    """How many of the LLM's edits are drawn at random for a vote. For the paper's audit, set 121 with `budget
    = 621`."""
    random_share: Annotated[float, Field(ge=0, le=0.5)] = 0.05
    """The share of each wave that is drawn at random from all examples."""
    min_gain: NonNegative = 0.002
    """A vote is asked for only if it is expected to remove at least this many wrong labels. Budget may
    therefore stay unspent."""
    keep_hard_weight: Share = 0.3
    """The training weight of an example that reviewers find ambiguous."""
    overdue_hours: NonNegative = 24
    """After this many hours of waiting for votes, a reminder is sent."""
    timeout_hours: NonNegative = 72
    """After this many hours, counted over all waves, the run stops waiting for votes."""
    on_timeout: Literal["publish", "fail"] = "publish"
    """What the run does then. `publish` publishes what is settled, and leaves the open requests to the next
    run. `fail` ends it with no label changed."""


class AuditSettings(Section):
    enabled: bool = True
    """Whether each run also audits the dataset. `false` saves that time."""
    exclude: tuple[
        Literal["duplicate", "near_duplicate", "leak", "junk", "outlier", "personal_data"], ...
    ] = ()
    """Issues whose examples are left out of releases. Kept are the first of several copies, copies with
    another label, and trusted examples. The release's manifest counts the others as `excluded`. Exports,
    views, teachers and certificates still include them."""


class CertifySettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    votes: Annotated[int, Field(ge=10)] = 400
    """The most votes to ask for. Four times as many halve the width of the interval. `--votes` sets it."""
    round: str | None = None
    """The one round to certify. By default, all rounds. `--round` sets it."""
    teachers: bool = True
    """Whether the teachers judge the labels first, which narrows the interval. That is skipped if earlier
    runs have judged nine labels in ten. With `false` no model runs, and the sample is a simple random one."""


class LabelSettings(Section):
    method: Literal["best", "paper"] = "best"
    """`best` measures several labellers on the seeds and takes the best one. `paper` is the published method,
    Heterogeneous-Consistency Co-Alignment."""
    encoders: Annotated[tuple[str, ...], Field(min_length=1)] = (
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
    )
    """The sentence-transformers models that embed the texts. The second default takes most of the time. NLI
    datasets use only the first."""
    person: str | None = None
    """Use only this person's votes as seeds. `--person` sets it."""
    adopt: bool = False
    """Make the labels the dataset's own even if they come from one person's seeds or from a weak labeller.
    `--adopt` sets it."""
    on_arrival: bool = False
    """Whether unlabelled examples that reach the inbox are labelled automatically."""
    budget: NonNegativeInt = 150
    """The most votes to ask for."""
    waves: PositiveInt = 3
    """The number of waves in which those votes are asked for."""
    sure: Share = 0.9
    """An example with at least this confidence is put neither to people nor to the LLM."""
    group_size: Annotated[int, Field(ge=1, le=100)] = 10
    """The number of examples in one prompt to the LLM."""
    shortlist: Annotated[int, Field(ge=2)] = 5
    """How many of each example's likeliest classes the prompt offers."""
    llm_trial: NonNegativeInt = 200
    """The number of seeds on which the LLM is measured before it is used."""
    cai_sample: NonNegativeInt = 100
    """The number of examples put to the LLM to compute [the CAI ratio](labelling.md#the-cai-ratio), which is
    consistent examples over inconsistent ones."""
    low_cai: NonNegative = 1.0
    """The run warns if the CAI ratio is below this."""
    top_k: PositiveInt = 5
    """The paper's k. Its top-k rule scores a class by the mean cosine of this many of the class's nearest
    seeds."""
    neighbours: PositiveInt = 3
    """The paper's K: how many neighbours vote on an inconsistent example."""
    reference_share: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The paper's p: the share of the consistent examples that can be such neighbours."""


class ApprovalSettings(Section):
    max_share: Share = 0.25
    """A run that would relabel or drop more than this share of a round [waits for
    approval](operating.md#dry-runs-and-approval)."""
    timeout_hours: NonNegative = 72
    """A run that is not approved within this many hours fails."""


class ReportSettings(Section):
    enabled: bool = True
    """Whether a run writes [its report](history.md#the-report) when it publishes."""


class IntakeSettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    labels: tuple[str, ...] = ()
    """The classes, as `--labels` gives them: `["a", "b"]`."""
    columns: dict[str, str] = {}
    """The column for each role, as `--column` gives it: `{ text = "body" }`."""
    skip_bad: bool = False
    """Take the good rows and set the bad ones aside, as `--skip-bad` does."""
    encoding: str = "utf-8"
    """The encoding of text files. It also applies to probability files and replayed votes, and `urc2 run
    --encoding` sets it."""
    missing: tuple[str, ...] = ()
    """Values that stand for no label or no vote, as `--missing` gives them: `["-1"]`."""
    no_header: bool | None = None
    """`true` if the first line is a row and `false` if it is a header, as `--no-header` and `--header`
    say."""
    multi_label: str | None = None
    """The separator between a label's classes, such as `";"`. It makes a new dataset multi-label."""
    no_labels: str | None = None
    """In a multi-label task, the word that stands for none of the classes."""
    ordinal: bool = False
    """Whether the classes are a scale, as `--ordinal` says."""
    preference: bool | None = None
    """Whether the label says which of the last two texts is better. By default the labels' names decide."""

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
    """The [version](ledger.md#stored-formats) of the settings' format. A file may leave it out."""
    profile: str
    """The [profile](#profiles) that a settings file starts from. `--set` cannot change it."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """The random seed for training, for sampling and for choosing a held-out dev set."""
    device: Device = "auto"
    """Where the models run. With `cuda` and no GPU, a job fails at once."""
    max_length: Annotated[int, Field(ge=8)] = 256
    """The number of tokens in one [window](teachers.md#long-texts) of a `model` teacher."""
    dev_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    """The share of `train` that is held out as a dev set when the dataset has none."""
    checkpoint_minutes: NonNegative = 10
    """How often a training saves the state from which a retry resumes."""
    folds: Annotated[int, Field(ge=2, le=20)] = 3
    """The number of folds for [cross-fitting](teachers.md#out-of-sample-scores) a fine-tuned teacher."""
    new_head_steps: NonNegativeInt = 0
    """The least number of training steps for a `model` teacher that needs a new classification head. Epochs
    are added to reach it, but `training.patience` can still stop the training. The `cpu` and `gpu` profiles
    set 300."""
    dry_run: bool = False
    """Show what the run would change, and change nothing. `--dry-run` sets it."""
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
