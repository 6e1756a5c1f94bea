"""The audit of a dataset's current labels, whose findings enter the ledger."""

import numpy as np
import pandas as pd

from urc2_tasks.audit.corpus import Corpus
from urc2_tasks.audit.encoders import with_models
from urc2_tasks.audit.findings import Audit
from urc2_tasks.audit.patterns import report_of
from urc2_tasks.core.job import Track
from urc2_tasks.core.user_columns import cells_of, naming_sources
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.errors import InputError
from urc2_tasks.formats.classes import moved_labels
from urc2_tasks.ledger import datasets, examples
from urc2_tasks.ledger.results import issues
from urc2_tasks.report.issues import AuditReport

COLUMNS = ["example_id", "revision_id", "id", "round", "split", "held_out", "label", "weight", "decided_by"]
NEIGHBOURS = 5


def audit_dataset(
    workspace: Workspace, name: str, track: Track, *, encoder: str | None = None
) -> AuditReport:
    with workspace.ledger.read() as connection:
        dataset = datasets.get(connection, name)
        rows = examples.states(connection, dataset, [*COLUMNS, *dataset.task.text_columns, "extra"])
    rows["trusted"] = (rows["split"] != "train") & ~rows["held_out"]
    rows["label"] = pd.Index(dataset.task.labels).get_indexer(pd.Index(rows["label"]))
    if (rows := not_dropped(rows)).empty:
        raise InputError(f"{name} has no example to audit.")
    columns = {"round": rows["round"]} | naming_sources(cells_of(rows.pop("extra")), rows.index)
    corpus = Corpus(
        dataset.task, rows, columns=columns, settled=rows["decided_by"].isin(issues.SETTLED).to_numpy()
    )
    corpus, notes = with_models(corpus, encoder, track, (workspace.store, name))
    audit = Audit(corpus)
    found, nearest = findings_by_example(audit), nearest_examples(corpus)
    with workspace.ledger.write() as connection:
        event_id = datasets.add_event(connection, dataset, "audit")
        now = datasets.with_sets(connection, dataset, audit.task.members)
        found["suggested"] = moved_labels(found["suggested"], audit.task, now.task)
        issues.add(connection, now, event_id, found, nearest)
    return report_of(audit, name, notes)


def not_dropped(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[(rows["weight"] > 0) | (rows["label"] < 0)].reset_index(drop=True)


def findings_by_example(audit: Audit) -> pd.DataFrame:
    """As the ledger keeps them."""
    found, rows = audit.findings, audit.corpus.rows
    ours = rows[["example_id", "revision_id", "label"]].iloc[found["row"]].reset_index(drop=True)
    related = rows["example_id"].astype("Int64").array.take(found["related"].to_numpy(), allow_fill=True)
    return ours.join(found[["issue", "score", "suggested", "detail"]]).assign(related_id=related)


def nearest_examples(corpus: Corpus) -> pd.DataFrame:
    ids, near = corpus.rows["example_id"].to_numpy(), corpus.space.neighbours.rows[:, :NEIGHBOURS]
    names = np.where(near >= 0, ids[corpus.firsts][near], 0)
    return pd.DataFrame({"example_id": ids, "nearest": list(names[corpus.twins])})
