"""The LLM lane: put each example to the model, within the spending cap, and turn answers into verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from urc2_tasks.config import Anchor, LlmSettings
from urc2_tasks.methods.self_consistency import NO_CLASS, accepted, over_orders, smoothed, tally
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.llm.client import CachedLlm
from urc2_tasks.models.llm.health import FEWEST, Attempt, Health, warn
from urc2_tasks.models.llm.prompts import PromptTemplate, reason_in
from urc2_tasks.models.llm.reasoning import without_reasoning
from urc2_tasks.models.llm.types import OVER_SPENDING_CAP, LlmRequest, LlmResponse, Usage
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
    """One for each sample, or for each order of the options."""
    label: int
    """The position of the accepted class, or -1."""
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
        self._template, self._classes = PromptTemplate(settings, task, guidelines), len(task.classes)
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

    def _readings(self, case: LlmRequest) -> list[LlmRequest]:
        turns = self._template.rotations if self._reads else []
        return [replace(case, rotation=turn, explains=self._gives_reasons and not turn) for turn in turns]

    def _draws(self, case: LlmRequest) -> list[LlmRequest]:
        if not self._llm.service:
            return [] if self._reads else [replace(case, draw=0)]
        # Not every server can give several samples for one request.
        turns, explains = self._template.rotations, self._gives_reasons and not self._reads
        return [
            replace(case, draw=n, rotation=turns[n % len(turns)], explains=explains and not n)
            for n in range(self._settings.samples)
        ]

    def _questions(self, case: LlmRequest) -> list[LlmRequest]:
        """Those that the case needs, as far as the answers so far show."""
        if not self._reads:
            return self._draws(case)
        readings = self._readings(case)
        answers = list(filter(None, map(self._llm.find, readings)))
        unread = len(answers) == len(readings) and not any(one.shares or one.failure for one in answers)
        return readings + self._draws(case) if unread and self._counts(answers).any() else readings

    def _possible(self, case: LlmRequest) -> list[LlmRequest]:
        return self._readings(case) + self._draws(case)

    def _is_open(self, case: LlmRequest) -> bool:
        return bool(self._llm.unanswered(self._questions(case)))

    def _found(self, case: LlmRequest) -> dict[LlmRequest, LlmResponse]:
        return {one: answer for one in self._questions(case) if (answer := self._llm.find(one))}

    def _attempt(self, case: LlmRequest) -> Attempt:
        found = self._found(case)
        meant = [one for one in found.values() if one.coverage is None or one.coverage >= LEAST_COVERAGE]
        return Attempt(found, names_a_class=bool(self._counts(meant).any()))

    def _counts(self, answers: Sequence[LlmResponse]) -> np.ndarray:
        named = [self._template.parse(text, cut_short=one.cut_short) for one in answers for text in one.texts]
        return tally(np.array(named), self._classes)

    def _verdict(self, case: LlmRequest) -> Verdict:
        found, usage = self._found(case), sum(map(self._llm.bill, self._questions(case)), Usage())
        failures = [answer.failure for answer in found.values() if answer.failure]
        failure = OVER_SPENDING_CAP if self._is_open(case) else next(iter(failures), None)
        drawn = [answer for one, answer in found.items() if one.draw is not None]
        answers = [] if failure else drawn or list(found.values())
        label, counts, probabilities = self._weigh(answers)
        written = [] if failure else [text for answer in found.values() for text in answer.texts]
        hashes = [answer.prompt_hash for answer in found.values()]
        return Verdict(
            prompt_hash=hashes[0] if hashes else next(case.prompts(self._template)).digest,
            answers=[without_reasoning(text) for answer in answers for text in answer.texts],
            label=int(label),
            counts=counts.tolist(),
            probabilities=None if probabilities is None else probabilities.tolist(),
            coverage=answers[0].coverage if answers else None,
            failure=failure,
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
            cost=usage.cost(self._settings) if usage.total else 0.0,
            explanation=next(filter(None, map(reason_in, written)), ""),
        )

    def _weigh(
        self, answers: Sequence[LlmResponse]
    ) -> tuple[np.ndarray | int, np.ndarray, np.ndarray | None]:
        """The accepted class, the counts and the probabilities."""
        settings, replies = self._settings, self._template.replies
        # Summed in an order of their own, so that not even the rounding depends on the dataset's.
        if read := [[one.shares[reply] for reply in sorted(replies)] for one in answers if one.shares]:
            shares = over_orders(np.array(read))[np.argsort(np.argsort(replies))]
            return accepted(shares, 1, settings.agreement), shares, shares
        counts = self._counts(answers)
        if not counts.any():
            return NO_CLASS, counts, None
        return accepted(counts, settings.samples, settings.agreement), counts, smoothed(counts)
