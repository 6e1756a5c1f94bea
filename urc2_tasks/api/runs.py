"""Configuring, curating and certifying a lasting dataset."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd

from urc2_tasks.api.frames import with_lists
from urc2_tasks.api.settings import group_may_write, overrides
from urc2_tasks.config import Settings
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets import settings as kept
from urc2_tasks.errors import RunEndedError
from urc2_tasks.formats.readers.frame import frame_path
from urc2_tasks.runner import local, unfinished
from urc2_tasks.runner.pipeline import CERTIFY, CURATE, Pipeline

State = Literal["published", "waiting_for_votes", "waiting_for_approval", "dry_run"]


@dataclass(frozen=True)
class RunResult:
    run_id: int
    """The last run of the chain so far."""
    state: State
    published: tuple[int, ...]
    """The runs that published during the call."""
    preview: pd.DataFrame | None = field(default=None, repr=False)
    """What a dry run would change."""


def configure(
    dataset: str, *, config: str | Path | None = None, settings: Mapping[str, object] | None = None
) -> Settings:
    """Keep settings with a dataset, and return all that then apply. With neither, only return them."""
    if config is None and not settings:
        return kept.settings_for(Workspace.open(), dataset)
    return kept.configure(
        Workspace.open(), dataset, None if config is None else str(config), overrides(settings)
    )


def run(
    dataset: str,
    *,
    votes: pd.DataFrame | str | Path | None = None,
    config: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
    dry_run: bool = False,
) -> RunResult:
    """Curate a dataset in this process. It returns when it must wait for people; the same call resumes.

    Args:
        votes: Recorded votes that answer the review, as `--replay-votes`.
        config: A profile or a settings file. By default the dataset's own settings.
        settings: Single settings, such as `{"review.budget": 100}`.
    """
    return _drive(CURATE, dataset, votes, config, [*overrides(settings), *["dry_run=true"] * dry_run])


def certify(
    dataset: str,
    *,
    votes: pd.DataFrame | str | Path | None = None,
    config: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
) -> RunResult:
    """Bound the errors from a random sample, with the arguments of `run`. The view `certificates` has it."""
    return _drive(CERTIFY, dataset, votes, config, overrides(settings))


@group_may_write()
def _drive(
    pipeline: Pipeline,
    dataset: str,
    votes: pd.DataFrame | str | Path | None,
    config: str | Path | None,
    singles: list[str],
) -> RunResult:
    workspace = Workspace.open()
    name = workspace.dataset(dataset).name
    chosen = kept.settings_for(workspace, name, None if config is None else str(config), singles)
    with (
        frame_path(votes, "votes") if isinstance(votes, pd.DataFrame) else nullcontext(votes) as replay,
        unfinished.command(workspace, name, pipeline.kind, chosen) as killed_after,
    ):
        outcome = local.drive(pipeline, workspace, name, chosen, replay, killed_after=killed_after)
    last, published = outcome.run, tuple(release.run_id for release in outcome.published)
    if outcome.preview:
        return RunResult(
            last.id, "dry_run", (), with_lists(outcome.preview.table, workspace.dataset(name).task)
        )
    if outcome.waiting:
        return RunResult(
            last.id, "waiting_for_votes" if last.vote_cutoff is None else "waiting_for_approval", published
        )
    if last.state != "published":
        raise RunEndedError(f"Run {last.id} is {last.state}. `urc2 status {name}` says why.")
    return RunResult(last.id, "published", published)
