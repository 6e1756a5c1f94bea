"""The tables as the latest migration leaves them. docs/ledger.md says which ones are append-only, and why."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    column,
    false,
    func,
    table,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_uq",
        "ix": "%(table_name)s_%(column_0_N_name)s_ix",
        "ck": "%(table_name)s_%(constraint_name)s_ck",
    }
)

Id = BigInteger().with_variant(Integer, "sqlite")
Json = JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")
MEMBERS = table("training_members", *map(column, ["training_set_id", "revision_id", "class_id", "weight"]))


class Moment(TypeDecorator[datetime]):
    """SQLite keeps no time zone; every time in the ledger is UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


def _table(name: str, *parts: Any) -> Table:
    """A part may be a list of columns."""
    flat = (one for part in parts for one in (part if isinstance(part, list) else [part]))
    return Table(name, metadata, *flat)


def _id() -> Column[int]:
    return Column("id", Id, primary_key=True)


def _optional(kind: Any, *names: str, **options: Any) -> list[Column[Any]]:
    return [Column(name, kind, **options) for name in names]


_required, _key = partial(_optional, nullable=False), partial(_optional, primary_key=True)


def _ref(name: str, table: str, *, nullable: bool = False, **options: Any) -> Column[int]:
    return Column(name, Id, ForeignKey(f"{table}.id"), nullable=nullable, **options)


def _created() -> Column[datetime]:
    return Column("created_at", Moment, nullable=False, server_default=func.current_timestamp())


def _one_of(name: str, *values: str) -> CheckConstraint:
    return CheckConstraint(f"{name} IN ({', '.join(map(repr, values))})", name=name)


# What was delivered

datasets = _table(
    "datasets",
    _id(),
    Column("name", Text, nullable=False, unique=True),
    _required(Json, "fields"),
    _optional(Text, "preset"),
    _created(),
    Column("kind", Text, nullable=False, server_default="single_label"),
    Column("separator", Text, nullable=False, server_default="|"),
)
classes = _table(
    "classes",
    _id(),
    _ref("dataset_id", "datasets"),
    _required(Integer, "position"),
    _required(Text, "name"),
    # What it counts as now: its own place and name, those of the class that it was merged into, or none.
    _optional(Integer, "slot"),
    _optional(Text, "shown"),
    # A multi-label task's label is a set. Each in use but a single class has a row, with its classes' ids.
    _optional(Json, "members"),
    UniqueConstraint("dataset_id", "position"),
    UniqueConstraint("dataset_id", "name"),
)
class_aliases = _table(
    "class_aliases",
    _ref("dataset_id", "datasets", primary_key=True),
    _key(Text, "alias"),
    _ref("class_id", "classes"),
)
events = _table(
    "events",
    _id(),
    _ref("dataset_id", "datasets"),
    _required(Text, "kind"),
    _ref("run_id", "runs", nullable=True),
    _required(Text, "actor"),
    _created(),
    Column("undoes", Id, index=True),
    Index(None, "dataset_id", "id"),
)
rounds = _table(
    "rounds",
    _id(),
    _ref("dataset_id", "datasets"),
    _required(Text, "name"),
    UniqueConstraint("dataset_id", "name"),
)
deliveries = _table(
    "deliveries",
    _id(),
    _ref("round_id", "rounds"),
    _ref("event_id", "events"),
    _required(Text, "file_name", "sha256"),
    _required(Integer, "added", "refused"),
    _required(Json, "validation"),
)
examples = _table(
    "examples",
    _id(),
    _ref("dataset_id", "datasets"),
    _ref("round_id", "rounds", index=True),
    _required(Text, "key"),
    UniqueConstraint("dataset_id", "key"),
)
contents = _table(
    "contents",
    _id(),
    _ref("example_id", "examples", index=True),
    _required(Text, "text_a", "text_b", "extra"),
    _optional(Json, "further_texts"),  # The list of those after the second.
)
revisions = _table(
    "revisions",
    _id(),
    _ref("example_id", "examples"),
    _ref("event_id", "events"),
    _ref("delivery_id", "deliveries"),
    _ref("content_id", "contents"),
    _required(Text, "text_hash", "twin"),
    _ref("class_id", "classes", nullable=True),
    _required(Text, "split"),
    _required(Boolean, "held_out"),
    _optional(Text, "change"),
    Column("verified", Boolean, nullable=False, server_default=false()),
    _one_of("split", "train", "dev", "test"),
    Index(None, "example_id", "id"),
)

