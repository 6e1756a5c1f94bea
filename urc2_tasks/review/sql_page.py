"""SQL for a lead: one query at a time, on one dataset, for a few seconds."""

import io
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from fastapi import Response

from urc2_tasks.errors import InputError
from urc2_tasks.formats.io.write import write_csv
from urc2_tasks.ledger.scoped_query import documented_views, parameters_of, scoped
from urc2_tasks.ledger.views import Answer, Query, shipped, user_query
from urc2_tasks.report.words import clipped
from urc2_tasks.review.access import Membership

SECONDS, SHOWN, LONGEST = 10.0, 500, 500
MOST_CHARACTERS = 50_000_000
FIRST = "SELECT label, decided_by, COUNT(*) AS examples\nFROM current_labels\nGROUP BY 1, 2\nORDER BY 3 DESC"

_querying = ThreadPoolExecutor(2, "urc2-sql")
"""No vote should wait for a query."""


@dataclass
class SqlPage:
    query: str
    parameters: dict[str, str] = field(default_factory=dict)
    header: Sequence[str] = ()
    rows: list[list[str]] = field(default_factory=list)
    has_more: bool = False
    fault: str = ""
    ready: list[Query] = field(default_factory=lambda: list(shipped().values()))
    views: list[str] = field(default_factory=documented_views)


async def shown(membership: Membership, query: str, typed: Mapping[str, str]) -> SqlPage:
    return await membership.host.work(lambda: _page(membership, query, typed), _querying)


async def as_csv(membership: Membership, query: str, typed: Mapping[str, str]) -> Response:
    content = await membership.host.work(lambda: _csv(membership, query, typed), _querying)
    headers = {"Content-Disposition": f'attachment; filename="{membership.dataset.name}-query.csv"'}
    return Response(content, headers=headers, media_type="text/csv")


def _page(membership: Membership, query: str, typed: Mapping[str, str]) -> SqlPage:
    page = SqlPage(query or FIRST)
    try:
        page.parameters = _parameters(membership, page.query, typed)
        if query:
            with _answer(membership, query, typed) as (header, rows):
                first = [
                    ["" if one is None else clipped(str(one), LONGEST) for one in row]
                    for row in islice(rows, SHOWN + 1)
                ]
            page.header, page.rows, page.has_more = header, first[:SHOWN], len(first) > SHOWN
    except InputError as error:
        page.fault = str(error)
    return page


def _csv(membership: Membership, query: str, typed: Mapping[str, str]) -> str:
    def within_the_limit(row: Sequence[object]) -> Sequence[object]:
        if text.tell() > MOST_CHARACTERS:
            raise InputError(f"A download holds at most {MOST_CHARACTERS:,} characters. Use `urc2 sql`.")
        return row

    with _answer(membership, query, typed) as (header, rows):
        write_csv(text := io.StringIO(), header, map(within_the_limit, rows))
    return text.getvalue()


def _dialect(membership: Membership) -> str:
    return "sqlite" if membership.ledger.is_sqlite else "postgres"


def _ready_made(query: str) -> Query | None:
    """These may read tables, and keep to their dataset themselves."""
    return next((one for one in shipped().values() if one.sql.split() == query.split()), None)


def _parameters(membership: Membership, query: str, typed: Mapping[str, str]) -> dict[str, str]:
    names = ready.parameters if (ready := _ready_made(query)) else parameters_of(query, _dialect(membership))
    return {name: typed.get(f":{name}", "").replace("\0", "") for name in names if name != "dataset"}


@contextmanager
def _answer(membership: Membership, query: str, typed: Mapping[str, str]) -> Iterator[Answer]:
    name, values = membership.dataset.name, _parameters(membership, query, typed)
    if missing := [one for one, value in values.items() if not value]:
        raise InputError(f"Give a value for {' and '.join(missing)}, and run it.")
    values, ready = values | {"dataset": name}, _ready_made(query)
    safe, given = (ready.sql, values) if ready else (scoped(query, _dialect(membership), name, values), None)
    with user_query(membership.ledger, safe, given, seconds=SECONDS) as answer:
        yield answer
