"""A dataset's page: its rounds, runs, releases and actions."""

import logging
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from urc2_tasks.errors import Urc2Error
from urc2_tasks.ledger import actions, deliveries, runs, views
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import analyses, certificates
from urc2_tasks.report.certificates import at_most, rate
from urc2_tasks.review.manage.access import Manager
from urc2_tasks.review.manage.home import Card, card_of
from urc2_tasks.status.datasets import title_of

log = logging.getLogger(__name__)

RUNS, RELEASES, ROUNDS, ACTIONS = 20, 5, 100, 6
"""How many are shown."""
CHARTS = [
    ("certified", "Certified errors, at most", "{:.1%}"),
    ("dev_accuracy_after", "Teachers right on dev", "{:.1%}"),
    ("edits", "Labels changed", "{:,.0f}"),
    ("votes", "Votes", "{:,.0f}"),
    ("llm_tokens", "LLM tokens", "{:,.0f}"),
    ("llm_cost", "LLM cost", "{:,.4g}"),
]

Row = dict[Any, Any]


@dataclass(frozen=True)
class Chart:
    title: str
    bars: list[tuple[int, float, str]]
    """Each run's number, its share of the highest, and its value."""


@dataclass
class History:
    card: Card
    actions: list[Row]
    rounds: list[Row] = field(default_factory=list)
    unlabelled: int = 0
    runs: list[Row] = field(default_factory=list)
    releases: list[Row] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)


def pulse(manager: Manager) -> str:
    with manager.ledger.read() as connection:
        return _pulse(card_of(manager.host, connection, manager.name), _actions(connection, manager))


def look(manager: Manager) -> tuple[History, str]:
    with manager.ledger.read() as connection:
        found = History(card_of(manager.host, connection, manager.name), _actions(connection, manager))
        if dataset := manager.dataset:
            found.rounds, found.runs = _rounds(connection, dataset), _runs(connection, manager, dataset)
            unlabelled = views.counts(connection, "current_labels", [], dataset=dataset.name, label=None)
            found.unlabelled = int(unlabelled["examples"].sum())
    kept = [run for run in found.runs if run["release"] and not (run["withdrawn"] or run["pruned"])]
    found.releases = [run | {"files": _files(manager, run["release"])} for run in kept[:RELEASES]]
    published = [run for run in reversed(found.runs) if run["state"] == "published" and not run["undone"]]
    found.charts = [chart for about in CHARTS if (chart := _chart(published, *about))]
    return found, _pulse(found.card, found.actions)


def _pulse(card: Card, recent: list[Row]) -> str:
    return card.pulse + "".join(f"{one['id']}{one['state']}{len(one['result'])}" for one in recent)


def _actions(connection: Connection, manager: Manager) -> list[Row]:
    return [
        one.model_dump() | {"title": title_of(one), "link": manager.host.scheduler.link(one.token)}
        for one in actions.recent(connection, manager.name, ACTIONS)
    ]


def _rounds(connection: Connection, dataset: Dataset) -> list[Row]:
    sizes = views.counts(connection, "current_labels", ["round", "split"], dataset=dataset.name)
    by_split = {
        name: dict(zip(its["split"], its["examples"], strict=True)) for name, its in sizes.groupby("round")
    }
    rounds: dict[str, Row] = {}
    for file in deliveries.files_of(connection, dataset):
        first = {"name": file.round, "actor": file.actor, "came": file.created_at, "files": [], "refused": 0}
        its = rounds.setdefault(file.round, first | {"sizes": by_split.get(file.round, {})})
        its["files"].append(file.file_name)
        its["refused"] += file.refused
    return [*rounds.values()][::-1][:ROUNDS]


def _runs(connection: Connection, manager: Manager, dataset: Dataset) -> list[Row]:
    table = views.last_rows(connection, "run_summary", "run_id", RUNS, dataset=dataset.name)
    withdrawn = {run.run_id for run in analyses.published(connection, dataset) if run.withdrawn}
    rows = table.astype(object).where(pd.notna(table), None).to_dict("records")
    for row in rows:
        record = runs.get(connection, row["run_id"])
        own = certificates.standing(connection, dataset, record.id)
        of_release = certificates.of_release(connection, dataset, record.id)
        whole = own.bounds[0] if own and not own.round else None
        row |= {
            "record": record,
            "edits": row["relabelled"] if record.kind == "curate" else None,
            "withdrawn": record.id in withdrawn,
            "certified": whole and rate(whole, whole.high),
            "bound": of_release and at_most(of_release.bounds[0]),
            "held": of_release and of_release.held,
            "link": manager.host.scheduler.link(record.owner),
        }
    return rows


def _files(manager: Manager, artifact: str) -> list[tuple[str, int, int]]:
    """Each split with its rows and bytes. There are none if the store is out of reach."""
    try:
        manifest = manager.host.store().find(artifact)
    except (Urc2Error, OSError) as error:
        log.warning("The desk cannot read the releases of %s: %s", manager.name, error)
        return []
    rows = manifest.facts["rows"].items() if manifest else ()
    return [(split, size, manifest.files[f"{split}.parquet"].bytes) for split, size in rows if manifest]


def _chart(published: list[Row], column: str, title: str, pattern: str) -> Chart | None:
    values = [(run["run_id"], float(run[column])) for run in published if run[column] is not None][-12:]
    if not (top := max((value for _, value in values), default=0)):
        return None
    return Chart(title, [(number, value / top, pattern.format(value)) for number, value in values])
