"""How many labels are wrong, from truths drawn as the evidence allows.

Two things that votes cannot show get a free factor on the odds of an error: voters may as a group lean to or
from the given labels, and errors that the teachers share are rarely voted on. A trusted dev set narrows both,
as it shows how many mistakes the teachers make in all.
"""

from itertools import accumulate

import numpy as np
from scipy import stats
from scipy.special import softmax

from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.belief import Reliability
from urc2_tasks.methods.evidence import Ballots, Evidence
from urc2_tasks.methods.policy import Judgement

CANDIDATES, TRUTHS = 600, 300
SAMPLE = 3000
"""Examples on which a candidate is compared with dev."""
SPREADS = np.array([0.35, 0.7])
"""Of the two factors' logarithms: the first is within 2 either way, and the second within 4, at 95%."""
LEVEL = 0.98
"""Under the model. Real errors and votes fit it only roughly, so the interval covers less often."""


class Worlds:
    """Equally likely settings of everything that is unknown."""

    def __init__(self, judgement: Judgement, seed: int) -> None:
        self._judgement, self.random = judgement, np.random.default_rng(seed)
        reliabilities, logs = judgement.measurement.draws(CANDIDATES, self.random)
        candidates = list(zip(reliabilities, self.random.normal(0, SPREADS, (CANDIDATES, 2)), strict=True))
        if judgement.dev_is_alike:
            logs += self._fit_with_dev(candidates)
        self._chosen = [candidates[n] for n in self.random.choice(CANDIDATES, TRUTHS, p=softmax(logs))]

    def __len__(self) -> int:
        return len(self._chosen)

    def draw(self, number: int) -> tuple[Reliability, Ints]:
        """The reliabilities, and a true class for every example."""
        reliability, factors = self._chosen[number]
        belief = _belief(reliability, factors, self._judgement.case.examples, self._judgement.ballots)
        return reliability, sample_classes(belief, self.random)

    def _fit_with_dev(self, candidates: list[tuple[Reliability, Floats]]) -> Floats:
        case, ballots = self._judgement.case, self._judgement.ballots
        rows = np.sort(self.random.permutation(len(case.examples))[:SAMPLE])
        evidence, ballots = case.examples[rows], ballots.among(rows)
        picks = np.arange(len(rows)), evidence.teachers.argmax(axis=1)
        accuracy = [_belief(*candidate, evidence, ballots)[picks].mean() for candidate in candidates]
        right = (case.trusted.teachers.argmax(axis=1) == case.trusted.given).sum()
        return np.asarray(stats.binom.logpmf(right, len(case.trusted), accuracy))


def sample_classes(probabilities: Floats, random: np.random.Generator) -> Ints:
    edges = np.array(list(accumulate(probabilities.T)))
    return np.asarray((random.random(len(probabilities)) * edges[-1] > edges).sum(axis=0))


def interval(values: Floats) -> tuple[float, float, float]:
    """The median, then the ends of the interval."""
    middle, low, high = np.quantile(values, [0.5, (1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(middle), float(low), float(high)


def _belief(reliability: Reliability, factors: Floats, evidence: Evidence, ballots: Ballots) -> Floats:
    belief = reliability.belief(evidence, ballots)
    unseen: Mask = evidence.teachers.argmax(axis=1) == evidence.given
    unseen[ballots.example] = False
    belief[np.arange(len(evidence)), evidence.given] *= np.exp(factors[0] + factors[1] * unseen)
    return np.asarray(belief / belief.sum(axis=1, keepdims=True))
