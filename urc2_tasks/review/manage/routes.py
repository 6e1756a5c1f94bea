"""The addresses from which datasets are run. All but the home page are for leads."""

import uuid
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query, Request, Response
from fastapi.responses import RedirectResponse

from urc2_tasks.datasets.pending_files import MOST_MB
from urc2_tasks.datasets.settings import check_name
from urc2_tasks.report.advice import CHOICES, FIELDS, ROLES
from urc2_tasks.review.access import Host
from urc2_tasks.review.manage import acting, files, history, home, releases, settings
from urc2_tasks.review.manage.access import NO_FOLDER, Lead
from urc2_tasks.review.messages import MAX_ID
from urc2_tasks.review.pages import page
from urc2_tasks.status.datasets import STRAY_FILES

router = APIRouter()
AT = "/datasets/{dataset}"
STRAYS = {"stray_files": STRAY_FILES, "no_folder": NO_FOLDER}


async def _home(request: Request) -> home.Home:
    host: Host = request.app.state.host
    return await host.work(lambda: home.look(host, request.state.caller))


def _token() -> str:
    return uuid.uuid4().hex[:12]


@router.get("/")
async def show_home(request: Request) -> Response:
    return page(request, "home", home=await _home(request), **STRAYS)


@router.get("/pulse")
async def pulse_of_home(request: Request) -> str:
    return (await _home(request)).pulse


@router.get("/new")
async def begin_dataset(request: Request, name: str = "") -> Response:
    host: Host = request.app.state.host
    if not await host.work(request.state.caller.leads_all):
        raise HTTPException(403, "Only those who lead every dataset can create one.")
    check_name(name := name.strip())
    return RedirectResponse(f"{request.scope.get('root_path', '')}/datasets/{name}/upload", 303)


@router.get(f"{AT}/overview")
async def show_dataset(request: Request, manager: Lead) -> Response:
    view, pulse = await manager.do(history.look)
    return page(request, "dataset", membership=manager, view=view, pulse=pulse, **STRAYS)


@router.get(f"{AT}/pulse")
async def pulse_of_dataset(manager: Lead) -> str:
    return await manager.do(history.pulse)


@router.get(f"{AT}/releases/{{run}}/{{file}}")
async def download_release(
    manager: Lead, run: Annotated[int, Path(ge=1, le=MAX_ID)], file: releases.File
) -> Response:
    return await manager.do(releases.response, run, file)


@router.get(f"{AT}/act/{{action}}")
async def preview_action(request: Request, manager: Lead, action: str) -> Response:
    view = await manager.do(acting.look, action, dict(request.query_params))
    return page(request, "action", membership=manager, name=action, view=view, token=_token())


@router.post(f"{AT}/act/{{action}}")
async def confirm_action(request: Request, manager: Lead, action: str, sent: acting.Confirmation) -> None:
    await acting.confirm(request, manager, action, sent)


@router.get(f"{AT}/upload")
async def choose_file(request: Request, manager: Lead) -> Response:
    return page(request, "upload", membership=manager, most_mb=MOST_MB)


@router.post(f"{AT}/files")
async def upload(request: Request, manager: Lead, name: Annotated[str, Query()], replaces: str = "") -> str:
    return await manager.do(files.receive, name, await request.body(), replaces, on=files.reading)


@router.get(f"{AT}/files/{{key}}")
async def check_file(request: Request, manager: Lead, key: str) -> Response:
    view = await manager.do(files.look, key, dict(request.query_params), on=files.reading)
    words = {"fields": FIELDS, "choices": CHOICES, "roles": ROLES, "no_column": files.NONE}
    return page(request, "file", membership=manager, view=view, token=_token(), most_mb=MOST_MB, **words)


@router.post(f"{AT}/files/{{key}}")
async def take_file(request: Request, manager: Lead, key: str, sent: acting.Confirmation) -> None:
    if not await manager.do(acting.is_known, "upload", sent.token):
        form = await manager.do(files.as_form, key, sent.model_extra or {})
        await manager.host.scheduler.submit(request, acting.order(manager, "upload", form, sent.token))


@router.post(f"{AT}/files/{{key}}/discard")
async def discard_file(manager: Lead, key: str) -> None:
    await manager.do(files.discard, key)


@router.get(f"{AT}/configure")
async def show_settings(request: Request, manager: Lead) -> Response:
    view = await manager.do(settings.look)
    return page(request, "settings", membership=manager, view=view, fields=settings.FIELDS)


@router.post(f"{AT}/configure/check")
async def check_settings(manager: Lead, edit: settings.Edit) -> dict[str, str]:
    return await manager.do(settings.check, edit)


@router.post(f"{AT}/configure")
async def save_settings(manager: Lead, edit: settings.Edit) -> None:
    await manager.do(settings.save, edit)