delivered_votes = _table(
    "delivered_votes",
    _ref("example_id", "examples", primary_key=True),
    _ref("delivery_id", "deliveries", primary_key=True),
    _ref("class_id", "classes", primary_key=True),
    _required(Integer, "votes"),
    CheckConstraint("votes > 0", name="votes"),
)

# Runs

chains = _table(
    "chains",
    _id(),
    _ref("dataset_id", "datasets"),
    _required(Integer, "vote_budget"),
    # Where it takes over from a chain that was cut short: the first of those, whose spending counts too.
    _optional(Id, "first_id"),
)
ACTIVE = text("state IN ('running', 'waiting')")
runs = _table(
    "runs",
    _id(),
    _ref("dataset_id", "datasets", index=True),
    _ref("chain_id", "chains", index=True),
    _required(Integer, "iteration"),
    _required(Text, "state", "runner", "owner", "folder", "profile"),
    _required(Json, "settings"),
    _required(Text, "code_version"),
    _optional(Text, "note"),
    _optional(Moment, "review_deadline"),
    _optional(Id, "vote_cutoff"),
    _optional(Integer, "unanswered"),
    _created(),
    _required(Moment, "heartbeat_at"),
    _optional(Moment, "ended_at"),
    Column("kind", Text, nullable=False, server_default="curate"),
    _optional(Text, "step"),
    _one_of("state", "running", "waiting", "published", "failed", "cancelled"),
    Index("runs_one_active", "dataset_id", unique=True, sqlite_where=ACTIVE, postgresql_where=ACTIVE),
)
run_states = _table(
    "run_states",
    _id(),
    _ref("run_id", "runs", index=True),
    _required(Text, "state"),
    _optional(Text, "note"),
    _created(),
)
routings = _table(
    "routings",
    _ref("example_id", "examples"),
    _ref("run_id", "runs"),
    _ref("revision_id", "revisions"),
    _required(Text, "lane", "reason"),
    _optional(Double, "total", "aleatoric", "epistemic", "epistemic_share"),
    _required(Boolean, "truncated"),
    _optional(Boolean, "out_of_sample"),
    _optional(Double, "doubt"),
    PrimaryKeyConstraint("example_id", "run_id"),
    _one_of("lane", "llm", "human", "none"),
    Index(None, "run_id", "lane"),
)
llm_calls = _table(
    "llm_calls",
    _ref("run_id", "runs", primary_key=True),
    _ref("example_id", "examples", primary_key=True, index=True),
    _required(Text, "model", "model_revision", "prompt_hash", "outcome"),
    _ref("class_id", "classes", nullable=True),
    _required(Integer, "prompt_tokens", "completion_tokens"),
    _optional(Json, "probabilities"),
    _optional(Double, "cost"),
    _key(Text, "source", server_default="llm"),
    _required(Integer, "position", server_default="0"),  # Of the LLM in the settings.
    _required(Boolean, "trial", server_default=false()),
)
llm_answers = _table(
    "llm_answers",
    _ref("run_id", "runs", primary_key=True),
    _ref("example_id", "examples", primary_key=True, index=True),
    _required(Json, "answers"),
    _key(Text, "source", server_default="llm"),
    _optional(Text, "reason"),
)

# Review

