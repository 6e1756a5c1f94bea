"""A labelling's summary and report. All of it comes from the ledger."""

from collections.abc import Iterator
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from urc2_tasks.ledger import examples, runs, views
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Ledger
from urc2_tasks.ledger.results import curations, labellings
from urc2_tasks.ledger.results.labellings import Labelling
from urc2_tasks.report.drawing import BLUE, images, label, panels
from urc2_tasks.report.facts import where
from urc2_tasks.report.words import counted

NUMBERS = dict.fromkeys(["x", "value", "low", "high", "examples"], float)
LEGEND = 10
"""More classes than this go without one."""
WITNESSES = {"llm": "the LLM", "teachers": "every teacher", "top-k": "the top-k rule"}


def lines(summary: Labelling, analyses: pd.DataFrame) -> Iterator[str]:
    if summary.examples:
        sources = where(analyses, analysis="source").itertuples()
        by = ", ".join(f"{one.examples:,.0f} by {one.subject}" for one in sources)
        yield f"{counted(summary.examples, 'label')} from {counted(summary.seeds, 'seed')}: {by}."
    else:
        yield "No example was labelled."
    if summary.expected_accuracy is not None:
        yield (
            f"Judging by the seeds, about {summary.expected_accuracy:.0%} of the machine's labels are right; "
            f"always naming the commonest class would get {summary.chance:.0%}."
        )
    if len(outliers := where(analyses, analysis="stray")):
        yield f"Examples that seem to fit no class, and have weight 0: {outliers['examples'].iloc[0]:,.0f}."
    yield from _cai_lines(analyses)
    yield from summary.warnings


def read(ledger: Ledger, dataset: Dataset, run_id: int) -> tuple[Labelling, pd.DataFrame]:
    with ledger.read() as connection:
        summary = labellings.get(connection, dataset, run_id)
        analyses = views.view(connection, "run_analyses", run_id=run_id)
    return summary, analyses.sort_values("position").astype(NUMBERS)


def contents(ledger: Ledger, dataset: Dataset, run_id: int) -> dict[str, Any]:
    """What the template shows."""
    summary, analyses = read(ledger, dataset, run_id)
    outliers = where(analyses, analysis="stray")
    with ledger.read() as connection:
        run, event_id = runs.get(connection, run_id), curations.published_at(connection, dataset, run_id)
        texts = examples.texts(connection, dataset, outliers["id"].tolist(), event_id)
        costs = views.view(connection, "run_summary", run_id=run_id).iloc[0].dropna()
        undone = views.view(connection, "dataset_events", run_id=run_id, event="undo")
    measured = where(analyses, analysis="labeller")
    return {
        "dataset": dataset,
        "run": run,
        "summary": summary,
        "costs": costs,
        "undone": list(undone.itertuples()),
        "figures": images([example_map, confidence], analyses),
        "sources": list(where(analyses, analysis="source").itertuples()),
        "cai": list(_cai_lines(analyses)),
        "labellers": [
            {
                "on": on,
                "name": name,
                "seeds": its["examples"].iloc[0],
                **its.set_index("item")["value"].to_dict(),
            }
            for (on, name), its in measured.groupby(["split", "subject"], sort=False)
        ],
        "classes": list(where(analyses, analysis="labelled").sort_values(["x", "examples"]).itertuples()),
        "outliers": [(one, texts[str(one.id)]) for one in outliers.itertuples()],
    }


def _cai_lines(analyses: pd.DataFrame) -> Iterator[str]:
    for one in where(analyses, analysis="cai").itertuples():
        when = (
            "after co-alignment"
            if one.phase == "after"
            else f"with {WITNESSES.get(str(one.subject), str(one.subject))}"
        )
        yield (
            f"CAI ratio {when}: {one.value:.2f} ({one.low:.2f} to {one.high:.2f}); "
            f"{one.x:,.0f} of {one.examples:,.0f} examples are consistent."
        )


def example_map(analyses: pd.DataFrame) -> Figure | None:
    dots, classes = where(analyses, analysis="map"), where(analyses, analysis="labelled")["item"].tolist()
    if dots.empty:
        return None
    palette = matplotlib.colormaps["tab10" if len(classes) <= LEGEND else "tab20"]
    colours = {name: palette(n % palette.N) for n, name in enumerate(classes)}
    figure, [axes] = panels(1, 2, 4.8)
    for kind, plot in zip(("consistent", "inconsistent"), axes, strict=True):
        its = where(dots, subject=kind)
        plot.scatter(dots["x"], dots["value"], s=8, color="#e4e7eb", linewidths=0)
        for name, some in its.groupby("item"):
            plot.scatter(
                some["x"],
                some["value"],
                s=14,
                color=colours[name],
                linewidths=0,
                label=f" {label(str(name))}",
            )
        plot.set_title(f"{kind.capitalize()}: {len(its):,}")
        plot.set_axis_off()
        if len(its) and len(classes) <= LEGEND:
            plot.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3)
    return figure


def confidence(analyses: pd.DataFrame) -> Figure | None:
    bars = where(analyses, analysis="confidence")
    if not bars["examples"].sum():
        return None
    figure, [[plot]] = panels(1, 1, 2.6, width=7)
    plot.bar(bars["low"], bars["examples"], 0.94 * (bars["high"] - bars["low"]), align="edge", color=BLUE)
    plot.set(xlabel="Confidence", ylabel="Labels", xlim=(0, 1))
    return figure
