"""The samples that runs draw, and the certificates that come of them."""

from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, column, exists, func, literal, select, table

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import insert_frame, read_first, read_frame
from urc2_tasks.ledger.examples import round_ids

KEEP_LABELS = ("audit", "certify", "hold_out", "reopen", "verify")
"""The kinds of event that change no label."""
_ALL = t.certifications
_WITHDRAWN = table("withdrawn_certificates", column("run_id"), column("event_id"))
_IS_UNDONE = _ALL.c.run_id.in_(select(_WITHDRAWN.c.run_id))


class Design(BaseModel):
    """What was fixed before a sample's first draw."""

    last_vote: int
    plan: dict[str, Any]


class Bound(BaseModel):
    """The figures count labels."""

    scope: Literal["all", "class", "round", "source"]
    attribute: str | None
    source: str | None
    examples: int
    sampled: int
    answered: int
    overturned: int
    value: float
    low: float
    high: float


class Certificate(BaseModel):
    run_id: int
    release_run_id: int | None
    round: str | None
    confidence: float
    votes: int
    reused: int
    """The verdicts that rest on votes from before the draw."""
    target: float | None
    met: bool | None
    held: bool
    bounds: list[Bound]
    """That of all the labels first."""


def design_of(connection: Connection, run_id: int) -> Design | None:
    return read_first(connection, Design, select(t.samples).filter_by(run_id=run_id))


def draws_of(connection: Connection, run_id: int) -> pd.DataFrame:
    query = select(*t.draws.c["position", "example_id", "stage"], t.classes.c.slot.label("label"))
    query = query.join(t.classes).where(t.draws.c.run_id == run_id).order_by(t.draws.c.position)
    return read_frame(connection, query).astype(int)


def add_draws(
    connection: Connection, dataset: Dataset, run_id: int, design: Design, rows: pd.DataFrame
) -> None:
    if design_of(connection, run_id) is None:
        connection.execute(t.samples.insert().values(run_id=run_id, **design.model_dump()))
    insert_frame(
        connection, t.draws, rows.assign(class_id=dataset.to_class_ids(rows["label"])), run_id=run_id
    )


def add(
    connection: Connection,
    dataset: Dataset,
    bounds: pd.DataFrame,
    outcomes: pd.DataFrame,
    *,
    round_name: str | None,
    **about: Any,
) -> None:
    """`about` has the other columns of `certifications`."""
    rounds = round_ids(connection, dataset)
    connection.execute(_ALL.insert().values(round_id=rounds.get(round_name or ""), **about))
    bounds = bounds.assign(
        class_id=dataset.to_class_ids(bounds["label"]), round_id=bounds["round"].map(rounds).astype("Int64")
    )
    insert_frame(connection, t.bounds, bounds, run_id=about["run_id"])
    insert_frame(connection, t.draw_outcomes, outcomes, run_id=about["run_id"])


def is_held(run_id: ColumnElement[int]) -> ColumnElement[bool]:
    """Whether a run's release is kept from `latest`, by the last certificate that held it to a target."""
    theirs = select(_ALL.c.held).where(_ALL.c.release_run_id == run_id, _ALL.c.target.is_not(None))
    # A release that missed its own target stays held if a reviewer's part in its run is undone.
    theirs = theirs.where(~_IS_UNDONE | (_ALL.c.run_id == run_id))
    last = theirs.order_by(_ALL.c.run_id.desc()).limit(1).correlate_except(_ALL)
    return func.coalesce(last.scalar_subquery(), False)


def is_held_now(connection: Connection, release_run_id: int) -> bool:
    return bool(connection.scalar(select(is_held(literal(release_run_id)))))


def freed_release(connection: Connection, run_id: int) -> int | None:
    """The run whose release was held until this one's certificate."""
    release = connection.scalar(select(_ALL.c.release_run_id).filter_by(run_id=run_id).where(_ALL.c.met))
    earlier = select(_ALL.c.held).filter_by(release_run_id=release).where(_ALL.c.run_id < run_id)
    earlier = earlier.where(~_IS_UNDONE | (_ALL.c.run_id == release)).order_by(_ALL.c.run_id.desc())
    return release if release and connection.scalar(earlier.limit(1)) else None


