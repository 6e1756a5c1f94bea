"""The transformers back end: fit each question to the model's window, and sample or read its answer."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property

from urc2_tasks.config import Device, LlmSettings
from urc2_tasks.errors import InputError
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.llm.hf_generate import LocalLlm
from urc2_tasks.models.llm.hf_logprobs import LabelScorer
from urc2_tasks.models.llm.int8_reading import Int8Reader
from urc2_tasks.models.llm.prompts import Prompt, PromptTemplate
from urc2_tasks.models.llm.types import PROMPT_TOO_LONG, Keep, LlmRequest, LlmResponse, Usage

log = logging.getLogger(__name__)


class LocalBackend:
    def __init__(
        self,
        checkpoint: Checkpoint,
        settings: LlmSettings,
        template: PromptTemplate,
        device: Device,
        seed: int,
        examples_left: Callable[[], int],
    ) -> None:
        self._settings, self._template, self._examples_left = settings, template, examples_left
        self._llm = LocalLlm(checkpoint, settings, device=device, seed=seed)
        if template is not template.unguided and not self._llm.fits(template.without_example):
            log.warning("The guidelines do not fit in the window of %s, and are left out.", checkpoint.source)
            self._template = template.unguided
        for reply in template.replies:
            if (read := template.members(self._llm.spell(reply))) is None or read != template.members(reply):
                raise InputError(
                    f"The tokenizer of {checkpoint.source} cannot write the answer {reply}. Set "
                    'llm.answer_format = "plain" if it lacks braces, or give other words in llm.answers.'
                )

    def at_most(self, question: LlmRequest) -> Usage:
        prompt, fits = self._fit(question)
        written = 0 if question.draw is None else self._settings.samples * self._settings.max_new_tokens
        return Usage(len(self._llm.encode(prompt)), written) if fits else Usage()

    def answer(self, questions: Sequence[LlmRequest], keep: Keep) -> None:
        # Prompts with the options in one order begin alike, and are read together.
        for rotation in sorted({question.rotation for question in questions}):
            self._answer([question for question in questions if question.rotation == rotation], keep)

    def may_be_misread(self, question: LlmRequest, answer: LlmResponse) -> bool:
        return self._llm.reasons

    def _answer(self, questions: Sequence[LlmRequest], keep: Keep) -> None:
        fitted = [self._fit(question) for question in questions]
        asked = list(dict.fromkeys(prompt for prompt, fits in fitted if fits))
        ask = self._read if self._settings.reads_probabilities else self._sample
        answers = dict(zip(asked, ask(asked), strict=True))
        for question, (prompt, fits) in zip(questions, fitted, strict=True):
            too_long = LlmResponse(prompt_hash=prompt.digest, failure=PROMPT_TOO_LONG)
            keep(question, answers[prompt] if fits else too_long)

    def _fit(self, question: LlmRequest) -> tuple[Prompt, bool]:
        for prompt in question.prompts(self._template):
            if self._llm.fits(prompt):
                return prompt, True
        return prompt, False

    def _sample(self, prompts: list[Prompt]) -> list[LlmResponse]:
        return [
            LlmResponse(
                prompt_hash=prompt.digest,
                texts=drawn.answers,
                usage=Usage(drawn.prompt_tokens, drawn.completion_tokens),
            )
            for prompt, drawn in zip(
                prompts, self._llm.sample(prompts, self._template.is_complete), strict=True
            )
        ]

    @cached_property
    def _reader(self) -> LabelScorer | Int8Reader:
        reader = LabelScorer(self._llm, self._template.spellings())
        return Int8Reader(reader, self._examples_left) if self._settings.precision == "auto" else reader

    def _read(self, prompts: list[Prompt]) -> list[LlmResponse]:
        encoded = [self._llm.encode(prompt) for prompt in prompts]
        return [
            LlmResponse(
                prompt_hash=prompt.digest,
                texts=[max(reading.shares, key=reading.shares.__getitem__)],
                shares=reading.shares,
                coverage=reading.coverage,
                usage=Usage(len(tokens), 0),
            )
            for prompt, tokens, reading in zip(prompts, encoded, self._reader.read(encoded), strict=True)
        ]
