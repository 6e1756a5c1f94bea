"""How a labeller's answers depend on the true class, given the other evidence on that class.

Every figure for an example leaves that example out, so that an answer cannot vouch for itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy import sparse
from scipy.special import softmax

from urc2_tasks.methods.arrays import Floats, Ints, sums_by
from urc2_tasks.methods.belief.label_noise import class_mix, has_settled
from urc2_tasks.methods.belief.ordinal import towards_neighbours

CONCENTRATIONS = (2.0, 8.0, 32.0, 1e4)
"""How many errors of a class it takes to outweigh the overall pattern. The likeliest is used."""
SWEEPS, SAMPLE = 16, 20_000
FACTORS = np.exp(np.linspace(-3, 3, 13))
GROUP_SPREADS = np.array([0.05, 0.5, 1.0, 2.0])
"""Of the logarithm of a group's factor on the odds of an error."""
OF_CONTENT, OF_ANSWERS = 0.25, 0.5
"""A column that explains more of the predicted classes, or of the labels, is not about who labelled."""
CLEAR_GAIN = 5.0
"""In nats. A richer pattern must predict the answers this much better."""


@dataclass(frozen=True)
class Confusion:
    matrix: Floats
    """The chance of each answer (columns) for each true class (rows)."""
    likelihood: Floats
    """For each example and true class, the chance of its answer."""
    evidence: float
    """The log-likelihood of all the answers."""
    concentration: float


def evidence_of(prior: Floats, likelihood: Floats) -> float:
    return float(np.log(np.einsum("ij,ij->i", prior, likelihood)).sum())


def fit_confusion(
    prior: Floats, answers: Ints, start: Floats, centre: Floats | None = None, *, near: Floats | None = None
) -> Confusion:
    """`start` is a first likelihood. The matrix is drawn to `centre`, or else to errors with no pattern."""
    rows = slice(None, None, len(answers) // SAMPLE + 1)
    fits = (_fit(prior[rows], answers[rows], start[rows], centre, near, weight) for weight in CONCENTRATIONS)
    best = max(fits, key=attrgetter("evidence"))
    if len(best.likelihood) == len(answers):
        return best
    return _fit(prior, answers, best.matrix.T[answers], centre, near, best.concentration, sweeps=2)


def _fit(
    prior: Floats,
    answers: Ints,
    likelihood: Floats,
    centre: Floats | None,
    near: Floats | None,
    weight: float,
    sweeps: int = SWEEPS,
) -> Confusion:
    size, classes = prior.shape
    answered = sparse.csr_array((np.ones(size), (answers, np.arange(size))), shape=(classes, size))
    mix = class_mix(answers, classes)
    prior, likelihood = np.ascontiguousarray(prior), np.ascontiguousarray(likelihood)
    errors = np.inf
    for sweep in range(sweeps):
        own = prior * likelihood
        own /= (own @ np.ones(classes))[:, None]
        counts = np.asarray(answered @ own).T
        errors, before = size - np.trace(counts), errors
        # With no pattern, a wrong answer is a blind draw from the mix, which spares rare classes.
        blind = min((errors + 1) / (counts.sum(axis=1) @ (1 - mix) + 2), 1.0)
        usual = (
            towards_neighbours((1 - blind) * np.eye(classes) + blind * mix, near)
            if centre is None
            else centre
        )
        counts += weight * usual / (1 - np.trace(usual) / classes)
        totals = counts.sum(axis=1)
        matrix = counts / totals[:, None]
        if sweep == sweeps - 1 or has_settled(errors, before, classes):
            break
        likelihood = matrix.T[answers]
    likelihood = np.maximum((counts.T[answers] - own) / (totals - own), 1e-9)
    return Confusion(matrix, likelihood, evidence_of(prior, likelihood), weight)


def by_groups(prior: Floats, answers: Ints, overall: Confusion, columns: Sequence[Ints]) -> Floats:
    """What to add to the log-likelihood for the groups, such as vendors, that each column names."""
    likelihood = overall.likelihood
    for groups in columns:
        # A column that follows the topic, or repeats the label, would make right labels look like a habit.
        content = _explained(prior, groups)
        if content > OF_CONTENT or _explained(np.eye(prior.shape[1])[answers], groups) > OF_ANSWERS:
            continue
        for refine in (_own_rates, _own_confusions)[: 1 + (content < OF_CONTENT / 10)]:
            refined = refine(prior, answers, likelihood, overall.matrix, groups)
            if evidence_of(prior, refined) > evidence_of(prior, likelihood) + CLEAR_GAIN:
                likelihood = refined
    return np.log(likelihood / overall.likelihood)


def _explained(values: Floats, groups: Ints) -> float:
    """The share of their variance that lies between the groups, beyond what chance puts there."""
    sizes, centred = np.bincount(groups), values - values.mean(axis=0)
    between = (np.square(sums_by(groups, centred, len(sizes))).sum(axis=1) / np.maximum(sizes, 1)).sum()
    return float(between / max(np.square(centred).sum(), 1e-9) - len(sizes) / len(groups))


def _own_rates(prior: Floats, answers: Ints, likelihood: Floats, matrix: Floats, groups: Ints) -> Floats:
    """Each group has a factor on the odds of an error."""
    own = np.arange(len(answers)), answers
    scales = 1 / (np.diag(matrix) + np.outer(FACTORS, 1 - np.diag(matrix))).T
    wrong = prior * likelihood
    right = wrong[own]
    wrong[own] = 0
    logs = np.log(wrong @ (scales * FACTORS) + right[:, None] * scales[answers])
    sums = sums_by(groups, logs, groups.max() + 1)
    priors = softmax(-np.square(np.log(FACTORS) / GROUP_SPREADS[:, None]) / 2, axis=1)
    likeliest = np.log(softmax(sums, axis=1) @ priors.T + 1e-300).sum(axis=0).argmax()
    shares = softmax(sums[groups] - logs + np.log(priors[likeliest] + 1e-300), axis=1)
    factor = shares @ (scales * FACTORS).T
    factor[own] = np.einsum("ij,ij->i", shares, scales[answers])
    return np.asarray(likelihood * factor)


def _own_confusions(prior: Floats, answers: Ints, likelihood: Floats, matrix: Floats, groups: Ints) -> Floats:
    """Each group that is large enough has a matrix of its own."""
    refined = likelihood.copy()
    for group in np.flatnonzero(np.bincount(groups) >= max(20 * len(matrix), len(groups) / 50)):
        rows = np.flatnonzero(groups == group)
        found = fit_confusion(prior[rows], answers[rows], likelihood[rows], matrix)
        if found.evidence > evidence_of(prior[rows], likelihood[rows]):
            refined[rows] = found.likelihood
    return refined


def by_region(prior: Floats, expected: Floats, matrix: Floats, sweeps: int = 8) -> Floats:
    """What to add to the log-likelihood where the text itself draws the labeller to some answer.

    `expected` is the chance of each answer, as predicted from the text. Each example's joint table of true
    class and answer keeps the matrix's odds ratios, and is scaled to both predictions (Sinkhorn's iteration).
    An answer that the text alone predicts then says little about the truth.
    """
    pull = np.ones_like(prior)
    for _ in range(sweeps):
        totals = pull @ matrix.T
        pull = expected / ((prior / totals) @ matrix)
    logs = -np.log(totals)
    return np.asarray(logs - logs.mean(axis=1, keepdims=True))
