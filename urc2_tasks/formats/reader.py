"""The one way in for rounds, votes and probability files."""

from collections.abc import Collection, Iterable
from pathlib import Path

from urc2_tasks.errors import InputError
from urc2_tasks.formats.cells import fold_name
from urc2_tasks.formats.delimited import read_delimited
from urc2_tasks.formats.records import read_json, read_jsonl, read_parquet
from urc2_tasks.formats.source import check_size, suffix_of
from urc2_tasks.formats.table import Table

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".parquet")


def read_table(path: Path, names: Iterable[str], optional: Collection[str] = ()) -> Table:
    """Read any supported file.

    `names` are the columns that the caller may look for, by which a header is told from a title.
    A typed row may end before the `optional` columns.
    """
    check_size(path)
    match suffix_of(path):
        case ".jsonl" | ".ndjson":
            table = read_jsonl(path)
        case ".json":
            table = read_json(path)
        case ".csv" | ".tsv" | ".txt":
            # A class may be named 0 or 1, but such a cell is no sign of a header.
            words = {fold_name(name) for name in names if not name.isdigit()}
            table = read_delimited(path, words, optional)
        case ".parquet":
            table = read_parquet(path)
        case _:
            raise InputError(
                f"{path}: the name does not end in a known format. "
                f"Save it as one of {', '.join(SUFFIXES)}, with or without .gz."
            )
    if not table.columns:
        table.refuse([], "No row could be read. Check that the file's name matches its format.")
        raise InputError(f"{path}: the file is empty. Export it again.")
    return table
