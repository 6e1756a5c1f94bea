"""What a run says before it starts work: about how long it will take, and what the LLM will cost."""

import logging

import pandas as pd

from urc2_tasks.core.throughput import expected_seconds
from urc2_tasks.core.workspace import Run
from urc2_tasks.models.llm.types import Usage
from urc2_tasks.stages.curate.llm.forecast import forecast
from urc2_tasks.stages.curate.llm.job import queries_of
from urc2_tasks.stages.curate.llm.run_llm import TRIAL, RunLlm, llms_of
from urc2_tasks.stages.curate.llm.verdicts import spent_after_trial
from urc2_tasks.stages.scope import to_judge
from urc2_tasks.stages.snapshot import load_snapshot, start, with_texts
from urc2_tasks.teachers.resolve import ResolvedModels
from urc2_tasks.teachers.score import distinct_texts, unscored
from urc2_tasks.teachers.spec import Ensemble, Teacher
from urc2_tasks.teachers.train import can_train, usable

log = logging.getLogger(__name__)

SAMPLE = 100


def model_seconds(run: Run) -> dict[str, float]:
    """For "training", "scoring" and "refresh", leaving out work that is done. Early stopping shortens it."""
    ensemble = run.frozen("teachers-before", Ensemble)
    if not ensemble.reads_texts:
        return dict.fromkeys(("training", "scoring", "refresh"), 0.0)
    texts = distinct_texts(run)
    scoring = [_scoring(run, one, unscored(run, one, texts)) for one in ensemble.teachers.values()]
    for _, _, fold in ensemble.titled_folds():
        its = unscored(run, fold.teacher, texts[fold.holds(run.store, texts)])
        scoring.append(_scoring(run, fold.teacher, its, again=True))
    training = [
        _training(run, teacher, run.store.table(teacher.training.rows))
        for teacher in ensemble.models().values()
        if teacher.training and run.store.find(teacher.artifact) is None
    ]
    return {"training": sum(training), "scoring": sum(scoring), "refresh": _refresh(run, texts)}


def llm_seconds(llm: RunLlm, prompt_tokens: float) -> float:
    """For a local LLM to read prompts of this many tokens in all. 0 for a served one."""
    return 0.0 if llm.pinned.service else expected_seconds(llm.run, "llm", llm.pinned.llm, prompt_tokens)


def _refresh(run: Run, texts: pd.DataFrame) -> float:
    rows = load_snapshot(run)
    if run.settings.dry_run or start(run).refresh != "now" or not can_train(rows):
        return 0.0
    train, members = rows[usable(rows, "train")], run.frozen("sources", ResolvedModels).members
    return sum(
        _training(run, one.base, train) + _scoring(run, one.base, texts, again=True)
        for one in members
        if one.trainable
    )


def _training(run: Run, teacher: Teacher, rows: pd.DataFrame) -> float:
    return teacher.training_seconds(run, _columns(run, rows))


def _scoring(run: Run, teacher: Teacher, rows: pd.DataFrame, *, again: bool = False) -> float:
    return teacher.scoring_seconds(run, _columns(run, rows), again=again)


def _columns(run: Run, rows: pd.DataFrame) -> list[list[str]]:
    return [rows[name].tolist() for name in run.dataset.task.text_columns]


def announce(run: Run) -> None:
    """The LLM's lane is known only once the teachers have scored, so this gives its rate."""
    if work := {name: seconds for name, seconds in model_seconds(run).items() if seconds}:
        parts = ", ".join(f"{name} {_duration(seconds)}" for name, seconds in work.items())
        log.info("The teachers will take about %s: %s.", _duration(sum(work.values())), parts)
    if not (llms := llms_of(run)):
        return
    rows = load_snapshot(run, texts=False)
    sample = with_texts(run, rows[to_judge(run, rows)].iloc[:: max(1, len(rows) // SAMPLE)].head(SAMPLE))
    for llm in llms if len(sample) else ():
        most, use = llm.settings.max_examples, _use(llm, forecast(llm, sample, Usage()))
        log.info("At most %d examples go to %s. Every %d take %s.", most, llm.title, len(sample), use)


def announce_llm(llm: RunLlm, stage: str, rows: pd.DataFrame) -> None:
    queries = queries_of(llm, stage, rows)
    spent = llm.spent_before if stage == TRIAL else spent_after_trial(llm, rows)
    what = f"Trying {llm.title} on" if stage == TRIAL else f"Asking {llm.title} about"
    log.info(
        "%s %d examples, if no answer is cached, will take %s.",
        what,
        len(queries),
        _use(llm, forecast(llm, queries, spent)),
    )


def _use(llm: RunLlm, usage: Usage) -> str:
    use = f"about {usage.total:,} tokens"
    if seconds := llm_seconds(llm, usage.prompt_tokens):
        return f"{use} and {_duration(seconds)}"
    if (cost := usage.cost(llm.settings)) is None:
        return f"{use} (set llm.prompt_price and llm.completion_price to see their cost)"
    return f"{use} and cost about {cost:.4g}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
