"""Requests to an OpenAI-compatible server, and what its errors mean. The client does the retrying."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

import openai

from urc2_tasks.config import LlmSettings
from urc2_tasks.config.llm import KEY_VARIABLE
from urc2_tasks.errors import InputError, Urc2Error
from urc2_tasks.models.llm.openai_logprobs import Step
from urc2_tasks.models.llm.reasoning import was_opened_in_prompt, without_reasoning
from urc2_tasks.models.llm.types import LEAST_ROOM, Usage

NO_KEY = "none"
"""The client insists on a key, and a local server ignores it."""
NO_QUOTA = re.compile("insufficient_quota|billing_not_active|billing_hard_limit|credit balance is too low")
ABOUT_THE_KEY = re.compile("key|token|authenticat|authoriz", re.I)
ABOUT_THE_REQUEST = re.compile("logprobs|moderation|flagged", re.I)
"""OpenAI forbids logprobs, and OpenRouter a text, with the status that others give a wrong key."""
TOO_LONG = re.compile(r"^413|context[ _](length|size|window)|max(imum)?[ _]model[ _]len|too long", re.I)
ABOUT_THE_LIMIT = re.compile("max[_ ](completion[_ ])?tokens", re.I)
LIMIT_TOO_LOW = re.compile("output limit was reached|must be greater than .?thinking")
FILTERED = re.compile("content_filter|refusal|safety|prohibited_content|blocklist|spii|recitation", re.I)
"""Values of `finish_reason`."""
REJECTED, NO_SUCH_ROUTE = (400, 413, 422), (405, 501)
SHOWN_CHARACTERS = 300
CONNECT_SECONDS, LIST_SECONDS = 10, 4


class RejectedError(InputError):
    """The server will not take this request. It may take another."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


class UnreachableError(Urc2Error):
    """No chat server answers at the address."""


class TimedOutError(Urc2Error, openai.OpenAIError):
    """The server got the request and may bill it. The client never repeats a request after its own errors."""


@dataclass(frozen=True)
class Reply:
    model: str = ""
    text: str = ""
    """Without the reasoning."""
    cut_short: bool = False
    reasoned: bool = False
    opened_in_prompt: bool = False
    refusal: str = ""
    is_ollama: bool = False
    steps: list[Step] = field(default_factory=list)
    usage: Usage | None = None


class _HttpClient(openai.DefaultHttpxClient):
    def send(self, request: Any, **options: Any) -> Any:
        try:
            return super().send(request, **options)
        except Exception as error:
            if type(error).__name__ == "ReadTimeout":  # The class belongs to the client's choice of library.
                raise TimedOutError("The LLM server did not answer within llm.timeout_seconds.") from None
            raise


class Chat:
    def __init__(self, settings: LlmSettings, refuses: tuple[str, ...] = ()) -> None:
        self._settings, self._key, self.refuses = settings, _read_key(settings), refuses
        self._client = openai.OpenAI(
            base_url=settings.base_url,
            api_key=self._key or NO_KEY,
            max_retries=settings.retries,
            timeout=openai.Timeout(settings.timeout_seconds, connect=CONNECT_SECONDS),
            http_client=_HttpClient(event_hooks={"response": [_no_retry_without_quota]}),
        )

    def close(self) -> None:
        self._client.close()

    def complete(self, messages: list[dict[str, str]], limit: int, room: int = 0, **options: Any) -> Reply:
        """`room` is for reasoning, beside the `limit` of the answer. It is halved until the server has it."""
        while True:
            try:
                return self._complete(messages, limit + room, options)
            except RejectedError as error:
                if LIMIT_TOO_LOW.search(error.reason):
                    return Reply(cut_short=True, reasoned=True)
                if not room or not (TOO_LONG.search(error.reason) or ABOUT_THE_LIMIT.search(error.reason)):
                    raise
                room = room // 2 if room > LEAST_ROOM else 0

    def models(self) -> list[str]:
        """Empty if the server will not list them. It fails within seconds if there is no server."""
        try:
            listed = self._client.with_options(max_retries=1, timeout=LIST_SECONDS).models.list()
            return [model.id for model in listed.data]
        except openai.APIConnectionError as error:
            raise self._unreachable(error) from None
        except (openai.OpenAIError, AttributeError, TypeError, ValueError):
            return []

    def _complete(self, messages: list[dict[str, str]], limit: int, options: dict[str, Any]) -> Reply:
        request = {name: value for name, value in options.items() if name not in self.refuses}
        # Ollama knows only the old name of the limit, and OpenAI's newer models only the new one.
        request["max_completion_tokens" if "max_tokens" in self.refuses else "max_tokens"] = limit
        request |= {"model": self._settings.model, "messages": messages}
        try:
            return _reply(
                self._client.chat.completions.create(**request, extra_body=self._settings.request_fields)
            )
        except openai.APIStatusError as error:
            raise self._explain(error) from None
        except openai.APIConnectionError as error:
            raise self._unreachable(error) from None
        except (AttributeError, TypeError, ValueError, openai.APIResponseValidationError):
            raise UnreachableError(f"{self._server} sent no chat completion.") from None

    @property
    def _server(self) -> str:
        return f"The LLM server at {self._settings.base_url}"

    def _unreachable(self, error: openai.APIConnectionError) -> UnreachableError:
        return UnreachableError(f"{self._server} did not answer ({self._masked(error.__cause__ or error)}).")

    def _masked(self, said: object) -> str:
        words = " ".join(str(said).split())
        return words.replace(self._key, "***") if self._key else words

    def _explain(self, error: openai.APIStatusError) -> Urc2Error:
        status, variable, reason = error.status_code, self._settings.api_key_env, self._masked(error.body)
        shown = f"({status}: {reason[:SHOWN_CHARACTERS]})"
        if status == 402 or NO_QUOTA.search(reason):
            return InputError(f"{self._server} says that the quota is used up {shown}. The answers are kept.")
        if status in REJECTED or (status == 403 and ABOUT_THE_REQUEST.search(reason)):
            return RejectedError(f"{self._server} rejects the request {shown}.", f"{status} {reason}")
        if status == 401 or (status == 403 and (not self._key or ABOUT_THE_KEY.search(reason))):
            if not variable:
                return InputError(f"{self._server} needs a key ({status}). Name its variable in api_key_env.")
            # Its own words may quote a part of the key.
            problem = "refuses the key" if self._key else "needs a key, and there is none"
            return InputError(f"{self._server} {problem} in {variable} ({status}).")
        if status == 403:
            return InputError(f"{self._server} forbids the request {shown}.")
        if status == 404:
            return InputError(
                f"{self._server} has no model {self._settings.model!r} {shown}. "
                "Check llm.model, and that llm.base_url is the API's root, which mostly ends in /v1."
            )
        if status in NO_SUCH_ROUTE:
            return UnreachableError(f"{self._server} takes no chat request {shown}.")
        return Urc2Error(f"{self._server} keeps failing {shown}. The answers so far are kept.")


