"""The audit of a file or a frame, which needs no dataset and keeps nothing."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.audit.corpus import Corpus
from urc2_tasks.audit.encoders import checked_embeddings, with_models
from urc2_tasks.audit.findings import Audit
from urc2_tasks.audit.patterns import report_of
from urc2_tasks.core.job import Track
from urc2_tasks.core.user_columns import cells_of, naming_sources
from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.probabilities import read_posteriors
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.rounds import Context, read_round, read_tables
from urc2_tasks.report.issues import AuditReport


def audit_files(
    sources: Sequence[object],
    options: ReadOptions,
    track: Track,
    *,
    encoder: str | None = None,
    embeddings: np.ndarray | Path | None = None,
    probabilities: Sequence[Path] = (),
) -> AuditReport:
    context = Context(as_it_is=True)
    task, deliveries = read_round(read_tables(sources, context, options), context, options)
    tables, rows = (
        [one.table for one in deliveries],
        pd.concat((one.rows for one in deliveries), ignore_index=True),
    )
    del deliveries
    notes = [note for table in tables for note in table.notes]
    notes += [f"Left out {len(one.broken):,} bad rows of {one.name}." for one in tables if one.broken]
    rows = rows.astype(dict.fromkeys(task.stored_columns, "str"))
    rows = rows.rename(columns={"key": "id"}).assign(trusted=rows["split"] != "train")
    corpus = Corpus(task, rows, columns=naming_sources(cells_of(rows.pop("extra")), rows.index))
    if embeddings is not None:
        corpus = replace(corpus, vectors=[checked_embeddings(embeddings, len(rows))])
    teachers = [_scores(path, corpus, options) for path in probabilities]
    corpus, more = with_models(replace(corpus, teachers=teachers), encoder, track)
    return report_of(Audit(corpus), ", ".join(table.name for table in tables), notes + more)


def _scores(path: Path, corpus: Corpus, options: ReadOptions) -> np.ndarray:
    keys, values = read_posteriors([path], corpus.task, options.encoding)
    places = pd.Index(keys).get_indexer(pd.Index(corpus.rows["id"]))
    if len(missing := corpus.rows.loc[places < 0, "id"]):
        raise InputError(f"{path.name} has no probabilities for the ids {some(missing, len(missing))}.")
    return np.asarray(values[places])
