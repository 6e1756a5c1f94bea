"""How much the models doubt each label. A curation keeps that for the samples that are drawn later."""

from contextlib import suppress

import numpy as np
import pandas as pd

from urc2_tasks.core.workspace import Run, Workspace
from urc2_tasks.errors import DamagedError
from urc2_tasks.ledger.results import analyses
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.methods.belief.decision_rule import Decisions
from urc2_tasks.methods.routing import Reason

TABLE, KEY = "doubt", ["example_id", "label"]
USUAL = 0.1
"""Where the models have judged no label."""


def in_use(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of a snapshot that a certificate is about: those of a release, but for the trusted splits."""
    return rows[~rows["trusted"] & ~rows["leaked"] & (rows["weight"] > 0) & (rows["label"] >= 0)]


def doubt_table(rows: pd.DataFrame, decisions: Decisions) -> pd.DataFrame:
    """On the labels of these rows, which are the belief's."""
    doubt, suggested = (of(rows["label"].to_numpy()) for of in (decisions.doubt, decisions.suggestions))
    disputed = (rows["reason"] == Reason.TEACHERS_AGAINST_LABEL) & (rows["label"] == rows["original_label"])
    return rows[KEY].assign(doubt=doubt.astype(np.float32), suggested=suggested, disputed=disputed)


def known_doubt(run: Run, rows: pd.DataFrame, own: pd.DataFrame | None = None) -> Floats:
    """From the run's `own` table, or else the last curation that judged each label. NaN where none has."""
    wanted, doubt = pd.MultiIndex.from_frame(rows[KEY]), np.full(len(rows), np.nan)

    def take(table: pd.DataFrame) -> None:
        places = pd.MultiIndex.from_frame(table[KEY]).get_indexer(wanted)
        news = np.isnan(doubt) & (places >= 0)
        doubt[news] = table["doubt"].to_numpy()[places[news]]

    if own is not None:
        take(own)
    with run.ledger.read() as connection:
        earlier = [one.run_id for one in analyses.published(connection, run.dataset) if one.run_id < run.id]
    for run_id in earlier:
        if not np.isnan(doubt).any():
            break
        key = Workspace(run.ledger, run.store).run(run_id).key("decisions")
        if (manifest := run.store.find(key)) and f"{TABLE}.parquet" in manifest.files:
            with suppress(DamagedError):  # It only narrows the interval.
                take(run.store.table(key, TABLE))
    return doubt


def filled(doubt: Floats) -> Floats:
    return np.nan_to_num(doubt, nan=USUAL if np.isnan(doubt).all() else float(np.nanmean(doubt)))
