"""The settings of the LLM lane."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from urc2_tasks.config.base import Positive, Precision, Section


class Anchor(Section):
    texts: tuple[str, ...]
    label: str


class LlmSettings(Section):
    backend: Literal["transformers", "none"] = "transformers"
    model: str = "google/flan-t5-base"
    revision: str | None = None
    load_in_8bit: bool | Literal["auto"] = False
    precision: Precision | Literal["auto"] = "auto"
    max_examples: NonNegativeInt = 6000
    samples: PositiveInt = 3
    agreement: Annotated[float, Field(gt=0.5, le=1)] = 0.7
    temperature: Positive = 0.7
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.9
    max_prompt_tokens: PositiveInt | None = None
    max_new_tokens: PositiveInt = 256
    answer_format: Literal["json", "plain"] = "json"
    instruction: str = "Choose the class that fits the text best."
    answers: dict[str, str] = {}
    anchors: tuple[Anchor, ...] = ()
    demonstrations: NonNegativeInt = 6
    retriever: str = "sentence-transformers/all-mpnet-base-v2"
    ascii_only: bool = False
    max_characters: tuple[PositiveInt, ...] = ()
    chunk_size: PositiveInt = 32
