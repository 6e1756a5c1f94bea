"""The first schema."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
JSON = sa.JSON().with_variant(JSONB(), "postgresql")
MOMENT = sa.DateTime(timezone=True)
NOW = sa.func.current_timestamp()

HISTORY = (
    "chains",
    "class_aliases",
    "datasets",
    "decisions",
    "deliveries",
    "events",
    "examples",
    "llm_calls",
    "metrics",
    "promotions",
    "releases",
    "requests",
    "revisions",
    "revocations",
    "rounds",
    "routings",
    "run_states",
    "run_teachers",
    "teacher_versions",
    "training_rows",
    "training_sets",
    "voter_aliases",
    "votes",
)
KEPT = ("classes", "runs", "voters")
"""Rows that may change but never go."""
ENDED = "OLD.state NOT IN ('running', 'waiting')"
FROZEN = "dataset_id, chain_id, iteration, folder, profile, settings, code_version, created_at"


def upgrade() -> None:
    _create_tables()
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE FUNCTION urc2_refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
            "RAISE EXCEPTION USING MESSAGE = TG_ARGV[0], ERRCODE = 'restrict_violation'; END $$"
        )
    for table in HISTORY + KEPT:
        append_only(table, updates=table in KEPT)
    _refuse("runs_ended", "UPDATE", "runs", "a run that has ended cannot change", when=ENDED)
    _refuse("runs_frozen", f"UPDATE OF {FROZEN}", "runs", "the settings of a run are frozen")


def append_only(table: str, *, updates: bool = False) -> None:
    if op.get_bind().dialect.name == "postgresql":
        _refuse(f"{table}_no_truncate", "TRUNCATE", table, "history is append-only", each="STATEMENT")
    if not updates:
        _refuse(f"{table}_no_update", "UPDATE", table, "history is append-only")
    _refuse(f"{table}_no_delete", "DELETE", table, "history is append-only")


def _refuse(name: str, action: str, table: str, message: str, when: str = "TRUE", each: str = "ROW") -> None:
    if op.get_bind().dialect.name == "postgresql":
        body = f"EXECUTE FUNCTION urc2_refuse('{message}')"
    else:
        body = f"BEGIN SELECT RAISE(ABORT, '{message}'); END"
    op.execute(f"CREATE TRIGGER {name} BEFORE {action} ON {table} FOR EACH {each} WHEN ({when}) {body}")


def _create_tables() -> None:
    op.create_table(
        "datasets",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("fields", JSON, nullable=False),
        sa.Column("preset", sa.Text(), nullable=True),
        sa.Column("created_at", MOMENT, server_default=NOW, nullable=False),
        sa.PrimaryKeyConstraint("id", name="datasets_pk"),
        sa.UniqueConstraint("name", name="datasets_name_uq"),
    )
    op.create_table(
        "chains",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("vote_budget", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], "chains_dataset_id_fk"),
        sa.PrimaryKeyConstraint("id", name="chains_pk"),
    )
    op.create_table(
        "classes",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], "classes_dataset_id_fk"),
        sa.PrimaryKeyConstraint("id", name="classes_pk"),
        sa.UniqueConstraint("dataset_id", "name", name="classes_dataset_id_name_uq"),
        sa.UniqueConstraint("dataset_id", "position", name="classes_dataset_id_position_uq"),
    )
    op.create_table(
        "rounds",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], "rounds_dataset_id_fk"),
        sa.PrimaryKeyConstraint("id", name="rounds_pk"),
        sa.UniqueConstraint("dataset_id", "name", name="rounds_dataset_id_name_uq"),
    )
    op.create_table(
        "training_sets",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("artifact", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], "training_sets_dataset_id_fk"),
        sa.PrimaryKeyConstraint("id", name="training_sets_pk"),
        sa.UniqueConstraint("dataset_id", "artifact", name="training_sets_dataset_id_artifact_uq"),
    )
    op.create_table(
        "voters",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], "voters_dataset_id_fk"),
        sa.PrimaryKeyConstraint("id", name="voters_pk"),
    )
    op.create_table(
        "class_aliases",
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("alias", sa.Text(), nullable=False),
        sa.Column("class_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["class_id"], ["classes.id"], "class_aliases_class_id_fk"),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], "class_aliases_dataset_id_fk"),
        sa.PrimaryKeyConstraint("dataset_id", "alias", name="class_aliases_pk"),
    )
    op.create_table(
        "examples",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("round_id", ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], "examples_dataset_id_fk"),
        sa.ForeignKeyConstraint(["round_id"], ["rounds.id"], "examples_round_id_fk"),
        sa.PrimaryKeyConstraint("id", name="examples_pk"),
        sa.UniqueConstraint("dataset_id", "key", name="examples_dataset_id_key_uq"),
    )
    op.create_index("examples_round_id_ix", "examples", ["round_id"])
    op.create_table(
        "runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("chain_id", ID, nullable=False),
        sa.Column("iteration", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("runner", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("settings", JSON, nullable=False),
        sa.Column("code_version", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("review_deadline", MOMENT, nullable=True),
        sa.Column("vote_cutoff", ID, nullable=True),
        sa.Column("unanswered", sa.Integer(), nullable=True),
        sa.Column("created_at", MOMENT, server_default=NOW, nullable=False),
        sa.Column("heartbeat_at", MOMENT, nullable=False),
        sa.Column("ended_at", MOMENT, nullable=True),
        sa.CheckConstraint(
            "state IN ('running', 'waiting', 'published', 'failed', 'cancelled')", name="runs_state_ck"
        ),
        sa.ForeignKeyConstraint(["chain_id"], ["chains.id"], "runs_chain_id_fk"),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], "runs_dataset_id_fk"),
        sa.PrimaryKeyConstraint("id", name="runs_pk"),
    )
    op.create_index("runs_chain_id_ix", "runs", ["chain_id"])
    op.create_index("runs_dataset_id_ix", "runs", ["dataset_id"])
    op.create_index(
        "runs_one_active",
        "runs",
        ["dataset_id"],
        unique=True,
        sqlite_where=sa.text("state IN ('running', 'waiting')"),
        postgresql_where=sa.text("state IN ('running', 'waiting')"),
    )
    op.create_table(
        "teacher_versions",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("source_revision", sa.Text(), nullable=True),
        sa.Column("parent_id", ID, nullable=True),
        sa.Column("training_set_id", ID, nullable=True),
        sa.Column("spec", JSON, nullable=False),
        sa.Column("training_result", JSON, nullable=True),
        sa.Column("created_at", MOMENT, server_default=NOW, nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], "teacher_versions_dataset_id_fk"),
        sa.ForeignKeyConstraint(["parent_id"], ["teacher_versions.id"], "teacher_versions_parent_id_fk"),
        sa.ForeignKeyConstraint(
            ["training_set_id"], ["training_sets.id"], "teacher_versions_training_set_id_fk"
        ),
        sa.PrimaryKeyConstraint("id", name="teacher_versions_pk"),
        sa.UniqueConstraint("dataset_id", "fingerprint", name="teacher_versions_dataset_id_fingerprint_uq"),
    )
    op.create_table(
        "voter_aliases",
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("alias", sa.Text(), nullable=False),
        sa.Column("voter_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], "voter_aliases_dataset_id_fk"),
        sa.ForeignKeyConstraint(["voter_id"], ["voters.id"], "voter_aliases_voter_id_fk"),
        sa.PrimaryKeyConstraint("dataset_id", "alias", name="voter_aliases_pk"),
    )
    op.create_table(
        "contents",
        sa.Column("id", ID, nullable=False),
        sa.Column("example_id", ID, nullable=False),
        sa.Column("text_a", sa.Text(), nullable=False),
        sa.Column("text_b", sa.Text(), nullable=False),
        sa.Column("extra", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["example_id"], ["examples.id"], "contents_example_id_fk"),
        sa.PrimaryKeyConstraint("id", name="contents_pk"),
    )
    op.create_index("contents_example_id_ix", "contents", ["example_id"])
    op.create_table(
        "events",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("run_id", ID, nullable=True),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, server_default=NOW, nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], "events_dataset_id_fk"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "events_run_id_fk"),
        sa.PrimaryKeyConstraint("id", name="events_pk"),
    )
    op.create_index("events_dataset_id_id_ix", "events", ["dataset_id", "id"])
    op.create_table(
        "llm_answers",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("example_id", ID, nullable=False),
        sa.Column("answers", JSON, nullable=False),
        sa.ForeignKeyConstraint(["example_id"], ["examples.id"], "llm_answers_example_id_fk"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "llm_answers_run_id_fk"),
        sa.PrimaryKeyConstraint("run_id", "example_id", name="llm_answers_pk"),
    )
    op.create_index("llm_answers_example_id_ix", "llm_answers", ["example_id"])
    op.create_table(
        "llm_calls",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("example_id", ID, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("model_revision", sa.Text(), nullable=False),
        sa.Column("prompt_hash", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("class_id", ID, nullable=True),
        sa.Column("prompt_tokens", sa.Integer(), nullable=False),
        sa.Column("completion_tokens", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["class_id"], ["classes.id"], "llm_calls_class_id_fk"),
        sa.ForeignKeyConstraint(["example_id"], ["examples.id"], "llm_calls_example_id_fk"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "llm_calls_run_id_fk"),
        sa.PrimaryKeyConstraint("run_id", "example_id", name="llm_calls_pk"),
    )
    op.create_index("llm_calls_example_id_ix", "llm_calls", ["example_id"])
    op.create_table(
        "metrics",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("phase", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("split", sa.Text(), nullable=False),
        sa.Column("calibrated", sa.Boolean(), nullable=False),
        sa.Column("metric", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("examples", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "metrics_run_id_fk"),
        sa.PrimaryKeyConstraint(
            "run_id", "phase", "subject", "split", "calibrated", "metric", name="metrics_pk"
        ),
    )
    op.create_table(
        "requests",
        sa.Column("id", ID, nullable=False),
        sa.Column("example_id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("wave", sa.Integer(), nullable=False),
        sa.Column("votes_wanted", sa.Integer(), nullable=False),
        sa.Column("voter_accuracy", sa.Double(), nullable=False),
        sa.Column("sampling_chance", sa.Double(), nullable=False),
        sa.Column("belief", JSON, nullable=False),
        sa.Column("priority", sa.Double(), nullable=False),
        sa.Column("created_at", MOMENT, server_default=NOW, nullable=False),
        sa.CheckConstraint(
            "sampling_chance > 0 AND sampling_chance <= 1", name="requests_sampling_chance_ck"
        ),
        sa.ForeignKeyConstraint(["example_id"], ["examples.id"], "requests_example_id_fk"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "requests_run_id_fk"),
        sa.PrimaryKeyConstraint("id", name="requests_pk"),
        sa.UniqueConstraint("example_id", "run_id", "wave", name="requests_example_id_run_id_wave_uq"),
    )
    op.create_index("requests_run_id_ix", "requests", ["run_id"])
    op.create_table(
        "run_states",
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("created_at", MOMENT, server_default=NOW, nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "run_states_run_id_fk"),
        sa.PrimaryKeyConstraint("id", name="run_states_pk"),
    )
    op.create_index("run_states_run_id_ix", "run_states", ["run_id"])
    op.create_table(
        "run_teachers",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("phase", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("teacher_version_id", ID, nullable=False),
        sa.CheckConstraint("phase IN ('before', 'after')", name="run_teachers_phase_ck"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "run_teachers_run_id_fk"),
        sa.ForeignKeyConstraint(
            ["teacher_version_id"], ["teacher_versions.id"], "run_teachers_teacher_version_id_fk"
        ),
        sa.PrimaryKeyConstraint("run_id", "phase", "name", name="run_teachers_pk"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", ID, nullable=False),
        sa.Column("round_id", ID, nullable=False),
        sa.Column("event_id", ID, nullable=False),
        sa.Column("file_name", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("added", sa.Integer(), nullable=False),
        sa.Column("refused", sa.Integer(), nullable=False),
        sa.Column("validation", JSON, nullable=False),
        sa.ForeignKeyConstraint(["event_id"], ["events.id"], "deliveries_event_id_fk"),
        sa.ForeignKeyConstraint(["round_id"], ["rounds.id"], "deliveries_round_id_fk"),
        sa.PrimaryKeyConstraint("id", name="deliveries_pk"),
    )
    op.create_table(
        "promotions",
        sa.Column("id", ID, nullable=False),
        sa.Column("event_id", ID, nullable=False),
        sa.Column("lineage", sa.Text(), nullable=False),
        sa.Column("teacher_version_id", ID, nullable=False),
        sa.Column("promoted", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["event_id"], ["events.id"], "promotions_event_id_fk"),
        sa.ForeignKeyConstraint(
            ["teacher_version_id"], ["teacher_versions.id"], "promotions_teacher_version_id_fk"
        ),
        sa.PrimaryKeyConstraint("id", name="promotions_pk"),
    )
    op.create_index("promotions_lineage_ix", "promotions", ["lineage"])
    op.create_table(
        "queue",
        sa.Column("example_id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("request_id", ID, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("belief", JSON, nullable=False),
        sa.Column("priority", sa.Double(), nullable=False),
        sa.CheckConstraint("state IN ('open', 'answered', 'closed')", name="queue_state_ck"),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], "queue_dataset_id_fk"),
        sa.ForeignKeyConstraint(["example_id"], ["examples.id"], "queue_example_id_fk"),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], "queue_request_id_fk"),
        sa.PrimaryKeyConstraint("example_id", name="queue_pk"),
    )
    op.create_index("queue_dataset_id_state_priority_ix", "queue", ["dataset_id", "state", "priority"])
    op.create_table(
        "releases",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("event_id", ID, nullable=False),
        sa.Column("artifact", sa.Text(), nullable=False),
        sa.Column("temperature", sa.Double(), nullable=True),
        sa.Column("validation", JSON, nullable=False),
        sa.Column("stop_reason", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["event_id"], ["events.id"], "releases_event_id_fk"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "releases_run_id_fk"),
        sa.PrimaryKeyConstraint("run_id", name="releases_pk"),
    )
    op.create_table(
        "revisions",
        sa.Column("id", ID, nullable=False),
        sa.Column("example_id", ID, nullable=False),
        sa.Column("event_id", ID, nullable=False),
        sa.Column("delivery_id", ID, nullable=False),
        sa.Column("content_id", ID, nullable=False),
        sa.Column("text_hash", sa.Text(), nullable=False),
        sa.Column("twin", sa.Text(), nullable=False),
        sa.Column("class_id", ID, nullable=True),
        sa.Column("split", sa.Text(), nullable=False),
        sa.Column("held_out", sa.Boolean(), nullable=False),
        sa.CheckConstraint("split IN ('train', 'dev', 'test')", name="revisions_split_ck"),
        sa.ForeignKeyConstraint(["class_id"], ["classes.id"], "revisions_class_id_fk"),
        sa.ForeignKeyConstraint(["content_id"], ["contents.id"], "revisions_content_id_fk"),
        sa.ForeignKeyConstraint(["delivery_id"], ["deliveries.id"], "revisions_delivery_id_fk"),
        sa.ForeignKeyConstraint(["event_id"], ["events.id"], "revisions_event_id_fk"),
        sa.ForeignKeyConstraint(["example_id"], ["examples.id"], "revisions_example_id_fk"),
        sa.PrimaryKeyConstraint("id", name="revisions_pk"),
    )
    op.create_index("revisions_example_id_id_ix", "revisions", ["example_id", "id"])
    op.create_table(
        "decisions",
        sa.Column("id", ID, nullable=False),
        sa.Column("event_id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("example_id", ID, nullable=False),
        sa.Column("revision_id", ID, nullable=False),
        sa.Column("previous_class_id", ID, nullable=False),
        sa.Column("class_id", ID, nullable=False),
        sa.Column("weight", sa.Double(), nullable=False),
        sa.Column("soft_label", JSON, nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("decided_by", sa.Text(), nullable=False),
        sa.Column("decider", sa.Text(), nullable=False),
        sa.CheckConstraint("lane IN ('llm', 'human', 'none')", name="decisions_lane_ck"),
        sa.CheckConstraint("weight >= 0 AND weight <= 1", name="decisions_weight_ck"),
        sa.ForeignKeyConstraint(["class_id"], ["classes.id"], "decisions_class_id_fk"),
        sa.ForeignKeyConstraint(["event_id"], ["events.id"], "decisions_event_id_fk"),
        sa.ForeignKeyConstraint(["example_id"], ["examples.id"], "decisions_example_id_fk"),
        sa.ForeignKeyConstraint(["previous_class_id"], ["classes.id"], "decisions_previous_class_id_fk"),
        sa.ForeignKeyConstraint(["revision_id"], ["revisions.id"], "decisions_revision_id_fk"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "decisions_run_id_fk"),
        sa.PrimaryKeyConstraint("id", name="decisions_pk"),
        sa.UniqueConstraint("run_id", "example_id", name="decisions_run_id_example_id_uq"),
    )
    op.create_index("decisions_example_id_id_ix", "decisions", ["example_id", "id"])
    op.create_table(
        "routings",
        sa.Column("example_id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("revision_id", ID, nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("total", sa.Double(), nullable=True),
        sa.Column("aleatoric", sa.Double(), nullable=True),
        sa.Column("epistemic", sa.Double(), nullable=True),
        sa.Column("epistemic_share", sa.Double(), nullable=True),
        sa.Column("truncated", sa.Boolean(), nullable=False),
        sa.CheckConstraint("lane IN ('llm', 'human', 'none')", name="routings_lane_ck"),
        sa.ForeignKeyConstraint(["example_id"], ["examples.id"], "routings_example_id_fk"),
        sa.ForeignKeyConstraint(["revision_id"], ["revisions.id"], "routings_revision_id_fk"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "routings_run_id_fk"),
        sa.PrimaryKeyConstraint("example_id", "run_id", name="routings_pk"),
    )
    op.create_index("routings_run_id_lane_ix", "routings", ["run_id", "lane"])
    op.create_table(
        "training_rows",
        sa.Column("training_set_id", ID, nullable=False),
        sa.Column("revision_id", ID, nullable=False),
        sa.Column("class_id", ID, nullable=False),
        sa.Column("weight", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["class_id"], ["classes.id"], "training_rows_class_id_fk"),
        sa.ForeignKeyConstraint(["revision_id"], ["revisions.id"], "training_rows_revision_id_fk"),
        sa.ForeignKeyConstraint(
            ["training_set_id"], ["training_sets.id"], "training_rows_training_set_id_fk"
        ),
        sa.PrimaryKeyConstraint("training_set_id", "revision_id", name="training_rows_pk"),
    )
    op.create_index("training_rows_revision_id_ix", "training_rows", ["revision_id"])
    op.create_table(
        "votes",
        sa.Column("id", ID, nullable=False),
        sa.Column("example_id", ID, nullable=False),
        sa.Column("revision_id", ID, nullable=False),
        sa.Column("voter_id", ID, nullable=False),
        sa.Column("answer", sa.Text(), nullable=False),
        sa.Column("class_id", ID, nullable=True),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("request_id", ID, nullable=True),
        sa.Column("charged_chain_id", ID, nullable=True),
        sa.Column("supersedes_id", ID, nullable=True),
        sa.Column("created_at", MOMENT, server_default=NOW, nullable=False),
        sa.CheckConstraint("(answer = 'class') = (class_id IS NOT NULL)", name="votes_class_ck"),
        sa.CheckConstraint("answer IN ('class', 'keep-hard', 'drop', 'skip')", name="votes_answer_ck"),
        sa.ForeignKeyConstraint(["charged_chain_id"], ["chains.id"], "votes_charged_chain_id_fk"),
        sa.ForeignKeyConstraint(["class_id"], ["classes.id"], "votes_class_id_fk"),
        sa.ForeignKeyConstraint(["example_id"], ["examples.id"], "votes_example_id_fk"),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], "votes_request_id_fk"),
        sa.ForeignKeyConstraint(["revision_id"], ["revisions.id"], "votes_revision_id_fk"),
        sa.ForeignKeyConstraint(["supersedes_id"], ["votes.id"], "votes_supersedes_id_fk"),
        sa.ForeignKeyConstraint(["voter_id"], ["voters.id"], "votes_voter_id_fk"),
        sa.PrimaryKeyConstraint("id", name="votes_pk"),
        sa.UniqueConstraint("supersedes_id", name="votes_supersedes_id_uq"),
    )
    op.create_index("votes_charged_chain_id_ix", "votes", ["charged_chain_id"])
    op.create_index("votes_example_id_ix", "votes", ["example_id"])
    op.create_index("votes_request_id_ix", "votes", ["request_id"])
    op.create_index("votes_voter_id_ix", "votes", ["voter_id"])
    op.create_table(
        "revocations",
        sa.Column("id", ID, nullable=False),
        sa.Column("event_id", ID, nullable=False),
        sa.Column("decision_id", ID, nullable=True),
        sa.Column("vote_id", ID, nullable=True),
        sa.Column("promotion_id", ID, nullable=True),
        sa.CheckConstraint(
            "COALESCE(decision_id, vote_id, promotion_id) IS NOT NULL", name="revocations_target_ck"
        ),
        sa.ForeignKeyConstraint(["decision_id"], ["decisions.id"], "revocations_decision_id_fk"),
        sa.ForeignKeyConstraint(["event_id"], ["events.id"], "revocations_event_id_fk"),
        sa.ForeignKeyConstraint(["promotion_id"], ["promotions.id"], "revocations_promotion_id_fk"),
        sa.ForeignKeyConstraint(["vote_id"], ["votes.id"], "revocations_vote_id_fk"),
        sa.PrimaryKeyConstraint("id", name="revocations_pk"),
        sa.UniqueConstraint("decision_id", name="revocations_decision_id_uq"),
        sa.UniqueConstraint("promotion_id", name="revocations_promotion_id_uq"),
        sa.UniqueConstraint("vote_id", name="revocations_vote_id_uq"),
    )
    op.create_table(
        "vote_comments",
        sa.Column("vote_id", ID, nullable=False),
        sa.Column("comment", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["vote_id"], ["votes.id"], "vote_comments_vote_id_fk"),
        sa.PrimaryKeyConstraint("vote_id", name="vote_comments_pk"),
    )
