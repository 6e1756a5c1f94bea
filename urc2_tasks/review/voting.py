"""A reviewer's moves. Each is one transaction, which has committed by the time that it is answered."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from urc2_tasks.errors import InputError
from urc2_tasks.ledger import datasets
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.review import desk, leases, queue, team, votes
from urc2_tasks.methods.routing import BLIND
from urc2_tasks.models.llm.weighing import likely_set
from urc2_tasks.review.access import Membership
from urc2_tasks.review.messages import Card, Deal, Hint, Last, Undo, Vote
from urc2_tasks.review.sides import is_swapped, neutral
from urc2_tasks.task import SKIP


@dataclass(frozen=True)
class Voter:
    """A voter within a transaction that has the queue locked."""

    connection: Connection
    dataset: Dataset
    voter_id: int
    settings: team.DeskSettings

    def asked(self, example_id: int) -> Any:
        if row := leases.asked(self.connection, self.dataset, example_id):
            return row
        raise InputError("No run of this dataset has asked about that example.")

    def own_vote(self, example_id: int) -> Any:
        return desk.own_vote(self.connection, example_id, self.voter_id)

    def repeats(self, own: Any, cast: votes.Cast) -> bool:
        return (
            own.source != desk.UNDO
            and votes.says_the_same(self.dataset, own, cast)
            and cast.comment in ("", desk.comment_on(self.connection, own.id))
        )

    def deal_next(self) -> Deal:
        return self.deal(
            leases.claim(self.connection, self.dataset, self.voter_id, self.settings.lease_minutes)
        )

    def deal(self, example_id: int | None, undone: Any = None) -> Deal:
        card = self._card(example_id, undone) if example_id else None
        return Deal(card=card, last=self._last(), edition=self.settings.edition(self.dataset))

    def turned(self, example_id: int, label: int) -> int:
        """From a label as it is stored to the one that this voter sees, and back."""
        task = self.dataset.task
        return task.mirrored(label) if is_swapped(task, example_id, self.voter_id) else label

    def _named(self, example_id: int, class_id: int | None) -> str | None:
        if class_id is None or (slot := self.dataset.slots[class_id]) is None or not self._has_sides:
            return self.dataset.class_name(class_id)
        return neutral(self.dataset.task).classes[self.turned(example_id, slot)]

    @property
    def _has_sides(self) -> bool:
        return self.dataset.task.kind == "preference"

    def _last(self) -> Last | None:
        if (vote := desk.undoable(self.connection, self.dataset, self.voter_id)) is None:
            return None
        answer = self._named(vote.example_id, vote.class_id) or vote.answer
        return Last(example=vote.example_id, vote=vote.id, answer=answer)

    def _card(self, example_id: int, undone: Any) -> Card:
        row, own, task = self.asked(example_id), self.own_vote(example_id), self.dataset.task
        texts = [row.text_a, row.text_b or "", *(row.further_texts or ())][: len(task.fields)]
        if is_swapped(task, example_id, self.voter_id):
            texts[-2:] = texts[-1], texts[-2]
        card = Card(example=example_id, revision=row.revision_id, texts=texts, after=own and own.id)
        if undone:
            card.comment = desk.comment_on(self.connection, undone.id)
            if task.is_multi_label and (slot := self.dataset.slots.get(undone.class_id)) is not None:
                card.marked = [task.classes[one] for one in task.members[slot]]
        if not self.settings.blind and row.reason not in BLIND:
            card.hint = self._hint(row)
        return card

    def _hint(self, row: Any) -> Hint:
        task, given = self.dataset.task, self._named(row.example_id, row.class_id)
        shares = self.dataset.shares(row.belief, row.run_id, row.event_id)
        if task.is_multi_label:
            belief = prod(max(share, 1 - share) for share in shares)
            return Hint(given=given, likeliest=task.name_of(likely_set(shares)), belief=belief)
        seen = [shares[self.turned(row.example_id, one)] for one in range(len(shares))]
        belief, likeliest = max(zip(seen, neutral(task).classes, strict=True))
        return Hint(given=given, likeliest=likeliest, belief=belief)


def claim(membership: Membership) -> Deal:
    with _transaction(membership) as voter:
        return voter.deal_next()


def submit(membership: Membership, vote: Vote) -> Deal:
    """A vote whose lease has expired still counts: the work was done."""
    answer, members = vote.parsed(neutral(membership.dataset.task))
    with _transaction(membership) as voter:
        row, own = voter.asked(vote.example), voter.own_vote(vote.example)
        if not row.applies:
            raise InputError("That example was changed, withdrawn or verified since it was dealt to you.")
        vote.check_shown(row.revision_id)
        voter = replace(voter, dataset=datasets.with_sets(voter.connection, voter.dataset, [members]))
        label = voter.dataset.task.label_of(members)
        label = -1 if label is None else voter.turned(vote.example, label)
        cast = votes.Cast(vote.example, row.revision_id, voter.voter_id, answer, label, vote.comment)
        if own is None or (own.answer == SKIP and own.id == vote.after):
            votes.record_locked(voter.connection, voter.dataset, [cast], desk.DESK)
        elif not voter.repeats(own, cast):
            raise InputError("You have answered this example already, perhaps in another tab.")
        return voter.deal_next()


def undo(membership: Membership, which: Undo) -> Deal:
    """Take the last vote back, and hand its example to the voter again."""
    with _transaction(membership) as voter:
        connection, row = voter.connection, voter.asked(which.example)
        last, own = (
            desk.undoable(connection, membership.dataset, voter.voter_id),
            voter.own_vote(which.example),
        )
        if not (last and (last.example_id, last.id) == (which.example, which.vote)):
            if own and own.source == desk.UNDO:
                return voter.deal_next()
            raise InputError("That vote can no longer be undone. A lead can still rule on the example.")
        if not row.applies:
            raise InputError("That example was changed, withdrawn or verified since your vote.")
        cast = votes.Cast(which.example, row.revision_id, voter.voter_id, SKIP, -1)
        votes.append(connection, membership.dataset, cast, desk.UNDO, supersedes_id=last.id)
        queue.sync(connection, membership.dataset, [which.example])
        leases.give(connection, which.example, voter.voter_id, voter.settings.lease_minutes)
        return voter.deal(which.example, last)


def leave(membership: Membership) -> None:
    with _transaction(membership) as voter:
        leases.release(voter.connection, voter.voter_id)


@contextmanager
def _transaction(membership: Membership) -> Iterator[Voter]:
    with membership.ledger.write() as connection:
        settings = team.settings_of(connection, membership.dataset)
        known = votes.find_voter(connection, membership.dataset, membership.login)
        queue.lock_queue(connection, membership.dataset)
        dataset = membership.dataset
        if dataset.task.is_multi_label:  # Another vote may have brought a new set into use.
            dataset = datasets.get(connection, dataset.name)
        voter_id = known or votes.voter_id(connection, dataset, membership.login)
        yield Voter(connection, dataset, voter_id, settings)