voters = _table("voters", _id(), _ref("dataset_id", "datasets"), _required(Text, "name"))
voter_aliases = _table(
    "voter_aliases",
    _ref("dataset_id", "datasets", primary_key=True),
    _key(Text, "alias"),
    _ref("voter_id", "voters"),
)
requests = _table(
    "requests",
    _id(),
    _ref("example_id", "examples"),
    _ref("run_id", "runs", nullable=True, index=True),
    _required(Text, "reason"),
    _required(Integer, "wave", "votes_wanted"),
    _optional(Double, "voter_accuracy"),
    _required(Double, "sampling_chance"),
    _required(Json, "belief"),
    _required(Double, "priority"),
    _created(),
    _optional(Json, "teachers"),
    _ref("event_id", "events", nullable=True, index=True),  # Of the change that asked, where no run did.
    _ref("revision_id", "revisions", nullable=True),
    _optional(Json, "posterior"),  # The belief with the votes that there were.
    UniqueConstraint("example_id", "run_id", "wave"),
    CheckConstraint("sampling_chance > 0 AND sampling_chance <= 1", name="sampling_chance"),
)
queue = _table(
    "queue",
    _ref("example_id", "examples", primary_key=True),
    _ref("dataset_id", "datasets"),
    _ref("request_id", "requests"),
    _required(Text, "state"),
    _required(Json, "belief"),
    _required(Double, "priority"),
    _one_of("state", "open", "answered", "closed"),
    Index(None, "dataset_id", "state", "priority"),
)
votes = _table(
    "votes",
    _id(),
    _ref("example_id", "examples", index=True),
    _ref("revision_id", "revisions"),
    _ref("voter_id", "voters", index=True),
    _required(Text, "answer"),
    _ref("class_id", "classes", nullable=True),
    _required(Text, "source"),
    _ref("request_id", "requests", nullable=True, index=True),
    _ref("charged_chain_id", "chains", nullable=True, index=True),
    _ref("supersedes_id", "votes", nullable=True, unique=True),
    _created(),
    _optional(Text, "sheet"),
    _ref("event_id", "events", nullable=True, index=True),  # The correction of which it is the ruling.
    _one_of("answer", "class", "keep-hard", "drop", "skip"),
    CheckConstraint("(answer = 'class') = (class_id IS NOT NULL)", name="class"),
)
vote_comments = _table(
    "vote_comments", _ref("vote_id", "votes", primary_key=True), _required(Text, "comment")
)
leases = _table(
    "leases",
    _ref("example_id", "examples", primary_key=True),
    _ref("voter_id", "voters", unique=True),
    _required(Moment, "expires_at"),
)
desk_roles = _table(
    "desk_roles",
    _id(),
    _ref("dataset_id", "datasets"),
    _required(Text, "login", "role", "actor"),
    _created(),
    _one_of("role", "lead", "reviewer", "none"),
)
desk_settings = _table(
    "desk_settings",
    _id(),
    _ref("dataset_id", "datasets"),
    _required(Text, "guidelines"),
    _required(Boolean, "blind"),
    _required(Double, "lease_minutes"),
    _required(Text, "actor"),
    _created(),
)
review_closings = _table(
    "review_closings", _ref("run_id", "runs", primary_key=True), _required(Text, "actor"), _created()
)

audited = _table(
    "audited",
    _ref("run_id", "runs", primary_key=True),
    _ref("example_id", "examples"),
    _ref("class_id", "classes"),
    _key(Text, "kind"),
    _key(Integer, "position"),
    _required(Boolean, "sampled"),
)
approvals = _table(
    "approvals",
    _ref("run_id", "runs", primary_key=True),
    _key(Text, "state"),
    _required(Integer, "changes", "examples"),
    _optional(Text, "actor"),
    _created(),
    _one_of("state", "asked", "granted"),
)

# Teachers

