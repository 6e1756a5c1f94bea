"""What a run says before it starts work: about how long it will take, and what the LLM will cost."""

import logging

import pandas as pd

from urc2_tasks.stages.forecast import llm_seconds, model_seconds
from urc2_tasks.stages.llm_cost import llm_forecast
from urc2_tasks.stages.scope import to_judge
from urc2_tasks.stages.snapshot import load_snapshot, with_texts
from urc2_tasks.stages.workspace import Run

log = logging.getLogger(__name__)

SAMPLE = 100


def announce(run: Run) -> None:
    """The LLM's lane is known only once the teachers have scored, so this gives its rate."""
    if work := {name: seconds for name, seconds in model_seconds(run).items() if seconds}:
        parts = ", ".join(f"{name} {_duration(seconds)}" for name, seconds in work.items())
        log.info("The teachers will take about %s: %s.", _duration(sum(work.values())), parts)
    if run.settings.llm.backend == "none":
        return
    rows = load_snapshot(run, texts=False)
    sample = rows[to_judge(run, rows)].iloc[:: max(1, len(rows) // SAMPLE)].head(SAMPLE)
    if len(sample):
        most, use = run.settings.llm.max_examples, _use(run, with_texts(run, sample))
        log.info("Every %d examples of the LLM's lane of up to %d take %s.", len(sample), most, use)


def announce_llm(run: Run, queries: pd.DataFrame) -> None:
    if len(queries):
        log.info("Asking the LLM about %d examples will take %s.", len(queries), _use(run, queries))


def _use(run: Run, queries: pd.DataFrame) -> str:
    forecast = llm_forecast(run.settings, run.dataset.task, queries)
    use = f"about {forecast.prompt_tokens + forecast.completion_tokens:,} tokens"
    if seconds := llm_seconds(run, forecast.prompt_tokens):
        return f"{use} and {_duration(seconds)}"
    if forecast.cost is None:
        return f"{use} (set llm.prompt_price and llm.completion_price to see their cost)"
    return f"{use} and cost about {forecast.cost:.4g}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
