"""Labels that the models doubt, each with a suggestion."""

import numpy as np
import pandas as pd

from urc2_tasks.audit.detectors.junk import Junk
from urc2_tasks.audit.detectors.language import OtherLanguage
from urc2_tasks.audit.detectors.outliers import Outliers
from urc2_tasks.audit.doubt import doubts_of
from urc2_tasks.audit.findings import Audit, Detector, found
from urc2_tasks.methods.arrays import Mask

LEAST_DOUBT = 0.3


class DoubtfulLabels(Detector):
    issue = "label"
    yields_to = (Junk, OtherLanguage, Outliers)

    def find(self, audit: Audit, free: Mask) -> pd.DataFrame:
        audit.doubts = doubt, suggested, _ = doubts_of(audit.corpus, free)
        rows = np.flatnonzero((doubt >= LEAST_DOUBT) & np.logical_not(audit.corpus.settled))
        return found(rows, doubt[rows], suggested=suggested[rows])
