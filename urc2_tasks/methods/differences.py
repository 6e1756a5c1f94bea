"""How one sample of examples differs from an earlier one."""

import numpy as np
from scipy import stats

from urc2_tasks.methods.arrays import Floats, Ints


def class_mix_p_value(counts: Ints, earlier: Ints) -> float:
    """Pearson's test that both have one mix of classes."""
    table = np.array([counts, earlier])
    return float(stats.chi2_contingency(table[:, table.any(axis=0)], correction=False).pvalue)


def shift_p_value(values: Floats, earlier: Floats) -> float:
    """The Mann–Whitney test, since uncertainties pile up near zero and are far from normal."""
    return float(np.nan_to_num(stats.mannwhitneyu(values, earlier).pvalue, nan=1.0))
