"""[poll]: a SQL source that the inbox's schedule asks for new rows."""

import re
from typing import Literal, Self

from pydantic import field_validator, model_validator

from urc2_tasks.config.base import NonNegative, Positive, Section

SOURCE_PREFIX = "URC2_SOURCE_"
"""How the names that settings may give begin. With any other, they could read whatever a worker can."""


class PollSettings(Section):
    query: str = ""
    """One `SELECT` that returns an id column. Without it, nothing is polled."""
    connection: str = ""
    """The database, as an Airflow Connection whose id starts with `urc2_source_`."""
    url_env: str = ""
    """In place of `connection`, an environment variable that holds the database's URL. Its name must start
    with `URC2_SOURCE_`."""
    split: Literal["train", "dev", "test"] | None = None
    """The split of the new rows. By default their `split` column, or else `train`."""
    every_minutes: NonNegative = 0
    """The least time between two scheduled polls. With 0, every sweep polls."""
    timeout_seconds: Positive = 120
    """The time limit for running the query and reading its rows. The sweep waits for it."""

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
