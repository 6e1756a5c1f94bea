"""Erased examples: the fact is kept, and the content is overwritten."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd
from sqlalchemy import Connection, exists, or_, select

from urc2_tasks.ledger import tables as t
from urc2_tasks.ledger.database import BATCH, Ledger, batches, insert_frame, read_among, read_frame
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.teachers import MEMBERS

BLANK = {"text_a": "", "text_b": "", "extra": "{}"}
FREE_TEXT = (
    *(t.vote_comments.c.comment, t.llm_answers.c.answers, t.arrivals.c.note),
    *(t.changes.c.summary, t.changes.c.note, t.source_estimates.c.source),
)
"""Where one example's words can turn up under another's name."""


def known(connection: Connection, dataset: Dataset) -> pd.DataFrame:
    """example_id, key, and the `twin` hash of each text that they had."""
    query = select(t.erasures.c.example_id, t.examples.c.key, t.revisions.c.twin).distinct()
    query = query.select_from(t.erasures.join(t.examples).join(t.revisions))
    return read_frame(connection, query.where(t.examples.c.dataset_id == dataset.id))


def with_copies(connection: Connection, dataset: Dataset, example_ids: Sequence[int]) -> list[int]:
    """And every example that has or had the same text."""
    theirs, found = t.revisions.alias(), set(example_ids)
    for some in batches(example_ids):
        twins = select(theirs.c.twin).where(theirs.c.example_id.in_(some))
        query = select(t.examples.c.id).join(t.revisions).where(t.revisions.c.twin.in_(twins))
        found.update(connection.scalars(query.where(t.examples.c.dataset_id == dataset.id)))
    return sorted(found)


def contents_of(connection: Connection, example_ids: Sequence[int]) -> pd.DataFrame:
    """Of every revision, unless it is overwritten already."""
    query = select(t.contents, t.examples.c.key).join(t.examples).where(t.contents.c.text_a != "")
    return read_among(connection, query, t.examples.c.id, example_ids)


def other_contents(
    connection: Connection, dataset: Dataset, example_ids: Sequence[int]
) -> Iterator[Sequence[str]]:
    query = select(*t.contents.c["example_id", *BLANK]).join(t.examples).filter_by(dataset_id=dataset.id)
    leaving = set(example_ids)
    for row in connection.execute(query.execution_options(yield_per=BATCH)):
        if row.example_id not in leaving:
            yield row[1:]


def teachers_of(connection: Connection, dataset: Dataset, example_ids: Sequence[int]) -> pd.DataFrame:
    """The versions that trained on any of them."""
    query = select(MEMBERS.c.training_set_id).join(t.revisions, t.revisions.c.id == MEMBERS.c.revision_id)
    sets = {
        one
        for some in batches(example_ids)
        for one in connection.scalars(query.where(t.revisions.c.example_id.in_(some)))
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


def is_erased(connection: Connection, example_id: int) -> bool:
    return bool(connection.scalar(select(exists().where(t.erasures.c.example_id == example_id))))


def overwrite(
    connection: Connection, dataset: Dataset, example_ids: Sequence[int], without: Callable[[Any], Any]
) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA secure_delete = ON")
    for some in batches(example_ids):
        theirs = select(t.votes.c.id).where(t.votes.c.example_id.in_(some))
        connection.execute(t.contents.update().where(t.contents.c.example_id.in_(some)).values(BLANK))
        connection.execute(t.vote_comments.delete().where(t.vote_comments.c.vote_id.in_(theirs)))
        connection.execute(t.llm_answers.delete().where(t.llm_answers.c.example_id.in_(some)))
    runs = select(t.runs.c.id).filter_by(dataset_id=dataset.id)
    ours = {
        t.vote_comments: t.vote_comments.c.vote_id.in_(
            select(t.votes.c.id).join(t.voters).filter_by(dataset_id=dataset.id)
        ),
        t.llm_answers: t.llm_answers.c.run_id.in_(runs),
        t.source_estimates: t.source_estimates.c.run_id.in_(runs),
        t.arrivals: or_(t.arrivals.c.dataset == dataset.name, t.arrivals.c.dataset == ""),
        t.changes: t.changes.c.event_id.in_(select(t.events.c.id).filter_by(dataset_id=dataset.id)),
    }
    for text in FREE_TEXT:
        keys = list(text.table.primary_key)
        for *key, value in connection.execute(select(*keys, text).where(ours[text.table])).all():
            if (gone := without(value)) != value:
                same = (name == one for name, one in zip(keys, key, strict=True))
                connection.execute(text.table.update().where(*same).values({text: gone}))


def compact(ledger: Ledger) -> bool:
    """Rewrite the files, which still hold the old rows. False if a reader keeps SQLite from it."""
    with ledger.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if not ledger.is_sqlite:
            names = dict.fromkeys([t.contents.name, *(text.table.name for text in FREE_TEXT)])
            connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(names)}")
            return True
        connection.exec_driver_sql("VACUUM")
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
