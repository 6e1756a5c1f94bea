"""An unverified dev set, for datasets that were given none."""

import logging

import pandas as pd

from urc2_tasks.core.text_hashes import first_texts, text_hash, with_flags
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger import datasets, examples
from urc2_tasks.ledger.db.database import Connection

log = logging.getLogger(__name__)

COLUMNS = ["revision_id", "split", "held_out", "text_a", "twin", "label", "weight"]


def adjust_holdout(connection: Connection, run: Run) -> None:
    """Hold out a dev set while the user has supplied none, and give it back once there is one."""
    moving, held_out = _moves(connection, run)
    if moving:
        event_id = datasets.add_event(connection, run.dataset, "hold_out", run.id)
        examples.set_held_out(connection, event_id, moving, held_out)


def as_if_adjusted(connection: Connection, run: Run, rows: pd.DataFrame, event_id: int) -> pd.DataFrame:
    """The rows of that event as `adjust_holdout` would leave them, with nothing written."""
    moving, held_out = _moves(connection, run, event_id)
    rows = rows.copy()
    rows.loc[rows["revision_id"].isin(moving), ["split", "held_out"]] = (
        "dev" if held_out else "train",
        held_out,
    )
    return rows


def _moves(connection: Connection, run: Run, event_id: int | None = None) -> tuple[list[int], bool]:
    """The revisions that change sides, and whether they become held out."""
    if examples.has_trusted_dev(connection, run.dataset, event_id):
        moving = examples.states(connection, run.dataset, ["revision_id"], event_id, only="held_out")
        if len(moving):
            log.info("There is a dev split now, so %d held-out examples return to training.", len(moving))
        return moving["revision_id"].tolist(), False
    rows = with_flags(examples.states(connection, run.dataset, COLUMNS, event_id))
    moving = _to_hold_out(rows, run.settings.dev_share, run.settings.seed)
    log.log(
        logging.WARNING if run.record.kind == "curate" else logging.DEBUG,
        "No dev split was ingested, so %d training examples are held out as one, marked unverified. "
        "They are still curated, and dev figures on them are optimistic or noisy.",
        rows["held_out"].sum() + len(moving),
    )
    return moving["revision_id"].tolist(), True


def _to_hold_out(rows: pd.DataFrame, share: float, seed: int) -> pd.DataFrame:
    train = rows[(rows["split"] == "train") & ~rows["leaked"] & (rows["weight"] > 0)]
    if rows["held_out"].any():  # The set stays fixed, except that later copies of its texts join it.
        return train[train["twin"].isin(rows.loc[rows["held_out"], "twin"])]
    wanted = max(1, round(share * len(train)))
    # Pairs that share their first text stay together, unless such groups are too large to split on.
    groups = first_texts(train)
    if groups.value_counts().max() > wanted:
        groups = train["twin"]
    groups = groups.map(lambda group: text_hash(str(seed), group))
    sizes = groups.value_counts().sort_index()
    chosen = sizes.index[(sizes.cumsum() - sizes < wanted) & (sizes.cumsum() < len(train))]
    return train[groups.isin(chosen)]
