"""The back end for an OpenAI-compatible server: a bounded number of requests at once."""

import hashlib
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from urc2_tasks.config import LlmSettings
from urc2_tasks.errors import InputError, did_you_mean
from urc2_tasks.models.llm.openai_chat import (
    SHOWN_CHARACTERS,
    TOO_LONG,
    Chat,
    RejectedError,
    Reply,
    TimedOutError,
    UnreachableError,
)
from urc2_tasks.models.llm.openai_logprobs import after_reasoning, read_shares
from urc2_tasks.models.llm.prompts import MOST_REASON_TOKENS, Prompt, PromptTemplate
from urc2_tasks.models.llm.reasoning import without_reasoning
from urc2_tasks.models.llm.types import (
    LEAST_ROOM,
    PROMPT_TOO_LONG,
    REFUSED,
    Keep,
    LlmRequest,
    LlmResponse,
    Service,
    Usage,
    within_cap,
)

MOST_TOKENS_AROUND_A_TURN = 16
SMALLEST_WINDOW = 4096
"""Ollama's default. It cuts a longer prompt without a word."""
LEAST_AFTER_A_CUT = 1000
"""It leaves half of the window. A lower count is that of a server which omits cached tokens."""
AT_LEAST_A_TOKEN = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]{3}|[^\s\u3040-\u30ff\u4e00-\u9fff]+")
"""A word, or three characters of Chinese or Japanese."""
# The server's tokenizer is unknown, so anything shaped like a control token is broken up with a space.
CONTROL = re.compile(r"<(?=[|\uff5c]|/?[\w:]+\|?>)|\[(?=/?[A-Z_]{3,}\])")
# Open-ended, so that a server which tells the alternatives has some to tell.
MESSAGES = [{"role": "user", "content": "Name any animal."}]
LIMIT = 16
MOST_PROMPT_TOKENS = 256
"""What the trial's prompt is taken to use until the server says."""
OPTIONAL = ("max_tokens", "logprobs", "top_p", "temperature", "seed")
"""Of two that a server will not take together, the first is left out."""
FEW_LOGPROBS = 5
"""The limit of Azure's older models, and of servers that were set up like them."""


def sampling(settings: LlmSettings, seed: int) -> dict[str, Any]:
    return {"temperature": settings.temperature, "top_p": settings.top_p, "seed": seed}


def reading(top_logprobs: int) -> dict[str, Any]:
    return {"temperature": 0, "logprobs": True, "top_logprobs": top_logprobs}


