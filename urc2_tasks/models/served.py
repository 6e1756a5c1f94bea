"""The back end for an OpenAI-compatible server: a bounded number of requests at once."""

import hashlib
import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from urc2_tasks.config import LlmSettings
from urc2_tasks.models.chat import Chat, RejectedError
from urc2_tasks.models.logprobs import read_shares
from urc2_tasks.models.prompts import Prompt, Wording
from urc2_tasks.models.questions import PROMPT_TOO_LONG, REFUSED, Answer, Keep, Question
from urc2_tasks.models.service import Service
from urc2_tasks.models.spending import Usage

READ = {"temperature": 0, "logprobs": True, "top_logprobs": 20}
MOST_TOKENS_AROUND_A_TURN = 16
TOO_LONG = re.compile(r"^413|context[ _](length|size|window)|max(imum)?[ _]model[ _]len|too long", re.I)
FILTERED = re.compile("content[ _](filter|policy|management)|invalid_prompt", re.I)
# The server's tokenizer is unknown, so anything shaped like a control token is broken up with a space.
CONTROL = re.compile(r"<(?=[|\uff5c]|/?[\w:]+\|?>)|\[(?=/?[A-Z_]{3,}\])")


def sampling(settings: LlmSettings, seed: int) -> dict[str, Any]:
    return {"temperature": settings.temperature, "top_p": settings.top_p, "seed": seed}


class ServedBackend:
    def __init__(self, service: Service, settings: LlmSettings, wording: Wording, seed: int) -> None:
        self._service, self._settings, self._wording, self._seed = service, settings, wording, seed

    def at_most(self, question: Question) -> Usage:
        return self._bound(next(question.prompts(self._wording)))

    def answer(self, questions: Sequence[Question], keep: Keep) -> None:
        stop = threading.Event()

        def work(question: Question) -> None:
            try:
                if not stop.is_set():
                    keep(question, self._answer(chat, question))
            except BaseException:
                stop.set()
                raise

        # Leaving the pool waits for the requests under way, so that what is paid for is kept.
        with (
            closing(Chat(self._settings, self._service.refuses)) as chat,
            ThreadPoolExecutor(self._settings.concurrency) as pool,
        ):
            list(pool.map(work, questions))

    def _bound(self, prompt: Prompt) -> Usage:
        """No token is shorter than a byte."""
        turns = sum(len(turn.encode()) + MOST_TOKENS_AROUND_A_TURN for turn in _defused(prompt).turns)
        return Usage(self._service.trial.prompt_tokens + turns, self._settings.max_new_tokens)

    def _answer(self, chat: Chat, question: Question) -> Answer:
        limit = self._settings.max_prompt_tokens
        for prompt in question.prompts(self._wording):
            if limit and prompt.estimated_tokens > limit:
                continue
            try:
                return self._ask(chat, prompt, question.draw)
            except RejectedError as error:
                if FILTERED.search(error.reason):
                    return Answer(prompt_hash=prompt.digest, failure=REFUSED)
                if not TOO_LONG.search(error.reason):
                    raise
        return Answer(prompt_hash=prompt.digest, failure=PROMPT_TOO_LONG)

    def _ask(self, chat: Chat, prompt: Prompt, draw: int | None) -> Answer:
        digest = hashlib.sha256(f"{self._seed} {prompt.digest} {draw}".encode()).digest()
        options = READ if draw is None else sampling(self._settings, int.from_bytes(digest[:3]))
        reply = chat.complete(_defused(prompt).as_messages(), self._settings.max_new_tokens, **options)
        steps = reply.steps if draw is None else []
        return Answer(
            prompt_hash=prompt.digest,
            texts=[reply.text],
            cut_short=reply.cut_short,
            shares=read_shares(reply.text, steps, self._wording, cut_short=reply.cut_short),
            usage=reply.usage or self._bound(prompt),
        )


def _defused(prompt: Prompt) -> Prompt:
    return Prompt(tuple(CONTROL.sub(r"\g<0> ", turn) for turn in prompt.turns))
