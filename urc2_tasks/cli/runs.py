"""Commands that start, watch and stop runs."""

from typing import Annotated

from typer import Argument, Exit, Option

from urc2_tasks.cli.output import Config, DatasetName, Overrides, progress_bars, say

WAITING = 3


def run(
    dataset: DatasetName,
    config: Config = None,
    overrides: Overrides = None,
    replay_votes: Annotated[
        str | None, Option(metavar="FILE", help="Answer the review from a file of recorded votes.")
    ] = None,
) -> None:
    """Curate a dataset in this process. Exits with 3 to wait for reviewers; the same command resumes."""
    from urc2_tasks.cli.summary import show_run
    from urc2_tasks.stages.configure import settings_for
    from urc2_tasks.stages.local import curate
    from urc2_tasks.stages.workspace import Workspace

    workspace = Workspace.open()
    settings = settings_for(workspace, workspace.dataset(dataset).name, config, overrides or ())
    with progress_bars() as track:
        outcome = curate(workspace, dataset, settings, replay_votes, track)
    for release in outcome.published:
        show_run(workspace, release.run_id)
    if waiting := outcome.waiting:
        then = "run this command again" if waiting.runner == "cli" else "Airflow will go on with it"
        say(f"Run {waiting.id} is waiting for reviewers:")
        say(f"  urc2 review export {dataset} queue.csv\n  urc2 review import {dataset} queue.csv")
        say(f"Once the votes are in, {then}.")
        raise Exit(WAITING)


def configure(dataset: DatasetName, config: Config = None, overrides: Overrides = None) -> None:
    """Keep settings with a dataset, for every run that is given no --config. With no flag, show them."""
    from urc2_tasks.stages import configure as kept
    from urc2_tasks.stages.workspace import Workspace

    workspace = Workspace.open()
    if config or overrides:
        profile = kept.configure(workspace, dataset, config, overrides or ()).profile
        say(f"{dataset} keeps these settings, over the profile {profile}. They apply from its next chain.")
    else:
        say(kept.settings_for(workspace, dataset).model_dump_json(indent=1))


def status(
    dataset: Annotated[
        str | None, Argument(metavar="[DATASET]", help="Without it, list the datasets.")
    ] = None,
) -> None:
    """Show a dataset's rounds, runs, queue and latest release."""
    from urc2_tasks.cli.summary import show_dataset, show_datasets
    from urc2_tasks.stages.workspace import Workspace

    if dataset is None:
        show_datasets(Workspace.open())
    else:
        show_dataset(Workspace.open(), dataset)


def cancel(dataset: DatasetName) -> None:
    """Cancel the dataset's active run. No label changes, and its requests and votes are kept."""
    from urc2_tasks.stages import turn
    from urc2_tasks.stages.workspace import Workspace

    cancelled = turn.cancel(Workspace.open(), dataset)
    say(f"Cancelled run {cancelled.id}." if cancelled else f"{dataset} has no active run.")
