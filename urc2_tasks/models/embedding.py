"""Sentence embeddings of unit length, so that a dot product is a cosine."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import compress

import numpy as np
from sentence_transformers import SentenceTransformer

from urc2_tasks.config import Device
from urc2_tasks.models.checkpoint import Checkpoint, window
from urc2_tasks.models.device import BatchSizeLimit, pick_device
from urc2_tasks.models.teacher.windows import passages, whole_text
from urc2_tasks.task import Progress

BATCH_SIZE = {"cpu": 32, "cuda": 256}
TOKENISED_AT_ONCE = 256
SPECIAL_TOKENS = 32
SLACK = 4
"""Tokens to spare in a window, as a word that is cut in two may take more."""


def embed(
    checkpoint: Checkpoint,
    texts: Sequence[str],
    *,
    device: Device,
    progress: Progress,
    on_truncated: Callable[[Iterable[str]], object] | None = None,
) -> np.ndarray:
    """One float32 row per text. That of a long text is the mean of its windows."""
    encoder, prompt = _load(checkpoint, device)
    if not len(texts):
        return np.empty((0, encoder.get_embedding_dimension() or 0), np.float32)
    return np.array([*map(whole_text, _windows(encoder, prompt, texts, progress, on_truncated))])


def embed_windows(
    checkpoint: Checkpoint,
    texts: Sequence[str],
    *,
    device: Device,
    progress: Progress,
    on_truncated: Callable[[Iterable[str]], object] | None = None,
) -> list[np.ndarray]:
    """For each text, a row per window. `on_truncated` is told of those of which a part was not read."""
    return _windows(*_load(checkpoint, device), texts, progress, on_truncated)


def too_long(checkpoint: Checkpoint, texts: Sequence[str], *, device: Device) -> set[str]:
    """The texts that do not fit one window of the encoder."""
    encoder, prompt = _load(checkpoint, device)
    limit = encoder.max_seq_length or math.inf
    # A token takes at least a byte.
    long = [text for text in texts if len((prompt + text).encode()) + SPECIAL_TOKENS > limit]
    return set(compress(long, _token_counts(encoder, prompt, long) > limit))


def _windows(
    encoder: SentenceTransformer,
    prompt: str,
    texts: Sequence[str],
    progress: Progress,
    on_truncated: Callable[[Iterable[str]], object] | None,
) -> list[np.ndarray]:
    """Progress counts distinct windows, as each is encoded only once."""
    # Longest first: batches need little padding, and one that cannot fit in memory fails at the start.
    distinct = sorted(set(texts), key=lambda text: (-len(text), text))
    pieces: dict[str, list[str]] = {}
    if encoder.transformers_model and (limit := encoder.max_seq_length):
        sizes = dict(zip(distinct, _token_counts(encoder, prompt, distinct).tolist(), strict=True))
        room, cut = max(1, limit - int(_token_counts(encoder, prompt, [""])[0]) - SLACK), []
        for text in [text for text in distinct if sizes[text] > limit]:
            edges = _token_edges(encoder, text)
            starts, size = passages(length := len(edges) - 1, room)
            pieces[text] = [text[edges[start] : edges[min(start + size, length)]] for start in starts]
            sizes |= {piece: size for piece in pieces[text] if piece not in sizes}
            cut += [text] * ((len(starts) - 1) * size < length)
        if on_truncated:
            on_truncated(cut)
        read = dict.fromkeys(piece for text in distinct for piece in pieces.get(text, [text]))
        distinct = sorted(read, key=lambda text: -sizes[text])
    vectors = _encode(encoder, prompt, distinct, progress)
    rows = {text: row for row, text in enumerate(distinct)}
    return [vectors[[rows[piece] for piece in pieces.get(text, [text])]] for text in texts]


def _encode(encoder: SentenceTransformer, prompt: str, texts: list[str], progress: Progress) -> np.ndarray:
    vectors = np.empty((len(texts), encoder.get_embedding_dimension() or 0), dtype=np.float32)
    size, room = BATCH_SIZE[encoder.device.type], BatchSizeLimit()

    def encode(batch: Sequence[str]) -> np.ndarray:
        return encoder.encode(
            list(batch), prompt=prompt, batch_size=size, normalize_embeddings=True, show_progress_bar=False
        )

    for start in range(0, len(texts), size):
        batch = texts[start : start + size]
        vectors[start : start + size] = np.concatenate(room.in_pieces(batch, encode))
        progress(start + len(batch), len(texts))
    return vectors


def _token_edges(encoder: SentenceTransformer, text: str) -> list[int]:
    """Where each token starts, and the text ends. Evenly spaced where the tokenizer does not tell."""
    tokenizer = encoder.tokenizer
    options = {"add_special_tokens": False, "truncation": False, "verbose": False}
    if tokenizer.is_fast:
        spans = tokenizer(text, return_offsets_mapping=True, **options)["offset_mapping"]
        return [0, *(start for start, _ in spans[1:]), len(text)]
    count = len(tokenizer(text, **options)["input_ids"])
    return [*np.linspace(0, len(text), count + 1).astype(int).tolist()]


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
