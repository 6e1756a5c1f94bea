"""Single values on their way in and out."""

import ast
import json
import math
import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np

from urc2_tasks.task import fold

_SURROGATE = re.compile("[\ud800-\udfff]")
_FORMULA = re.compile(r"'*\s*[=+\-@]")
WHOLE_LABEL = re.compile(r"(-?[0-9]+)(\.0+)?")
_NEGATIVE_NUMBER = re.compile(r"-[1-9][0-9]{0,10}|-(0|[1-9][0-9]{0,10})\.[0-9]*[1-9]")
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[0-9]++\.?+[0-9]*+"""
_NUMPY_ARRAY = re.compile(rf"\[\s*+(?:(?:{_ITEM})\s*+)*+\]")

NUL_IN_JSON = r"\x00|[^\\](?:\\\\)*\\u0000"
UNSTORABLE = "holds a NUL character or half of a surrogate pair, which a database cannot store"


def as_text(value: object) -> str | None:
    """A cell as it would be typed, without the spaces around it. None for a list or an object."""
    match value:
        case str():
            return mark_unstorable(value.strip())
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if math.isnan(value):
            return ""
        case float() if value.is_integer():
            return str(int(value))
        case bytes():
            return as_text(value.decode(errors="surrogateescape"))
        case list() | dict():
            return None
    return str(value)


def printed_value(text: str) -> list[Any] | dict[Any, Any] | None:
    """A list or a mapping as JSON, pandas or NumPy writes it into a cell."""
    with suppress(ValueError, RecursionError):
        return value if isinstance(value := json.loads(text), list | dict) else None
    if _NUMPY_ARRAY.fullmatch(text):  # Python would join its strings into one.
        text = f"[{','.join(re.findall(_ITEM, text))}]"
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = ast.literal_eval(text)
        if isinstance(value, list | dict | tuple | set):
            return value if isinstance(value, dict) else sorted(value) if isinstance(value, set) else [*value]
    return None


def mark_unstorable(text: str) -> str:
    """Turn lone surrogates, which Arrow cannot hold, into NUL, so that one check refuses both."""
    return text if text.isascii() else _SURROGATE.sub("\0", text)


def composed(name: str) -> str:
    """One spelling for accents, which macOS may store apart from their letters."""
    return unicodedata.normalize("NFC", name)


def fold_name(name: str) -> str:
    return fold(composed(name))


def tidy_label(label: str) -> str:
    """A table with gaps saves the class 1 as 1.0."""
    whole = WHOLE_LABEL.fullmatch(label.replace("−", "-"))
    return whole[1] if whole else " ".join(composed(label).split())


def quoted(value: object) -> str:
    """A value for a message: on one line, and short."""
    text = str(value)
    return repr(text if len(text) <= 80 else text[:80] + "…")


def text_fault(cell: str | None, role: str) -> str | None:
    """Why a cell cannot be an id, a name or a text."""
    if not cell:
        return f"the {role} is {'a list or an object, not text' if cell is None else 'empty'}"
    return f"the {role} {UNSTORABLE}" if "\0" in cell else None


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return str(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain).encode


def as_json(value: Any) -> str:
    """Strict JSON: NaN and infinity become null, and dates and the like become text."""
    try:
        return _encode(value)
    except ValueError:
        return _encode(json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None))


def guard(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula.

    A text that already looks guarded gets one more, which lets `unguard` restore every text.
    """
    return "'" + text if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
