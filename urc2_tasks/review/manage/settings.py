"""A dataset's settings as a form.

Others than these name files, servers, keys and Connections, so only those who lead every dataset edit them.
"""

import json
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from urc2_tasks.config import Settings
from urc2_tasks.datasets import settings as kept
from urc2_tasks.errors import InputError
from urc2_tasks.ledger import schedule
from urc2_tasks.profiles import PROFILES, Layers
from urc2_tasks.review.manage.access import Manager


class Setting(NamedTuple):
    title: str
    help: str
    choices: tuple[str, ...] = ()


FIELDS = {
    "profile": Setting("Profile", "Which models judge the labels.", PROFILES),
    "review.budget": Setting("Votes for a run", "The most that a run and its further passes ask for."),
    "review.max_votes": Setting("Votes on one example", "The most, from 1 to 25."),
    "review.timeout_hours": Setting("Hours for a review", "After them, the run waits no longer."),
    "review.on_timeout": Setting(
        "When the time is up", "Publish with the votes so far, or fail.", ("publish", "fail")
    ),
    "review.target_error": Setting("Target error rate", "Such as 0.05. A run stops once that is certified."),
    "review.on_missed_target": Setting(
        "When the target is missed", "Mark the release, or also hold it back.", ("mark", "hold")
    ),
    "approval.max_share": Setting("Changes without approval", "As a share of a round, from 0 to 1."),
    "loop.max_iterations": Setting("Passes", "The most, while the teachers improve."),
    "routing.scope": Setting("Rounds to judge", "All, or only the new ones.", ("all", "new")),
    "certify.votes": Setting("Votes for a certificate", "More give a tighter bound."),
    "label.budget": Setting("Votes for a labelling", "For examples that came with no label."),
}


class Edit(BaseModel):
    """With a value for each of `FIELDS`. An empty one stands for the default."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, str]

    based_on: int
    more: str | None = None


@dataclass(frozen=True)
class SettingsPage:
    own: dict[str, str]
    defaults: dict[str, str]
    more: str | None
    """None for someone who may not edit them."""
    in_effect: str
    based_on: int


def look(manager: Manager) -> SettingsPage:
    layers = kept.kept_layers(manager.workspace, manager.name)
    now, plain = _build(manager, layers), _build(manager, _without(layers, keep_profile=True))
    own = {key: _value(now, key) for key in FIELDS if "." in key and layers.sets(key)}
    own["profile"] = layers.file.get("profile") or ""
    more = "\n".join(line for line, _ in _without(layers).overrides) if manager.caller.leads_all() else None
    with manager.ledger.read() as connection:
        based_on = schedule.settings_id(connection, manager.name) or 0
    defaults = {key: _value(plain, key) for key in FIELDS}
    return SettingsPage(own, defaults, more, now.model_dump_json(indent=1), based_on)


def check(manager: Manager, edit: Edit) -> dict[str, str]:
    """What is wrong, by field."""
    try:
        _build(manager, _edited(manager, edit))
    except InputError as error:
        faults: dict[str, str] = {}
        for line in str(error).removeprefix("The settings are not valid:\n").splitlines():
            key, _, cause = line.strip().partition(": ")
            key, cause = (
                (key, f"{cause.partition(', unable to')[0]}.") if key in FIELDS else ("more", line.strip())
            )
            faults[key] = f"{faults.get(key, '')} {cause}".strip()
        return faults
    return {}


def save(manager: Manager, edit: Edit) -> None:
    kept.check_name(manager.name)
    layers, workspace = _edited(manager, edit), manager.workspace
    with manager.ledger.read() as connection:
        is_stale = (schedule.settings_id(connection, manager.name) or 0) != edit.based_on
    if not is_stale:
        kept.keep(workspace, manager.name, layers, manager.caller.login)
    elif layers != kept.kept_layers(workspace, manager.name):
        raise InputError("Not saved: the settings have changed meanwhile. Reload the page to see them.")


def _edited(manager: Manager, edit: Edit) -> Layers:
    typed = {key: value.strip() for key, value in (edit.model_extra or {}).items()}
    if typed.keys() != FIELDS.keys() or not all(value.isprintable() for value in typed.values()):
        raise InputError("This is not the form of the settings. Reload the page.")
    layers = _without(kept.kept_layers(manager.workspace, manager.name))
    if edit.more is not None:
        if not manager.caller.leads_all():
            raise InputError("Only those who lead every dataset may edit the other settings.")
        before, layers.overrides = dict(layers.overrides), []
        for line in filter(None, map(str.strip, edit.more.replace("\0", "").splitlines())):
            if line in before:  # Its paths keep the folder that they start from.
                layers.overrides.append((line, before[line]))
            else:
                layers = layers.plus([line], manager.host.store().credentials)
    layers.file["profile"] = typed.pop("profile") or None
    return layers.plus([f"{key}={value}" for key, value in typed.items() if value])


def _without(layers: Layers, keep_profile: bool = False) -> Layers:
    """What `FIELDS` say."""
    layers = layers.model_copy(deep=True)
    for section, _, name in (key.partition(".") for key in FIELDS):
        if name:
            layers.file.get(section, {}).pop(name, None)
        elif not keep_profile:
            layers.file.pop(section, None)
    layers.overrides = [one for one in layers.overrides if one[0].partition("=")[0].strip() not in FIELDS]
    return layers


def _build(manager: Manager, layers: Layers) -> Settings:
    return kept.build(manager.workspace, manager.name, layers, manager.host.scheduler.default_profile())


def _value(settings: Settings, key: str) -> str:
    value = reduce(getattr, key.split("."), settings)
    return value if isinstance(value, str) else "" if value is None else json.dumps(value).removesuffix(".0")
