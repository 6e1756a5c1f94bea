"""Print the tables, and write them with the plot and every run's record to a folder."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from benchmarks.quality import rounds, tables
from benchmarks.quality.comparison import compare
from benchmarks.quality.plot import plot
from benchmarks.quality.stress import good_llms, stress, verified


class Part(StrEnum):
    COMPARISON = "comparison"
    STRESS = "stress"
    LLMS = "llms"
    VERIFIED = "verified"


class RoundName(StrEnum):
    FIRST = "round1"
    SECOND = "round2"


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Holds snli-writer and anli.")],
    out: Annotated[Path, typer.Option(help="For the tables, the plot and the records.")],
    name: Annotated[RoundName, typer.Option("--round")] = RoundName.FIRST,
    only: Annotated[list[Part] | None, typer.Option(help="By default, every part.")] = None,
    seeds: Annotated[int, typer.Option(min=1)] = 5,
    cache: Annotated[Path | None, typer.Option(help="For round2's probabilities. By default, --out.")] = None,
) -> None:
    snli = rounds.snli(data, name, cache or out)
    parts: dict[Part, tuple[Callable[[], pd.DataFrame], Callable[[pd.DataFrame], tables.Tables]]] = {
        Part.COMPARISON: (lambda: compare(snli, seeds), tables.of_comparison),
        Part.STRESS: (lambda: stress(snli, seeds), tables.of_stress),
        Part.LLMS: (lambda: good_llms(snli, seeds), tables.of_good_llms),
        Part.VERIFIED: (lambda: verified(rounds.anli(data), seeds), tables.of_verified),
    }
    out.mkdir(parents=True, exist_ok=True)
    for part in only or Part:
        run, summarise = parts[part]
        records, file = run(), out / f"{'anli' if part == Part.VERIFIED else name}-{part}"
        records.to_csv(file.with_suffix(".csv"), index=False)
        text = "".join(
            f"{title}\n{table.round(3).to_string(index=False, na_rep='-')}\n\n"
            for title, table in summarise(records)
        )
        file.with_suffix(".txt").write_text(text)
        print(text, end="", flush=True)
        if part == Part.COMPARISON:
            plot(records, f"SNLI writers' labels, {name}: {len(snli):,} examples", file.with_suffix(".png"))


if __name__ == "__main__":
    typer.run(main)
