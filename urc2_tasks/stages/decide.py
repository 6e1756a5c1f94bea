"""Turning the LLM's answers and the votes into decisions. They become current when the run publishes."""

import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import save_table
from urc2_tasks.errors import RunEndedError
from urc2_tasks.ledger import queue, runs, votes
from urc2_tasks.methods.votes import rule_paper
from urc2_tasks.stages.adjudicate import load_verdicts
from urc2_tasks.stages.route import load_routed
from urc2_tasks.stages.workspace import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decision:
    example_id: int
    label: int
    weight: float
    soft_label: list[float]
    outcome: str
    decided_by: str
    decider: str


def settle(run: Run) -> pd.DataFrame:
    _end_review(run)
    run.store.make(run.key("decisions"), lambda folder: _save(run, folder))
    return run.store.table(run.key("decisions"))


def curated(rows: pd.DataFrame, decisions: pd.DataFrame) -> pd.DataFrame:
    """The snapshot as it will be once the decisions are published."""
    changed = ["label", "weight", "soft_label"]
    decided = rows["example_id"].isin(decisions["example_id"])
    edits = (
        rows[decided].drop(columns=changed).join(decisions.set_index("example_id")[changed], on="example_id")
    )
    return pd.concat([rows[~decided], edits]).sort_index() if decided.any() else rows


def _end_review(run: Run) -> None:
    with run.writing() as connection:
        missing = queue.open_count(connection, run.id)
        gives_up = missing and run.settings.review.on_timeout == "fail"
        if gives_up:
            runs.end(connection, run.id, "failed", f"the review timed out with {missing} votes missing")
        else:
            votes.cut_off(connection, run.dataset, run.id)
    if gives_up:
        raise RunEndedError(f"The review timed out with {missing} votes missing. The votes so far are kept.")
    if missing:
        log.warning("The review timed out. Its %d open requests carry over to the next run.", missing)


def _save(run: Run, folder: Path) -> None:
    rows = load_routed(run)
    made = [*_on_leaks(run, rows), *_by_llm(run, rows), *_by_votes(run, rows)]
    table = pd.DataFrame(map(asdict, made), columns=[field.name for field in fields(Decision)])
    before = rows[["example_id", "revision_id", "lane", "reason"]].assign(previous_label=rows["label"])
    table = before.merge(table.astype({"example_id": int, "label": int, "weight": float}), validate="1:1")
    save_table(folder, table)


def _shares(run: Run, labels: list[int]) -> list[float]:
    return list(np.bincount(labels, minlength=len(run.dataset.task.classes)) / len(labels))


def _on_leaks(run: Run, rows: pd.DataFrame) -> Iterator[Decision]:
    leaks = rows[rows["leaked"] & (rows["weight"] > 0)]
    for example_id, label in zip(leaks["example_id"], leaks["label"], strict=True):
        yield Decision(
            example_id, label, 0.0, _shares(run, [label]), "dropped", "rule", "same text in dev or test"
        )


def _by_llm(run: Run, rows: pd.DataFrame) -> Iterator[Decision]:
    verdict: Any
    for verdict in load_verdicts(run, rows).itertuples():
        if pd.notna(verdict.failure):
            continue
        if verdict.label >= 0:
            label, soft = verdict.label, list(verdict.counts / verdict.counts.sum())
        else:
            label, soft = verdict.previous_label, _shares(run, [verdict.previous_label])
        yield Decision(verdict.example_id, label, 1.0, soft, verdict.outcome, "llm", verdict.model)


def _by_votes(run: Run, rows: pd.DataFrame) -> Iterator[Decision]:
    with run.ledger.read() as connection:
        cast = votes.up_to_cutoff(connection, run.id)
    given = rows.set_index("example_id")["original_label"]
    example_id: Any
    for example_id, its in cast.groupby("example_id"):
        pairs = zip(its["answer"], its["label"], strict=True)
        answers = [label if label >= 0 else answer for answer, label in pairs]
        ruling = rule_paper(int(given[example_id]), answers, run.settings.review.keep_hard_weight)
        if ruling is None:
            continue
        named = its.loc[its["label"] >= 0, "label"].tolist()
        soft = _shares(
            run, named if ruling.outcome in ("relabelled", "confirmed") else [ruling.label, *named]
        )
        by = "replay" if (its["source"] == "replay").all() else "human"
        who = ", ".join(sorted(its["voter"]))
        yield Decision(example_id, ruling.label, ruling.weight, soft, ruling.outcome, by, who)
