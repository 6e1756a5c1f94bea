"""Sentence embeddings of unit length, so that a dot product is a cosine."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import compress

import numpy as np
from sentence_transformers import SentenceTransformer

from urc2_tasks.config import Device
from urc2_tasks.models.checkpoint import Checkpoint, window
from urc2_tasks.models.device import BatchSizeLimit, pick_device
from urc2_tasks.task import Progress

BATCH_SIZE = {"cpu": 32, "cuda": 256}
TOKENISED_AT_ONCE = 256
SPECIAL_TOKENS = 32


def embed(
    checkpoint: Checkpoint,
    texts: Sequence[str],
    *,
    device: Device,
    progress: Progress,
    on_truncated: Callable[[Iterable[str]], object] | None = None,
) -> np.ndarray:
    """One float32 row per text. Progress counts distinct texts, as each is encoded only once."""
    encoder, prompt = _load(checkpoint, device)
    # Longest first: batches need little padding, and one that cannot fit in memory fails at the start.
    distinct = sorted(set(texts), key=lambda text: (-len(text), text))
    if encoder.transformers_model and encoder.max_seq_length:
        sizes = _token_counts(encoder, prompt, distinct)
        if on_truncated:
            on_truncated(compress(distinct, sizes > encoder.max_seq_length))
        distinct = [distinct[row] for row in np.argsort(-sizes, kind="stable")]
    vectors = np.empty((len(distinct), encoder.get_embedding_dimension() or 0), dtype=np.float32)
    size, room = BATCH_SIZE[encoder.device.type], BatchSizeLimit()

    def encode(batch: Sequence[str]) -> np.ndarray:
        return encoder.encode(
            list(batch), prompt=prompt, batch_size=size, normalize_embeddings=True, show_progress_bar=False
        )

    for start in range(0, len(distinct), size):
        batch = distinct[start : start + size]
        vectors[start : start + size] = np.concatenate(room.in_pieces(batch, encode))
        progress(start + len(batch), len(distinct))
    rows = {text: row for row, text in enumerate(distinct)}
    return vectors[[rows[text] for text in texts]]


def too_long(checkpoint: Checkpoint, texts: Sequence[str], *, device: Device) -> set[str]:
    """The texts that the encoder cuts to fit its window."""
    encoder, prompt = _load(checkpoint, device)
    limit = encoder.max_seq_length or math.inf
    # A token takes at least a byte.
    long = [text for text in texts if len((prompt + text).encode()) + SPECIAL_TOKENS > limit]
    return set(compress(long, _token_counts(encoder, prompt, long) > limit))


def _load(checkpoint: Checkpoint, device: Device) -> tuple[SentenceTransformer, str]:
    encoder = SentenceTransformer(
        checkpoint.source, revision=checkpoint.revision, device=pick_device(device).type
    ).float()
    if encoder.transformers_model and encoder.max_seq_length:
        encoder.max_seq_length = window(encoder.transformers_model, encoder.max_seq_length)
    return encoder, checkpoint.prompt or encoder.prompts.get(encoder.default_prompt_name or "") or ""


def _token_counts(encoder: SentenceTransformer, prompt: str, texts: Sequence[str]) -> np.ndarray:
    """Up to one more than fit the window."""
    sizes = np.zeros(len(texts), dtype=int)
    for start in range(0, len(texts), TOKENISED_AT_ONCE):
        batch = list(texts[start : start + TOKENISED_AT_ONCE])
        read = encoder.preprocess(batch, prompt=prompt, max_length=(encoder.max_seq_length or 0) + 1)
        sizes[start : start + len(batch)] = read["attention_mask"].sum(dim=1).numpy()
    return sizes
