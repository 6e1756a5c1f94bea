"""The LLM lane: ask about each example several times, and accept a class that enough samples name."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from urc2_tasks.config import Anchor, Device, LlmSettings
from urc2_tasks.errors import InputError
from urc2_tasks.methods.consensus import accepted, tally
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.llm import LocalLlm, Samples
from urc2_tasks.models.prompts import Prompt, Wording
from urc2_tasks.models.retrieval import choose_demonstrations
from urc2_tasks.task import Task

__all__ = ["Adjudicator", "Verdict", "choose_demonstrations"]

PROMPT_TOO_LONG = "prompt_too_long"


@dataclass(frozen=True)
class Verdict:
    prompt_hash: str
    answers: list[str]
    """The samples, as the model wrote them."""
    label: int
    """The position of the accepted class, or -1."""
    counts: list[int]
    """How many samples named each class."""
    failure: str | None
    """Why the model was not asked. Then there are no answers, and no tokens were spent."""
    prompt_tokens: int
    completion_tokens: int


class Adjudicator:
    def __init__(
        self, checkpoint: Checkpoint, task: Task, settings: LlmSettings, *, device: Device, seed: int
    ) -> None:
        self._settings, self._classes = settings, len(task.classes)
        self._wording = Wording(settings, task)
        self._llm = LocalLlm(checkpoint, settings, device=device, seed=seed)
        for position, reply in enumerate(self._wording.replies):
            if self._wording.parse(self._llm.spell(reply)) != position:
                raise InputError(
                    f"The tokenizer of {checkpoint.source} cannot write the answer {reply}. Set "
                    'llm.answer_format = "plain" if it lacks braces, or give other words in llm.answers.'
                )

    def judge(self, texts: Sequence[Sequence[str]], shots: Sequence[Sequence[Anchor]]) -> list[Verdict]:
        fitted = [self._fit(*example) for example in zip(texts, shots, strict=True)]
        asked = list(dict.fromkeys(prompt for prompt, fits in fitted if fits))
        drawn = dict(zip(asked, self._llm.sample(asked, self._wording.is_complete), strict=True))
        return [self._verdict(prompt, drawn.get(prompt)) for prompt, _ in fitted]

    def _fit(self, texts: Sequence[str], shots: Sequence[Anchor]) -> tuple[Prompt, bool]:
        """Drop shots from the end, so the least similar go first and the anchors last, until it fits."""
        for kept in range(len(shots), -1, -1):
            prompt = self._wording.prompt(texts, shots[:kept])
            if self._llm.fits(prompt):
                return prompt, True
        return prompt, False

    def _verdict(self, prompt: Prompt, drawn: Samples | None) -> Verdict:
        samples = drawn or Samples(answers=[], prompt_tokens=0, completion_tokens=0)
        counts = tally(np.array([self._wording.parse(answer) for answer in samples.answers]), self._classes)
        return Verdict(
            prompt_hash=prompt.digest,
            answers=samples.answers,
            label=int(accepted(counts, self._settings.samples, self._settings.agreement)),
            counts=counts.tolist(),
            failure=None if drawn else PROMPT_TOO_LONG,
            prompt_tokens=samples.prompt_tokens,
            completion_tokens=samples.completion_tokens,
        )
