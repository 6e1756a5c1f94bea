"""The sampled vote of the LLM lane (URC², §4.2.2)."""

import numpy as np

NO_CLASS = -1


def tally(samples: np.ndarray, classes: int) -> np.ndarray:
    """Count (examples, samples) class positions into (examples, classes). `NO_CLASS` counts for none."""
    counts: np.ndarray = (samples[..., None] == np.arange(classes)).sum(axis=-2)
    return counts


def accepted(counts: np.ndarray, samples: int, agreement: float) -> np.ndarray:
    """The class that has at least `agreement` of the samples, else `NO_CLASS`.

    The share is of all that were drawn, so a sample that named no class counts against every class.
    `agreement` is above one half, which leaves no ties.
    """
    return np.where(counts.max(axis=-1) / samples >= agreement, counts.argmax(axis=-1), NO_CLASS)
