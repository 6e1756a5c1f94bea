"""Labelling from seeds."""

from importlib import import_module

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

first = import_module("urc2_tasks.sql.migrations.versions.0001_ledger")
_ref = import_module("urc2_tasks.sql.migrations.versions.0005_history")._ref


def upgrade() -> None:
    op.add_column("runs", sa.Column("kind", sa.Text(), nullable=False, server_default="curate"))
    _allow_first_labels()
    op.create_table(
        "labellings",
        *_ref("labellings", "run_id", "runs"),
        *_ref("labellings", "event_id", "events"),
        *_ref("labellings", "voter_id", "voters", nullable=True),
        sa.Column("adopted", sa.Boolean(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("method", "labeller")),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("seeds", "examples")),
        *(sa.Column(name, sa.Double()) for name in ("expected_accuracy", "chance")),
        sa.Column("warnings", first.JSON, nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="labellings_pk"),
    )
    op.create_table(
        "assignments",
        *_ref("assignments", "run_id", "runs"),
        *_ref("assignments", "example_id", "examples"),
        *_ref("assignments", "class_id", "classes"),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("confidence", "weight")),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("fits_no_class", sa.Boolean(), nullable=False),
        sa.Column("consistent", sa.Boolean()),
        sa.PrimaryKeyConstraint("run_id", "example_id", name="assignments_pk"),
    )
    op.create_index("assignments_example_id_ix", "assignments", ["example_id"])
    for table in ("labellings", "assignments"):
        first.append_only(table)


def _allow_first_labels() -> None:
    """SQLite cannot alter a column, so there the table is made again, with its indexes and triggers."""
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":
        op.alter_column("decisions", "previous_class_id", nullable=True)
        return
    ours = (
        "SELECT sql FROM sqlite_master WHERE tbl_name = 'decisions' AND sql NOT NULL ORDER BY type <> 'table'"
    )
    table, *attached = connection.exec_driver_sql(ours).scalars()
    for statement in (
        "PRAGMA defer_foreign_keys = ON",
        "CREATE TABLE decisions_kept AS SELECT * FROM decisions",
        "DROP TABLE decisions",
        table.replace("previous_class_id INTEGER NOT NULL", "previous_class_id INTEGER"),
        "INSERT INTO decisions SELECT * FROM decisions_kept",
        "DROP TABLE decisions_kept",
        *attached,
    ):
        connection.exec_driver_sql(statement)
