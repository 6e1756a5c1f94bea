"""Votes that came with a round, as evidence in the belief."""

from dataclasses import replace

import numpy as np

from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.methods.evidence import Case, Evidence
from urc2_tasks.methods.mixture import Mixture, fit_mixture


def with_delivered(case: Case, examples: Ints, trusted: Ints, seed: int) -> Case:
    """`examples` and `trusted` are the tallies of the case's two sides."""
    if not examples.any():
        return case
    both = np.vstack([examples, trusted])
    mixture = fit_mixture(both, seed)
    alike = vote_correlation(both, mixture)
    # The gate tries the rule on dev, so dev must not be better shielded by votes than the round is.
    most_shielded = examples.any(axis=1).mean() * len(trusted)
    if trusted.any(axis=1).sum() > most_shielded:
        trusted = trusted * (np.arange(len(trusted)) < most_shielded)[:, None]
    return replace(
        case,
        examples=_joined(case.examples, examples, mixture, alike),
        trusted=_joined(case.trusted, trusted, mixture, alike),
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
