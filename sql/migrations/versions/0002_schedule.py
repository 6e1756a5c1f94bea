"""The inbox, each dataset's settings, what a run starts from, how rounds differ, and notices."""

from importlib import import_module

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

first = import_module("urc2_tasks.sql.migrations.versions.0001_ledger")
ID, JSON, MOMENT, NOW = first.ID, first.JSON, first.MOMENT, first.NOW

HISTORY = ("dataset_settings", "run_starts", "round_measures")

# A run that has been routed saw the events up to its last delivery or move between splits, and every publish
# before it began.
EARLIER_RUNS = """
INSERT INTO run_starts (run_id, event_id, refresh)
SELECT ru.id, MAX(ev.id), 'now'
FROM runs ru
JOIN events ev ON ev.dataset_id = ru.dataset_id
WHERE EXISTS (SELECT 1 FROM routings rt WHERE rt.run_id = ru.id)
  AND (ev.run_id < ru.id OR ev.id <= (
    SELECT MAX(re.event_id) FROM routings rt JOIN revisions re ON re.id = rt.revision_id
    WHERE rt.run_id = ru.id
  ))
GROUP BY ru.id
"""


def upgrade() -> None:
    op.create_table(
        "dataset_settings",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("layers", JSON, nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, server_default=NOW, nullable=False),
        sa.PrimaryKeyConstraint("id", name="dataset_settings_pk"),
    )
    op.create_table(
        "run_starts",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("event_id", ID, nullable=False),
        sa.Column("refresh", sa.Text(), nullable=False),
        sa.Column("settings_id", ID, nullable=True),
        sa.ForeignKeyConstraint(["settings_id"], ["dataset_settings.id"], "run_starts_settings_id_fk"),
        sa.CheckConstraint("refresh IN ('now', 'later', 'never')", name="run_starts_refresh_ck"),
        sa.ForeignKeyConstraint(["event_id"], ["events.id"], "run_starts_event_id_fk"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "run_starts_run_id_fk"),
        sa.PrimaryKeyConstraint("run_id", name="run_starts_pk"),
    )
    op.create_table(
        "round_measures",
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("round_id", ID, nullable=False),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("class_id", ID, nullable=True),
        sa.Column("examples", sa.Integer(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("earlier", sa.Double(), nullable=True),
        sa.Column("p_value", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["class_id"], ["classes.id"], "round_measures_class_id_fk"),
        sa.ForeignKeyConstraint(["round_id"], ["rounds.id"], "round_measures_round_id_fk"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "round_measures_run_id_fk"),
        sa.PrimaryKeyConstraint("id", name="round_measures_pk"),
    )
    op.create_table(
        "arrivals",
        sa.Column("id", ID, nullable=False),
        sa.Column("signature", sa.Text(), nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("look_again_at", MOMENT, nullable=True),
        sa.Column("settings_id", ID, nullable=True),
        sa.Column("created_at", MOMENT, server_default=NOW, nullable=False),
        sa.CheckConstraint("outcome IN ('accepted', 'refused', 'waiting')", name="arrivals_outcome_ck"),
        sa.ForeignKeyConstraint(["settings_id"], ["dataset_settings.id"], "arrivals_settings_id_fk"),
        sa.PrimaryKeyConstraint("id", name="arrivals_pk"),
        sa.UniqueConstraint("signature", name="arrivals_signature_uq"),
    )
    op.create_table(
        "notices",
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("about", ID, nullable=False),
        sa.Column("created_at", MOMENT, server_default=NOW, nullable=False),
        sa.PrimaryKeyConstraint("event", "about", name="notices_pk"),
    )
    for table in HISTORY:
        first.append_only(table)
    op.execute(EARLIER_RUNS)
