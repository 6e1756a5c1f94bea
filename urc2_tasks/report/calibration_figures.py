"""Reliability diagrams and risk against coverage."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from urc2_tasks.report.drawing import BLUE, GREY, PHASES, WIDTH, panels, reach
from urc2_tasks.report.facts import Facts

KINDS = {"maxp": "top probability", "entropy": "1 − entropy / log C"}
LINES = {
    ("before", "raw"): ("before, raw", GREY, ":"),
    ("before", "calibrated"): ("before, calibrated", GREY, "-"),
    ("after", "raw"): ("raw", BLUE, ":"),
    ("after", "calibrated"): ("calibrated", BLUE, "-"),
}
FEW = 5
"""A bin with fewer examples is left out."""


def reliability(facts: Facts) -> Figure | None:
    if not (cells := _cells(facts, "reliability")):
        return None
    figure, axes = panels(2, len(cells), 3.9, _width(cells), height_ratios=[4, 1], sharex=True, sharey="row")
    for top, bottom, (split, kind) in zip(*axes, cells, strict=True):
        top.plot([0, 1], [0, 1], color="#cbd2d9", linewidth=1)
        for (phase, form), (name, colour, style) in LINES.items():
            if phase not in facts.phases or (form == "calibrated" and "dev" not in facts.splits):
                continue
            rows = facts.analysis("reliability", split=split, item=kind, phase=phase, subject=form)
            shown = rows[rows["examples"] >= FEW]
            name = f"after, {name}" if phase == "after" and len(facts.phases) > 1 else name
            bars = reach(shown) if (phase, form) == ("after", "calibrated") else None
            top.errorbar(
                shown["x"], shown["value"], bars, None, f".{style}", color=colour, elinewidth=0.7, label=name
            )
        rows = facts.analysis("reliability", split=split, item=kind, phase="after", subject="calibrated")
        bottom.bar(
            (rows["x"] * 10).clip(0, 9.5) // 1 / 10 + 0.05, rows["examples"], 0.09, color=BLUE, alpha=0.5
        )
        top.set(title=split, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        bottom.set_xlabel(KINDS[kind])
    axes[0, 0].set_ylabel("accuracy")
    axes[1, 0].set_ylabel("examples")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def risk_coverage(facts: Facts) -> Figure | None:
    if not (cells := _cells(facts, "risk_coverage")):
        return None
    figure, [axes] = panels(1, len(cells), 3.0, _width(cells), sharey=True)
    for plot, (split, kind) in zip(axes, cells, strict=True):
        for phase in facts.phases:
            rows = facts.analysis("risk_coverage", split=split, item=kind, phase=phase)
            plot.plot(rows["x"], rows["value"], color=PHASES[phase], label=phase)
        plot.set(title=split, xlabel=f"coverage, by {KINDS[kind]}", xlim=(0, 1))
        plot.yaxis.set_major_formatter(PercentFormatter(1))
    axes[0].set(ylabel="errors among those kept", ylim=(0, None))
    if len(facts.phases) > 1:
        axes[0].legend()
    return figure


def _cells(facts: Facts, analysis: str) -> list[tuple[str, str]]:
    return [
        (split, kind)
        for split in facts.splits
        if len(facts.analysis(analysis, split=split))
        for kind in KINDS
    ]


def _width(cells: list[Any]) -> float:
    return min(WIDTH, 3.4 * len(cells))
