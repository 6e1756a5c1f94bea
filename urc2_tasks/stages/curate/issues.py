"""A run's audit of the labels as it leaves them, by its own belief and its teachers' embeddings."""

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
from urc2_tasks.stages.certificate import doubt
from urc2_tasks.stages.curate.decisions import curated
from urc2_tasks.stages.snapshot import load_snapshot, start, with_texts
from urc2_tasks.teachers.spec import Ensemble

log = logging.getLogger(__name__)

ARTIFACT = "issues"
LEAST_DOUBT = 0.05
COPIES = ["duplicate", "near_duplicate"]


def audit_run(run: Run, decisions: pd.DataFrame) -> None:
    """Unless the release depends on it, a fault in it must not cost the run its labels."""
    settings = run.settings.audit
    try:
        if settings.enabled or settings.exclude:
            run.store.make(run.key(ARTIFACT), lambda folder: _save(run, decisions, folder))
    except (ValueError, LookupError, MemoryError) as error:
        if settings.exclude:
            raise
        log.warning("The run's audit failed (%r). To try again: urc2 audit %s", error, run.dataset.name)


def record_issues(connection: Connection, run: Run, event_id: int) -> None:
    if manifest := run.store.find(key := run.key(ARTIFACT)):
        nearest = run.store.table(key, "nearest") if "nearest.parquet" in manifest.files else None
        issues.add(connection, run.dataset, event_id, run.store.table(key), nearest)


def excluded(run: Run, rows: pd.DataFrame) -> "pd.Series[bool]":
    """Which of a release's rows `audit.exclude` keeps out. The first of several copies stays."""
    if not run.settings.audit.exclude:
        return pd.Series(False, rows.index)
    found = run.store.table(run.key(ARTIFACT))
    found = found[found["issue"].isin(run.settings.audit.exclude)]
    copies, others = (found[found["issue"].isin(COPIES) == one] for one in (True, False))
    copies = copies[copies["detail"] == ""]  # Not one with another label, as the difference may be the point.
    is_out = ~rows["trusted"] & rows["example_id"].isin(others["example_id"])
    staying = rows.loc[~is_out & ~rows["trusted"], "example_id"]
    later = copies[(copies["related_id"] < copies["example_id"]) & copies["related_id"].isin(staying)]
    return is_out | (~rows["trusted"] & rows["example_id"].isin(later["example_id"]))


def _save(run: Run, decisions: pd.DataFrame, folder: Path) -> None:
    rows = curated(load_snapshot(run, texts=False), decisions)
    by = rows["example_id"].map(decisions.set_index("example_id")["decided_by"]).astype("string")
    rows = not_dropped(
        rows.assign(settled=by.fillna(rows["decided_by"]).isin(issues.SETTLED))[~rows["erased"]]
    )
    with run.ledger.read() as connection:
        last = issues.last_audit(connection, run.dataset, start(run).event_id)
        earlier = issues.of_audit(connection, run.dataset, last or 0)
        is_current = last is not None and issues.has_same_examples(connection, run.dataset, last)
    earlier = earlier.drop(columns=["event_id", "content_id"]).merge(rows[["example_id", "revision_id"]])
    labels = _doubtful(run, rows, earlier[earlier["issue"] == "label"])
    if is_current or rows.empty:
        others = earlier[earlier["issue"] != "label"]
    else:
        audit = _audit(run, rows)
        others = findings_by_example(audit)
        save_table(folder, nearest_examples(audit.corpus), "nearest")
    strays = others.loc[others["issue"].isin(["junk", "outlier"]), "example_id"]
    save_table(folder, pd.concat([labels[~labels["example_id"].isin(strays)], others], ignore_index=True))


def _audit(run: Run, rows: pd.DataFrame) -> Audit:
    """Of the texts alone."""
    rows, teachers = with_texts(run, rows), run.frozen("teachers-before", Ensemble).teachers.values()
    encoder = next((one for one in teachers if one.has_vectors and one.needs_torch), None)
    texts = [rows[name].tolist() for name in run.dataset.task.text_columns]
    vectors = list(encoder.vectors(run.store, texts)) if encoder else []
    are_whole = all(one.any(axis=1).all() for one in vectors)
    cut = run.store.table(run.key("routing"), columns=["example_id", "truncated"]).query("truncated == True")
    too_long = rows["example_id"].isin(cut["example_id"]).to_numpy()
    return Audit(Corpus(run.dataset.task, rows, vectors if are_whole else (), too_long, judges_labels=False))


def _doubtful(run: Run, rows: pd.DataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
    """By the run's belief, and for the labels that it did not judge, as they were found before."""
    found, key = earlier.reindex(columns=[*doubt.KEY, "score", "suggested"]), run.key("decisions")
    if f"{doubt.TABLE}.parquet" in run.store.get(key).files:
        own = run.store.table(key, doubt.TABLE).rename(columns={"doubt": "score"})
        listed = own[(own["score"] >= LEAST_DOUBT) | own["disputed"]][found.columns]
        found = pd.concat([listed, found[~found["example_id"].isin(own["example_id"])]])
    found = rows.loc[~rows["settled"] & ~rows["trusted"], [*doubt.KEY, "revision_id"]].merge(found)
    return found.assign(
        issue="label", detail="", related_id=pd.array(np.full(len(found), None), dtype="Int64")
    )
