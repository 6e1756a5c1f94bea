"""Each dataset's own settings, which runs use when they are given no others."""

import logging
import re
from collections.abc import Sequence

from urc2_tasks.config import Settings
from urc2_tasks.config.validation import ValidationSettings
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.errors import InputError, did_you_mean
from urc2_tasks.formats.io.write import with_user_columns
from urc2_tasks.formats.suite import check_suite
from urc2_tasks.formats.validation import RELEASE_COLUMNS
from urc2_tasks.ledger import datasets, examples, schedule
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.profiles import Layers, read_layers

log = logging.getLogger(__name__)

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
"""A dataset's name is also a folder and part of an Airflow Asset's name."""
LANGUAGE_SAMPLE = 1000


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a dataset: use up to 64 letters, digits, dots, - and _.")


def kept_layers(workspace: Workspace, name: str) -> Layers:
    with workspace.ledger.read() as connection:
        return Layers.model_validate(schedule.kept_settings(connection, name))


def kept_suites(connection: Connection, name: str) -> ValidationSettings:
    return ValidationSettings(**Layers(**schedule.kept_settings(connection, name)).file.get("validation", {}))


def settings_for(
    workspace: Workspace,
    name: str,
    config: str | None = None,
    overrides: Sequence[str] = (),
    default_profile: str | None = None,
) -> Settings:
    """`config` replaces the dataset's own settings, but not its suites; `overrides` lie over either."""
    return build(workspace, name, _layers(workspace, name, config, overrides), default_profile)


def configure(
    workspace: Workspace,
    name: str,
    config: str | None,
    overrides: Sequence[str] = (),
    actor: str | None = None,
) -> Settings:
    check_name(name)
    settings = keep(workspace, name, _layers(workspace, name, config, overrides), actor)
    with workspace.ledger.read() as connection:
        if name not in (known := datasets.names(connection)):
            log.warning("There is no dataset %s yet.%s", name, did_you_mean(name, known))
    return settings


def keep(workspace: Workspace, name: str, layers: Layers, actor: str | None = None) -> Settings:
    settings = build(workspace, name, layers, None)
    with workspace.ledger.write() as connection:
        schedule.keep_settings(connection, name, layers.model_dump(mode="json"), actor)
    return settings


def _layers(workspace: Workspace, name: str, config: str | None, overrides: Sequence[str]) -> Layers:
    kept, credentials = kept_layers(workspace, name), workspace.store.credentials
    layers = kept if config is None else read_layers(config, credentials)
    if suites := kept.file.get("validation"):
        layers.file["validation"] = suites | layers.file.get("validation", {})
    return layers.plus(overrides, credentials)


def build(workspace: Workspace, name: str, layers: Layers, default_profile: str | None) -> Settings:
    with workspace.ledger.read() as connection:
        dataset, before = datasets.find(connection, name), kept_suites(connection, name)
        texts = examples.some_texts(connection, dataset, LANGUAGE_SAMPLE) if dataset else ()
        settings = layers.build(dataset.task.preset if dataset else None, default_profile, texts)
        for key, suite in settings.validation:
            if suite and suite != getattr(before, key):
                columns = (
                    _columns(connection, dataset, RELEASE_COLUMNS * (key == "releases")) if dataset else None
                )
                check_suite(suite, columns, f"validation.{key}")
    return settings


def _columns(connection: Connection, dataset: Dataset, more: list[str]) -> list[str]:
    ours = ["id", "split", *dataset.task.fields, "label", *more, "extra"]
    rows = examples.states(connection, dataset, ["extra"]).drop_duplicates()
    return list(with_user_columns(rows.reindex(columns=ours)).columns)
