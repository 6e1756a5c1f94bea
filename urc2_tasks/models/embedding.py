"""Sentence embeddings of unit length, so that a dot product is a cosine."""

from collections.abc import Sequence

import numpy as np
from sentence_transformers import SentenceTransformer

from urc2_tasks.config import Device
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.device import pick_device
from urc2_tasks.models.memory import Room
from urc2_tasks.task import Progress

BATCH_SIZE = {"cpu": 32, "cuda": 256}


def embed(checkpoint: Checkpoint, texts: Sequence[str], *, device: Device, progress: Progress) -> np.ndarray:
    """One float32 row per text. Progress counts distinct texts, as each is encoded only once."""
    target = pick_device(device).type
    encoder = SentenceTransformer(checkpoint.source, revision=checkpoint.revision, device=target).float()
    # Longest first: batches need little padding, and one that cannot fit in memory fails at the start.
    distinct = sorted(set(texts), key=lambda text: (-len(text), text))
    vectors = np.empty((len(distinct), encoder.get_embedding_dimension() or 0), dtype=np.float32)
    size, room = BATCH_SIZE[target], Room()

    def encode(batch: Sequence[str]) -> np.ndarray:
        return encoder.encode(
            list(batch), batch_size=size, normalize_embeddings=True, show_progress_bar=False
        )

    for start in range(0, len(distinct), size):
        batch = distinct[start : start + size]
        vectors[start : start + size] = np.concatenate(room.in_pieces(batch, encode))
        progress(start + len(batch), len(distinct))
    rows = {text: row for row, text in enumerate(distinct)}
    return vectors[[rows[text] for text in texts]]
