"""Auditing a frame, or a lasting dataset."""

from typing import Unpack

import numpy as np
import pandas as pd

from urc2_tasks.api.frames import Probabilities, Reading, as_lists, prepared, probability_paths, with_lists
from urc2_tasks.api.settings import group_may_write
from urc2_tasks.audit.of_datasets import audit_dataset
from urc2_tasks.audit.of_files import audit_files
from urc2_tasks.core.job import log_progress
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.errors import InputError
from urc2_tasks.formats.readers.frame import frame_table
from urc2_tasks.task import Task


def audit(
    examples: pd.DataFrame | str,
    *,
    embeddings: np.ndarray | None = None,
    probabilities: Probabilities = (),
    encoder: str | None = None,
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """One row for each finding: id, issue, score, label, suggested_label, related_id, the texts and detail.

    Args:
        examples: A dataset's name, or a frame as for `curate`.
        embeddings: Your own, with a row for each example. Then no model is loaded.
        probabilities: Out of sample, as for `curate`. They judge the labels.
        encoder: A sentence encoder, or "none". By default one that suits the texts.
        reading: `classes`, `columns`, `missing`, `multi_label`, `no_labels`, `ordinal` and `preference`.

    Raises:
        InputError: A frame is wrong. The rows that it names count from 1.
    """
    if isinstance(examples, str):
        if embeddings is not None or len(probabilities) or reading:
            raise InputError(f"{examples} is taken as a dataset's name, which goes only with `encoder`.")
        with group_may_write():
            found = audit_dataset(workspace := Workspace.open(), examples, log_progress, encoder=encoder)
        return with_lists(found.findings, workspace.dataset(examples).task)
    rows, ids, options = prepared(examples, reading)
    with probability_paths(probabilities, ids) as paths:
        sources = [frame_table(rows, "examples")]
        found = audit_files(
            sources, options, log_progress, encoder=encoder, embeddings=embeddings, probabilities=paths
        )
    no_labels = options.no_labels or Task.model_fields["no_labels"].default
    return as_lists(found.findings, no_labels) if options.multi_label else found.findings
