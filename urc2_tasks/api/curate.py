"""Curating a frame in a home of its own, which is thrown away."""

import json
import logging
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from urc2_tasks.api.frames import matched, with_ids
from urc2_tasks.artifacts import Store
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.export import LABEL_COLUMNS, labels
from urc2_tasks.datasets.ingest import ingest
from urc2_tasks.datasets.settings import keep, settings_for
from urc2_tasks.formats.io.cells import as_text
from urc2_tasks.formats.read import ReadOptions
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
    probabilities: pd.DataFrame | Sequence[pd.DataFrame] = (),
    votes: pd.DataFrame | None = None,
    classes: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    missing: Sequence[object] = (),
    config: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
) -> pd.DataFrame:
    """One row of decisions for each row of `examples`, with the same index. It makes one pass.

    Args:
        examples: The columns of a round's file. Without an id column, the index gives the ids.
        probabilities: Out-of-sample probabilities, a frame for each teacher and a column for each class.
            They take the place of every model. Without an id column, the index is that of `examples`.
        votes: `id`, `voter` and `label`. They answer the requests that the run makes, within `review.budget`.
        classes: As `--labels` gives them.
        columns: As `--column` gives them, such as `{"text": "review"}`.
        missing: What stands for no label, such as `[-1]`.
        config: A profile or a settings file.
        settings: Single settings, such as `{"review.budget": 100}`. None leaves one as it is.

    Raises:
        InputError: A frame or a setting is wrong. The rows that it names count from 1.
    """
    with tempfile.TemporaryDirectory(prefix="urc2-") as folder, ExitStack() as frames:
        workspace = Workspace(open_ledger(f"sqlite:///{folder}/ledger.db"), Store(f"{folder}/artifacts"))
        rows, key = with_ids(examples, (columns or {}).get("id"))
        replay = None if votes is None or votes.empty else frames.enter_context(frame_path(votes, "votes"))
        layers, overrides = read_layers(None if config is None else str(config)), ["refresh.enabled=false"]
        if teachers := [probabilities] if isinstance(probabilities, pd.DataFrame) else list(probabilities):
            paths = (
                frame_path(matched(one, rows[key]), f"probabilities-{n}") for n, one in enumerate(teachers)
            )
            layers.file["teachers"] = [{"posteriors": [str(frames.enter_context(path))]} for path in paths]
            overrides.append("llm.backend=none")
        overrides += [
            f"{name}={_toml(value)}" for name, value in (settings or {}).items() if value is not None
        ]
        layers = layers.plus([*overrides, *UNATTENDED, *["review.budget=0"] * (replay is None)])
        markers = [as_text(one) or "" for one in missing]
        keep(workspace, NAME, layers)
        options = ReadOptions(labels=list(classes), columns={**(columns or {}), "id": key}, missing=markers)
        for note in ingest(workspace, NAME, [frame_table(rows, "examples")], options).notes[1:]:
            log.warning("%s", note)  # The first only lists the columns.
        local.curate(workspace, NAME, settings_for(workspace, NAME), replay)
        return _decisions(workspace).reindex(rows[key].map(as_text)).set_axis(examples.index)


def _toml(value: object) -> str:
    match value:
        case Mapping():
            return "{" + ", ".join(f"{_toml(key)} = {_toml(part)}" for key, part in value.items()) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


def _decisions(workspace: Workspace) -> pd.DataFrame:
    with workspace.ledger.read() as connection:
        measured, held = (view(connection, name).set_index("id") for name in ("lane_decisions", "proposals"))
    decided = labels(workspace, NAME).set_index("id")[LABEL_COLUMNS]
    return decided.join(measured[MEASURES].astype(float)).join(
        held[["proposed_label", "held_for"]].astype("string")
    )
