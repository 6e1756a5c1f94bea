"""Where URC² keeps things."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("URC2_HOME") or "~/.urc2").expanduser().resolve()


def default_ledger() -> Path:
    return home() / "ledger.db"


def database_url() -> str:
    if url := os.environ.get("URC2_DATABASE_URL"):
        return url
    home().mkdir(parents=True, exist_ok=True)
    return f"sqlite:///{default_ledger()}"


def inbox() -> str:
    return os.environ.get("URC2_INBOX") or str(home() / "inbox")


def artifact_root() -> str:
    return os.environ.get("URC2_ARTIFACT_ROOT") or str(home() / "artifacts")
