"""Erased examples: the fact is kept, and the content is overwritten."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd
from sqlalchemy import Connection, Row, exists, func, select, true

from urc2_tasks.ledger.datasets import Dataset, lock_history
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import BATCH, Ledger, batches, insert_frame, read_among, read_frame
from urc2_tasks.ledger.db.tables import MEMBERS
from urc2_tasks.ledger.db.texts import selected
from urc2_tasks.ledger.examples import CURRENT_REVISION

BLANK = {"text_a": "", "text_b": "", "extra": "{}"}
HOLDERS = (
    *(t.contents, t.vote_comments, t.llm_answers, t.arrivals, t.actions),
    *(t.changes, t.source_estimates, t.bounds, t.undos, t.desk_settings),
)
"""The tables that an erasure edits."""
_PENDING, _ERASED = t.unfinished_erasures, select(t.erasures.c.example_id)

Edit = Callable[[Any], Any]


def known(connection: Connection, dataset: Dataset | None) -> pd.DataFrame:
    """example_id, key, and the `twin` hash of each text that they had, unless a kept example has it now."""
    query = select(t.erasures.c.example_id, t.examples.c.key, t.revisions.c.twin).distinct()
    query = query.select_from(t.erasures.join(t.examples).join(t.revisions))
    ours = t.examples.c.dataset_id == dataset.id if dataset else true()
    found = read_frame(connection, query.where(ours))
    moved = found.loc[found["example_id"].duplicated(keep=False), "twin"].tolist()
    now = select(t.revisions.c.twin).join_from(t.examples, t.revisions, CURRENT_REVISION)
    kept = read_among(connection, now.where(ours, t.examples.c.id.not_in(_ERASED)), t.revisions.c.twin, moved)
    return found[~found["twin"].isin(kept["twin"])] if dataset else found


def with_copies(connection: Connection, dataset: Dataset, example_ids: Sequence[int]) -> list[int]:
    """And every example that now has a text which they have or had."""
    theirs, found, ours = t.revisions.alias(), set(example_ids), t.examples.c.dataset_id == dataset.id
    for some in batches(example_ids):
        twins = select(theirs.c.twin).where(theirs.c.example_id.in_(some))
        query = select(t.examples.c.id).join_from(t.examples, t.revisions, CURRENT_REVISION)
        found.update(connection.scalars(query.where(ours, t.revisions.c.twin.in_(twins))))
    return sorted(found)


def _holding(connection: Connection, dataset: Dataset) -> list[int]:
    """The contents of the erased examples, and the earlier ones of others that had such a text."""
    query = select(t.revisions.c.content_id).join(t.examples).where(t.examples.c.dataset_id == dataset.id)
    earlier = read_among(connection, query, t.revisions.c.twin, known(connection, dataset)["twin"].tolist())
    return sorted(
        {*earlier["content_id"].tolist(), *connection.scalars(query.where(t.examples.c.id.in_(_ERASED)))}
    )


def ids(connection: Connection, dataset: Dataset) -> list[int]:
    query = select(t.erasures.c.example_id).join(t.events).where(t.events.c.dataset_id == dataset.id)
    return list(connection.scalars(query.order_by(t.erasures.c.example_id)))


def in_other_datasets(
    connection: Connection, dataset: Dataset, example_ids: Sequence[int]
) -> dict[str, list[str]]:
    """By dataset, the ids of the examples that have or had the same text."""
    theirs, found = t.revisions.alias(), defaultdict(set)
    query = select(t.datasets.c.name, t.examples.c.key).select_from(
        t.datasets.join(t.examples).join(t.revisions)
    )
    query = query.where(t.datasets.c.id != dataset.id, t.examples.c.id.not_in(_ERASED))
    for some in batches(example_ids):
        twins = select(theirs.c.twin).where(theirs.c.example_id.in_(some))
        for name, key in connection.execute(query.where(t.revisions.c.twin.in_(twins))):
            found[name].add(key)
    return {name: sorted(keys) for name, keys in sorted(found.items())}


def sharing_a_text(connection: Connection, dataset: Dataset, example_ids: Sequence[int]) -> list[str]:
    """The ids of the other examples that have one of their texts."""
    query = (
        select(t.examples.c.id, t.examples.c.key)
        .join(t.contents)
        .filter(t.examples.c.dataset_id == dataset.id)
    )
    names, found = dataset.task.text_columns, set[str]()
    theirs = contents_of(connection, dataset, example_ids if len(names) > 1 else [])
    for text in selected(names):
        rows = read_among(connection, query, text, pd.unique(theirs[names].to_numpy().ravel()).tolist())
        found.update(rows.loc[~rows["id"].isin(example_ids), "key"])
    return sorted(found)


def contents_of(connection: Connection, dataset: Dataset, example_ids: Sequence[int]) -> pd.DataFrame:
    """Of every revision, unless it is overwritten already."""
    query = select(*selected([*dataset.task.stored_columns, "extra"]), t.examples.c.key)
    query = query.join_from(t.contents, t.examples).where(t.contents.c.text_a != "")
    return read_among(connection, query, t.examples.c.id, example_ids)


def other_contents(connection: Connection, dataset: Dataset) -> Iterator[Sequence[str]]:
    query = select(*selected(["id", *dataset.task.stored_columns, "extra"]))
    query = query.join_from(t.contents, t.examples).filter_by(dataset_id=dataset.id)
    leaving = set(_holding(connection, dataset))
    for row in connection.execute(query.execution_options(yield_per=BATCH)):
        if row.id not in leaving:
            yield row[1:]


def teachers_of(connection: Connection, dataset: Dataset, example_ids: Sequence[int]) -> pd.DataFrame:
    """The versions that trained on any of their texts."""
    query = select(MEMBERS.c.training_set_id).join(t.revisions, t.revisions.c.id == MEMBERS.c.revision_id)
    theirs = t.revisions.alias()
    sets = {
        one
        for some in batches(example_ids)
        for one in connection.scalars(
            query.where(t.revisions.c.twin.in_(select(theirs.c.twin).where(theirs.c.example_id.in_(some))))
        )
    }
    versions = select(*t.teacher_versions.c["id", "source", "fingerprint"]).filter_by(dataset_id=dataset.id)
    return read_frame(
        connection, versions.where(t.teacher_versions.c.training_set_id.in_(sets)).order_by("id")
    )


def quoted_in(connection: Connection, example_ids: Sequence[int]) -> list[int]:
    """The runs whose reports show any of them."""
    query = select(t.analyses.c.run_id).distinct()
    found = (
        connection.scalars(query.where(t.analyses.c.example_id.in_(some))) for some in batches(example_ids)
    )
    return sorted({run_id for some in found for run_id in some})


def add(connection: Connection, event_id: int, example_ids: Sequence[int]) -> None:
    insert_frame(connection, t.erasures, pd.DataFrame({"example_id": example_ids}), event_id=event_id)
    connection.execute(_PENDING.insert().values(event_id=event_id, inbox_done=False))


def begin_again(connection: Connection, dataset: Dataset) -> None:
    """Have the stored files searched for all that was ever erased. The last erasure stands for the others."""
    last = select(t.events.c.id).filter_by(dataset_id=dataset.id, kind="erase").order_by(t.events.c.id.desc())
    if event_id := connection.scalar(last.limit(1)):
        lock_history(connection, dataset.name)
        if event_id not in [one.event_id for one in unfinished(connection, dataset)]:
            connection.execute(_PENDING.insert().values(event_id=event_id, inbox_done=False))


def unfinished(connection: Connection, dataset: Dataset) -> list[Row[Any]]:
    query = select(_PENDING).join(t.events).where(t.events.c.dataset_id == dataset.id)
    return list(connection.execute(query.order_by(_PENDING.c.event_id)))


def keep_traces(connection: Connection, dataset: Dataset, traces: dict[str, Any], *, complete: bool) -> None:
    """Unless they are `complete`, only for the last erasure, so that the others' are still searched for."""
    event_ids = [one.event_id for one in unfinished(connection, dataset)][0 if complete else -1 :]
    connection.execute(_PENDING.update().where(_PENDING.c.event_id.in_(event_ids)).values(traces=traces))


