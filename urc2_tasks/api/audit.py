"""Auditing a frame."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import numpy as np
import pandas as pd

from urc2_tasks.api.frames import matched, with_ids
from urc2_tasks.audit.of_files import audit_files
from urc2_tasks.core.job import log_progress
from urc2_tasks.formats.io.cells import as_text
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.readers.frame import frame_path, frame_table


def audit(
    examples: pd.DataFrame,
    *,
    embeddings: np.ndarray | None = None,
    probabilities: pd.DataFrame | Sequence[pd.DataFrame] = (),
    encoder: str | None = None,
    classes: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    missing: Sequence[object] = (),
) -> pd.DataFrame:
    """One row for each finding: id, issue, score, label, suggested_label, related_id, the texts and detail.

    Args:
        examples: The columns of a round's file. Without an id column, the index gives the ids.
        embeddings: Your own, with a row for each example. Then no model is loaded.
        probabilities: Out of sample, as for `curate`. They judge the labels.
        encoder: A sentence encoder, or "none". By default one that suits the texts.
        classes: As `--labels` gives them.
        columns: As `--column` gives them, such as `{"text": "review"}`.
        missing: What stands for no label, such as `[-1]`.

    Raises:
        InputError: A frame is wrong. The rows that it names count from 1.
    """
    rows, key = with_ids(examples, (columns or {}).get("id"))
    markers = [as_text(one) or "" for one in missing]
    options = ReadOptions(labels=list(classes), columns={**(columns or {}), "id": key}, missing=markers)
    with ExitStack() as frames:
        teachers = [probabilities] if isinstance(probabilities, pd.DataFrame) else probabilities
        paths = [
            frames.enter_context(frame_path(matched(one, rows[key]), f"probabilities-{n}"))
            for n, one in enumerate(teachers)
        ]
        sources = [frame_table(rows, "examples")]
        return audit_files(
            sources, options, log_progress, encoder=encoder, embeddings=embeddings, probabilities=paths
        ).findings
