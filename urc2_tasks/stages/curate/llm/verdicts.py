"""What the LLMs of a curation have answered."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
import pandas as pd

from urc2_tasks.core.workspace import Run
from urc2_tasks.methods.self_consistency import smoothed
from urc2_tasks.models.llm.adjudicate import Verdict
from urc2_tasks.models.llm.types import OVER_SPENDING_CAP, Usage
from urc2_tasks.models.llm.weighing import likely_set
from urc2_tasks.stages.curate.llm.run_llm import STAGES, TRIAL, RunLlm, llms_of
from urc2_tasks.task import Task

COLUMNS = [
    *("example_id", "previous_label"),
    *(field.name for field in fields(Verdict)),
    *("outcome", "model", "model_revision", "source", "position", "trial"),
]
TOKENS = ["prompt_tokens", "completion_tokens"]
KINDS = {
    **dict.fromkeys(("example_id", "previous_label", "label", "position", *TOKENS), "int64"),
    "cost": "float64",
    "trial": "bool",
}


def load_verdicts(run: Run, rows: pd.DataFrame, stages: Sequence[str] = STAGES) -> pd.DataFrame:
    """A row for each LLM and example, in the order of asking, with the paper's outcome."""
    found = [_stored(llm, stage) for llm in llms_of(run) for stage in stages if _has_asked(llm, stage, rows)]
    if not found:
        return pd.DataFrame(columns=COLUMNS).astype(KINDS)
    before = rows[["example_id", "label"]].rename(columns={"label": "previous_label"})
    verdicts = pd.concat(found, ignore_index=True).merge(before, on="example_id", validate="m:1")
    has_answer, agrees = _agreement(verdicts, run.dataset.task)
    outcome = pd.Series("relabelled", index=verdicts.index).case_when(
        [
            (verdicts["failure"].notna(), verdicts["failure"]),
            (~has_answer, "no_consensus"),
            (agrees, "confirmed"),
        ]
    )
    return verdicts.assign(outcome=outcome).reindex(columns=COLUMNS).astype(KINDS)


def asked(verdicts: pd.DataFrame) -> pd.DataFrame:
    return verdicts[verdicts["outcome"] != OVER_SPENDING_CAP]


def spent_after_trial(llm: RunLlm, rows: pd.DataFrame) -> Usage:
    if not _has_asked(llm, TRIAL, rows):
        return llm.spent_before
    return llm.spent_before + Usage(*map(int, llm.run.store.table(llm.key(TRIAL), columns=TOKENS).sum()))


def _agreement(verdicts: pd.DataFrame, task: Task) -> tuple["pd.Series[bool]", "pd.Series[bool]"]:
    """Whether each has an answer, and whether that is the given label. A set need not be in use."""
    labels, given = verdicts["label"], verdicts["previous_label"]
    if not task.is_multi_label:
        return labels >= 0, labels == given
    named = [None if its is None else task.label_of(likely_set(its)) for its in verdicts["probabilities"]]
    return verdicts["probabilities"].notna(), given == pd.Series(named, verdicts.index, dtype=float)


def _has_asked(llm: RunLlm, stage: str, rows: pd.DataFrame) -> bool:
    if llm.run.store.find(llm.key(stage)):
        return True
    return bool((rows["example_id"].isin(llm.plan(stage).example_ids) & ~rows["erased"]).any())


def _stored(llm: RunLlm, stage: str) -> pd.DataFrame:
    verdicts, model = llm.run.store.table(llm.key(stage)), llm.pinned.llm
    if "probabilities" in verdicts:
        arrays = list(verdicts["probabilities"])
    else:  # An earlier version stored only the counts.
        arrays = [smoothed(counts) if counts.any() else None for counts in verdicts["counts"]]
    lists = [its.tolist() if isinstance(its, np.ndarray) else None for its in arrays]
    return verdicts.assign(
        probabilities=pd.Series(lists, dtype=object),
        model=model.source,
        model_revision=model.digest,
        source=llm.name,
        position=llm.position,
        trial=stage == TRIAL,
    )
