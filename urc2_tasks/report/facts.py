"""What a run's report is made of. All of it comes from the ledger, so the desk needs no artifact store."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd

from urc2_tasks.ledger import erasures, examples, runs, undos, views
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Ledger
from urc2_tasks.ledger.results import analyses, certificates, curations, issues
from urc2_tasks.ledger.results.certificates import Certificate
from urc2_tasks.ledger.review import queue
from urc2_tasks.report.by_class import ClassResults
from urc2_tasks.report.checks import Checks
from urc2_tasks.task import NO_LABEL

DOTS = 4000
"""In the scatter, for each lane."""
VIEWS = (
    *("run_summary", "run_metrics", "run_analyses", "gate_evidence", "error_estimates"),
    *("source_reliability", "teacher_history", "dataset_events", "source_history"),
)
DECISION = ["lane", "decided_by", "outcome", "previous_label", "label", "weight"]


@dataclass(frozen=True)
class Facts:
    dataset: Dataset
    run: runs.RunRecord
    release: curations.Release
    views: dict[str, pd.DataFrame]
    decisions: pd.DataFrame
    """Those that it published, counted by `DECISION`."""
    proposals: pd.DataFrame
    reasons: pd.DataFrame
    plane: pd.DataFrame
    llm_answers: pd.DataFrame
    edits: list[dict[str, Any]]
    deliveries: list[Any]
    validation: dict[str, Any]
    unanswered: int
    waited: float
    withdrawn: bool
    certificate: Certificate | None
    checks: Checks
    issues: pd.DataFrame

    @classmethod
    def read(cls, ledger: Ledger, dataset: Dataset, run_id: int) -> Self:
        ours = {"dataset": dataset.name, "run_id": run_id}
        with ledger.read() as connection:
            release = curations.release_of(connection, dataset, run_id)
            shown = {name: views.view(connection, name, **ours) for name in VIEWS}
            erased = erasures.known(connection, dataset)["key"]
            sampled = [key for key in shown["run_analyses"]["id"].dropna().unique() if key not in set(erased)]
            texts = examples.texts(connection, dataset, sampled, release.event_id)
            decided = views.counts(connection, "decision_log", DECISION, event_id=release.event_id, **ours)
            edits = (
                _named(views.view(connection, "decision_log", id=key, **ours), dataset) for key in sampled
            )
            return cls(
                *(dataset, runs.get(connection, run_id), release, shown),
                _by_effect(_named(decided, dataset)),
                _held(views.counts(connection, "proposals", ["held_for", "state"], **ours), shown),
                analyses.reasons(connection, run_id),
                analyses.plane(connection, run_id, DOTS),
                _named(analyses.llm_answers(connection, run_id), dataset),
                # An edit has no decision where a lead corrected its example during the run.
                [
                    {"texts": texts[key], **its.iloc[0]}
                    for key, its in zip(sampled, edits, strict=True)
                    if len(its)
                ],
                *analyses.validations(connection, dataset, run_id),
                unanswered=queue.open_count(connection, run_id),
                waited=analyses.waited(connection, run_id),
                withdrawn=bool(undos.of_run(connection, run_id)["withdraws"].any()),
                certificate=certificates.of_release(connection, dataset, run_id)
                or certificates.standing(connection, dataset, run_id),
                checks=Checks.read(connection, dataset, run_id),
                issues=issues.counts(connection, dataset, release.event_id),
            )

    @property
    def summary(self) -> Any:
        return self.views["run_summary"].iloc[0]

    @property
    def votes(self) -> int:
        return int(self.summary.votes)

    @cached_property
    def _analyses(self) -> pd.DataFrame:
        numbers = dict.fromkeys(["x", "value", "low", "high", "examples"], float)
        return self.views["run_analyses"].sort_values("position").astype(numbers)

    def analysis(self, name: str, **equal: str) -> pd.DataFrame:
        return where(self._analyses, analysis=name, **equal)

    @cached_property
    def by_class(self) -> ClassResults:
        return ClassResults.of(self._analyses)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return self.views["run_metrics"].astype({"calibrated": bool, "low": float, "high": float})

    @cached_property
    def splits(self) -> list[str]:
        """Those of dev and test that were measured."""
        return [split for split in ("dev", "test") if len(where(self.metrics, split=split))]

    @cached_property
    def flows(self) -> pd.DataFrame:
        return self.decisions[self.decisions["label"] != self.decisions["previous_label"]]

    @cached_property
    def retrained(self) -> list[str]:
        """The teachers that the run replaced."""
        teachers = self.views["teacher_history"]
        was = set(where(teachers, phase="before")["version_id"])
        after = where(teachers, phase="after")
        return sorted(after.loc[~after["version_id"].isin(was), "teacher"])

    @cached_property
    def phases(self) -> list[str]:
        """One would lie on top of the other if neither the teachers nor the labels of dev had changed."""
        on_dev = where(self.metrics, split="dev", metric="nll", subject="ensemble", calibrated=False)
        return ["before", "after"] if self.retrained or on_dev["value"].nunique() > 1 else ["after"]


def _by_effect(decisions: pd.DataFrame) -> pd.DataFrame:
    """An outcome compares with the delivered label, and a report with the one that its run found."""
    changed, outcome = decisions["label"] != decisions["previous_label"], decisions["outcome"]
    return decisions.assign(
        decided_by=decisions["decided_by"].mask(outcome == "upheld", "belief"),
        outcome=outcome.replace("upheld", "outweighed")
        .mask(changed & (outcome == "confirmed"), "relabelled")
        .mask(~changed & (outcome == "relabelled"), "confirmed"),
    )


def _held(proposals: pd.DataFrame, views: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Beside an audit that passed, an edit lacks evidence only because it was not among those audited."""
    passed = where(views["gate_evidence"], kind="audit")["passed"].astype(bool).any()
    return proposals.replace({"held_for": {"no_evidence": "not_audited"}}) if passed else proposals


def _named(rows: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """The ledger gives today's class names, and a report has those of its run."""
    then = {
        dataset.names[one]: name for one, name in zip(dataset.label_ids, dataset.task.labels, strict=True)
    }
    columns = rows.columns.intersection(["previous_label", "label", "given", "answer"])
    return rows.assign(**{name: rows[name].map(then).fillna(rows[name]).fillna(NO_LABEL) for name in columns})


def where(rows: pd.DataFrame, **equal: object) -> pd.DataFrame:
    for name, value in equal.items():
        rows = rows[rows[name] == value]
    return rows
