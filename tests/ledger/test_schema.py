import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from tests import toy
from tests.ledger.schemas import go_back_to
from tests.toy import undo
from urc2_tasks.errors import Urc2Error
from urc2_tasks.ledger import explorer
from urc2_tasks.ledger.db import migrate, tables

HISTORY = {
    "decisions": "weight = 1",
    "votes": "source = 'x'",
    "revisions": "split = 'dev'",
    "routings": "reason = 'x'",
    "events": "kind = 'x'",
    "releases": "artifact = 'x'",
    "runs": "state = 'running'",
    "undos": "note = 'x'",
    "revocations": "event_id = 1",
    "analyses": "value = 0",
    "metric_intervals": "low = 0",
}


def test_the_migrations_build_the_declared_tables(workspace):
    with workspace.ledger.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": migrate.VERSION_TABLE})
        differences = [(what, one.name) for what, one in compare_metadata(context, tables.metadata)]
        assert differences == [("remove_index", "contents_words_ix")] * (not workspace.ledger.is_sqlite)
        assert (
            ScriptDirectory.from_config(migrate.alembic_config(connection)).get_current_head() == migrate.HEAD
        )


@pytest.mark.parametrize("workspace", ["postgresql"], indirect=True)
def test_a_search_by_words_can_use_its_index(workspace):
    with workspace.ledger.read() as connection:
        query = select(tables.contents.c.id).where(*explorer._by_the_index(["dog"])).compile(connection)
        connection.exec_driver_sql("SET LOCAL enable_seqscan = off")
        assert "contents_words_ix" in str(connection.exec_driver_sql(f"EXPLAIN {query}", query.params).all())


def test_the_database_itself_refuses_to_change_history(workspace, tmp_path):
    toy.load(workspace, tmp_path)
    toy.run(workspace, tmp_path, replay=toy.write_votes("v.csv", dict.fromkeys(toy.ASKED, "blue")))
    undo(workspace, "toy", 1)
    statements = [f"UPDATE {table} SET {change}" for table, change in HISTORY.items()]
    statements += [f"DELETE FROM {table}" for table in HISTORY]
    statements += [] if workspace.ledger.is_sqlite else ["TRUNCATE decisions CASCADE"]
    for statement in statements:
        with (
            pytest.raises(IntegrityError, match=r"append-only|has ended"),
            workspace.ledger.write() as connection,
        ):
            connection.exec_driver_sql(statement)


def test_a_ledger_of_schema_0005_keeps_its_decisions_and_undos(workspace, urc2, tmp_path):
    toy.load(workspace, tmp_path)
    toy.run(workspace, tmp_path, replay=toy.write_votes("v.csv", dict.fromkeys(toy.ASKED, "blue")))
    undo(workspace, "toy", 1)
    go_back_to(workspace.ledger, "0005")
    urc2("migrate")
    assert urc2.sql("SELECT * FROM decision_log")["undone_at_event"].count() == len(toy.ASKED)
    assert urc2.sql("SELECT * FROM run_summary")["kind"].tolist() == ["curate"]
    assert urc2.labels().loc["easy1", "label"] == "green"
    with pytest.raises(IntegrityError, match="append-only"), workspace.ledger.write() as connection:
        connection.exec_driver_sql("UPDATE decisions SET weight = 0")


def test_a_changed_view_needs_a_migration(workspace):
    with workspace.ledger.read() as connection:
        head = ScriptDirectory.from_config(migrate.alembic_config(connection)).get_revision(migrate.HEAD)
    now = hashlib.sha256(
        repr([migrate._views(one) for one in ("sqlite", "postgresql")]).encode()
    ).hexdigest()[:16]
    assert getattr(head.module, "views", None) == now, "Existing ledgers get a view only through a migration."


def test_a_ledger_of_schema_0007_gets_the_current_views(workspace, urc2, tmp_path):
    toy.load(workspace, tmp_path)
    go_back_to(workspace.ledger, "0007")
    with workspace.ledger.write() as connection:
        connection.exec_driver_sql("DROP VIEW IF EXISTS class_list")
        stale = "SELECT name AS dataset, name AS class, CAST('stale' AS TEXT) AS state FROM classes"
        connection.exec_driver_sql(f"CREATE VIEW class_list AS {stale}")
    urc2("migrate")
    assert set(urc2.sql("SELECT state FROM class_list")["state"]) == {"active"}


def test_a_newer_ledger_is_refused(workspace):
    with workspace.ledger.write() as connection:
        connection.exec_driver_sql(f"UPDATE {migrate.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(Urc2Error, match="Upgrade urc2"):
        workspace.open()


def test_several_first_users_may_arrive_at_once(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        ledgers = list(pool.map(migrate.open_ledger, [f"sqlite:///{tmp_path}/ledger.db"] * 4))
    with ledgers[0].read() as connection:
        assert connection.exec_driver_sql("SELECT COUNT(*) FROM current_labels").scalar() == 0


def test_a_wrong_password_is_reported_and_not_shown(postgres, urc2, monkeypatch):
    monkeypatch.setenv("URC2_DATABASE_URL", postgres.url("postgres").replace(postgres.password, "hunter2"))
    error = urc2("status", code=1).err
    assert "authentication failed" in error
    assert "hunter2" not in error
