"""The addresses for reviewing and for examples, each with the role that it needs."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from urc2_tasks.ledger.explorer import Wanted
from urc2_tasks.review import (
    bulk_actions,
    download,
    example_page,
    explore,
    lead_actions,
    overview,
    progress,
    reports,
    sql_page,
    voting,
)
from urc2_tasks.review.access import Lead, Reviewer
from urc2_tasks.review.messages import (
    MAX_ID,
    Answer,
    BulkAction,
    Closing,
    Deal,
    EventUndo,
    Member,
    Outcome,
    Progress,
    SettingsForm,
    Undo,
    Vote,
)
from urc2_tasks.review.pages import page

router = APIRouter()
AT = "/datasets/{dataset}"
RowId = Annotated[int, Path(ge=1, le=MAX_ID)]
Sql = Annotated[str, Query(max_length=10_000)]


@router.get(AT)
async def desk(request: Request, membership: Reviewer) -> Response:
    return page(request, "desk", membership=membership, settings=await membership.do(lead_actions.settings))


@router.post(f"{AT}/next")
async def claim(membership: Reviewer) -> Deal:
    return await membership.do(voting.claim)


@router.post(f"{AT}/votes")
async def submit(membership: Reviewer, vote: Vote) -> Deal:
    return await membership.host.work_together(voting.submit, membership.name, (membership, vote))


@router.post(f"{AT}/undo")
async def undo(membership: Reviewer, which: Undo) -> Deal:
    return await membership.do(voting.undo, which)


@router.post(f"{AT}/leave")
async def leave(membership: Reviewer) -> None:
    await membership.do(voting.leave)


@router.get(f"{AT}/progress")
async def show_progress(membership: Reviewer) -> Progress:
    return await membership.do(progress.of_membership)


@router.get(f"{AT}/lead")
async def lead(
    request: Request, membership: Lead, part: Annotated[int, Query(ge=1, le=10**6)] = 1
) -> Response:
    return page(request, "lead", membership=membership, view=await membership.do(overview.look, part))


@router.post(f"{AT}/close")
async def close(membership: Lead, closing: Closing) -> None:
    await membership.do(lead_actions.close_review, closing.run)


@router.get(f"{AT}/examples/{{example}}")
async def show_example(request: Request, membership: Lead, example: RowId) -> Response:
    return page(
        request, "example", membership=membership, file=await membership.do(example_page.gather, example)
    )


@router.get(f"{AT}/explain")
async def explain(request: Request, membership: Lead, key: Annotated[str, Query(alias="id")]) -> Response:
    return page(
        request, "example", membership=membership, file=await membership.do(example_page.gather_by_key, key)
    )


@router.get(f"{AT}/reports")
async def list_reports(request: Request, membership: Lead) -> Response:
    return page(request, "reports", membership=membership, runs=await membership.do(reports.published))


@router.get(f"{AT}/reports/{{run}}")
async def show_report(membership: Lead, run: RowId) -> Response:
    return await reports.response(membership, run)


@router.get(f"{AT}/labels.{{kind}}")
async def download_labels(membership: Lead, kind: download.Format) -> Response:
    return await download.response(membership, kind)


@router.post(f"{AT}/examples/{{example}}/ruling")
async def rule(membership: Lead, example: RowId, answer: Answer) -> None:
    await membership.do(lead_actions.rule, example, answer)


class Browsing(Wanted):
    part: Annotated[int, Field(ge=1, le=10**5)] = 1


@router.get(f"{AT}/explore")
async def list_examples(request: Request, membership: Lead, asked: Annotated[Browsing, Query()]) -> Response:
    view = await membership.do(explore.listing, Wanted(**asked.model_dump()), asked.part)
    return page(request, "explore", membership=membership, view=view)


@router.get(f"{AT}/issues")
async def show_issues(request: Request, membership: Lead) -> Response:
    return page(request, "issues", membership=membership, view=await membership.do(explore.summary))


@router.post(f"{AT}/changes/preview")
async def preview_change(membership: Lead, action: BulkAction) -> Outcome:
    return await membership.do(bulk_actions.preview, action)


@router.post(f"{AT}/changes")
async def make_change(membership: Lead, action: BulkAction) -> Outcome:
    return await membership.do(bulk_actions.apply, action)


@router.post(f"{AT}/changes/undo")
async def undo_change(membership: Lead, which: EventUndo) -> Outcome:
    return await membership.do(bulk_actions.undo, which.event)


@router.get(f"{AT}/sql")
async def run_query(request: Request, membership: Lead, query: Sql = "") -> Response:
    view = await sql_page.shown(membership, query, request.query_params)
    return page(request, "sql", membership=membership, view=view)


@router.get(f"{AT}/sql.csv")
async def download_answer(request: Request, membership: Lead, query: Sql) -> Response:
    return await sql_page.as_csv(membership, query, request.query_params)


@router.get(f"{AT}/team")
async def show_team(request: Request, membership: Lead) -> Response:
    settings, members = await membership.do(lead_actions.settings), await membership.do(lead_actions.members)
    return page(request, "team", membership=membership, settings=settings, members=members)


@router.post(f"{AT}/team")
async def set_role(membership: Lead, member: Member) -> None:
    await membership.do(lead_actions.set_role, member)


@router.post(f"{AT}/settings")
async def keep_settings(membership: Lead, settings: SettingsForm) -> None:
    await membership.do(lead_actions.keep_settings, settings)
