"""For multi-label tasks: the chance that a class applies to an example, which is one cell.

A class applies if most reviewers would mark it. How readily they do is one of a few levels, as many cells are
a matter of judgement: with only "yes" and "no", a class that a third of people see would count as present.
The teachers give the levels an ordered-logit prior. The supplier, each voter and each other source marks a
cell by a logistic function of its level, with a lenience and a sharpness of their own (as in item response
theory). All of it is fitted together, under normal priors, to everything that was marked.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.methods.belief.model import VOTERS

LEVELS = np.array([-7.5, -4.5, -2.0, -0.7, 0.7, 2.0, 4.5])
"""The log-odds that a usual voter marks the cell."""
APPLIES = LEVELS > 0
FIRST_YES = int(APPLIES.argmax())
GAP, BIAS = (0.0, 1.5), 0.5
"""The prior of the logarithm of a level's width, and the spread of a class's bias."""
OF_VOTERS, OF_OTHERS = (0.1, 0.1, 0.5, 0.3, 0.3), (1.0, 0.7, 0.0, 0.7, 0.0)
"""Spreads: of the lenience of all, by class and by person, and of the log sharpness of all and by person."""
UNSEEN = 1e-5
"""The least prior of a level, so that enough votes always win."""
BLOCK_CELLS = 200_000


class Marks(NamedTuple):
    """The answers of one kind of labeller, a row each."""

    example: Ints
    who: Ints
    marked: Floats
    """(answers, classes), from 0 to 1."""

    @classmethod
    def of_one(cls, example: Ints, marked: Floats) -> "Marks":
        return cls(example, np.zeros(len(example), dtype=np.int64), marked)

    def among(self, rows: Ints) -> "Marks":
        """Those on these rows, which are sorted, renumbered by their position there."""
        kept = np.isin(self.example, rows)
        return Marks(np.searchsorted(rows, self.example[kept]), self.who[kept], self.marked[kept])


class Predictor(NamedTuple):
    """A table that the prior's log-odds weigh, with the mean and the spread of that weight."""

    table: Floats
    mean: float
    spread: float


class Posterior(NamedTuple):
    """Tables of cells."""

    applies: Floats
    hits: Floats
    false_alarms: Floats
    """The chance that one more labeller marks it, if it applies and if it does not."""


@dataclass(frozen=True)
class Labellers:
    lenience: Floats
    """(people, classes)."""
    sharpness: Floats

    @property
    def logits(self) -> Floats:
        """Of marking a cell: (levels, people, classes)."""
        return np.asarray(self.lenience + np.outer(LEVELS, self.sharpness)[:, :, None])

    def log_chances(self, marks: Marks, examples: int) -> Floats:
        """Of all the answers on each cell: (levels, examples, classes)."""
        logits, sums = self.logits, _summing(marks.example, examples)
        each = log_expit(-logits)[:, marks.who] + marks.marked * logits[:, marks.who]
        return np.array([sums @ level for level in each])


