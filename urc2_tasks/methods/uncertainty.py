"""Total, aleatoric and epistemic uncertainty of an ensemble (URC² §4.1, equations 1 to 4), in nats."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, stdtrit

from urc2_tasks.methods.arrays import Floats, Ints

QUADRANTS = ("both_low", "high_a_only", "high_e_only", "both_high")
PERCENTILE = 70
ABSOLUTE_CUTS = (0.30, 0.15)
"""For A and E, in nats."""


@dataclass(frozen=True)
class Uncertainty:
    mean: Floats
    total: Floats
    aleatoric: Floats
    epistemic: Floats
    share: Floats
    """r = E / H, and 0 where H is 0."""


def entropy(probabilities: Floats) -> Floats:
    return np.asarray(entr(probabilities).sum(axis=-1))


def margin(probabilities: Floats) -> Floats:
    """The gap between the two most probable classes."""
    top = np.partition(probabilities, -2, axis=-1)
    return top[..., -1] - top[..., -2]


def decompose(teachers: Floats, *, multi_label: bool = False) -> Uncertainty:
    """`teachers` is (teachers, examples, classes). An example that one teacher lacks (NaN) stays NaN.

    A multi-label example has the sum over its cells.
    """
    mean = teachers.mean(axis=0)
    total, aleatoric = entropy(mean), entropy(teachers).mean(axis=0)
    if multi_label:
        total, aleatoric = total + entropy(1 - mean), aleatoric + entropy(1 - teachers).mean(axis=0)
    epistemic = np.maximum(total - aleatoric, 0)
    share = np.divide(epistemic, total, out=np.zeros_like(total), where=total != 0)
    return Uncertainty(mean, total, aleatoric, epistemic, share)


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
    reach = float(stdtrit(size - 1, 0.975) * values.std(ddof=1) / np.sqrt(size)) if size > 1 else np.nan
    return mean, mean - reach, mean + reach
