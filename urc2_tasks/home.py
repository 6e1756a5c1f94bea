"""Where URC² keeps things."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("URC2_HOME") or "~/.urc2").expanduser().resolve()


def database_url() -> str:
    if url := os.environ.get("URC2_DATABASE_URL"):
        return url
    home().mkdir(parents=True, exist_ok=True)
    return f"sqlite:///{home() / 'ledger.db'}"


def artifact_root() -> str:
    return os.environ.get("URC2_ARTIFACT_ROOT") or str(home() / "artifacts")
