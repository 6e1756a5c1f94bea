"""A corrected delivery of a round, and its withdrawal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from urc2_tasks.changes import requests
from urc2_tasks.changes.base import Change, Plan
from urc2_tasks.core.text_hashes import with_hashes
from urc2_tasks.datasets.ingest import (
    ERASED_ROWS,
    context_of,
    differences,
    votes_beside_stored,
    without_erased,
)
from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.classes import moved_labels
from urc2_tasks.formats.examples import CONTENT_ID
from urc2_tasks.formats.read import NO_OPTIONS, ReadOptions
from urc2_tasks.formats.rounds import Delivery, read_round, read_tables, sets_in
from urc2_tasks.formats.splits import stem_of
from urc2_tasks.ledger import changes, datasets, examples
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.review import queue, votes
from urc2_tasks.methods.routing import Reason
from urc2_tasks.report.words import counted
from urc2_tasks.task import PEOPLE, SKIP, Task

WORDS = {
    "added": "added",
    "restored": "restored",
    "withdrawn": "removed",
    "text": "with another text",
    "label": "with another label",
    "split": "in another split",
    "votes": "with other votes",
    "columns": "with other values in your own columns",
}


@dataclass(frozen=True)
class Withdraw(Change):
    kind = "withdraw"
    round: str

    def plan(self, connection: Connection, dataset: Dataset) -> Plan:
        name = _known_round(connection, dataset, self.round)
        rows = examples.of_round(connection, dataset, name).query("~withdrawn")
        if rows.empty:
            return Plan([f"The round {name} is withdrawn already."])
        lines = [
            f"Withdraws the round {name}: {counted(len(rows), 'example')} leave exports and releases.",
            "Their votes and decisions are kept, and return if the round is delivered again with --replace.",
        ]
        return Plan(
            lines,
            lambda connection, event_id: withdraw(connection, dataset, event_id, rows),
            rows[["key"]].rename(columns={"key": "id"}),
        )


@dataclass
class Replace(Change):
    """The files take the place of the round, in the splits that they hold."""

    kind = "replace"
    sources: Sequence[object]
    round: str | None = None
    options: ReadOptions = NO_OPTIONS
    _read: dict[tuple[str, ...], tuple[Task, list[Delivery]]] = field(default_factory=dict)

    def plan(self, connection: Connection, dataset: Dataset) -> Plan:
        if (classes := dataset.task.classes) not in self._read:
            context = context_of(connection, dataset.name, self.sources)
            # Skipped rows would pass for removed ones.
            options = self.options.model_copy(update={"labels": (), "skip_bad": False})
            self._read[classes] = read_round(read_tables(self.sources, context, options), context, options)
        dataset, deliveries = with_their_sets(dataset, *self._read[classes])
        parts = [with_hashes(one.rows).assign(file=n) for n, one in enumerate(deliveries)]
        every = pd.concat(parts, ignore_index=True)
        rows = without_erased(connection, dataset, every)
        stored = examples.by_key(connection, dataset, every["key"].tolist())
        name = self._round(connection, dataset, stored)
        if len(foreign := stored.loc[(stored["round"] != name) & stored["key"].isin(rows["key"]), "key"]):
            raise InputError(
                f"These ids belong to another round than {name}: {some(foreign, len(foreign))}. "
                "Replace one round at a time, with its own rows."
            )
        both = compared(connection, dataset, rows, examples.of_round(connection, dataset, name), deliveries)
        changed = both[both["change"] != ""]
        sizes = changed["change"].value_counts()
        kinds = [f"{sizes[kind]:,} {words}, " for kind, words in WORDS.items() if kind in sizes]
        lines = [f"Replaces the round {name}: {''.join(kinds)}{len(both) - len(changed):,} unchanged."]
        cast = votes.standing(connection, dataset, None)["example_id"]
        if lost := cast.isin(changed.loc[changed["change"] == "text", "example_id"]).sum():
            lines.append(f"Votes on an old text, which stay on record but stop counting: {lost:,}.")
        if disputed := changed["disputed"].sum():
            lines.append(
                f"New labels that contradict people's decisions, which stand until a review: {disputed:,}."
            )
        if erased := len(every) - len(rows):
            lines.append(f"{ERASED_ROWS}: {erased:,}.")
        lines += [note for delivery in deliveries for note in delivery.table.notes]
        names = dict(enumerate(dataset.task.labels))
        shown = changed.assign(
            id=changed["key"],
            old_label=changed["label_was"].map(names),
            new_label=changed["label"].map(names),
        )
        write = partial(write_replacement, dataset, name, deliveries, both)
        return Plan(
            lines,
            write if len(changed) else None,
            shown[["id", "change", "old_label", "new_label", "disputed"]],
        )

    def _round(self, connection: Connection, dataset: Dataset, stored: pd.DataFrame) -> str:
        """By default the one that holds its ids, or else that has its name."""
        if len(stored) and not self.round:
            return str(stored["round"].mode()[0])
        return _known_round(connection, dataset, self.round or stem_of(str(self.sources[0])))


def with_their_sets(
    dataset: Dataset, task: Task, deliveries: list[Delivery]
) -> tuple[Dataset, list[Delivery]]:
    """In memory only, as a plan writes nothing. `task` is the one that the deliveries were read with."""
    wider = dataset.task.with_sets(sets_in(deliveries, task))
    return replace(dataset, task=wider), [one.moved(task, wider) for one in deliveries]


def withdraw(connection: Connection, dataset: Dataset, event_id: int, rows: pd.DataFrame) -> None:
    examples.copy_revisions(
        connection, event_id, rows["revision_id"].astype(int).tolist(), change="withdrawn"
    )
    queue.refresh(connection, dataset, rows["example_id"].tolist())


def _known_round(connection: Connection, dataset: Dataset, name: str) -> str:
    known = examples.round_names(connection, dataset)
    if name.strip() not in known:
        raise InputError(
            f"{dataset.name} has no round {name!r}. "
            f"Name one of its rounds: {some(reversed(known), len(known))}."
        )
    return name.strip()


def compared(
    connection: Connection,
    dataset: Dataset,
    rows: pd.DataFrame,
    stored: pd.DataFrame,
    deliveries: list[Delivery],
) -> pd.DataFrame:
    """A row for each example of either, with its `change`, and whether that is `disputed`."""
    rows = rows.assign(typed=rows["key"], key=_same_keys(rows, stored))
    stored = stored[
        stored["key"].isin(rows["key"])
        | (~stored["withdrawn"] & stored["delivered_split"].isin(rows["split"]))
    ]
    both = rows.merge(stored, on="key", how="outer", suffixes=("", "_was"), indicator="side")
    more = votes_beside_stored(connection, dataset, _votes(deliveries, rows), stored)
    kinds = {
        "added": both["side"] == "left_only",
        "withdrawn": both["side"] == "right_only",
        **differences(both),
        "restored": both["withdrawn"].isin([True]),
        "votes": both["key"].isin(more.loc[more["votes"] != 0, "key"]),
        "columns": both["extra"] != both["extra_was"],
    }
    both["change"] = np.select(list(kinds.values()), list(kinds), "")
    last = examples.last_decisions(
        connection, both.loc[both["change"] == "label", "example_id"].astype(int).tolist()
    )
    said = last[last["decided_by"].isin(PEOPLE)].set_index("example_id")["label"]
    both["by_people"] = both["example_id"].isin(said.index)
    differs = (both["example_id"].map(said) != both["label"]) & (both["label"] >= 0)
    return both.assign(
        disputed=both["by_people"] & differs & (both["split"] == "train") & ~both["verified"].isin([True])
    )


def _votes(deliveries: list[Delivery], rows: pd.DataFrame) -> pd.DataFrame:
    """Those that came with these rows, under the ids that the ledger has for them."""
    came = pd.concat([one.votes for one in deliveries], ignore_index=True)
    keys = dict(zip(rows["typed"], rows["key"], strict=True))
    return came.assign(key=came["key"].map(keys)).dropna()


def _same_keys(rows: pd.DataFrame, stored: pd.DataFrame) -> "pd.Series[str]":
    """An id made from a row's content changes with its label, so such rows are matched by their text."""
    old, new = (
        one[one["key"].str.fullmatch(CONTENT_ID) & ~one["key"].isin(other["key"])].drop_duplicates(
            "text_hash"
        )
        for one, other in [(stored, rows), (rows, stored)]
    )
    return new["text_hash"].map(old.set_index("text_hash")["key"]).reindex(rows.index).fillna(rows["key"])


