"""What the desk's pages send and receive. No message names its voter: the login does."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from urc2_tasks.errors import InputError
from urc2_tasks.ledger.explorer import Typed, Wanted
from urc2_tasks.ledger.review.team import STORABLE, DeskSettings, Role
from urc2_tasks.task import ACTIONS, Members, Task

MAX_ID = 2**63 - 1
MAX_COMMENT = 5_000

Id = Annotated[int, Field(ge=1, le=MAX_ID)]
Phase = Literal["open", "working", "resume", "idle"]
"""Requests are open; or else a run is at work, a run waits to be resumed, or no run is active."""
Login = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=512, pattern=STORABLE)
]


class Sent(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Answer(Sent):
    answer: str
    """A class's name, several joined by `|` in a multi-label task, or an action."""
    comment: Annotated[
        str, StringConstraints(strip_whitespace=True, max_length=MAX_COMMENT, pattern=STORABLE)
    ] = ""
    revision: Id | None = None
    """Of the example as the page shows it."""

    def check_shown(self, revision_id: int) -> None:
        if self.revision not in (None, revision_id):
            raise InputError("That example has changed since this page showed it. Read it again.")

    def parsed(self, task: Task) -> tuple[str, Members | None]:
        """The kind of answer, as the ledger keeps it, and its classes."""
        if (members := task.members_of(self.answer)) is not None:
            return "class", members
        if self.answer in ACTIONS:
            return self.answer, None
        if task.is_multi_label and not self.answer:
            raise InputError(f"No class is marked. If none applies, choose {task.no_labels!r}.")
        raise InputError(f"The answer is neither a class of this dataset nor {', '.join(ACTIONS)}.")


class Vote(Answer):
    example: Id
    after: Id | None = None
    """From the card. It tells a request that was sent twice from one that is out of date."""


class Undo(Sent):
    example: Id
    vote: Id


class Closing(Sent):
    run: Id


class Member(Sent):
    login: Login
    role: Role


class BulkAction(Sent):
    examples: list[Id] = []
    wanted: Wanted | None = None
    """In their place, all that match."""
    action: Literal["relabel", "add", "remove", "accept", "confirm", "drop", "review"]
    label: Typed = ""
    note: Annotated[str, StringConstraints(max_length=MAX_COMMENT, pattern=STORABLE)] = ""
    seen: str | None = None
    """From the preview."""


class Outcome(BaseModel):
    text: str
    seen: str | None = None
    event: int | None = None
    """By which it can be undone."""


class EventUndo(Sent):
    event: Id


class SettingsForm(DeskSettings):
    based_on: int | None = None
    """The id of the settings that the form began with, or 0 for the defaults."""


class Hint(BaseModel):
    given: str | None
    likeliest: str
    belief: float


class Card(BaseModel):
    example: int
    """The ledger's number. The team's own id often gives the label away."""
    revision: int
    texts: list[str]
    after: int | None
    comment: str = ""
    marked: list[str] = []
    """The set of a vote that was just undone."""
    hint: Hint | None = None
    """Only where the review is not blind."""


class Last(Undo):
    answer: str


class Deal(BaseModel):
    card: Card | None
    last: Last | None
    """The vote that can be undone."""
    edition: str


class RunStatus(BaseModel):
    title: str
    detail: str
    takes_votes: bool = False
    """If not, a vote counts in the next run."""
    needs_approval: bool = False
    """From this caller."""
    report: int | None = None
    """The run whose report this caller may read."""
    download: bool = False
    """Whether this caller may download the labels, and they hold the run's result."""


class Progress(BaseModel):
    phase: Phase
    status: RunStatus
    edition: str
    open: int
    answered: int
    held: int
    """By other reviewers."""
    for_others: int
    """Open requests that this reviewer has answered already."""
    later: int
    """The most votes that later waves can ask for."""
    seconds_left: float | None
    deadline: datetime | None
