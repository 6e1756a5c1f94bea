"""Public data sets, the errors that are planted in them, and simulated votes."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from urc2_tasks.methods.arrays import Ints

Noise = Literal["uniform", "class-dependent"]
NOISES: tuple[Noise, ...] = ("uniform", "class-dependent")
ERROR_RATE = 0.2
VOTERS, VOTER_ERROR_RATE = 4, 0.1
BANKING_DEV_PER_CLASS = 10
SICK_ROWS = {"train": 600, "dev": 200, "test": 1000}


@dataclass(frozen=True)
class Corpus:
    rows: pd.DataFrame
    """`id`, the texts, `split` and the true `label`."""
    mistaken_for: dict[str, str]
    """Where each class's errors go when they depend on the class."""

    @property
    def truth(self) -> "pd.Series[str]":
        return self.rows[self.rows["split"] == "train"].set_index("id")["label"]

    def planted(self, noise: Noise, seed: int) -> pd.DataFrame:
        rows = self.rows.copy()
        rows.loc[rows["split"] == "train", "label"] = self._spoilt(
            noise, ERROR_RATE, np.random.default_rng(seed)
        )
        return rows

    def votes(self, noise: Noise, seed: int) -> pd.DataFrame:
        """Voters err in the same way as the labels, but independently of them and of each other."""
        random, ids = np.random.default_rng([seed, 1]), self.truth.index
        answers = {f"simulated-{n}": self._spoilt(noise, VOTER_ERROR_RATE, random) for n in range(VOTERS)}
        votes = pd.DataFrame(answers).assign(id=ids).melt("id", var_name="voter", value_name="label")
        return votes.sample(frac=1, random_state=random)

    def _spoilt(self, noise: Noise, rate: float, random: np.random.Generator) -> np.ndarray:
        truth = self.truth
        classes, labels = np.unique(truth.to_numpy(str), return_inverse=True)
        if noise == "uniform":
            wrong = classes[(labels + random.integers(1, len(classes), len(labels))) % len(classes)]
        else:
            wrong = truth.map(self.mistaken_for).to_numpy(str)
        return np.where(random.permutation(len(labels)) < round(rate * len(labels)), wrong, classes[labels])


def sick(data: Path) -> Corpus:
    path = data / "sick" / "SICK.txt"
    table = pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, dtype=str, keep_default_na=False)
    rows = pd.DataFrame(
        {
            "id": table["pair_ID"],
            "premise": table["sentence_A"],
            "hypothesis": table["sentence_B"],
            "label": table["entailment_label"].str.lower(),
            "split": table["SemEval_set"].map({"TRAIN": "train", "TRIAL": "dev", "TEST": "test"}),
        }
    )
    kept = [rows[rows["split"] == split].sample(size, random_state=0) for split, size in SICK_ROWS.items()]
    slips = {"entailment": "neutral", "contradiction": "neutral", "neutral": "entailment"}
    return Corpus(pd.concat(kept).sort_index(), slips)


def banking77(data: Path) -> Corpus:
    """It has no dev split. One is taken from its test file, so that the round keeps all 10,003 rows."""
    train, test = (
        pd.read_csv(data / "banking77" / f"{split}.csv", dtype=str).assign(split=split)
        for split in ("train", "test")
    )
    test.loc[test.groupby("category").sample(BANKING_DEV_PER_CLASS, random_state=0).index, "split"] = "dev"
    rows = pd.concat([train, test], ignore_index=True).rename(columns={"category": "label"})
    return Corpus(rows.assign(id=rows.index.astype(str)), _nearest_in_wording(train))


def _nearest_in_wording(train: pd.DataFrame) -> dict[str, str]:
    """By TF-IDF, so that no teacher has a say in which errors are planted."""
    documents = train.groupby("category")["text"].agg(" ".join)
    vectors = TfidfVectorizer(sublinear_tf=True).fit_transform(documents)
    similarity = (vectors @ vectors.T).toarray()
    np.fill_diagonal(similarity, -1)
    nearest: Ints = similarity.argmax(axis=1)
    return dict(zip(documents.index, documents.index[nearest], strict=True))
