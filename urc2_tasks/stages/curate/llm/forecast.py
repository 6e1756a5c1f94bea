"""The tokens that an LLM will use, if it has answered nothing before."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import pandas as pd

from urc2_tasks.config import Anchor
from urc2_tasks.models.llm.few_shot import MAX_ANCHORS
from urc2_tasks.models.llm.prompts import BYTES_PER_TOKEN, USUAL_REASON_TOKENS, PromptTemplate, clean
from urc2_tasks.models.llm.set_prompts import template_for
from urc2_tasks.models.llm.types import LlmRequest, Usage, within_cap
from urc2_tasks.stages.curate.llm.run_llm import RunLlm


def expected_usage(llm: RunLlm, queries: pd.DataFrame) -> list[Usage]:
    """Of each. Texts of one length are taken to cost the same."""
    task, by_length, found = llm.run.dataset.task, {}, []
    template = template_for(llm.settings, task, llm.guidelines)
    for texts in queries[task.text_columns].itertuples(index=False, name=None):
        if (length := len("".join(clean(texts, llm.settings)).encode())) not in by_length:
            by_length[length] = _one_query(texts, llm, template)
        found.append(by_length[length])
    return found


def affordable(llm: RunLlm, usages: Sequence[Usage], spent: Usage) -> int:
    """How many of the first the spending cap allows."""
    return sum(within_cap(spent + total, llm.settings) for total in accumulate(usages))


def forecast(llm: RunLlm, queries: pd.DataFrame, spent: Usage) -> Usage:
    """For as many of the queries as the spending cap allows."""
    usages = expected_usage(llm, queries)
    return sum(usages[: affordable(llm, usages, spent)], Usage())


def _one_query(texts: tuple[str, ...], llm: RunLlm, template: PromptTemplate) -> Usage:
    settings, task = llm.settings, llm.run.dataset.task
    # The shots that will be taken from the dataset are about as long as the query.
    like = Anchor(texts=texts, label=task.classes[0])
    anchors = settings.anchors or (like,) * min(MAX_ANCHORS, len(task.labels))
    question = LlmRequest(texts, (*anchors, *[like] * settings.demonstrations))

    def length(request: LlmRequest) -> int:
        lengths = (prompt.estimated_tokens for prompt in request.prompts(template))
        return next((n for n in lengths if n <= (settings.max_prompt_tokens or n)), 0)

    if not (prompt := length(question)):
        return Usage()
    reply = round(len("".join(template.replies).encode()) / len(template.replies) / BYTES_PER_TOKEN) + 2
    orders = 2 if task.kind == "preference" else 1
    replies = orders * (len(template.rotations) if settings.reads_probabilities else settings.samples)
    if settings.backend != "openai":
        return (
            Usage(replies * prompt, 0)
            if settings.reads_probabilities
            else Usage(orders * prompt, replies * reply)
        )
    usage = Usage(replies * prompt, replies * reply)
    if llm.gives_reasons:
        usage += Usage(length(replace(question, explains=True)) - prompt, USUAL_REASON_TOKENS)
    return usage
