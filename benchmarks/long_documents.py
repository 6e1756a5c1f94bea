"""Whether the teachers find wrong labels in long texts, wherever the sentence that decides the class lies."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from sklearn.metrics import average_precision_score
from transformers import AutoTokenizer

from urc2_tasks.artifacts import Store
from urc2_tasks.core.job import quieten
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.models.teacher import linear, ngrams
from urc2_tasks.models.teacher.data import LabelledRows
from urc2_tasks.teachers.embedding_cache import EmbeddingCache

PLACES = ("start", "anywhere", "end")
CLASSES, WRONG, DEV, START = 5, 0.15, 0.2, 250
"""The shares of wrong labels and of dev rows, and the tokens that the baseline reads."""
WINDOWS, BASELINE = "encoder, in windows", "encoder, the start alone"
TOLERANCE = 0.1


def main(
    data: Annotated[Path, typer.Argument(exists=True, help="Holds banking77 and real-noise/noisyag-news.")],
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2",
    texts: int = 300,
    tokens: int = 2000,
    draws: Annotated[int, typer.Option(help="Of the dev rows and the wrong labels.")] = 5,
    seed: Annotated[int, typer.Option(help="Chooses the classes and the texts.")] = 0,
    cache: Annotated[Path | None, typer.Option(help="Keeps the vectors for another time.")] = None,
) -> None:
    quieten()
    checkpoint = resolve(encoder)
    tokenizer = AutoTokenizer.from_pretrained(checkpoint.source, revision=checkpoint.revision)
    truth, documents = make_documents(data, tokenizer, texts, tokens, seed)
    starts = {place: [_start(tokenizer, text) for text in column] for place, column in documents.items()}
    with TemporaryDirectory() as folder:
        vectors = EmbeddingCache(Store(str(cache or folder)), "long", checkpoint, "auto")
        vectors.of([*chain(*documents.values(), *starts.values())])  # At once, as they share most windows.
        on_vectors = (
            partial(linear.train_linear, vectors.windows),
            partial(linear.score_linear, vectors.windows),
        )
        teachers: dict[str, tuple[dict[str, list[str]], Callable[..., Any], Callable[..., Any]]] = {
            WINDOWS: (documents, *on_vectors),
            BASELINE: (starts, *on_vectors),
            "n-grams": (documents, ngrams.train_ngrams, ngrams.score_ngrams),
        }
        rows = [
            (name, place, precision)
            for name, (read, train, score) in teachers.items()
            for place in PLACES
            for precision in average_precisions(train, score, read[place], truth, draws)
        ]
    table = pd.DataFrame(rows, columns=["teacher", "signal", "precision"])
    means = table.pivot_table("precision", "teacher", "signal", sort=False)
    print(f"Average precision of the doubt, where chance is {WRONG}\n{means.round(2)}")
    passed = means["end"][WINDOWS] >= means["start"][WINDOWS] - TOLERANCE
    print("pass" if passed else "FAIL", f"the end is within {TOLERANCE} of the start")
    raise typer.Exit(0 if passed else 1)


def make_documents(
    data: Path, tokenizer: Any, count: int, tokens: int, seed: int
) -> tuple[np.ndarray, dict[str, list[str]]]:
    """Each is a run of news, in which one question to a bank takes the place of as many tokens."""
    random, bank = np.random.default_rng(seed), pd.read_csv(data / "banking77/train.csv")
    bank = bank[bank["category"].isin(random.choice(bank["category"].unique(), CLASSES, replace=False))]
    bank = bank.sample(count, random_state=seed)
    news = pd.read_csv(data / "real-noise/noisyag-news/round.csv")["text"].to_numpy()
    documents: dict[str, list[str]] = {place: [] for place in PLACES}
    for question in bank["text"]:
        filler = " ".join(random.choice(news, tokens // 20 + 1))
        edges, size = _edges(tokenizer, filler)[: tokens + 1], len(_edges(tokenizer, question))
        for place, share in zip(PLACES, (0, random.random(), 1), strict=True):
            first = int(share * (tokens - size))
            parts = filler[: edges[first]], question, filler[edges[first + size] : edges[-1]]
            documents[place].append(" ".join(parts).strip())
    return pd.factorize(bank["category"])[0], documents


def average_precisions(
    train: Callable[..., object],
    score: Callable[..., Any],
    texts: Sequence[str],
    truth: np.ndarray,
    draws: int,
) -> Iterator[float]:
    """The doubt is one less the out-of-fold chance of the given label. Dev labels are right."""
    for draw in range(draws):
        random = np.random.default_rng(draw)
        dev, judged = np.split(random.permutation(len(texts)), [int(DEV * len(texts))])
        given, wrong = truth.copy(), judged[: round(WRONG * len(judged))]
        given[wrong] = (truth[wrong] + random.integers(1, CLASSES, len(wrong))) % CLASSES
        splits = [
            LabelledRows([[texts[row] for row in rows]], given[rows], np.ones(len(rows)))
            for rows in (judged, dev)
        ]
        with TemporaryDirectory() as folder:
            train([*map(str, range(CLASSES))], *splits, Path(folder), progress=lambda done, total: None)
            chances = score(Path(folder), splits[0].texts)[np.arange(len(judged)), given[judged]]
        yield float(average_precision_score(given[judged] != truth[judged], -chances))


def _edges(tokenizer: Any, text: str) -> list[int]:
    read = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    return [start for start, _ in read["offset_mapping"]]


def _start(tokenizer: Any, text: str) -> str:
    return text[: [*_edges(tokenizer, text), len(text)][: START + 1][-1]]


if __name__ == "__main__":
    typer.run(main)
