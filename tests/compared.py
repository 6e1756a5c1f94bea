"""A preference round in which the polite answer is the better one, with planted errors."""

import numpy as np
import pandas as pd

from tests.tagged import FILLER

GOOD, BAD = ("gladly", "certainly", "helpful"), ("nope", "whatever", "nonsense")
FLAGS = ("--column=texts=question,left,right",)


def write(size=150, wrong=0.1):
    """Writes compared.csv and compared-votes.csv."""
    random = np.random.default_rng(0)

    def text(*words):
        return " ".join(random.permutation([*words, *random.choice(FILLER, 6)]))

    is_first = random.random(size) < 0.5
    answers = [[text(random.choice(words)) for words in (GOOD, BAD)][:: 1 if one else -1] for one in is_first]
    rows = pd.DataFrame(answers, pd.Index([f"p{n}" for n in range(size)], name="id"), ["left", "right"])
    rows.insert(0, "question", [text("why") for _ in range(size)])
    truth, given = (
        np.where(one, "first", "second") for one in (is_first, is_first ^ (random.random(size) < wrong))
    )
    rows.assign(label=given).to_csv("compared.csv")
    rows[[]].assign(voter="ann", label=truth).to_csv("compared-votes.csv")
    return rows.assign(label=given, truth=truth)
