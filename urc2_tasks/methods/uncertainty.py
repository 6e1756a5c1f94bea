"""Total, aleatoric and epistemic uncertainty of an ensemble (URC² §4.1, equations 1 to 4), in nats."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from urc2_tasks.methods.arrays import Floats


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


def decompose(teachers: Floats) -> Uncertainty:
    """`teachers` is (teachers, examples, classes). An example that one teacher lacks (NaN) stays NaN."""
    mean = teachers.mean(axis=0)
    total = entropy(mean)
    aleatoric = entropy(teachers).mean(axis=0)
    epistemic = np.maximum(total - aleatoric, 0)
    share = np.divide(epistemic, total, out=np.zeros_like(total), where=total != 0)
    return Uncertainty(mean, total, aleatoric, epistemic, share)
