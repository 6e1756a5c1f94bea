"""The records of each experiment as tables to read."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.quality import comparison
from benchmarks.quality.comparison import BELIEF, CLEANLAB, GIVEN
from benchmarks.quality.rounds import CLASSES

Tables = Iterator[tuple[str, pd.DataFrame]]


def of_comparison(records: pd.DataFrame) -> Tables:
    usual, best = comparison.defaults(records), comparison.at_their_best(records)
    errors = ["votes", "wrong", "sd", "fixed", "broken", "wrong, ChaosNLI", "wrong, rest"]
    yield "Wrong labels left, with default options", usual[["workflow", "budget", *errors]]
    rivals = best[best["workflow"].isin(CLEANLAB)]
    yield "cleanlab with its best options in hindsight", rivals[["workflow", "budget", "variant", *errors]]
    yield "The belief against the best cleanlab workflow with no larger budget", _against(usual, best)
    given = best.loc[best["workflow"] == GIVEN, list(CLASSES)].iloc[0]
    shifts = best[["workflow", "budget"]].join(best[list(CLASSES)] - given)
    yield "Examples that each class gains", shifts[shifts["workflow"] != GIVEN]


def of_stress(records: pd.DataFrame) -> Tables:
    for name, how in (("mean", "mean"), ("worst seed", "max")):
        table = records.groupby(["condition", "budget"], sort=False)["wrong"].agg(how).unstack(sort=False)
        yield f"Wrong labels that the belief leaves, by budget: {name}", table.reset_index()


def of_good_llms(records: pd.DataFrame) -> Tables:
    columns = {name: (name, "mean") for name in ("votes", "asked", "wrong")} | {
        "worst seed": ("wrong", "max")
    }
    yield (
        "With a simulated LLM",
        records.groupby(["accuracy", "dev"], sort=False).agg(**columns).reset_index(),
    )


def of_verified(records: pd.DataFrame) -> Tables:
    shares = records.assign(share=100 * records["changed"] / records[list(CLASSES)].sum(axis=1))
    columns = {
        "votes": ("votes", "mean"),
        "changed": ("changed", "mean"),
        "changed, %": ("share", "mean"),
        "worst seed": ("changed", "max"),
    }
    table = shares.groupby(["condition", "budget"], sort=False).agg(**columns)
    yield "Verified ANLI labels that are changed", table.reset_index()


def _against(usual: pd.DataFrame, best: pd.DataFrame) -> pd.DataFrame:
    ours = usual[usual["workflow"] == BELIEF].set_index("budget")
    table = ours[["wrong"]].assign(**{"fixed per broken": ours["fixed"] / ours["broken"]})
    for name, options in (("default", usual), ("hindsight", best)):
        theirs = options[options["workflow"].isin(CLEANLAB)].groupby("budget")["wrong"].min().cummin()
        table[f"cleanlab, {name}"], table[f"ratio, {name}"] = theirs, ours["wrong"] / theirs
    return table.reset_index()
