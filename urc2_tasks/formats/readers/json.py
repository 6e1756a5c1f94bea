"""JSON and JSONL."""

import json
import re
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any, ClassVar

from urc2_tasks.errors import InputError
from urc2_tasks.formats.io.cells import fold_name
from urc2_tasks.formats.io.chat import as_chat
from urc2_tasks.formats.io.files import read_lines
from urc2_tasks.formats.io.table import MAX_BYTES, MAX_NESTING, SharedTexts, Table
from urc2_tasks.formats.read import Reader

TOO_DEEP = f"JSON nested more than {MAX_NESTING} levels deep"
_PART_OF_A_TOKEN = re.compile(r"[\w.+\\-]{0,12}")


class JsonReader(Reader):
    """An array of objects, bare or as the one array in an object. JSONL is often named .json too."""

    suffixes: ClassVar[tuple[str, ...]] = (".json",)
    row_marks: ClassVar[tuple[bytes, ...]] = (b"{",)

    def read(self) -> Table:
        table = Table(str(self.source), "item")
        text = "".join(read_lines(self.source, MAX_BYTES, self.options.encoding))
        try:
            document = json.loads(text) if text.strip() else []
        except json.JSONDecodeError as error:
            if error.msg == "Extra data" and "\n" not in text[: error.pos].strip():
                return self._read_by_line()
            raise InputError(f"{table.origin}, line {error.lineno}: {_cause(error)}. Correct it.") from error
        except (ValueError, RecursionError) as error:
            raise table.error(f"{_cause(error)}. Correct it.") from error
        for number, item in enumerate(_items(document, self.names), 1):
            if cause := _fault(item):
                table.add_broken(number, cause, "" if cause == TOO_DEEP else json.dumps(item))
            else:
                table.add(number, item)
        return table.with_columns_of_rows()

    def _read_by_line(self) -> Table:
        table, shared = Table(str(self.source)), SharedTexts()
        for number, line in enumerate(read_lines(self.source, encoding=self.options.encoding), 1):
            if not line.strip():
                continue
            try:
                item = json.loads(line.rstrip())
                cause = _fault(item, may_be_deep=line.count("[") + line.count("{") > MAX_NESTING)
            except (ValueError, RecursionError) as error:
                cause = _cause(error)
            if cause:
                table.add_broken(number, cause, line)
            else:
                table.add(number, shared.row(item.items()))
        return table.with_columns_of_rows()

    @staticmethod
    def ends_early(content: bytes) -> bool:
        """Whether the file as one value, or else its last line, fails only for want of more."""
        error = _json_error(content)
        if error and error.msg == "Extra data":
            error = _json_error(content.rpartition(b"\n")[2])
        if error is None or not error.doc.lstrip().startswith(("{", "[")):
            return False
        return error.msg.startswith("Unterminated") or bool(_PART_OF_A_TOKEN.fullmatch(error.doc, error.pos))


class JsonLinesReader(JsonReader):
    suffixes = (".jsonl", ".ndjson", ".manifest")
    row_marks = (b"\n", b"\r")

    def read(self) -> Table:
        first = next(filter(str.strip, read_lines(self.source, encoding=self.options.encoding)), "")
        return super().read() if first.lstrip().startswith("[") else self._read_by_line()


def _json_error(content: bytes) -> json.JSONDecodeError | None:
    try:
        json.loads(content.decode("utf-8-sig", errors="replace"))
    except json.JSONDecodeError as error:
        return error
    except (RecursionError, ValueError):
        pass
    return None


def _items(document: Any, names: Collection[str]) -> list[Any]:
    """Of several arrays, the one whose objects have known names. It may lie deeper, as Rasa's does."""
    inner = document
    while isinstance(inner, dict):
        arrays = [v for v in inner.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        if len(arrays) > 1:
            arrays = [one for one in arrays if any(fold_name(name) in names for name in one[0])]
        if len(arrays) == 1 and as_chat(arrays[0]) is None:
            return arrays[0]
        objects = [v for v in inner.values() if isinstance(v, dict)]
        inner = (
            objects[0] if len(objects) == 1 and not any(fold_name(key) in names for key in inner) else None
        )
    return document if isinstance(document, list) else [document]


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    return TOO_DEEP if isinstance(error, RecursionError) else "a number has too many digits"


def _fault(item: object, *, may_be_deep: bool = True) -> str | None:
    if may_be_deep and _is_too_deep(item):
        return TOO_DEEP
    return None if isinstance(item, dict) else 'not a JSON object such as {"id": …, "label": …}'


def _is_too_deep(item: object) -> bool:
    level: Iterable[object] = [item]
    for _ in range(MAX_NESTING + 1):
        nested = [v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)]
        if not nested:
            return False
        level = chain.from_iterable(nested)
    return True