training_sets = _table(
    "training_sets",
    _id(),
    _ref("dataset_id", "datasets"),
    _required(Text, "artifact"),
    _optional(Id, "first_id"),
    UniqueConstraint("dataset_id", "artifact"),
)
training_rows = _table(
    "training_rows",
    _ref("training_set_id", "training_sets", primary_key=True),
    _ref("revision_id", "revisions", primary_key=True, index=True),
    _ref("class_id", "classes"),
    _required(Double, "weight"),
)
teacher_versions = _table(
    "teacher_versions",
    _id(),
    _ref("dataset_id", "datasets"),
    _required(Text, "fingerprint", "kind", "source"),
    _optional(Text, "source_revision"),
    _ref("parent_id", "teacher_versions", nullable=True),
    _ref("training_set_id", "training_sets", nullable=True),
    _required(Json, "spec"),
    _optional(Json, "training_result"),
    _created(),
    UniqueConstraint("dataset_id", "fingerprint"),
)
run_teachers = _table(
    "run_teachers",
    _ref("run_id", "runs", primary_key=True),
    _key(Text, "phase", "name"),
    _ref("teacher_version_id", "teacher_versions"),
    _one_of("phase", "before", "after"),
)
promotions = _table(
    "promotions",
    _id(),
    _ref("event_id", "events"),
    Column("lineage", Text, nullable=False, index=True),
    _ref("teacher_version_id", "teacher_versions"),
    _required(Boolean, "promoted"),
    _required(Text, "reason"),
)

# What was published

decisions = _table(
    "decisions",
    _id(),
    _ref("event_id", "events"),
    _ref("run_id", "runs", nullable=True),
    _ref("example_id", "examples"),
    _ref("revision_id", "revisions"),
    _ref("previous_class_id", "classes", nullable=True),
    _ref("class_id", "classes"),
    _required(Double, "weight"),
    _required(Json, "soft_label"),
    _required(Text, "lane", "reason", "outcome", "decided_by", "decider"),
    UniqueConstraint("run_id", "example_id"),
    CheckConstraint("weight >= 0 AND weight <= 1", name="weight"),
    _one_of("lane", "llm", "human", "none"),
    Index(None, "example_id", "id"),
)
revocations = _table(
    "revocations",
    _id(),
    _ref("event_id", "events", index=True),
    _ref("decision_id", "decisions", nullable=True, unique=True),
    _ref("vote_id", "votes", nullable=True, unique=True),
    _ref("promotion_id", "promotions", nullable=True, unique=True),
    CheckConstraint("COALESCE(decision_id, vote_id, promotion_id) IS NOT NULL", name="target"),
)
undos = _table(
    "undos",
    _ref("event_id", "events", primary_key=True),
    _ref("run_id", "runs"),
    _optional(Text, "lane"),
    _ref("voter_id", "voters", nullable=True),
    _required(Boolean, "whole", "withdraws"),
    _required(Text, "note"),
)
metrics = _table(
    "metrics",
    _ref("run_id", "runs"),
    _required(Text, "phase", "subject", "split"),
    _required(Boolean, "calibrated"),
    _required(Text, "metric"),
    _required(Double, "value"),
    _required(Integer, "examples"),
    PrimaryKeyConstraint("run_id", "phase", "subject", "split", "calibrated", "metric"),
)
metric_intervals = _table(
    "metric_intervals",
    _ref("run_id", "runs", primary_key=True),
    _key(Text, "phase", "subject", "split"),
    _key(Boolean, "calibrated"),
    _key(Text, "metric"),
    _required(Double, "low", "high"),
)
analyses = _table(
    "analyses",
    _id(),
    _ref("run_id", "runs", index=True),
    _required(Text, "analysis"),
    _optional(Text, "phase", "split", "subject", "item"),
    _ref("example_id", "examples", nullable=True),
    _optional(Double, "x", "value", "low", "high"),
    _optional(Integer, "examples"),
)
releases = _table(
    "releases",
    _ref("run_id", "runs", primary_key=True),
    _ref("event_id", "events"),
    _required(Text, "artifact"),
    _optional(Double, "temperature"),
    _required(Json, "validation"),
    _optional(Text, "stop_reason", "calibrator"),
)

