"""The settings of the LLM lane."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from urc2_tasks.config.base import POLICIES, NonNegative, Positive, Precision, Section

MAIN_LLM = "llm"
"""The name that the LLM under [llm] has as a source."""
INSTRUCTION = "Choose the class that fits the text best."
ROTATIONS = 3
KEY_VARIABLE = "URC2_LLM_API_KEY"
KEY_VARIABLES = re.compile("[A-Z0-9_]*API_KEY")
"""The only names that settings may give. With any other, a settings file could send off a password."""
OWN_FIELDS = {
    *("model", "messages", "stream", "logprobs", "top_logprobs", "temperature", "top_p", "seed"),
    *("reasoning_effort", "max_tokens", "max_completion_tokens", "n_predict", "n", "n_cmpl", "best_of"),
}
"""The fields of a request that other settings decide, or that would undo the spending cap."""
SECRET_NAME = re.compile("key|secret|passw|auth|credential|header|cookie|signature|token(?!s)", re.I)
WORD = re.compile("[a-z][a-z_/-]{0,23}")
"""Settings are kept in the ledger. Options are spelt like this, and keys are not."""


def _unless_set(default: object) -> Any:
    """A default that a dump leaves out, so that stored settings keep their fingerprints."""
    return Field(default, exclude_if=lambda value: value == default)


class Anchor(Section):
    texts: tuple[str, ...]
    label: str


class LlmSettings(Section):
    model_config = ConfigDict(hide_input_in_errors=True)

    backend: Literal["transformers", "openai", "none"] = "transformers"
    """`transformers` runs a local model, `openai` calls an OpenAI-compatible server, and `none` turns the LLM
    off."""
    model: str = "google/flan-t5-base"
    """A causal or encoder-decoder model, by its hub name or folder. With a server, the name that the server
    knows."""
    revision: str | None = None
    """A hub branch, tag or commit. With a server, change it when the model gets new weights, so that cached
    answers are not reused."""
    load_in_8bit: bool | Literal["auto"] = False
    """Whether a local model is quantised to 8 bits. `auto` does so if the weights would leave under 5 GiB of
    the GPU's memory free."""
    precision: Precision | Literal["auto"] = "auto"
    """The number format of a local model."""
    max_examples: NonNegativeInt = 6000
    """The most examples that the LLM is asked about in a run, not counting dev examples."""
    min_gain: NonNegative = _unless_set(0.001)
    """The LLM is asked about an example only if its answer is expected to remove at least this many wrong
    labels. That number is the example's [gain](llm.md#which-examples-it-is-asked-about)."""
    method: Literal["auto", "probabilities", "samples"] = "auto"
    """Whether to read the classes' [probabilities](llm.md#probabilities) or to [sample](llm.md#samples)
    answers. `auto` samples only under the `paper` policy."""
    rotations: NonNegativeInt = ROTATIONS
    """In how many [orders](llm.md#the-order-of-the-options) the classes are listed, to cancel a model's bias
    for a position."""
    samples: PositiveInt = 3
    """The number of answers drawn for each example, when sampling."""
    agreement: Annotated[float, Field(gt=0.5, le=1)] = 0.7
    """The share of the samples, or of the probability, that a class needs to count as the LLM's answer."""
    temperature: Positive = 0.7
    """The sampling temperature."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.9
    """The share of the probability that nucleus sampling draws from."""
    max_prompt_tokens: PositiveInt | None = None
    """The longest prompt. By default, the model's context window."""
    max_new_tokens: PositiveInt = 256
    """The longest answer, not counting reasoning."""
    answer_format: Literal["json", "plain"] = "json"
    """`json` asks for a JSON object, and `plain` for the class's word alone."""
    instruction: str = INSTRUCTION
    """The task, in your words."""
    descriptions: dict[str, str] = {}
    """A line that explains a class, by the class's name."""
    answers: dict[str, str] = {}
    """The word with which the LLM names a class, by the class's name. By default, the name itself."""
    anchors: tuple[Anchor, ...] = ()
    """Worked examples that every prompt shows: `[{ texts = ["…"], label = "…" }]`. By default, one example
    from each of the five commonest classes. NLI has its own, which are model-written."""
    guidelines: bool = _unless_set(True)
    """Whether [the prompt](llm.md#the-prompt) includes the guidelines that reviewers see at the desk."""
    reasons: bool = _unless_set(True)
    """Whether a served model that answers in JSON is asked for a short reason."""
    demonstrations: NonNegativeInt = 6
    """How many similar labelled examples are retrieved from `train` for each prompt."""
    retriever: str = "sentence-transformers/all-mpnet-base-v2"
    """The sentence encoder that finds the demonstrations."""
    ascii_only: bool = False
    """Reduce the texts to ASCII, as the paper does."""
    max_characters: tuple[PositiveInt, ...] = ()
    """Cut each text field to a length, in the order of the fields: `[180, 120]`."""
    chunk_size: PositiveInt = 32
    """How many examples are worked on at a time. A local model's answers are saved after each chunk."""

    base_url: str | None = None
    """The root of the server's API, with no user, password or query."""
    api_key_env: str = KEY_VARIABLE
    """The environment variable that holds the server's key. Its name must end in `API_KEY`, and any but the
    default must be set. `""` sends no key."""
    concurrency: Annotated[int, Field(ge=1, le=256)] = 4
    """The number of requests sent to the server at once."""
    retries: NonNegativeInt = 6
    """How many more times a failed request is tried."""
    timeout_seconds: Positive = 300
    """The time limit for each request."""
    max_reasoning_tokens: NonNegativeInt = 4096
    """How many tokens a served model may spend on [reasoning](llm.md#models-that-reason) before each
    answer."""
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    """Sent to the server with every request, if set."""
    extra_body: dict[str, JsonValue] = {}
    """A provider's own fields, sent with every request. [Only plain options](llm.md#models-that-reason) are
    allowed."""

    prompt_price: NonNegative | None = None
    """The price of a million prompt tokens, in any currency. Without prices, the cost is unknown."""
    completion_price: NonNegative | None = None
    """The price of a million completion tokens, in the same currency. Give both prices or neither."""
    fix_value: NonNegative = _unless_set(0.5)
    """What one fixed label is worth to you, in the currency of the prices. A question that costs more than it
    is expected to earn is not asked."""
    max_cost: NonNegative | None = None
    """The [spending cap](llm.md#cache-and-spending-cap) of a chain, in the currency of the prices."""
    max_total_tokens: NonNegativeInt | None = None
    """The spending cap of a chain, in tokens."""

    def under(self, policy: str) -> Self:
        """With `method` decided. Until then, "auto" acts as "samples"."""
        if self.method != "auto":
            return self
        return self.model_copy(update={"method": POLICIES[policy].llm_method})

    @property
    def reads_probabilities(self) -> bool:
        return self.method == "probabilities"

    @property
    def option_lists(self) -> int:
        """In how many orders the options are listed. A model that writes its answer must be shown them."""
        if not self.reads_probabilities:
            return 1
        return self.rotations or (ROTATIONS if self.backend == "openai" else 0)

    @property
    def request_fields(self) -> dict[str, JsonValue]:
        """What the user adds to every request to a server."""
        return self.extra_body | (
            {"reasoning_effort": self.reasoning_effort} if self.reasoning_effort else {}
        )

    @field_validator("extra_body")
    @classmethod
    def _holds_only_options(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if own := sorted(OWN_FIELDS & fields.keys()):
            raise ValueError(f"it may not hold {', '.join(own)}, which the other settings decide")
        if _may_be_secret(fields):
            raise ValueError(
                "it is stored with the run, so it may hold only numbers, true, false and short lower-case "
                "words, and no field that is named like a credential; the key goes in the environment"
            )
        return fields

    @field_validator("base_url")
    @classmethod
    def _holds_no_secret(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if "api-version=" in url:
            raise ValueError(
                "for Azure, give https://RESOURCE.openai.azure.com/openai/v1, which needs no api-version, "
                "and the deployment's name as llm.model"
            )
        if any(mark in url for mark in "@?#"):
            raise ValueError("it may hold no user, password or query; the key goes in the environment")
        if not _is_http(url):
            raise ValueError("it must be a URL such as http://127.0.0.1:8000/v1")
        return url.rstrip("/")

    @field_validator("api_key_env")
    @classmethod
    def _names_a_key(cls, name: str) -> str:
        if name and not KEY_VARIABLES.fullmatch(name):
            raise ValueError("give the name of an environment variable that ends in API_KEY, not the key")
        return name

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.backend == "openai" and self.base_url is None:
            raise ValueError('backend = "openai" needs base_url')
        if (self.prompt_price is None) != (self.completion_price is None):
            raise ValueError("give both prompt_price and completion_price, or neither")
        if self.max_cost is not None and self.prompt_price is None:
            raise ValueError("max_cost needs prompt_price and completion_price")
        return self


def _may_be_secret(value: JsonValue) -> bool:
    if isinstance(value, dict):
        return any(SECRET_NAME.search(name) or _may_be_secret(part) for name, part in value.items())
    if isinstance(value, list):
        return any(map(_may_be_secret, value))
    return isinstance(value, str) and not WORD.fullmatch(value)


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
