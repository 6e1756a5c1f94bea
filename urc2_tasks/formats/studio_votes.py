"""A Label Studio export as a table of votes."""

from collections.abc import Mapping

from urc2_tasks.errors import InputError
from urc2_tasks.formats.cells import as_text
from urc2_tasks.formats.classes import find_class
from urc2_tasks.formats.columns import find_texts
from urc2_tasks.formats.studio_exports import SEVERAL, Export, annotator_of, choice_of
from urc2_tasks.formats.studio_tasks import OUR_ID
from urc2_tasks.formats.table import Table
from urc2_tasks.task import TEXT_COLUMNS, Task


def as_votes(export: Export, task: Task, roles: Mapping[str, str], voter: str | None) -> Table:
    """The columns id, voter, label and comment, and the texts that the annotator saw, if they are known."""
    flat, key = export.table, export.id_column(roles)
    texts = find_texts(flat, task, roles)
    if key is None or (key == "id" and not texts and "id" not in roles):
        raise flat.missing(
            f"{OUR_ID}, nor texts by which to tell our ids from Label Studio's task numbers",
            f"Name the ids with --column id=NAME, or the texts with --column {task.fields[0]}=NAME.",
        )
    control = export.control(roles, [key, *texts], lambda text: find_class(task, text) is not None)
    standing = export.standing(control, lambda row: tuple(as_text(row.get(c)) for c in (key, *texts)))
    names = _names({annotator_of(row) for _, row in standing}, voter, flat)
    seen = dict(zip(TEXT_COLUMNS, texts, strict=False))
    table = Table(flat.path, flat.unit, ["id", "voter", "label", "comment", *seen], broken=flat.broken)
    for line, row in standing:
        if (choice := choice_of(row[control or ""])) is None:
            table.broken.append((line, SEVERAL))
            continue
        vote = {"id": row.get(key), "voter": names[annotator_of(row)], "label": choice}
        table.add(line, vote | {"comment": export.comment_of(row)} | {a: row.get(b) for a, b in seen.items()})
    return table


def _names(annotators: set[str], voter: str | None, table: Table) -> dict[str, str]:
    """Most exports know a person only by a number. `voter` names that person if there is just one."""
    numbers = sorted(filter(str.isdigit, annotators))
    if voter and len(numbers) > 1:
        raise InputError(
            f"{table.path}: holds the answers of {len(numbers)} people, and --voter names one. Leave it out."
        )
    return {name: name for name in annotators} | {n: voter or f"Label Studio user {n}" for n in numbers}
