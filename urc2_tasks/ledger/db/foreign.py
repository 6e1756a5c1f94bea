"""One read-only query on a database that is not the ledger. No message shows its URL or its password."""

import re
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psycopg2
from sqlalchemy import URL, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from urc2_tasks.errors import InputError, Urc2Error

Answer = tuple[Sequence[str], Iterator[Sequence[object]]]

LIBPQ = ("sslmode", "sslcert", "sslkey", "sslrootcert", "options", "target_session_attrs")
"""What the extra of an Airflow Connection may tell PostgreSQL's client."""
CONNECTION_FIELDS = ("conn_type", "host", "port", "schema", "login", "password", "extra_dejson")
BATCH = 1000
# A cursor opened this way takes one statement only, so "COMMIT; DELETE ..." cannot leave the read-only
# transaction.
OPEN_CURSOR = """
DO $$ DECLARE answer refcursor := 'answer';
BEGIN OPEN answer NO SCROLL FOR EXECUTE current_setting('urc2.query'); END $$
"""
_SECRET_KEY = re.compile("password|passwd|pwd|secret|token|odbc_connect", re.IGNORECASE)
_READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_DIALECTS = {"mariadb": "mysql", "mssql": "tsql"}
"""sqlglot's names, where they are not SQLAlchemy's."""


def url_of_connection(fields: Mapping[str, Any]) -> str:
    """Of an Airflow Connection's `CONNECTION_FIELDS`."""
    kind, host, schema = fields["conn_type"], fields["host"] or None, fields["schema"] or None
    if kind == "sqlite":
        return f"sqlite:///{host or '/' + (schema or '')}"
    extra = fields["extra_dejson"] or {}
    more = {name: str(extra[name]) for name in LIBPQ if extra.get(name) and kind.startswith("postgres")}
    if host and host.startswith("/"):
        more["host"], host = host, None
    port = int(fields["port"]) if fields["port"] else None
    url = URL.create(kind, fields["login"] or None, fields["password"] or None, host, port, schema, more)
    return url.render_as_string(hide_password=False)


def secrets_of(url: str | URL) -> list[str]:
    parsed = url if isinstance(url, URL) else _parsed(url)
    keyed = (values for key, values in parsed.normalized_query.items() if _SECRET_KEY.search(key))
    found = filter(None, [parsed.password, *chain.from_iterable(keyed)])
    return [spelling for one in found for spelling in dict.fromkeys([quote(one, safe=""), one])]


def is_the_ledger(url: str, ledger: URL) -> bool:
    """The same file, or the same database as the same role."""

    def place(one: URL) -> tuple[object, ...]:
        if one.get_backend_name() == "sqlite":
            return (Path(one.database or "").resolve(),)
        said = one.translate_connect_args(username="user", database="dbname") | dict(one.query)
        host = said.get("host") or "localhost"
        host = "localhost" if host in ("127.0.0.1", "::1") or str(host).startswith("/") else host
        return host, str(said.get("port") or 5432), said.get("user"), said.get("dbname") or said.get("user")

    return place(_parsed(url)) == place(ledger)


@contextmanager
def answer(url: str, query: str, seconds: float | None = None) -> Iterator[Answer]:
    """The columns' names, and the rows as they arrive."""
    parsed, deadline = _parsed(url), time.monotonic() + (seconds or float("inf"))
    if "\0" in query or not query.strip():
        raise InputError("Give one SELECT as the query.")

    def in_time() -> bool:
        if time.monotonic() > deadline:
            raise InputError(f"The query was stopped after {seconds:g} seconds.") from None
        return True

    ask = {"postgresql": _postgresql, "sqlite": _sqlite}.get(parsed.get_backend_name(), _any_other)
    try:
        with ask(parsed, query, deadline) as (header, rows):
            yield header, (row for row in rows if in_time())
    except Urc2Error:
        raise
    except Exception as error:  # Each driver has its own.
        in_time()
        cause = _cause(error, parsed)
        raise InputError(f"The query failed: {cause}. A source is one SELECT, run read-only.") from None


