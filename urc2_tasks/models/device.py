"""Which hardware a model runs on, which low precisions are fast there, and running out of its memory."""

import gc
import logging
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch.nn.attention import SDPBackend

from urc2_tasks.config import Device, Precision
from urc2_tasks.errors import InputError
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.nvidia import nvidia_smi

log = logging.getLogger(__name__)

DTYPES: dict[Precision, torch.dtype] = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
MEAN_DRIFT, MAX_DRIFT = 0.01, 0.1
"""How far a low precision may move a row's most changed probability: on average, and at worst."""
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN's, which plans anew for each shape of batch."""
LEAST_DRIVER = {"12": 525, "13": 580}
"""By CUDA's major version."""
OTHER_BUILD = "install torch's CUDA 12.6 build (with compose, URC2_CUDA=cu126 in .env)"
USE_CPU = "Use --config cpu, or set device=cpu."
Row = TypeVar("Row")
Result = TypeVar("Result")


def pick_device(asked: Device) -> torch.device:
    if asked == "cpu" or (asked == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if problem := gpu_problem():
        raise InputError(f"The settings ask for a GPU, and {problem} {USE_CPU}")
    return torch.device("cuda")


def gpu_problem() -> str | None:
    """The end of a sentence on why this torch cannot use a GPU here."""
    if not torch.cuda.is_available():
        return f"torch sees none. {_why_unseen()}"
    built = [int(found) for found in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    major, minor = torch.cuda.get_device_capability()
    if major * 10 + minor < min(built, default=0):
        return (
            f"the {torch.cuda.get_device_name()} is too old for this torch: it has compute capability "
            f"{major}.{minor}, and {min(built) / 10} is needed. For older cards, {OTHER_BUILD}."
        )
    return None


def _why_unseen() -> str:
    if not (cuda := torch.version.cuda):
        return "This build of torch has no CUDA."
    driver = re.match(r"\d+", nvidia_smi("--query-gpu=driver_version", "--format=csv,noheader"))
    least = LEAST_DRIVER.get(cuda.partition(".")[0], 0)
    if driver and int(driver[0]) < least:
        other = f", or {OTHER_BUILD}" * (LEAST_DRIVER["12"] <= int(driver[0]))
        return f"CUDA {cuda} needs driver {least} or later, and this is {driver[0]}. Update it{other}."
    return (
        "Check the NVIDIA driver; in a container, also the Container Toolkit or the cluster's device plugin."
    )


def native_low_precisions(device: torch.device) -> list[Precision]:
    """The 16-bit formats that this device computes in hardware; an emulated one is slower than fp32."""
    if device.type == "cuda":
        return ["bf16", "fp16"] if torch.cuda.is_bf16_supported(including_emulation=False) else ["fp16"]
    features = torch.cpu.get_capabilities()
    return ["bf16"] if any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16")) else []


def try_device(asked: Device) -> str:
    """Run a pass forward and back, since a card can be listed and still not suit this build of torch."""
    device = pick_device(asked)
    column = torch.ones(2, 8, 1, device=device, requires_grad=True)
    torch.autograd.grad(torch.bmm(column, column.mT).sum(), column)[0].sum().item()
    if device.type == "cpu":
        return f"none used; {torch.get_num_threads()} CPU threads"
    free, total = torch.cuda.mem_get_info()
    return f"{torch.cuda.get_device_name()}, {free / 2**30:.0f} of {total / 2**30:.0f} GiB free"


class BatchSizeLimit:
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


if __name__ == "__main__":
    if cause := gpu_problem():
        sys.exit(f"Jobs need a GPU, and {cause}")
    print(try_device("cuda"))