class ServedBackend:
    def __init__(self, service: Service, settings: LlmSettings, template: PromptTemplate, seed: int) -> None:
        self._service, self._settings, self._template, self._seed = service, settings, template, seed
        self._timeouts: Counter[LlmRequest] = Counter()

    def at_most(self, question: LlmRequest) -> Usage:
        templates = (
            [self._template, self._template.unguided] if self._may_cut_guidelines else [self._template]
        )
        prompts = (next(self._fitting(question, one), Prompt(())) for one in templates)
        return sum((self._bound(prompt, self._beyond_answer(question)) for prompt in prompts), Usage())

    def answer(self, questions: Sequence[LlmRequest], keep: Keep) -> None:
        stop = threading.Event()

        def work(question: LlmRequest) -> None:
            try:
                if not stop.is_set() and not self._hand_over(chat, question, keep):
                    stop.set()
            except BaseException:
                stop.set()
                raise

        # Leaving the pool waits for the requests under way, so that what is paid for is kept.
        with (
            closing(Chat(self._settings, self._service.refuses)) as chat,
            ThreadPoolExecutor(self._settings.concurrency) as pool,
        ):
            list(pool.map(work, questions))

    def may_be_misread(self, question: LlmRequest, answer: LlmResponse) -> bool:
        written, reasons = "".join(answer.texts), bool(self._service.reasoning)
        text = without_reasoning(written)
        if not text.strip() or (answer.cut_short and reasons):
            return True
        if self._service.is_ollama and self._is_long(next(question.prompts(self._template))):
            return True
        if question.draw is not None:
            return False
        if text == written:
            return reasons and answer.shares is not None
        return self._template.begun(written.removesuffix(text)) is not None

    def _hand_over(self, chat: Chat, question: LlmRequest, keep: Keep) -> bool:
        try:
            return keep(question, self._answer(chat, question))
        except TimedOutError:
            # It counts at its worst, so that the next try is made only if the cap allows one.
            self._timeouts[question] += 1
            goes_on = keep(
                question, LlmResponse(prompt_hash="", usage=self.at_most(question), discarded=True)
            )
            if self._timeouts[question] > self._settings.retries:
                raise
            return goes_on

    def _bound(self, prompt: Prompt, room: int) -> Usage:
        """No token is shorter than a byte."""
        turns = sum(len(turn.encode()) + MOST_TOKENS_AROUND_A_TURN for turn in _defused(prompt).turns)
        return Usage(self._service.trial.prompt_tokens + turns, self._settings.max_new_tokens + room)

    def _is_long(self, prompt: Prompt) -> bool:
        return self._bound(prompt, 0).prompt_tokens > SMALLEST_WINDOW

    def _beyond_answer(self, question: LlmRequest) -> int:
        return question.room + MOST_REASON_TOKENS * question.explains

    @property
    def _may_cut_guidelines(self) -> bool:
        return self._service.is_ollama and self._template is not self._template.unguided

    def _fitting(self, question: LlmRequest, template: PromptTemplate) -> Iterator[Prompt]:
        limit = self._settings.max_prompt_tokens
        return (one for one in question.prompts(template) if not limit or one.estimated_tokens <= limit)

    def _answer(self, chat: Chat, question: LlmRequest) -> LlmResponse:
        first = self._shedding(chat, question, self._template)
        if not (self._may_cut_guidelines and first.failure == PROMPT_TOO_LONG and first.usage.total):
            return first
        again = self._shedding(chat, question, self._template.unguided)
        return again.model_copy(update={"usage": first.usage + again.usage})

    def _shedding(self, chat: Chat, question: LlmRequest, template: PromptTemplate) -> LlmResponse:
        for prompt in self._fitting(question, template):
            try:
                return self._read(self._ask(chat, prompt, question), prompt, question)
            except RejectedError as error:
                # The trial has passed with the same parameters, so it is the text that is rejected.
                if not TOO_LONG.search(error.reason):
                    detail = error.reason[:SHOWN_CHARACTERS]
                    return LlmResponse(prompt_hash=prompt.digest, failure=REFUSED, detail=detail)
        *_, shortest = question.prompts(template.unguided)
        return LlmResponse(prompt_hash=shortest.digest, failure=PROMPT_TOO_LONG)

    def _ask(self, chat: Chat, prompt: Prompt, question: LlmRequest) -> Reply:
        digest = hashlib.sha256(f"{self._seed} {prompt.digest} {question.draw}".encode()).digest()
        options = (
            reading(self._service.top_logprobs)
            if question.draw is None
            else sampling(self._settings, int.from_bytes(digest[:3]))
        )
        limits = self._settings.max_new_tokens + MOST_REASON_TOKENS * question.explains, question.room
        if len(prompt.turns) > 1 and self._is_long(prompt):
            # Ollama drops the oldest turns of a prompt that is too long, but never a system message.
            head, rest = _head_apart(prompt)
            try:
                return chat.complete(
                    [{"role": "system", "content": head}, *rest.as_messages()], *limits, **options
                )
            except RejectedError as error:  # Some chat templates refuse one.
                if TOO_LONG.search(error.reason):
                    raise
        return chat.complete(_defused(prompt).as_messages(), *limits, **options)

    def _read(self, reply: Reply, prompt: Prompt, question: LlmRequest) -> LlmResponse:
        usage = reply.usage or self._bound(prompt, self._beyond_answer(question))
        if reply.refusal:
            return LlmResponse(prompt_hash=prompt.digest, usage=usage, failure=REFUSED, detail=reply.refusal)
        if _was_cut(prompt, usage):
            return LlmResponse(prompt_hash=prompt.digest, usage=usage, failure=PROMPT_TOO_LONG)
        never_closed = reply.cut_short and self._service.opens_reasoning and not reply.reasoned
        text = "" if never_closed else reply.text
        reasoned = reply.reasoned or (reply.cut_short and not text.strip())
        steps = reply.steps if question.draw is None else []
        if reasoned or self._service.reasoning:
            steps = after_reasoning(text, steps)
        return LlmResponse(
            prompt_hash=prompt.digest,
            texts=[text],
            cut_short=reply.cut_short,
            shares=read_shares(text, steps, self._template, cut_short=reply.cut_short),
            usage=usage,
            reasoning=usage.completion_tokens if reasoned else 0,
            unfinished=reasoned and reply.cut_short and self._template.members(text, cut_short=True) is None,
        )


