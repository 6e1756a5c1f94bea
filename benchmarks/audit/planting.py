"""Real sets with their real label errors, and with planted duplicates, outliers and junk."""

import random
import string
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks.quality.real_noise import sets

DEVELOPED_ON = ("banking-llm-labelled", "noisyag-votes", "cebab-stars", "hausa-topics")
HELD_OUT = ("cebab-aspects",)
SHARE = 0.01
"""Of the round, for each planted kind."""
FILLERS = ("", "N/A", "null", "???", "<br><br>", "[deleted]", "404 Not Found", "Lorem ipsum dolor sit amet")


def planted(data: Path, name: str, seed: int = 0) -> pd.DataFrame:
    """id, text and label, and whether each row truly has each issue. Both rows of a pair are duplicates."""
    found, chance = sets.load(data, name), random.Random(seed)
    rows = found.round[["id", "text", "label"]].assign(
        is_label=found.round["label"] != found.truth.to_numpy()
    )
    count = round(SHARE * len(rows))
    originals = rows.sample(2 * count, random_state=seed)
    texts = originals["text"].tolist()
    near = [chance.choice(EDITS)(text, chance) for text in texts[count:]]
    copies = originals.assign(id=originals["id"] + "-copy", text=texts[:count] + near, is_duplicate=True)
    rows["is_duplicate"] = rows["id"].isin(originals["id"]) | rows["text"].str.lower().duplicated(keep=False)
    foreign = pd.Series(_other_texts(data, name)).sample(count, random_state=seed).tolist()
    junk = [_junk(chance.choice(texts), chance) for _ in range(count)]
    strays = pd.DataFrame({"id": [f"planted-{n}" for n in range(2 * count)], "text": foreign + junk})
    strays["label"] = chance.choices(rows["label"].tolist(), k=2 * count)
    strays["is_outlier"], strays["is_junk"] = strays.index < count, strays.index >= count
    whole = pd.concat([rows, copies, strays]).sample(frac=1, random_state=seed, ignore_index=True)
    return whole.assign(**{str(name): whole[name].eq(True) for name in whole if str(name).startswith("is_")})


def _other_texts(data: Path, name: str) -> list[str]:
    """In equal parts: captions, and the English sets on other subjects."""
    others = [one for one in DEVELOPED_ON[:3] if one.partition("-")[0] != name.partition("-")[0]]
    parts = [
        sets.load(data, "snli-writer").round["premise"],
        *(sets.load(data, one).round["text"] for one in others),
    ]
    return [text for part in parts for text in part.drop_duplicates().head(500)]


def _typo(text: str, chance: random.Random) -> str:
    at = chance.randrange(max(len(text) - 1, 1))
    return text[:at] + text[at + 1 : at + 2] + text[at] + text[at + 2 :]


def _word_dropped(text: str, chance: random.Random) -> str:
    words = text.split()
    at = chance.randrange(len(words))
    del words[at : at + (len(words) > 5)]
    return " ".join(words)


EDITS: list[Callable[[str, random.Random], str]] = [
    _typo,
    _word_dropped,
    lambda text, chance: text.rstrip(".?!").upper() + chance.choice(["!", "!!", " ?"]),
    lambda text, chance: f"{text} {chance.choice(['Thanks', 'pls', '(2)'])}",
]


def _junk(text: str, chance: random.Random) -> str:
    mashed = " ".join(
        "".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 9))) for _ in range(5)
    )
    misread = text.replace("e", "é").replace("a", "à").encode().decode("latin-1")
    noise = "".join(chance.choices(string.punctuation + string.digits, k=20))
    return chance.choice([chance.choice(FILLERS), mashed, misread, noise])
