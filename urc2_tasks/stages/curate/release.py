"""The files that a run hands to the model team."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from urc2_tasks.artifacts import ROW_GROUP, Facts, Manifest
from urc2_tasks.core.releases import release_key
from urc2_tasks.core.workspace import Run
from urc2_tasks.formats.io.write import schema_of, with_label_lists, with_user_columns
from urc2_tasks.formats.suite import run_suite
from urc2_tasks.formats.validation import shared_columns, validate_release
from urc2_tasks.ledger import examples
from urc2_tasks.memory import give_back
from urc2_tasks.stages.curate.calibrate import Calibration
from urc2_tasks.stages.curate.decisions import curated
from urc2_tasks.stages.curate.issues import excluded
from urc2_tasks.stages.snapshot import with_erasures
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
    rows = rows[~(is_out := excluded(run, rows))]
    scores = run.store.table(run.key("calibration")).set_index("example_id")["teacher_probabilities"]
    with run.ledger.read() as connection:
        extras = examples.extras(connection, run.dataset, rows["revision_id"].tolist())
    certain = dict(zip(in_use := rows["label"].unique(), task.indicators(in_use), strict=True))
    pairs = zip(rows["label"], rows["soft_label"], strict=True)
    soft: Any = [shares if isinstance(shares, np.ndarray) else certain[label] for label, shares in pairs]
    table = rows[["id", "round", "split"]].assign(
        **dict.fromkeys(task.text_columns, ""),
        label=pd.array(task.labels, dtype="str")[rows["label"].to_numpy()],
        label_index=rows["label"],
        weight=rows["weight"],
        soft_label=soft,
        teacher_probabilities=rows["example_id"].map(scores),
        extra=rows["revision_id"].map(extras.get),
    )
    table, suites = table.rename(columns=task.field_names), run.settings.validation
    if suites.suite or suites.releases:
        table = _with_texts(run, table, rows)
    own = run_suite(shared_columns(table, task), suites.suite) if suites.suite else []
    table = with_user_columns(table)
    own += run_suite(table, suites.releases)
    validation = validate_release(table, task, own, _written(run, table, rows, folder))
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


def _written(run: Run, table: pd.DataFrame, rows: pd.DataFrame, folder: Path) -> Iterator[pd.DataFrame]:
    """Each part with its texts, once it is in its splits' files. The texts are never all in memory."""
    task = run.dataset.task
    schema = schema_of(with_label_lists(table, task), task)  # A column may be empty in one part.
    with ExitStack() as stack:
        files = {
            split: stack.enter_context(
                pq.ParquetWriter(folder / f"{split}.parquet", schema, compression="zstd")
            )
            for split in table["split"].unique()
        }
        for start in range(0, max(len(table), 1), ROW_GROUP):
            part = _with_texts(run, table.iloc[start : start + ROW_GROUP], rows)
            for split, its in with_label_lists(part, task).groupby("split"):
                files[split].write_table(pa.Table.from_pandas(its, schema, preserve_index=False))
            yield part
            give_back(len(table))


def _with_texts(run: Run, table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    texts, table = run.texts(rows["revision_id"].loc[table.index]), table.copy(deep=False)
    for column, name in run.dataset.task.field_names.items():
        table[name] = texts[column]
    return table