def write_replacement(
    dataset: Dataset,
    name: str,
    deliveries: list[Delivery],
    both: pd.DataFrame,
    connection: Connection,
    event_id: int,
) -> None:
    def ids(where: "pd.Series[bool]") -> list[int]:
        return both.loc[where, "example_id"].astype(int).tolist()

    if (task := dataset.task).is_multi_label:
        dataset = datasets.with_sets(connection, datasets.get(connection, dataset.name), task.sets)
        deliveries = [one.moved(task, dataset.task) for one in deliveries]
        both = both.assign(label=moved_labels(both["label"], task, dataset.task))
    kind = both["change"]
    withdraw(connection, dataset, event_id, both[kind == "withdrawn"])
    for n, delivery in enumerate(deliveries):
        its = both[both["file"] == n]
        new = (
            its.loc[its["change"] == "added", [*delivery.rows.columns, "text_hash", "twin"]]
            .sort_values("line")
            .astype({"label": int})
        )
        delivery_id = examples.add_delivery(connection, dataset, event_id, name, new, **delivery.record)
        _revise(connection, dataset, event_id, delivery_id, its[~its["change"].isin(["", "added"])])
        examples.add_delivered_votes(
            connection, dataset, delivery_id, _votes([delivery], its[its["change"] != ""])
        )
    # A trusted split takes its labels as delivered.
    trusted = kind.isin(["label", "split"]) & (both["split"] != "train")
    changes.revoke_decisions(
        connection, event_id, ids((kind == "text") | trusted | ((kind == "label") & ~both["by_people"]))
    )
    changes.revoke_votes(connection, event_id, ids(kind == "text"))
    changes.revoke_votes(connection, event_id, ids(both["disputed"]), only_rulings=True)
    queue.refresh(connection, dataset, ids(~kind.isin(["", "added"])))
    disputed = examples.by_key(connection, dataset, both.loc[both["disputed"], "key"].tolist())
    cast = votes.standing(connection, dataset, None)
    heard = disputed["example_id"].map(cast.loc[cast["answer"] != SKIP, "example_id"].value_counts())
    requests.ask(
        connection,
        dataset,
        event_id,
        disputed.assign(
            reason=Reason.CONTRADICTED.value, votes_wanted=heard.astype(float).fillna(0).astype(int) + 1
        ),
    )


def _revise(
    connection: Connection, dataset: Dataset, event_id: int, delivery_id: int, rows: pd.DataFrame
) -> None:
    """An example that was held out or verified stays where it is, while its text and split are the same."""
    rows = rows.astype({"example_id": int, "label": int})
    stays = (rows["split"] == rows["delivered_split"]) & (rows["change"] != "text")
    rows = rows.assign(
        content_id=changes.add_contents(connection, rows),
        split=rows["split_was"].where(stays, rows["split"]),
        **{name: stays & rows[name].astype(bool) for name in ("held_out", "verified")},
    )
    changes.revise(connection, dataset, event_id, rows, delivery_id=delivery_id)
