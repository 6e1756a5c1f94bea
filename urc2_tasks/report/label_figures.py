"""Where the labels went, and what the votes looked like."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from urc2_tasks.methods.aggregation.bootstrap import STABLE
from urc2_tasks.methods.aggregation.mixture import Mixture, border_lines, usual_votes
from urc2_tasks.methods.arrays import Ints
from urc2_tasks.report.drawing import BLUE, GREEN, GREY, ORANGE, WIDTH, label, panels, reach
from urc2_tasks.report.facts import Facts
from urc2_tasks.report.words import DECIDERS

BARS, MATRIX = 15, 10
CORNERS = np.array([[1, 0], [0.5, 0.75**0.5], [0, 0]])
"""Of the ternary plot, in the order of the classes."""
COLOURS = {"human": BLUE, "replay": BLUE, "model": ORANGE, "llm": ORANGE, "operator": GREEN}


def flows(facts: Facts) -> Figure | None:
    if facts.flows.empty:
        return None
    sizes = (
        facts.flows.groupby(["previous_label", "label", "decided_by"])["examples"].sum().unstack(fill_value=0)
    )
    sizes = sizes.loc[sizes.sum(axis=1).sort_values(ascending=False, kind="stable").index[:BARS]]
    figure, plot = _rows([f"{label(old, 42)} → {label(new, 42)}" for old, new in sizes.index], 1.1)
    ends = np.zeros(len(sizes))
    for who, part in sizes.loc[:, sizes.any()].items():
        bars = plot.barh(
            range(len(sizes)),
            part,
            left=ends,
            color=COLOURS.get(str(who), GREY),
            label=f"by {DECIDERS[str(who)]}",
        )
        ends = ends + part.to_numpy()
    plot.bar_label(bars, [f"{end:,.0f}" for end in ends], padding=3)
    plot.set(xlabel="labels changed", xlim=(0, 1.08 * ends.max()))
    plot.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    figure.legend(loc="outside upper center", ncols=4)
    return figure


def votes_per_example(facts: Facts) -> Figure | None:
    rows, stability = facts.analysis("votes_per_example"), facts.analysis("vote_stability")
    stability = stability[stability["examples"] == stability["examples"].max()]
    if len(rows) < 2 and len(stability) < 2:
        return None
    figure, [axes] = panels(1, 1 + (len(stability) > 1), 2.5, 5.0 * (1 + (len(stability) > 1)))
    bars = axes[0].bar(range(len(rows)), rows["examples"], 0.7, color=BLUE, tick_label=rows["x"].astype(int))
    if len(rows) <= BARS:
        axes[0].bar_label(bars, fmt="{:,.0f}")
    else:
        axes[0].set_xticks(range(0, len(rows), len(rows) // 8), rows["x"].astype(int)[:: len(rows) // 8])
    axes[0].set(xlabel="votes on the example", ylabel="examples", xlim=(-1, len(rows)))
    axes[0].yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    for plot in axes[1:]:
        names = [f"{votes:.0f}" if pd.notna(votes) else "all" for votes in stability["x"]]
        plot.plot(names, stability["value"], "o-", color=BLUE)
        plot.axhline(STABLE, color=GREY, linestyle=":", label="stable below this")
        plot.set(xlabel="votes kept of each example", ylabel="shift of the borders", ylim=(0, None))
        plot.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        plot.legend()
    return figure


def ternary(facts: Facts) -> Figure | None:
    classes, found = facts.dataset.task.classes, _fit(facts)
    return ternary_plot(*found, classes) if len(classes) == 3 and found else None


def ternary_plot(tally: Ints, mixture: Mixture, classes: Sequence[str]) -> Figure:
    """Examples in one place share a dot, which grows with their number."""
    figure, [[plot]] = panels(1, 1, 5.4, 5.6)
    tally, votes, colours = tally[tally.any(axis=1)], usual_votes(tally), np.array([BLUE, ORANGE, GREEN])
    places = (tally / tally.sum(axis=1, keepdims=True) @ CORNERS).round(3)
    dots, sizes = np.unique(np.c_[places, mixture.scores(tally).argmax(axis=1)], axis=0, return_counts=True)
    areas = np.maximum(sizes * min(9, 500 / sizes.max(initial=1)), 9)
    plot.fill(*CORNERS.T, fill=False, edgecolor=GREY)
    plot.scatter(*dots.T[:2], areas, colours[dots[:, 2].astype(int)], alpha=0.6, linewidths=0)
    for name, scores, colour in [
        ("border by majority", np.eye(3), "black"),
        (f"border by latent class, at {votes:,} votes", mixture.scores(votes * np.eye(3)), "#e0303a"),
    ]:
        lines = [ends @ CORNERS for ends in border_lines(scores)]
        plot.add_collection(LineCollection(lines, color=colour, label=name))
    plot.scatter(*(mixture.confusion @ CORNERS).T, marker="D", color="black", label="a latent class's centre")
    for name, colour, (x, y), side in zip(
        classes, colours, CORNERS, ("right", "center", "left"), strict=True
    ):
        plot.text(x, 1.12 * y - 0.07, label(name), color=colour, ha=side, weight="bold")
    plot.set(aspect="equal", ylim=(-0.1, 0.96), xticks=[], yticks=[], frame_on=False)
    figure.legend(loc="outside lower center", title="Dots are examples, coloured by latent class")
    return figure


def two_sides(facts: Facts) -> Figure | None:
    """What the ternary plot is for three classes."""
    if len(classes := facts.dataset.task.classes) != 2 or (found := _fit(facts)) is None:
        return None
    (tally, mixture), votes = found, int(facts.analysis("vote_class")["x"].iloc[0])
    figure, [[plot]] = panels(1, 1, 2.8)
    shares, latent = tally[:, 0] / tally.sum(axis=1), mixture.scores(tally).argmax(axis=1)
    names = [f"latent class {label(name)}" for name in classes]
    edges = np.linspace(-0.025, 1.025, 22)
    plot.hist(
        [shares[latent == n] for n in (0, 1)],
        edges,
        stacked=True,
        color=[BLUE, ORANGE],
        label=names,
        rwidth=0.9,
    )
    plot.axvline(0.5, color="black", linewidth=1, label="border by majority")
    if 0 <= (border := mixture.borders(votes)[0, 1] / votes) <= 1:
        plot.axvline(border, color=GREEN, linestyle="--", label=f"border by latent class, at {votes} votes")
    plot.set(xlabel=f"share of an example's votes for {label(classes[0])}", ylabel="examples")
    plot.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=4)
    return figure


def confusions(facts: Facts) -> Figure | None:
    """With more than three classes: the votes that stray most often."""
    rows = facts.analysis("vote_confusion")
    if len(facts.dataset.task.classes) <= 3 or rows.empty:
        return None
    shares = facts.analysis("vote_class").set_index("subject")["value"]
    rows = rows.assign(flow=rows["value"] * rows["subject"].map(shares))[rows["subject"] != rows["item"]]
    rows = rows.nlargest(BARS, "flow").sort_values("value", ascending=False)
    figure, plot = _rows((rows["subject"].map(label) + " voted " + rows["item"].map(label)).tolist())
    plot.barh(range(len(rows)), rows["value"], color=BLUE)
    plot.set_xlabel("share of the votes on that class")
    plot.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def confusion_matrix(facts: Facts) -> Figure | None:
    """Of the released ensemble. With many classes: the worst, and those that they are most taken for."""
    if not facts.by_class.splits or facts.dataset.task.is_multi_label:
        return None
    split, classes = facts.by_class.splits[-1], list(facts.dataset.task.classes)
    cells = facts.analysis("class_confusion", split=split, phase="after", subject="ensemble")
    cells = cells.assign(predicted=[classes[int(number)] for number in cells["x"]])
    rows = columns = classes
    if len(classes) > BARS:
        rows = facts.by_class.worst_first(split)["item"].head(MATRIX).tolist()
        others = cells[cells["item"].isin(rows) & ~cells["predicted"].isin(rows)]
        columns = [*rows, *others.groupby("predicted")["examples"].sum().nlargest(MATRIX).index]
    shares, sizes = (
        cells.pivot(index="item", columns="predicted", values=name).reindex(index=rows, columns=columns)
        for name in ("value", "examples")
    )
    figure, [[plot]] = panels(1, 1, 2.2 + 0.32 * len(rows), min(WIDTH, 4.2 + 0.45 * len(columns)))
    plot.pcolormesh(shares.fillna(0), cmap="Blues", vmin=0, vmax=1, edgecolors="#e4e7eb", linewidth=0.5)
    for y, x in np.argwhere(sizes.notna()):
        colour = "white" if shares.to_numpy()[y, x] > 0.6 else "black"
        plot.text(
            x + 0.5, y + 0.5, f"{sizes.to_numpy()[y, x]:,.0f}", ha="center", va="center", color=colour, size=8
        )
    names = [label(name, 24) for name in columns]
    plot.set_xticks(np.arange(len(columns)) + 0.5, names, rotation=40, ha="right", rotation_mode="anchor")
    plot.set_yticks(np.arange(len(rows)) + 0.5, names[: len(rows)])
    plot.set(xlabel="predicted", ylabel=f"label, on {split}", ylim=(len(rows), 0))
    return figure


def reviewers(facts: Facts) -> Figure | None:
    rows = facts.views["source_reliability"].dropna(subset="voter")
    rows = rows.pivot(index="voter", columns="measure", values="value")
    if "reliability" not in rows:
        return None
    rows = rows.rename(columns={"reliability": "value", "reliability_low": "low", "reliability_high": "high"})
    rows = rows.assign(**{end: rows["value"] for end in ("low", "high") if end not in rows})  # Multi-label.
    rows = rows.dropna(subset="value").nsmallest(BARS, "high").sort_values("value")
    figure, plot = _rows([label(name) for name in rows.index])
    plot.errorbar(rows["value"], range(len(rows)), None, reach(rows), "o", color=BLUE, markersize=4)
    plot.set(xlabel="how often the reviewer names the true class", xlim=(0, 1.01))
    plot.xaxis.set_major_formatter(PercentFormatter(1))
    plot.grid(axis="x", color="#e4e7eb")
    return figure


def _fit(facts: Facts) -> tuple[Ints, Mixture] | None:
    if (rows := facts.analysis("vote_tally")).empty:
        return None
    tally = np.repeat(
        [list(map(int, counts.split())) for counts in rows["item"]], rows["examples"].astype(int), axis=0
    )
    shares, confusion = (
        facts.analysis(name)["value"].to_numpy() for name in ("vote_class", "vote_confusion")
    )
    return tally, Mixture(shares, confusion.reshape(len(shares), -1))


def _rows(names: list[str], margin: float = 0.8) -> tuple[Figure, Any]:
    figure, [[plot]] = panels(1, 1, margin + 0.27 * len(names))
    plot.set_yticks(range(len(names)), names)
    plot.set_ylim(len(names) - 0.4, -0.6)
    return figure, plot
