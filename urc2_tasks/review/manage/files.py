"""Uploading a round, or mending a refused file: how to read it, and what comes of that."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from urc2_tasks.datasets import pending_files, round_check
from urc2_tasks.datasets.pending_files import PendingFile
from urc2_tasks.datasets.round_check import RoundCheck
from urc2_tasks.datasets.settings import NAME, check_name, settings_for
from urc2_tasks.errors import InputError
from urc2_tasks.formats.columns import text_roles
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.report.advice import ROLES
from urc2_tasks.review.manage.access import Manager

reading = ThreadPoolExecutor(1, "urc2-files")
"""One file at a time is in memory."""

NO_DATASET = (
    "This file is not in a folder that can name a dataset. Discard it here, and upload it to its dataset, "
    "or to a new one from the home page."
)
NONE = "(none)"
NEW_TEXTS = ("Text", "Second text", "Third text", "Fourth text")
OTHERS = ("voter", "votes", "counts", "status")
TASKS: dict[str, dict[str, bool]] = {
    "plain": {"preference": False, "ordinal": False},
    "scale": {"ordinal": True},
    "preference": {"preference": True},
}


@dataclass(frozen=True)
class FilePage:
    file: PendingFile
    typed: Mapping[str, str]
    texts: dict[str, str]
    """The title of each text's role."""
    check: RoundCheck


def receive(manager: Manager, name: str, content: bytes, replaces: str) -> str:
    """Returns the file's key."""
    inbox, login = manager.host.inbox(), manager.caller.login
    earlier = find(manager, replaces) if replaces else None
    try:
        file = pending_files.store(manager.ledger, inbox, manager.name, name, content, login)
    except OSError as error:
        raise InputError(f"The server cannot store the file in the inbox: {error.strerror}.") from None
    if earlier:
        earlier.settle(manager.ledger, inbox, login)
    return file.key


def look(manager: Manager, key: str, typed: Mapping[str, str]) -> FilePage:
    file = find(manager, key)
    if not typed and (dropped := file.dropped):
        typed = {"as": dropped.split or "", "round": dropped.round or ""}
    try:
        if not NAME.fullmatch(manager.name):
            raise InputError(NO_DATASET)
        with file.fetched(manager.host.inbox()) as copy:
            check = round_check.check(manager.ledger, manager.name, copy, _options(manager, typed))
    except InputError as error:
        check = RoundCheck(refusal=str(error))
    return FilePage(file, typed, _texts(manager), check)


def as_form(manager: Manager, key: str, typed: Mapping[str, str]) -> dict[str, Any]:
    """For the DAG."""
    check_name(manager.name)
    options = _options(manager, typed).model_dump(mode="json", exclude_defaults=True)
    its_round = typed.get("round", "").replace("\0", "").strip()[:200] or None
    return {"dataset": manager.name, "file": find(manager, key).key, "options": options, "round": its_round}


def discard(manager: Manager, key: str) -> None:
    find(manager, key).settle(manager.ledger, manager.host.inbox(), manager.caller.login)


def find(manager: Manager, key: str) -> PendingFile:
    with manager.ledger.read() as connection:
        return pending_files.find(connection, manager.name, key)


def _texts(manager: Manager) -> dict[str, str]:
    fields = manager.dataset.task.fields if manager.dataset else NEW_TEXTS
    titles = [ROLES["text"]] if len(fields) == 1 else [name.replace("_", " ").capitalize() for name in fields]
    return dict(zip(text_roles(len(fields)), titles, strict=True))


def _options(manager: Manager, typed: Mapping[str, str]) -> ReadOptions:
    """What is left empty is as in the dataset's settings."""
    given = {name: value for name, value in typed.items() if value.strip()}
    kept = settings_for(manager.workspace, manager.name).intake.model_dump()
    roles = {
        role: "" if given[role] == NONE else given[role]
        for role in ("id", "label", "split", *OTHERS)
        if role in given
    }
    texts = {role: given[role] for role in _texts(manager) if role in given}
    if manager.dataset:
        fields = manager.dataset.task.fields
        roles |= {
            field: texts[role]
            for role, field in zip(text_roles(len(fields)), fields, strict=True)
            if role in texts
        }
    elif len(texts) > 2:
        roles["texts"] = ",".join(texts.values())
    elif texts:
        roles |= dict(zip(text_roles(2), [*texts.values(), ""], strict=False))
    chosen: dict[str, Any] = {
        name: given[name].strip() for name in ("encoding", "no_labels") if name in given
    }
    chosen |= {
        name: [one.strip() for one in given[name].split(",") if one.strip()]
        for name in ("labels", "missing")
        if name in given
    }
    chosen |= {"multi_label": given["multi_label"]} if "multi_label" in given else {}
    chosen |= {"no_header": given["first_row"] == "example"} if "first_row" in given else {}
    chosen |= TASKS.get(given.get("task", ""), {}) | ({"skip_bad": True} if "skip_bad" in given else {})
    # The settings may name the texts in another way, and no role may be named twice.
    columns = {
        role: name
        for role, name in kept["columns"].items()
        if not texts or role in ("id", "label", "split", *OTHERS)
    }
    try:
        return ReadOptions(**kept | chosen | {"columns": columns | roles, "split": given.get("as")})
    except ValidationError as error:
        raise InputError(error.errors()[0]["msg"]) from None
