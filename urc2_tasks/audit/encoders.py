"""The models that an audit runs by itself, where no run's teachers have gone before it."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import numpy as np

from urc2_tasks.artifacts import Store
from urc2_tasks.audit.corpus import Corpus
from urc2_tasks.core.job import Track, quieten
from urc2_tasks.errors import InputError
from urc2_tasks.methods.language import is_english
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.profiles import MULTILINGUAL
from urc2_tasks.teachers.embedding_cache import EmbeddingCache

ENGLISH, NLI = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/nli-MiniLM2-L6-H768"
NO_ENCODER = "none"
ITS_LANGUAGES = "ca cs da de es et fi fr gl hr hu id it ku lt lv ms nl no pl pt ro sk sl sq sr sv tr vi"
"""Of the multilingual encoder's, those in Latin letters. Any other such is read no better, and slower."""
SAMPLE = 200
WITHOUT_MODELS = (
    "Character n-grams stood in for a sentence encoder. The `models` extra brings one, which finds more."
)


def with_models(
    corpus: Corpus, encoder: str | None, track: Track, cache: tuple[Store, str] | None = None
) -> tuple[Corpus, list[str]]:
    """With notes on what ran. `cache` is a store, and the dataset whose embeddings it keeps."""
    if corpus.vectors or encoder == NO_ENCODER:
        return corpus, []
    if not find_spec("sentence_transformers"):
        return corpus, [WITHOUT_MODELS]
    quieten()
    texts = [one.tolist() for one in corpus.fields]
    checkpoint, progress = resolve(encoder or _suiting(corpus, texts[0])), track("Embedding")
    if cache:
        kept = EmbeddingCache(*cache, checkpoint, "auto", progress)
        vectors, too_long = kept.of([*chain(*texts)]), kept.truncated(texts)
    else:
        from urc2_tasks.models.embedding import embed

        cut: set[str] = set()
        vectors = embed(
            checkpoint, [*chain(*texts)], device="auto", progress=progress, on_truncated=cut.update
        )
        too_long = np.array([not cut.isdisjoint(row) for row in zip(*texts, strict=True)], dtype=bool)
    corpus, notes = replace(corpus, vectors=np.split(vectors, len(texts)), too_long=too_long), []
    if corpus.task.preset == "nli" and not corpus.teachers:
        corpus, notes = (
            replace(corpus, teachers=[_by_nli_model(corpus, texts, track)]),
            [f"{NLI} judged the labels."],
        )
    return corpus, [f"The texts were read by {checkpoint.source}.", *notes]


def checked_embeddings(given: np.ndarray | Path, count: int) -> np.ndarray:
    """A file stays on the disk."""
    try:
        vectors = np.load(given, mmap_mode="r") if isinstance(given, Path) else np.asarray(given)
    except (OSError, ValueError, EOFError):
        raise InputError(f"{given} cannot be read as an array. Write it with numpy.save.") from None
    shape: tuple[int, ...] = getattr(vectors, "shape", ())
    if len(shape) != 2 or shape[0] != count or not shape[1] or vectors.dtype.kind not in "fiu":
        raise InputError(
            f"The embeddings must be numbers, with a row for each of the {count:,} examples, not {shape}."
        )
    if not np.isfinite(vectors.sum(dtype=float)):
        raise InputError("The embeddings hold a value that is not a number.")
    return np.asarray(vectors)


def _suiting(corpus: Corpus, texts: Sequence[str]) -> str:
    sample = [text[:1000] for text in texts[:: len(texts) // SAMPLE + 1]]
    if is_english(sample):
        return ENGLISH
    letters = [sign for sign in "".join(sample) if sign.isalpha()]
    is_latin = sum(sign < "\u0370" for sign in letters) > len(letters) / 2
    return (
        ENGLISH
        if is_latin and not set(corpus.languages) & set(ITS_LANGUAGES.split())
        else MULTILINGUAL["embedding"]
    )


def _by_nli_model(corpus: Corpus, texts: list[list[str]], track: Track) -> np.ndarray:
    """A linear model on each text's embedding is near chance there."""
    from urc2_tasks.models.teacher.classifier import loaded
    from urc2_tasks.models.teacher.heads import match_head
    from urc2_tasks.models.teacher.score import score

    checkpoint = resolve(NLI)
    with loaded(checkpoint, 256, "auto") as classifier:
        head = match_head(checkpoint, corpus.task, {}) or ()
        return score(classifier, head, texts, "fp32", 2048, track("Scoring"))[0]
