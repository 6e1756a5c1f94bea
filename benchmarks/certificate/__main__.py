"""python -m benchmarks.certificate DATA --out FOLDER

Each set's records are kept in the folder, and a second call does only what is missing.
"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from benchmarks.certificate import runs
from benchmarks.quality.real_noise import sets


class Part(StrEnum):
    REVIEWS = "reviews"
    DEFAULTS = "defaults"
    TARGETS = "targets"


def main(
    data: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="Holds real-noise and snli-writer.")
    ],
    out: Annotated[Path, typer.Option(help="For the records, and the models' artifacts.")],
    only: Annotated[list[str] | None, typer.Option(help="A set. By default, all.")] = None,
    part: Annotated[list[Part] | None, typer.Option(help="By default, all.")] = None,
    count: Annotated[
        int | None, typer.Option(min=1, help="By default 300 reviews, 3 seeds and 8 targets.")
    ] = None,
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    parts = {
        Part.REVIEWS: (runs.reviews, 300, _of_reviews),
        Part.DEFAULTS: (runs.defaults, 3, _of_defaults),
        Part.TARGETS: (runs.targets, 8, _of_targets),
    }
    for one in part or Part:
        (measure, usual, summarise), found = parts[one], []
        for name in only or (*sets.DEVELOPED_ON, *sets.HELD_OUT):
            if not (file := out / f"certificate-{one}-{name}.csv").exists():
                pd.DataFrame(measure(sets.load(data, name), out / "artifacts", count or usual)).to_csv(
                    file, index=False
                )
            found.append(pd.read_csv(file).assign(set=name))
        print(f"{one}\n{summarise(pd.concat(found, ignore_index=True)).round(3).to_string(na_rep='-')}\n")


def _holds(records: pd.DataFrame, truth: str) -> "pd.Series[bool]":
    return records[truth].between(records["low"] - 1e-9, records["high"] + 1e-9)


def _of_reviews(records: pd.DataFrame) -> pd.DataFrame:
    records = records.assign(holds=_holds(records, "stated"), width=records["high"] - records["low"])
    keys, usual = ["set", "labels"], records[records["kind"] == "teachers"]
    table = records.pivot_table("holds", keys, "kind", sort=False)
    by_class = records.groupby([*keys, "class"])["holds"].agg(["mean", "size"]).query("size >= 100")
    table["worst class"] = by_class.groupby(keys)["mean"].min()
    groups = usual.assign(**{"holds the truth": _holds(usual, "true")}).groupby(keys)
    table = table.join(groups[["stated", "true", "holds the truth", "width", "votes", "simple votes"]].mean())
    return table.assign(widest=groups["width"].max(), saved=1 - table["votes"] / table["simple votes"])


def _of_defaults(records: pd.DataFrame) -> pd.DataFrame:
    at_ten = records[(records["percent"] == 10) & (records["measure"] == "wrong_after")]
    table = at_ten.pivot_table("true", "set", "waves", sort=False)
    table["ratio"], table["at least"] = (
        table[2] / table[6],
        at_ten[at_ten["waves"] == 6].groupby("set")["low"].mean(),
    )
    return table.join(_holds(records, "true").groupby(records["set"]).agg(["size", "mean"]))


def _of_targets(records: pd.DataFrame) -> pd.DataFrame:
    wrongly = records["met"] & (records["true"] > records["target"])
    groups = records.assign(wrongly=wrongly, holds=_holds(records, "true")).groupby("set", sort=False)
    means = groups[["target", "true", "budget", "votes", "tries"]].mean()
    return means.assign(runs=groups.size()).join(groups[["met", "wrongly", "holds"]].sum())


if __name__ == "__main__":
    typer.run(main)
