"""Work that outlasts a failure, requests with no run, current labels, certificates, audits and actions."""

import re
from importlib import import_module
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"
views = "1fc5c10eedb511a8"
"""The checksum of sql/views at this revision. To change a view, add a migration."""

WORDS = (
    r"to_tsvector('simple', regexp_replace(left(text_a, 50000) || ' ' || left(text_b, 50000) || ' ' || "
    r"regexp_replace(left(coalesce(further_texts #>> '{}', ''), 50000), '\\[nrt]', ' ', 'g') || ' ' || "
    r"left(extra, 50000), '[\x01-\x2f\x3a-\x40\x5b-\x60\x7b-\x7f\u00a0-\u00bf\u2000-\u206f]+', ' ', 'g'))"
)

first = import_module("urc2_tasks.sql.migrations.versions.0001_ledger")
_ref = import_module("urc2_tasks.sql.migrations.versions.0005_history")._ref


def upgrade() -> None:
    _without_runs()
    _current_labels()
    _several_llms()
    _certificates()
    op.add_column("contents", sa.Column("further_texts", first.JSON))
    _audits()
    _actions()
    op.add_column("datasets", sa.Column("kind", sa.Text(), nullable=False, server_default="single_label"))
    op.add_column("datasets", sa.Column("separator", sa.Text(), nullable=False, server_default="|"))
    op.add_column("classes", sa.Column("members", first.JSON))
    op.add_column("chains", sa.Column("first_id", first.ID))
    op.add_column("reliabilities", sa.Column("wave", sa.Integer()))
    op.add_column("votes", sa.Column("sheet", sa.Text()))
    op.create_table(
        "unfinished_erasures",
        *_ref("unfinished_erasures", "event_id", "events"),
        sa.Column("traces", first.JSON),
        sa.Column("inbox_done", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("event_id", name="unfinished_erasures_pk"),
    )
    # Until this revision an erasure could stop half-way, and a restore could bring its text back.
    op.execute("INSERT INTO unfinished_erasures SELECT id, NULL, FALSE FROM events WHERE kind = 'erase'")
    _let_erasure_edit("undos", "note", "event_id, run_id, lane, voter_id, whole, withdraws")
    _let_erasure_edit(
        "desk_settings", "guidelines", "id, dataset_id, blind, lease_minutes, actor, created_at"
    )


def _actions() -> None:
    def create(table: str, needed: list[str], *parts: Any) -> None:
        made = sa.func.current_timestamp()
        op.create_table(
            table,
            sa.Column("id", first.ID, nullable=False),
            *(sa.Column(name, sa.Text(), nullable=False) for name in needed),
            *parts,
            sa.Column("created_at", sa.DateTime(timezone=True), nullable=False, server_default=made),
            sa.PrimaryKeyConstraint("id", name=f"{table}_pk"),
        )

    create(
        *("actions", ["token", "dataset", "kind", "actor", "state", "result"]),
        sa.Column("process", sa.Text()),
        *_ref("actions", "run_id", "runs", nullable=True),
        sa.UniqueConstraint("token", name="actions_token_uq"),
    )
    op.create_index("actions_dataset_ix", "actions", ["dataset"])
    create("uploads", ["dataset", "file", "folder", "actor"])
    op.add_column("arrivals", sa.Column("settled_by", sa.Text()))
    op.add_column("runs", sa.Column("step", sa.Text()))


def _current_labels() -> None:
    """It is filled once the views are there."""
    needed = ("dataset", "id", "round", "split", "lane", "reason", "decided_by")
    op.create_table(
        "labels",
        sa.Column("example_id", first.ID, nullable=False, autoincrement=False),
        sa.Column("content_id", first.ID, nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in needed),
        *(sa.Column(name, sa.Text()) for name in ("original_label", "label", "decider", "outcome")),
        sa.Column("weight", sa.Double(), nullable=False),
        sa.Column("held_out", sa.Boolean(), nullable=False),
        sa.Column("run_id", first.ID),
        sa.Column("in_last_release", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.PrimaryKeyConstraint("example_id", name="labels_pk"),
    )
    op.create_index("labels_id_ix", "labels", ["id"])
    op.create_table(
        "last_releases",
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("run_id", first.ID, nullable=False),
        sa.PrimaryKeyConstraint("dataset", name="last_releases_pk"),
    )


def _certificates() -> None:
    def required(kind: Any, *names: str) -> list[sa.Column[Any]]:
        return [sa.Column(name, kind, nullable=False) for name in names]

    def create(table: str, key: list[str], *parts: Any) -> None:
        primary = sa.PrimaryKeyConstraint(*key, name=f"{table}_pk")
        op.create_table(table, *_ref(table, "run_id", "runs"), *parts, primary)
        first.append_only(table)

    create("samples", ["run_id"], *required(first.ID, "last_vote"), *required(first.JSON, "plan"))
    create(
        *("draws", ["run_id", "position"]),
        *required(sa.Integer(), "position", "stage"),
        *_ref("draws", "example_id", "examples"),
        *_ref("draws", "class_id", "classes"),
        *required(sa.Double(), "chance"),
    )
    outcome = *required(sa.Integer(), "position"), *required(sa.Boolean(), "overturned")
    create("draw_outcomes", ["run_id", "position"], *outcome)
    create(
        *("certifications", ["run_id"]),
        *_ref("certifications", "event_id", "events"),
        *_ref("certifications", "release_run_id", "runs", nullable=True),
        *_ref("certifications", "round_id", "rounds", nullable=True),
        *required(sa.Double(), "confidence"),
        *required(sa.Integer(), "votes", "reused"),
        sa.Column("target", sa.Double()),
        sa.Column("met", sa.Boolean()),
        *required(sa.Boolean(), "held"),
    )
    counts, figures = ("examples", "sampled", "answered", "overturned"), ("value", "low", "high")
    create(
        *("bounds", ["id"]),
        *required(first.ID, "id"),
        *required(sa.Text(), "scope"),
        *_ref("bounds", "class_id", "classes", nullable=True),
        *_ref("bounds", "round_id", "rounds", nullable=True),
        *(sa.Column(name, sa.Text()) for name in ("attribute", "source")),
        *required(sa.Integer(), *counts),
        *required(sa.Double(), *figures),
        sa.CheckConstraint("scope IN ('all', 'class', 'round', 'source')", name="bounds_scope_ck"),
    )
    others = ("id", "run_id", "scope", "class_id", "round_id", "attribute", *counts, *figures)
    _let_erasure_edit("bounds", "source", ", ".join(others))
    op.create_index("bounds_run_id_ix", "bounds", ["run_id"])
    op.create_index("certifications_release_run_id_ix", "certifications", ["release_run_id"])
    for column in ("low", "high"):
        _allow_null("estimates", column)


def _audits() -> None:
    """With corrections, and the indexes by which leads browse."""
    _add_reference("votes", "event_id", "events")
    op.create_index("votes_event_id_ix", "votes", ["event_id"])
    op.create_table(
        "audits", *_ref("audits", "event_id", "events"), sa.PrimaryKeyConstraint("event_id", name="audits_pk")
    )
    op.create_table(
        "issues",
        *_ref("issues", "event_id", "events"),
        *_ref("issues", "example_id", "examples"),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("issue", "detail")),
        sa.Column("content_id", first.ID, nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        *(sa.Column(name, first.ID) for name in ("class_id", "suggested_class_id", "related_id")),
        sa.PrimaryKeyConstraint("event_id", "example_id", "issue", name="issues_pk"),
    )
    for table in ("audits", "issues"):
        first.append_only(table)
    op.create_table(
        "neighbours",
        sa.Column("example_id", first.ID, nullable=False, autoincrement=False),
        sa.Column("dataset_id", first.ID, nullable=False),
        sa.Column("nearest", first.JSON, nullable=False),
        sa.PrimaryKeyConstraint("example_id", name="neighbours_pk"),
    )
    for table, *columns in [
        ("issues", "event_id", "issue", "score", "example_id"),
        ("labels", "dataset", "label", "example_id"),
        ("labels", "dataset", "round", "example_id"),
    ]:
        op.create_index(f"{table}_{'_'.join(columns)}_ix", table, columns)
    op.execute("CREATE INDEX labels_lane_ix ON labels (dataset, lane, example_id) WHERE lane <> 'none'")
    if op.get_bind().dialect.name == "postgresql":
        op.execute(f"CREATE INDEX contents_words_ix ON contents USING gin (({WORDS}))")


def _several_llms() -> None:
    for table in ("llm_calls", "llm_answers"):
        op.add_column(table, sa.Column("source", sa.Text(), nullable=False, server_default="llm"))
        _add_to_key(table, "run_id, example_id", "source")
    op.add_column("llm_calls", sa.Column("position", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("llm_calls", sa.Column("trial", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("llm_answers", sa.Column("reason", sa.Text()))


def _add_to_key(table: str, key: str, column: str) -> None:
    """SQLite needs the table made again, and then its indexes and triggers."""
    if (bind := op.get_bind()).dialect.name == "postgresql":
        op.drop_constraint(f"{table}_pk", table)
        op.execute(f"ALTER TABLE {table} ADD CONSTRAINT {table}_pk PRIMARY KEY ({key}, {column})")
        return
    parts = "SELECT sql FROM sqlite_master WHERE tbl_name = ? AND sql NOT NULL ORDER BY type <> 'table'"
    create, *others = bind.exec_driver_sql(parts, (table,)).scalars().all()
    for statement in [
        "PRAGMA secure_delete = ON",
        f"CREATE TABLE {table}_copy AS SELECT * FROM {table}",
        f"DROP TABLE {table}",
        create.replace(f"PRIMARY KEY ({key})", f"PRIMARY KEY ({key}, {column})"),
        f"INSERT INTO {table} SELECT * FROM {table}_copy",
        f"DROP TABLE {table}_copy",
        *others,
    ]:
        bind.exec_driver_sql(statement)


def _without_runs() -> None:
    op.add_column("events", sa.Column("undoes", first.ID))
    op.add_column("requests", sa.Column("posterior", first.JSON))
    _add_reference("requests", "event_id", "events")
    _add_reference("requests", "revision_id", "revisions")
    op.create_index("events_undoes_ix", "events", ["undoes"])
    op.create_index("requests_event_id_ix", "requests", ["event_id"])
    _drop_trigger("requests_no_update", "requests")
    op.execute("""
        UPDATE requests SET
            revision_id = (
                SELECT r.revision_id FROM routings r
                WHERE r.example_id = requests.example_id AND r.run_id = requests.run_id
            ),
            event_id = (
                SELECT s.event_id FROM run_starts s JOIN runs ON runs.id = s.run_id
                WHERE s.run_id = requests.run_id AND runs.kind IN ('reopen', 'verify')
            )
    """)
    first._refuse("requests_no_update", "UPDATE", "requests", "history is append-only")
    for table, column in [("requests", "run_id"), ("requests", "voter_accuracy"), ("decisions", "run_id")]:
        _allow_null(table, column)


def _add_reference(table: str, column: str, target: str) -> None:
    kind = first.ID.compile(op.get_bind().dialect)
    op.execute(
        f"ALTER TABLE {table} ADD {column} {kind} CONSTRAINT {table}_{column}_fk REFERENCES {target} (id)"
    )


def _allow_null(table: str, column: str) -> None:
    """SQLite's manual allows this edit of its schema in place of a copy of the table."""
    if (bind := op.get_bind()).dialect.name == "postgresql":
        op.alter_column(table, column, nullable=True)
        return
    sql = bind.exec_driver_sql("SELECT sql FROM sqlite_master WHERE name = ?", (table,)).scalar_one()
    version = bind.exec_driver_sql("PRAGMA schema_version").scalar_one()
    op.execute("PRAGMA writable_schema = ON")
    allowed = re.sub(rf"\b({column} \w+) NOT NULL", r"\1", sql)
    bind.exec_driver_sql("UPDATE sqlite_master SET sql = ? WHERE name = ?", (allowed, table))
    op.execute(f"PRAGMA schema_version = {version + 1}")
    op.execute("PRAGMA writable_schema = RESET")


def _drop_trigger(name: str, table: str) -> None:
    op.execute(f"DROP TRIGGER {name}" + f" ON {table}" * (op.get_bind().dialect.name == "postgresql"))


def _let_erasure_edit(table: str, column: str, others: str) -> None:
    _drop_trigger(f"{table}_no_update", table)
    refusal = "history is append-only"
    first._refuse(f"{table}_no_update", f"UPDATE OF {others}", table, refusal)
    unmarked = f"NEW.{column} = REPLACE(NEW.{column}, '[erased]', '')"
    first._refuse(f"{table}_only_erasure", f"UPDATE OF {column}", table, refusal, unmarked)
