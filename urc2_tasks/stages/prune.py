"""Removing old teachers' weights and the leftovers of failed attempts.

History needs none of these. Scores, training rows, releases and what runs decided stay, so a pruned
teacher can be trained again from its record.
"""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from urc2_tasks.artifacts import MANIFEST, Store
from urc2_tasks.ledger import runs, teachers
from urc2_tasks.ledger.database import Ledger
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.stages.teacher import Ensemble, Teacher
from urc2_tasks.stages.workspace import Run

ATTEMPT_LIFE = timedelta(days=1)
"""An attempt with no manifest may still be at work for this long after it last wrote."""


def prune(
    ledger: Ledger, store: Store, dataset: Dataset, keep_runs: int, *, dry: bool = False
) -> dict[str, int]:
    """The folders that go, with their sizes in bytes."""
    # Listed before the ledger is read, so that nothing newer than what it says is considered.
    folders = _folders(store, dataset.name)
    wanted = _wanted(ledger, store, dataset, keep_runs)
    going: dict[str, int] = defaultdict(int)
    for folder, files in folders.items():
        parts = folder.split("/")
        whole = "/".join(parts[:3])
        if parts[1] in ("teachers", "checkpoints") and whole not in wanted:
            going[whole] += sum(files.values())
        elif parts[1:4:2] == ["runs", "space"] and whole not in wanted:
            going[f"{whole}/space"] += sum(files.values())
        elif parts[1] != "releases" and _is_lost_attempt(store, folder, files):
            going[folder] = sum(files.values())
    if not dry:
        for name in going:
            store.remove(name)
    return dict(going)


def _folders(store: Store, prefix: str) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for name, size in store.sizes(prefix).items():
        folder, _, file = name.rpartition("/")
        found[folder][file] = size
    return {folder: files for folder, files in found.items() if folder.count("/") > 1}


def _wanted(ledger: Ledger, store: Store, dataset: Dataset, keep_runs: int) -> set[str]:
    with ledger.read() as connection:
        kept = list(map(Teacher.model_validate, teachers.specs_in_use(connection, dataset, keep_runs)))
        latest = runs.latest_of(connection, dataset.name)
    if latest and latest.state != "published":  # It is at work, or the next run will reuse what it did.
        run = Run(ledger, store, dataset, latest)
        for plan in ("teachers-before", "teachers-refreshed"):
            if store.find(run.key(plan)):
                kept += run.frozen(plan, Ensemble).models().values()
    at_work = (
        {Run(ledger, store, dataset, latest).key("").rstrip("/")} if latest and latest.is_active else set()
    )
    return at_work | {key for teacher in kept for key in (teacher.artifact, teacher.checkpoints)}


def _is_lost_attempt(store: Store, folder: str, files: dict[str, int]) -> bool:
    key, _, name = folder.rpartition("/")
    if MANIFEST in files or not store.names_an_attempt(name) or store.is_unreadable(key):
        return False
    if (manifest := store.find(key)) and manifest.folder == folder:
        return False
    with suppress(FileNotFoundError):
        written = max(store.fs.modified(store.path(f"{folder}/{file}")) for file in files)
        return bool(datetime.now(UTC) - written > ATTEMPT_LIFE)
    return False
