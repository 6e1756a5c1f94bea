"""Texts to predict on, from a file or a frame. Every row is kept, and labels are not read."""

import logging

import pandas as pd

from urc2_tasks.formats.columns import find_layout, known_names, parse_roles, text_roles
from urc2_tasks.formats.io.cells import text_fault
from urc2_tasks.formats.read import ReadOptions, read_table
from urc2_tasks.formats.tools import with_usual_roles
from urc2_tasks.formats.validation import required_fields
from urc2_tasks.task import Task

log = logging.getLogger(__name__)


def read_queries(source: object, task: Task, options: ReadOptions) -> pd.DataFrame:
    """The task's text fields, after `id` if there is one. A frame keeps its index and its ids' type."""
    roles = parse_roles(options.columns, task)
    table = read_table(source, [*known_names(roles), *task.fields], options)
    roles = with_usual_roles(table, {"label": "", **roles}, task.classes)
    layout = find_layout(table, task, roles, with_split=False)
    table.note_columns({role: layout.columns.get(role, ()) for role in ("id", *text_roles(len(task.fields)))})
    texts = {name: table.texts(column) for name, column in zip(task.fields, layout.texts, strict=True)}
    ids = {} if layout.key is None else {"id": table.texts(layout.key)}
    problems = [
        (line, fault)
        for name, cells in (ids | texts).items()
        for line, cell in zip(table.lines, cells, strict=True)
        if (fault := text_fault(cell, name)) and (name in required_fields(task) or cell != "")
    ]
    table.refuse(problems, "Nothing was predicted. Correct or remove the rows.")
    queries = pd.DataFrame(ids | texts, dtype="str")
    if not isinstance(source, pd.DataFrame):
        log.info("%s", " ".join(table.notes))
    elif layout.key in source.rename(columns=str):
        queries["id"] = source.rename(columns=str)[layout.key].array
    return queries.set_axis(source.index) if isinstance(source, pd.DataFrame) else queries
