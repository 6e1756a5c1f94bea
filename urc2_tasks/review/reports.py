"""The runs' reports, drawn from the ledger when a lead opens one."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import HTTPException
from fastapi.responses import HTMLResponse

from urc2_tasks.errors import InputError
from urc2_tasks.ledger.results import analyses
from urc2_tasks.ledger.review import desk
from urc2_tasks.review.access import Membership

_drawing = ThreadPoolExecutor(1, "urc2-reports")
"""A report takes seconds, for which no vote should wait."""


def published(membership: Membership) -> list[tuple[Any, str | None]]:
    """Each run, and how much of it was undone."""
    with membership.ledger.read() as connection:
        undone = desk.undone_runs(connection, membership.dataset)
        return [(run, undone.get(run.run_id)) for run in analyses.published(connection, membership.dataset)]


async def response(membership: Membership, run_id: int) -> HTMLResponse:
    return await membership.host.work(lambda: _draw(membership, run_id), _drawing)


def _draw(membership: Membership, run_id: int) -> HTMLResponse:
    from urc2_tasks.report.page import POLICY, render

    try:
        html = render(membership.ledger, membership.dataset, run_id, at_the_desk=True)
    except InputError as error:
        raise HTTPException(404, str(error)) from None
    return HTMLResponse(html, headers={"Content-Security-Policy": f"{POLICY}; frame-ancestors 'self'"})
