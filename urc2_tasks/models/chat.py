"""Requests to an OpenAI-compatible server, and what its errors mean. The client does the retrying."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import openai

from urc2_tasks.config import LlmSettings
from urc2_tasks.config.llm import KEY_VARIABLE
from urc2_tasks.errors import InputError, Urc2Error
from urc2_tasks.models.logprobs import Step
from urc2_tasks.models.spending import Usage

NO_KEY = "none"
"""The client insists on a key, and a local server ignores it."""
NO_QUOTA = re.compile("insufficient_quota|billing_not_active|billing_hard_limit")
REJECTED = (400, 413, 422)
SHOWN_CHARACTERS = 300


class RejectedError(InputError):
    """The server will not take this request. It may take another."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Reply:
    model: str
    text: str
    cut_short: bool
    steps: list[Step]
    usage: Usage | None


class Chat:
    def __init__(self, settings: LlmSettings, refuses: tuple[str, ...] = ()) -> None:
        self._settings, self._key, self.refuses = settings, _read_key(settings), refuses
        self._client = openai.OpenAI(
            base_url=settings.base_url,
            api_key=self._key or NO_KEY,
            max_retries=settings.retries,
            timeout=settings.timeout_seconds,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [_no_retry_without_quota]}),
        )

    def close(self) -> None:
        self._client.close()

    def complete(self, messages: list[dict[str, str]], limit: int, **options: Any) -> Reply:
        # Ollama knows only the old name of the limit, and OpenAI's newer models only the new one.
        options["max_completion_tokens" if "max_tokens" in self.refuses else "max_tokens"] = limit
        request = {name: value for name, value in options.items() if name not in self.refuses}
        request |= {"model": self._settings.model, "messages": messages}
        try:
            return _reply(self._client.chat.completions.create(**request))
        except openai.APIStatusError as error:
            raise self._explain(error) from None
        except openai.APIConnectionError as error:
            raise Urc2Error(f"{self._server} did not answer: {error.message}") from None
        except (AttributeError, TypeError, ValueError, openai.APIResponseValidationError):
            raise Urc2Error(f"{self._server} sent no chat completion. Check llm.base_url.") from None

    def models(self) -> list[str]:
        """Empty if the server will not list them."""
        with suppress(openai.OpenAIError, AttributeError, TypeError, ValueError):
            return [model.id for model in self._client.with_options(max_retries=0).models.list().data]
        return []

    @property
    def _server(self) -> str:
        return f"The LLM server at {self._settings.base_url}"

    def _explain(self, error: openai.APIStatusError) -> Urc2Error:
        status, variable = error.status_code, self._settings.api_key_env
        reason = " ".join(str(error.body).split())
        reason = reason.replace(self._key, "***") if self._key else reason
        shown = f"({status}: {reason[:SHOWN_CHARACTERS]})"
        if status == 402 or NO_QUOTA.search(reason):
            return InputError(f"{self._server} says that the quota is used up {shown}. The answers are kept.")
        if status in (401, 403):  # Its own words may quote a part of the key.
            problem = "refuses the key" if self._key else "needs a key, and there is none"
            return InputError(f"{self._server} {problem} in {variable} ({status}).")
        if status == 404:
            return InputError(
                f"{self._server} has no model {self._settings.model!r} {shown}. "
                "Check llm.model, and that llm.base_url is the API's root, which mostly ends in /v1."
            )
        if status in REJECTED:
            return RejectedError(f"{self._server} rejects the request {shown}.", f"{status} {reason}")
        return Urc2Error(f"{self._server} keeps failing {shown}. The answers so far are kept.")


def _read_key(settings: LlmSettings) -> str:
    key = os.environ.get(settings.api_key_env, "").strip()
    if not key and settings.api_key_env != KEY_VARIABLE:
        raise InputError(f"llm.api_key_env names {settings.api_key_env}, which is not set.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{settings.api_key_env} holds characters that no key has.")
    return key


def _no_retry_without_quota(response: Any) -> None:
    """The client retries every 429 unless this header says not to."""
    if response.status_code == 429 and NO_QUOTA.search(response.read().decode(errors="replace")):
        response.headers["x-should-retry"] = "false"


def _reply(completion: Any) -> Reply:
    choice, used = next(iter(completion.choices), None), completion.usage
    tokens = (choice and choice.logprobs and choice.logprobs.content) or ()
    text = (choice and choice.message and choice.message.content) or ""
    return Reply(
        model=completion.model or "",
        text=text.encode(errors="replace").decode(),
        cut_short=bool(choice and choice.finish_reason == "length"),
        steps=[Step(_bytes(token), _listed(token)) for token in tokens],
        usage=Usage(used.prompt_tokens, used.completion_tokens or 0) if used and used.prompt_tokens else None,
    )


def _listed(token: Any) -> list[tuple[bytes, float]]:
    return [(_bytes(one), one.logprob) for one in token.top_logprobs or () if one.logprob is not None]


def _bytes(token: Any) -> bytes:
    return bytes(token.bytes) if token.bytes else str(token.token or "").encode(errors="replace")
