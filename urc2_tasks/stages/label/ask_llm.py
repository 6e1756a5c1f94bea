"""Steps 2 and 3: what the LLM is asked, and what that cost."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import save_table
from urc2_tasks.config.llm import MAIN_LLM
from urc2_tasks.core.job import Job
from urc2_tasks.core.workspace import Run
from urc2_tasks.methods.arrays import Ints
from urc2_tasks.models.llm.types import Usage
from urc2_tasks.stages.label.llm_job import (
    HINTED,
    QUESTIONS,
    SHORTLIST,
    TOKENS,
    TRIAL,
    ZERO_SHOT,
    BatchLabelJob,
    load_answers,
)
from urc2_tasks.stages.label.model_selection import Labellers, LabellingInputs
from urc2_tasks.stages.llm import llm_fields
from urc2_tasks.stages.review_state import ReviewState
from urc2_tasks.task import text_columns_among
from urc2_tasks.teachers.resolve import ResolvedModels

log = logging.getLogger(__name__)


def plan_trial(run: Run) -> list[Job]:
    """The paper's two questions, on a sample unless the method is the paper's, and the seeds' short lists."""

    def questions(labellers: Labellers) -> list[pd.DataFrame]:
        settings, most = run.settings.label, run.settings.llm.max_examples
        order = np.random.default_rng(0).permutation(np.flatnonzero(labellers.inputs.wanted))
        sample = order[labellers.unknown[order]][
            : most if settings.method == "paper" else min(most, settings.cai_sample)
        ]
        asked = [
            _questions(labellers, sample, labellers.own_probabilities[sample], how)
            for how in (ZERO_SHOT, HINTED)
        ]
        # In pairs, so that a spending cap leaves no example with only one of the two.
        paired = pd.concat(asked).sort_index(kind="stable")
        if settings.method == "paper":
            return [paired]
        held_out = labellers.blends[labellers.own_choice].apply(
            {name: one.held_out for name, one in labellers.predictions.items()}
        )
        hardest = np.argsort(held_out.max(axis=1), kind="stable")[: min(most, settings.llm_trial)]
        return [_questions(labellers, labellers.checks[hardest], held_out[hardest], SHORTLIST), paired]

    return _jobs(run, TRIAL, "Try the LLM", questions)


def plan_questions(run: Run) -> list[Job]:
    def questions(labellers: Labellers) -> list[pd.DataFrame]:
        if not labellers.llm_helps:
            return []
        probabilities = labellers.own_probabilities
        unsure = np.flatnonzero(labellers.unknown & (probabilities.max(axis=1) < run.settings.label.sure))
        unsure = unsure[np.argsort(probabilities[unsure].max(axis=1), kind="stable")][
            : run.settings.llm.max_examples
        ]
        return [_questions(labellers, unsure, probabilities[unsure], SHORTLIST)]

    return _jobs(run, QUESTIONS, "Ask the LLM", questions) if run.settings.label.method == "best" else []


def llm_calls(run: Run) -> pd.DataFrame:
    """One row for each example. Its class is from the last answer that had no hint."""
    answers, llm = load_answers(run, TRIAL, QUESTIONS), run.frozen("sources", ResolvedModels).llm
    if llm is None or answers.empty:
        return answers
    totals = answers.groupby("example_id")[[*TOKENS, "answers"]].agg(
        dict.fromkeys(TOKENS, "sum") | {"answers": lambda its: [one for some in its for one in some]}
    )
    last = answers[answers["manner"] != HINTED].drop_duplicates("example_id", keep="last")
    last = last.drop(columns=list(totals.columns)).join(totals, on="example_id")
    return last.assign(
        model=llm.source,
        model_revision=llm.digest,
        outcome=last["failure"]
        .astype(object)
        .fillna(last["label"].ge(0).map({True: "answered", False: "no_consensus"})),
        cost=np.array([Usage(*used).cost(run.settings.llm) for used in last[TOKENS].to_numpy()], float),
    )


def _questions(labellers: Labellers, rows: Ints, probabilities: np.ndarray, manner: str) -> pd.DataFrame:
    ranked = np.argsort(-probabilities, axis=1, kind="stable")
    options = np.sort(ranked[:, : labellers.settings.shortlist if manner == SHORTLIST else None], axis=1)
    asked = labellers.rows.loc[rows, ["example_id", *text_columns_among(labellers.rows.columns)]].reset_index(
        drop=True
    )
    return asked.assign(likeliest=ranked[:, 0], options=options.tolist(), manner=manner)


def _jobs(run: Run, name: str, title: str, questions: Callable[[Labellers], list[pd.DataFrame]]) -> list[Job]:
    sources, key = run.frozen("sources", ResolvedModels), run.key(f"{name}-planned")
    if sources.llm is None:
        return []
    if run.store.find(key) is None:
        labellers = Labellers(LabellingInputs(run), ReviewState.of(run))
        if not (
            parts := [part for part in (questions(labellers) if labellers.predictions else ()) if len(part)]
        ):
            return []

        def save(folder: Path) -> None:
            save_table(folder, pd.concat(parts, ignore_index=True))
            log.info("The LLM gets %d questions.", sum(map(len, parts)))

        run.store.make(key, save)
    spent = Usage(*map(int, load_answers(run, *[TRIAL] * (name != TRIAL))[TOKENS].sum()))
    pinned = sources.llms[MAIN_LLM]
    job = BatchLabelJob(
        title=title,
        output=run.key(name),
        questions=key,
        settings=run.settings.llm,
        group_size=run.settings.label.group_size,
        **llm_fields(run, pinned, spent + pinned.probed),
    )
    return [job]
