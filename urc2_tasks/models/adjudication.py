"""The LLM lane: put each example to the model, within the spending cap, and turn answers into verdicts."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from urc2_tasks.config import Anchor, Device, LlmSettings
from urc2_tasks.methods.consensus import NO_CLASS, accepted, over_orders, smoothed, tally
from urc2_tasks.models.backends import open_backend
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.prompts import Wording
from urc2_tasks.models.questions import OVER_SPENDING_CAP, Answer, Backend, Book, Question
from urc2_tasks.models.service import Service
from urc2_tasks.models.spending import Usage, is_capped, within_cap
from urc2_tasks.task import Progress, Task

READING = {"backend", "load_in_8bit", "precision", "max_prompt_tokens", "max_new_tokens"}
SAMPLING = READING | {"samples", "temperature", "top_p"}
"""The settings that can change the answer to one prompt."""
REQUESTS_PER_THREAD = 4
"""At least so many in a chunk, as the threads fall idle at its end."""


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


class Adjudicator:
    def __init__(
        self,
        checkpoint: Checkpoint,
        task: Task,
        settings: LlmSettings,
        *,
        device: Device,
        seed: int,
        service: Service | None = None,
        book: Book | None = None,
        spent: Usage | None = None,
    ) -> None:
        """`service` is what is known of a server. `spent` has already gone from the spending cap."""
        self._checkpoint, self._settings, self._device, self._seed = checkpoint, settings, device, seed
        self._service, self._book, self._spent = service, book or Book(), spent or Usage()
        self._wording, self._classes = Wording(settings, task), len(task.classes)
        self._reads = settings.reads_probabilities and (service is None or service.has_logprobs)
        self._keys: dict[Question, str] = {}

    def judge(
        self,
        texts: Sequence[Sequence[str]],
        shots: Sequence[Sequence[Anchor]],
        progress: Progress = lambda done, total: None,
    ) -> list[Verdict]:
        """In the order given, so the spending cap cuts off the last."""
        cases = [Question(tuple(its), tuple(shown)) for its, shown in zip(texts, shots, strict=True)]
        # Looking all up first puts everything that an earlier attempt paid for against the cap.
        waiting = [case for case in cases if self._open(case)]
        while chunk := self._affordable(waiting):
            progress(len(cases) - len(waiting), len(cases))
            while questions := {self._key(one): one for case in chunk for one in self._open(case)}:
                self._backend.answer(list(questions.values()), self._keep)
            waiting = waiting[len(chunk) :]
        progress(len(cases), len(cases))
        billed: set[str] = set()
        return [self._verdict(case, billed) for case in cases]

    @cached_property
    def _backend(self) -> Backend:
        """Loaded only if there is something to ask."""
        return open_backend(
            self._checkpoint, self._service, self._settings, self._wording, self._device, self._seed
        )

    def _keep(self, question: Question, answer: Answer) -> None:
        self._book.add(self._key(question), answer)

    def _find(self, question: Question) -> Answer | None:
        return self._book.find(self._key(question))

    def _key(self, question: Question) -> str:
        if question not in self._keys:
            reads = question.draw is None
            parts = [
                *(self._checkpoint.digest, next(question.prompts(self._wording)).digest),
                sorted(self._wording.replies),
                self._settings.model_dump(include=READING if reads else SAMPLING),
                None if reads else (self._seed, question.draw),
            ]
            self._keys[question] = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
        return self._keys[question]

    def _readings(self, case: Question) -> list[Question]:
        return [replace(case, rotation=turn) for turn in self._wording.rotations] if self._reads else []

    def _draws(self, case: Question) -> list[Question]:
        if not self._service:
            return [] if self._reads else [replace(case, draw=0)]
        # Not every server can give several samples for one request.
        turns = self._wording.rotations
        return [replace(case, draw=n, rotation=turns[n % len(turns)]) for n in range(self._settings.samples)]

    def _questions(self, case: Question) -> list[Question]:
        """Those that the case needs, as far as the answers so far show."""
        if not self._reads:
            return self._draws(case)
        readings = self._readings(case)
        answers = list(filter(None, map(self._find, readings)))
        unread = len(answers) == len(readings) and not any(one.shares or one.failure for one in answers)
        return readings + self._draws(case) if unread and self._counts(answers).any() else readings

    def _open(self, case: Question) -> list[Question]:
        return [question for question in self._questions(case) if self._find(question) is None]

    def _affordable(self, waiting: Sequence[Question]) -> Sequence[Question]:
        """The next chunk: cases that stay within the cap even if each of them costs the most that it can."""
        threads = self._settings.concurrency if self._service else 0
        chunk = waiting[: max(self._settings.chunk_size, REQUESTS_PER_THREAD * threads)]
        if not is_capped(self._settings):
            return chunk
        usage = self._spent + self._book.usage
        for position, case in enumerate(chunk):
            possible = self._readings(case) + self._draws(case) if self._open(case) else []
            unasked = (question for question in possible if self._find(question) is None)
            usage = sum(map(self._backend.at_most, unasked), usage)
            if not within_cap(usage, self._settings):
                return chunk[:position]
        return chunk

    def _counts(self, answers: Sequence[Answer]) -> np.ndarray:
        named = [self._wording.parse(text, cut_short=one.cut_short) for one in answers for text in one.texts]
        return tally(np.array(named), self._classes)

    def _verdict(self, case: Question, billed: set[str]) -> Verdict:
        found = {one: answer for one in self._questions(case) if (answer := self._find(one))}
        # Duplicates share their answers, and the first of them bears the cost.
        usage = sum((answer.usage for one, answer in found.items() if self._key(one) not in billed), Usage())
        billed.update(map(self._key, found))
        failures = [answer.failure for answer in found.values() if answer.failure]
        failure = OVER_SPENDING_CAP if self._open(case) else next(iter(failures), None)
        drawn = [answer for one, answer in found.items() if one.draw is not None]
        answers = [] if failure else drawn or list(found.values())
        label, counts, probabilities = self._weigh(answers)
        hashes = [answer.prompt_hash for answer in found.values()]
        return Verdict(
            prompt_hash=hashes[0] if hashes else next(case.prompts(self._wording)).digest,
            answers=[text for answer in answers for text in answer.texts],
            label=int(label),
            counts=counts.tolist(),
            probabilities=None if probabilities is None else probabilities.tolist(),
            coverage=answers[0].coverage if answers else None,
            failure=failure,
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
            cost=usage.cost(self._settings) if usage.total else 0.0,
        )

    def _weigh(self, answers: Sequence[Answer]) -> tuple[np.ndarray | int, np.ndarray, np.ndarray | None]:
        """The accepted class, the counts and the probabilities."""
        settings, replies = self._settings, self._wording.replies
        # Summed in an order of their own, so that not even the rounding depends on the dataset's.
        if read := [[one.shares[reply] for reply in sorted(replies)] for one in answers if one.shares]:
            shares = over_orders(np.array(read))[np.argsort(np.argsort(replies))]
            return accepted(shares, 1, settings.agreement), shares, shares
        counts = self._counts(answers)
        if not counts.any():
            return NO_CLASS, counts, None
        return accepted(counts, settings.samples, settings.agreement), counts, smoothed(counts)
