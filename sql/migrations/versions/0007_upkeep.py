"""Corrected deliveries, changing classes, verified sets, erasure, quality by source, and pruning history."""

from importlib import import_module

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

first = import_module("urc2_tasks.sql.migrations.versions.0001_ledger")
_ref = import_module("urc2_tasks.sql.migrations.versions.0005_history")._ref

HISTORY = ("class_states", "erasures", "measured_sets", "run_sets", "prunings")


def upgrade() -> None:
    op.add_column("classes", sa.Column("slot", sa.Integer()))
    op.add_column("classes", sa.Column("shown", sa.Text()))
    op.execute("UPDATE classes SET slot = position, shown = name")
    op.add_column("revisions", sa.Column("change", sa.Text()))
    op.add_column("revisions", sa.Column("verified", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("training_sets", sa.Column("first_id", first.ID))
    _create_tables()
    for table in HISTORY:
        first.append_only(table)
    on = " ON routings" if op.get_bind().dialect.name == "postgresql" else ""
    op.execute(f"DROP TRIGGER routings_no_delete{on}")
    first._refuse("routings_no_delete", "DELETE", "routings", "history is append-only", "OLD.lane <> 'none'")


def _create_tables() -> None:
    op.create_table(
        "changes",
        *_ref("changes", "event_id", "events"),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("summary", "note")),
        sa.PrimaryKeyConstraint("event_id", name="changes_pk"),
    )
    op.create_table(
        "class_states",
        *_ref("class_states", "event_id", "events"),
        *_ref("class_states", "class_id", "classes"),
        sa.Column("last_run", first.ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("slot", sa.Integer()),
        sa.Column("shown", sa.Text()),
        sa.PrimaryKeyConstraint("event_id", "class_id", name="class_states_pk"),
    )
    op.create_table(
        "erasures",
        *_ref("erasures", "example_id", "examples"),
        *_ref("erasures", "event_id", "events"),
        sa.PrimaryKeyConstraint("example_id", name="erasures_pk"),
    )
    op.create_table(
        "measured_sets",
        sa.Column("id", first.ID, nullable=False),
        *_ref("measured_sets", "dataset_id", "datasets"),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("split", "fingerprint", "origin")),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("version", "examples")),
        sa.Column("created_at", first.MOMENT, server_default=first.NOW, nullable=False),
        sa.PrimaryKeyConstraint("id", name="measured_sets_pk"),
    )
    op.create_table(
        "run_sets",
        *_ref("run_sets", "run_id", "runs"),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("phase", "split")),
        *_ref("run_sets", "set_id", "measured_sets"),
        sa.PrimaryKeyConstraint("run_id", "phase", "split", name="run_sets_pk"),
    )
    op.create_table(
        "source_estimates",
        sa.Column("id", first.ID, nullable=False),
        *_ref("source_estimates", "run_id", "runs"),
        *_ref("source_estimates", "round_id", "rounds"),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("attribute", "source")),
        sa.Column("examples", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("value", "low", "high")),
        sa.PrimaryKeyConstraint("id", name="source_estimates_pk"),
    )
    op.create_index("source_estimates_run_id_ix", "source_estimates", ["run_id"])
    op.create_table(
        "prunings",
        *_ref("prunings", "run_id", "runs"),
        sa.Column("routings", sa.Integer(), nullable=False),
        sa.Column("reasons", first.JSON, nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="prunings_pk"),
    )
