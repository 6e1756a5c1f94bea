"""Removing what old runs leave behind, so that disk grows with a dataset's examples and not its age.

A teacher whose weights are pruned can be trained again from its record.
"""

import json
import re
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from urc2_tasks.artifacts import MANIFEST, Store
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger import pruning, runs
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Ledger
from urc2_tasks.ledger.results import teachers
from urc2_tasks.teachers.spec import Ensemble, Teacher

ATTEMPT_LIFE = timedelta(days=1)
"""An attempt with no manifest may still be at work for this long after it last wrote."""
CACHES = re.compile(
    r"(scores/[^/]+|training[^/]*|folds|texts|posteriors|llm/(queries|pools|guidelines))/[^/]+"
)
"""Artifacts that a run makes again if it needs them."""
SHOTS = re.compile("llm/shots/[^/]+")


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


def prune_history(
    ledger: Ledger, store: Store, dataset: Dataset, keep_runs: int, *, dry: bool = False
) -> dict[str, int]:
    """The folders that go, with their sizes in bytes."""
    # Listed before the ledger is read, so that nothing newer than what it says is considered.
    sizes = {name.partition("/")[2]: size for name, size in store.sizes(dataset.name).items()}
    keys = store.keys(f"{dataset.name}/runs")
    with ledger.read() as connection:
        old, done = pruning.old_runs(connection, dataset, keep_runs), pruning.pruned(connection, dataset)
        specs = teachers.specs_in_use(connection, dataset, keep_runs)
        busy = runs.active(connection, dataset.name)
    if not old:
        return {}
    kept = (store.find(key) for key in keys if int(key.split("/")[2].partition("-")[0]) > max(old))
    in_use = set(re.findall(r'"([^"]*)"', json.dumps([specs, *(one.facts for one in kept if one)])))
    going: Counter[str] = Counter()
    for name, size in sizes.items():
        if own := re.match(r"(runs|releases)/(\d+)-[^/]+", name):
            going[own[0]] += size * (int(own[2]) <= max(old))
        elif not busy and (cache := CACHES.match(name) or SHOTS.match(name)):
            going[cache[0]] += size * (f"{dataset.name}/{cache[0]}" not in in_use)
    found = {f"{dataset.name}/{name}": size for name, size in going.items() if size}
    if not dry:
        # The ledger first, so that no undo brings back a release that has gone.
        for run_id in sorted(set(old) - done):
            with ledger.write() as connection:
                pruning.thin(connection, dataset, run_id)
        for name in found:
            store.remove(name)
    return found
