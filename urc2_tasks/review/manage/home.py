"""The datasets that are open to someone, and what each needs."""

from dataclasses import dataclass, replace

from urc2_tasks.artifacts import fingerprint
from urc2_tasks.ledger import datasets
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.review import desk
from urc2_tasks.ledger.review.team import Role
from urc2_tasks.review.access import Caller, Host
from urc2_tasks.status import datasets as standing
from urc2_tasks.status import runs
from urc2_tasks.status.datasets import Status


@dataclass(frozen=True)
class Card:
    status: Status
    role: Role

    @property
    def pulse(self) -> str:
        """It changes when the page should."""
        it = self.status
        run = it.run and (it.run.id, it.run.state, it.run.step)
        return fingerprint(it.name, it.state, it.needs, run, it.open_requests, it.release, it.quality)

    @property
    def is_asking(self) -> bool:
        return bool(
            self.status.run and runs.is_asking(self.status.run) and self.status.run.state == "waiting"
        )

    @property
    def steps(self) -> tuple[int, int, str] | None:
        run = self.status.run
        return runs.steps_done(run) if run and run.is_active else None


@dataclass(frozen=True)
class Home:
    cards: list[Card]
    can_create: bool

    @property
    def pulse(self) -> str:
        return fingerprint([card.pulse for card in self.cards])


def look(host: Host, caller: Caller) -> Home:
    """Those that need someone come first."""
    leads_all, cards = caller.leads_all(), []
    with host.ledger().read() as connection:
        for name in standing.names(connection):
            dataset = datasets.find(connection, name)
            role = "lead" if leads_all else caller.role_at(connection, dataset) if dataset else "none"
            if role == "lead":
                cards.append(card_of(host, connection, name))
            elif dataset and role == "reviewer":
                run, waiting = desk.latest_run(connection, dataset), desk.depth(connection, dataset)["open"]
                state = runs.describe(connection, dataset, run, to_a_lead=False)
                cards.append(Card(Status(name, replace(state, resume=""), [], dataset, run, waiting), role))
    cards.sort(key=lambda card: (not card.status.is_urgent, not card.status.open_requests))
    return Home(cards, leads_all)


def card_of(host: Host, connection: Connection, name: str) -> Card:
    status = standing.of_dataset(connection, name)
    if status.run and status.state.resume and host.scheduler.resumes(status.run):
        status = replace(status, state=replace(status.state, resume=""))
    return Card(status, "lead")
