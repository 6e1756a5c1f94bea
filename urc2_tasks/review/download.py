"""The current labels as a file, for a lead who has no command line."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Literal

from fastapi import Response

from urc2_tasks.datasets.export import label_table
from urc2_tasks.errors import InputError
from urc2_tasks.formats.io.write import write_export
from urc2_tasks.ledger import examples
from urc2_tasks.review.access import Membership

Format = Literal["xlsx", "csv", "jsonl", "parquet"]

MAX_EXAMPLES = 200_000
"""The file is made in the memory of the server that everyone shares."""
PATIENCE = 300

_writing = ThreadPoolExecutor(1, "urc2-downloads")


async def response(membership: Membership, kind: Format) -> Response:
    name = f"{membership.dataset.name}.{kind}"
    content = await replace(membership.host, patience=PATIENCE).work(
        lambda: _write(membership, name), _writing
    )
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type="application/octet-stream")


def _write(membership: Membership, name: str) -> bytes:
    with membership.ledger.read() as connection:
        if examples.count(connection, membership.dataset) > MAX_EXAMPLES:
            raise InputError(
                f"A download holds at most {MAX_EXAMPLES:,} examples. Take the release from the artifact "
                f"root, or run: urc2 export {membership.dataset.name} {name}"
            )
        rows = label_table(connection, membership.dataset)
    with tempfile.TemporaryDirectory(prefix="urc2-") as scratch:
        write_export(Path(scratch, name), rows, membership.dataset.task)
        return Path(scratch, name).read_bytes()
