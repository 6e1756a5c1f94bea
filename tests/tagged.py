"""A multi-label round whose texts name their classes, with planted errors, and voters who know the truth."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

WORDS = {
    "billing": ("invoice", "refund", "charge"),
    "delivery": ("parcel", "courier", "tracking"),
    "login": ("password", "username", "locked"),
    "quality": ("broken", "scratched", "faulty"),
}
FILLER = re.findall(r"\w+", "please kindly today again really hello thanks order about issue help need still")
FLAGS = ("--multi-label=;", "--no-labels=nothing")
SETTINGS = """profile = "cpu"
teachers = [{ngrams = true}]
llm.backend = "none"
approval.max_share = 1
loop.max_iterations = 1
report.enabled = false
"""


def names(cells, separator="|"):
    return [separator.join(np.array(list(WORDS))[row]) or "nothing" for row in cells]


def write(size=300, dev=0, wrong=0.04):
    """Writes tagged.csv, votes.csv and tagged.toml. `label` and `truth` are as the ledger names them."""
    random = np.random.default_rng(0)
    truth = random.random((size + dev, len(WORDS))) < 0.3
    given = truth ^ ((random.random(truth.shape) < wrong) & (np.arange(size + dev) < size)[:, None])
    said = (
        [random.choice(words) for words, has in zip(WORDS.values(), row, strict=True) if has] for row in truth
    )
    texts = [" ".join(random.permutation([*its, *random.choice(FILLER, 7)])) for its in said]
    rows = pd.DataFrame(
        {"text": texts, "label": names(given, "; "), "split": ["train"] * size + ["dev"] * dev}
    )
    rows = rows.set_axis(pd.Index([f"t{n}" for n in range(size + dev)], name="id"))
    rows.to_csv("tagged.csv")
    votes = (rows[[]].assign(voter=name, label=names(truth, ";")) for name in ("ann", "bo"))
    pd.concat(votes).to_csv("votes.csv")
    Path("tagged.toml").write_text(SETTINGS)
    return rows.assign(label=names(given), truth=names(truth))


def load(urc2, **options):
    rows = write(**options)
    urc2("ingest", "toy", "tagged.csv", *FLAGS)
    urc2("configure", "toy", "--config", "tagged.toml")
    return rows