def last_target(connection: Connection, release_run_id: int) -> float | None:
    theirs = select(_ALL.c.target).filter_by(release_run_id=release_run_id)
    found: float | None = connection.scalar(theirs.order_by(_ALL.c.run_id.desc()).limit(1))
    return found


def of_run(connection: Connection, dataset: Dataset, run_id: int) -> Certificate | None:
    """The one that it made, even if that was undone since."""
    return _last(connection, dataset, _ALL.c.run_id == run_id)


def standing(connection: Connection, dataset: Dataset, run_id: int) -> Certificate | None:
    return _last(connection, dataset, _ALL.c.run_id == run_id, ~_IS_UNDONE)


def of_release(connection: Connection, dataset: Dataset, run_id: int) -> Certificate | None:
    return _last(connection, dataset, _ALL.c.release_run_id == run_id, ~_IS_UNDONE)


def certified_releases(connection: Connection, dataset: Dataset) -> dict[int, str]:
    """The artifact of each run whose release has or had a certificate."""
    query = select(*t.releases.c["run_id", "artifact"]).join(t.runs).where(t.runs.c.dataset_id == dataset.id)
    return dict(connection.execute(query.where(t.releases.c.run_id.in_(select(_ALL.c.release_run_id)))).all())


def at_event(connection: Connection, dataset: Dataset, event_id: int) -> list[Certificate]:
    """Those of the labels as they stood then: the last of the whole dataset, and of each round."""
    ours = select(func.max(_ALL.c.run_id)).join(t.events).where(t.events.c.dataset_id == dataset.id)
    ours = ours.where(
        _ALL.c.run_id.not_in(select(_WITHDRAWN.c.run_id).where(_WITHDRAWN.c.event_id <= event_id))
    )
    last = connection.scalars(ours.where(t.events.c.id <= event_id).group_by(_ALL.c.round_id)).all()
    current = (run_id for run_id in sorted(last) if has_same_labels(connection, dataset, run_id, event_id))
    return list(filter(None, (of_run(connection, dataset, run_id) for run_id in current)))


def has_same_labels(connection: Connection, dataset: Dataset, run_id: int, event_id: int) -> bool:
    """Whether, up to this event, nothing but the run itself has changed the labels that it began with."""
    began = select(t.run_starts.c.event_id).filter_by(run_id=run_id).scalar_subquery()
    since = select(t.events.c.id).filter_by(dataset_id=dataset.id)
    since = since.where(t.events.c.id > began, t.events.c.id <= event_id, t.events.c.kind.not_in(KEEP_LABELS))
    others = (t.events.c.kind != "publish") | (t.events.c.run_id != run_id)
    took_back = exists().where(
        t.revocations.c.event_id == t.events.c.id, t.revocations.c.decision_id.is_not(None)
    )
    return connection.scalar(since.where(others, (t.events.c.kind != "undo") | took_back).limit(1)) is None


def count_before(connection: Connection, dataset: Dataset, run_id: int) -> int:
    """How many samples earlier runs have drawn."""
    query = select(func.count()).select_from(t.samples.join(t.runs)).where(t.runs.c.dataset_id == dataset.id)
    return connection.execute(query.where(t.runs.c.id < run_id)).scalar_one()


def _last(connection: Connection, dataset: Dataset, *conditions: ColumnElement[bool]) -> Certificate | None:
    query = select(_ALL, t.rounds.c.name.label("round")).outerjoin(t.rounds)
    query = query.where(_ALL.c.run_id.in_(select(t.runs.c.id).filter_by(dataset_id=dataset.id)), *conditions)
    if (row := connection.execute(query.order_by(_ALL.c.run_id.desc()).limit(1)).mappings().first()) is None:
        return None
    then = dataset.at_run(row["run_id"])
    classes = dict(zip(then.class_ids, then.task.classes, strict=True))
    query = select(t.bounds, t.rounds.c.name.label("round")).outerjoin(t.rounds)
    found = connection.execute(query.where(t.bounds.c.run_id == row["run_id"]).order_by(t.bounds.c.id))
    bounds = [
        {**one, "source": classes.get(one["class_id"]) or one["round"] or one["source"]}
        for one in found.mappings()
    ]
    return Certificate.model_validate({**row, "bounds": bounds})
