"""The documented views and the ready-made queries, from the comments at the top of their files.

A view's comment is Markdown between `/*` and `*/`: a description, then a list with items such as
`- id, round: The example and its round.`, then any notes. Where a view has a file for each database,
only one has the comment.
"""

import re
from dataclasses import dataclass

from manual.markup import ManualError, code, described, table
from urc2_tasks.ledger.db.migrate import SQL, VIEW_HEADER
from urc2_tasks.ledger.scoped_query import documented_views
from urc2_tasks.ledger.views import shipped

ITEM = re.compile(r"^- (\w+(?:, \w+)*):(.*(?:\n  .*)*)", re.M)


@dataclass(frozen=True)
class View:
    name: str
    description: str
    columns: dict[tuple[str, ...], str]
    notes: list[str]


def read_view(name: str) -> View:
    files = (file for file in (SQL / "views").iterdir() if re.match(rf"\d+_{name}\.", file.name))
    headers = [found[1] for file in files if (found := VIEW_HEADER.match(file.read_text("utf-8")))]
    if len(headers) != 1 or not ITEM.search(headers[0]):
        raise ManualError(f"One file of the view {name} must start with a /* comment */ on its columns.")
    description, items, *notes = headers[0].strip().split("\n\n")
    columns = {
        tuple(keys.split(", ")): described(text, f"{name}.{keys}") for keys, text in ITEM.findall(items)
    }
    return View(name, described(description, name), columns, notes)


def view_blocks() -> dict[str, str]:
    views = [read_view(name) for name in documented_views()]
    index = [
        (f"[`{view.name}`](#{view.name})", view.description.partition(". ")[0].rstrip(".")) for view in views
    ]
    return {"index": table(["View", "Rows"], index), "views": "\n\n".join(map(_section, views))}


def _section(view: View) -> str:
    columns = table(["Column", "Meaning"], [(code(*keys), text) for keys, text in view.columns.items()])
    return "\n\n".join([f"## `{view.name}`", view.description, columns, *view.notes])


def query_blocks() -> dict[str, str]:
    rows = [
        (
            code(name),
            code(*(one for one in query.parameters if one != "dataset")),
            described(query.question, name),
        )
        for name, query in shipped().items()
    ]
    return {"queries": table(["Name", "Also takes", "Question"], rows)}
