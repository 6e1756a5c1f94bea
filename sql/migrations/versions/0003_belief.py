"""Beliefs, the gate, estimates, approvals, and what the LLM costs."""

from importlib import import_module

import sqlalchemy as sa
from alembic import op
from sqlalchemy.schema import SchemaItem

revision = "0003"
down_revision = "0002"

first = import_module("urc2_tasks.sql.migrations.versions.0001_ledger")
ID, JSON, MOMENT, NOW = first.ID, first.JSON, first.MOMENT, first.NOW

HISTORY = ("approvals", "audited", "estimates", "gate_trials", "held_edits", "reliabilities")


def upgrade() -> None:
    op.add_column("routings", sa.Column("out_of_sample", sa.Boolean()))
    op.add_column("llm_calls", sa.Column("probabilities", JSON))
    op.add_column("llm_calls", sa.Column("cost", sa.Double()))
    op.add_column("releases", sa.Column("calibrator", sa.Text()))
    op.add_column("routings", sa.Column("doubt", sa.Double()))
    op.create_table(
        "approvals",
        *_of_run("approvals"),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("changes", sa.Integer(), nullable=False),
        sa.Column("examples", sa.Integer(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=True),
        sa.Column("created_at", MOMENT, server_default=NOW, nullable=False),
        sa.CheckConstraint("state IN ('asked', 'granted')", name="approvals_state_ck"),
        sa.PrimaryKeyConstraint("run_id", "state", name="approvals_pk"),
    )
    op.create_table(
        "audited",
        *_of_run("audited"),
        *_of_edit("audited"),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("sampled", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "kind", "position", name="audited_pk"),
    )
    op.create_table(
        "gate_trials",
        *_of_run("gate_trials"),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("examples", sa.Integer(), nullable=False),
        sa.Column("for_edit", sa.Integer(), nullable=False),
        sa.Column("for_label", sa.Integer(), nullable=False),
        sa.Column("bound", sa.Double(), nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "kind", name="gate_trials_pk"),
    )
    op.create_table(
        "held_edits",
        *_of_run("held_edits"),
        *_of_edit("held_edits"),
        sa.Column("probability", sa.Double(), nullable=False),
        sa.Column("soft_label", JSON, nullable=False),
        sa.Column("held_for", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "example_id", name="held_edits_pk"),
    )
    op.create_table(
        "estimates",
        sa.Column("id", ID, nullable=False),
        *_of_run("estimates"),
        sa.Column("round_id", ID, nullable=True),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("examples", sa.Integer(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("low", sa.Double(), nullable=False),
        sa.Column("high", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["round_id"], ["rounds.id"], "estimates_round_id_fk"),
        sa.PrimaryKeyConstraint("id", name="estimates_pk"),
    )
    op.create_table(
        "reliabilities",
        sa.Column("id", ID, nullable=False),
        *_of_run("reliabilities"),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("voter_id", ID, nullable=True),
        sa.Column("value", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["voter_id"], ["voters.id"], "reliabilities_voter_id_fk"),
        sa.PrimaryKeyConstraint("id", name="reliabilities_pk"),
    )
    for table in HISTORY:
        first.append_only(table)


def _of_run(table: str) -> list[SchemaItem]:
    return [
        sa.Column("run_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], f"{table}_run_id_fk"),
    ]


def _of_edit(table: str) -> list[SchemaItem]:
    return [
        sa.Column("example_id", ID, nullable=False),
        sa.Column("class_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["example_id"], ["examples.id"], f"{table}_example_id_fk"),
        sa.ForeignKeyConstraint(["class_id"], ["classes.id"], f"{table}_class_id_fk"),
    ]
