"""Who is calling, and their role in a dataset."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Protocol, TypeVar

from fastapi import Depends, HTTPException, Request

from urc2_tasks.artifacts import Store, fingerprint
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.ledger import datasets
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection, Ledger
from urc2_tasks.ledger.review import team
from urc2_tasks.ledger.review.team import Role
from urc2_tasks.ledger.runs import RunRecord
from urc2_tasks.review.batching import Batches
from urc2_tasks.runner.background import Order

THREADS = 4
"""And as many connections to the ledger. More would only wait: a dataset takes one batch at a time."""
NO_ROLE = "You have no role on a dataset of this name. Its lead can give you one."
FOR_LEADS = "This is for the dataset's leads."

T = TypeVar("T")
Item = TypeVar("Item")


@dataclass(frozen=True)
class Caller:
    login: str
    leads_all: Callable[[], bool]
    """Asked only of someone who needs it, on one of the desk's threads."""

    def role_at(self, connection: Connection, dataset: Dataset) -> Role:
        return self.role_given(team.role_of(connection, dataset, self.login))

    def role_given(self, role: Role) -> Role:
        return "lead" if role != "lead" and self.leads_all() else role


class Scheduler(Protocol):
    """What carries out a lead's orders."""

    async def submit(self, request: Request, order: Order) -> None:
        """With the caller's own rights. To send the same token again does nothing."""

    async def allow_cancel(self, request: Request, token: str) -> None:
        """Raises unless the caller may stop the work that has this token, or this owner."""

    def resumes(self, run: RunRecord) -> bool:
        """Whether a run of the command line goes on by itself."""

    def default_profile(self) -> str | None: ...

    def link(self, token: str) -> str | None:
        """To its own record of that work."""


@dataclass(frozen=True)
class Host:
    """What serves the desk: Airflow, or the command line."""

    identify: Callable[[Request], Awaitable[Caller]]
    """Raises HTTPException for a stranger."""
    ledger: Callable[[], Ledger]
    store: Callable[[], Store]
    """Reviewing needs none, so it may be out of reach."""
    inbox: Callable[[], Inbox]
    scheduler: Scheduler
    patience: float = 20
    """Seconds after which a caller is told to try again."""
    threads: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(THREADS, "urc2-desk"))

    async def work(self, job: Callable[[], T], threads: ThreadPoolExecutor | None = None) -> T:
        """On threads of our own, so that a stalled ledger takes none from the server around us."""
        done = asyncio.get_running_loop().run_in_executor(threads or self.threads, job)
        return await asyncio.wait_for(done, self.patience)

    async def work_together(
        self, job: Callable[[Sequence[Item]], Sequence[T]], dataset: str, item: Item
    ) -> T:
        """Likewise, in one call with the items of others who are waiting for that job on this dataset."""
        done = asyncio.wrap_future(self._batches.submit(job, dataset, item))
        return await asyncio.wait_for(done, self.patience)

    @cached_property
    def _batches(self) -> Batches:
        return Batches(self.threads)


@dataclass(frozen=True)
class Membership:
    host: Host
    ledger: Ledger
    dataset: Dataset
    login: str
    role: Role

    @property
    def name(self) -> str:
        return self.dataset.name

    @property
    def identity(self) -> str:
        return identity_of(self.login, self.ledger, self.name)

    async def do(self, job: Callable[..., T], *arguments: object) -> T:
        return await self.host.work(lambda: job(self, *arguments))


def _memberships(asking: Sequence[tuple[Host, str, Caller]]) -> list[Membership | None]:
    """All are of one host and dataset. Nothing is remembered, so a role that is taken away ends at once."""
    (host, name, _), callers = asking[0], [caller for *_, caller in asking]
    ledger = host.ledger()
    with ledger.read() as connection:
        if not name.isprintable() or (dataset := datasets.find(connection, name)) is None:
            return [None] * len(callers)
        given = team.roles_of(connection, dataset, [caller.login for caller in callers])
    roles = [(caller.login, caller.role_given(given[caller.login])) for caller in callers]
    return [
        None if role == "none" else Membership(host, ledger, dataset, login, role) for login, role in roles
    ]


async def _reviewer(request: Request, dataset: str) -> Membership:
    host: Host = request.app.state.host
    membership = await host.work_together(_memberships, dataset, (host, dataset, request.state.caller))
    if membership is None:
        raise HTTPException(403, NO_ROLE)
    check_identity(request, membership.identity)
    return membership


def identity_of(login: str, ledger: Ledger, dataset: str) -> str:
    """A page keeps its drafts under this, and sends it back: the cookie may be someone else's by then."""
    return fingerprint(login, str(ledger), dataset)


def check_identity(request: Request, identity: str) -> None:
    if request.headers.get("x-desk-identity", identity) != identity:
        raise HTTPException(412, "This page was opened under another login, or on another ledger. Reload it.")


Reviewer = Annotated[Membership, Depends(_reviewer)]


async def _lead(membership: Reviewer) -> Membership:
    if membership.role != "lead":
        raise HTTPException(403, FOR_LEADS)
    return membership


Lead = Annotated[Membership, Depends(_lead)]
