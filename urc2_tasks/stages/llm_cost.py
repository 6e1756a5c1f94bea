"""About what the LLM will use and cost, worked out with no model, tokenizer or network."""

from dataclasses import dataclass

import pandas as pd

from urc2_tasks.config import Anchor, LlmSettings, Settings
from urc2_tasks.models.prompts import BYTES_PER_TOKEN, Wording
from urc2_tasks.models.questions import Question
from urc2_tasks.models.retrieval import MAX_ANCHORS
from urc2_tasks.models.spending import Usage, within_cap
from urc2_tasks.task import Task


@dataclass(frozen=True)
class Forecast:
    prompt_tokens: int
    completion_tokens: int
    cost: float | None
    """None without prices."""


def llm_forecast(settings: Settings, task: Task, queries: pd.DataFrame) -> Forecast:
    """For as many of the queries as the spending cap allows, if none has been answered before."""
    llm, usage = settings.llm.under(settings.routing.policy), Usage()
    if llm.backend != "none":
        wording = Wording(llm, task)
        for texts in queries[task.text_columns].itertuples(index=False, name=None):
            more = usage + _one_query(texts, llm, task, wording)
            if not within_cap(more, llm):
                break
            usage = more
    return Forecast(usage.prompt_tokens, usage.completion_tokens, usage.cost(llm))


def _one_query(texts: tuple[str, ...], llm: LlmSettings, task: Task, wording: Wording) -> Usage:
    # The shots that will be taken from the dataset are about as long as the query.
    like = Anchor(texts=texts, label=task.classes[0])
    anchors = llm.anchors or (like,) * min(MAX_ANCHORS, len(task.classes))
    question = Question(texts, (*anchors, *[like] * llm.demonstrations))
    lengths = (prompt.estimated_tokens for prompt in question.prompts(wording))
    prompt = next((n for n in lengths if n <= (llm.max_prompt_tokens or n)), None)
    if prompt is None:
        return Usage()
    reply = round(len("".join(wording.replies).encode()) / len(wording.replies) / BYTES_PER_TOKEN) + 2
    replies = len(wording.rotations) if llm.reads_probabilities else llm.samples
    if llm.backend == "openai":
        return Usage(replies * prompt, replies * reply)
    return Usage(replies * prompt, 0) if llm.reads_probabilities else Usage(prompt, replies * reply)
