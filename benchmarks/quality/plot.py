"""Wrong labels left against votes spent."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.quality import comparison
from benchmarks.quality.comparison import ACTIVELAB, BELIEF, CLEANLAB, FLAGS, GIVEN, LLM, PAPER, RANKING

STYLES = {
    BELIEF: ("#0072b2", "o"),
    PAPER: ("#d55e00", "s"),
    LLM: ("#cc79a7", "X"),
    FLAGS: ("#555555", "D"),
    RANKING: ("#e69f00", "^"),
    ACTIVELAB: ("#009e73", "v"),
}


def plot(records: pd.DataFrame, title: str, file: Path) -> None:
    best, usual = comparison.at_their_best(records), comparison.defaults(records)
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.axhline(best.loc[best["workflow"] == GIVEN, "wrong"].iloc[0], color="black", lw=0.8, label=GIVEN)
    for workflow, (colour, marker) in STYLES.items():
        rows, default = best[best["workflow"] == workflow], usual[usual["workflow"] == workflow]
        axes.plot(rows["votes"], rows["wrong"], color=colour, marker=marker, label=workflow)
        if workflow in CLEANLAB:
            axes.plot(default["votes"], default["wrong"], ":", color=colour, marker=marker, mfc="white")
    axes.plot([], [], ":o", color="grey", mfc="white", label="cleanlab's default options")
    axes.set(title=title, xlabel="Votes spent", ylabel="Wrong labels left")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(file, dpi=100)
