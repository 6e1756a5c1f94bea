"""The LLM lane: put each example to the model, within the spending cap, and turn answers into verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from urc2_tasks.config import Anchor, LlmSettings
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.llm.client import CachedLlm
from urc2_tasks.models.llm.health import FEWEST, Attempt, Health, warn
from urc2_tasks.models.llm.prompts import reason_in, swapped
from urc2_tasks.models.llm.reasoning import without_reasoning
from urc2_tasks.models.llm.set_prompts import template_for
from urc2_tasks.models.llm.types import OVER_SPENDING_CAP, LlmRequest, LlmResponse, Usage
from urc2_tasks.models.llm.weighing import named_in, weigh
from urc2_tasks.task import Progress, Task

READING = {"backend", "load_in_8bit", "precision", "max_prompt_tokens", "max_new_tokens"}
SAMPLING = READING | {"samples", "temperature", "top_p"}
"""The settings that can change the answer to one prompt."""
REQUESTS_PER_THREAD = 4
"""At least so many in a chunk, as the threads fall idle at its end."""
LEAST_COVERAGE = 0.01
"""A local model that gives all the classes together less was about to write something else."""


@dataclass(frozen=True)
class Verdict:
    prompt_hash: str
    answers: list[str]
    """One for each sample, or for each order of the options. A preference has those of both its orders."""
    label: int
    """The position of the accepted class, or -1. A set has the classes that are likelier than not."""
    counts: list[float]
    """How many samples named each class; where probabilities were read, those."""
    probabilities: list[float] | None
    coverage: float | None
    failure: str | None
    """Why there are no answers."""
    prompt_tokens: int
    completion_tokens: int
    cost: float | None
    explanation: str
    """The reason that it gave, if any."""


class Adjudicator:
    def __init__(
        self,
        checkpoint: Checkpoint,
        task: Task,
        settings: LlmSettings,
        gives_up: bool = True,
        *,
        guidelines: str = "",
        gives_reasons: bool = False,
        **client: Any,
    ) -> None:
        """`client` is for `CachedLlm`. With `gives_up`, answers of no use raise `UselessLlmError`."""
        self._checkpoint, self._settings, self._gives_up = checkpoint, settings, gives_up
        self._template, self._task = template_for(settings, task, guidelines), task
        self._gives_reasons = gives_reasons
        self._llm = llm = CachedLlm(checkpoint, settings, self._template, self._identity, **client)
        self._reads = settings.reads_probabilities and (llm.service is None or llm.service.has_logprobs)

    def judge(
        self,
        texts: Sequence[Sequence[str]],
        shots: Sequence[Sequence[Anchor]],
        progress: Progress = lambda done, total: None,
    ) -> list[Verdict]:
        """In the order given, so the spending cap cuts off the last."""
        cases = [LlmRequest(tuple(its), tuple(shown)) for its, shown in zip(texts, shots, strict=True)]
        # Looking all up first puts everything that an earlier attempt paid for against the cap.
        health = Health(self._llm)
        health.distrust([self._attempt(case) for case in cases if not self._is_open(case)])
        self._ask(cases, health, progress)
        progress(len(cases), len(cases))
        warn([self._attempt(case) for case in cases if not self._is_open(case)])
        return [self._verdict(case) for case in cases]

    def _ask(self, cases: Sequence[LlmRequest], health: Health, progress: Progress) -> None:
        """A server gets the first few on their own, to show how it answers before much is spent."""
        threads, first = (self._settings.concurrency, FEWEST) if self._llm.service else (0, 0)
        size = max(self._settings.chunk_size, REQUESTS_PER_THREAD * threads)
        parts = [list(filter(self._is_open, part)) for part in (cases[:first], cases[first:])]
        done = len(cases) - sum(map(len, parts))
        for waiting in parts:
            for chunk in (waiting[start : start + size] for start in range(0, len(waiting), size)):
                progress(done, len(cases))
                self._llm.examples_left = len(cases) - done
                is_within_cap = self._llm.ask(chunk, self._questions, self._possible)
                if self._gives_up:
                    health.check([self._attempt(case) for case in chunk if not self._is_open(case)])
                if not is_within_cap:
                    return
                done += len(chunk)
            self._llm.learn_from([one for case in cases[:first] for one in self._questions(case)])

    def _identity(self, question: LlmRequest) -> list[object]:
        reads = question.draw is None
        return [
            *(
                self._checkpoint.digest,
                next(replace(question, explains=False).prompts(self._template)).digest,
            ),
            sorted(self._template.replies),
            self._settings.model_dump(include=READING if reads else SAMPLING),
            None if reads else (self._llm.seed, question.draw),
        ]

    def _orders(self, case: LlmRequest) -> list[LlmRequest]:
        """Only the first may ask for a reason, which then speaks of the answers as they are stored."""
        others = [replace(case, texts=swapped(case.texts))] if self._task.kind == "preference" else []
        return [replace(case, explains=self._gives_reasons), *others]

    def _readings(self, case: LlmRequest) -> list[LlmRequest]:
        turns, orders = self._template.rotations if self._reads else [], self._orders(case)
        return [replace(one, rotation=n, explains=one.explains and not n) for one in orders for n in turns]

    def _draws(self, case: LlmRequest) -> list[LlmRequest]:
        turns, orders = self._template.rotations, self._orders(case)
        if not self._llm.service:
            return [] if self._reads else [replace(one, draw=0, explains=False) for one in orders]
        # Not every server can give several samples for one request.
        return [
            replace(
                one, draw=n, rotation=turns[n % len(turns)], explains=one.explains and not (n or self._reads)
            )
            for one in orders
            for n in range(self._settings.samples)
        ]

    def _questions(self, case: LlmRequest) -> list[LlmRequest]:
        """Those that the case needs, as far as the answers so far show."""
        if not self._reads:
            return self._draws(case)
        readings = self._readings(case)
        found = {one: answer for one in readings if (answer := self._llm.find(one)) and not answer.failure}
        if len(found) < len(set(readings)):
            return readings
        orders = self._by_order(case, found)
        is_unread = not all(any(one.shares for one in answers) for answers in orders)
        return readings + self._draws(case) if is_unread and self._all_name_a_class(orders) else readings

    def _possible(self, case: LlmRequest) -> list[LlmRequest]:
        return self._readings(case) + self._draws(case)

    def _is_open(self, case: LlmRequest) -> bool:
        return bool(self._llm.unanswered(self._questions(case)))

    def _found(self, case: LlmRequest) -> dict[LlmRequest, LlmResponse]:
        return {one: answer for one in self._questions(case) if (answer := self._llm.find(one))}

    def _attempt(self, case: LlmRequest) -> Attempt:
        """Failures come last, which is where the cause is looked for."""
        found = dict(sorted(self._found(case).items(), key=lambda pair: bool(pair[1].failure)))
        meant = {
            key: one for key, one in found.items() if one.coverage is None or one.coverage >= LEAST_COVERAGE
        }
        return Attempt(found, names_a_class=self._all_name_a_class(self._by_order(case, meant)))

    def _by_order(self, case: LlmRequest, found: dict[LlmRequest, LlmResponse]) -> list[list[LlmResponse]]:
        return [[found[key] for key in found if key.texts == one.texts] for one in self._orders(case)]

    def _all_name_a_class(self, orders: Sequence[Sequence[LlmResponse]]) -> bool:
        return all(named_in(answers, self._template) for answers in orders)

    def _verdict(self, case: LlmRequest) -> Verdict:
        found, usage = self._found(case), sum(map(self._llm.bill, self._questions(case)), Usage())
        failures = [answer.failure for answer in found.values() if answer.failure]
        failure = OVER_SPENDING_CAP if self._is_open(case) else next(iter(failures), None)
        drawn = {one: answer for one, answer in found.items() if one.draw is not None}
        orders = self._by_order(case, {} if failure else drawn or found)
        answers = [answer for its in orders for answer in its]
        label, counts, probabilities = weigh(orders, self._template, self._task, self._settings)
        written = [] if failure else [text for answer in found.values() for text in answer.texts]
        hashes = [answer.prompt_hash for answer in found.values()]
        return Verdict(
            prompt_hash=hashes[0] if hashes else next(case.prompts(self._template)).digest,
            answers=[without_reasoning(text) for answer in answers for text in answer.texts],
            label=label,
            counts=counts.tolist(),
            probabilities=None if probabilities is None else probabilities.tolist(),
            coverage=answers[0].coverage if answers else None,
            failure=failure,
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
            cost=usage.cost(self._settings) if usage.total else 0.0,
            explanation=next(filter(None, map(reason_in, written)), ""),
        )
