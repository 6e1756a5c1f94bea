"""Creating the ledger and bringing its schema up to date."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from sqlalchemy import Connection, MetaData, column, inspect, select, table

from urc2_tasks.errors import Urc2Error
from urc2_tasks.ledger.db import current_labels
from urc2_tasks.ledger.db.database import SCHEMA_LOCK, Ledger, lock
from urc2_tasks.ledger.db.tables import metadata

if TYPE_CHECKING:
    from alembic.config import Config

HEAD = "0008"
VERSION_TABLE = "urc2_version"
"""Not Alembic's default name, which Airflow uses."""
TABLES = frozenset(metadata.tables)
SQL = files("urc2_tasks.sql")
VIEW_HEADER = re.compile(r"\A/\*\n(.*?)^\*/\n", re.DOTALL | re.MULTILINE)
"""A view's entry in docs/views.md. It is not installed, so rewording it needs no migration."""


def open_ledger(url: str, *, pool: int = 0) -> Ledger:
    """A new ledger is created, and a SQLite file is upgraded. A shared one waits for `urc2 migrate`."""
    ledger = Ledger(url, pool=pool)
    with ledger.read() as connection:
        found = version(connection)
    if found is not None and found < HEAD and not ledger.is_sqlite:
        raise Urc2Error(
            f"The ledger at {ledger} has schema {found}, and this urc2 needs {HEAD}. "
            "Take a backup with `urc2 backup`, then run `urc2 migrate`."
        )
    if found != HEAD:
        migrate(ledger)
    return ledger


def migrate(ledger: Ledger) -> str | None:
    """Returns the schema that it found."""
    with exclusively(ledger) as connection:
        found = version(connection)
        if found != HEAD:
            upgrade(connection)
    return found


@contextmanager
def exclusively(ledger: Ledger) -> Iterator[Connection]:
    """A transaction that waits for every writer and holds off new ones."""
    if ledger.is_sqlite:
        # Changing the journal mode does not wait for other connections, so first users take turns.
        with FileLock(Path(f"{ledger.url.database}.lock")), ledger.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with ledger.write(beside_others=False) as connection:
        lock(connection, SCHEMA_LOCK)
        yield connection


def version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(select(table(VERSION_TABLE, column("version_num"))))


def require_writable(connection: Connection) -> None:
    versions = table(VERSION_TABLE, column("version_num"))
    connection.execute(versions.update().values(version_num=versions.c.version_num))


def upgrade(connection: Connection, target: str = HEAD) -> None:
    from alembic import command

    found = version(connection)
    if (newest := max(found or "", target)) > HEAD:
        raise Urc2Error(f"The ledger has schema {newest}, newer than {HEAD}. Upgrade urc2.")
    command.upgrade(alembic_config(connection), target)
    if target == HEAD != found:
        _install_views(connection)
        current_labels.rebuild(connection)


def clear(connection: Connection) -> None:
    """Drop the schema of a ledger that holds nothing."""
    for name in reversed(_views(connection.dialect.name)):
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
    ours = MetaData()
    ours.reflect(connection, only=lambda name, _: name in {*TABLES, VERSION_TABLE})
    ours.drop_all(connection)
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("DROP FUNCTION IF EXISTS urc2_refuse")


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(SQL / "migrations").replace("%", "%%"))
    return config


def _views(dialect: str) -> dict[str, str]:
    """Each view's query, in the order of the files' numbers. A file may be for one database alone."""
    named = (
        (re.fullmatch(rf"\d+_(\w+)(\.{dialect})?\.sql", file.name), file)
        for file in sorted((SQL / "views").iterdir(), key=str)
    )
    return {name[1]: VIEW_HEADER.sub("", file.read_text("utf-8")) for name, file in named if name}


def _install_views(connection: Connection) -> None:
    """Views hold no state, so they always come from the current files."""
    for name, query in _views(connection.dialect.name).items():
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
        verb = "CREATE" if connection.dialect.name == "sqlite" else "CREATE OR REPLACE"
        connection.exec_driver_sql(f"{verb} VIEW {name} AS\n{query}")