def mark(connection: Connection, event_ids: Sequence[int], *, inbox_done: bool, store_done: bool) -> None:
    """An erasure is finished once both are."""
    _delete_securely(connection)
    theirs = _PENDING.c.event_id.in_(event_ids)
    if inbox_done:
        connection.execute(_PENDING.update().where(theirs).values(inbox_done=True))
    if store_done:
        connection.execute(_PENDING.delete().where(theirs, _PENDING.c.inbox_done))


def count(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(t.erasures)).scalar_one()


def settings_of(connection: Connection, dataset: Dataset) -> list[Any]:
    """All that the dataset or one of its runs ever had."""
    kept = select(t.dataset_settings.c.layers).filter_by(dataset=dataset.name)
    return [
        *connection.scalars(kept),
        *connection.scalars(select(t.runs.c.settings).filter_by(dataset_id=dataset.id)),
    ]


def is_erased(connection: Connection, example_id: int) -> bool:
    return bool(connection.scalar(select(exists().where(t.erasures.c.example_id == example_id))))


def overwrite(connection: Connection, dataset: Dataset, without_words: Edit, without_texts: Edit) -> None:
    """Blank the erased examples, and edit the free text where they can turn up under another's name."""
    _delete_securely(connection)
    for some in batches(_holding(connection, dataset)):
        connection.execute(
            t.contents.update().where(t.contents.c.id.in_(some)).values(**BLANK, further_texts=None)
        )
    for some in batches(ids(connection, dataset)):
        theirs = select(t.votes.c.id).where(t.votes.c.example_id.in_(some))
        connection.execute(t.vote_comments.delete().where(t.vote_comments.c.vote_id.in_(theirs)))
        connection.execute(t.llm_answers.delete().where(t.llm_answers.c.example_id.in_(some)))
    runs, events = (select(table.c.id).filter_by(dataset_id=dataset.id) for table in (t.runs, t.events))
    votes = select(t.votes.c.id).join(t.voters).filter_by(dataset_id=dataset.id)
    for text, ours, without in [
        (t.vote_comments.c.comment, t.vote_comments.c.vote_id.in_(votes), without_words),
        (t.llm_answers.c.answers, t.llm_answers.c.run_id.in_(runs), without_words),
        (t.llm_answers.c.reason, t.llm_answers.c.run_id.in_(runs), without_words),
        (t.source_estimates.c.source, t.source_estimates.c.run_id.in_(runs), without_words),
        (t.bounds.c.source, t.bounds.c.run_id.in_(runs), without_words),
        (t.changes.c.summary, t.changes.c.event_id.in_(events), without_words),
        (t.changes.c.note, t.changes.c.event_id.in_(events), without_words),
        (t.undos.c.note, t.undos.c.event_id.in_(events), without_words),
        (t.arrivals.c.note, t.arrivals.c.dataset == dataset.name, without_words),
        (t.arrivals.c.note, t.arrivals.c.dataset != dataset.name, without_texts),
        (t.actions.c.result, t.actions.c.dataset == dataset.name, without_words),
        (t.actions.c.result, t.actions.c.dataset != dataset.name, without_texts),
        (t.desk_settings.c.guidelines, t.desk_settings.c.dataset_id == dataset.id, without_texts),
    ]:
        keys = list(text.table.primary_key)
        for *key, value in connection.execute(select(*keys, text).where(ours)).all():
            if (gone := without(value)) != value:
                same = (name == one for name, one in zip(keys, key, strict=True))
                connection.execute(text.table.update().where(*same).values({text: gone}))


def compact(ledger: Ledger, *, only_traces: bool = False) -> bool:
    """Rewrite the files, which still hold the old rows. False if a reader keeps SQLite from it."""
    with ledger.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if not ledger.is_sqlite:
            tables = [_PENDING] if only_traces else HOLDERS
            connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(one.name for one in tables)}")
            return True
        if not only_traces:
            connection.exec_driver_sql("VACUUM")
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]


def _delete_securely(connection: Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA secure_delete = ON")
