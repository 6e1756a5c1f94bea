"""Time and peak memory of one piece of work, and the lines that compare two."""

import gc
import platform
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

SAMPLE_EVERY = 0.02


@dataclass
class Cost:
    seconds: float = 0
    peak: int = 0
    """Bytes: the card's where a GPU is in use, else the process's."""

    def __str__(self) -> str:
        return f"{self.seconds:8.2f} s {self.peak / 1e9:6.2f} GB"


@contextmanager
def measured(process: psutil.Process | None = None) -> Iterator[Cost]:
    torch, cost, ended = sys.modules.get("torch"), Cost(), threading.Event()
    cuda = torch.cuda if torch and torch.cuda.is_initialized() and not process else None
    watched = process or psutil.Process()

    def watch() -> None:
        while True:
            with suppress(psutil.NoSuchProcess):
                cost.peak = max(cost.peak, watched.memory_info().rss)
            if cuda or ended.wait(SAMPLE_EVERY):
                return

    gc.collect()
    if cuda:
        cuda.synchronize()
        cuda.reset_peak_memory_stats()
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    began = time.perf_counter()
    try:
        yield cost
        if cuda:
            cuda.synchronize()
        cost.seconds = time.perf_counter() - began
    finally:
        ended.set()
        watcher.join()
    if cuda:
        cost.peak = cuda.max_memory_allocated()


def show(name: str, cost: Cost, note: str = "") -> None:
    print(f"  {name:52}{cost}  {note}", flush=True)


def show_peer(name: str, peer: Cost, ours: Cost, note: str = "") -> None:
    show(name, peer, f"URC² is {peer.seconds / ours.seconds:.2f}× as fast{note and '; '}{note}")


def machine() -> str:
    cores, memory = psutil.cpu_count(), psutil.virtual_memory().total / 2**30
    return f"{platform.machine()}, {cores} cores, {memory:.0f} GiB; Python {platform.python_version()}"
