"""Sentence embeddings, kept by encoder and text so that no job or run embeds a text twice."""

import logging
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import Facts, Store, fingerprint, save_table
from urc2_tasks.config import Device
from urc2_tasks.core.model_store import local_copy
from urc2_tasks.core.text_hashes import text_hash
from urc2_tasks.core.throughput import encoder_tokens, timed
from urc2_tasks.errors import DamagedError
from urc2_tasks.methods.arrays import Mask
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.teacher.windows import MOST_FOR_ENCODERS, whole_text
from urc2_tasks.task import Progress

log = logging.getLogger(__name__)

PART_ROWS = 50_000
"""Texts are saved this many at a time, which is the most that a retry embeds again."""
LONG_TEXT = 500
"""A text counts once more for each so many characters, as it has a vector for each window."""

Keep = Callable[[np.ndarray], np.ndarray]
"""What is held in memory of a text's windows."""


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
        return np.array(self._embedded(names, texts, whole_text), np.float32)

    def windows(self, texts: Sequence[str]) -> list[np.ndarray]:
        """For each text, a row per window."""
        return self._embedded(list(map(text_hash, texts)), texts, np.asarray)

    def stored(self, texts: Sequence[str]) -> np.ndarray:
        """As `of` with no encoder: a text that was never embedded, or was erased, gets zeros."""
        names = list(map(text_hash, texts))
        found = self._found(set(names), whole_text, lambda rows: set())
        blank = np.zeros_like(next(iter(found.values()), np.zeros(1)))
        return np.array([found.get(name, blank) for name in names], np.float32)

    def missing(self, texts: Sequence[str]) -> list[str]:
        known = {key for _, rows in self._parts() for key in set(rows["key"].tolist()) - _cut_short(rows)}
        return [text for text in dict.fromkeys(texts) if text_hash(text) not in known]

    def truncated(self, columns: Sequence[Sequence[str]]) -> Mask:
        """Of texts that are embedded: the rows that have one of which a part was not read."""
        flagged = (rows.loc[rows["truncated"], "key"] for _, rows in self._parts() if "window" in rows)
        keys = {key for part in flagged for key in part.tolist()}
        cut = {text for column in columns for text in column if keys and text_hash(text) in keys}
        return np.array([not cut.isdisjoint(row) for row in zip(*columns, strict=True)], dtype=bool)

    def _embedded(self, names: list[str], texts: Sequence[str], keep: Keep) -> list[np.ndarray]:
        wanted = dict(zip(names, texts, strict=True))
        found = self._found(wanted, keep, partial(self._outdated, wanted))
        for keys in _in_parts(sorted(wanted.keys() - found.keys()), wanted):
            found.update(zip(keys, map(keep, self._add(keys, [wanted[key] for key in keys])), strict=True))
        return [found[name] for name in names]

    def _found(
        self, wanted: Container[str], keep: Keep, outdated: Callable[[pd.DataFrame], set[str]]
    ) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for part, rows in sorted(self._parts(), key=lambda one: "window" not in one[1]):
            keys = rows["key"].tolist()
            new = {key for key in keys if key in wanted and key not in found}
            if new and (new := new - outdated(rows)):
                for key, windows in groupby(self._load(part, keys), itemgetter(0)):
                    if key in new:
                        found[key] = keep(np.array([vector for _, vector in windows]))
        return found

    def _outdated(self, wanted: Mapping[str, str], rows: pd.DataFrame) -> set[str]:
        """The oldest parts do not tell which of their texts were cut, so the encoder must."""
        if "truncated" in rows:
            return _cut_short(rows)
        from urc2_tasks.models.embedding import too_long

        texts = {key: wanted[key] for key in rows["key"].tolist() if key in wanted}
        with local_copy(self.store, self.encoder) as encoder:
            long = too_long(encoder, list(texts.values()), device=self.device)
        return {key for key, text in texts.items() if text in long}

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

    def _add(self, keys: list[str], texts: list[str]) -> list[np.ndarray]:
        from urc2_tasks.models.embedding import embed_windows

        store, size = self.store, encoder_tokens(texts)
        cut: set[str] = set()
        with (
            local_copy(store, self.encoder) as encoder,
            timed(store, "embed", self.encoder, self.device, size, self.progress) as progress,
        ):
            read = embed_windows(
                encoder, texts, device=self.device, progress=progress, on_truncated=cut.update
            )

        def save(folder: Path) -> Facts:
            """Each window has a row under its text's key, so erasure finds them all."""
            rows = pd.DataFrame({"key": keys, "truncated": [text in cut for text in texts]})
            rows = rows.iloc[np.repeat(np.arange(len(keys)), list(map(len, read)))].reset_index(drop=True)
            save_table(folder, rows.assign(window=rows.groupby("key").cumcount()))
            save_table(folder, pd.DataFrame({"vector": list(chain(*read))}), "vectors")
            return {} if self.variant else {"encoder": self.encoder.model_dump(), "texts": len(keys)}

        store.make(f"{self._prefix}/{fingerprint(keys, 'windows')}", save)
        return read


def _cut_short(rows: pd.DataFrame) -> set[str]:
    """In a part from before there were windows, the texts of which only the start was read."""
    return set(rows.loc[rows["truncated"], "key"]) if "truncated" in rows and "window" not in rows else set()


def _in_parts(keys: list[str], texts: Mapping[str, str]) -> Iterator[list[str]]:
    sizes = np.array([min(1 + len(texts[key]) // LONG_TEXT, MOST_FOR_ENCODERS) for key in keys], dtype=int)
    for _, part in groupby(zip((np.cumsum(sizes) - 1) // PART_ROWS, keys, strict=True), itemgetter(0)):
        yield [key for _, key in part]


def main_encoder(store: Store, dataset: str) -> tuple[Checkpoint, int] | None:
    """The one that has embedded most of the dataset's texts, and how many."""
    sizes: Counter[Checkpoint] = Counter()
    for part in filter(None, map(store.find, store.keys(f"{dataset}/vectors"))):
        if "encoder" in part.facts:
            sizes[Checkpoint.model_validate(part.facts["encoder"])] += part.facts["texts"]
    return next(iter(sizes.most_common(1)), None)
