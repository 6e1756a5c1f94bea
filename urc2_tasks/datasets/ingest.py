"""Adding a round to a dataset: all of it, or nothing."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from urc2_tasks import home
from urc2_tasks.core.text_hashes import places, with_flags, with_hashes
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.erased_texts import ERASED, Traces, lasting_traces
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.datasets.settings import check_name, kept_suites
from urc2_tasks.errors import InputError, Urc2Error, some
from urc2_tasks.formats.io.overwrite import free_name
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.read import NO_OPTIONS, ReadOptions
from urc2_tasks.formats.rounds import Context, Delivery, read_round, read_tables, refused_rows, sets_in
from urc2_tasks.formats.splits import held_out_split, stem_of
from urc2_tasks.ledger import datasets, erasures, examples
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.deliveries import trained_on
from urc2_tasks.report.words import counted
from urc2_tasks.task import Task

log = logging.getLogger(__name__)

ERASED_ROWS = "Rows that are refused, because they were erased"
CLASH = (
    "Nothing was ingested. An id keeps its text, label and split, and can only gain votes: "
    "to replace a round, use `urc2 ingest --replace`, or the DAG urc2_correct."
)


@dataclass
class Ingested:
    dataset: Dataset
    created: bool
    round: str
    added: Counter[str] = field(default_factory=Counter)
    """By split."""
    known: int = 0
    unlabelled: int = 0
    votes: int = 0
    voted: int = 0
    """How many examples those votes are on."""
    erased: int = 0
    set_aside: dict[str, int] = field(default_factory=dict)
    """How many bad rows went to each file."""
    notes: list[str] = field(default_factory=list)
    """How each file was read."""

    def summary(self) -> Iterator[str]:
        yield from self.notes
        if self.created:
            yield f"Created {self.dataset.name}. {self.dataset.task.summary}"
        if self.added:
            sizes = ", ".join(f"{size:,} {name}" for name, size in self.added.items())
            yield f"Added {sizes} to round {self.round}; {self.unlabelled:,} of them unlabelled."
        if self.unlabelled and "train" in self.added and not self.dataset.task.is_multi_label:
            yield f"To label those from seeds: urc2 label {self.dataset.name}"
        if self.votes:
            yield f"Took {counted(self.votes, 'vote')} that came with {counted(self.voted, 'example')}."
        if self.erased:
            yield f"{ERASED_ROWS}: {self.erased:,}."
        if self.known:
            ending = "" if self.added or self.votes else ", so nothing changed"
            yield f"{self.known:,} rows were known already{ending}."
        for url, size in self.set_aside.items():
            yield f"Set {size:,} bad rows aside in {url}"


def ingest(
    workspace: Workspace,
    name: str,
    sources: Sequence[object],
    options: ReadOptions = NO_OPTIONS,
    *,
    round_name: str | None = None,
    inbox: Inbox | None = None,
    actor: str | None = None,
) -> Ingested:
    """Of tables, or of what a reader accepts, since earlier rounds help to find a file's header.

    Bad rows are set aside in the `inbox`, if there is one, and with no `actor` the round is in its name.
    """
    check_name(name)
    actor = actor or (datasets.INBOX if inbox else None)
    with workspace.ledger.read() as connection:
        context = context_of(connection, name, sources, by_inbox=actor == datasets.INBOX)
    task, deliveries = read_round(read_tables(sources, context, options), context, options)
    with workspace.ledger.write() as connection:
        datasets.lock_history(connection, name)
        found = datasets.find(connection, name)
        # A set of classes that only bad rows have is not kept.
        dataset = found or datasets.create(
            connection, name, Task(**task.model_dump() | {"sets": task.sets[:1]})
        )
        if (dataset.task.fields, dataset.task.classes, dataset.task.kind) != (
            task.fields,
            task.classes,
            task.kind,
        ):
            raise Urc2Error(f"Another ingest created {name} meanwhile, with other classes. Ingest again.")
        dataset = datasets.with_sets(connection, dataset, sets_in(deliveries, task))
        deliveries = [one.moved(task, dataset.task) for one in deliveries]
        stem, taken = stem_of(deliveries[0].table.name), examples.round_names(connection, dataset)
        round_name = (round_name or "").strip() or free_name(stem, "", taken.__contains__)
        report = Ingested(dataset, found is None, round_name)
        report.notes = [note for delivery in deliveries for note in delivery.table.notes]
        added = _add(connection, report, deliveries, options.skip_bad, inbox, actor)
    if report.created and any("id" not in delivery.validation["columns"] for delivery in deliveries):
        log.warning("No column was taken as the id (--column id=NAME), so ids are made from the rows.")
    if added:
        _point_out(workspace, dataset, added)
    return report


def context_of(
    connection: Connection, name: str, sources: Sequence[object], *, by_inbox: bool = False
) -> Context:
    suites, known = kept_suites(connection, name), datasets.find(connection, name)
    context = Context(suite=suites.suite + suites.rounds, names_give_splits=by_inbox)
    if known is None:
        return context
    # The training files matter only where a name suggests dev or test, and finding them reads every example.
    files = trained_on(connection, known) if any(held_out_split(str(one)) for one in sources) else []
    return replace(context, task=known.task, layouts=datasets.layouts(connection, known), trained_on=files)


def sort_out(
    connection: Connection, report: Ingested, delivery: Delivery, skip_bad: bool
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The new rows, the new votes, and the stored examples that the delivery names. It writes nothing."""
    dataset = report.dataset
    rows = without_erased(connection, dataset, with_hashes(delivery.rows))
    report.erased += len(delivery.rows) - len(rows)
    stored = examples.by_key(connection, dataset, rows["key"].tolist())
    votes = delivery.votes[places(delivery.votes["key"], rows["key"]) >= 0]
    votes = votes_beside_stored(connection, dataset, votes, stored)
    clashes = _clashes(rows, stored, votes)
    if not skip_bad:
        delivery.table.refuse(clashes, CLASH + f"\n{ERASED_ROWS}: {report.erased:,}." * bool(report.erased))
    delivery.table.broken += clashes
    report.known += len(stored) - len(clashes) + delivery.repeats
    bad = rows.loc[rows["line"].isin([line for line, _ in clashes]), "key"]
    new = rows[places(rows["key"], stored["key"]) < 0]
    return new, votes[(votes["votes"] > 0) & ~votes["key"].isin(bad)], stored


