"""From the answers about one example to its class probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from urc2_tasks.config import LlmSettings
from urc2_tasks.methods.self_consistency import NO_CLASS, accepted, over_orders, smoothed, tally
from urc2_tasks.models.llm.prompts import PromptTemplate
from urc2_tasks.models.llm.set_prompts import ClassTemplate
from urc2_tasks.models.llm.types import LlmResponse
from urc2_tasks.task import Members, Task

Answers = Sequence[LlmResponse]


class Weighed(NamedTuple):
    label: int
    counts: np.ndarray
    probabilities: np.ndarray | None


def weigh(orders: Sequence[Answers], template: PromptTemplate, task: Task, settings: LlmSettings) -> Weighed:
    """A preference has two orders, and no probabilities unless both were answered. Other tasks have one."""
    size = len(task.classes)
    if task.is_multi_label:
        return _weigh_set(orders[0], template, task)
    places = [list(range(size)), [task.mirrored(one) for one in range(size)]]
    if all(any(one.shares for one in answers) for answers in orders):
        read = [_read(answers, template)[its] for answers, its in zip(orders, places, strict=False)]
        shares = over_orders(np.array(read)) if len(read) > 1 else read[0]
        return Weighed(int(accepted(shares, 1, settings.agreement)), shares, shares)
    each = np.array(
        [_counts(named_in(one, template), size)[its] for one, its in zip(orders, places, strict=False)]
    )
    counts, named = each.sum(axis=0), each.sum(axis=1, keepdims=True)
    if not named.all():
        return Weighed(NO_CLASS, np.zeros_like(counts), None)
    # An order counts no more for having more samples that could be read.
    evened = (each * named.mean() / named).sum(axis=0)
    label = accepted(counts, len(orders) * settings.samples, settings.agreement)
    return Weighed(int(label), counts, smoothed(evened))


def named_in(answers: Answers, template: PromptTemplate) -> list[Members]:
    """What each reply names, of those that can be read."""
    named = (template.members(text, cut_short=one.cut_short) for one in answers for text in one.texts)
    return [members for members in named if members is not None]


def likely_set(chances: Sequence[float] | np.ndarray) -> Members:
    return tuple(np.flatnonzero(np.asarray(chances) > 0.5).tolist())


def _weigh_set(answers: Answers, template: PromptTemplate, task: Task) -> Weighed:
    read = [one.shares for one in answers if one.shares]
    if read:
        is_by_class = isinstance(template, ClassTemplate)
        yes = (
            [one[template.replies[0]] for one in read]
            if is_by_class
            else [read[0][word] for word in template.words]
        )
        counts = chances = np.array([over_orders(np.array([[one, 1 - one]]))[0] for one in yes])
    else:
        named = named_in(answers, template)
        counts = _counts(named, len(task.classes))
        if not named:
            return Weighed(NO_CLASS, counts, None)
        chances = smoothed(np.column_stack([counts, len(named) - counts]))[:, 0]
    label = task.label_of(likely_set(chances))
    return Weighed(NO_CLASS if label is None else label, counts, chances)


def _read(answers: Answers, template: PromptTemplate) -> np.ndarray:
    """Summed in an order of their own, so that not even the rounding depends on the dataset's."""
    read = [[one.shares[reply] for reply in sorted(template.replies)] for one in answers if one.shares]
    return np.asarray(over_orders(np.array(read))[np.argsort(np.argsort(template.replies))])


def _counts(named: Sequence[Members], classes: int) -> np.ndarray:
    return tally(np.array([one for members in named for one in members]), classes)
