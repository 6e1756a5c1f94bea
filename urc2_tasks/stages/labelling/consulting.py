"""Steps 2 and 3: what the LLM is asked, and what that cost."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import save_table
from urc2_tasks.methods.arrays import Ints
from urc2_tasks.models.spending import Usage
from urc2_tasks.stages.hearing import Hearing
from urc2_tasks.stages.job import Job
from urc2_tasks.stages.labelling.answers import (
    HINTED,
    QUESTIONS,
    SHORTLIST,
    TOKENS,
    TRIAL,
    ZERO_SHOT,
    CanvassJob,
    load_answers,
)
from urc2_tasks.stages.labelling.panel import Materials, Panel
from urc2_tasks.stages.llm_job import llm_fields
from urc2_tasks.stages.sources import Sources
from urc2_tasks.stages.workspace import Run

log = logging.getLogger(__name__)


def plan_trial(run: Run) -> list[Job]:
    """The paper's two questions, on a sample unless the method is the paper's, and the seeds' short lists."""

    def questions(panel: Panel) -> list[pd.DataFrame]:
        settings, most = run.settings.label, run.settings.llm.max_examples
        order = np.random.default_rng(0).permutation(np.flatnonzero(panel.materials.wanted))
        sample = order[panel.unknown[order]][
            : most if settings.method == "paper" else min(most, settings.cai_sample)
        ]
        asked = [
            _questions(panel, sample, panel.own_probabilities[sample], how) for how in (ZERO_SHOT, HINTED)
        ]
        # In pairs, so that a spending cap leaves no example with only one of the two.
        paired = pd.concat(asked).sort_index(kind="stable")
        if settings.method == "paper":
            return [paired]
        held_out = panel.blends[panel.own_choice].apply(
            {name: one.held_out for name, one in panel.opinions.items()}
        )
        hardest = np.argsort(held_out.max(axis=1), kind="stable")[: min(most, settings.llm_trial)]
        return [_questions(panel, panel.checks[hardest], held_out[hardest], SHORTLIST), paired]

    return _jobs(run, TRIAL, "Try the LLM", questions)


def plan_questions(run: Run) -> list[Job]:
    def questions(panel: Panel) -> list[pd.DataFrame]:
        if not panel.llm_helps:
            return []
        probabilities = panel.own_probabilities
        unsure = np.flatnonzero(panel.unknown & (probabilities.max(axis=1) < run.settings.label.sure))
        unsure = unsure[np.argsort(probabilities[unsure].max(axis=1), kind="stable")][
            : run.settings.llm.max_examples
        ]
        return [_questions(panel, unsure, probabilities[unsure], SHORTLIST)]

    return _jobs(run, QUESTIONS, "Ask the LLM", questions) if run.settings.label.method == "best" else []


def llm_calls(run: Run) -> pd.DataFrame:
    """One row for each example. Its class is from the last answer that had no hint."""
    answers, llm = load_answers(run, TRIAL, QUESTIONS), run.frozen("sources", Sources).llm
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


def _questions(panel: Panel, rows: Ints, probabilities: np.ndarray, manner: str) -> pd.DataFrame:
    ranked = np.argsort(-probabilities, axis=1, kind="stable")
    options = np.sort(ranked[:, : panel.settings.shortlist if manner == SHORTLIST else None], axis=1)
    asked = panel.rows.loc[rows, ["example_id", "text_a", "text_b"]].reset_index(drop=True)
    return asked.assign(likeliest=ranked[:, 0], options=options.tolist(), manner=manner)


def _jobs(run: Run, name: str, title: str, questions: Callable[[Panel], list[pd.DataFrame]]) -> list[Job]:
    sources, key = run.frozen("sources", Sources), run.key(f"{name}-planned")
    if sources.llm is None:
        return []
    if run.store.find(key) is None:
        panel = Panel(Materials(run), Hearing.of(run))
        if not (parts := [part for part in (questions(panel) if panel.opinions else ()) if len(part)]):
            return []

        def save(folder: Path) -> None:
            save_table(folder, pd.concat(parts, ignore_index=True))
            log.info("The LLM gets %d questions.", sum(map(len, parts)))

        run.store.make(key, save)
    spent = Usage(*map(int, load_answers(run, *[TRIAL] * (name != TRIAL))[TOKENS].sum()))
    job = CanvassJob(
        title=title,
        output=run.key(name),
        questions=key,
        settings=run.settings.llm,
        group_size=run.settings.label.group_size,
        **llm_fields(run, spent),
    )
    return [job]
