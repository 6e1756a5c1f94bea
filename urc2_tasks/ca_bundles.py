"""Carrying trusted certificates into a container, which cannot see the worker's CA bundles."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path

from urc2_tasks.errors import InputError

VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE")
USED_BY, PIECE = "URC2_CA_VARIABLES", "URC2_CA_{}"
PIECE_LENGTH = 100_000
"""Linux allows a variable 128 KiB, and a usual bundle is larger."""


def packed() -> dict[str, str]:
    """Variables that hold the certificates themselves."""
    files = {name: file for name in VARIABLES if (file := os.environ.get(name))}
    if not files:
        return {}
    try:
        text = "\n".join(Path(file).read_text("ascii", "ignore") for file in dict.fromkeys(files.values()))
    except OSError as error:
        raise InputError(f"The CA bundle {error.filename} cannot be read: {error.strerror}.") from None
    pieces = (text[start : start + PIECE_LENGTH] for start in range(0, len(text), PIECE_LENGTH))
    return {USED_BY: " ".join(files)} | {PIECE.format(number): piece for number, piece in enumerate(pieces)}


@contextmanager
def unpacked() -> Iterator[None]:
    """In the job's own process. A variable that the container was given directly wins."""
    if USED_BY not in os.environ:
        yield
        return
    pieces = takewhile(bool, (os.environ.get(PIECE.format(number), "") for number in count()))
    with tempfile.NamedTemporaryFile("w", prefix="urc2-", suffix=".pem") as bundle:
        bundle.writelines(pieces)
        bundle.flush()
        for name in os.environ[USED_BY].split():
            os.environ.setdefault(name, bundle.name)
        yield