@dataclass(frozen=True)
class CellModel:
    weights: Floats
    bias: Floats
    borders: Floats
    labellers: Mapping[str, Labellers]

    def posterior(self, predictors: Sequence[Predictor], kinds: Mapping[str, Marks], asked: str) -> Posterior:
        """`asked` is the kind of labeller that would answer next."""
        (size, classes), parts = predictors[0].table.shape, []
        marking = expit(self.labellers[asked].logits).mean(axis=1, keepdims=True)
        for rows in np.array_split(np.arange(size), size * classes // BLOCK_CELLS + 1):
            above = self.above([one.table[rows] for one in predictors])
            chances, _ = self.likelihood({name: one.among(rows) for name, one in kinds.items()}, len(rows))
            yes, no = np.split((_between(above) * chances + 1e-200)[::-1], [APPLIES.sum()])
            marked = np.split(marking[::-1], [APPLIES.sum()])
            rates = [
                (side * its).sum(axis=0) / side.sum(axis=0)
                for side, its in zip((yes, no), marked, strict=True)
            ]
            parts.append([yes.sum(axis=0) / (yes.sum(axis=0) + no.sum(axis=0)), *rates])
        return Posterior(*np.concatenate(parts, axis=1))

    def above(self, tables: Sequence[Floats]) -> Floats:
        """The prior of being above each border between levels."""
        logits = self.bias + sum(weight * table for weight, table in zip(self.weights, tables, strict=True))
        return np.asarray(expit(logits - self.borders[:, None, None]))

    def likelihood(self, kinds: Mapping[str, Marks], examples: int) -> tuple[Floats, float]:
        """Of each level beside the cell's likeliest, and the logarithm of all that was divided out."""
        logs = np.sum(
            [self.labellers[name].log_chances(one, examples) for name, one in kinds.items()], axis=0
        )
        highest = logs.max(axis=0)
        return np.exp(logs - highest), float(highest.sum())

    @classmethod
    def fit(cls, predictors: Sequence[Predictor], kinds: Mapping[str, Marks], truth: Floats) -> "CellModel":
        """`truth` is 1 or 0 for a trusted example's cells, and NaN for the others."""
        (examples, classes), tables = truth.shape, [one.table for one in predictors]
        people = [int(marks.who.max(initial=0)) + 1 for marks in kinds.values()]
        spreads = [
            [one.spread for one in predictors],
            [2 * BIAS],
            [BIAS] * classes,
            [GAP[1]] * (len(LEVELS) - 2),
        ]
        for name, count in zip(kinds, people, strict=True):
            its = OF_VOTERS if name == VOTERS else OF_OTHERS
            spreads += [[one] * size for one, size in zip(its, (1, classes, count, 1, count), strict=True)]
        spread, ends = np.concatenate(spreads), np.cumsum(list(map(len, spreads)))[:-1]
        possible = truth != ~APPLIES[:, None, None]

        def unpacked(scaled: Floats) -> "CellModel":
            weights, bias, by_class, gaps, *rest = np.split(spread * scaled, ends)
            borders = np.append(0, np.exp(GAP[0] + gaps).cumsum())
            labellers = {
                name: Labellers(of_all + by_its_class + own[:, None], np.exp(sharp + own_sharp))
                for name, (of_all, by_its_class, own, sharp, own_sharp) in zip(
                    kinds, (rest[n : n + 5] for n in range(0, len(rest), 5)), strict=True
                )
            }
            weights += [one.mean for one in predictors]
            return cls(weights, bias + by_class, borders - borders[FIRST_YES - 1], labellers)

        def loss(scaled: Floats) -> tuple[float, Floats]:
            model = unpacked(scaled)
            above, (chances, offset) = model.above(tables), model.likelihood(kinds, examples)
            chances = chances * possible + 1e-200
            joint = _between(above) * chances
            total = joint.sum(axis=0)
            pulls = np.diff(chances, axis=0) / total * above * (1 - above)
            surprise, by_border = pulls.sum(axis=0), -pulls.sum(axis=(1, 2))
            by_border[FIRST_YES - 1] -= by_border.sum()
            by_gap = by_border[::-1].cumsum()[::-1][1:] * np.diff(model.borders)
            slopes = [
                [np.vdot(surprise, one) for one in tables],
                [surprise.sum()],
                surprise.sum(axis=0),
                by_gap,
            ]
            for (name, marks), count in zip(kinds.items(), people, strict=True):
                its, sums = model.labellers[name], _summing(marks.who, count)
                misses = (joint / total)[:, marks.example] * (marks.marked - expit(its.logits)[:, marks.who])
                lenience = sums @ misses.sum(axis=0)
                sharpness = sums @ (LEVELS @ misses.sum(axis=2)) * its.sharpness
                slopes += [
                    [lenience.sum()],
                    lenience.sum(axis=0),
                    lenience.sum(axis=1),
                    [sharpness.sum()],
                    sharpness,
                ]
            return scaled @ scaled / 2 - np.log(total).sum() - offset, scaled - spread * np.concatenate(
                slopes
            )

        bounds = [(-4.0, 4.0)] * len(spread)
        best = minimize(loss, 0 * spread, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6})
        return unpacked(best.x)


def _between(above: Floats) -> Floats:
    return np.asarray(UNSEEN - np.diff(above, axis=0, prepend=1, append=0))


def _summing(groups: Ints, count: int) -> sparse.csr_array:
    return sparse.csr_array(
        (np.ones(len(groups)), (groups, np.arange(len(groups)))), shape=(count, len(groups))
    )