def _read_key(settings: LlmSettings) -> str:
    key = os.environ.get(settings.api_key_env, "").strip()
    if not key and settings.api_key_env not in ("", KEY_VARIABLE):
        raise InputError(f"llm.api_key_env names {settings.api_key_env}, which is not set.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{settings.api_key_env} holds characters that no key has.")
    return key


def _no_retry_without_quota(response: Any) -> None:
    """The client retries every 429 unless this header says not to."""
    if response.status_code == 429 and NO_QUOTA.search(response.read().decode(errors="replace")):
        response.headers["x-should-retry"] = "false"


def _reply(completion: Any) -> Reply:
    choice, usage = next(iter(completion.choices), None), _usage(completion.usage)
    message, ending = getattr(choice, "message", None), getattr(choice, "finish_reason", None) or ""
    tokens = (choice and choice.logprobs and choice.logprobs.content) or ()
    written = _text(getattr(message, "content", None))
    text = without_reasoning(written)
    apart = any(getattr(message, name, None) for name in ("reasoning_content", "reasoning"))
    return Reply(
        model=completion.model or "",
        text=text if text == written else text.lstrip(),
        cut_short=ending == "length",
        reasoned=text != written or apart or _has_hidden_tokens(completion.usage),
        opened_in_prompt=was_opened_in_prompt(written),
        refusal=ending if FILTERED.match(ending) else "refusal" if getattr(message, "refusal", None) else "",
        is_ollama=completion.system_fingerprint == "fp_ollama",
        steps=[Step(_bytes(token), _listed(token)) for token in tokens],
        usage=usage,
    )


def _text(content: Any) -> str:
    """Mistral's reasoning models send a list of parts."""
    if isinstance(content, list):
        content = "".join(part.get("text", "<think></think>") for part in content)
    return (content or "").encode(errors="replace").decode()


def _usage(used: Any) -> Usage | None:
    """Gemini counts its reasoning in the total only."""
    if not used or not used.prompt_tokens:
        return None
    beyond_prompt = (used.total_tokens or 0) - used.prompt_tokens
    return Usage(used.prompt_tokens, max(used.completion_tokens or 0, beyond_prompt))


def _has_hidden_tokens(used: Any) -> bool:
    if not (usage := _usage(used)):
        return False
    declared = getattr(used.completion_tokens_details, "reasoning_tokens", None)
    return bool(declared) or usage.completion_tokens > (used.completion_tokens or 0)


def _listed(token: Any) -> list[tuple[bytes, float]]:
    return [(_bytes(one), one.logprob) for one in token.top_logprobs or () if one.logprob is not None]


def _bytes(token: Any) -> bytes:
    return bytes(token.bytes) if token.bytes else str(token.token or "").encode(errors="replace")
