"""Which hardware a model runs on, and which low precisions are fast there."""

import torch
from torch.nn.attention import SDPBackend

from urc2_tasks.config import Device, Precision
from urc2_tasks.errors import InputError

DTYPES: dict[Precision, torch.dtype] = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN's, which plans anew for each shape of batch."""


def pick_device(asked: Device) -> torch.device:
    if asked == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "The settings ask for a GPU, and torch sees none. Use --config cpu, or set device=cpu."
        )
    return torch.device("cuda" if asked != "cpu" and torch.cuda.is_available() else "cpu")


def native_low_precisions(device: torch.device) -> list[Precision]:
    """The 16-bit formats that this device computes in hardware; an emulated one is slower than fp32."""
    if device.type == "cuda":
        return ["bf16", "fp16"] if torch.cuda.is_bf16_supported(including_emulation=False) else ["fp16"]
    features = torch.cpu.get_capabilities()
    return ["bf16"] if any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16")) else []


def try_device(asked: Device) -> str:
    """Run one kernel, since a card can be listed and still not suit this build of torch."""
    device = pick_device(asked)
    torch.ones(8, device=device).sum().item()
    if device.type == "cpu":
        return f"none used; {torch.get_num_threads()} CPU threads"
    free, total = torch.cuda.mem_get_info()
    return f"{torch.cuda.get_device_name()}, {free / 2**30:.0f} of {total / 2**30:.0f} GiB free"
