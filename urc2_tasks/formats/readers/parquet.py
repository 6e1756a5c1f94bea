"""Parquet, with the names of Hugging Face's classes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from urc2_tasks.errors import InputError
from urc2_tasks.formats.io import table
from urc2_tasks.formats.io.files import check_counts, open_bytes, too_large
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.read import Reader

BATCH_BYTES = 2**28


class ParquetReader(Reader):
    suffixes = (".parquet",)

    def read(self) -> Table:
        path = self.source
        with open_bytes(path) as stream:
            content = pa.py_buffer(stream.read())
        try:
            _check_size(path, content)
            file = pq.ParquetFile(pa.BufferReader(content))
            rows = [row for batch in file.iter_batches() for row in batch.to_pylist()]
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(
                f"{path}: not a whole Parquet file ({error}). Export or copy it again."
            ) from error
        found = Table(str(path), "row", file.schema_arrow.names, rows, list(range(1, len(rows) + 1)))
        found.class_names = _class_labels(file.schema_arrow.metadata or {})
        for column, names in found.class_names.items():
            by_number: dict[object, str | None] = {-1: None, **dict(enumerate(names))}
            for row in rows:
                if isinstance(number := row.get(column), int | float):
                    row[column] = by_number.get(number, number)
                elif isinstance(number, list) and all(isinstance(one, int) for one in number):
                    row[column] = [by_number.get(one, one) for one in number]
        return found

    @staticmethod
    def ends_early(content: bytes) -> bool:
        return content.startswith(b"PAR1") and not content.endswith(b"PAR1", len("PAR1"))


def _class_labels(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """The names behind the numbers in Hugging Face's ClassLabel columns."""
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        # A list of classes has them one level down.
        features = {
            column: one[0] if isinstance(one, list) and one else one.get("feature", one)
            for column, one in features.items()
        }
        return {
            column: [str(name) for name in feature["names"]]
            for column, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}


def _check_size(path: Path, content: pa.Buffer) -> None:
    """Without expanding it. The metadata sizes pages, in which one value can stand for millions."""
    plain = pq.ParquetFile(pa.BufferReader(content))
    columns, groups = range(plain.metadata.num_columns), range(plain.num_row_groups)
    chunks = {(g, c): plain.metadata.row_group(g).column(c) for g in groups for c in columns}
    check_counts(path, plain.metadata.num_rows, sum(chunk.num_values for chunk in chunks.values()))
    if sum(chunk.total_uncompressed_size for chunk in chunks.values()) > table.MAX_BYTES:
        raise too_large(path)
    coded = pq.ParquetFile(pa.BufferReader(content), read_dictionary=list(columns))
    total = 0
    for (group, column), chunk in chunks.items():
        if chunk.physical_type == "FIXED_LEN_BYTE_ARRAY":
            sizes: Iterator[int] = iter([chunk.num_values * plain.schema.column(column).length])
        elif "DELTA_BYTE_ARRAY" in chunk.encodings or plain.schema.column(column).logical_type.type == "JSON":
            sizes = _sizes_in_batches(path, plain, group, column)
        elif chunk.physical_type == "BYTE_ARRAY" and "DELTA_LENGTH_BYTE_ARRAY" not in chunk.encodings:
            sizes = map(_expanded, coded.reader.read_row_group(group, [column]).column(0).chunks)
        else:
            sizes = iter([chunk.total_uncompressed_size])
        for size in sizes:
            if (total := total + size) > table.MAX_BYTES:
                raise too_large(path)


def _sizes_in_batches(path: Path, file: Any, group: int, column: int) -> Iterator[int]:
    """For strings that Arrow cannot read as a dictionary. None is longer than its column chunk."""
    chunk = file.metadata.row_group(group).column(column)
    longest = chunk.total_uncompressed_size
    if file.schema.column(column).max_repetition_level and chunk.num_values * longest > table.MAX_BYTES:
        raise InputError(
            f"{path}: the lists in {chunk.path_in_schema} could hold more than "
            f"{table.MAX_BYTES:,} bytes. Write them as plain strings, in the default encoding."
        )
    for batch in file.reader.iter_batches(max(BATCH_BYTES // longest, 1), [group], [column]):
        yield batch.nbytes


def _expanded(array: Any) -> int:
    """The bytes of the one column of strings within any nesting."""
    if isinstance(array, pa.DictionaryArray):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pa.ExtensionArray):
        return _expanded(array.storage)
    if isinstance(array, pa.StructArray):
        return sum(map(_expanded, array.flatten()))
    return _expanded(array.values) if pa.types.is_nested(array.type) else int(array.nbytes)
