"""A release's files, which are streamed, and so may have any size."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Literal

from fastapi import HTTPException
from fastapi.responses import StreamingResponse

from urc2_tasks.core.releases import describe
from urc2_tasks.errors import DamagedError, InputError
from urc2_tasks.formats.io.write import csv_blocks
from urc2_tasks.ledger.results import curations
from urc2_tasks.review.manage.access import Manager

File = Literal[
    "train.csv", "dev.csv", "test.csv", "train.parquet", "dev.parquet", "test.parquet", "manifest.json"
]
ROWS_AT_ONCE = 5_000


def response(manager: Manager, run_id: int, file: File) -> StreamingResponse:
    blocks = _blocks(manager, run_id, file)
    try:
        first = next(blocks, b"")  # The checksum is tested before any byte is sent.
    except DamagedError:
        raise InputError("This release is damaged. Restore it from a backup, or start a run.") from None
    headers = {"Content-Disposition": f'attachment; filename="{manager.name}-run-{run_id}-{file}"'}
    return StreamingResponse(chain([first], blocks), headers=headers, media_type="application/octet-stream")


def _blocks(manager: Manager, run_id: int, file: File) -> Iterator[bytes]:
    dataset, store, (split, kind) = manager.existing, manager.host.store(), file.split(".")
    with manager.ledger.read() as connection:
        key = curations.release_of(connection, dataset, run_id).artifact
    if (manifest := store.find(key)) is None or (kind != "json" and f"{split}.parquet" not in manifest.files):
        raise HTTPException(404, f"The release of run {run_id} has no such file, or it was pruned.")
    if kind == "json":
        yield json.dumps(describe(store, key), indent=1).encode()
    elif kind == "csv":
        yield from csv_blocks(store.batches(key, split, ROWS_AT_ONCE), dataset.task)
    else:
        yield from store.blocks(key, file)
