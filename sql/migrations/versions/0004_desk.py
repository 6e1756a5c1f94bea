"""The review desk, and the votes that arrive with a round."""

from importlib import import_module

import sqlalchemy as sa
from alembic import op
from sqlalchemy.schema import SchemaItem

revision = "0004"
down_revision = "0003"

first = import_module("urc2_tasks.sql.migrations.versions.0001_ledger")
ID, JSON, MOMENT, NOW = first.ID, first.JSON, first.MOMENT, first.NOW

HISTORY = ("delivered_votes", "desk_roles", "desk_settings", "review_closings")


def upgrade() -> None:
    op.add_column("requests", sa.Column("teachers", JSON))
    op.create_table(
        "delivered_votes",
        *_ref("delivered_votes", "example_id", "examples"),
        *_ref("delivered_votes", "delivery_id", "deliveries"),
        *_ref("delivered_votes", "class_id", "classes"),
        sa.Column("votes", sa.Integer(), nullable=False),
        sa.CheckConstraint("votes > 0", name="delivered_votes_votes_ck"),
        sa.PrimaryKeyConstraint("example_id", "delivery_id", "class_id", name="delivered_votes_pk"),
    )
    op.create_table(
        "leases",
        *_ref("leases", "example_id", "examples"),
        *_ref("leases", "voter_id", "voters"),
        sa.Column("expires_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("example_id", name="leases_pk"),
        sa.UniqueConstraint("voter_id", name="leases_voter_id_uq"),
    )
    op.create_table(
        "desk_roles",
        *_of_dataset("desk_roles"),
        sa.Column("login", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.CheckConstraint("role IN ('lead', 'reviewer', 'none')", name="desk_roles_role_ck"),
    )
    op.create_table(
        "desk_settings",
        *_of_dataset("desk_settings"),
        sa.Column("guidelines", sa.Text(), nullable=False),
        sa.Column("blind", sa.Boolean(), nullable=False),
        sa.Column("lease_minutes", sa.Double(), nullable=False),
    )
    op.create_table(
        "review_closings",
        *_ref("review_closings", "run_id", "runs"),
        *_signed(),
        sa.PrimaryKeyConstraint("run_id", name="review_closings_pk"),
    )
    for table in HISTORY:
        first.append_only(table)


def _ref(table: str, name: str, target: str) -> list[SchemaItem]:
    return [
        sa.Column(name, ID, nullable=False),
        sa.ForeignKeyConstraint([name], [f"{target}.id"], f"{table}_{name}_fk"),
    ]


def _signed() -> list[SchemaItem]:
    return [
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, server_default=NOW, nullable=False),
    ]


def _of_dataset(table: str) -> list[SchemaItem]:
    return [
        sa.Column("id", ID, nullable=False),
        sa.PrimaryKeyConstraint("id", name=f"{table}_pk"),
        *_ref(table, "dataset_id", "datasets"),
        *_signed(),
    ]
