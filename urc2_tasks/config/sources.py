"""The settings of other labellers, whose answers the belief weighs: files of labels, and further LLMs."""

from typing import Annotated, Any, Self

from pydantic import StringConstraints, field_validator, model_validator

from urc2_tasks.config.base import Section
from urc2_tasks.config.llm import MAIN_LLM, LlmSettings

MEASURES = (
    *(
        MAIN_LLM,
        "teachers",
        "label",
        "voters",
        "teachers_lure",
        "label_lure",
        "label_by_region",
        "label_by_source",
    ),
    *("voter_accuracy", "attention", "reliability", "reliability_low", "reliability_high"),
)
"""The names that `source_reliability` has for itself."""
INHERITED = (
    *("instruction", "descriptions", "answers", "anchors", "guidelines"),
    *("demonstrations", "retriever", "fix_value", "min_gain"),
)
"""What a source's LLM takes from [llm]: the task, and nothing about a model or a server."""


class SourceSettings(Section):
    name: Annotated[
        str,
        StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$"),
    ]
    """Its name in the views `source_reliability` and `current_labels`. It must differ from the names of other
    sources, of teachers, and of the measures in `source_reliability`."""
    labels: tuple[str, ...] = ()
    """[Files of its labels](files.md#another-labellers-labels). Each chain reads them as it starts, and keeps
    a copy."""
    llm: LlmSettings | None = None
    """In place of `labels`, [a further LLM](llm.md#several-llms), as a table with the keys of `[llm]`."""

    @field_validator("llm", mode="before")
    @classmethod
    def _has_only_its_own_key(cls, table: Any) -> Any:
        """The default variable holds the key of another server."""
        return {"api_key_env": ""} | table if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if bool(self.labels) == bool(self.llm):
            raise ValueError("give exactly one of labels, llm")
        return self
