"""Removing what old runs leave behind, so that disk grows with a dataset's examples and not its age."""

import json
import re
from collections import Counter

from urc2_tasks.artifacts import Store
from urc2_tasks.ledger import runs, teachers, thinning
from urc2_tasks.ledger.database import Ledger
from urc2_tasks.ledger.datasets import Dataset

CACHES = re.compile(r"(scores/[^/]+|training[^/]*|folds|texts|posteriors|llm/(queries|pools))/[^/]+")
"""Artifacts that a run makes again if it needs them."""
SHOTS = re.compile("llm/shots/[^/]+")


def prune_history(
    ledger: Ledger, store: Store, dataset: Dataset, keep_runs: int, *, dry: bool = False
) -> dict[str, int]:
    """The folders that go, with their sizes in bytes."""
    # Listed before the ledger is read, so that nothing newer than what it says is considered.
    sizes = {name.partition("/")[2]: size for name, size in store.sizes(dataset.name).items()}
    keys = store.keys(f"{dataset.name}/runs")
    with ledger.read() as connection:
        old, done = thinning.old_runs(connection, dataset, keep_runs), thinning.pruned(connection, dataset)
        specs, busy = (
            teachers.specs_in_use(connection, dataset, keep_runs),
            runs.active(connection, dataset.name),
        )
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
                thinning.thin(connection, dataset, run_id)
        for name in found:
            store.remove(name)
    return found