labels = _table(
    "labels",
    Column("example_id", Id, primary_key=True, autoincrement=False),
    _required(Id, "content_id"),
    _required(Text, "dataset", "id", "round", "split", "lane", "reason", "decided_by"),
    _optional(Text, "original_label", "label", "decider", "outcome"),
    _required(Double, "weight"),
    _required(Boolean, "held_out"),
    _optional(Id, "run_id"),
    Column("in_last_release", Boolean, nullable=False, server_default=false()),  # Then its run is that one.
    Index(None, "id"),
    Index(None, "dataset", "label", "example_id"),
    Index(None, "dataset", "round", "example_id"),
    Index(
        *("labels_lane_ix", "dataset", "lane", "example_id"),
        postgresql_where=text("lane <> 'none'"),
        sqlite_where=text("lane <> 'none'"),
    ),
)
last_releases = _table("last_releases", _key(Text, "dataset"), _required(Id, "run_id"))

gate_trials = _table(
    "gate_trials",
    _ref("run_id", "runs", primary_key=True),
    _key(Text, "kind"),
    _required(Integer, "examples", "for_edit", "for_label"),
    _required(Double, "bound"),
    _required(Boolean, "passed"),
)
held_edits = _table(
    "held_edits",
    _ref("run_id", "runs", primary_key=True),
    _ref("example_id", "examples", primary_key=True, index=True),
    _ref("class_id", "classes"),
    _required(Double, "probability"),
    _required(Json, "soft_label"),
    _required(Text, "held_for"),
)
estimates = _table(
    "estimates",
    _id(),
    _ref("run_id", "runs"),
    _ref("round_id", "rounds", nullable=True),
    _required(Text, "measure"),
    _required(Integer, "examples"),
    _required(Double, "value"),
    _optional(Double, "low", "high"),
)
reliabilities = _table(
    "reliabilities",
    _id(),
    _ref("run_id", "runs"),
    _required(Text, "measure"),
    _ref("voter_id", "voters", nullable=True),
    _required(Double, "value"),
    _optional(Integer, "wave"),  # After which it was measured. NULL for the run's decisions.
)

# Certificates

samples = _table(
    "samples",
    _ref("run_id", "runs", primary_key=True),
    _required(Id, "last_vote"),  # That the sampled labels rest on.
    _required(Json, "plan"),
)
draws = _table(
    "draws",
    _ref("run_id", "runs", primary_key=True),
    _key(Integer, "position"),
    _ref("example_id", "examples"),
    _ref("class_id", "classes"),
    _required(Integer, "stage"),
    _required(Double, "chance"),
)
draw_outcomes = _table(
    "draw_outcomes",
    _ref("run_id", "runs", primary_key=True),
    _key(Integer, "position"),
    _required(Boolean, "overturned"),
)
certifications = _table(
    "certifications",
    _ref("run_id", "runs", primary_key=True),
    _ref("event_id", "events"),
    _ref("release_run_id", "runs", nullable=True, index=True),  # Whose release has the very same labels.
    _ref("round_id", "rounds", nullable=True),  # If it is of one round alone.
    _required(Double, "confidence"),
    _required(Integer, "votes", "reused"),
    _optional(Double, "target"),
    _optional(Boolean, "met"),
    _required(Boolean, "held"),
)
bounds = _table(
    "bounds",
    _id(),
    _ref("run_id", "runs", index=True),
    _required(Text, "scope"),
    _ref("class_id", "classes", nullable=True),
    _ref("round_id", "rounds", nullable=True),
    _optional(Text, "attribute", "source"),
    _required(Integer, "examples", "sampled", "answered", "overturned"),
    _required(Double, "value", "low", "high"),
    _one_of("scope", "all", "class", "round", "source"),
)

# Labelling from seeds

labellings = _table(
    "labellings",
    _ref("run_id", "runs", primary_key=True),
    _ref("event_id", "events"),
    _ref("voter_id", "voters", nullable=True),
    _required(Boolean, "adopted"),
    _required(Text, "method", "labeller"),
    _required(Integer, "seeds", "examples"),
    _optional(Double, "expected_accuracy", "chance"),
    _required(Json, "warnings"),
)
assignments = _table(
    "assignments",
    _ref("run_id", "runs", primary_key=True),
    _ref("example_id", "examples", primary_key=True, index=True),
    _ref("class_id", "classes"),
    _required(Double, "confidence", "weight"),
    _required(Text, "source"),
    _required(Boolean, "fits_no_class"),
    _optional(Boolean, "consistent"),
)

