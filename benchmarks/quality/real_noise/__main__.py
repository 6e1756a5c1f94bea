"""python -m benchmarks.quality.real_noise DATA --out FOLDER

Each result is added to the folder as it comes, and a second call does only what is missing.
"""

import json
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
from sklearn.linear_model import RidgeClassifier

from benchmarks.quality.real_noise import sets
from benchmarks.quality.real_noise.product import ingested
from benchmarks.quality.real_noise.sets import LabelledSet
from benchmarks.quality.real_noise.simple import TRIAL, Workflows, ngrams
from benchmarks.quality.scores import BUDGETS

OURS, FIRST_PASS, COMPARED_AT = "URC²", "URC², first pass", 10
KEY = ["set", "workflow", "dev", "budget", "seed"]
Record = dict[str, Any]


def main(
    data: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="Holds real-noise and snli-writer.")
    ],
    out: Annotated[Path, typer.Option(help="For the records, and the models' artifacts.")],
    only: Annotated[list[str] | None, typer.Option(help="A set. By default, all.")] = None,
    budget: Annotated[
        list[int] | None, typer.Option(help="In percent. By default 0, 2, 5, 10 and 20.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=0)] = 3,
    without_dev: Annotated[
        bool, typer.Option(help="Also run the sets that have a dev set without it.")
    ] = True,
    first_pass: Annotated[bool, typer.Option(help="Dry runs, which stop before any refresh.")] = False,
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (file := out / "records.jsonl").touch()
    for name in only or (*sets.DEVELOPED_ON, *sets.HELD_OUT):
        its = sets.load(data, name)
        done = {tuple(json.loads(line)[key] for key in KEY) for line in file.read_text().splitlines()}
        devs = [False] if its.dev is None else [True, False][: 1 + without_dev]
        cases = list(product(devs, budget or BUDGETS, range(seeds)))
        for record in _records(its, cases, done, out / "artifacts", first_pass):
            with file.open("a") as records:
                print(json.dumps(record), file=records)
    for title, table in _tables(pd.read_json(file, lines=True)):
        print(f"{title}\n{table.round(3).to_string(na_rep='-')}\n")


def _records(
    data: LabelledSet, cases: list[tuple[bool, int, int]], done: set[Any], artifacts: Path, first_pass: bool
) -> Iterator[Record]:
    ours, workflows, size = FIRST_PASS if first_pass else OURS, Workflows(data, artifacts), len(data.round)

    @cache
    def features() -> Any:
        return ngrams(data, pd.concat([data.round, data.test]))

    def accuracy(labels: "pd.Series[str]") -> float | None:
        """Of one classifier that trains on these labels."""
        if data.test is None:
            return None
        return float(
            RidgeClassifier().fit(features()[:size], labels).score(features()[size:], data.test["label"])
        )

    for dev, budget, seed in cases:
        about = {
            "set": data.name,
            "dev": dev,
            "budget": budget,
            "seed": seed,
            "given": data.wrong(data.round["label"]),
        }
        votes, compared = size * budget // 100, budget == COMPARED_AT and dev == (data.dev is not None)
        if (data.name, ours, dev, budget, seed) not in done:
            with ingested(data, artifacts, with_dev=dev) as project:
                labels = project.curated(votes, seed, first_pass=first_pass)
            tested = accuracy(labels) if compared and not first_pass else None
            yield about | {"workflow": ours, "wrong": data.wrong(labels), "test accuracy": tested}
        if compared and not first_pass and (data.name, "true labels", dev, budget, seed) not in done:
            found = [
                {"workflow": name, "wrong": data.wrong(its)} for name, its in workflows.each(votes, seed)
            ]
            for name, its in [("given labels", data.round["label"]), ("true labels", data.truth)]:
                found.append({"workflow": name, "test accuracy": None if seed else accuracy(its)})
            yield from (about | one for one in found)


def _tables(records: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    for name in (OURS, FIRST_PASS):
        if len(its := records[records["workflow"] == name]):
            table = its.pivot_table("wrong", ["set", "dev", "given"], "budget")
            yield f"Wrong labels that {name} leaves, by percent of votes", table
    has_dev = records.groupby("set")["dev"].transform("max")
    compared = records[(records["budget"] == COMPARED_AT) & (records["dev"] == has_dev)]
    wrong = compared.pivot_table("wrong", "set", "workflow")
    rivals = wrong.drop(columns=[OURS, FIRST_PASS, TRIAL], errors="ignore").dropna(how="all")
    if OURS not in wrong or rivals.empty:
        return
    yield f"Every workflow with votes on {COMPARED_AT}%", wrong.T
    best = wrong.filter([OURS, TRIAL]).assign(best=rivals.min(axis=1), which=rivals.idxmin(axis=1))
    best["ratio"] = best[OURS] / best["best"]
    yield f"Beside the best simple workflow or ActiveLab; mean ratio {best['ratio'].mean():.3f}", best
    yield "Test accuracy of one classifier", compared.pivot_table("test accuracy", "set", "workflow")


if __name__ == "__main__":
    typer.run(main)
