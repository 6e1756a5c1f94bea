"""An LLM behind the cache and the spending cap: a question is paid for once, if the cap allows."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from urc2_tasks.config import Device, LlmSettings
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.llm.prompts import PromptTemplate
from urc2_tasks.models.llm.types import (
    LEAST_ROOM,
    AnswerCache,
    Backend,
    LlmRequest,
    LlmResponse,
    Service,
    Usage,
    is_capped,
    within_cap,
)

Expand = Callable[[LlmRequest], Sequence[LlmRequest]]
MARGIN = 2
"""No reasoning is expected to be more than so many times as long as the longest so far."""


class CachedLlm:
    def __init__(
        self,
        checkpoint: Checkpoint,
        settings: LlmSettings,
        template: PromptTemplate,
        identity: Callable[[LlmRequest], list[object]],
        *,
        device: Device,
        seed: int,
        service: Service | None = None,
        cache: AnswerCache | None = None,
        spent: Usage | None = None,
    ) -> None:
        """`identity` gives all that can change the answer to a question.

        `service` is what is known of a server. `spent` has already gone from the spending cap.
        """
        self._checkpoint, self._settings, self._template = checkpoint, settings, template
        self._identity, self._device, self.seed = identity, device, seed
        self.service, self._cache, self._spent = service, cache or AnswerCache(), spent or Usage()
        self._reasons = bool(service and service.reasoning)
        self._most_room = settings.max_reasoning_tokens if service else 0
        self._overrun = 0
        """The longest reply that has passed its limit. Some servers do not limit the reasoning."""
        self.examples_left = 0
        """Of the caller's job. A local model prepares a quicker form of itself only for many."""
        self._keys: dict[LlmRequest, str] = {}
        self._billed: dict[str, Usage] = {}

    def find(self, question: LlmRequest) -> LlmResponse | None:
        """None while the question is still to be asked, or to be asked again."""
        answer = self._cache.find(self._key(question))
        if answer is None or answer.discarded:
            return None
        if answer.room is None:
            return None if self._backend.may_be_misread(question, answer) else answer
        return None if answer.unfinished and answer.room < self._most_room else answer

    def unanswered(self, questions: Iterable[LlmRequest]) -> list[LlmRequest]:
        return [question for question in questions if self.find(question) is None]

    def ask(self, cases: Sequence[LlmRequest], needed: Expand, possible: Expand) -> bool:
        """Get the answers that each case needs, which may depend on others. False once the cap is reached."""
        while waiting := [case for case in cases if self.unanswered(needed(case))]:
            room, count = self._affordable([self.unanswered(possible(case)) for case in waiting])
            if not count:
                return False
            questions = (one for case in waiting[:count] for one in self.unanswered(needed(case)))
            distinct = {self._key(one): self._with_room(one, room) for one in questions}
            self._backend.answer(list(distinct.values()), self._keep)
        return True

    def learn_from(self, questions: Iterable[LlmRequest]) -> None:
        """A model may reason on the examples although it did not in the trial."""
        self._reasons |= any(answer.reasoning for answer in filter(None, map(self.find, questions)))

    def bill(self, question: LlmRequest) -> Usage:
        """What its tries have cost this run since the last call, so the first of duplicates bears it all."""
        if (answer := self._cache.find(key := self._key(question))) is None:
            return Usage()
        before, self._billed[key] = self._billed.get(key, Usage()), answer.usage
        return answer.usage - before

    def is_inherited(self, question: LlmRequest) -> bool:
        return self._key(question) in self._cache.inherited

    def discard(self, question: LlmRequest) -> None:
        if answer := self.find(question):
            self._cache.add(self._key(question), answer.model_copy(update={"discarded": True}))

    @cached_property
    def _backend(self) -> Backend:
        """Loaded only if there is something to ask."""
        if self.service:
            from urc2_tasks.models.llm.openai_backend import ServedBackend

            return ServedBackend(self.service, self._settings, self._template, self.seed)
        from urc2_tasks.models.llm.hf_backend import LocalBackend

        return LocalBackend(
            self._checkpoint,
            self._settings,
            self._template,
            self._device,
            self.seed,
            lambda: self.examples_left,
        )

    def _key(self, question: LlmRequest) -> str:
        if question not in self._keys:
            added = self._settings.request_fields if self.service else {}
            parts = self._identity(question) + [added] * bool(added)
            self._keys[question] = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
        return self._keys[question]

    def _keep(self, question: LlmRequest, answer: LlmResponse) -> bool:
        earlier = self._cache.find(key := self._key(question))
        usage = answer.usage + earlier.usage if earlier else answer.usage
        self._cache.add(key, answer.model_copy(update={"usage": usage, "room": question.room}))
        return not is_capped(self._settings) or answer.reasoning <= self._at_most(question).completion_tokens

    def _with_room(self, question: LlmRequest, room: int) -> LlmRequest:
        earlier = self._cache.find(self._key(question))
        needs_it = self._reasons or (earlier and (earlier.unfinished or earlier.room))
        return replace(question, room=room if needs_it else 0)

    def _at_most(self, question: LlmRequest) -> Usage:
        bound = self._backend.at_most(question)
        return replace(bound, completion_tokens=max(bound.completion_tokens, MARGIN * self._overrun))

    def _affordable(self, cases: Sequence[list[LlmRequest]]) -> tuple[int, int]:
        """The room for reasoning, and how many cases stay within the cap if each costs its worst."""
        if not is_capped(self._settings):
            return self._most_room, len(cases)
        answers, limit = self._cache.answers.values(), self._settings.max_new_tokens
        self._overrun = max(
            (one.reasoning for one in answers if one.reasoning > limit + (one.room or 0)), default=0
        )
        if count := self._within_cap(cases, self._most_room):
            return self._most_room, count
        return next(
            ((room, 1) for room in self._less_room(cases[0]) if self._within_cap(cases[:1], room)), (0, 0)
        )

    def _within_cap(self, cases: Sequence[list[LlmRequest]], room: int) -> int:
        usage = self._spent + self._cache.usage
        for position, questions in enumerate(cases):
            usage = sum((self._at_most(self._with_room(one, room)) for one in questions), usage)
            if not within_cap(usage, self._settings):
                return position
        return len(cases)

    def _less_room(self, questions: list[LlmRequest]) -> Iterator[int]:
        """Near the cap a case may do with less, though not with as little as it has already run out of."""
        tried = filter(None, (self._cache.find(self._key(one)) for one in questions))
        too_little = max((one.room or 0 for one in tried if one.unfinished), default=0)
        usual = [one.reasoning for one in self._cache.answers.values()]
        least = max(
            LEAST_ROOM, too_little + 1, MARGIN * max([*usual, self.service.reasoning if self.service else 0])
        )
        room = self._most_room
        while (room := room // 2) >= least:
            yield room
