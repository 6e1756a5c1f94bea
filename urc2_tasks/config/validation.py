"""A dataset's own suites. The settings hold their content, so that no later run needs their files."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from urc2_tasks.config.base import Section
from urc2_tasks.errors import InputError

MAX_SUITE_BYTES = 1_000_000


class Expectation(BaseModel, frozen=True):  # type: ignore[no-redef]  # A field is named kwargs.
    """As Great Expectations saves one, less its id and its notes."""

    type: str
    kwargs: dict[str, Any] = {}
    severity: Literal["critical", "warning", "info"] = "critical"
    description: str | None = None


class ValidationSettings(Section):
    suite: tuple[Expectation, ...] = ()
    """A suite that checks both rounds and releases."""
    rounds: tuple[Expectation, ...] = ()
    """A suite that checks only rounds."""
    releases: tuple[Expectation, ...] = ()
    """A suite that checks only releases."""


def read_suite(path: Path) -> list[dict[str, Any]]:
    """Its expectations, with the suite's parameters filled in."""
    try:
        if path.stat().st_size > MAX_SUITE_BYTES:
            raise InputError(f"{path}: a suite has at most {MAX_SUITE_BYTES:,} bytes.")
        suite = json.loads(content := path.read_bytes())
        given = suite.get("suite_parameters") or {}
        suite = json.loads(content, object_hook=lambda part: given.get(part.get("$PARAMETER"), part))
        return [Expectation.model_validate(one).model_dump() for one in suite["expectations"]]
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from error
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a suite as Great Expectations 1 saves one in JSON: {error}") from error
