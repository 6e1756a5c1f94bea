"""Texts that were cut off before they came, or that a model cuts."""

import numpy as np
import pandas as pd

from urc2_tasks.audit.findings import Audit, Detector, found
from urc2_tasks.methods.arrays import Mask

SHORTEST_LIMIT, FEWEST, PILE, BELOW = 40, 3, 5, 20
"""A limit shows as so many times more texts at the greatest length than at each of the lengths below it."""


class Truncated(Detector):
    issue = "truncated"

    def find(self, audit: Audit, free: Mask) -> pd.DataFrame:
        corpus = audit.corpus
        parts = [found(np.flatnonzero(corpus.too_long), 0.5, "longer than the model reads")]
        for texts in corpus.fields:
            lengths = texts.str.len().to_numpy()
            limit, counts = (
                int(lengths.max()),
                np.bincount(lengths.max() - lengths[corpus.firsts], minlength=BELOW),
            )
            # A text that was cut after a space has lost that too.
            at_limit, usual = counts[:2].sum(), counts[2:BELOW].mean()
            if limit >= SHORTEST_LIMIT and max(FEWEST, 2 * PILE * usual) <= at_limit < 0.9 * counts.sum():
                parts.append(found(np.flatnonzero(lengths >= limit - 1), 0.9, f"cut at {limit:,} characters"))
            is_long = lengths >= max(np.median(lengths), 2 * SHORTEST_LIMIT)
            trails = texts.str.contains(r"(?:\.\.\.|…)\]?$").to_numpy()
            parts.append(found(np.flatnonzero(is_long & trails), 0.3, "ends in an ellipsis"))
        return pd.concat(parts)
