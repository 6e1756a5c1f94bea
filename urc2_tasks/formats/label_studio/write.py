"""The review queue as Label Studio's tasks, with a labelling config to show them."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from urc2_tasks.errors import InputError
from urc2_tasks.formats.io.cells import as_json, quoted
from urc2_tasks.formats.io.write import replacing
from urc2_tasks.task import DROP, KEEP_HARD, Task

OUR_ID = "urc2_id"
"""Label Studio numbers tasks itself, and its flat exports put that number in `id`."""
CHOICE, COMMENT = "label", "comment"

_JOINER = "\u2060"
"""Invisible, and not stripped as a space."""
_ADDRESS = re.compile(rf"{_JOINER}*\s*([a-z][a-z0-9+.-]*://|/data/|upload/)", re.IGNORECASE)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CLASS_KEYS = "1234567890"
_ACTION_KEYS = {KEEP_HARD: "h", DROP: "d"}
_QUESTIONS = {"multi_label": "Every class that applies", "preference": "Which is better?"}
_HINTS = {KEEP_HARD: "The example is sound, but ambiguous or hard", DROP: "The example is broken"}


def shield(text: str) -> str:
    """Label Studio may swap a value that begins like an address for a link to its storage or proxy."""
    return _JOINER + text if _ADDRESS.match(text) else text


def is_address(text: str) -> bool:
    """As a whole, and not only at its start."""
    return bool(_ADDRESS.match(text)) and (text.startswith("/data/") or len(text.split()) == 1)


def unshield(text: str) -> str:
    return text[1:] if text.startswith(_JOINER) and _ADDRESS.match(text) else text


def is_for_studio(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def config_beside(path: Path) -> Path:
    return path.with_suffix(".xml")


def write_tasks(path: Path, queue: pd.DataFrame, task: Task) -> None:
    """The tasks are blind: they hold an id and the texts, and no label."""
    config = labelling_config(task)
    tasks = (
        as_json({"data": dict(zip((OUR_ID, *_variables(task)), map(shield, row), strict=True))})
        for row in queue[["id", *task.fields]].itertuples(index=False)
    )
    with replacing(path) as tasks_draft, replacing(config_beside(path)) as config_draft:
        tasks_draft.write_text("[\n" + ",\n".join(tasks) + "\n]\n", encoding="utf-8")
        config_draft.write_text(config, encoding="utf-8")


def labelling_config(task: Task) -> str:
    view = Element("View")
    variables = _variables(task)
    for position, (field, variable) in enumerate(zip(task.fields, variables, strict=True)):
        heading = field.replace("_", " ").capitalize()
        if task.kind == "preference" and (side := position - len(task.fields) + 2) >= 0:
            heading += f" ({_naming(task.classes[side])['value']})"
        SubElement(view, "Header", value=heading, size="5")
        SubElement(view, "Text", name=variable, value=f"${variable}", valueType="text")
    SubElement(view, "Header", value=_QUESTIONS.get(task.kind, "Class"), size="5")
    shown = variables[-1]
    many = len(task.classes) > len(_CLASS_KEYS)
    if many:
        finding = {"hotkey": "f", "minlength": "1", "placeholder": "Press f, type a class, press Enter"}
        SubElement(view, "Filter", {"name": "filter", "toName": CHOICE, **finding})
    how_many = "multiple" if task.is_multi_label else "single"
    choices = SubElement(view, "Choices", name=CHOICE, toName=shown, choice=how_many, required="true")
    choices.set("layout", "inline" if many else "vertical")
    keys = dict(zip(task.classes, _CLASS_KEYS, strict=False))
    for name in task.classes:
        choice = SubElement(choices, "Choice", _naming(name))
        if name in keys:
            choice.set("hotkey", keys[name])
    if task.is_multi_label:
        SubElement(choices, "Choice", _naming(task.no_labels), hotkey="n", hint="None of the classes")
    for action, key in _ACTION_KEYS.items():
        SubElement(choices, "Choice", value=action, hotkey=key, hint=_HINTS[action])
    SubElement(
        view,
        "TextArea",
        name=COMMENT,
        toName=shown,
        placeholder="Comment (optional)",
        maxSubmissions="1",
        editable="true",
    )
    indent(view)
    return tostring(view, encoding="unicode") + "\n"


def _variables(task: Task) -> list[str]:
    """Label Studio takes only ASCII names after a $."""
    return list(task.fields) if "".join(task.fields).isascii() else task.text_columns


def _naming(name: str) -> dict[str, str]:
    """In a value, `$5` would stand for the task's field 5. Exports hold the alias."""
    if _NOT_XML.search(name):
        raise InputError(
            f"The class {quoted(name)} holds a control character, which XML cannot. Use a .csv sheet."
        )
    return {"value": name.replace("$", "$" + _JOINER), "alias": name} if "$" in name else {"value": name}
