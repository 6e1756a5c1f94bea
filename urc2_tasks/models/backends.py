"""The LLM's back ends. Each is imported when it is chosen, as they need different libraries."""

from urc2_tasks.config import Device, LlmSettings
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.prompts import Wording
from urc2_tasks.models.questions import Backend
from urc2_tasks.models.service import Service


def open_backend(
    checkpoint: Checkpoint,
    service: Service | None,
    settings: LlmSettings,
    wording: Wording,
    device: Device,
    seed: int,
) -> Backend:
    if service:
        from urc2_tasks.models.served import ServedBackend

        return ServedBackend(service, settings, wording, seed)
    from urc2_tasks.models.local import LocalBackend

    return LocalBackend(checkpoint, settings, wording, device, seed)
