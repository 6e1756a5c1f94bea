"""A run's audit: of the texts before it decides, and of the labels as it leaves them, by its own belief."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import save_table
from urc2_tasks.audit.corpus import Corpus
from urc2_tasks.audit.findings import Audit
from urc2_tasks.audit.of_datasets import findings_by_example, nearest_examples, not_dropped
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import issues
from urc2_tasks.report.issues import OTHER_LABEL, STRAYS
from urc2_tasks.stages.certificate import doubt
from urc2_tasks.stages.curate.decisions import curated
from urc2_tasks.stages.curate.evidence import AUDIT
from urc2_tasks.stages.snapshot import load_snapshot, start, with_texts
from urc2_tasks.teachers.spec import Ensemble

log = logging.getLogger(__name__)

LEAST_DOUBT = 0.05
COPIES = ["duplicate", "near_duplicate"]


def audit_texts(run: Run) -> None:
    """Unless the release depends on it, a fault in it must not cost the run its labels."""
    settings = run.settings.audit
    try:
        if settings.enabled or settings.exclude:
            run.store.make(run.key(AUDIT), lambda folder: _save(run, folder))
    except (ValueError, LookupError, MemoryError) as error:
        if settings.exclude:
            raise
        log.warning("The run's audit failed (%r). To try again: urc2 audit %s", error, run.dataset.name)


def findings_after(run: Run, decisions: pd.DataFrame) -> pd.DataFrame | None:
    """On the examples as the decisions leave them. None if the run made no audit."""
    if not run.store.find(run.key(AUDIT)):
        return None
    rows = curated(load_snapshot(run, texts=False), decisions)
    by = rows["example_id"].map(decisions.set_index("example_id")["decided_by"]).astype("string")
    rows = rows.assign(settled=by.fillna(rows["decided_by"]).isin(issues.SETTLED))[~rows["erased"]]
    rows, found = not_dropped(rows), run.store.table(run.key(AUDIT))
    labels = _doubtful(run, rows, found[found["issue"] == "label"])
    others = found[(found["issue"] != "label") & found["example_id"].isin(rows["example_id"])]
    now = rows.set_index("example_id")["label"]
    ours, theirs = (others[name].map(now).astype(float) for name in ("example_id", "related_id"))
    pairs = np.where((ours != theirs) & (ours >= 0) & (theirs >= 0), OTHER_LABEL, "")
    others = others.assign(label=ours.astype(int), detail=others["detail"].where(theirs.isna(), pairs))
    strays = others.loc[others["issue"].isin(STRAYS), "example_id"]
    return pd.concat([labels[~labels["example_id"].isin(strays)], others], ignore_index=True)


def record_issues(connection: Connection, run: Run, event_id: int, found: pd.DataFrame) -> None:
    has_nearest = "nearest.parquet" in run.store.get(key := run.key(AUDIT)).files
    nearest = run.store.table(key, "nearest") if has_nearest else None
    issues.add(connection, run.dataset, event_id, found, nearest)


def excluded(run: Run, rows: pd.DataFrame) -> "pd.Series[bool]":
    """Which of a release's rows `audit.exclude` keeps out.

    The first of several copies stays. So does one with another label, as the difference may be the point.
    """
    if not (kinds := run.settings.audit.exclude):
        return pd.Series(False, rows.index)
    found, ids = run.store.table(run.key(AUDIT)), rows["example_id"]
    found = found[found["issue"].isin(kinds)]
    is_out = ~rows["trusted"] & ids.isin(found.loc[~found["issue"].isin(COPIES), "example_id"])
    staying = rows[~is_out & ~rows["trusted"]].set_index("example_id")
    near = found[(found["issue"] == "near_duplicate") & (found["related_id"] < found["example_id"])]
    ours, theirs = (near[name].map(staying["label"]).astype(float) for name in ("example_id", "related_id"))
    again = staying.index[staying.duplicated(["twin", "label"]) & ("duplicate" in kinds)]
    return is_out | ids.isin(near.loc[ours == theirs, "example_id"]) | ids.isin(again)


def _save(run: Run, folder: Path) -> None:
    """With the last audit's findings on labels, for those that this run does not judge."""
    rows = load_snapshot(run, texts=False)
    rows = not_dropped(rows[~rows["erased"]])
    with run.ledger.read() as connection:
        last = issues.last_audit(connection, run.dataset, start(run).event_id)
        found = issues.of_audit(connection, run.dataset, last or 0)
        is_current = last is not None and issues.has_same_examples(connection, run.dataset, last)
    found = found.drop(columns=["event_id", "content_id"]).merge(rows[["example_id", "revision_id"]])
    if len(rows) and not is_current:
        audit = _audit(run, rows)
        found = pd.concat([found[found["issue"] == "label"], findings_by_example(audit)], ignore_index=True)
        save_table(folder, nearest_examples(audit.corpus), "nearest")
    save_table(folder, found)


def _audit(run: Run, rows: pd.DataFrame) -> Audit:
    rows, teachers = with_texts(run, rows), run.frozen("teachers-before", Ensemble).teachers.values()
    encoder = next((one for one in teachers if one.has_vectors and one.needs_torch), None)
    texts = [rows[name].tolist() for name in run.dataset.task.text_columns]
    vectors = list(encoder.vectors(run.store, texts)) if encoder else []
    are_whole = all(one.any(axis=1).all() for one in vectors)
    cut = run.store.table(run.key("routing"), columns=["example_id", "truncated"]).query("truncated == True")
    too_long = rows["example_id"].isin(cut["example_id"]).to_numpy()
    return Audit(Corpus(run.dataset.task, rows, vectors if are_whole else (), too_long), without=("label",))


def _doubtful(run: Run, rows: pd.DataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
    """By the run's belief, and for the labels that it did not judge, as they were found before."""
    found, key = earlier.reindex(columns=[*doubt.KEY, "score", "suggested"]), run.key("decisions")
    if f"{doubt.TABLE}.parquet" in run.store.get(key).files:
        own = run.store.table(key, doubt.TABLE).rename(columns={"doubt": "score"})
        listed = own[((own["score"] >= LEAST_DOUBT) | own["disputed"]) & (own["suggested"] >= 0)][
            found.columns
        ]
        found = pd.concat([listed, found[~found["example_id"].isin(own["example_id"])]])
    found = rows.loc[~rows["settled"] & ~rows["trusted"], [*doubt.KEY, "revision_id"]].merge(found)
    return found.assign(
        issue="label", detail="", related_id=pd.array(np.full(len(found), None), dtype="Int64")
    )
