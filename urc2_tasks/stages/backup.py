"""Backups of the ledger and the artifacts. One place holds many, and shares the artifacts among them."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from urc2_tasks.artifacts import MANIFEST, Facts, Store
from urc2_tasks.errors import DamagedError, InputError
from urc2_tasks.ledger import datasets, dump, runs
from urc2_tasks.ledger.database import Ledger
from urc2_tasks.stages.release import move_latest, release_key
from urc2_tasks.stages.workspace import Workspace


@dataclass
class Transfer:
    name: str
    """The backup's."""
    copied: int = 0
    damaged: list[str] = field(default_factory=list)
    """The keys of artifacts that had to be left out."""


def back_up(ledger: Ledger, store: Store, place: str) -> Transfer:
    """Runs and reviews go on meanwhile."""
    target, done = Store(place, store.credentials), Transfer(f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}")
    ours, theirs = (f"{one.url('')}/" for one in (store, _artifacts(target)))
    if ours.startswith(theirs) or theirs.startswith(ours):
        raise InputError(f"{place} overlaps the artifact root. Back up to another place.")

    def fill(folder: Path) -> Facts:
        # The ledger first: all that it refers to is then in the store. The manifest marks the backup whole.
        facts = dump.dump(ledger, folder)
        _copy(store, _artifacts(target), done)
        return facts

    target.make(f"ledgers/{done.name}", fill)
    return done


def restore(ledger: Ledger, store: Store, place: str, name: str | None = None) -> Transfer:
    """Into an empty ledger, from the backup `name` or else the latest."""
    source = Store(place, store.credentials)
    names = [key.rpartition("/")[2] for key in source.finished_under("ledgers")]
    if not names or (name and name not in names):
        raise InputError(
            f"{place} has no backup{f' {name}' if name else ''}. It has: {', '.join(names) or 'none'}."
        )
    done = Transfer(name or names[-1])
    key = f"ledgers/{done.name}"
    with ledger.read() as connection:
        dump.require_empty(connection)
    source.verify(key)
    _copy(_artifacts(source), store, done)
    with source.folder(key) as folder:
        dump.load(ledger, folder, source.get(key).facts["schema"])
    _rewind(Workspace(ledger, store))
    return done


def _rewind(workspace: Workspace) -> None:
    """The store may be further on than the restored ledger. Active runs derive their artifacts again."""
    store = workspace.store
    with workspace.ledger.read() as connection:
        active = {name: runs.active(connection, name) for name in datasets.names(connection)}
    for name, record in active.items():
        if record:
            run = workspace.run(record.id)
            for key in {*store.keys(run.key("")), release_key(run)} - {run.key("sources")}:
                store.forget(key)
        with suppress(DamagedError):  # It is among those that were left out.
            move_latest(workspace.ledger, store, workspace.dataset(name))


def _artifacts(place: Store) -> Store:
    return Store(place.url("artifacts"), place.credentials)


def _copy(source: Store, target: Store, done: Transfer) -> None:
    for key in source.keys():  # noqa: SIM118
        if "/checkpoints/" in key or target.find(key):
            continue
        try:
            _copy_artifact(source, target, key)
            done.copied += 1
        except (DamagedError, FileNotFoundError):
            if source.exists(f"{key}/{MANIFEST}"):  # Otherwise it has just been pruned.
                done.damaged.append(key)


def _copy_artifact(source: Store, target: Store, key: str) -> None:
    if (manifest := source.find(key)) is None:
        raise DamagedError(key)
    for file in manifest.files:
        name = f"{manifest.folder}/{file}"
        if target.is_local:
            target.fs.makedirs(target.path(name).rpartition("/")[0], exist_ok=True)
        with source.fs.open(source.path(name), "rb") as old, target.fs.open(target.path(name), "wb") as new:
            shutil.copyfileobj(old, new, 1 << 22)
    target.verify(key, manifest)
    target.write(f"{key}/{MANIFEST}", manifest.model_dump_json(indent=1))
