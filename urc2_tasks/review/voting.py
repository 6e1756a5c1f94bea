"""A reviewer's moves. Each has committed by the time that it is answered. Votes may share a transaction."""

from collections.abc import Iterator, Sequence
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
from urc2_tasks.review.batching import ConflictError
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

    def repeats(self, own: Any, cast: votes.Cast) -> bool:
        return (
            own.source != desk.UNDO
            and votes.says_the_same(self.dataset, own, cast)
            and cast.comment in ("", desk.comment_on(self.connection, own.id))
        )

    def deal(self, card: Card | None, undoable: Any) -> Deal:
        return Deal(card=card, last=self._last(undoable), edition=self.settings.edition(self.dataset))

    def undoable(self) -> Any:
        return desk.undoable(self.connection, self.dataset, self.voter_id)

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

    def _last(self, vote: Any) -> Last | None:
        if vote is None:
            return None
        answer = self._named(vote.example_id, vote.class_id) or vote.answer
        return Last(example=vote.example_id, vote=vote.id, answer=answer)

    def card(self, row: Any, own: Any, undone: Any = None) -> Card:
        example_id, task = row.example_id, self.dataset.task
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
    with _transaction([membership]) as voters:
        return _deal_next(voters)[0]


def submit(sent: Sequence[tuple[Membership, Vote]]) -> list[Deal]:
    """Votes on one dataset: all, or none. One whose lease has expired still counts: the work was done."""
    ids = [vote.example for _, vote in sent]
    answers = [vote.parsed(neutral(membership.dataset.task)) for membership, vote in sent]
    with _transaction([membership for membership, _ in sent]) as voters:
        if len(set(ids)) < len(ids):
            raise ConflictError
        connection, dataset = voters[0].connection, voters[0].dataset
        rows, before = _asked(connection, dataset, ids), desk.votes_on(connection, ids)
        dataset = datasets.with_sets(connection, dataset, [members for _, members in answers])
        voters, new = [replace(voter, dataset=dataset) for voter in voters], []
        for voter, (_, vote), (answer, members) in zip(voters, sent, answers, strict=True):
            row, own = rows[vote.example], before.get((vote.example, voter.voter_id))
            if not row.applies:
                raise InputError("That example was changed, withdrawn or verified since it was dealt to you.")
            vote.check_shown(row.revision_id)
            label = dataset.task.label_of(members)
            label = -1 if label is None else voter.turned(vote.example, label)
            cast = votes.Cast(vote.example, row.revision_id, voter.voter_id, answer, label, vote.comment)
            if own is None or (own.answer == SKIP and own.id == vote.after):
                new.append(cast)
            elif not voter.repeats(own, cast):
                raise InputError("You have answered this example already, perhaps in another tab.")
        votes.record_locked(connection, dataset, new, desk.DESK)
        return _deal_next(voters, [one for one in new if (one.example_id, one.voter_id) not in before])


def undo(membership: Membership, which: Undo) -> Deal:
    """Take the last vote back, and hand its example to the voter again."""
    with _transaction([membership]) as [voter]:
        connection, ids, key = voter.connection, [which.example], (which.example, voter.voter_id)
        row, last = _asked(connection, voter.dataset, ids)[which.example], voter.undoable()
        if not (last and (last.example_id, last.id) == (which.example, which.vote)):
            if (own := desk.votes_on(connection, ids).get(key)) and own.source == desk.UNDO:
                return _deal_next([voter])[0]
            raise InputError("That vote can no longer be undone. A lead can still rule on the example.")
        if not row.applies:
            raise InputError("That example was changed, withdrawn or verified since your vote.")
        cast = votes.Cast(which.example, row.revision_id, voter.voter_id, SKIP, -1)
        votes.append(connection, membership.dataset, cast, desk.UNDO, supersedes_id=last.id)
        queue.sync(connection, membership.dataset, ids)
        leases.give(connection, {voter.voter_id: which.example}, voter.settings.lease_minutes)
        return voter.deal(voter.card(row, desk.votes_on(connection, ids)[key], last), voter.undoable())


def leave(membership: Membership) -> None:
    with _transaction([membership]) as [voter]:
        leases.release(voter.connection, [voter.voter_id])


def _asked(connection: Connection, dataset: Dataset, example_ids: Sequence[int]) -> dict[int, Any]:
    rows = leases.asked(connection, dataset, example_ids) if example_ids else {}
    if not rows.keys() >= set(example_ids):
        raise InputError("No run of this dataset has asked about that example.")
    return rows


def _deal_next(voters: Sequence[Voter], first_votes: Sequence[votes.Cast] = ()) -> list[Deal]:
    """`first_votes` were just recorded and correct none, so each is what its voter may undo."""
    connection, dataset, minutes = voters[0].connection, voters[0].dataset, voters[0].settings.lease_minutes
    dealt = leases.claim(connection, dataset, [voter.voter_id for voter in voters], minutes)
    first = {one.voter_id: one.example_id for one in first_votes}
    rows = _asked(connection, dataset, list(dealt.values()))
    standing, deals = desk.votes_on(connection, [*dealt.values(), *first.values()]), []
    for voter in voters:
        example_id, last = dealt.get(voter.voter_id), first.get(voter.voter_id)
        card = (
            voter.card(rows[example_id], standing.get((example_id, voter.voter_id))) if example_id else None
        )
        deals.append(voter.deal(card, standing[last, voter.voter_id] if last else voter.undoable()))
    return deals


@contextmanager
def _transaction(memberships: Sequence[Membership]) -> Iterator[list[Voter]]:
    ledger, dataset = memberships[0].ledger, memberships[0].dataset
    if any((one.ledger, one.dataset) != (ledger, dataset) for one in memberships):
        raise ConflictError
    with ledger.write() as connection:
        settings, logins = team.settings_of(connection, dataset), [one.login for one in memberships]
        known = zip(logins, votes.find_voters(connection, dataset, logins), strict=True)
        queue.lock_queue(connection, dataset)
        if dataset.task.is_multi_label:  # Another vote may have brought a new set into use.
            dataset = datasets.get(connection, dataset.name)
        voter_ids = [found or votes.voter_id(connection, dataset, login) for login, found in known]
        if len(set(voter_ids)) < len(voter_ids):
            raise ConflictError
        yield [Voter(connection, dataset, voter_id, settings) for voter_id in voter_ids]
