"""What a workflow did to the labels, held against the truth."""

import numpy as np

from benchmarks.quality.policies import Outcome
from benchmarks.quality.rounds import CLASSES, Round

BUDGETS = (0, 2, 5, 10, 20)
"""In percent of the round."""

Record = dict[str, object]


def votes_for(data: Round, budget: int) -> int:
    return len(data) * budget // 100


def score(data: Round, outcome: Outcome) -> Record:
    before, after = data.given != data.truth, outcome.labels != data.truth
    counted = {
        "wrong": after,
        "fixed": before & ~after,
        "broken": after & ~before,
        "changed": outcome.labels != data.given,
        "wrong, ChaosNLI": after & data.contested,
        "wrong, rest": after & ~data.contested,
        **{name: outcome.labels == position for position, name in enumerate(CLASSES)},
    }
    return {"votes": outcome.votes} | {name: int(np.sum(mask)) for name, mask in counted.items()}
