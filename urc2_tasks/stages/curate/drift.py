"""How each new round differs from the earlier ones: its mix of classes, its A and its E."""

import logging
from collections.abc import Iterator

import pandas as pd

from urc2_tasks.core.label_sets import class_sizes
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import curations
from urc2_tasks.methods.drift import class_mix_p_value, shift_p_value
from urc2_tasks.task import Task

log = logging.getLogger(__name__)

COLUMNS = ["round", "examples", "measure", "label", "value", "earlier", "p_value"]
NOTABLE = 0.001
"""Strict, because every round is tested three times for years."""

Measure = tuple[str, int, float, float | None, float | None]


def record_differences(connection: Connection, run: Run, rows: pd.DataFrame) -> None:
    """A and E are compared under this run's teachers, with earlier examples that are as new to them."""
    measured = ~rows["trusted"] & (rows["original_label"] >= 0) & rows["aleatoric"].notna()
    rows = rows[
        ["example_id", "round", "original_label", "weight", "out_of_sample", "aleatoric", "epistemic"]
    ]
    rows = rows[measured]
    is_new = ~rows["example_id"].isin(curations.measured_before(connection, run.dataset))
    # Where a teacher has trained on the others, dropped examples would stand for all.
    unseen = rows["out_of_sample"] & ((rows["weight"] > 0) | bool(rows["out_of_sample"].all()))
    rows = rows[["round", "original_label", "aleatoric", "epistemic"]].assign(unseen=unseen)
    earlier, found = rows[~is_new], []
    for name, new in rows[is_new].groupby("round", sort=False):
        found += [(name, len(new), *measure) for measure in _compare(new, earlier, run.dataset.task)]
        earlier = pd.concat([earlier, new])
    table = pd.DataFrame(found, columns=COLUMNS)
    curations.add_round_measures(connection, run.dataset, run.id, table)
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


def _compare(new: pd.DataFrame, earlier: pd.DataFrame, task: Task) -> Iterator[Measure]:
    alone, classes = earlier.empty, len(task.classes)
    counts, before = (class_sizes(task, rows["original_label"]) for rows in (new, earlier))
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
        values, old = new[measure].to_numpy(float), earlier.loc[earlier["unseen"], measure].to_numpy(float)
        if len(old) and new["unseen"].any():
            yield measure, -1, values.mean(), old.mean(), shift_p_value(values, old)
        else:
            yield measure, -1, values.mean(), None, None
