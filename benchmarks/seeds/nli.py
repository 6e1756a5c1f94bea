"""snli-writer's first round with its labels removed, and a few dev examples as seeds."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.seeds.trial import Overrides, show, trial
from urc2_tasks.artifacts import Store

PER_CLASS = 20
COLUMNS = ["id", "premise", "hypothesis", "label"]


def nli(folder: Path, overrides: Overrides = None, draws: int = 3) -> None:
    """The first draw's time includes scoring and embedding the round."""
    round_, dev = (pd.read_json(folder / f"{name}.jsonl", lines=True) for name in ("round1", "dev"))
    truth = pd.read_csv(folder / "truth.csv", index_col="id")["label"]
    round_, results = round_.assign(label=round_["id"].map(truth))[COLUMNS], []
    with tempfile.TemporaryDirectory() as artifacts:
        for draw in range(draws):
            seeds = dev.groupby("label").sample(PER_CLASS, random_state=draw)[COLUMNS]
            for method in ("best", "paper"):
                chosen = ["llm.backend=none", *(overrides or ()), f"label.method={method}"]
                results.append({"method": method, **trial(Store(artifacts), seeds, round_, chosen)})
    show(results, ["method"])
