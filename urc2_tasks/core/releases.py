"""Where releases are stored, and the pointer to the latest of them."""

import json
from pathlib import Path

from urc2_tasks.artifacts import Facts, Store
from urc2_tasks.core.workspace import Run, Workspace
from urc2_tasks.ledger import datasets
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Ledger
from urc2_tasks.ledger.results import certificates, curations
from urc2_tasks.report.certificates import as_facts


def release_key(run: Run) -> str:
    return f"{run.dataset.name}/releases/{run.folder}"


def describe(store: Store, artifact: str) -> Facts:
    """What a training job needs to find and check a release."""
    manifest = store.get(artifact)
    files = {
        Path(name).stem: {"url": store.url(f"{manifest.folder}/{name}"), "sha256": file.sha256}
        for name, file in manifest.files.items()
    }
    facts = {name: value for name, value in manifest.facts.items() if name != "validation"}
    return facts | {"url": store.url(manifest.folder), "files": files}


def latest(workspace: Workspace, name: str) -> str | None:
    """The key of the dataset's latest release."""
    with workspace.ledger.read() as connection:
        release = curations.latest_release(connection, datasets.get(connection, name))
    return release.artifact if release else None


def move_latest(ledger: Ledger, store: Store, dataset: Dataset) -> None:
    """Follows the ledger under its lock, so that a late retry cannot move the pointer back.

    So do the certificates in the releases' manifests.
    """
    with ledger.write() as connection:
        datasets.lock_history(connection, dataset.name)
        for run_id, artifact in certificates.certified_releases(connection, dataset).items():
            found = certificates.of_release(connection, dataset, run_id)
            stated = found and as_facts(found)
            if (manifest := store.find(artifact)) and manifest.facts.get("certificate") != stated:
                manifest.facts["certificate"] = stated
                store.write_manifest(manifest)
        name = f"{dataset.name}/releases/latest"
        if release := curations.latest_release(connection, dataset):
            store.write(f"{name}.json", json.dumps(describe(store, release.artifact), indent=1))
            store.link(name, store.get(release.artifact).folder)
        else:
            store.unlink(f"{name}.json")
            store.unlink(name)