def _add(
    connection: Connection,
    report: Ingested,
    deliveries: list[Delivery],
    skip_bad: bool,
    inbox: Inbox | None,
    actor: str | None,
) -> set[str]:
    dataset, event_id = report.dataset, None
    added: set[str] = set()
    for delivery in deliveries:
        new, votes, stored = sort_out(connection, report, delivery, skip_bad)
        if (table := delivery.table).broken:
            url = _set_aside(table, lasting_traces(connection, dataset), inbox, dataset.name)
            report.set_aside[url] = len(table.broken)
        if new.empty and votes.empty:
            continue
        event_id = event_id or datasets.add_event(connection, dataset, "ingest", actor=actor)
        # Votes alone make no new round.
        name = report.round if len(new) else stored.loc[stored["key"].isin(votes["key"]), "round"].iloc[0]
        delivery_id = examples.add_delivery(connection, dataset, event_id, name, new, **delivery.record)
        examples.add_delivered_votes(connection, dataset, delivery_id, votes)
        report.votes += int(votes["votes"].sum())
        report.voted += votes["key"].nunique()
        added.update(new["key"].tolist())
        report.unlabelled += int((new["label"] < 0).sum())
        report.added.update(new["split"].tolist())
    if report.created and not added:
        raise InputError(f"{deliveries[0].table.origin} has no example that can be ingested.")
    return added


