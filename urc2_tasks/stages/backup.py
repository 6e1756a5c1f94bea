"""Backups of the ledger and the artifacts. One place holds many, and shares the artifacts among them."""

import logging
import shutil
from datetime import UTC, datetime
from pathlib import Path

from urc2_tasks.artifacts import MANIFEST, Facts, Manifest, Store
from urc2_tasks.errors import DamagedError, InputError
from urc2_tasks.ledger import datasets, dump
from urc2_tasks.ledger.database import Ledger
from urc2_tasks.stages.release import move_latest

log = logging.getLogger(__name__)


def back_up(ledger: Ledger, store: Store, place: str) -> tuple[str, int]:
    """The backup's name, and how many artifacts were copied. Runs and reviews go on meanwhile."""
    target = Store(place, store.credentials)
    if f"{target.url('')}/".startswith(f"{store.url('')}/"):
        raise InputError(f"{place} is inside the artifact root. Back up to another place.")
    name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
    copied = 0

    def fill(folder: Path) -> Facts:
        # The ledger first: all that it refers to is then in the store. The manifest marks the backup whole.
        nonlocal copied
        facts = dump.dump(ledger, folder)
        copied = _copy(store, _artifacts(target))
        return facts

    target.make(f"ledgers/{name}", fill)
    return name, copied


def restore(ledger: Ledger, store: Store, place: str, name: str | None = None) -> str:
    """Into an empty ledger, from the backup `name` or else the latest. Returns the name."""
    source = Store(place, store.credentials)
    names = [key.rpartition("/")[2] for key in source.finished_under("ledgers")]
    if not names or (name and name not in names):
        raise InputError(
            f"{place} has no backup{f' {name}' if name else ''}. It has: {', '.join(names) or 'none'}."
        )
    name = name or names[-1]
    with ledger.read() as connection:
        dump.require_empty(connection)
    manifest = source.get(f"ledgers/{name}")
    source.verify(manifest)
    _copy(_artifacts(source), store)
    with source.folder(manifest.key) as folder:
        dump.load(ledger, folder, manifest.facts["schema"])
    with ledger.read() as connection:
        restored = [datasets.get(connection, dataset) for dataset in datasets.names(connection)]
    for dataset in restored:
        move_latest(ledger, store, dataset)
    return name


def _artifacts(place: Store) -> Store:
    return Store(place.url("artifacts"), place.credentials)


def _copy(source: Store, target: Store) -> int:
    copied = 0
    for manifest in source.manifests():
        if "/checkpoints/" in manifest.key or target.find(manifest.key):
            continue
        try:
            _copy_artifact(source, target, manifest)
            copied += 1
        except (DamagedError, FileNotFoundError) as error:
            target.remove(manifest.folder)
            log.warning("%s is damaged or was just pruned, and is left out: %s", manifest.key, error)
    return copied


def _copy_artifact(source: Store, target: Store, manifest: Manifest) -> None:
    for file in manifest.files:
        name = f"{manifest.folder}/{file}"
        if target.is_local:
            target.fs.makedirs(target.path(name).rpartition("/")[0], exist_ok=True)
        with source.fs.open(source.path(name), "rb") as old, target.fs.open(target.path(name), "wb") as new:
            shutil.copyfileobj(old, new, 1 << 22)
    target.verify(manifest)
    target.write(f"{manifest.key}/{MANIFEST}", manifest.model_dump_json(indent=1))
