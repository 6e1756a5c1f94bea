"""How fast this installation's models have worked, kept in the artifact store for forecasts."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from pydantic import BaseModel, ValidationError

from urc2_tasks.artifacts import Store, fingerprint
from urc2_tasks.config import Device
from urc2_tasks.core.workspace import Run
from urc2_tasks.errors import Urc2Error
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.nvidia import has_gpu
from urc2_tasks.models.teacher.windows import passages, shared_windows
from urc2_tasks.task import Progress

CHARACTERS_PER_TOKEN = 4
USUAL_WINDOW = 256
NOMINAL = {"cpu": 1e11, "cuda": 5e13}
"""Floating-point operations a second, until a model's own rate has been measured."""
LOADING = 5.0
"""Seconds for each model that a job loads."""
UNKNOWN_SIZE = 3e8
"""Parameters, for a model whose config.json does not tell."""
MEMORY = 0.5
"""What earlier jobs still count for after each new one, so that the rate follows a change of hardware."""


class Tally(BaseModel):
    seconds: float = 0
    size: float = 0


def tokens(texts: Sequence[Sequence[str]], window: float = np.inf) -> float:
    """About how many tokens a classifier reads of these columns of texts, with no tokenizer."""
    lengths = np.array([[len(text) for text in column] for column in texts]).T / CHARACTERS_PER_TOKEN
    sizes, room = lengths.sum(axis=1) + len(texts) + 1, max(len(texts), window - len(texts) - 1)
    for row in np.flatnonzero(sizes > window):
        sizes[row] = window * len(shared_windows(np.ceil(lengths[row]).astype(int).tolist(), int(room))[0])
    return float(sizes.sum())


def encoder_tokens(texts: Sequence[str]) -> float:
    """The same for a sentence encoder, which is taken to have the usual window."""
    sizes = np.array([len(text) for text in texts]) / CHARACTERS_PER_TOKEN + 2
    for row in np.flatnonzero(sizes > USUAL_WINDOW):
        starts, size = passages(int(sizes[row]), USUAL_WINDOW)
        sizes[row] = len(starts) * (size + 2)
    return float(sizes.sum())


def measured(store: Store, work: str, model: Checkpoint, device: Device) -> float | None:
    """Seconds for each unit of size, if such work has been timed here."""
    tally = _read(store, _name(work, model, device))
    return tally.seconds / tally.size if tally.size else None


def expected_seconds(run: Run, work: str, model: Checkpoint, size: float, passes: int = 1) -> float:
    """To load a transformer and take it over so many tokens, at the measured rate or else by its size."""
    if not size:
        return 0.0
    device = run.settings.device
    rate = measured(run.store, work, model, device)
    if rate is None:
        on_gpu = device == "cuda" or (device == "auto" and has_gpu())
        rate = 2 * passes * _parameters(run.store, model) / NOMINAL["cuda" if on_gpu else "cpu"]
    return LOADING + rate * size


def record(store: Store, work: str, model: Checkpoint, device: Device, size: float, seconds: float) -> None:
    if not size:
        return
    name = _name(work, model, device)
    known = _read(store, name)
    tally = Tally(seconds=MEMORY * known.seconds + seconds, size=MEMORY * known.size + size)
    with suppress(OSError):  # A forecast is not worth a finished job.
        store.write(name, tally.model_dump_json())


class Stopwatch:
    """Times work by its progress reports, which leaves out loading and allows for an early stop."""

    def __init__(self) -> None:
        self.reports: list[tuple[float, float]] = []
        """The share done and the time, at the first two reports and the latest."""

    def around(self, progress: Progress) -> Progress:
        def report(done: int, total: int) -> None:
            self.reports[2:] = [(done / max(1, total), time.monotonic())]
            progress(done, total)

        return report

    def since(self, report: int) -> tuple[float, float]:
        """The share of the work that came after this report, and its seconds."""
        if report >= len(self.reports):
            return 0, 0
        (share, began), (done, ended) = self.reports[report], self.reports[-1]
        return done - share, ended - began


@contextmanager
def timed(
    store: Store, work: str, model: Checkpoint, device: Device, size: float, progress: Progress
) -> Iterator[Progress]:
    watch = Stopwatch()
    yield watch.around(progress)
    share, seconds = watch.since(0)
    record(store, work, model, device, size * share, seconds)


def _name(work: str, model: Checkpoint, device: Device) -> str:
    return f"_rates/{work}-{device}-{fingerprint(model.digest)}.json"


def _read(store: Store, name: str) -> Tally:
    try:
        return Tally.model_validate_json(store.read(name))
    except (OSError, ValidationError):
        return Tally()


def model_config(store: Store, model: Checkpoint) -> dict[str, Any]:
    if model.revision:
        file = Path(hf_hub_download(model.source, "config.json", revision=model.revision))
        return dict(json.loads(file.read_bytes()))
    with store.fetched(f"{model.source}/config.json") as file:
        return dict(json.loads(file.read_bytes()))


def _parameters(store: Store, model: Checkpoint) -> float:
    """Those that each token passes through, which leaves out the embeddings."""
    try:
        config = model_config(store, model)
    except (OSError, Urc2Error):  # This machine may not see a folder that the jobs get from the store.
        return UNKNOWN_SIZE
    config = config.get("text_config") or config

    def first(*names: str) -> int:
        return next((config[name] for name in names if isinstance(config.get(name), int)), 0)

    width = first("hidden_size", "d_model", "dim", "n_embd")
    layers = first("num_hidden_layers", "num_layers", "encoder_layers", "n_layers", "n_layer")
    inner = first("intermediate_size", "d_ff", "encoder_ffn_dim", "hidden_dim") or 4 * width
    return layers * (4 * width**2 + 2 * width * inner) or UNKNOWN_SIZE
