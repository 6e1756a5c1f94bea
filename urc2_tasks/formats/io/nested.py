"""Fields within objects, by dotted names such as fields.text."""

from collections.abc import Iterable

from urc2_tasks.formats.io.cells import fold_name, printed_value
from urc2_tasks.formats.io.table import Table

_ABSENT = object()


def lift(table: Table, names: Iterable[str]) -> None:
    """Each name that leads into a column of objects becomes a column, and the objects keep the rest."""
    for name in dict.fromkeys(name.strip() for name in names if "." in name):
        outer = _first_step(table.columns, name)
        if outer is None or fold_name(name) in map(fold_name, table.columns):
            continue
        is_found = False
        for row in table.rows:
            value, rest = _taken(row.get(outer), name[len(outer) + 1 :])
            if value is not _ABSENT:
                row[name], row[outer], is_found = value, rest, True
        if is_found:
            is_spent = all(row.get(outer) in (None, {}) for row in table.rows)
            for row in table.rows if is_spent else ():
                row.pop(outer, None)
            table.set_columns(one for one in (*table.columns, name) if one != outer or not is_spent)


def _first_step(keys: Iterable[object], path: str) -> str | None:
    """A key may hold dots itself."""
    fitting = (
        key for key in keys if isinstance(key, str) and f"{path}.".lower().startswith(f"{key}.".lower())
    )
    return max(fitting, key=lambda key: (len(key), path.startswith(key)), default=None)


def _taken(cell: object, path: str) -> tuple[object, object]:
    """The value, and the cell without it. The cell itself may be the caller's, so it is never changed."""
    if not path:
        return cell, _ABSENT
    if isinstance(cell, str) and cell.startswith(("{", "[")):
        value, rest = _taken(printed_value(cell), path)
        return value, cell if value is _ABSENT else rest
    if isinstance(cell, list):
        return _taken({str(n): item for n, item in enumerate(cell)}, path)[0], cell
    if not isinstance(cell, dict) or (key := _first_step(cell, path)) is None:
        return _ABSENT, cell
    value, rest = _taken(cell[key], path[len(key) + 1 :])
    if value is not _ABSENT and (rest is _ABSENT or rest == {}):
        return value, {name: its for name, its in cell.items() if name != key}
    return value, cell | {key: rest}
