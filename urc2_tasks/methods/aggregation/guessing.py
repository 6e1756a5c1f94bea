"""Whether a reviewer's answers on trusted examples look like guesses."""

import numpy as np
from scipy import stats

from urc2_tasks.methods.arrays import Ints, Mask

USUAL, LIKE_USUAL = 0.85, 5
"""What a reviewer gets right, and how many of the others' answers it takes to outweigh that."""
ODDS, BY_CHANCE = 20, 0.05


def seem_to_guess(right: Ints, checks: Ints, classes: int) -> Mask:
    """Those whom chance explains, and `ODDS` times better than the others' accuracy does."""
    chance = 1 / classes
    others = (right.sum() - right + USUAL * LIKE_USUAL) / (checks.sum() - checks + LIKE_USUAL)
    by_chance, like_others = (
        stats.binom.logpmf(right, checks, one) for one in (chance, np.minimum(others, 0.95))
    )
    no_better = stats.binom.sf(right - 1, checks, chance) > BY_CHANCE
    return np.asarray(no_better & (others > chance) & (by_chance - like_others > np.log(ODDS)))
