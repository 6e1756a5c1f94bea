"""Curating a frame in a home of its own, which is thrown away."""

import logging
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

import pandas as pd

from urc2_tasks.api.frames import Probabilities, Reading, prepared, probability_paths, with_lists
from urc2_tasks.api.settings import overrides
from urc2_tasks.artifacts import Store
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.export import LABEL_COLUMNS, labels
from urc2_tasks.datasets.ingest import ingest
from urc2_tasks.datasets.settings import keep, settings_for
from urc2_tasks.formats.io.cells import as_text
from urc2_tasks.formats.readers.frame import frame_path, frame_table
from urc2_tasks.ledger.db.migrate import open_ledger
from urc2_tasks.ledger.views import view
from urc2_tasks.profiles import read_layers
from urc2_tasks.runner import local

log = logging.getLogger(__name__)

NAME = "frame"
MEASURES = ["doubt", "aleatoric", "epistemic"]
UNATTENDED = ["approval.max_share=1", "report.enabled=false", "dry_run=false", "loop.max_iterations=1"]


def curate(
    examples: pd.DataFrame,
    *,
    probabilities: Probabilities = (),
    votes: pd.DataFrame | None = None,
    config: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """One row of decisions for each row of `examples`, with the same index. It makes one pass.

    Args:
        examples: The columns of a round's file. Without an id column, the index gives the ids.
        probabilities: Out-of-sample probabilities, a frame for each teacher and a column for each class.
            They take the place of every model. Without an id column, the index is that of `examples`.
        votes: `id`, `voter` and `label`. They answer the requests that the run makes, within `review.budget`.
        config: A profile or a settings file.
        settings: Single settings, such as `{"review.budget": 100}`. None leaves one as it is.
        reading: `classes`, `columns`, `missing`, `multi_label`, `no_labels`, `ordinal` and `preference`.

    Raises:
        InputError: A frame or a setting is wrong. The rows that it names count from 1.
    """
    rows, ids, options = prepared(examples, reading)
    with tempfile.TemporaryDirectory(prefix="urc2-") as folder, ExitStack() as frames:
        workspace = Workspace(open_ledger(f"sqlite:///{folder}/ledger.db"), Store(f"{folder}/artifacts"))
        replay = None if votes is None or votes.empty else frames.enter_context(frame_path(votes, "votes"))
        layers, ours = read_layers(None if config is None else str(config)), ["refresh.enabled=false"]
        if paths := frames.enter_context(probability_paths(probabilities, ids)):
            layers.file["teachers"] = [{"posteriors": [str(path)]} for path in paths]
            ours.append("llm.backend=none")
        layers = layers.plus(
            [*ours, *overrides(settings), *UNATTENDED, *["review.budget=0"] * (replay is None)]
        )
        keep(workspace, NAME, layers)
        for note in ingest(workspace, NAME, [frame_table(rows, "examples")], options).notes[1:]:
            log.warning("%s", note)  # The first only lists the columns.
        local.curate(workspace, NAME, settings_for(workspace, NAME), replay)
        decisions = _decisions(workspace).reindex(ids.map(as_text)).set_axis(examples.index)
        return with_lists(decisions, workspace.dataset(NAME).task)


def _decisions(workspace: Workspace) -> pd.DataFrame:
    with workspace.ledger.read() as connection:
        measured, held = (view(connection, name).set_index("id") for name in ("lane_decisions", "proposals"))
    decided = labels(workspace, NAME).set_index("id")[LABEL_COLUMNS]
    return decided.join(measured[MEASURES].astype(float)).join(
        held[["proposed_label", "held_for"]].astype("string")
    )
