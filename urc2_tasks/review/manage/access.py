"""Who may manage a dataset, or one that has only files so far."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Request

from urc2_tasks.core.workspace import Workspace
from urc2_tasks.errors import InputError
from urc2_tasks.ledger import datasets
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Ledger
from urc2_tasks.review.access import FOR_LEADS, NO_ROLE, Caller, Host, check_identity, identity_of

NO_FOLDER = "_"
"""In an address, it stands for the files that lie in no dataset's folder."""
PATIENCE = 300

_threads = ThreadPoolExecutor(2, "urc2-manage")
"""A preview or a page of history can take seconds, for which no vote should wait."""

T = TypeVar("T")


@dataclass(frozen=True)
class Manager:
    host: Host
    ledger: Ledger
    caller: Caller
    name: str
    dataset: Dataset | None
    role = "lead"

    @property
    def identity(self) -> str:
        return identity_of(self.caller.login, self.ledger, self.name)

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.ledger, self.host.store())

    @property
    def existing(self) -> Dataset:
        if self.dataset is None:
            raise InputError(f"{self.name} has no round yet. Upload one first.")
        return self.dataset

    async def do(self, job: Callable[..., T], *arguments: object, on: ThreadPoolExecutor = _threads) -> T:
        return await replace(self.host, patience=PATIENCE).work(lambda: job(self, *arguments), on)


def _find(host: Host, caller: Caller, name: str) -> Manager:
    with (ledger := host.ledger()).read() as connection:
        dataset = datasets.find(connection, name) if name.isprintable() else None
        role = caller.role_at(connection, dataset) if dataset else "none"
    if role == "reviewer":
        raise HTTPException(403, FOR_LEADS)
    if role == "none" and not (name.isprintable() and caller.leads_all()):
        raise HTTPException(403, NO_ROLE)
    return Manager(host, ledger, caller, "" if name == NO_FOLDER else name, dataset)


async def _manager(request: Request, dataset: str) -> Manager:
    host: Host = request.app.state.host
    manager = await host.work(lambda: _find(host, request.state.caller, dataset))
    check_identity(request, manager.identity)
    return manager


Lead = Annotated[Manager, Depends(_manager)]
