"""The single-label sets, as the files that a user would have, and the truth that only the benchmark sees."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.quality import posteriors
from urc2_tasks.formats.read import ReadOptions

DEVELOPED_ON = ("hausa-topics", "banking-llm-labelled", "noisyag-news", "snli-writer")
HELD_OUT = ("noisyag-votes", "cebab-aspects", "cebab-stars", "pandalm-preference")
PAIRS = {"pandalm-preference": {"response_a": "text", "response_b": "text_pair"}}
SIMULATED_VOTERS, SIMULATED_ACCURACY = 3, 0.95


@dataclass(frozen=True)
class LabelledSet:
    name: str
    round: pd.DataFrame
    truth: "pd.Series[str]"
    """In the order of the round."""
    dev: pd.DataFrame | None
    test: pd.DataFrame | None
    recorded: pd.DataFrame | None
    llms: Mapping[str, pd.DataFrame]
    """Each one's stored answers: id, label, and perhaps confidence."""
    teachers: list[Path] = field(default_factory=list)
    """Probability files, where the profile's teachers would take hours to fine-tune."""
    options: ReadOptions = field(default_factory=lambda: ReadOptions(preference=False))

    @property
    def classes(self) -> list[str]:
        return sorted({*self.truth, *self.round["label"]})

    def texts(self, rows: pd.DataFrame) -> list[list[str]]:
        return [
            rows[name].tolist() for name in ("text", "text_pair", "premise", "hypothesis") if name in rows
        ]

    def wrong(self, labels: "pd.Series[str]") -> int:
        return int((labels.to_numpy() != self.truth.to_numpy()).sum())

    def votes(self, seed: int) -> pd.DataFrame:
        """In an order of the seed's. Where none were recorded, voters slip to a random class."""
        random, votes = np.random.default_rng([seed, 3]), self.recorded
        if votes is None:
            classes = np.array(self.classes)
            truth = np.tile(np.searchsorted(classes, self.truth.to_numpy(str)), SIMULATED_VOTERS)
            slips = (random.random(len(truth)) > SIMULATED_ACCURACY) * random.integers(
                1, len(classes), len(truth)
            )
            votes = pd.DataFrame({"id": np.tile(self.round["id"], SIMULATED_VOTERS)}).assign(
                voter=[f"simulated-{n // len(self.round)}" for n in range(len(truth))],
                label=classes[(truth + slips) % len(classes)],
            )
        return votes.iloc[random.permutation(len(votes))]


def load(data: Path, name: str) -> LabelledSet:
    if name == "snli-writer":
        return _snli(data / name)
    folder = data / "real-noise" / name
    rows, truth = (_read(folder / f"{part}.csv") for part in ("round", "truth"))
    dev, test, votes, llms = (
        _read(file) if (file := folder / f"{part}.csv").exists() else None
        for part in ("dev", "test", "votes", "llm")
    )
    answers = (
        {} if llms is None else {str(model): its[["id", "label"]] for model, its in llms.groupby("model")}
    )
    rows = rows.drop(columns="text_zh", errors="ignore").rename(columns=PAIRS.get(name, {}))
    return LabelledSet(name, rows, truth.set_index("id").loc[rows["id"], "label"], dev, test, votes, answers)


def _snli(folder: Path) -> LabelledSet:
    rows, dev = (
        pd.read_json(folder / f"{part}.jsonl", lines=True, dtype=False) for part in ("round1", "dev")
    )
    truth, votes = _read(folder / "truth.csv").set_index("id"), _read(folder / "votes.csv")
    llm = posteriors.read(posteriors.file_of(posteriors.LLM, folder / "posteriors"))
    llm = llm.loc[[*rows["id"], *dev["id"]]]
    answers = pd.DataFrame({"label": llm.idxmax(axis=1), "confidence": llm.max(axis=1)}).rename_axis("id")
    return LabelledSet(
        *(folder.name, rows, truth.loc[rows["id"], "label"], dev, None, votes[votes["id"].isin(rows["id"])]),
        {"flan-t5-base": answers.reset_index()},
        [posteriors.file_of(model, folder / "posteriors") for model in posteriors.TEACHERS],
    )


def _read(file: Path) -> pd.DataFrame:
    return pd.read_csv(file, dtype=str, keep_default_na=False)
