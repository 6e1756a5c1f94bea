"""The evidence that a run freezes for the belief, before the LLM or any person has answered."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import save_table
from urc2_tasks.config import Settings
from urc2_tasks.ledger.examples import delivered_votes
from urc2_tasks.methods.arrays import Floats, Ints, Mask, by_class
from urc2_tasks.methods.delivered import with_delivered
from urc2_tasks.methods.evidence import Case, Evidence, build_case
from urc2_tasks.methods.rulings import Rules
from urc2_tasks.stages.snapshot import start
from urc2_tasks.stages.workspace import Run

SIDES = ("examples", "trusted")
SOURCES = ("teachers", "label")


def rules_of(settings: Settings) -> Rules:
    chosen = settings.routing.model_dump() | settings.review.model_dump()
    return Rules(**{name: chosen[name] for name in Rules.__annotations__})


def sides(rows: pd.DataFrame, editable: Mask, out_of_sample: Mask) -> tuple[Ints, Ints]:
    """The positions of the rounds under judgement, decided examples included, and of the trusted dev set."""
    sound = out_of_sample & (rows["original_label"] >= 0) & ~rows["leaked"]
    judged = ~rows["trusted"] & rows["round"].isin(rows.loc[editable, "round"].unique())
    return np.flatnonzero(sound & judged), np.flatnonzero(sound & rows["trusted"] & (rows["split"] == "dev"))


def make_case(run: Run, rows: pd.DataFrame, teachers: Floats, judged: Ints, dev: Ints) -> Case:
    given = rows["original_label"].to_numpy()
    case = build_case(teachers[:, judged], given[judged], teachers[:, dev], given[dev], run.settings.seed)
    tally = _delivered(run, rows)
    return with_delivered(case, tally[judged], tally[dev], run.settings.seed)


def _delivered(run: Run, rows: pd.DataFrame) -> Ints:
    """As they were when the run started, so that a repair finds the same."""
    event_id = start(run).event_id
    with run.ledger.read() as connection:
        votes = delivered_votes(connection, run.dataset, event_id)
    votes = votes.merge(rows[["example_id"]].assign(row=np.arange(len(rows))))
    tally = np.zeros((len(rows), len(run.dataset.task.classes)), dtype=np.int64)
    tally[votes["row"], votes["label"]] = votes["votes"]
    return tally


def save_case(folder: Path, case: Case, *positions: Ints) -> None:
    for side, where in zip(SIDES, positions, strict=True):
        evidence = asdict(getattr(case, side))
        columns = {f"{name}{n}": one for name in SOURCES for n, one in enumerate(evidence[name].T)}
        save_table(folder, pd.DataFrame({"position": where, "given": evidence["given"], **columns}), side)


def load_side(run: Run, side: str) -> tuple[Ints, Evidence]:
    """Its positions in the snapshot, and its evidence."""
    table, classes = run.store.table(run.key("routing"), side), range(len(run.dataset.task.classes))
    teachers, label = (by_class(table[[f"{name}{n}" for n in classes]].to_numpy()) for name in SOURCES)
    evidence = Evidence(table["given"].to_numpy(), teachers, label, np.zeros_like(label))
    return table["position"].to_numpy(), evidence
