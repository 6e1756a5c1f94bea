"""Made-up pairs with random labels, about as long as ANLI's and SICK's and in files like theirs."""

from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.presets import NLI
from urc2_tasks.profiles import load_settings

PAIRS, MADE_UP_WORDS = 2600, 2000
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]


def write(folder: Path) -> None:
    random = np.random.default_rng(0)
    # With the prompt's own words, a tokenizer that is learned from these texts keeps those whole.
    llm = load_settings("gpu", [], preset="nli").llm
    words = " ".join([llm.instruction, *(text for anchor in llm.anchors for text in anchor.texts)]).split()
    words += ["".join(random.choice(SYLLABLES, 2)) for _ in range(MADE_UP_WORDS)]

    def sentences(least: int, most: int) -> list[str]:
        sizes = random.integers(least, most + 1, PAIRS)
        return [" ".join(words[n] for n in random.integers(len(words), size=size)) + "." for size in sizes]

    labels = random.choice(NLI.task.classes, PAIRS)
    for name in ("anli/R1", "sick"):
        (folder / name).mkdir(parents=True)
    long = pd.DataFrame({"context": sentences(45, 100), "hypothesis": sentences(5, 20), "label": labels})
    long.to_json(folder / "anli/R1/dev.jsonl", orient="records", lines=True)
    short = {"sentence_A": sentences(5, 15), "sentence_B": sentences(5, 15), "entailment_label": labels}
    splits = np.resize(["TRAIN"] * 8 + ["TRIAL", "TEST"], PAIRS)
    pd.DataFrame(short | {"SemEval_set": splits}).to_csv(folder / "sick/SICK.txt", sep="\t", index=False)
