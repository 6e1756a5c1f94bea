"""Putting many examples to an LLM in groups, within the spending cap, through the LLM lane's back ends."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from urc2_tasks.config import Device, LlmSettings
from urc2_tasks.methods.consensus import NO_CLASS
from urc2_tasks.models.adjudication import SAMPLING
from urc2_tasks.models.backends import open_backend
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.groups import GroupWording, Item
from urc2_tasks.models.prompts import Prompt, Wording
from urc2_tasks.models.questions import OVER_SPENDING_CAP, Answer, Backend, Book, Question
from urc2_tasks.models.service import Service
from urc2_tasks.models.spending import Usage, is_capped, within_cap
from urc2_tasks.task import Progress, Task

COLD = 0.01
"""One answer is drawn, so it should be the likeliest."""
TOKENS_AROUND_AN_ANSWER = 6
PATIENCE = 8
"""After so many groups, a model that has left most of their examples unanswered is asked one at a time."""


@dataclass(frozen=True)
class Written(Question):
    """A question whose texts are its whole prompt."""

    def prompts(self, wording: Wording) -> Iterator[Prompt]:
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


class Canvass:
    def __init__(
        self,
        checkpoint: Checkpoint,
        task: Task,
        settings: LlmSettings,
        *,
        group_size: int,
        device: Device,
        seed: int,
        service: Service | None = None,
        book: Book | None = None,
        spent: Usage | None = None,
    ) -> None:
        self._wording = GroupWording(settings, task)
        room = group_size * (max(map(len, self._wording.replies)) // 2 + TOKENS_AROUND_AN_ANSWER)
        once = {"method": "samples", "samples": 1, "temperature": COLD}
        self._settings = settings.model_copy(
            update=once | {"max_new_tokens": max(room, settings.max_new_tokens)}
        )
        self._checkpoint, self._size, self._device, self._seed = checkpoint, group_size, device, seed
        self._service, self._book, self._spent = service, book or Book(), spent or Usage()
        self._billed: set[str] = set()

    def ask(self, items: Sequence[Item], progress: Progress = lambda done, total: None) -> list[Reply]:
        """The cap cuts off the last items. One that its group's reply misses is asked again alone."""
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
            groups, grouped, missed = (
                groups + len(several),
                grouped + sum(map(len, several)),
                missed + len(again),
            )
            if groups >= PATIENCE and missed > grouped / 2:
                waiting = [[n] for group in waiting for n in group]
            done += sum(map(len, chunk))
            progress(done, len(items))
        return replies

    @cached_property
    def _backend(self) -> Backend:
        return open_backend(
            self._checkpoint, self._service, self._settings, self._wording, self._device, self._seed
        )

    def _put(self, groups: list[list[int]], items: Sequence[Item], replies: list[Reply]) -> bool:
        """False once the cap is reached."""
        prompts = (self._wording.group_prompt([items[n] for n in group]) for group in groups)
        questions = [Written(prompt.turns, (), draw=0) for prompt in prompts]
        new = [one for one in dict.fromkeys(questions) if self._book.find(self._key(one)) is None]
        if affordable := self._affordable(new):
            self._backend.answer(affordable, lambda one, answer: self._book.add(self._key(one), answer))
        for group, key in zip(groups, map(self._key, questions), strict=True):
            if answer := self._book.find(key):
                usage = Usage() if key in self._billed else answer.usage
                self._billed.add(key)
                self._share(answer, usage, [items[n] for n in group], [replies[n] for n in group])
        return len(affordable) == len(new)

    def _affordable(self, questions: list[Written]) -> list[Written]:
        if is_capped(self._settings):
            usage = self._spent + self._book.usage
            for position, question in enumerate(questions):
                if not within_cap(usage := usage + self._backend.at_most(question), self._settings):
                    return questions[:position]
        return questions

    def _share(self, answer: Answer, usage: Usage, items: list[Item], replies: list[Reply]) -> None:
        labels = self._wording.read("".join(answer.texts), items, cut_short=answer.cut_short)
        for n, (reply, label) in enumerate(zip(replies, labels, strict=True)):
            reply.label, reply.failure, reply.prompt_hash = label, answer.failure, answer.prompt_hash
            # A group's reply may quote the other examples, so it is not kept with this one.
            named = [self._wording.replies[label]] * (label != NO_CLASS)
            reply.answers = answer.texts if len(items) == 1 else named
            reply.prompt_tokens += (usage.prompt_tokens + n) // len(items)
            reply.completion_tokens += (usage.completion_tokens + n) // len(items)

    def _key(self, question: Question) -> str:
        parts = [
            self._checkpoint.digest,
            question.texts,
            self._settings.model_dump(include=SAMPLING),
            self._seed,
        ]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _grouped(items: Sequence[Item], size: int) -> list[list[int]]:
    """A short list is its group's union, so items with one never share a group with those that list all."""
    alike: defaultdict[tuple[int, bool, int], list[int]] = defaultdict(list)
    for n, item in enumerate(items):
        alike[item.likeliest, item.hinted, len(item.options)].append(n)
    return sorted(its[start : start + size] for its in alike.values() for start in range(0, len(its), size))
