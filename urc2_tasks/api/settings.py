"""What a call works with: permissions, and single settings from Python's values."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from urc2_tasks.permissions import let_group_write


@contextmanager
def group_may_write() -> Iterator[None]:
    """As the command line does for a shared home. The caller's own files get their usual permissions."""
    before = os.umask(0o077)
    os.umask(before)
    let_group_write()
    try:
        yield
    finally:
        os.umask(before)


def overrides(settings: Mapping[str, object] | None) -> list[str]:
    """As `--set` gives them. None leaves one as it is."""
    return [f"{name}={_toml(value)}" for name, value in (settings or {}).items() if value is not None]


def _toml(value: object) -> str:
    match value:
        case Mapping():
            return "{" + ", ".join(f"{_toml(key)} = {_toml(part)}" for key, part in value.items()) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
