"""A run's findings in plain words."""

from collections.abc import Iterator
from typing import Any

from urc2_tasks.ledger import reading
from urc2_tasks.ledger.database import Connection

AUDITED = "edits drawn at random, voters backed {for_edit:,} and kept {for_label:,} labels"
TRIALS = {
    "audit": "Of {examples:,} proposed " + AUDITED,
    "llm_audit": "Of {examples:,} LLM " + AUDITED,
    "dev": "The rule behind {for_edit:,} edits overrules {for_label:,} of {examples:,} dev labels",
}


def describe_findings(connection: Connection, dataset: str, run_id: int) -> Iterator[str]:
    row: Any
    for row in (
        reading.view(connection, "gate_evidence", run_id=run_id).sort_values("kind").to_dict("records")
    ):
        if row["for_edit"] or row["kind"] != "dev":
            verdict = "evidence" if row["passed"] else "no evidence"
            yield f"{TRIALS[row['kind']].format(**row)}: {verdict} that such edits help."
    if held := reading.counts(connection, "proposals", ["state"], run_id=run_id, state="open")[
        "examples"
    ].sum():
        yield f"The gate holds back {held:,} edits: see the view `proposals`, or `urc2 accept {dataset}`."
    estimates = reading.view(connection, "error_estimates", run_id=run_id)
    for name, rows in estimates.groupby("round"):
        of = {row.measure: row for row in rows.itertuples()}
        had, left = _about(of["wrong_before"]), _about(of["wrong_after"])
        size = of["wrong_before"].examples
        yield f"Round {name} had about {had} wrong labels in {size:,}, and has {left} left."
    for row in estimates[estimates["round"].isna()].itertuples():
        yield f"Another 100 votes would leave about {_about(row)} fewer."


def _about(estimate: Any) -> str:
    return f"{round(estimate.value):,} ({round(estimate.low):,} to {round(estimate.high):,})"
