"""What the desk's pages send and receive. No message names its voter: the login does."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from urc2_tasks.errors import InputError
from urc2_tasks.ledger.team import STORABLE, Role
from urc2_tasks.task import ACTIONS, Task

MAX_ID = 2**63 - 1
MAX_COMMENT = 5_000

Id = Annotated[int, Field(ge=1, le=MAX_ID)]
Login = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=512, pattern=STORABLE)
]


class Sent(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Answer(Sent):
    answer: str
    """A class's name, or an action."""
    comment: Annotated[
        str, StringConstraints(strip_whitespace=True, max_length=MAX_COMMENT, pattern=STORABLE)
    ] = ""

    def parsed(self, task: Task) -> tuple[str, int]:
        """As the ledger keeps it: the kind of answer, and the class's position or -1."""
        if (label := task.class_index(self.answer)) is not None:
            return "class", label
        if self.answer in ACTIONS:
            return self.answer, -1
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


class Hint(BaseModel):
    given: str | None
    likeliest: str
    belief: float


class Card(BaseModel):
    example: int
    """The ledger's number. The team's own id often gives the label away."""
    texts: list[str]
    after: int | None
    comment: str = ""
    hint: Hint | None = None
    """Only where the review is not blind."""


class Last(Undo):
    answer: str


class Deal(BaseModel):
    card: Card | None
    last: Last | None
    """The vote that can be undone."""


class Progress(BaseModel):
    phase: Literal["open", "weighing", "resume", "closed", "idle"]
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