def _defused(prompt: Prompt) -> Prompt:
    return Prompt(tuple(CONTROL.sub(r"\g<0> ", turn) for turn in prompt.turns))


def _head_apart(prompt: Prompt) -> tuple[str, Prompt]:
    first, *others = prompt.turns
    head, *rest = _defused(Prompt((first[: prompt.head].rstrip(), first[prompt.head :], *others))).turns
    return head, Prompt(tuple(rest))


def _was_cut(prompt: Prompt, usage: Usage) -> bool:
    """Whether the server has read fewer tokens than the instruction and the example must take."""
    head, rest = _head_apart(prompt)
    return (
        LEAST_AFTER_A_CUT <= usage.prompt_tokens < len(AT_LEAST_A_TOKEN.findall(f"{head} {rest.turns[-1]}"))
    )


def probe(settings: LlmSettings) -> Service:
    with closing(Chat(settings)) as chat:
        try:
            return _Trial(chat, settings).run()
        except UnreachableError as error:
            raise InputError(f"{error} Check llm.base_url, and that the server is running.") from None


class _Trial:
    def __init__(self, chat: Chat, settings: LlmSettings) -> None:
        self._chat, self._settings = chat, settings
        self._top_logprobs, self._used = Service().top_logprobs, Usage()

    def run(self) -> Service:
        if not self._can_afford(0):
            raise InputError(
                "The spending cap does not cover one request. Raise llm.max_cost or llm.max_total_tokens."
            )
        replies = [self._first_reply()]
        # Only a whole reply shows whether the model reasons, and whether the answer has logprobs.
        if replies[0].cut_short and (room := self._room()):
            replies.append(self._ask(room))
        reply = replies[-1]
        reasons = any(one.reasoned or (one.cut_short and not one.text.strip()) for one in replies)
        return Service(
            served=reply.model,
            has_logprobs=any(step.is_informative for step in reply.steps),
            refuses=self._chat.refuses,
            top_logprobs=self._top_logprobs,
            reasoning=(reply.usage.completion_tokens if reply.usage else LIMIT) if reasons else 0,
            opens_reasoning=reply.opened_in_prompt,
            is_ollama=reply.is_ollama,
            trial=self._used,
        )

    def _first_reply(self) -> Reply:
        asked, listed = self._settings.model, self._chat.models()
        # Gemini lists its models under "models/". Azure takes names that it does not list.
        names = [name.removeprefix("models/") for name in listed]
        hint = "" if asked in listed + names else did_you_mean(asked, names)
        try:
            reply = self._ask(0)
        except InputError as error:
            raise InputError(f"{error}{hint}") from None
        # llama.cpp answers with the one model that it has, whichever is asked for.
        if asked.casefold() not in reply.model.casefold() and listed == [reply.model]:
            raise InputError(f"llm.model is {asked!r}, and the server has only {reply.model!r}.{hint}")
        return reply

    def _can_afford(self, room: int) -> bool:
        return within_cap(self._used + Usage(MOST_PROMPT_TOKENS, LIMIT + room), self._settings)

    def _room(self) -> int:
        room = self._settings.max_reasoning_tokens
        while room and not self._can_afford(room):
            room = room // 2 if room > LEAST_ROOM else 0
        return room

    def _ask(self, room: int) -> Reply:
        while True:
            reads = self._settings.reads_probabilities and "logprobs" not in self._chat.refuses
            options = sampling(self._settings, seed=0) | (reading(self._top_logprobs) if reads else {})
            try:
                reply = self._chat.complete(MESSAGES, LIMIT, room, **options)
            except RejectedError as error:
                self._ask_for_less(error)
            else:
                self._used += reply.usage or Usage(MOST_PROMPT_TOKENS, LIMIT + room)
                return reply

    def _ask_for_less(self, error: RejectedError) -> None:
        """Leave out a parameter that the server names. If it names none, the error stands."""
        named = (name for name in OPTIONAL if re.search(name.replace("_", "[_ ]"), error.reason, re.I))
        name = next((name for name in named if name not in self._chat.refuses), None)
        if name is None:
            raise error
        if name == "logprobs" and self._top_logprobs > FEW_LOGPROBS:
            self._top_logprobs = FEW_LOGPROBS
        else:
            self._chat.refuses += (name,)
