"""The forms of the DAGs, which the desk fills in too. Nothing that was filled in goes unheeded.

Airflow imports this whenever it parses a DAG, so everything heavy is imported where it is used.
"""

import json
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from urc2_tasks.errors import InputError

if TYPE_CHECKING:
    from urc2_tasks.changes.base import Change
    from urc2_tasks.config import Settings
    from urc2_tasks.core.workspace import Workspace

SETTINGS = {
    "person": "label.person",
    "votes": "certify.votes",
    "round": "certify.round",
    "target": "review.target_error",
}
"""Those that the form of a run may have a field for."""


class Form:
    """Trimmed values, and a note of which have been read."""

    def __init__(self, values: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        self._values = {key: _trimmed(value) for key, value in values.items()}
        self._unread = {
            key for key, value in self._values.items() if value not in (None, "", [], defaults.get(key))
        }

    def __getitem__(self, key: str) -> Any:
        self._unread.discard(key)
        return self._values.get(key)

    def needed(self, key: str) -> Any:
        if not self[key]:
            raise InputError(f"Fill in `{key}`.")
        return self[key]

    def refuse_unread(self) -> None:
        if self._unread:
            raise InputError(
                f"The action `{self._values.get('action')}` has no use for {listed(self._unread)}. "
                "Choose another action, or leave that as the form had it. Nothing was changed."
            )


def run_settings(workspace: "Workspace", form: Mapping[str, Any], profile: str | None) -> "Settings":
    """`profile` is for a dataset that names none."""
    from urc2_tasks.datasets.settings import settings_for

    overrides = [*(form.get("set") or ()), *["dry_run=true"] * bool(form.get("dry_run"))]
    for field, key in SETTINGS.items():
        if value := _trimmed(form.get(field)):
            overrides.append(f"{key}={json.dumps(value, ensure_ascii=False)}")
    config = _trimmed(form.get("config")) or None
    return settings_for(workspace, form["dataset"].strip(), config, overrides, profile)


def undo(form: Form) -> "Change":
    from urc2_tasks.changes.undo import Undo

    return Undo(form["run"], form["lane"] or None, form["reviewer"] or None, form["event"])


def classes(form: Form) -> "Change":
    from urc2_tasks.changes.classes import Add, Merge, Rename, Retire

    name = form.needed("class")
    match form["action"]:
        case "rename":
            return Rename(name, form.needed("to"))
        case "merge":
            return Merge(name, form.needed("to"))
        case "retire":
            return Retire(name)
    return Add(name, form["ids"] or [], form["words"] or "")


def listed(keys: Collection[str]) -> str:
    return ", ".join(f"`{key}`" for key in sorted(keys))


def _trimmed(value: Any) -> Any:
    if isinstance(value, list):
        return [one.strip() for one in value if one.strip()]
    return value.strip() if isinstance(value, str) else value
