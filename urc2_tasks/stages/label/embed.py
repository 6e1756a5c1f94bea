"""The job that places a labelling's examples, and the classes' names, in one space."""

import logging
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import Store, save_table
from urc2_tasks.config import Device
from urc2_tasks.core.job import Job, Track
from urc2_tasks.methods.few_shot.embedding_space import LANDMARKS, Space
from urc2_tasks.methods.few_shot.seeds import at_random
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.report.words import counted
from urc2_tasks.teachers.embedding_cache import EmbeddingCache

log = logging.getLogger(__name__)

MAPPED = 1000
"""Examples on the report's map."""


class EmbedJob(Job):
    dataset: str
    rows: str
    encoders: list[Checkpoint]
    descriptions: dict[str, str]
    device: Device
    draws_map: bool

    def fill(self, store: Store, track: Track, folder: Path) -> None:
        rows = store.table(self.rows, columns=["example_id", *self.task.text_columns, "wanted"])
        texts, names, wanted = self.texts(rows), self._names(), rows["wanted"].to_numpy()
        texts[0] += names
        truncated = np.zeros(len(rows), dtype=bool)

        def encoded() -> Iterator[list[np.ndarray]]:
            for encoder in self.encoders:
                cache = EmbeddingCache(
                    store, self.dataset, encoder, self.device, track(f"Embed with {encoder.source}")
                )
                yield np.split(cache.of([text for column in texts for text in column]), len(texts))
                truncated[cache.truncated(self.texts(rows))] = True

        landmarks = np.concatenate([~wanted | at_random(wanted, LANDMARKS), np.ones(len(names), dtype=bool)])
        space = Space.of(encoded(), np.flatnonzero(landmarks))
        np.savez(folder / "space.npz", **{field.name: getattr(space, field.name) for field in fields(Space)})
        sample = np.random.default_rng(0).permutation(np.flatnonzero(wanted))[:MAPPED]
        places = _flattened(space.vectors[sample]) if self.draws_map else np.zeros((len(sample), 2))
        save_table(folder, pd.DataFrame({"row": sample, "x": places[:, 0], "y": places[:, 1]}), "sample")
        save_table(folder, rows.loc[truncated, ["example_id"]], "truncated")
        if count := truncated.sum():
            log.warning(
                "An encoder read only a part of %s, too long for its windows.", counted(count, "example")
            )

    def _names(self) -> list[str]:
        """Each as a text of its class. A name says nothing of how two texts relate."""
        if len(self.task.fields) > 1:
            return []
        meanings = {self.task.class_index(name): text for name, text in self.descriptions.items()}
        words = (name.replace("_", " ").lower() for name in self.task.classes)
        return [f"{name}: {meanings[n]}" if n in meanings else name for n, name in enumerate(words)]


def load_space(store: Store, key: str) -> Space:
    with store.folder(key) as folder, np.load(folder / "space.npz", allow_pickle=False) as saved:
        return Space(**saved)


def _flattened(vectors: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE

    if len(vectors) < 4:
        return np.eye(len(vectors), 2)
    mapping = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), init="random", max_iter=500, random_state=0)
    return np.asarray(mapping.fit_transform(vectors))
