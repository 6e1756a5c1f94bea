"""Sentence embeddings, kept by encoder and text so that no job or run embeds a text twice."""

import logging
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import Facts, Store, fingerprint, save_table
from urc2_tasks.config import Device
from urc2_tasks.core.model_store import local_copy
from urc2_tasks.core.text_hashes import text_hash
from urc2_tasks.core.throughput import timed, tokens
from urc2_tasks.errors import DamagedError
from urc2_tasks.methods.arrays import Mask
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.task import Progress

log = logging.getLogger(__name__)

PART_ROWS = 50_000
"""Texts are saved this many at a time, which is the most that a retry embeds again."""


@dataclass(frozen=True)
class EmbeddingCache:
    store: Store
    dataset: str
    encoder: Checkpoint
    device: Device
    progress: Progress = lambda done, total: None
    variant: Sequence[object] = ()
    """What decides the text that a key stands for, where that is not the text's own hash."""

    @property
    def _prefix(self) -> str:
        version = fingerprint(self.encoder.digest, *self.variant, *filter(None, [self.encoder.prompt]))
        return f"{self.dataset}/vectors/{version}"

    def of(self, texts: Sequence[str], made_from: Sequence[tuple[str, ...]] | None = None) -> np.ndarray:
        """One float32 row per text. The encoder is loaded only if a text is new.

        A text that is `made_from` an example's is kept under their hash, by which erasure finds it.
        """
        names = [text_hash(*parts) for parts in made_from or zip(texts)]
        wanted = dict(zip(names, texts, strict=True))
        found = self._found(wanted)
        new = sorted(wanted.keys() - found.keys())
        for start in range(0, len(new), PART_ROWS):
            keys = new[start : start + PART_ROWS]
            found.update(zip(keys, self._add(keys, [wanted[key] for key in keys]), strict=True))
        return np.array([found[name] for name in names], np.float32)

    def stored(self, texts: Sequence[str]) -> np.ndarray:
        """The same with no encoder: a text that was never embedded, or was erased, gets zeros."""
        names = list(map(text_hash, texts))
        found = self._found(set(names))
        blank = np.zeros_like(next(iter(found.values()), np.zeros(1)))
        return np.array([found.get(name, blank) for name in names], np.float32)

    def missing(self, texts: Sequence[str]) -> list[str]:
        known = {key for _, rows in self._parts() for key in rows["key"].tolist()}
        return [text for text in dict.fromkeys(texts) if text_hash(text) not in known]

    def truncated(self, columns: Sequence[Sequence[str]]) -> Mask:
        """The rows that have a text longer than the encoder's window."""
        wanted = {text_hash(text): text for column in columns for text in column}
        known: dict[str, bool] = {}
        for _, rows in self._parts():
            if "truncated" in rows:
                flags = zip(rows["key"].tolist(), rows["truncated"].tolist(), strict=True)
                known |= {wanted[key]: flag for key, flag in flags if key in wanted}
        cut = {text for text, flag in known.items() if flag}
        if unknown := [text for text in wanted.values() if text not in known]:
            from urc2_tasks.models.embedding import too_long

            with local_copy(self.store, self.encoder) as encoder:
                cut |= too_long(encoder, unknown, device=self.device)
        return np.array([not cut.isdisjoint(row) for row in zip(*columns, strict=True)], dtype=bool)

    def _found(self, wanted: Container[str]) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for part, rows in self._parts():
            keys = rows["key"].tolist()
            if any(key in wanted and key not in found for key in keys):
                found = {key: row for key, row in self._load(part, keys) if key in wanted} | found
        return found

    def _parts(self) -> Iterator[tuple[str, pd.DataFrame]]:
        for part in self.store.finished_under(self._prefix):
            try:
                yield part, self.store.table(part)
            except DamagedError as error:
                log.warning("%s Its texts are embedded again.", error)

    def _load(self, part: str, keys: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        try:
            yield from zip(keys, self.store.table(part, "vectors")["vector"], strict=True)
        except DamagedError as error:
            log.warning("%s Its texts are embedded again.", error)

    def _add(self, keys: list[str], texts: list[str]) -> np.ndarray:
        from urc2_tasks.models.embedding import embed

        store, size = self.store, tokens([texts])
        cut: set[str] = set()
        with (
            local_copy(store, self.encoder) as encoder,
            timed(store, "embed", self.encoder, self.device, size, self.progress) as progress,
        ):
            vectors = embed(encoder, texts, device=self.device, progress=progress, on_truncated=cut.update)

        def save(folder: Path) -> Facts:
            save_table(folder, pd.DataFrame({"key": keys, "truncated": [text in cut for text in texts]}))
            save_table(folder, pd.DataFrame({"vector": list(vectors)}), "vectors")
            return {} if self.variant else {"encoder": self.encoder.model_dump(), "texts": len(keys)}

        store.make(f"{self._prefix}/{fingerprint(keys)}", save)
        return vectors


def main_encoder(store: Store, dataset: str) -> tuple[Checkpoint, int] | None:
    """The one that has embedded most of the dataset's texts, and how many."""
    sizes: Counter[Checkpoint] = Counter()
    for part in filter(None, map(store.find, store.keys(f"{dataset}/vectors"))):
        if "encoder" in part.facts:
            sizes[Checkpoint.model_validate(part.facts["encoder"])] += part.facts["texts"]
    return next(iter(sizes.most_common(1)), None)
