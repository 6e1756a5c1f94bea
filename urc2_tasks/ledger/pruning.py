"""Pruning what grows with every run: routings that repeat the one before, and old estimates by source."""

from sqlalchemy import Connection, exists, func, select

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.results.certificates import is_held
from urc2_tasks.ledger.undos import is_withdrawn


def old_runs(connection: Connection, dataset: Dataset, keep: int) -> list[int]:
    """The published curations before the last `keep` that stand."""
    ours = select(t.runs.c.id).filter_by(dataset_id=dataset.id, kind="curate", state="published")
    standing = ours.where(~is_withdrawn(t.runs.c.id), ~is_held(t.runs.c.id))
    kept = connection.scalars(standing.order_by(t.runs.c.id.desc()).limit(keep))
    return list(connection.scalars(ours.where(t.runs.c.id < min(kept, default=0)).order_by(t.runs.c.id)))


def pruned(connection: Connection, dataset: Dataset) -> set[int]:
    return set(connection.scalars(select(t.prunings.c.run_id).join(t.runs).filter_by(dataset_id=dataset.id)))


def thin(connection: Connection, dataset: Dataset, run_id: int) -> None:
    """Every as-of export stays as it was, since it finds the same lane and reason one run earlier."""
    ours, before, other = t.routings, t.routings.alias(), t.routings.alias()
    same = other.c.example_id == ours.c.example_id
    previous = select(func.max(other.c.run_id)).where(same, other.c.run_id < run_id)
    previous = previous.where(other.c.run_id.in_(select(t.releases.c.run_id))).correlate(ours)
    repeats = exists().where(
        before.c.run_id == previous.scalar_subquery(),
        *(before.c[name] == ours.c[name] for name in ("example_id", "revision_id", "lane", "reason")),
        before.c.total.is_not(None) | ours.c.total.is_(None),
        before.c.run_id.not_in(select(t.undos.c.run_id)),
    )
    later_doubt = exists().where(same, other.c.run_id > run_id, other.c.doubt.is_not(None))
    idle = [ours.c.run_id == run_id, ours.c.lane == "none", repeats, ours.c.doubt.is_(None) | later_doubt]
    for kind in (t.requests, t.decisions, t.llm_calls, t.held_edits):
        idle.append(~exists().where(kind.c.example_id == ours.c.example_id, kind.c.run_id == run_id))
    reasons: dict[str, int] = {}
    if not _borders_on_an_undo(connection, dataset, run_id):
        counted = select(ours.c.reason, func.count()).where(*idle).group_by(ours.c.reason)
        reasons = {reason: size for reason, size in connection.execute(counted)}  # noqa: C416
        connection.execute(ours.delete().where(*idle))
    newer = t.estimates.c.round_id == t.source_estimates.c.round_id, t.estimates.c.run_id > run_id
    outdated = exists().where(*newer, ~is_withdrawn(t.estimates.c.run_id))
    connection.execute(t.source_estimates.delete().filter_by(run_id=run_id).where(outdated))
    connection.execute(
        t.prunings.insert().values(run_id=run_id, routings=sum(reasons.values()), reasons=reasons)
    )


def _borders_on_an_undo(connection: Connection, dataset: Dataset, run_id: int) -> bool:
    """Whether it was undone, or published first after an undo. Then its routings tell states apart."""
    releases = select(func.max(t.releases.c.event_id)).join(t.runs).filter_by(dataset_id=dataset.id)
    since, until = (connection.scalar(releases.where(t.runs.c.id < run_id + n)) or 0 for n in (0, 1))
    undone = select(t.events.c.id).filter_by(dataset_id=dataset.id, kind="undo")
    undone = undone.where(t.events.c.id.between(since, until) | (t.events.c.run_id == run_id))
    return connection.scalar(undone.limit(1)) is not None
