"""Texts that are unlike the rest. They are offered for dropping, and get no suggested label."""

import numpy as np
import pandas as pd
from scipy import stats

from urc2_tasks.audit.detectors.junk import Junk
from urc2_tasks.audit.findings import Audit, Detector, of_texts
from urc2_tasks.methods.arrays import Floats, Mask

FEWEST = 50
FAR, ODD_LENGTH = 2.6, 3.5
"""In standard deviations."""


class Outliers(Detector):
    issue = "outlier"
    yields_to = (Junk,)

    def find(self, audit: Audit, free: Mask) -> pd.DataFrame:
        corpus = audit.corpus
        if len(corpus.firsts) < FEWEST:
            return of_texts(corpus, np.zeros(len(corpus.firsts)))
        apart = np.square(np.minimum(corpus.space.neighbours.distances, 2)).mean(axis=1)
        lengths = np.abs(_standard(np.log1p(corpus.whole_texts.str.len().to_numpy(float))))
        odd_length = 2 * np.maximum(lengths - ODD_LENGTH, 0)
        far = _standard(_standard(apart) + _standard(corpus.space.off_centre) + odd_length)
        return of_texts(corpus, np.where(far > FAR, 1 - FAR / 2 / np.maximum(far, FAR), 0))


def _standard(values: Floats) -> Floats:
    """In standard deviations from the middle, both taken so that outliers do not move them."""
    spread = stats.median_abs_deviation(values, scale="normal")
    return np.asarray((values - np.median(values)) / max(spread, 0.1 * values.std(), 1e-9))
