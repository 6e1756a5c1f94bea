"""Votes that share a transaction end as they would one at a time."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import toy
from urc2_tasks.errors import InputError, Urc2Error
from urc2_tasks.ledger.views import view
from urc2_tasks.review import voting
from urc2_tasks.review.access import Membership
from urc2_tasks.review.batching import Batches
from urc2_tasks.review.messages import Vote


def together(job, items, cancelled=()):
    """They all arrive while the only thread is busy."""
    with ThreadPoolExecutor(1) as threads:
        threads.submit((free := threading.Event()).wait)
        batches = Batches(threads)
        futures = [batches.submit(job, "toy", item) for item in items]
        for place in cancelled:
            futures[place].cancel()
        free.set()
        return [one.exception(30) or one.result() for one in futures if not one.cancelled()]


def sent(desk, login, card, answer, **more):
    host, dataset = desk.app.state.host, desk.workspace.dataset("toy")
    vote = Vote(example=card["example"], after=card["after"], answer=answer, **more)
    return Membership(host, desk.workspace.ledger, dataset, login, "reviewer"), vote


def cards(desk, *logins):
    return [desk.person(login).post("next")["card"] for login in logins]


def kept(desk):
    with desk.workspace.ledger.read() as connection:
        return (
            view(connection, "vote_history")[["voter", "id", "answer"]].sort_values("voter").values.tolist()
        )


def test_one_transaction_deals_each_example_once(desk):
    ann, bo, cy = cards(desk, "ann", "bo", "cy")
    votes = [
        sent(desk, "ann", ann, "red"),
        sent(desk, "bo", bo, "blue", comment="Hm"),
        sent(desk, "cy", cy, "green"),
    ]
    deals = voting.submit(votes)
    assert kept(desk) == [
        ["ann", toy.ASKED[0], "red"],
        ["bo", toy.ASKED[1], "blue"],
        ["cy", toy.ASKED[2], "green"],
    ]
    assert [deal.card and deal.card.texts[0].split()[-1] for deal in deals] == [toy.ASKED[3], None, None]
    assert deals[0].card.hint is None
    assert [(deal.last.example, deal.last.answer) for deal in deals] == [
        (one.example, one.answer) for _, one in votes
    ]
    assert cards(desk, "di") == [None]
    assert voting.submit(votes) == deals
    assert len(kept(desk)) == 3


def test_a_refusal_and_a_repeat_harm_no_other_vote(desk):
    ann, bo = cards(desk, "ann", "bo")
    first, second, other, stranger, last = together(
        voting.submit,
        [
            *(sent(desk, "ann", ann, answer) for answer in ("red", "red", "blue")),
            sent(desk, "cy", ann | {"example": 10**6}, "red"),
            sent(desk, "bo", bo, "green"),
        ],
    )
    assert first == second
    assert [type(other), type(stranger)] == [InputError, InputError]
    assert first.card.example != last.card.example
    assert kept(desk) == [["ann", toy.ASKED[0], "red"], ["bo", toy.ASKED[1], "green"]]


def test_one_voter_in_two_spellings_holds_one_example(desk):
    ann, bo = cards(desk, "ann", "bo")
    first, second = together(voting.submit, [sent(desk, "ann", ann, "red"), sent(desk, "ANN", bo, "red")])
    assert first.card == second.card
    assert [voter for voter, *_ in kept(desk)] == ["ann", "ann"]


def test_an_item_that_was_given_up_is_not_done():
    assert together(lambda items: [list(items)] * len(items), "abc", cancelled=[1]) == [["a", "c"]] * 2


@pytest.mark.parametrize(("error", "calls"), [(Urc2Error("out of reach"), 1), (InputError("refused"), 4)])
def test_only_an_outage_is_not_tried_again_for_each(error, calls):
    seen = []

    def job(items):
        seen.append(items)
        raise error

    assert together(job, "abc") == [error] * 3
    assert len(seen) == calls
