"""The settings' tables, from the pydantic models and the docstrings under their fields.

Pydantic can read such docstrings itself, but would then parse the source at every start of `urc2`.
"""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from manual.markup import code, described, table
from urc2_tasks.config import Settings, TeacherSettings
from urc2_tasks.teachers.spec import kinds

HEADER = ("Key", "Default", "Meaning")


def blocks() -> dict[str, str]:
    sections = {key: model for key, field in Settings.model_fields.items() if (model := _section(field))}
    top = [key for key in Settings.model_fields if key not in sections]
    found = {key: table(HEADER, _rows(model, list(model.model_fields))) for key, model in sections.items()}
    return found | {"top": table(HEADER, _rows(Settings, top))}


def _section(field: FieldInfo) -> type[BaseModel] | None:
    """The model of a [table] or of an [[array of tables]]."""
    for kind in (field.annotation, *get_args(field.annotation)[:1]):
        if inspect.isclass(kind) and issubclass(kind, BaseModel):
            return kind
    return None


def _rows(model: type[BaseModel], keys: list[str]) -> Iterator[tuple[str, str, str]]:
    if model is TeacherSettings:
        for key, kind in kinds().items():
            summary = (inspect.getmodule(kind).__doc__ or "").partition("\n\n")[0]
            yield code(key), "", described(summary, f"The module of the teachers `{key}`")
    docstrings = _docstrings(model)
    for key in keys:
        field = model.model_fields[key]
        meaning = described(docstrings.get(key), f"{model.__name__}.{key}")
        choices = list(_choices(field.annotation))
        if any(code(choice) not in meaning for choice in choices if choice != field.default):
            meaning += f" Values: {_values(field.annotation, choices)}."
        yield code(key), _default(field), meaning


def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    found = {}
    for pair in pairwise(ast.iter_child_nodes(ast.parse(inspect.getsource(model)).body[0])):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(value=ast.Constant(value=str(text))):
                found[key] = text
    return found


def _choices(annotation: Any) -> Iterator[str]:
    if get_origin(annotation) is Literal:
        yield from (one for one in get_args(annotation) if isinstance(one, str))
    else:
        for part in get_args(annotation):
            yield from _choices(part)


def _values(annotation: Any, choices: list[str]) -> str:
    return code(*["true", "false"] * (bool in get_args(annotation)), *choices)


def _default(field: FieldInfo) -> str:
    if field.is_required() or field.default in (None, "", (), {}):
        return ""
    values = field.default if isinstance(field.default, tuple) else [field.default]
    return code(*(one if isinstance(one, str) else json.dumps(one) for one in values))