def _cause(error: Exception, url: URL) -> str:
    cause = str(getattr(error, "orig", None) or error)
    for secret in secrets_of(url):
        cause = cause.replace(secret, "***")
    return cause.strip().partition("\n")[0].rstrip(".")


@contextmanager
def _postgresql(url: URL, query: str, deadline: float) -> Iterator[Answer]:
    arguments: dict[str, Any] = {"connect_timeout": 10, "client_encoding": "UTF8"}
    arguments |= url.translate_connect_args(username="user", database="dbname") | dict(url.query)
    try:
        connection = psycopg2.connect(**arguments)
    except psycopg2.Error as error:
        raise InputError(f"Cannot reach the source: {_cause(error, url)}.") from None
    with closing(connection):
        connection.set_session(readonly=True)
        cursor = connection.cursor()
        if (left := deadline - time.monotonic()) < float("inf"):
            cursor.execute(
                "SELECT set_config('statement_timeout', %s, true)", [str(max(round(left * 1000), 0) + 1)]
            )
        cursor.execute("SELECT set_config('urc2.query', %s, true)", [query])
        cursor.execute(OPEN_CURSOR)

        def fetch() -> list[tuple[Any, ...]]:
            cursor.execute(f"FETCH {BATCH} FROM answer")
            return list(cursor.fetchall())

        first = fetch()
        yield (
            [one.name for one in cursor.description or ()],
            chain(first, chain.from_iterable(iter(fetch, []))),
        )


@contextmanager
def _sqlite(url: URL, query: str, deadline: float) -> Iterator[Answer]:
    if not (path := Path(url.database or "").resolve()).is_file():
        raise InputError(f"Cannot reach the source: there is no file {path}.")
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=30)) as connection:
        # The first use of json_each is announced as a change of the schema, which mode=ro rules out.
        connection.set_authorizer(
            lambda action, name, *_: int(action not in _READS and name != "sqlite_master")
        )
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        cursor = connection.execute(query)
        yield [one[0] for one in cursor.description or ()], cursor


@contextmanager
def _any_other(url: URL, query: str, _deadline: float) -> Iterator[Answer]:
    """With no common way to forbid writing, the query is parsed, and its transaction is rolled back."""
    kind = url.get_backend_name()
    _require_select(query, _DIALECTS.get(kind, kind))
    try:
        engine = create_engine(url, poolclass=NullPool)
    except (ImportError, SQLAlchemyError):
        raise InputError(f"SQLAlchemy has no driver for {url.drivername}. Install one beside urc2.") from None
    with engine.connect() as connection:
        if kind in ("mysql", "mariadb"):
            connection.exec_driver_sql("START TRANSACTION READ ONLY")
        result = connection.execution_options(yield_per=BATCH, no_parameters=True).exec_driver_sql(query)
        yield list(result.keys()), iter(result)


def _require_select(query: str, dialect: str) -> None:
    import sqlglot
    from sqlglot import exp
    from sqlglot.errors import SqlglotError

    try:
        found = sqlglot.parse(query, dialect if sqlglot.Dialect.get(dialect) else None)
    except SqlglotError as error:
        raise InputError(f"The query cannot be read: {str(error).splitlines()[0]}") from None
    first, *rest = [one for one in found if one and one.key != "semicolon"] or [exp.Null()]
    if rest or not isinstance(first, exp.Query) or first.find(exp.DML, exp.DDL, exp.Into):
        raise InputError("Give one SELECT as the query.")


def _parsed(url: str) -> URL:
    try:
        parsed = make_url(url.strip())
    except (ArgumentError, ValueError):
        parsed = None
    # After a bare @ in a password, the rest of it would pass for the host, which messages name.
    if parsed is None or (parsed.password and "@" in f"{parsed.host}{parsed.database}"):
        raise InputError(
            "The source's URL is not like postgresql://user@host/database. In a password, write @ as %40."
        )
    return parsed.set(drivername="postgresql") if parsed.get_backend_name() == "postgres" else parsed
