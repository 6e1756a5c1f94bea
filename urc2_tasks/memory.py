"""Handing freed memory back to the system.

Arrow and NumPy have an allocator each, and neither can use what the other has kept for later.
"""

import ctypes
import sys

import pyarrow as pa

WORTH_IT = 100_000
"""Rows. With fewer there is too little to hand back."""


def give_back(rows: int) -> None:
    """After work on a table of this size."""
    if rows > WORTH_IT:
        pa.default_memory_pool().release_unused()
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)