# Changes between runs

changes = _table("changes", _ref("event_id", "events", primary_key=True), _required(Text, "summary", "note"))
class_states = _table(
    "class_states",
    _ref("event_id", "events", primary_key=True),
    _ref("class_id", "classes", primary_key=True),
    _required(Id, "last_run"),
    _required(Text, "name"),
    _optional(Integer, "slot"),
    _optional(Text, "shown"),
)
erasures = _table("erasures", _ref("example_id", "examples", primary_key=True), _ref("event_id", "events"))
unfinished_erasures = _table(
    "unfinished_erasures",
    _ref("event_id", "events", primary_key=True),
    _optional(Json, "traces"),
    _required(Boolean, "inbox_done"),
)
measured_sets = _table(
    "measured_sets",
    _id(),
    _ref("dataset_id", "datasets"),
    _required(Text, "split", "fingerprint", "origin"),
    _required(Integer, "version", "examples"),
    _created(),
)
run_sets = _table(
    "run_sets",
    _ref("run_id", "runs", primary_key=True),
    _key(Text, "phase", "split"),
    _ref("set_id", "measured_sets"),
)
source_estimates = _table(
    "source_estimates",
    _id(),
    _ref("run_id", "runs", index=True),
    _ref("round_id", "rounds"),
    _required(Text, "attribute", "source"),
    _required(Integer, "examples"),
    _required(Double, "value", "low", "high"),
)
prunings = _table(
    "prunings",
    _ref("run_id", "runs", primary_key=True),
    _required(Integer, "routings"),
    _required(Json, "reasons"),
)

# The schedule

dataset_settings = _table(
    "dataset_settings",
    _id(),
    _required(Text, "dataset"),
    _required(Json, "layers"),
    _required(Text, "actor"),
    _created(),
)
arrivals = _table(
    "arrivals",
    _id(),
    Column("signature", Text, nullable=False, unique=True),
    _required(Text, "dataset", "file", "outcome", "note"),
    _optional(Moment, "look_again_at"),
    _ref("settings_id", "dataset_settings", nullable=True),
    _created(),
    _optional(Text, "settled_by"),
    _one_of("outcome", "accepted", "refused", "waiting"),
)
uploads = _table("uploads", _id(), _required(Text, "dataset", "file", "folder", "actor"), _created())
actions = _table(
    "actions",
    _id(),
    Column("token", Text, nullable=False, unique=True),
    _required(Text, "dataset", index=True),
    _required(Text, "kind", "actor", "state", "result"),
    _optional(Text, "process"),
    _ref("run_id", "runs", nullable=True),
    _created(),
)
run_starts = _table(
    "run_starts",
    _ref("run_id", "runs", primary_key=True),
    _ref("event_id", "events"),
    _required(Text, "refresh"),
    _ref("settings_id", "dataset_settings", nullable=True),
    _one_of("refresh", "now", "later", "never"),
)
round_measures = _table(
    "round_measures",
    _id(),
    _ref("run_id", "runs"),
    _ref("round_id", "rounds"),
    _required(Text, "measure"),
    _ref("class_id", "classes", nullable=True),
    _required(Integer, "examples"),
    _required(Double, "value"),
    _optional(Double, "earlier", "p_value"),
)
notices = _table("notices", _key(Text, "event"), _key(Id, "about"), _created())

audits = _table("audits", _ref("event_id", "events", primary_key=True))
issues = _table(
    "issues",
    _ref("event_id", "events", primary_key=True),
    _ref("example_id", "examples", primary_key=True),
    _key(Text, "issue"),
    _required(Id, "content_id"),
    _required(Double, "score"),
    _optional(Id, "class_id", "suggested_class_id", "related_id"),
    _required(Text, "detail"),
    Index(None, "event_id", "issue", "score", "example_id"),
)
neighbours = _table(
    "neighbours",
    Column("example_id", Id, primary_key=True, autoincrement=False),
    _required(Id, "dataset_id"),
    _required(Json, "nearest"),
)
