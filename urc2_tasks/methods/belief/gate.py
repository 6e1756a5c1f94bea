"""Whether edits that no person has seen fix more labels than they break."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.uncertainty import entropy

RISK = 0.05
"""Bounds are one-sided, at 95%: that for all edits, and those for the groups together."""
LEAST_AUDIT = 5
"""Fewer votes cannot pass even when all agree."""
SUREST = (0.75, 0.5, 0.25)
LARGEST, LEAST_GROUP = 3, 20
EASIER, BY_CHANCE = 0.55, 0.001
"""Dev is easier if its examples are more certain than the round's this often, and that is no chance."""


@dataclass(frozen=True)
class Trial:
    """One piece of evidence. `bound` is the least share of fixes, among fixes and breaks, that it allows."""

    examples: int
    for_edit: int
    for_label: int
    bound: float

    @property
    def passes(self) -> bool:
        return self.bound > 0.5


def lower_bound(successes: int, trials: int, risk: float = RISK) -> float:
    """Clopper and Pearson's."""
    return float(stats.beta.ppf(risk, successes, trials - successes + 1)) if successes else 0.0


class Edits(NamedTuple):
    """What a rule makes of each example, whether or not that is a change."""

    given: Ints
    proposed: Ints
    sureness: Floats


@dataclass(frozen=True)
class Group:
    """Like edits: by default all, or else those from one class, perhaps to one class, or the surest."""

    source: int | None = None
    target: int | None = None
    share: float = 1.0
    least_sureness: float = -np.inf
    risk: float = RISK

    def could_hold(self, edits: Edits) -> Mask:
        return np.asarray((edits.given == self.source) | (self.source is None))

    def holds(self, edits: Edits) -> Mask:
        fits = (edits.proposed == self.target) | (self.target is None)
        changed = (edits.proposed != edits.given) & (edits.sureness >= self.least_sureness)
        return np.asarray(self.could_hold(edits) & fits & changed)


def groups_of(edits: Edits, among: Mask) -> list[Group]:
    """All edits first. The groups are chosen without a look at the evidence on them."""
    if among.sum() < LEAST_GROUP:
        return [Group()]
    given, proposed, sureness = (values[among] for values in edits)
    found: list[tuple[int | None, int | None, float, float]] = [
        (None, None, share, float(np.quantile(sureness, 1 - share)))
        for share in SUREST
        if share * len(given) >= LEAST_GROUP
    ]
    for keys in (given[:, None], np.column_stack([given, proposed])):
        values, sizes = np.unique(keys, axis=0, return_counts=True)
        for n in np.argsort(-sizes, kind="stable")[:LARGEST]:
            source, target = [*values[n].tolist(), None][:2]
            whole = len(given) if target is None else (given == source).sum()
            if LEAST_GROUP <= sizes[n] < whole:
                found.append((source, target, 1.0, -np.inf))
    return [Group(), *(Group(*one, risk=RISK / len(found)) for one in found)]


@dataclass(frozen=True)
class Audit:
    """Edits in random order, of which the first `size` are put to a vote. The size is fixed beforehand."""

    examples: Ints
    proposed: Ints
    size: int

    @property
    def sample(self) -> Ints:
        return self.examples[: self.size]

    @property
    def chance(self) -> float:
        return self.size / len(self.examples)

    def trial(
        self,
        votes: Votes,
        given: Ints,
        among: Mask | None = None,
        risk: float = RISK,
        distance: Callable[[Ints, Ints], np.ndarray] = np.not_equal,
    ) -> Trial | None:
        """A sign test on the side that each sampled edit's first vote is nearer to.

        Voters' slips push it towards one half.
        """
        votes = votes.naming_classes()
        voted, firsts = np.unique(votes.example, return_index=True)
        heard = np.flatnonzero(np.isin(self.sample, voted) & (among is None or among[self.sample]))
        answers = votes.answer[firsts[np.searchsorted(voted, self.examples[heard])]]
        to_edit, to_label = (
            distance(answers, one) for one in (self.proposed[heard], given[self.examples[heard]])
        )
        for_edit, for_label = int((to_edit < to_label).sum()), int((to_label < to_edit).sum())
        bound = lower_bound(for_edit, for_edit + for_label, risk)
        return Trial(len(heard), for_edit, for_label, bound) if len(heard) else None


def draw_audit(examples: Ints, proposed: Ints, size: int, random: np.random.Generator) -> Audit:
    order = random.permutation(len(examples))
    return Audit(examples[order], proposed[order], min(size, len(examples)))


def dev_trial(edits: Mask, overruled: Mask, accuracy: float, risk: float = RISK) -> Trial:
    """The rule breaks right labels no more often than it overrules trusted ones.

    The right labels that it spares are at most all that it leaves alone, which bounds how many there are.
    Its other edits replace wrong labels, by right ones as often as the models are right.
    """
    made, against = int(edits.sum()), int(overruled.sum())
    spared = lower_bound(len(overruled) - against, len(overruled), risk)
    broken = min(1.0, (1 - spared) / spared * (len(edits) - made + 1) / made) if spared and made else 1.0
    fixed = (1 - broken) * accuracy
    return Trial(len(overruled), made, against, fixed / max(fixed + broken, 1e-9))


def is_as_hard(trusted: Floats, examples: Floats) -> bool:
    """Whether the teachers are as unsure of dev as of the round. An easier dev set says nothing about it."""
    test = stats.mannwhitneyu(entropy(trusted), entropy(examples), alternative="less")
    return not (test.pvalue < BY_CHANCE and 1 - test.statistic / (len(trusted) * len(examples)) > EASIER)


def collapsing(before: Ints, after: Ints, sizes: Floats, max_loss: float) -> Mask:
    """The edits that take from a class which would end more than `max_loss` below its size in `sizes`."""
    held = np.zeros(len(before), dtype=bool)
    while True:
        left = np.bincount(np.where(held, before, after), minlength=len(sizes))
        more = (left < (1 - max_loss) * sizes)[before] & (before != after) & ~held
        if not more.any():
            return held
        held |= more
