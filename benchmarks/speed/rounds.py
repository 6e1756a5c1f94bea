"""A second round a tenth as large as the data, beside judging all of it in a new home."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.speed.large import new_ledger, urc2
from benchmarks.speed.measure import Cost, show, show_peer
from urc2_tasks.artifacts import Store

FIRST, DEV = 1500, 500
SETTINGS = ["refresh.enabled=false", "review.budget=0", "llm.max_examples=10", "routing.llm_trial=10"]


def rounds(data: Path, database: str | None) -> None:
    """The LLM is asked little, since its lane has a row of its own. Its retriever embeds every train text."""
    sizes = {"dev": DEV, "round1": FIRST, "round2": (FIRST + DEV) // 10}
    print(
        f"A second round of {sizes['round2']} SNLI pairs after {FIRST + DEV:,}, with the cpu profile's models"
    )
    with tempfile.TemporaryDirectory() as folder, new_ledger(None) as kept, new_ledger(None) as new:
        for name, size in sizes.items():
            rows = pd.read_json(data / f"snli-writer/{name}.jsonl", lines=True, dtype=False).head(size)
            rows.to_json(file := Path(folder, f"{name}.jsonl"), orient="records", lines=True)
            for place in (kept, new):
                urc2(place, "ingest", "snli", file, "--split", "dev" if name == "dev" else "train")
            if name == "round1":
                _run(kept)
        ours, note = _run(kept)
        show("URC²", ours, note)
        peer, note = _run(new)
        show_peer("Everything again", peer, ours, note)


def _run(place: dict[str, str]) -> tuple[Cost, str]:
    store = Store(f"{place['URC2_HOME']}/artifacts")
    known = set(store.keys())
    cost = urc2(place, "run", "snli", "--config", "cpu", *(f"--set={setting}" for setting in SETTINGS))
    scored, embedded = (
        sum(len(store.table(key)) for key in store.keys(f"snli/{area}") if key not in known)
        for area in ("scores", "vectors")
    )
    return cost, f"{scored:,} scores and {embedded:,} embeddings made"
