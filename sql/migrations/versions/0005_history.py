"""Undo, and the numbers of a run's report."""

from importlib import import_module

import sqlalchemy as sa
from alembic import op
from sqlalchemy.schema import SchemaItem

revision = "0005"
down_revision = "0004"

first = import_module("urc2_tasks.sql.migrations.versions.0001_ledger")
ID = first.ID

HISTORY = ("undos", "metric_intervals", "analyses")
METRIC = ("run_id", "phase", "subject", "split", "calibrated", "metric")


def upgrade() -> None:
    op.create_table(
        "undos",
        *_ref("undos", "event_id", "events"),
        *_ref("undos", "run_id", "runs"),
        sa.Column("lane", sa.Text()),
        *_ref("undos", "voter_id", "voters", nullable=True),
        sa.Column("whole", sa.Boolean(), nullable=False),
        sa.Column("withdraws", sa.Boolean(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("event_id", name="undos_pk"),
    )
    op.create_table(
        "metric_intervals",
        *_ref("metric_intervals", "run_id", "runs"),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("phase", "subject", "split")),
        sa.Column("calibrated", sa.Boolean(), nullable=False),
        sa.Column("metric", sa.Text(), nullable=False),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("low", "high")),
        sa.PrimaryKeyConstraint(*METRIC, name="metric_intervals_pk"),
    )
    op.create_table(
        "analyses",
        sa.Column("id", ID, nullable=False),
        *_ref("analyses", "run_id", "runs"),
        sa.Column("analysis", sa.Text(), nullable=False),
        *(sa.Column(name, sa.Text()) for name in ("phase", "split", "subject", "item")),
        *_ref("analyses", "example_id", "examples", nullable=True),
        *(sa.Column(name, sa.Double()) for name in ("x", "value", "low", "high")),
        sa.Column("examples", sa.Integer()),
        sa.PrimaryKeyConstraint("id", name="analyses_pk"),
    )
    op.create_index("analyses_run_id_ix", "analyses", ["run_id"])
    op.create_index("revocations_event_id_ix", "revocations", ["event_id"])
    op.create_index("held_edits_example_id_ix", "held_edits", ["example_id"])
    for table in HISTORY:
        first.append_only(table)


def _ref(table: str, name: str, target: str, *, nullable: bool = False) -> list[SchemaItem]:
    return [
        sa.Column(name, ID, nullable=nullable),
        sa.ForeignKeyConstraint([name], [f"{target}.id"], f"{table}_{name}_fk"),
    ]