def _set_aside(table: Table, traces: Traces, inbox: Inbox | None, dataset: str) -> str:
    """A bad row may be a copy of an erased example. Those that could be read are there as JSON."""
    for line, text in table.broken_text.items() if traces.twins else ():
        try:
            row = json.loads(text)
        except ValueError:
            row = re.split(r"[,;\t]", text)
        table.broken_text[line] = ERASED if traces.is_row(row) else text
    place, folder = (inbox, "_refused") if inbox else (Inbox(str(home.home())), "refused")
    start, content = f"{folder}/{dataset}/{table.name[:50]}.{table.sha256[:8]}", refused_rows(table)
    place.write(
        name := free_name(start, ".refused.csv", partial(place.holds_other, content=content)), content
    )
    return place.url(name)


def differences(both: pd.DataFrame) -> dict[str, "pd.Series[bool]"]:
    """Of delivered rows beside the stored ones, whose columns end in _was."""
    stored = {"text": "text_hash_was", "label": "label_was", "split": "delivered_split"}
    return {
        what: both["text_hash" if what == "text" else what] != both[name] for what, name in stored.items()
    }


def _clashes(rows: pd.DataFrame, stored: pd.DataFrame, more_votes: pd.DataFrame) -> list[tuple[int, str]]:
    if stored.empty:
        return []
    both = rows.merge(stored, on="key", suffixes=("", "_was"))
    gained, lost = (
        both["key"].isin(more_votes.loc[sign * more_votes["votes"] > 0, "key"]) for sign in (1, -1)
    )
    kinds = {
        "is already in round {!r} and withdrawn": both["withdrawn"].astype(bool),
        **{f"is already in round {{!r}} with another {what}": its for what, its in differences(both).items()},
        "came earlier with other votes": gained & lost,
    }
    both["cause"] = np.select(list(kinds.values()), list(kinds), "")
    found = both.loc[both["cause"] != "", ["line", "key", "round", "cause"]].itertuples(index=False)
    return [(line, f"the id {key!r} {cause.format(its_round)}") for line, key, its_round, cause in found]


def without_erased(connection: Connection, dataset: Dataset, rows: pd.DataFrame) -> pd.DataFrame:
    """Known by their id, or by their text in any letter case and spacing."""
    erased = erasures.known(connection, dataset)
    return rows[~rows["key"].isin(erased["key"]) & ~rows["twin"].isin(erased["twin"])]


def votes_beside_stored(
    connection: Connection, dataset: Dataset, votes: pd.DataFrame, stored: pd.DataFrame
) -> pd.DataFrame:
    """How many more votes, or fewer, a file has than the ledger. A later export repeats the earlier votes."""
    known = stored.loc[stored["key"].isin(votes["key"]), ["key", "example_id"]]
    if known.empty:
        return votes
    before = examples.delivered_votes_on(connection, dataset, known["example_id"].tolist())
    before = before.assign(votes=-before["votes"]).merge(known, on="example_id")
    return pd.concat([votes, before[votes.columns]]).groupby(["key", "label"], as_index=False).sum()


def _point_out(workspace: Workspace, dataset: Dataset, added: set[str]) -> None:
    with workspace.ledger.read() as connection:
        columns = ["id", "split", "held_out", "twin", "label", "weight"]
        rows = with_flags(examples.states(connection, dataset, columns, only="twins"))
        empty = examples.empty_classes(connection, dataset)
        has_dev = examples.has_trusted_dev(connection, dataset)
    touched = rows["twin"].isin(rows.loc[rows["id"].map(added.__contains__).astype(bool), "twin"])
    for flag, words in [
        ("leaked", "Training examples whose text is also in dev or test, which stay out of training"),
        ("conflict", "Examples whose text also comes with another label; those in training go to review"),
    ]:
        if len(ids := rows.loc[touched & rows[flag], "id"]):
            log.warning("%s: %s", words, some(ids, len(ids)))
    if empty:
        log.warning("Classes with no examples: %s", some(empty, len(empty)))
    if not has_dev:
        log.warning("There is no dev split. Unless you ingest one, a run holds one out, marked unverified.")
