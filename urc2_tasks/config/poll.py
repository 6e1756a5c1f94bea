"""[poll]: a SQL source that the inbox's schedule asks for new rows."""

import re
from typing import Literal, Self

from pydantic import field_validator, model_validator

from urc2_tasks.config.base import NonNegative, Positive, Section

SOURCE_PREFIX = "URC2_SOURCE_"
"""How the names that settings may give begin. With any other, they could read whatever a worker can."""


class PollSettings(Section):
    query: str = ""
    connection: str = ""
    url_env: str = ""
    split: Literal["train", "dev", "test"] | None = None
    every_minutes: NonNegative = 0
    timeout_seconds: Positive = 120

    @field_validator("connection")
    @classmethod
    def _is_a_source_connection(cls, name: str) -> str:
        if name and not re.fullmatch(f"{SOURCE_PREFIX.lower()}[a-z0-9_]+", name):
            raise ValueError(f"give the id of a Connection that starts with {SOURCE_PREFIX.lower()}")
        return name

    @field_validator("url_env")
    @classmethod
    def _is_a_source_variable(cls, name: str) -> str:
        if name and not re.fullmatch(f"{SOURCE_PREFIX}[A-Z0-9_]+", name):
            raise ValueError(f"give the name of a variable that starts with {SOURCE_PREFIX}, not the URL")
        return name

    @model_validator(mode="after")
    def _has_one_database(self) -> Self:
        if self.query and bool(self.connection) == bool(self.url_env):
            raise ValueError("a query needs either `connection` or `url_env`")
        return self
