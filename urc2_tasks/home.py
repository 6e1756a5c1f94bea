"""Where URC² keeps things. Each place on a disk is made private as it is looked up."""

import os
import stat
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import unquote

from urc2_tasks import permissions

DEFAULT = "~/.urc2"
IN_HOME = ("airflow", "artifacts", "desk*", "huggingface", "inbox", "ledger.db*", "refused")
IN_ARTIFACT_ROOT = ("_doctor", "_models", "_rates", "_restored")
"""Beside a folder for each dataset."""
INBOX_ARCHIVES = ("_accepted", "_refused", "_uploads")


def home() -> Path:
    """With the ledger and the artifacts elsewhere, the home need not be writable."""
    with suppress(OSError):
        _make_home()
    return _home()


def default_ledger() -> Path:
    return _home() / "ledger.db"


def database_url() -> str:
    if url := os.environ.get("URC2_DATABASE_URL"):
        return private_ledger(url)
    _make_home()
    _private_database(default_ledger())
    return f"sqlite:///{default_ledger()}"


def inbox() -> str:
    return os.environ.get("URC2_INBOX") or str(home() / "inbox")


def artifact_root() -> str:
    return private_artifact_root(os.environ.get("URC2_ARTIFACT_ROOT") or str(home() / "artifacts"))


def private_folder(place: str | Path, *ours: str) -> None:
    """Create a folder that only its owner, and any shared group, can open. A URL is left alone.

    `ours` names the folders that URC² keeps in it, which are made private too. If `place` exists and holds
    anything else, its own permissions stay.
    """
    if (folder := _on_disk(place)) is None:
        return
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for name in ours:
        _private_tree(folder / name)
    if _holds_only(folder, ours):
        permissions.restrict(folder)


def private_ledger(url: str) -> str:
    scheme, _, rest = url.partition(":///")
    if scheme.partition("+")[0] == "sqlite" and (name := rest.partition("?")[0]) not in ("", ":memory:"):
        _private_database(Path(unquote(name)))
    return url


def private_artifact_root(root: str) -> str:
    if (folder := _on_disk(root)) is None:
        return root
    with suppress(OSError):  # Whoever writes there reports the cause.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not permissions.is_restricted(folder):
            found = list(folder.iterdir())
            ours = [path for path in found if path.name in IN_ARTIFACT_ROOT or _is_a_dataset(path)]
            for path in [folder] if ours == found and permissions.is_ours(folder) else ours:
                permissions.restrict_tree(path)
    return root


def create_inbox() -> None:
    """One that exists keeps its permissions, which say who may deliver files."""
    if (folder := _on_disk(inbox())) and not folder.exists():
        private_folder(folder)


def private_archives(inbox: str) -> str:
    if (folder := _on_disk(inbox)) and folder.is_dir():
        for name in INBOX_ARCHIVES:
            with suppress(OSError):  # An inbox may be read-only.
                _private_tree(folder / name)
    return inbox


def _home() -> Path:
    return Path(os.environ.get("URC2_HOME") or DEFAULT).expanduser().resolve()


def _make_home() -> None:
    folder = _home()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if permissions.is_restricted(folder) or not os.access(folder, os.W_OK):
        return
    if (folder / "airflow").is_dir():
        permissions.restrict_to_owner(folder / "airflow")
    if folder == Path(DEFAULT).expanduser().resolve() or _holds_only(folder, IN_HOME):
        permissions.restrict(folder, keep=_way_to_inbox(folder))
    if not permissions.is_restricted(folder) or permissions.shared_group() is not None:
        _restrict_within(folder)


def _restrict_within(folder: Path) -> None:
    _private_tree(folder / "refused")
    private_archives(str(folder / "inbox"))
    if (folder / "artifacts").exists():
        private_artifact_root(str(folder / "artifacts"))
    if default_ledger().exists():
        _private_database(default_ledger())


def _way_to_inbox(folder: Path) -> int:
    """The permissions of the home that other accounts need, if any has been let into the inbox."""
    own, inbox = folder.stat(), folder / "inbox"
    if own.st_mode & stat.S_IRWXO == stat.S_IXOTH:
        return permissions.PASSAGE
    found = [path.stat() for path in (inbox, *inbox.glob("[!_.]*")) if path.is_dir()]
    groups = {one.st_gid for one in found if one.st_mode & stat.S_IWGRP}
    if groups - {own.st_gid} or any(one.st_mode & stat.S_IWOTH or one.st_uid != own.st_uid for one in found):
        return permissions.PASSAGE
    return stat.S_IXGRP if groups else 0


def _private_tree(folder: Path) -> None:
    folder.mkdir(0o700, exist_ok=True)
    permissions.restrict_tree(folder)


def _private_database(file: Path) -> None:
    """SQLite gives new journals the permissions of their database."""
    with suppress(OSError):  # It exists, or SQLite reports why it cannot.
        file.touch(0o600, exist_ok=False)
    for path in (Path(f"{file}{suffix}") for suffix in ("", "-wal", "-shm")):
        with suppress(FileNotFoundError):
            if path.is_file():
                permissions.restrict(path)


def _is_a_dataset(folder: Path) -> bool:
    return any(any(folder.glob(f"{pattern}/manifest.json")) for pattern in ("runs/*/*", "posteriors/*"))


def _holds_only(folder: Path, patterns: tuple[str, ...]) -> bool:
    return all(any(fnmatch(path.name, pattern) for pattern in patterns) for path in folder.iterdir())


def _on_disk(place: str | Path) -> Path | None:
    name = str(place).removeprefix("file://").removeprefix("local://")
    return None if "://" in name else Path(name).expanduser()
