"""Whether a file ends as a whole file of its format does, or as one that is still being copied."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Literal

from urc2_tasks.formats import limits
from urc2_tasks.formats.source import suffix_of

Ending = Literal["whole", "unsure", "cut"]

SHORTEST = 4
"""No whole file has fewer bytes."""
LONGEST_TOKEN = len("\\u0000")


def ending(path: Path) -> Ending:
    """A file that is wrong in some other way counts as whole, so that the reader names its fault at once."""
    if path.stat().st_size < SHORTEST:
        return "cut"
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            if stream.seek(limits.MAX_BYTES) and stream.read(1):
                return "whole"
            stream.seek(0)
            content = stream.read()
    except EOFError:
        return "cut"
    except (gzip.BadGzipFile, zlib.error):
        return "whole"
    match suffix_of(path):
        case ".parquet" if content.startswith(b"PAR1") and not content.endswith(b"PAR1", SHORTEST):
            return "cut"
        case ".json" | ".jsonl" | ".ndjson" if _stops_inside_json(content):
            return "cut"
        case ".csv" | ".tsv" | ".txt" if not content.endswith((b"\n", b"\r")):
            return "unsure"
    return "whole"


def _stops_inside_json(content: bytes) -> bool:
    """Whether the file as one value, or else its last line, fails only for want of more."""
    error = _json_error(content)
    if error and error.msg == "Extra data":
        error = _json_error(content.rpartition(b"\n")[2])
    if error is None or not error.doc.lstrip().startswith(("{", "[")):
        return False
    return error.msg.startswith("Unterminated string") or len(error.doc) - error.pos <= LONGEST_TOKEN


def _json_error(content: bytes) -> json.JSONDecodeError | None:
    try:
        json.loads(content.decode("utf-8-sig", errors="replace"))
    except json.JSONDecodeError as error:
        return error
    except (RecursionError, ValueError):
        pass
    return None
