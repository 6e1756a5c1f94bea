"""A corpus in the plane of A and E, and how its edited rows move (URC² tables 5 and 17, figure 4)."""

import numpy as np
from scipy.stats import t as student

from urc2_tasks.methods.arrays import Floats, Ints

QUADRANTS = ("both_low", "high_a_only", "high_e_only", "both_high")
PERCENTILE = 70
ABSOLUTE_CUTS = (0.30, 0.15)
"""For A and E, in nats."""


def percentile_cuts(aleatoric: Floats, epistemic: Floats) -> tuple[float, float]:
    return float(np.percentile(aleatoric, PERCENTILE)), float(np.percentile(epistemic, PERCENTILE))


def quadrant_shares(aleatoric: Floats, epistemic: Floats, cuts: tuple[float, float]) -> Floats:
    """In the order of `QUADRANTS`. High is above the cut."""
    quadrants = (aleatoric > cuts[0]) + 2 * (epistemic > cuts[1])
    return np.bincount(quadrants, minlength=len(QUADRANTS)) / len(quadrants)


def deciles(values: Floats) -> list[Ints]:
    """The positions in each tenth, from the lowest. Fewer than ten values make fewer groups."""
    return list(np.array_split(np.argsort(values, kind="stable"), min(10, len(values))))


def mean_interval(values: Floats) -> tuple[float, float, float]:
    """The mean, and Student's 95% interval, which is NaN for one value."""
    mean, size = float(values.mean()), len(values)
    reach = float(student.ppf(0.975, size - 1) * values.std(ddof=1) / np.sqrt(size)) if size > 1 else np.nan
    return mean, mean - reach, mean + reach
