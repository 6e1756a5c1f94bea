"""The files that a run hands to the model team."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import Facts, Manifest, save_table
from urc2_tasks.core.releases import release_key
from urc2_tasks.core.workspace import Run
from urc2_tasks.formats.io.write import schema_of, with_label_lists, with_user_columns
from urc2_tasks.formats.suite import run_suite
from urc2_tasks.formats.validation import shared_columns, validate_release
from urc2_tasks.ledger import examples
from urc2_tasks.stages.curate.calibrate import Calibration
from urc2_tasks.stages.curate.decisions import curated
from urc2_tasks.stages.curate.issues import excluded
from urc2_tasks.stages.snapshot import with_erasures, with_texts
from urc2_tasks.task import SPLITS
from urc2_tasks.teachers.train import usable

COLUMNS = ["id", "round", "split", "label", "weight", "soft_label", "leaked", "trusted", "twin"]


def write_release(run: Run, decisions: pd.DataFrame) -> Manifest:
    return run.store.make(release_key(run), lambda folder: _fill(run, decisions, folder))


def _fill(run: Run, decisions: pd.DataFrame, folder: Path) -> Facts:
    task, calibration = run.dataset.task, run.frozen("calibration", Calibration)
    rows = run.store.table(run.key("snapshot"), columns=["example_id", "revision_id", *COLUMNS])
    rows = curated(with_erasures(rows, run.erased()), decisions)
    rows = rows[np.any([usable(rows, split) for split in SPLITS], axis=0)]
    rows = with_texts(run, rows[~(is_out := excluded(run, rows))])
    scores = run.store.table(run.key("calibration")).set_index("example_id")["teacher_probabilities"]
    with run.ledger.read() as connection:
        extras = examples.extras(connection, run.dataset, rows["revision_id"].tolist())
    certain = dict(zip(in_use := rows["label"].unique(), task.indicators(in_use), strict=True))
    pairs = zip(rows["label"], rows["soft_label"], strict=True)
    soft: Any = [shares if isinstance(shares, np.ndarray) else certain[label] for label, shares in pairs]
    table = rows[["id", "round", "split", *task.text_columns]].assign(
        label=pd.array(task.labels, dtype="str")[rows["label"].to_numpy()],
        label_index=rows["label"],
        weight=rows["weight"],
        soft_label=soft,
        teacher_probabilities=rows["example_id"].map(scores),
        extra=rows["revision_id"].map(extras.get),
    )
    table, suites = table.rename(columns=task.field_names), run.settings.validation
    own = run_suite(shared_columns(table, task), suites.suite) if suites.suite else []
    table = with_user_columns(table)
    validation = validate_release(table, task, own + run_suite(table, suites.releases))
    schema = schema_of(table := with_label_lists(table, task), task)  # A column may be empty in one split.
    for split in table["split"].unique():
        save_table(folder, table[table["split"] == split], split, schema)
    return {
        "dataset": run.dataset.name,
        "run_id": run.id,
        "fields": task.fields,
        "classes": task.classes,
        "kind": task.kind,
        "rows": table["split"].value_counts().to_dict(),
        "excluded": int(is_out.sum()),
        "dev_verified": bool((rows["trusted"] & (rows["split"] == "dev")).any()),
        "temperature": calibration.temperature,
        "calibration": calibration.calibrator.model_dump(),
        "validation": validation,
        "certificate": None,  # It follows the ledger, once the run has published.
    }
