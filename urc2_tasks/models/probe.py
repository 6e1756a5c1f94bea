"""A trial request, which finds a wrong key or model before a run starts and learns what the server takes."""

import re
from contextlib import closing

from urc2_tasks.config import LlmSettings
from urc2_tasks.errors import InputError
from urc2_tasks.models.chat import Chat, RejectedError, Reply
from urc2_tasks.models.served import READ, sampling
from urc2_tasks.models.service import Service
from urc2_tasks.models.spending import Usage

# Open-ended, so that a server which tells the alternatives has some to tell.
MESSAGES = [{"role": "user", "content": "Name any animal."}]
LIMIT = 16
UNCOUNTED = Usage(256, LIMIT)
"""What the trial is taken to have used on a server that reports no usage."""
OPTIONAL = ("max_tokens", "logprobs", "temperature", "top_p", "seed")


def probe(settings: LlmSettings) -> Service:
    with closing(Chat(settings)) as chat:
        reply = _negotiate(chat, settings)
        _check_model(chat, settings.model, reply.model)
    return Service(
        served=reply.model,
        has_logprobs=any(step.is_informative for step in reply.steps),
        refuses=chat.refuses,
        trial=reply.usage or UNCOUNTED,
    )


def _negotiate(chat: Chat, settings: LlmSettings) -> Reply:
    """Leave out one parameter after another, for as long as the server names one that it rejects."""
    while True:
        reads = settings.reads_probabilities and "logprobs" not in chat.refuses
        try:
            return chat.complete(MESSAGES, LIMIT, **sampling(settings, seed=0) | (READ if reads else {}))
        except RejectedError as error:
            named = [name for name in OPTIONAL if re.search(name.replace("_", "[_ ]"), error.reason, re.I)]
            if not (new := [name for name in named if name not in chat.refuses]):
                raise
            chat.refuses += (new[0],)


def _check_model(chat: Chat, asked: str, served: str) -> None:
    """llama.cpp answers with the one model that it has, whichever is asked for."""
    if asked.casefold() not in served.casefold() and chat.models() == [served]:
        raise InputError(f"llm.model is {asked!r}, and the server has only {served!r}.")
