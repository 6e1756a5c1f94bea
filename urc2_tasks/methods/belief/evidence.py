"""What is known about each example before any reviewer votes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from urc2_tasks.methods.aggregation.mixture import Mixture, fit_mixture
from urc2_tasks.methods.arrays import Floats, Ints, Mask, by_class
from urc2_tasks.methods.belief.label_noise import class_mix, fit_noise
from urc2_tasks.methods.calibration.pooling import fit_pool, log_of, pooled_out_of_fold
from urc2_tasks.methods.kernel_ridge import Features, KernelRidge

TEACHERS, REGION, GROUPS = "teachers", "label_by_region", "label_by_source"
LEAST_SAID = 1e-3
"""A source's near-certainty says no more than this."""
SAMPLE = 20_000


@dataclass(frozen=True)
class Evidence:
    """Tables of log-likelihoods, (examples, classes)."""

    given: Ints
    label: Floats
    """Of the given label and any votes that came with it, were each class the true one."""
    sources: Mapping[str, Floats]
    """By name, the teachers' and any others. Each gets a fitted weight, and is zero where it says nothing."""

    @property
    def teachers(self) -> Floats:
        return self.sources[TEACHERS]

    def __len__(self) -> int:
        return len(self.given)

    def __getitem__(self, rows: Ints | Mask | slice) -> Self:
        sources = {name: by_class(table[rows]) for name, table in self.sources.items()}
        return type(self)(self.given[rows], by_class(self.label[rows]), sources)

    def __add__(self, more: Self) -> Self:
        sources = {name: np.vstack([table, more.sources[name]]) for name, table in self.sources.items()}
        return type(self)(np.append(self.given, more.given), np.vstack([self.label, more.label]), sources)

    def with_source(self, name: str, probabilities: Floats, *, multi_label: bool = False) -> Self:
        """NaN stands for no answer."""
        logs = np.log(np.maximum(probabilities, LEAST_SAID))
        against = (
            np.log(np.maximum(1 - probabilities, LEAST_SAID)) if multi_label else logs.mean(axis=1)[:, None]
        )
        table = np.nan_to_num(logs - against)
        return replace(self, sources={**self.sources, name: table})


@dataclass(frozen=True)
class EvidenceSet:
    """The examples under judgement, beside the trusted ones, whose given labels are the truth."""

    examples: Evidence
    trusted: Evidence
    mix: Floats
    expected: Floats
    """Log-probabilities of the given label, as the teachers predict it: for the examples, then for dev."""
    fixed: Mask
    """The examples whose `label` table holds delivered votes, and so is not fitted again."""
    features: Features | None = None
    """Of the texts, in the order of `expected`."""
    columns: tuple[Ints, ...] = ()
    """Each of the user's columns that puts the examples into groups, such as their vendors."""
    nearness: Floats | None = None
    """Of ordinal classes."""


@dataclass(frozen=True)
class TaughtEvidence:
    """The same tables once trusted examples and votes have taught them. Each is ready for a weight of 1."""

    examples: Evidence
    trusted: Evidence
    mix: Floats
    weights: Mapping[str, float]
    """Those that are already in the tables of the LLMs and other labellers."""
    learner: KernelRidge | None


def build_evidence(
    teachers: Floats,
    given: Ints,
    dev_teachers: Floats,
    dev_labels: Ints,
    seed: int,
    nearness: Floats | None = None,
) -> EvidenceSet:
    """Teachers are (teachers, examples, classes), out of sample. Without dev, `given` fits the pool."""
    calibrated, teachers = len(dev_labels) > 0, by_class(teachers)
    pool = fit_pool(*((dev_teachers, dev_labels) if calibrated else (teachers, given)))
    logits = log_of(pool.apply(teachers))
    noise = fit_noise(logits, given, calibrated=calibrated, nearness=nearness)
    dev = log_of(pooled_out_of_fold(dev_teachers, dev_labels, seed))
    rows = slice(None, None, len(given) // SAMPLE + 1)
    of_labels = fit_pool(teachers[:, rows], given[rows]) if calibrated else pool
    return EvidenceSet(
        Evidence(given, np.log(noise.likelihood), {TEACHERS: noise.sharpness * logits}),
        Evidence(dev_labels, np.log(noise.confusion.T[dev_labels]), {TEACHERS: dev}),
        class_mix(given, teachers.shape[2]),
        log_of(np.vstack([of_labels.apply(teachers), of_labels.apply(dev_teachers)])),
        np.zeros(len(given), dtype=bool),
        nearness=nearness,
    )


def with_delivered(evidence: EvidenceSet, examples: Ints, trusted: Ints, seed: int) -> EvidenceSet:
    """`examples` and `trusted` are the tallies of the two sides."""
    if not examples.any():
        return evidence
    both = np.vstack([examples, trusted])
    mixture = fit_mixture(both, seed)
    alike = vote_correlation(both, mixture)
    # The gate tries the rule on dev, so dev must not be better shielded by votes than the round is.
    most_shielded = examples.any(axis=1).mean() * len(trusted)
    if trusted.any(axis=1).sum() > most_shielded:
        trusted = trusted * (np.arange(len(trusted)) < most_shielded)[:, None]
    return replace(
        evidence,
        examples=_joined(evidence.examples, examples, mixture, alike),
        trusted=_joined(evidence.trusted, trusted, mixture, alike),
        fixed=examples.sum(axis=1) > 0,
    )


def vote_correlation(tally: Ints, mixture: Mixture) -> float:
    """How much more two votes on one example agree than its latent class explains, from 0 to 1."""
    counts = tally[tally.sum(axis=1) > 1]
    if not len(counts):
        return 0.0
    votes = counts.sum(axis=1)
    seen = np.mean((counts * (counts - 1.0)).sum(axis=1) / (votes * (votes - 1.0)))
    expected = mixture.posterior(counts).mean(axis=0) @ (mixture.confusion**2).sum(axis=1)
    return float(max(seen - expected, 0) / (1 - expected))


def _joined(evidence: Evidence, tally: Ints, mixture: Mixture, alike: float) -> Evidence:
    """A label with the most votes is taken for their summary, and any other for one of them."""
    own = np.arange(len(tally)), evidence.given
    others = tally.copy()
    others[own] = np.maximum(tally[own] - 1, 0)

    def against_label(logs: Floats) -> Floats:
        return np.asarray(logs - logs[own][:, None])

    def weighed(counts: Ints) -> Floats:
        """Votes that are alike say less than their number, by Kish's design effect."""
        effect = 1 + alike * np.maximum(counts.sum(axis=1, keepdims=True) - 1, 0)
        return against_label(mixture.log_likelihood(counts) / effect)

    label, votes = against_label(evidence.label), weighed(tally)
    summary, unanimous = tally[own] == tally.max(axis=1), tally[own] == tally.sum(axis=1)
    joined = np.select(
        [~others.any(axis=1, keepdims=True), unanimous[:, None], summary[:, None]],
        [evidence.label, np.minimum(votes, label), votes],
        label + weighed(others),
    )
    return replace(evidence, label=joined)
