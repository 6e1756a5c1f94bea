"""Adding rounds to a lasting dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Unpack

import pandas as pd

from urc2_tasks.api.frames import Reading, read_options
from urc2_tasks.api.settings import group_may_write
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets import ingest as ingesting
from urc2_tasks.datasets.ingest import Ingested
from urc2_tasks.datasets.sources import named_sources, sql_source
from urc2_tasks.formats.readers.frame import frame_table
from urc2_tasks.formats.readers.hub import HuggingFace
from urc2_tasks.inbox.poll import Poll


@dataclass(frozen=True)
class Sql:
    """One SELECT, run read-only. With no database named, the variable URC2_SOURCE_URL holds its URL."""

    query: str
    url: str | None = field(default=None, repr=False)
    url_env: str | None = field(default=None, kw_only=True)
    """The name of a variable that holds the URL."""
    connection: str | None = field(default=None, kw_only=True)
    """The id of an Airflow Connection."""


Source = pd.DataFrame | str | Path | HuggingFace | Sql


@group_may_write()
def ingest(
    dataset: str,
    sources: Source | Sequence[Source],
    *,
    round: str | None = None,
    split: Literal["train", "dev", "test"] | None = None,
    skip_bad: bool = False,
    encoding: str = "utf-8",
    no_header: bool | None = None,
    **reading: Unpack[Reading],
) -> Ingested:
    """Validate a round and add it to a dataset: all of it, or nothing. The first round creates the dataset.

    Args:
        sources: Frames, files, Hugging Face folders or hf://datasets/OWNER/NAME, `HuggingFace` or `Sql`.
            A frame's index counts as a column if it has a name. With no ids, they are made from the rows.
        round: The round to add to. By default a new one.
        reading: `classes`, `columns`, `missing`, `multi_label`, `no_labels`, `ordinal` and `preference`.

    Raises:
        InputError: A source is wrong, and nothing was added.
    """
    options = read_options(reading, split=split, skip_bad=skip_bad, encoding=encoding, no_header=no_header)
    listed = [sources] if isinstance(sources, Source) else sources
    return ingesting.ingest(
        Workspace.open(), dataset, list(map(_readable, listed)), options, round_name=round
    )


@group_may_write()
def poll(dataset: str) -> Ingested | None:
    """Make a round of the new rows of the source in the dataset's settings. None if there are none."""
    return Poll(Workspace.open(), dataset).take()


def _readable(source: Source) -> object:
    match source:
        case pd.DataFrame():
            named = [name for name in source.index.names if name is not None and name not in source.columns]
            return frame_table(source.reset_index(named) if named else source, "frame")
        case Sql():
            return sql_source(source.query, source.url, source.url_env, source.connection)
        case HuggingFace():
            return source
        case str() | Path():
            return named_sources([source])[0]
    raise TypeError(f"A source is a frame, a path, `HuggingFace` or `Sql`, not {type(source).__name__}.")
