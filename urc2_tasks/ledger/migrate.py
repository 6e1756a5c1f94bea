"""Creating the ledger and bringing its schema up to date."""

from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from sqlalchemy import Connection, column, inspect, select, table

from urc2_tasks.errors import Urc2Error
from urc2_tasks.ledger.database import Ledger, lock

if TYPE_CHECKING:
    from alembic.config import Config

HEAD = "0001"
VERSION_TABLE = "urc2_version"
"""Not Alembic's default name, which Airflow uses."""
SQL = files("urc2_tasks.sql")


def open_ledger(url: str) -> Ledger:
    ledger = Ledger(url)
    with ledger.read() as connection:
        current = _version(connection) == HEAD
    if not current:
        _upgrade(ledger)
    return ledger


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(SQL / "migrations").replace("%", "%%"))
    return config


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(select(table(VERSION_TABLE, column("version_num"))))


def _upgrade(ledger: Ledger) -> None:
    from alembic import command

    if ledger.is_sqlite:
        # Changing the journal mode does not wait for other connections, so first users take turns.
        with FileLock(Path(f"{ledger.url.database}.lock")), ledger.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with ledger.write() as connection:
        lock(connection, "schema")
        found = _version(connection)
        if found is not None and found > HEAD:
            raise Urc2Error(f"The ledger at {ledger} has schema {found}, newer than {HEAD}. Upgrade urc2.")
        if found != HEAD:
            command.upgrade(alembic_config(connection), HEAD)
            _install_views(connection)


def _install_views(connection: Connection) -> None:
    """Views hold no state, so they always come from the current files, in the order of their numbers."""
    for file in sorted((SQL / "views").iterdir(), key=lambda file: file.name):
        if not file.name.endswith(".sql"):
            continue
        name = file.name.removesuffix(".sql").partition("_")[2]
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
        verb = "CREATE" if connection.dialect.name == "sqlite" else "CREATE OR REPLACE"
        connection.exec_driver_sql(f"{verb} VIEW {name} AS\n{file.read_text('utf-8')}")
