"""Reading the public views, and running a user's query or a shipped one without letting it write."""

import json
import math
import re
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import chain
from typing import Any

import pandas as pd
from sqlalchemy import Connection, Select, column, func, select, table, text
from sqlalchemy.exc import DBAPIError

from urc2_tasks.errors import InputError
from urc2_tasks.ledger.db.database import Ledger, read_frame

Answer = tuple[Sequence[str], Iterator[Sequence[object]]]

# A cursor opened this way takes one statement only, so "COMMIT; DELETE ..." cannot leave the read-only
# transaction.
OPEN_CURSOR = """
DO $$ DECLARE answer refcursor := 'answer';
BEGIN OPEN answer NO SCROLL FOR EXECUTE current_setting('urc2.query'); END $$
"""


def _matching(name: str, equal: Mapping[str, object], *columns: Any) -> Select[Any]:
    query = select(*columns).select_from(table(name))
    return query.where(*(column(key) == value for key, value in equal.items()))


def view(connection: Connection, name: str, **equal: object) -> pd.DataFrame:
    return read_frame(connection, _matching(name, equal, text("*")))


def last_rows(connection: Connection, name: str, by: str, count: int, **equal: object) -> pd.DataFrame:
    """The latest first."""
    return read_frame(connection, _matching(name, equal, text("*")).order_by(column(by).desc()).limit(count))


def counts(connection: Connection, name: str, by: Sequence[str], **equal: object) -> pd.DataFrame:
    """Rows of a view per group, in a column `examples`."""
    groups = [column(key) for key in by]  # type: ignore[var-annotated]
    query = _matching(name, equal, *groups, func.count().label("examples"))
    return read_frame(connection, query.group_by(*groups).order_by(*groups))


@contextmanager
def user_query(
    ledger: Ledger, query: str, values: Mapping[str, str] | None = None, seconds: float | None = None
) -> Iterator[Answer]:
    """With `values`, each `:name` in the query is a parameter."""
    deadline = time.monotonic() + (seconds or math.inf)

    def in_time() -> bool:
        if time.monotonic() > deadline:
            raise InputError(
                f"The query was stopped after {seconds:g} seconds. Narrow it, or use `urc2 sql`."
            )
        return True

    try:
        with ledger.read() as connection:
            connection.detach()  # What is set on it must not reach whoever has it next from a pool.
            if seconds:
                _limit(connection, seconds, deadline)
            header, rows = (_on_sqlite if ledger.is_sqlite else _on_postgresql)(
                connection, query, values or {}
            )
            yield header, (list(map(_plain, row)) for row in rows if in_time())
    except DBAPIError as error:
        in_time()
        cause = str(error.orig).strip().splitlines()[0]
        raise InputError(f"The query failed: {cause}. `urc2 sql` runs one statement, read-only.") from None


def _limit(connection: Connection, seconds: float, deadline: float) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.set_config("statement_timeout", str(math.ceil(1000 * seconds)), True)))
        return
    driver: sqlite3.Connection = connection.connection.dbapi_connection  # type: ignore[assignment]
    driver.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2**24)


def _on_sqlite(connection: Connection, query: str, values: Mapping[str, str]) -> Answer:
    connection.exec_driver_sql("PRAGMA query_only = ON")
    driver: sqlite3.Connection = connection.connection.dbapi_connection  # type: ignore[assignment]
    driver.set_authorizer(lambda action, *_: int(action == sqlite3.SQLITE_ATTACH))
    result = connection.exec_driver_sql(query, dict(values))
    if not result.returns_rows:
        raise InputError("That is not a query. `urc2 sql` runs one statement, read-only.")
    return list(result.keys()), iter(result)


def _on_postgresql(connection: Connection, query: str, values: Mapping[str, str]) -> Answer:
    def fetch() -> tuple[list[str], Sequence[Sequence[object]]]:
        result = connection.exec_driver_sql("FETCH 10000 FROM answer")
        return list(result.keys()), result.all()

    if values:
        compiled = text(query).compile(connection)
        if missing := sorted(set(compiled.params) - set(values)):
            raise InputError(f"The query needs a value: --param {missing[0]}=…")
        cursor: Any = connection.connection.cursor()
        query = cursor.mogrify(compiled.string, dict(values)).decode()
    connection.execute(select(func.set_config("urc2.query", query, True)))
    connection.exec_driver_sql(OPEN_CURSOR)
    header, first = fetch()
    return header, chain(first, chain.from_iterable(iter(lambda: fetch()[1], [])))


def _plain(value: object) -> object:
    """PostgreSQL's booleans and JSON as SQLite gives them, so that one script reads both."""
    if isinstance(value, bool):
        return int(value)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


@dataclass(frozen=True)
class Query:
    name: str
    sql: str

    @property
    def question(self) -> str:
        return self.sql.partition("\n")[0].removeprefix("-- ")

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r":(\w+)", self.sql)))

    def require(self, values: Mapping[str, str]) -> None:
        if set(values) != set(self.parameters):
            wanted = " ".join(f"--param {name}=…" for name in self.parameters)
            raise InputError(f"The query {self.name} takes exactly: {wanted}")


@cache
def shipped() -> dict[str, Query]:
    found = sorted((files("urc2_tasks.sql") / "queries").iterdir(), key=str)
    queries = (Query(file.name[:-4], file.read_text("utf-8")) for file in found if file.name.endswith(".sql"))
    return {query.name: query for query in queries}
