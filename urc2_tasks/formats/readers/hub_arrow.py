"""Arrow files, as `save_to_disk` writes them."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from urc2_tasks.errors import InputError
from urc2_tasks.formats.io import table
from urc2_tasks.formats.io.files import check_counts, too_large
from urc2_tasks.formats.io.table import Table


def read_arrow(path: Path) -> tuple[Table, dict[bytes, bytes]]:
    """With the schema's metadata."""
    rows: list[dict[str, object]] = []
    values = size = 0
    try:
        with pa.OSFile(str(path)) as file:
            is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file)
            for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
                batch.validate(full=True)
                for more_values, more_bytes in map(_size, batch.columns):
                    values, size = values + more_values, size + more_bytes
                check_counts(path, len(rows) + batch.num_rows, values)
                if size > table.MAX_BYTES:
                    raise too_large(path)
                rows += batch.to_pylist()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path}: not a whole Arrow file ({error}). Save or copy it again.") from error
    found = Table(str(path), "row", reader.schema.names, rows, list(range(1, len(rows) + 1)))
    return found, reader.schema.metadata or {}


def _size(array: Any) -> tuple[int, int]:
    """Values and bytes, once a dictionary's entries are repeated."""
    if isinstance(array, pa.ExtensionArray):
        return _size(array.storage)
    if isinstance(array, pa.DictionaryArray):
        if pa.types.is_string(kind := array.type.value_type) or pa.types.is_large_string(kind):
            return len(array), pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
        return len(array), len(array) * array.dictionary.nbytes
    if isinstance(array, pa.StructArray):
        parts = list(map(_size, array.flatten()))
        return len(array) + sum(values for values, _ in parts), sum(size for _, size in parts)
    if pa.types.is_nested(array.type) and hasattr(array, "values"):
        return _size(array.values)
    return len(array), array.nbytes
