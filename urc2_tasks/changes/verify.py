"""A trusted dev and test set from a random sample, by several votes on each example."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from urc2_tasks.changes import requests
from urc2_tasks.changes.base import Change, Plan, enter
from urc2_tasks.core.text_hashes import with_flags
from urc2_tasks.core.vote_counts import VoteCounts
from urc2_tasks.errors import InputError
from urc2_tasks.ledger import changes, examples
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import curations, eval_sets
from urc2_tasks.ledger.review import queue, votes
from urc2_tasks.methods.aggregation.majority import majority
from urc2_tasks.methods.routing import Reason
from urc2_tasks.report.words import counted

log = logging.getLogger(__name__)

COLUMNS = [
    *("example_id", "revision_id", "id", "split", "held_out", "verified"),
    *("twin", "text_hash", "label", "weight"),
]
REASONS = {"dev": Reason.VERIFY_DEV.value, "test": Reason.VERIFY_TEST.value}
MOST = 0.5
"""Of the training examples."""


@dataclass(frozen=True)
class Verify(Change):
    kind = "verify"
    dev: int = 200
    test: int = 200
    votes: int = 3
    seed: int = 0

    def plan(self, connection: Connection, dataset: Dataset) -> Plan:
        if asked_at := changes.open_verification(connection, dataset):
            raise InputError(
                f"A sample has been drawn already, and {_open(connection, dataset, asked_at):,} of it are "
                f"open. `urc2 verify {dataset.name} --finish` makes do with the others."
            )
        rows, size = with_flags(examples.states(connection, dataset, COLUMNS)), self.dev + self.test
        pool = requests.free(connection, dataset, rows[~rows["leaked"]]).drop_duplicates("twin")
        if not 0 < size <= MOST * len(pool):
            raise InputError(
                f"Dev and test together take from 1 to {int(MOST * len(pool)):,} examples here, "
                f"which is half of train. You asked for {size:,}."
            )
        random = np.random.default_rng([self.seed, dataset.id, len(rows)])
        sample = pool.iloc[random.permutation(len(pool))[:size]]
        sample = sample.assign(goes_to=random.permutation(np.repeat(list(REASONS), [self.dev, self.test])))
        wanted = sample.assign(reason=sample["goes_to"].map(REASONS), votes_wanted=self.votes)
        lines = [
            f"Draws {self.dev:,} examples for dev and {self.test:,} for test at random, and asks for "
            f"{counted(self.votes, 'vote')} on each, from different people.",
            "They stay in train until the votes are in. Then the next run, or --finish, makes the sets.",
        ]

        def write(connection: Connection, event_id: int) -> None:
            requests.ask(connection, dataset, event_id, wanted, size / len(pool))

        return Plan(lines, write, sample[["id", "goes_to"]])


@dataclass(frozen=True)
class Finish(Change):
    """An example is verified by a lead's ruling, or by more than half of a full set of votes."""

    kind = "verified"

    def plan(self, connection: Connection, dataset: Dataset) -> Plan:
        if (asked_at := changes.open_verification(connection, dataset)) is None:
            return Plan([f"{dataset.name} has no sample that waits to be verified."])
        rows = requests.free(
            connection, dataset, examples.states(connection, dataset, COLUMNS), waiting_too=True
        )
        sample = rows.merge(changes.requests_of(connection, dataset, asked_at), on="example_id")
        agreed = _agreed(connection, dataset, sample)
        if agreed.empty and _open(connection, dataset, asked_at):
            raise InputError(
                f"No example of the sample has enough votes yet. "
                f"To give it up: urc2 undo {dataset.name} --event {asked_at}"
            )
        sizes = " and ".join(
            f"{(agreed['reason'] == reason).sum():,} for {split}" for split, reason in REASONS.items()
        )
        edits = (agreed["label"] != agreed["previous_label"]).sum()
        lines = [
            f"Verifies {sizes}, of which {edits:,} get another label.",
            f"{len(sample) - len(agreed):,} stay in train, for too few votes or no majority.",
            "Teachers that trained on the new sets start again at the next run.",
        ]

        def write(connection: Connection, event_id: int) -> None:
            for split, reason in REASONS.items():
                moving = agreed.loc[agreed["reason"] == reason, "revision_id"].tolist()
                moved = {"split": split, "held_out": False, "verified": True, "change": "verified"}
                examples.copy_revisions(connection, event_id, moving, **moved)
            curations.add_decisions(connection, dataset, None, event_id, agreed.drop(columns="id"))
            queue.refresh(connection, dataset, agreed["example_id"].tolist())
            queue.close(connection, sample["example_id"].tolist())
            now = examples.states(connection, dataset, COLUMNS).query("weight > 0 and ~held_out")
            eval_sets.versions(connection, dataset, now.assign(label=now["label"].map(dataset.slot_of)))

        shown = agreed.assign(label=agreed["label"].map(dict(enumerate(dataset.task.labels))))
        return Plan(lines, write, shown[["id", "reason", "label"]])


def finish_if_complete(connection: Connection, dataset: Dataset) -> None:
    """At the start of a curation, which holds the run lock."""
    if (asked_at := changes.open_verification(connection, dataset)) and not _open(
        connection, dataset, asked_at
    ):
        queue.lock_queue(connection, dataset)
        enter(connection, dataset, Finish.kind, plan := Finish().plan(connection, dataset))
        log.info("%s", " ".join(plan.lines))


def _open(connection: Connection, dataset: Dataset, asked_at: int) -> int:
    standing = queue.standing_requests(connection, dataset)
    return int(((standing["event_id"] == asked_at) & (standing["state"] == "open")).sum())


def _agreed(connection: Connection, dataset: Dataset, sample: pd.DataFrame) -> pd.DataFrame:
    """Those rows as decisions."""
    cast, ruled = (
        one[one["example_id"].isin(sample["example_id"])]
        for one in (votes.standing(connection, dataset, None), votes.rulings(connection, dataset, None))
    )
    counts = VoteCounts(cast, len(dataset.label_ids), ruled)
    rows = sample.set_index("example_id").loc[counts.example_ids].reset_index(names="example_id")
    labels = majority(counts.tally, quorum=np.where(counts.ruled, 1, rows["votes_wanted"]), absolute=True)
    shares = counts.marks(dataset.task) / np.maximum(counts.by_class.sum(axis=1, keepdims=True), 1)
    previous = [-1 if pd.isna(name) else dataset.slot_of(name) for name in rows["label"]]
    made = rows.assign(previous_label=previous, label=labels, soft_label=shares.tolist(), weight=1.0)
    made = made.join(counts.credit(labels)).assign(lane="human", outcome="verified")
    return made[(labels >= 0) & (labels < counts.keep_hard)]
