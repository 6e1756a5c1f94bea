"""How each new round differs from the earlier ones: its mix of classes, its A and its E."""

import logging
from collections.abc import Iterator

import numpy as np
import pandas as pd

from urc2_tasks.ledger import results
from urc2_tasks.ledger.database import Connection
from urc2_tasks.methods.differences import class_mix_p_value, shift_p_value
from urc2_tasks.stages.workspace import Run

log = logging.getLogger(__name__)

COLUMNS = ["round", "examples", "measure", "label", "value", "earlier", "p_value"]
NOTABLE = 0.001
"""Strict, because every round is tested three times for years."""

Measure = tuple[str, int, float, float | None, float | None]


def record_differences(connection: Connection, run: Run, rows: pd.DataFrame) -> None:
    """Earlier examples count with the A and E that they had when new, before any teacher trained on them."""
    rows = rows[~rows["trusted"] & (rows["original_label"] >= 0) & rows["aleatoric"].notna()]
    first = results.first_measures(connection, run.dataset).set_index("example_id")
    is_new = ~rows["example_id"].isin(first.index)
    measured = ["aleatoric", "epistemic"]
    earlier = rows.loc[~is_new, ["example_id", "original_label"]].join(
        first[measured].astype(float), on="example_id"
    )
    found = []
    for name, new in rows[is_new].groupby("round", sort=False):
        found += [
            (name, len(new), *measure) for measure in _compare(new, earlier, len(run.dataset.class_ids))
        ]
        earlier = pd.concat([earlier, new[earlier.columns]])
    table = pd.DataFrame(found, columns=COLUMNS)
    results.add_round_measures(connection, run.dataset, run.id, table)
    named = table.assign(**{"class": table["label"].map(dict(enumerate(run.dataset.task.classes)))})
    for line in describe(named):
        log.info("%s", line)


def describe(measures: pd.DataFrame) -> Iterator[str]:
    """A line for each round in rows like those of the view `round_differences`."""
    for name, rows in measures.dropna(subset="earlier").groupby("round", sort=False):
        widest = rows.assign(gap=(rows["value"] - rows["earlier"]).abs()).sort_values("gap", kind="stable")
        parts = []
        for row in widest.drop_duplicates("measure", keep="last").sort_values("measure").to_dict("records"):
            what = {"aleatoric": "mean A", "epistemic": "mean E"}.get(
                row["measure"], f"share of {row['class']}"
            )
            mark = " (a real difference)" if row["p_value"] < NOTABLE else ""
            parts.append(f"{what} {row['value']:.3f} against {row['earlier']:.3f}{mark}")
        yield f"Round {name} beside the earlier rounds: {'; '.join(parts)}."


def _compare(new: pd.DataFrame, earlier: pd.DataFrame, classes: int) -> Iterator[Measure]:
    alone = earlier.empty
    counts, before = (
        np.bincount(rows["original_label"].astype(int), minlength=classes) for rows in (new, earlier)
    )
    p_value = None if alone else class_mix_p_value(counts, before)
    for label in range(classes):
        yield (
            "class_share",
            label,
            counts[label] / len(new),
            None if alone else before[label] / len(earlier),
            p_value,
        )
    for measure in ("aleatoric", "epistemic"):
        values, old = new[measure].to_numpy(float), earlier[measure].to_numpy(float)
        yield (
            measure,
            -1,
            values.mean(),
            None if alone else old.mean(),
            None if alone else shift_p_value(values, old),
        )
