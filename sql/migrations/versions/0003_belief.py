"""Beliefs, waves of requests, the gate, estimates, approvals, and what the LLM costs."""

from importlib import import_module

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

first = import_module("urc2_tasks.sql.migrations.versions.0001_ledger")
ID, JSON, MOMENT, NOW = first.ID, first.JSON, first.MOMENT, first.NOW


def upgrade() -> None:
    op.add_column("routings", sa.Column("out_of_sample", sa.Boolean()))
    op.add_column("llm_calls", sa.Column("probabilities", JSON))
    op.add_column("llm_calls", sa.Column("cost", sa.Double()))
    op.add_column("releases", sa.Column("calibrator", sa.Text()))
