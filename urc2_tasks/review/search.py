"""The examples that a lead asks for, also by meaning: with the encoder and the embeddings that runs left."""

import logging
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import Store
from urc2_tasks.core.job import quieten
from urc2_tasks.core.model_store import local_copy
from urc2_tasks.errors import Urc2Error
from urc2_tasks.ledger import examples, explorer
from urc2_tasks.ledger.explorer import Wanted
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.review.access import Membership
from urc2_tasks.teachers.embedding_cache import EmbeddingCache, main_encoder

log = logging.getLogger(__name__)

MOST_TEXTS = 200_000
"""Their embeddings stay in memory."""
CANDIDATES, NEAREST = 5000, 100
"""The other conditions are tried on the first so many, and leave at most the second."""


@dataclass(frozen=True)
class Found:
    example_ids: list[int]
    by_meaning: bool = False


def find(membership: Membership, wanted: Wanted, most: int, skipped: int = 0) -> Found:
    dataset = membership.dataset
    ranked = _by_meaning(membership, wanted.words) if wanted.similar and wanted.words.strip() else None
    with membership.ledger.read() as connection:
        if ranked is None:
            return Found(explorer.matches(connection, dataset, wanted, most, skipped))
        wanted = wanted.model_copy(update={"words": ""})
        fitting = explorer.matches(connection, dataset, wanted, CANDIDATES, among=ranked)
    nearest = pd.Index(ranked).intersection(fitting, sort=False)[:NEAREST]
    ordered = pd.Index(fitting).intersection(nearest, sort=False) if wanted.order else nearest
    return Found(ordered[skipped : skipped + most].tolist(), by_meaning=True)


@dataclass(frozen=True)
class _Embedded:
    """Equal as long as no text has been embedded since."""

    place: str
    encoder: Checkpoint
    texts: int
    store: Store = field(compare=False)
    membership: Membership = field(compare=False)


def _by_meaning(membership: Membership, text: str) -> list[int] | None:
    """The nearest first. None where there is no encoder here, or there are no embeddings or too many."""
    try:
        store, name = membership.host.store(), membership.dataset.name
        main = find_spec("sentence_transformers") and main_encoder(store, name)
        if not main or main[1] > MOST_TEXTS:
            return None
        return _ranked(_Embedded(store.url(name), *main, store, membership), text)
    except (Urc2Error, OSError) as error:
        log.warning("A search by meaning has to do without the encoder: %s", error)
        return None


@lru_cache(16)
def _ranked(embedded: _Embedded, text: str) -> list[int]:
    quieten()
    from urc2_tasks.models.embedding import embed

    with local_copy(embedded.store, embedded.encoder) as encoder:
        sought = embed(encoder, [text], device="cpu", progress=lambda done, total: None)[0]
    example_ids, fields = _vectors(embedded)
    likeness = np.max([one @ sought[: one.shape[1]] for one in fields], axis=0)
    order = np.argsort(-likeness, kind="stable")
    return list(example_ids[order[likeness[order] != 0][:CANDIDATES]].tolist())


@lru_cache(1)
def _vectors(embedded: _Embedded) -> tuple[np.ndarray, list[np.ndarray]]:
    dataset = embedded.membership.dataset
    with embedded.membership.ledger.read() as connection:
        rows = examples.states(connection, dataset, ["example_id", *dataset.task.text_columns])
    cache = EmbeddingCache(embedded.store, dataset.name, embedded.encoder, "cpu")
    return rows.pop("example_id").to_numpy(), [cache.stored(rows[name].tolist()) for name in rows]
