"""A multi-label, a preference and an ordinal set through the product, beside ranking by cleanlab.

python -m benchmarks.quality.tasks DATA --out FOLDER
"""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from cleanlab import multilabel_classification, rank
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

from benchmarks.quality.real_noise import sets
from benchmarks.quality.real_noise.product import ingested
from benchmarks.quality.real_noise.sets import LabelledSet
from benchmarks.quality.real_noise.simple import ENCODER, C
from benchmarks.quality.scores import BUDGETS
from urc2_tasks.artifacts import Store
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.profiles import MULTILINGUAL
from urc2_tasks.teachers.embedding_cache import EmbeddingCache

OPTIONS = {
    "brighter-german": ReadOptions(multi_label="|", no_labels="none"),
    "pandalm-preference": ReadOptions(columns={"texts": "prompt,response_a,response_b"}),
    "cebab-stars": ReadOptions(ordinal=True),
}
OURS, WITH_LLMS, RANKING = "URC²", "URC², with the stored LLM answers", "cleanlab ranking"
KEY = ["set", "workflow", "budget", "seed"]


@dataclass(frozen=True)
class Case:
    data: LabelledSet
    artifacts: Path

    def errors(self, labels: "pd.Series[str]") -> int:
        """Wrong cells, steps from the truth, or wrong labels."""
        if self.data.options.multi_label:
            return int((self._cells(labels) != self._cells(self.data.truth)).sum())
        if self.data.options.ordinal:
            return int(np.abs(labels.to_numpy(int) - self.data.truth.to_numpy(int)).sum())
        return self.data.wrong(labels)

    def labels(self, workflow: str, votes: int, seed: int) -> "pd.Series[str]":
        rows = self.data.round
        if workflow == RANKING:  # Each of the worst labels gives way to its example's first vote.
            firsts = self.data.votes(seed).drop_duplicates("id").set_index("id")["label"]
            asked = rows["id"].iloc[np.argsort(self._quality, kind="stable")[:votes]]
            return rows["id"].map(firsts[asked]).fillna(rows["label"])
        data = self.data if workflow == WITH_LLMS else replace(self.data, llms={})
        with ingested(data, self.artifacts, with_dev=False) as project:
            return project.curated(votes, seed)

    @cached_property
    def _quality(self) -> Floats:
        """By cross-validated logistic regression on the embeddings of the texts."""
        rows, is_multi_label = self.data.round, bool(self.data.options.multi_label)
        encoder = resolve(MULTILINGUAL["embedding"] if is_multi_label else ENCODER)
        cache = EmbeddingCache(Store(str(self.artifacts)), self.data.name, encoder, "cpu")
        vectors = np.hstack(
            [cache.of(rows[name].tolist()) for name in rows.filter(regex="^(text|prompt|resp)")]
        )
        model, folds = LogisticRegression(C=C, max_iter=300), KFold(5, shuffle=True, random_state=0)
        given = self._cells(rows["label"]) if is_multi_label else pd.factorize(rows["label"], sort=True)[0]
        model = OneVsRestClassifier(model) if is_multi_label else model
        chances = cross_val_predict(model, vectors, given, cv=folds, method="predict_proba")
        if not is_multi_label:
            return np.asarray(rank.get_label_quality_scores(given, chances))
        listed = [np.flatnonzero(row).tolist() for row in given]
        return np.asarray(multilabel_classification.rank.get_label_quality_scores(listed, chances))

    def _cells(self, labels: "pd.Series[str]") -> np.ndarray:
        classes = self.data.round["label"].str.get_dummies("|").columns.drop("none")
        return labels.str.get_dummies("|").reindex(columns=classes, fill_value=0).to_numpy()


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Holds real-noise.")],
    out: Annotated[Path, typer.Option(help="For the records. A second call does only what is missing.")],
    only: Annotated[list[str] | None, typer.Option(help="A set. By default, all.")] = None,
    budget: Annotated[list[int] | None, typer.Option(help="In percent. By default 0 to 20.")] = None,
    seeds: Annotated[int, typer.Option(min=1)] = 3,
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (file := out / "tasks.jsonl").touch()
    done = {tuple(json.loads(line)[key] for key in KEY) for line in file.read_text().splitlines()}
    for name in only or OPTIONS:
        its = sets.load(data, name)
        rows = its.round.rename(columns={ours: theirs for theirs, ours in sets.PAIRS.get(name, {}).items()})
        case = Case(replace(its, round=rows, options=OPTIONS[name]), out / "artifacts")
        workflows = [OURS, RANKING, *[WITH_LLMS] * bool(its.llms)]
        for key in product([name], workflows, budget or BUDGETS, range(seeds)):
            if key not in done:
                left = case.errors(case.labels(key[1], len(rows) * key[2] // 100, key[3]))
                record = dict(zip(KEY, key, strict=True), given=case.errors(rows["label"]), left=left)
                with file.open("a") as records:
                    print(json.dumps(record), file=records)
    found = pd.read_json(file, lines=True)
    runs = found.groupby(["set", "given", "workflow", "budget"])["left"]
    for title, table in [
        ("Errors left, by percent of votes", runs.mean()),
        ("With the worst seed", runs.max()),
    ]:
        print(f"{title}\n{table.unstack().round(1).to_string()}\n")


if __name__ == "__main__":
    typer.run(main)
