"""The public data sets as arrays: a round, its truth, the models' probabilities and the recorded votes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from benchmarks.quality import posteriors
from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.presets import NLI

CLASSES = NLI.task.classes
NO_VOTE = -1


@dataclass(frozen=True)
class Scored:
    labels: Ints
    teachers: Floats
    """(teachers, examples, classes)"""
    llm: Floats
    """NaN where there is no LLM."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Ints | slice) -> Self:
        return type(self)(self.labels[rows], self.teachers[:, rows], self.llm[rows])


@dataclass(frozen=True)
class Round:
    examples: Scored
    """With the labels as they were given."""
    dev: Scored
    truth: Ints
    contested: Mask
    """Where the truth is ChaosNLI's."""
    votes: Ints
    """(examples, turns), in the order in which they are cast, and then `NO_VOTE`."""
    voters: Ints
    """Who cast each."""

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Ints) -> Self:
        parts = self.truth[rows], self.contested[rows], self.votes[rows], self.voters[rows]
        return type(self)(self.examples[rows], self.dev, *parts)

    @property
    def given(self) -> Ints:
        return self.examples.labels

    def shuffled(self, seed: int) -> Self:
        """With each example's votes in another order."""
        order = (np.random.default_rng(seed).random(self.votes.shape) + (self.votes == NO_VOTE)).argsort()
        votes, voters = (np.take_along_axis(cells, order, axis=1) for cells in (self.votes, self.voters))
        return replace(self, votes=votes, voters=voters)


def snli(data: Path, name: str = "round1", cache: Path | None = None) -> Round:
    """`cache` holds the probabilities that the data set lacks."""
    folder = data / "snli-writer"
    pairs, dev = _pairs(folder / f"{name}.jsonl"), _pairs(folder / "dev.jsonl")
    teachers = [_published(folder, model) for model in posteriors.TEACHERS]
    llm = _published(folder, posteriors.LLM)
    if not pairs.index.isin(llm.index).all():
        if cache is None:
            raise ValueError(f"{name} comes without probabilities. Name a folder in which to keep them.")
        computed = [posteriors.cached(model, pairs, cache / name) for model in posteriors.TEACHERS]
        teachers = [pd.concat(both) for both in zip(teachers, computed, strict=True)]
        # The LLM is measured on dev, so dev must be put to it in the same words.
        llm = posteriors.cached(posteriors.LLM, pd.concat([pairs, dev]), cache / name)
    truth = pd.read_csv(folder / "truth.csv", index_col="id").loc[pairs.index]
    return Round(
        _scored(pairs, teachers, llm),
        _scored(dev, teachers, llm),
        _positions(truth["label"]),
        (truth["source"] != "snli").to_numpy(),
        *_votes(folder / "votes.csv", pairs),
    )


def anli(data: Path) -> Round:
    """ANLI's dev sets as one round without a dev set. Every label was verified, so it is the truth."""
    folder = data / "anli"
    teachers = [posteriors.read(file) for file in sorted((folder / "posteriors").glob("*.csv"))]
    pairs = pd.concat([_pairs(file, "uid") for file in sorted(folder.glob("R*/dev.jsonl"))])
    pairs = pairs[pairs.index.isin(teachers[0].index)]
    examples = _scored(pairs, teachers, teachers[0] * np.nan)
    contested = np.zeros(len(pairs), dtype=bool)
    return Round(examples, examples[:0], examples.labels, contested, *_votes(folder / "votes.csv", pairs))


def _pairs(file: Path, key: str = "id") -> pd.DataFrame:
    return pd.read_json(file, lines=True, dtype=False).set_index(key)


def _published(folder: Path, model: str) -> pd.DataFrame:
    return posteriors.read(posteriors.file_of(model, folder / "posteriors"))


def _positions(labels: "pd.Series[str]") -> Ints:
    return np.array([NLI.task.class_index(label) for label in labels], dtype=np.int64)


def _scored(pairs: pd.DataFrame, teachers: Sequence[pd.DataFrame], llm: pd.DataFrame) -> Scored:
    stacked = np.stack([teacher.loc[pairs.index].to_numpy() for teacher in teachers])
    return Scored(_positions(pairs["label"]), stacked, llm.loc[pairs.index].to_numpy())


def _votes(file: Path, pairs: pd.DataFrame) -> tuple[Ints, Ints]:
    cast = pd.read_csv(file)
    cast = cast[cast["id"].isin(pairs.index)]
    return vote_cells(cast, pairs.index, _positions(cast["label"]))


def vote_cells(cast: pd.DataFrame, ids: pd.Index, answers: Ints) -> tuple[Ints, Ints]:
    """The `votes` and `voters` of a `Round`."""
    rows, turns = ids.get_indexer(pd.Index(cast["id"])), cast.groupby("id").cumcount().to_numpy()
    votes, voters = np.full((2, len(ids), turns.max() + 1), NO_VOTE)
    votes[rows, turns] = answers
    voters[rows, turns] = pd.factorize(cast["voter"], sort=True)[0]
    return votes, voters
