"""Putting many examples to an LLM in groups, within the spending cap, through the LLM lane's back ends."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from urc2_tasks.config import LlmSettings
from urc2_tasks.methods.self_consistency import NO_CLASS
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.llm.adjudicate import SAMPLING
from urc2_tasks.models.llm.batch_prompts import BatchTemplate, Item
from urc2_tasks.models.llm.client import CachedLlm
from urc2_tasks.models.llm.health import Attempt, Health, warn
from urc2_tasks.models.llm.prompts import Prompt, PromptTemplate, swapped
from urc2_tasks.models.llm.reasoning import without_reasoning
from urc2_tasks.models.llm.types import OVER_SPENDING_CAP, LlmRequest, LlmResponse, Usage
from urc2_tasks.task import Progress, Task

COLD = 0.01
"""One answer is drawn, so it should be the likeliest."""
TOKENS_AROUND_AN_ANSWER = 6
PATIENCE = 8
"""After so many groups, a model that has left most of their examples unanswered is asked one at a time."""


@dataclass(frozen=True)
class Written(LlmRequest):
    """A question whose texts are its whole prompt."""

    def prompts(self, template: PromptTemplate) -> Iterator[Prompt]:
        yield Prompt(self.texts)


@dataclass
class Reply:
    """What came of one item. A prompt's tokens are shared among its items."""

    label: int = NO_CLASS
    failure: str | None = OVER_SPENDING_CAP
    prompt_hash: str = ""
    answers: list[str] = field(default_factory=list)
    prompt_tokens: int = 0
    completion_tokens: int = 0


class BatchLabeller:
    def __init__(
        self, checkpoint: Checkpoint, task: Task, settings: LlmSettings, group_size: int, **client: Any
    ) -> None:
        self._template = BatchTemplate(settings, task)
        room = group_size * (max(map(len, self._template.replies)) // 2 + TOKENS_AROUND_AN_ANSWER)
        once = {"method": "samples", "samples": 1, "temperature": COLD}
        self._settings = settings.model_copy(
            update=once | {"max_new_tokens": max(room, settings.max_new_tokens)}
        )
        self._checkpoint, self._size, self._task = checkpoint, group_size, task
        self._llm = CachedLlm(checkpoint, self._settings, self._template, self._identity, **client)
        self._health = Health(self._llm)
        self._tried: dict[int, Attempt] = {}

    def ask(self, items: Sequence[Item], progress: Progress = lambda done, total: None) -> list[Reply]:
        """The cap cuts off the last items. A preference gets a class only if both its orders agree on it."""
        if self._task.kind != "preference":
            return self._ask(items, progress)
        both = [one for item in items for one in (item, _mirrored(item, self._task))]
        replies = self._ask(both, lambda done, total: progress(done // 2, total // 2))
        return [_joined(replies[n], replies[n + 1], self._task) for n in range(0, len(replies), 2)]

    def _ask(self, items: Sequence[Item], progress: Progress) -> list[Reply]:
        """An item that its group's reply misses is asked again alone."""
        replies, waiting = [Reply() for _ in items], _grouped(items, self._size)
        done = groups = grouped = missed = 0
        while waiting:
            chunk, waiting = waiting[:PATIENCE], waiting[PATIENCE:]
            if not self._put(chunk, items, replies):
                break
            several = [group for group in chunk if len(group) > 1]
            again = [[n] for group in several for n in group if replies[n].label == NO_CLASS]
            if not self._put(again, items, replies):
                break
            attempts = [self._tried[n] for group in chunk for n in group]
            if self._health.distrust(attempts):
                waiting = chunk + waiting
                continue
            self._health.check(attempts)
            groups += len(several)
            grouped += sum(map(len, several))
            missed += len(again)
            if groups >= PATIENCE and missed > grouped / 2:
                waiting = [[n] for group in waiting for n in group]
            done += sum(map(len, chunk))
            progress(done, len(items))
        warn(list(self._tried.values()))
        return replies

    def _put(self, groups: list[list[int]], items: Sequence[Item], replies: list[Reply]) -> bool:
        """False once the cap is reached."""
        prompts = (self._template.group_prompt([items[n] for n in group]) for group in groups)
        questions = [Written(prompt.turns, (), draw=0) for prompt in prompts]
        is_within_cap = self._llm.ask(questions, lambda one: [one], lambda one: [one])
        self._llm.learn_from(questions)
        for group, question in zip(groups, questions, strict=True):
            _share_cost(self._llm.bill(question), [replies[n] for n in group])
            if answer := self._llm.find(question):
                self._share(answer, [items[n] for n in group], [replies[n] for n in group])
                for n in group:
                    earlier = self._tried[n].answers if n in self._tried else {}
                    self._tried[n] = Attempt(earlier | {question: answer}, replies[n].label != NO_CLASS)
        return is_within_cap

    def _share(self, answer: LlmResponse, items: list[Item], replies: list[Reply]) -> None:
        labels = self._template.read("".join(answer.texts), items, cut_short=answer.cut_short)
        for reply, label in zip(replies, labels, strict=True):
            reply.label, reply.failure, reply.prompt_hash = label, answer.failure, answer.prompt_hash
            # A group's reply may quote the other examples, so it is not kept with this one.
            named = [self._template.replies[label]] * (label != NO_CLASS)
            reply.answers = list(map(without_reasoning, answer.texts)) if len(items) == 1 else named

    def _identity(self, question: LlmRequest) -> list[object]:
        sampling = self._settings.model_dump(include=SAMPLING)
        return [self._checkpoint.digest, question.texts, sampling, self._llm.seed]


def _mirrored(item: Item, task: Task) -> Item:
    options = tuple(map(task.mirrored, item.options))
    return Item(swapped(item.texts), task.mirrored(item.likeliest), options, item.hinted)


def _joined(first: Reply, second: Reply, task: Task) -> Reply:
    return Reply(
        first.label if first.label == task.mirrored(second.label) else NO_CLASS,
        first.failure or second.failure,
        first.prompt_hash,
        first.answers + second.answers,
        first.prompt_tokens + second.prompt_tokens,
        first.completion_tokens + second.completion_tokens,
    )


def _share_cost(usage: Usage, replies: list[Reply]) -> None:
    for n, reply in enumerate(replies):
        reply.prompt_tokens += (usage.prompt_tokens + n) // len(replies)
        reply.completion_tokens += (usage.completion_tokens + n) // len(replies)


def _grouped(items: Sequence[Item], size: int) -> list[list[int]]:
    """A short list is its group's union, so items with one never share a group with those that list all."""
    alike: defaultdict[tuple[int, bool, int], list[int]] = defaultdict(list)
    for n, item in enumerate(items):
        alike[item.likeliest, item.hinted, len(item.options)].append(n)
    return sorted(its[start : start + size] for its in alike.values() for start in range(0, len(its), size))
