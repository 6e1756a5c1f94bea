"""Each dataset's own settings, which runs use when they are given no others."""

from collections.abc import Sequence

from urc2_tasks.config import Settings
from urc2_tasks.errors import InputError
from urc2_tasks.ledger import datasets, schedule
from urc2_tasks.profiles import PROFILES, Layers, read_layers
from urc2_tasks.stages.ingest import check_name
from urc2_tasks.stages.workspace import Workspace
from urc2_tasks.storage import is_url


def kept_layers(workspace: Workspace, name: str) -> Layers:
    with workspace.ledger.read() as connection:
        kept = schedule.kept_settings(connection, name)
    return Layers.model_validate(kept.layers) if kept else Layers()


def settings_for(
    workspace: Workspace,
    name: str,
    config: str | None = None,
    overrides: Sequence[str] = (),
    default_profile: str | None = None,
) -> Settings:
    """`config` takes the place of the dataset's own settings; `overrides` lie over either."""
    return _build(workspace, name, _layers(workspace, name, config).plus(overrides), default_profile)


def configure(
    workspace: Workspace,
    name: str,
    config: str | None,
    overrides: Sequence[str] = (),
    actor: str | None = None,
) -> Settings:
    check_name(name)
    layers = _layers(workspace, name, config).plus(overrides)
    settings = _build(workspace, name, layers, None)
    with workspace.ledger.write() as connection:
        schedule.keep_settings(connection, name, layers.model_dump(mode="json"), actor)
    return settings


def _layers(workspace: Workspace, name: str, config: str | None) -> Layers:
    if config is None:
        return kept_layers(workspace, name)
    if config in PROFILES or not is_url(config):
        return read_layers(config)
    with workspace.store.fetched(config) as path:
        if not path.is_file():
            raise InputError(f"{config} is not a file.")
        return read_layers(str(path), base=config.rpartition("/")[0])


def _build(workspace: Workspace, name: str, layers: Layers, default_profile: str | None) -> Settings:
    with workspace.ledger.read() as connection:
        dataset = datasets.find(connection, name)
    return layers.build(dataset.task.preset if dataset else None, default_profile)
