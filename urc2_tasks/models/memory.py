"""Running out of GPU memory: go on with smaller batches, and say what to do when one row is too much."""

import gc
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch

from urc2_tasks.errors import InputError
from urc2_tasks.models.checkpoint import Checkpoint

log = logging.getLogger(__name__)

Row = TypeVar("Row")
Result = TypeVar("Result")


class Room:
    """How much a model can take at once. It halves each time that memory runs out, and stays so."""

    def __init__(self, limit: int = sys.maxsize) -> None:
        self.limit = limit

    def in_pieces(
        self,
        rows: Sequence[Row],
        work: Callable[[Sequence[Row]], Result],
        *,
        cost: int = 1,
        undo: Callable[[], object] = lambda: None,
    ) -> list[Result]:
        """`cost` is one row's share of the limit. `undo` takes back the pieces of an attempt that failed."""
        while True:
            size = max(1, min(len(rows), self.limit // cost))
            try:
                return [work(rows[start : start + size]) for start in range(0, len(rows), size)]
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
            # Outside the handler, whose traceback keeps the failed batch's tensors alive.
            undo()
            gc.collect()
            torch.cuda.empty_cache()
            self.limit = size // 2 * cost
            log.warning("Out of GPU memory with %d rows at once; going on with %d.", size, size // 2)


@contextmanager
def memory_advice(checkpoint: Checkpoint, advice: str = "Lower max_length") -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"{checkpoint.source} does not fit in GPU memory, even one row at a time. "
            f"{advice}, or use a smaller model or a larger GPU."
        ) from error
