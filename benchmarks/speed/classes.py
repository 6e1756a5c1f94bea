"""A whole run on 4,000 made-up rows with 1,000 classes, beside one with 3. Teachers are probability files."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.speed.large import new_ledger, urc2
from benchmarks.speed.measure import Cost, show

ROWS, TRUSTED, VOTERS = 4000, 1000, 3


def classes(data: Path, database: str | None) -> None:
    print(f"A run on {ROWS:,} rows, with its report")
    show("3 classes", few := _run(3, database))
    show("1,000 classes", many := _run(1000, database), f"{many.seconds / few.seconds:.1f}× as long")


def _run(count: int, database: str | None) -> Cost:
    with new_ledger(database) as place:
        home = Path(place["URC2_HOME"])
        write_round(home, count)
        teachers = ", ".join(f'{{posteriors = "{home / name}.parquet"}}' for name in "ab")
        settings = [f"teachers=[{teachers}]", "llm.backend=none", "review.budget=200", "approval.max_share=1"]
        urc2(place, "ingest", "made", home / "round.csv")
        urc2(place, "configure", "made", *(f"--set={one}" for one in settings))
        return urc2(place, "run", "made", "--replay-votes", home / "votes.csv")


def write_round(folder: Path, count: int) -> None:
    """A tenth of the labels and of the votes are wrong, and teachers are right about four times in five."""
    random, ids = np.random.default_rng(0), np.char.add("row", np.arange(ROWS).astype(str))
    names, truth = np.char.add("class", np.arange(count).astype(str)), np.arange(ROWS) % count
    splits = np.where(np.arange(ROWS) < TRUSTED, "dev", "train")

    def slipping(chance: float | np.ndarray) -> np.ndarray:
        return names[(truth + (random.random(ROWS) < chance) * random.integers(1, count, ROWS)) % count]

    words = np.char.add("w", random.integers(5000, size=(ROWS, 12)).astype(str))
    rows = {"id": ids, "text": list(map(" ".join, words)), "label": slipping(0.1 * (splits == "train"))}
    pd.DataFrame(rows).assign(split=splits).to_csv(folder / "round.csv", index=False)
    seen = (1.5 + np.sqrt(2 * np.log(count))) * np.eye(count)[truth] + random.normal(size=(ROWS, count))
    for name in "ab":
        scores = softmax(1.5 * (seen + random.normal(0, 0.5, seen.shape)), axis=1)
        pd.DataFrame(scores, columns=names).assign(id=ids).to_parquet(folder / f"{name}.parquet")
    votes = (pd.DataFrame({"id": ids, "voter": f"v{n}", "label": slipping(0.1)}) for n in range(VOTERS))
    pd.concat(votes).to_csv(folder / "votes.csv", index=False)
