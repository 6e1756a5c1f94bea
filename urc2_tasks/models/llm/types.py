"""What passes between the LLM's callers and its back ends: requests, responses and their tokens."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pydantic import BaseModel, ConfigDict

from urc2_tasks.config import Anchor, LlmSettings
from urc2_tasks.models.llm.prompts import Prompt, PromptTemplate

PRICED_PER = 1_000_000
PROMPT_TOO_LONG, REFUSED, OVER_SPENDING_CAP = "prompt_too_long", "refused_by_server", "over_spending_cap"
LEAST_ROOM = 512
"""Fewer tokens are of no use to a model that reasons."""


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens, self.completion_tokens + other.completion_tokens
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return self + Usage(-other.prompt_tokens, -other.completion_tokens)

    @property
    def total(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def cost(self, settings: LlmSettings) -> float | None:
        """None without prices."""
        if settings.prompt_price is None or settings.completion_price is None:
            return None
        prompts = self.prompt_tokens * settings.prompt_price
        return (prompts + self.completion_tokens * settings.completion_price) / PRICED_PER


def is_capped(settings: LlmSettings) -> bool:
    return settings.max_cost is not None or settings.max_total_tokens is not None


def within_cap(usage: Usage, settings: LlmSettings) -> bool:
    tokens = math.inf if settings.max_total_tokens is None else settings.max_total_tokens
    money = math.inf if settings.max_cost is None else settings.max_cost
    return usage.total <= tokens and (usage.cost(settings) or 0.0) <= money


class Service(BaseModel):
    """What a trial before the run found out about an OpenAI-compatible server."""

    model_config = ConfigDict(frozen=True)

    served: str = ""
    """The model's name as the server reports it, which may be more exact than the one asked for."""
    has_logprobs: bool = False
    refuses: tuple[str, ...] = ()
    """The parameters of a request that it rejects."""
    top_logprobs: int = 20
    """How many alternatives it lists for a token."""
    reasoning: int = 0
    """The length of the trial's reply in tokens, if the model reasoned before it answered."""
    opens_reasoning: bool = False
    """Its chat template opens the reasoning block, so a reply shows only where that ends."""
    is_ollama: bool = False
    trial: Usage = Usage()
    """What the trial used. Its prompt tokens also bound those that the server adds to any prompt."""


@dataclass(frozen=True)
class LlmRequest:
    texts: tuple[str, ...]
    shots: tuple[Anchor, ...]
    rotation: int = 0
    draw: int | None = None
    """Numbers a request for samples. None asks for probabilities."""
    room: int = field(default=0, compare=False)
    """The tokens allowed for reasoning, beside those of the answer."""
    explains: bool = field(default=False, compare=False)
    """Whether it asks for a reason too. A cached answer that has none will do."""

    def prompts(self, template: PromptTemplate) -> Iterator[Prompt]:
        """With ever fewer shots: the least similar go first, and the anchors last.

        If the guidelines do not fit even then, they go, and the shots come back.
        """
        for one in dict.fromkeys([template, template.unguided]):
            for kept in range(len(self.shots), -1, -1):
                yield one.prompt(self.texts, self.shots[:kept], self.rotation, explains=self.explains)


class LlmResponse(BaseModel):
    prompt_hash: str
    texts: list[str] = []
    """What the model wrote; for a local model's probabilities, its likeliest reply."""
    cut_short: bool = False
    shares: dict[str, float] | None = None
    """The probability of each reply, if it could be read."""
    coverage: float | None = None
    """How much of a local model's probability went to any reply at all."""
    usage: Usage = Usage()
    failure: str | None = None
    detail: str = ""
    """Why a server refused, in its own words."""
    room: int | None = None
    """The question's. An answer without it was cached by a version that knew nothing of reasoning."""
    reasoning: int = 0
    """The length of the reply in tokens, if the model reasoned."""
    unfinished: bool = False
    """The tokens ran out during the reasoning."""
    discarded: bool = False
    """The question is to be asked again. The answer is kept for what it cost."""


Keep = Callable[[LlmRequest, LlmResponse], bool]
"""Returns False when the questions that have not been sent yet should be left."""


class Backend(Protocol):
    def at_most(self, question: LlmRequest) -> Usage:
        """No answer to the question uses more."""

    def answer(self, questions: Sequence[LlmRequest], keep: Keep) -> None:
        """Hand over each answer as it comes, perhaps from another thread, so that an error loses none."""

    def may_be_misread(self, question: LlmRequest, answer: LlmResponse) -> bool:
        """Whether an answer that has no `room` may have been cut short, or read in the wrong place."""


class AnswerCache:
    """Answers by key. This one forgets them with the process."""

    def __init__(self) -> None:
        self.answers: dict[str, LlmResponse] = {}
        """Those looked up or added so far. One that costs this run nothing has no usage."""
        self.inherited: set[str] = set()
        """The keys of those that another run asked for."""

    def find(self, key: str) -> LlmResponse | None:
        return self.answers.get(key)

    def add(self, key: str, answer: LlmResponse) -> None:
        self.answers[key] = answer
        self.inherited.discard(key)

    @property
    def usage(self) -> Usage:
        return sum((answer.usage for answer in self.answers.values()), Usage())
