"""Short texts of made-up words on four topics, with embeddings that follow their words."""

from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.methods.arrays import Ints

CLASSES, WORDS, LENGTH, WIDTH, BLOCK = 4, 30_000, 10, 384, 20_000
COPIED_EVERY = 100
SYLLABLES = [first + second for first in "bdfghklmnprstvz" for second in "aeiou"]


def word(number: int) -> str:
    return "".join(SYLLABLES[number // len(SYLLABLES) ** place % len(SYLLABLES)] for place in range(3))


def table(size: int) -> tuple[pd.DataFrame, Ints]:
    """With the numbers of each text's words. Every hundredth is the one before it, with a sign added."""
    random = np.random.default_rng(0)
    truth = random.integers(CLASSES, size=size)
    ranks = (WORDS // CLASSES) ** random.random((size, LENGTH))
    topics = np.where(
        random.random((size, LENGTH)) < 0.4, truth[:, None], random.integers(CLASSES, size=ranks.shape)
    )
    numbers, is_copy = ranks.astype(int) * CLASSES + topics, np.arange(size) % COPIED_EVERY == 1
    numbers[is_copy] = numbers[np.roll(is_copy, -1)]
    names = np.array([word(number) for number in range(WORDS + CLASSES)], dtype=object)
    texts = pd.Series(map(" ".join, names[numbers]), dtype="str") + np.where(is_copy, "!", "")
    labels = np.where(random.random(size) < 0.05, random.integers(CLASSES, size=size), truth)
    vendors = "vendor" + pd.Series(random.integers(20, size=size)).astype("str")
    return pd.DataFrame(
        {"id": range(size), "text": texts, "label": names[labels], "vendor": vendors}
    ), numbers


def write(size: int, file: Path, vectors: Path) -> Ints:
    """Returns the ids of the near copies."""
    rows, numbers = table(size)
    rows.to_csv(file, index=False)
    meanings = np.random.default_rng(1).normal(size=(WORDS + CLASSES, WIDTH)).astype(np.float32)
    stored = np.lib.format.open_memmap(vectors, "w+", np.float32, (size, WIDTH))
    for start in range(0, size, BLOCK):
        stored[start : start + BLOCK] = meanings[numbers[start : start + BLOCK]].sum(axis=1)
    stored.flush()
    return np.arange(1, size, COPIED_EVERY)
